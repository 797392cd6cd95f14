"""When a volume is kept, and when it is freed. We only ever delay what Kubernetes would have done without us."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from helmhold.managers.base import object_ref
from helmhold.model.audit import Action
from helmhold.model.base import Json, annotations_of, dig, is_terminating, labels_of
from helmhold.model.case import Release
from helmhold.model.kept import Ending, KeptVolume
from helmhold.model.keys import ObjectKey
from helmhold.model.names import BYPASS, KEPT, KEPT_CLAIM
from helmhold.model.patches import merged
from helmhold.model.quorum import Quorum
from helmhold.model.text import span_of
from helmhold.releases.pure.volumes import own_reclaim_policy, owner_applied_retain, reclaim_policy

# Another admission webhook can refuse a delete that we admitted, and it has up to 30 s to do so.
DELETE_TAKES_AT_MOST = timedelta(seconds=35)
# Lets the audit log hear of an expiry before the volume, which is the only record of it, is gone.
_ANNOUNCED_FOR = timedelta(seconds=2)
# An `undo` that was interrupted needs the annotation when it is run again.
_UNDO_TAKES_AT_MOST = timedelta(hours=1)
_NOT_SOURCES = ("capacity", "claimRef", "nodeAffinity")
_MAX_CLAIM_METADATA = 2**15

FORGET = {"metadata": {"labels": {KEPT: None}, "annotations": {KEPT: None, KEPT_CLAIM: None}}}


@dataclass(frozen=True)
class Keeper:
    """On whose behalf a volume is kept, and for how long."""

    duration: timedelta
    by: str
    release: Release | None = None
    hold: str | None = None
    displaced: bool = False
    quorums: tuple[Quorum, ...] = ()


class VolumeStep(NamedTuple):
    reason: str
    # A merge patch, to be applied only to the version of the volume that it was decided on.
    patch: Json


def would_be_wiped(volume: Json | None, claim: Json) -> bool:
    """Whether deleting the claim makes Kubernetes reclaim this volume, leaving our own Retain aside."""
    is_its_volume = dig(volume, "spec", "claimRef", "uid") == dig(claim, "metadata", "uid")
    return volume is not None and is_its_volume and own_reclaim_policy(volume) not in (None, "Retain")


def keep_patch(volume: Json, claim: Json, keeper: Keeper, now: datetime) -> Json:
    """It changes even a volume that is already kept, so that a concurrent step to let it go fails."""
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
        displaced=keeper.displaced,
        # A purge looks each one up again, so the long list of people need not be on every volume.
        quorums=tuple(each.model_copy(update={"people": {}}) for each in keeper.quorums) or None,
    )
    metadata = json.dumps({"labels": labels_of(claim), "annotations": portable_annotations(claim)})
    remembered = {KEPT_CLAIM: metadata if len(metadata) <= _MAX_CLAIM_METADATA else None}
    return merged(kept.annotating(), {"metadata": {"annotations": remembered}} | _policy("Retain"))


def portable_annotations(obj: Json) -> dict[str, str]:
    """A claim that is created with the annotations of its old binding goes Lost."""
    dropped = ("pv.kubernetes.io/", "kubectl.kubernetes.io/last-applied", BYPASS)
    return {name: value for name, value in annotations_of(obj).items() if not name.startswith(dropped)}


def next_volume_step(volume: Json, claim: Json | None, now: datetime, others: Sequence[Json] = ()) -> VolumeStep | None:
    """`claim` is the live claim of the kept name, read after the volume. `others` matter once its time is up."""
    if not (kept := KeptVolume.of(volume)):
        return None
    if reclaim_policy(volume) != "Retain":
        return None if kept.ending else VolumeStep("somebody changed its reclaim policy", FORGET)
    if owner_applied_retain(volume):
        return VolumeStep("its owner now wants it retained", FORGET)
    if kept.undoing_since:
        return back_in_use(volume, claim) if now - kept.undoing_since > _UNDO_TAKES_AT_MOST else None
    if dig(volume, "spec", "claimRef", "uid") != kept.claim.uid:
        return VolumeStep("somebody has taken it into use, and it stays Retain as they found it", FORGET)
    if claim and claim["metadata"]["uid"] == kept.claim.uid:
        survived = not is_terminating(claim) and now - kept.kept_at > DELETE_TAKES_AT_MOST
        return VolumeStep("its claim was not deleted after all", FORGET | _policy(kept.was)) if survived else None
    if not kept.until:
        return VolumeStep("its claim is gone", kept.annotating(until=now + span_of(kept.seconds)))
    if now < kept.until or not is_released(volume):
        return None
    if twin := _twin(volume, others):
        return VolumeStep(f"volume {twin} has the same disk, so it stays Retain", FORGET)
    if not kept.ending:
        return VolumeStep("its time is up", kept.annotating(ending=Ending(action=Action.EXPIRY, at=now)))
    return VolumeStep("it is freed", _policy(kept.was)) if now - kept.ending.at >= _ANNOUNCED_FOR else None


def back_in_use(volume: Json, claim: Json | None) -> VolumeStep | None:
    """Once the claim that `undo` made is bound, the volume is as it was before."""
    kept, uid = KeptVolume.of(volume), dig(volume, "spec", "claimRef", "uid")
    if not kept or not claim or is_terminating(claim) or uid != claim["metadata"]["uid"]:
        return None
    is_bound = dig(claim, "spec", "volumeName") == kept.volume and dig(claim, "status", "phase") == "Bound"
    return VolumeStep("it is back in use", FORGET | _policy(kept.was)) if is_bound else None


def why_not_purged(volume: Json, others: Sequence[Json] = ()) -> str | None:
    kept = KeptVolume.of(volume)
    if not kept or owner_applied_retain(volume):
        return "its owner wants it retained"
    if kept.undoing_since or dig(volume, "spec", "claimRef", "uid") != kept.claim.uid:
        return "it is being taken into use again"
    if twin := _twin(volume, others):
        return f"volume {twin} has the same disk"
    return None if is_released(volume) else f"its claim {kept.claim.path} is not gone yet"


def purge_patch(kept: KeptVolume, by: str, now: datetime) -> Json:
    """A volume is freed by its reclaim policy. Deleting the object would leave the disk behind."""
    return kept.annotating(until=now, ending=Ending(action=Action.PURGE, at=now, by=by)) | _policy(kept.was)


def needs_a_look(kept: KeptVolume, now: datetime) -> bool:
    """Nothing watches claims, so a tick has to notice what happened to one."""
    return kept.until is None or kept.until <= now or kept.undoing_since is not None


def is_released(volume: Json) -> bool:
    return dig(volume, "status", "phase") in ("Released", "Failed")


def _twin(volume: Json, others: Sequence[Json]) -> str | None:
    """Copying a Released volume's manifest is a common way to rescue its data."""
    name, disk = ObjectKey.of(volume).name, _disk(volume)
    twins = (ObjectKey.of(each).name for each in others if disk and _disk(each) == disk)
    return next((each for each in twins if each != name), None)


def _disk(volume: Json) -> object:
    spec = volume["spec"]
    if "csi" in spec:
        return spec["csi"].get("driver"), spec["csi"].get("volumeHandle")
    sources = {name: value for name, value in spec.items() if isinstance(value, dict) and name not in _NOT_SOURCES}
    return {name: value.get("path") or value for name, value in sources.items()}


def _policy(policy: str) -> Json:
    return {"spec": {"persistentVolumeReclaimPolicy": policy}}
