"""The life of a kept volume. We only ever delay what Kubernetes would have done without us.

    delete admitted ─► DELETING ─ claim gone ─► WAITING ─ time is up, or purge ─► FREED
                          │                        │
              claim has survived           `undo` reserves it ─► RESERVED ─ claim bound ─► back in use
                          ▼
                     back in use           `migrate` has it from start to end ─► MOVING

Each step is a patch that holds only for the version of the volume that it was decided on. Only two of them lead back
to reclaim policy Delete: one needs a claim that is in use, and the other a claim that is gone and time that is up.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto

from helmhold.managers.base import object_ref
from helmhold.model.audit import AuditAction
from helmhold.model.base import Json, dig, dig_as, is_terminating, labels_of
from helmhold.model.case import ObjectRef, Release
from helmhold.model.kept import Ending, KeptVolume
from helmhold.model.keys import ObjectKey
from helmhold.model.names import KEPT, KEPT_CLAIM
from helmhold.model.patches import merged
from helmhold.model.quorum import Quorum
from helmhold.model.text import span_of
from helmhold.releases.reclaiming import claim_named_by, own_reclaim_policy, owner_applied_retain, reclaim_policy
from helmhold.volumes.disks import is_bound, is_released, portable_annotations
from helmhold.volumes.places import wipe_would_reach

# Touching a claim makes a delete that is still under way start again, so it is put off. No safety rests on this.
_DELETE_USUALLY_ENDS_WITHIN = timedelta(seconds=35)
# Lets the audit log hear of an expiry before the volume, which is the only record of it, is gone.
_ANNOUNCED_FOR = timedelta(seconds=2)
_MAX_CLAIM_METADATA = 2**15
# The copy of a deleted volume names its claim by the UID with this at its end.
COPY_SUFFIX = "-kept"
_FORGET = {"metadata": {"labels": {KEPT: None}, "annotations": {KEPT: None, KEPT_CLAIM: None}}}


class Life(Enum):
    # Its claim's delete was admitted, and the claim is still there.
    DELETING = auto()
    WAITING = auto()
    # `undo` has promised it to a claim.
    RESERVED = auto()
    MOVING = auto()
    FREED = auto()
    # Somebody has changed it, and it is theirs from now on.
    TAKEN_OVER = auto()


@dataclass(frozen=True)
class Keeper:
    """On whose behalf a volume is kept, and for how long."""

    duration: timedelta
    by: str
    release: Release | None = None
    hold: str | None = None
    displaced: bool = False
    quorums: tuple[Quorum, ...] = ()
    # The Hold's migration has the volume from now on.
    is_moving: bool = False
    # The claim goes in the clean-up of an install or upgrade that failed.
    is_leftover: bool = False


@dataclass(frozen=True)
class Evidence:
    """What was read after the volume was."""

    now: datetime
    # The live claim of the name that the volume's claimRef gives.
    claim: Json | None = field(default=None, repr=False)
    # All that may have the same disk. They matter only once this one's time is up.
    others: Sequence[Json] = field(default=(), repr=False)
    is_still_migrating: bool = False


@dataclass(frozen=True)
class VolumeStep:
    reason: str
    patch: Json
    # A write to this claim has to succeed first. The API server then asks the gate again about any delete of it that
    # was admitted earlier and has not been stored, however long that delete has been stalled.
    after_touching: Json | None = field(default=None, repr=False)
    # Only for a copy, whose original was deleted too. It has no patch.
    removes_object: bool = False


def life_of(volume: Json, kept: KeptVolume, claim: Json | None) -> Life:
    if reclaim_policy(volume) != "Retain":
        return Life.FREED if kept.ending else Life.TAKEN_OVER
    if (owner_applied_retain(volume) and kept.was != "Retain") or not kept.is_as_we_left_it(volume):
        return Life.TAKEN_OVER
    if kept.moved_by:
        return Life.MOVING
    if kept.undoing_since:
        return Life.RESERVED
    return Life.DELETING if dig(claim, "metadata", "uid") == kept.claim.uid.removesuffix(COPY_SUFFIX) else Life.WAITING


def next_volume_step(volume: Json, evidence: Evidence) -> VolumeStep | None:
    if not (kept := KeptVolume.of(volume)):
        return None
    match life_of(volume, kept, evidence.claim):
        case Life.DELETING:
            is_overdue = evidence.now - kept.kept_at > _DELETE_USUALLY_ENDS_WITHIN
            return back_in_use(volume, evidence.claim) if is_overdue else None
        case Life.WAITING:
            return _waiting_step(volume, kept, evidence)
        case Life.RESERVED:
            # Nothing shows whether `undo` is still running, so only `undo` ends this while the claim lives.
            was_used = _bound_uid(volume) and is_released(volume)
            return _starting_afresh(volume, kept, "the claim that it was reserved for has gone") if was_used else None
        case Life.MOVING:
            return None if evidence.is_still_migrating else _starting_afresh(volume, kept, "its migration is over")
        case Life.TAKEN_OVER:
            return VolumeStep("somebody has taken it over, and it stays as they left it", _FORGET)
        case Life.FREED:
            has_failed = kept.copy_of and dig(volume, "status", "phase") == "Failed" and not is_terminating(volume)
            return VolumeStep("nothing can wipe this copy's disk", {}, removes_object=True) if has_failed else None


def _waiting_step(volume: Json, kept: KeptVolume, evidence: Evidence) -> VolumeStep | None:
    if not kept.until:
        return VolumeStep("its claim is gone", kept.annotating(until=evidence.now + span_of(kept.seconds)))
    if evidence.now < kept.until or not is_released(volume):
        return None
    if kept.was == "Retain":
        return VolumeStep("its owner retains it, and the time for `undo` is up", _FORGET)
    sharing = _sharing_its_disk(volume, evidence.others)
    if in_use := [name for name, also_kept in sharing.items() if not also_kept]:
        if kept.copy_of in in_use:
            return VolumeStep(f"volume {kept.copy_of} is back, with the same disk", {}, removes_object=True)
        # Waiting for that volume to go would not do, because under Retain its data outlives it.
        return VolumeStep(f"volume {in_use[0]} has the same disk, so it stays Retain", _FORGET)
    ends = (other.until or evidence.now + span_of(kept.seconds) for other in sharing.values() if other)
    if (last := max(ends, default=evidence.now)) > evidence.now:
        return VolumeStep("a volume with the same disk is kept for longer", kept.annotating(until=last))
    if not kept.expired_at or kept.expired_at < kept.until:
        return VolumeStep("its time is up", kept.annotating(expired_at=evidence.now))
    if evidence.now - kept.expired_at < _ANNOUNCED_FOR:
        return None
    return VolumeStep("it is freed", _freeing(kept, Ending(action=AuditAction.EXPIRY, at=kept.expired_at)))


def _sharing_its_disk(volume: Json, others: Sequence[Json]) -> dict[str, KeptVolume | None]:
    """The volumes that would lose data if this one were wiped. One that is itself waiting to be freed has its note."""
    sharing = {}
    for other in others:
        name, kept = ObjectKey.of(other).name, _still_kept(other)
        is_being_wiped = dig(other, "status", "phase") == "Released" and reclaim_policy(other) == "Delete"
        if name != ObjectKey.of(volume).name and not is_being_wiped and wipe_would_reach(volume, other):
            is_to_be_freed = kept and kept.was != "Retain" and life_of(other, kept, None) == Life.WAITING
            sharing[name] = kept if is_to_be_freed else None
    return sharing


def _starting_afresh(volume: Json, kept: KeptVolume, reason: str) -> VolumeStep:
    """It is kept for whichever claim it has now, with its whole time ahead of it. With none it stays reserved."""
    if not (claim := claim_named_by(volume)):
        return VolumeStep(reason, kept.annotating(moved_by=None))
    return VolumeStep(reason, kept.annotating(claim=object_ref(claim), **_NO_LONGER_TAKEN))


_NO_LONGER_TAKEN = dict.fromkeys(("moved_by", "undoing_since", "reserved_for", "until", "expired_at"))


def would_be_wiped(volume: Json | None, claim: Json) -> bool:
    """Whether deleting the claim makes Kubernetes reclaim this volume, leaving our own Retain aside."""
    is_its_volume = volume is not None and _bound_uid(volume) == dig(claim, "metadata", "uid")
    return is_its_volume and own_reclaim_policy(volume) not in (None, "Retain")


def keep_patch(volume: Json, claim: Json, keeper: Keeper, now: datetime) -> Json:
    """It changes even a volume that is already kept, so that a step to let it go that was decided earlier fails."""
    kept = KeptVolume(
        volume=ObjectKey.of(volume).name,
        size=dig(volume, "spec", "capacity", "storage"),
        was=own_reclaim_policy(volume) or "",
        claim=object_ref(claim),
        release=keeper.release.ref if keeper.release else None,
        release_namespace=keeper.release.namespace if keeper.release else None,
        hold=keeper.hold,
        by=keeper.by,
        kept_at=now,
        seconds=int(keeper.duration.total_seconds()),
        undoing_since=now if keeper.is_moving else None,
        reserved_for=object_ref(claim).path if keeper.is_moving else None,
        moved_by=keeper.hold if keeper.is_moving else None,
        displaced=keeper.displaced,
        leftover=keeper.is_leftover or None,
        # A purge looks each one up again, so the long list of people need not be on every volume.
        quorums=tuple(each.model_copy(update={"people": {}}) for each in keeper.quorums) or None,
    )
    if earlier := _still_kept(volume):
        kept = _after(earlier, kept)
    if kept == KeptVolume.of(volume):
        # The API server gives no new version for a write that changes nothing, and the clock may not have moved.
        kept = kept.model_copy(update={"kept_at": kept.kept_at + timedelta(microseconds=1)})
    metadata = json.dumps({"labels": labels_of(claim), "annotations": portable_annotations(claim)})
    # Of a claim that has gone there is only its name, and what the volume remembers of it is all that is left.
    remembered = {KEPT_CLAIM: metadata if len(metadata) <= _MAX_CLAIM_METADATA else None} if "spec" in claim else {}
    return merged(kept.annotating(), {"metadata": {"annotations": remembered}} | _policy("Retain"))


def _still_kept(volume: Json) -> KeptVolume | None:
    """A volume goes on having our annotation for a while after somebody has taken it over."""
    kept = KeptVolume.of(volume)
    return kept if kept and life_of(volume, kept, None) not in (Life.TAKEN_OVER, Life.FREED) else None


def _after(earlier: KeptVolume, latest: KeptVolume) -> KeptVolume:
    """Our own deletes pass the gate, which keeps the volume once more and knows nothing of the operation."""
    if earlier.moved_by and not latest.moved_by:
        return earlier.model_copy(update={"claim": latest.claim, "kept_at": latest.kept_at})
    # A delete that leads to no release, or only to a failed install, must not take the volume from the one that has it.
    if earlier.release and (latest.leftover or not latest.release):
        booking = {name: getattr(earlier, name) for name in ("release", "release_namespace", "hold", "leftover")}
        terms = {"seconds": max(earlier.seconds, latest.seconds), "quorums": earlier.quorums or latest.quorums}
        latest = latest.model_copy(update=booking | terms)
    if earlier.claim != latest.claim:
        return latest
    is_same_delete = earlier.by == latest.by or earlier.hold == latest.hold is not None
    changes = {"seconds": max(earlier.seconds, latest.seconds)}
    return latest.model_copy(update=changes | {"displaced": latest.displaced or (earlier.displaced and is_same_delete)})


def reserve_patch(volume: Json, claim: ObjectKey, now: datetime) -> Json:
    """A claimRef with no UID binds the volume to the next claim of that name."""
    reference = {"namespace": claim.namespace, "name": claim.name, "uid": None, "resourceVersion": None}
    kept, path = _still_kept(volume), f"{claim.namespace}/{claim.name}"
    noted = kept.annotating(undoing_since=now, reserved_for=path) if kept else _FORGET
    return {"spec": {"claimRef": reference}} | noted


def put_aside_patch(volume: Json, claim: ObjectRef) -> Json:
    """Makes it the Released volume of a claim that is gone, which is how `undo` expects to find it."""
    reference = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid, "resourceVersion": None}
    kept = _still_kept(volume)
    noted = kept.annotating(claim=claim, **_NO_LONGER_TAKEN) if kept else _FORGET
    # Under any other policy, Kubernetes wipes a volume whose claimRef names a claim that is gone.
    return merged({"spec": {"claimRef": reference}} | noted, _policy("Retain"))


def back_in_use(volume: Json, claim: Json | None) -> VolumeStep | None:
    """A volume whose claim is bound and staying is as it was before we kept it."""
    kept = KeptVolume.of(volume)
    if not kept or not claim or not is_bound(claim, volume):
        return None
    a_delete_was_admitted = kept.claim.uid == claim["metadata"]["uid"]
    patch = _FORGET | _policy(own_reclaim_policy(volume) or "Retain")
    return VolumeStep("it is in use", patch, claim if a_delete_was_admitted else None)


def give_back_step(volume: Json, evidence: Evidence, mover: str | None) -> VolumeStep | None:
    """For an operation that has no more use for the volume. Only a migration itself may end its own hold on one."""
    kept = KeptVolume.of(volume)
    is_anothers = kept and evidence.is_still_migrating and kept.moved_by != mover
    return None if is_anothers else back_in_use(volume, evidence.claim)


def why_not_purged(volume: Json, others: Sequence[Json] = (), together: Collection[str] = ()) -> str | None:
    """`together` names all the volumes of this purge."""
    kept = KeptVolume.of(volume)
    if not kept or kept.was == "Retain":
        return "its owner wants it retained"
    if owner_applied_retain(volume) or (kept.ending and reclaim_policy(volume) == "Retain"):
        return "its owner wants it retained"
    if life_of(volume, kept, None) != Life.WAITING:
        return "it is being taken into use again"
    for name, also_kept in _sharing_its_disk(volume, others).items():
        if not (also_kept and also_kept.until and name in together):
            return f"volume {name} has the same disk"
    return None if is_released(volume) else f"its claim {kept.claim.path} is not gone yet"


def purge_step(
    volume: Json, shown: KeptVolume, by: str, evidence: Evidence, together: Collection[str] = ()
) -> VolumeStep | None:
    """A volume that has been used again since it was shown has newer data, and a claim with another UID."""
    kept = KeptVolume.of(volume)
    if not kept or kept.claim != shown.claim or why_not_purged(volume, evidence.others, together):
        return None
    ending = Ending(action=AuditAction.PURGE, at=evidence.now, by=by)
    return VolumeStep(f"{by} purged it", _freeing(kept.model_copy(update={"until": evidence.now}), ending))


def needs_a_look(kept: KeptVolume, now: datetime) -> bool:
    """Nothing watches claims, so a tick has to notice what happened to one."""
    return kept.until is None or kept.until <= now or kept.undoing_since is not None


def _freeing(kept: KeptVolume, ending: Ending) -> Json:
    """A volume is freed by its reclaim policy. Deleting the object would leave the disk behind."""
    return kept.annotating(ending=ending) | _policy(kept.was)


def _bound_uid(volume: Json) -> str | None:
    return dig_as(str, volume, "spec", "claimRef", "uid")


def _policy(policy: str) -> Json:
    return {"spec": {"persistentVolumeReclaimPolicy": policy}}
