"""Keeps the volumes of deleted claims, and frees them. Each write holds only if the volume is as it was read."""

import contextlib
import logging
import uuid
from collections.abc import Callable, Sequence

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict, Forbidden, Kube
from helmhold.adapters.kubernetes.errors import NotFound
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, DEPLOYMENT, EVENT, POD, STATEFUL_SET, STORAGE_CLASS, VOLUME, Kind, ObjectKey
from helmhold.model.names import KEPT, TOUCHED
from helmhold.releases.reclaiming import claim_named_by, own_reclaim_policy, reclaim_policy
from helmhold.volumes.copies import copy_to_outlive, renewal
from helmhold.volumes.life import (
    Evidence,
    Keeper,
    VolumeStep,
    give_back_step,
    keep_patch,
    next_volume_step,
    purge_step,
    would_be_wiped,
)
from helmhold.volumes.places import can_be_mounted_inline, inline_volumes, wipe_would_reach
from helmhold.volumes.waiting import Storage, WaitingClaim, is_pending, waiting_claims, where_warnings_count

log = logging.getLogger(__name__)

_TRIES = 8
# All but the first can be without a Pod for a long time.
_WORKLOADS = (POD, DEPLOYMENT, STATEFUL_SET, Kind("batch", "CronJob"))


class KeptVolumes:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def all(self) -> list[tuple[KeptVolume, Json]]:
        """Each with its PersistentVolume. One that has been freed is left out, although it takes a moment to go."""
        volumes = (volume for volume in self._kube.list(VOLUME, labels=KEPT) if reclaim_policy(volume) == "Retain")
        return [(kept, volume) for volume in volumes if (kept := KeptVolume.of(volume)) and not is_terminating(volume)]

    def waiting_claims(self) -> list[WaitingClaim]:
        """The claims that are Pending because of a kept volume."""
        kube, kept = self._kube, [volume for note, volume in self.all() if note.was != "Retain"]
        if not (pending := [claim for claim in (kube.list(CLAIM) if kept else ()) if is_pending(claim)]):
            return []
        provisioners = {ObjectKey.of(each).name: each["provisioner"] for each in kube.list(STORAGE_CLASS)}
        homes = where_warnings_count(pending, kept, provisioners)
        pages = (page for home in homes for page in kube.pages(EVENT, home, fields="type=Warning"))
        warnings = [event for page in pages for event in page["items"]]
        return list(waiting_claims(pending, kept, Storage(kube.list(VOLUME), provisioners, warnings)))

    def keep(self, name: str, claim: Json, keeper: Keeper, as_read: Json | None = None) -> None:
        """Raises if it cannot, and the claim must then not be deleted. `as_read` saves the first read of the volume."""

        def step(volume: Json) -> VolumeStep | None:
            if not would_be_wiped(volume, claim):
                return None
            patch = keep_patch(volume, claim, keeper, self._kube.now())
            return VolumeStep(f"{ObjectKey.of(claim)} is being deleted", patch)

        if (kept := self._change(name, step, as_read)) and is_terminating(kept):
            self.outlive(kept)

    def outlive(self, volume: Json) -> str | None:
        """For a volume whose object is being deleted. It returns the name of the copy, if one is needed."""
        if not (copy := copy_to_outlive(volume)):
            return None
        try:
            self._kube.create(copy)
        except Conflict:
            self._change(ObjectKey.of(copy).name, lambda earlier: renewal(earlier, copy))
        return ObjectKey.of(copy).name

    def note_retained(self, claim: Json, keeper: Keeper) -> None:
        """For a volume that its owner retains. It gets the note of a kept one for a while, and is never freed."""

        def step(volume: Json) -> VolumeStep | None:
            is_its_volume = dig(volume, "spec", "claimRef", "uid") == claim["metadata"]["uid"]
            if not is_its_volume or own_reclaim_policy(volume) != "Retain":
                return None
            patch = keep_patch(volume, claim, keeper, self._kube.now())
            return VolumeStep(f"{ObjectKey.of(claim)} is being deleted", patch)

        self._change(dig(claim, "spec", "volumeName") or "", step)

    def advance(self, as_read: Json) -> None:
        """Take the volume's next step. The write is an event, which brings the step after it."""
        name = ObjectKey.of(as_read).name
        self._change(name, lambda volume: next_volume_step(volume, self._evidence(volume)), as_read)

    def put_back_in_use(self, name: str, mover: str | None = None) -> None:
        """For the operation that has the volume, once it has no more use for it."""
        self._change(name, lambda volume: give_back_step(volume, self._evidence(volume), mover))

    def purge(self, shown: KeptVolume, by: str, together: Sequence[KeptVolume] = ()) -> KeptVolume | None:
        """None if it may not be freed after all."""

        def step(volume: Json) -> VolumeStep | None:
            evidence = Evidence(self._kube.now(), others=self.neighbours([volume]))
            return purge_step(volume, shown, by, evidence, {each.volume for each in together})

        return KeptVolume.of(self._change(shown.volume, step) or {})

    def neighbours(self, volumes: Sequence[Json]) -> list[Json]:
        """All that may have the same disk as one of these: each volume, and what workloads mount with no claim."""
        found = self._kube.list(VOLUME)
        for kind in _WORKLOADS if any(map(can_be_mounted_inline, volumes)) else ():
            with contextlib.suppress(Forbidden):
                workloads = (each for page in self._kube.pages(kind) for each in page["items"])
                inline = (each for workload in workloads for each in inline_volumes(workload))
                found += (each for each in inline if any(wipe_would_reach(volume, each) for volume in volumes))
        return found

    def migration_of(self, volume: Json) -> str | None:
        """The id of the Hold whose migration has the volume, and is not over."""
        kept = KeptVolume.of(volume)
        hold = Holds(self._kube).get(kept.moved_by) if kept and kept.moved_by else None
        return hold.id if hold and (hold.is_migrating or hold.unrecognised) else None

    def _evidence(self, volume: Json) -> Evidence:
        # The time is read after the claim, so that a stall in between cannot start the count before the claim went.
        kept, claim = KeptVolume.of(volume), self._claim_of(volume)
        now = self._kube.now()
        is_due = kept and kept.until and kept.until <= now
        return Evidence(
            now=now,
            claim=claim,
            others=self.neighbours([volume]) if is_due else (),
            is_still_migrating=self.migration_of(volume) is not None,
        )

    def _claim_of(self, volume: Json) -> Json | None:
        named = claim_named_by(volume)
        return self._kube.get(ObjectKey.of(named)) if named else None

    def _change(
        self, name: str, decide: Callable[[Json], VolumeStep | None], as_read: Json | None = None
    ) -> Json | None:
        key = ObjectKey.at(VOLUME, name)
        for _ in range(_TRIES):
            volume, as_read = as_read or self._kube.get(key), None
            if not volume or not (step := decide(volume)):
                return None
            with contextlib.suppress(Conflict, NotFound):
                if step.after_touching:
                    self._touch(step.after_touching)
                if step.removes_object:
                    self._kube.delete(key, if_version=volume["metadata"]["resourceVersion"])
                    log.info("volume %s is deleted: %s", name, step.reason)
                    return None
                changed = self._kube.patch(key, step.patch, volume["metadata"]["resourceVersion"])
                log.info("volume %s has reclaim policy %s: %s", name, reclaim_policy(changed), step.reason)
                return changed
        raise Conflict(409, f"volume {name} keeps changing")

    def _touch(self, claim: Json) -> None:
        """Gives the claim a new resource version. It fails if the claim has changed since it was read."""
        key, version = ObjectKey.of(claim), claim["metadata"]["resourceVersion"]
        self._kube.patch(key, {"metadata": {"annotations": {TOUCHED: uuid.uuid4().hex}}}, version)
        self._kube.patch(key, {"metadata": {"annotations": {TOUCHED: None}}})
