"""Keeps the volumes of deleted claims, and frees them. Each write holds only if the volume is as it was read."""

import contextlib
import logging
from collections.abc import Callable

from helmhold.adapters.kubernetes import Conflict, Kube
from helmhold.adapters.kubernetes.errors import NotFound
from helmhold.model.base import Json, dig, utc_now
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import VOLUME, ObjectKey
from helmhold.model.names import KEPT
from helmhold.recovery.pure.keeping import (
    Keeper,
    VolumeStep,
    back_in_use,
    keep_patch,
    next_volume_step,
    purge_patch,
    why_not_purged,
    would_be_wiped,
)
from helmhold.releases.pure.volumes import reclaim_policy

log = logging.getLogger(__name__)

_TRIES = 8


class KeptVolumes:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def all(self) -> list[tuple[KeptVolume, Json]]:
        """Each with its PersistentVolume. One that has been freed is left out, although it takes a moment to go."""
        volumes = (volume for volume in self._kube.list(VOLUME, labels=KEPT) if reclaim_policy(volume) == "Retain")
        return [(kept, volume) for volume in volumes if (kept := KeptVolume.of(volume))]

    def keep(self, claim: Json, keeper: Keeper) -> None:
        """Raises if it cannot, and the claim must then not be deleted."""

        def step(volume: Json) -> VolumeStep | None:
            patch = keep_patch(volume, claim, keeper, utc_now()) if would_be_wiped(volume, claim) else None
            return VolumeStep(f"{ObjectKey.of(claim)} is being deleted", patch) if patch else None

        self._change(dig(claim, "spec", "volumeName") or "", step)

    def advance(self, name: str) -> None:
        """Take the volume's next step. The write is an event, which brings the step after it."""

        def step(volume: Json) -> VolumeStep | None:
            kept, now = KeptVolume.of(volume), utc_now()
            others = self._kube.list(VOLUME) if kept and kept.until and kept.until <= now else []
            return next_volume_step(volume, self._claim_of(volume), now, others)

        self._change(name, step)

    def put_back_in_use(self, name: str) -> None:
        self._change(name, lambda volume: back_in_use(volume, self._claim_of(volume)))

    def purge(self, name: str, by: str) -> KeptVolume | None:
        """None if it may not be freed after all."""

        def step(volume: Json) -> VolumeStep | None:
            kept = None if why_not_purged(volume, self._kube.list(VOLUME)) else KeptVolume.of(volume)
            return VolumeStep(f"{by} purged it", purge_patch(kept, by, utc_now())) if kept else None

        return KeptVolume.of(self._change(name, step) or {})

    def _claim_of(self, volume: Json) -> Json | None:
        kept = KeptVolume.of(volume)
        return self._kube.get(kept.claim.key) if kept else None

    def _change(self, name: str, decide: Callable[[Json], VolumeStep | None]) -> Json | None:
        key = ObjectKey.at(VOLUME, name)
        for _ in range(_TRIES):
            if not (volume := self._kube.get(key)) or not (step := decide(volume)):
                return None
            with contextlib.suppress(Conflict, NotFound):
                changed = self._kube.patch(key, step.patch, volume["metadata"]["resourceVersion"])
                log.info("volume %s has reclaim policy %s: %s", name, reclaim_policy(changed), step.reason)
                return changed
        raise Conflict(409, f"volume {name} keeps changing")
