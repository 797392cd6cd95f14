"""One volume and its claims under the API server's rules, with everybody who writes to them.

An actor is a generator that yields between any two of its requests. Whoever drives the world can leave it there for
any length of time, or for ever. The decisions are the real ones of `volumes.life`, and the actors make their requests
in the order in which `KeptVolumes` and the plans do.
"""

import random
from collections import Counter
from datetime import timedelta

from helmhold.managers.base import object_ref
from helmhold.model.base import dig, is_terminating
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.releases.reclaiming import reclaim_policy
from helmhold.volumes import life
from helmhold.volumes.disks import is_bound, is_released
from helmhold.volumes.life import Evidence, Keeper
from tests.support import objects
from tests.support.builders import NOW

KEEP = timedelta(hours=1)
OURS = ObjectKey.at(CLAIM, "data", "shop")
APPLIED = {"operation": "Apply", "fieldsV1": {"f:spec": {"f:persistentVolumeReclaimPolicy": {}}}}


def uid(claim):
    return dig(claim, "metadata", "uid")


class World:
    def __init__(self, seed, touches=True, notes_the_mover=True):
        self.random, self.touches, self.notes_the_mover = random.Random(seed), touches, notes_the_mover
        self.now, self.actors, self.seen = NOW, [], Counter()
        self.volume, self.claim, self.claims_made = objects.volume("disk"), None, 0
        self.is_wiped = False
        # What the invariants go by. No actor reads these.
        self.is_owners = False
        self.claim_went_at = None
        self.promised = None
        self.is_reserved = False
        self.taken_by = None
        # The Hold that is migrating.
        self.hold, self.holds_made = None, 0
        self.bind("data")

    # The API server and Kubernetes' controllers.

    def bind(self, name):
        self.claims_made += 1
        reference = {"name": name, "namespace": "shop", "uid": f"claim-{self.claims_made}"}
        self.claim = merged(objects.claim(volumeName="disk"), {"metadata": reference, "status": {"phase": "Bound"}})
        self.store({"spec": {"claimRef": reference}, "status": {"phase": "Bound"}})
        self.claim_went_at = self.promised = None
        self.is_reserved = False

    def store(self, patch):
        """An object's identity stands for its version, and a write that changes nothing makes no new one."""
        changed = apply_merge_patch(self.volume, patch)
        self.volume = self.volume if changed == self.volume else changed

    def controllers(self):
        reference = dig(self.volume, "spec", "claimRef") or {}
        if self.claim:
            if is_terminating(self.claim):
                self.claim, self.claim_went_at = None, self.now
        elif not reference.get("uid"):
            self.store({"status": {"phase": "Available"}})
            if self.random.random() < 0.5:
                self.bind(reference.get("name", "theirs"))
        elif is_released(self.volume) and reclaim_policy(self.volume) == "Delete":
            self.is_wiped = True
        else:
            self.store({"status": {"phase": "Released"}})

    def write(self, seen, patch, is_purge=False, mover=None):
        """One of our own, which holds only for the version that was read."""
        if self.volume is not seen:
            self.seen["a stale write"] += 1
            return False
        self.store(patch)
        if (reclaim_policy(seen), reclaim_policy(self.volume)) == ("Retain", "Delete"):
            self.judge(is_purge, mover)
        return True

    def judge(self, is_purge, mover):
        assert not self.is_owners, "we set Delete on a volume that would have survived without us"
        assert not self.is_reserved, "we let go of a volume that an operation has reserved"
        assert not self.hold or self.taken_by != self.hold or mover == self.hold, "we let go of it in mid-move"
        if self.claim:
            assert self.promised != uid(self.claim), "a delete that was admitted as kept is not kept"
            self.seen["back in use"] += 1
        elif is_purge:
            self.seen["purged"] += 1
        elif self.claim_went_at and self.now < self.claim_went_at + KEEP:
            # A delete that nobody promised to keep can overtake a step that gives the volume back.
            assert not self.promised and not KeptVolume.of(self.volume), "we freed it early"
        else:
            self.seen["expired"] += 1

    # helmhold.

    def skewed(self):
        """The time that a writer stamps a volume with."""
        return self.now + timedelta(days=self.random.choice([0, 0, 0, -3, 3]))

    def change(self, decide, **about):
        while True:
            volume = self.volume
            yield
            claim = self.claim if dig(volume, "spec", "claimRef", "uid") else None
            yield
            now, kept = self.now, KeptVolume.of(volume)
            yield
            is_migrating = bool(kept and self.hold and kept.moved_by == self.hold)
            if not (step := decide(volume, Evidence(now, claim, (), is_migrating))):
                return
            yield
            if step.after_touching and self.touches:
                if self.claim is not step.after_touching:
                    continue
                self.claim = dict(self.claim)
                yield
            if self.write(volume, step.patch, **about):
                return

    def keep(self, claim, keeper):
        """Returns whether the volume was ours to keep."""
        while life.would_be_wiped(volume := self.volume, claim):
            patch = life.keep_patch(volume, claim, keeper, self.skewed())
            yield
            if self.write(volume, patch):
                return True
        return False

    def delete(self, only=None, is_bypassed=False, is_kept=False):
        """The API server asks the gate again if the claim has changed, unless the delete names a version."""
        wanted = uid(self.claim)
        while (claim := self.claim) and uid(claim) == wanted and not is_terminating(claim):
            if only and claim is not only:
                return
            was_kept = is_kept or (not is_bypassed and (yield from self.keep(claim, Keeper(KEEP, "admin"))))
            yield
            if self.claim is claim:
                self.claim = merged(claim, {"metadata": {"deletionTimestamp": "now"}})
                if was_kept:
                    assert reclaim_policy(self.volume) == "Retain", "a delete that was admitted as kept is not kept"
                    self.promised = wanted
                return
            self.seen["a delete that is admitted again"] += 1

    def bypassed_delete(self):
        return self.delete(is_bypassed=True)

    def remediate(self):
        return self.change(life.next_volume_step)

    def purge(self):
        if shown := KeptVolume.of(self.volume):
            yield
            yield from self.change(lambda volume, found: life.purge_step(volume, shown, "admin", found), is_purge=True)

    def reserve(self, key):
        volume = self.volume
        named = dig(volume, "spec", "claimRef", "name")
        if is_released(volume) and reclaim_policy(volume) == "Retain" and named in ("data", "moved"):
            patch = life.reserve_patch(volume, key, self.skewed())
            yield
            if self.write(volume, patch):
                self.is_reserved = True
                self.seen["reserved"] += 1

    def give_back(self, mover=None):
        return self.change(lambda volume, found: life.give_back_step(volume, found, mover), mover=mover)

    def undo(self):
        if not self.hold:
            yield from self.reserve(OURS)
        yield
        yield from self.give_back()

    def displace(self):
        """`undo --replace` keeps the volume itself, so here the gate is one that keeps nothing."""
        if (claim := self.claim) and (yield from self.keep(claim, Keeper(KEEP, "on-call", displaced=True))):
            yield
            yield from self.delete(only=claim, is_kept=True)

    def migrate(self):
        if self.hold or not (claim := self.claim) or claim["metadata"]["name"] != "data":
            return
        self.holds_made += 1
        self.hold = hold = f"hold-{self.holds_made}"
        keeper = Keeper(KEEP, "on-call", hold=hold, is_moving=self.notes_the_mover)
        if not (yield from self.keep(claim, keeper)):
            return
        self.taken_by = hold
        yield
        yield from self.delete(only=claim, is_kept=True)
        while self.hold == hold and not is_released(self.volume):
            yield
        if self.hold == hold:
            yield from self.reserve(ObjectKey.at(CLAIM, "moved", "shop"))
        while self.hold == hold and not self.claim and self.random.random() < 0.8:
            yield
        volume = self.volume
        if self.hold == hold and self.claim:
            yield from self.give_back(hold)
        elif self.hold == hold and dig(volume, "spec", "claimRef", "name") in ("data", "moved"):
            yield
            if self.write(volume, life.put_aside_patch(volume, object_ref(claim))):
                self.is_reserved, self.taken_by = False, None
                self.seen["put aside"] += 1
        self.hold = None if self.hold == hold else self.hold

    # Other people.

    def end_the_hold(self):
        self.hold = None

    def apply_retain(self):
        self.store({"metadata": {"managedFields": [APPLIED]}, "spec": {"persistentVolumeReclaimPolicy": "Retain"}})
        self.is_owners = True

    def rescue(self):
        """Kubernetes has not got round to a volume that we freed, and a plain patch saves it."""
        if reclaim_policy(self.volume) == "Delete" and (kept := KeptVolume.of(self.volume)) and kept.ending:
            self.store({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
            self.is_owners = True
            self.seen["rescued"] += 1

    def rebind(self):
        """They saw Retain, and must be able to trust it."""
        if not self.claim and reclaim_policy(self.volume) == "Retain":
            self.store({"spec": {"claimRef": None}, "status": {"phase": "Available"}})
            self.is_owners, self.is_reserved = True, False

    # The driver.

    def wait(self):
        self.now += timedelta(seconds=self.random.choice([1, 40, 40, 1800, 4000]))

    def resume(self):
        """Mostly the latest actor, so that the older ones stall for long."""
        if self.actors:
            actor = self.actors[-1] if self.random.random() < 0.6 else self.random.choice(self.actors)
            for _ in range(self.random.choice([1, 2, 4, 12])):
                if next(actor, "done") == "done":
                    return self.actors.remove(actor)
        return None

    def kill(self):
        if self.actors:
            self.actors.remove(self.random.choice(self.actors))

    def play(self, moves):
        weights = {
            **{self.resume: 50, self.controllers: 16, self.wait: 10, self.kill: 2, self.remediate: 14},
            **{self.delete: 5, self.bypassed_delete: 0.5, self.purge: 1, self.undo: 4, self.displace: 1.5},
            **{self.migrate: 2, self.end_the_hold: 0.7, self.apply_retain: 0.1, self.rescue: 6, self.rebind: 0.4},
        }
        for move in self.random.choices(list(weights), list(weights.values()), k=moves):
            if actor := move():
                self.actors.append(actor)
            if self.is_wiped:
                return
        self.come_to_rest()

    def come_to_rest(self):
        """With nobody but remediate left, a volume that is still kept needs a reason."""
        self.hold = None
        for _ in range(8):
            self.controllers()
            self.now += timedelta(days=4)
            list(self.remediate())
        kept = KeptVolume.of(self.volume)
        if self.is_owners:
            assert reclaim_policy(self.volume) == "Retain"
        elif reclaim_policy(self.volume) == "Retain":
            assert kept and kept.undoing_since and not is_released(self.volume), "it is kept for ever, for no reason"
            # The undo that was interrupted is run again.
            list(self.give_back())
            assert not (self.claim and is_bound(self.claim, self.volume) and KeptVolume.of(self.volume))
