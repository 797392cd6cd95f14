"""Restores a point's snapshots into new volumes, beside the running release and without touching it.

Each snapshot gets a temporary claim. Once all of those are bound, their volumes are reserved for the real claims.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from helmhold.model.base import Json, annotations_of, dig, digest
from helmhold.model.keys import CLAIM, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT, ObjectKey
from helmhold.model.names import PROTECT, RESTORED_BY, SELECTED_NODE
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.policy import Protect
from helmhold.model.text import quantity_bytes
from helmhold.rewind.points import SNAPSHOT_API, STAGING, Cut, Point
from helmhold.undo.running import holders_of
from helmhold.undo.volume_snapshots import content_for
from helmhold.volumes.life import Keeper, keep_patch, reserve_patch
from helmhold.writing.steps import Await, Change, Create, Step, removing, writes_first

# A driver may first have to upload the snapshot, and then to copy all of it back.
_COPYING_SECONDS = 1800


@dataclass(frozen=True)
class Restore:
    """What there is of one snapshot's way into a new volume."""

    cut: Cut
    content: Json = field(repr=False)
    # The temporary claim. Its VolumeSnapshot and that one's content have the same name.
    staging: ObjectKey
    # Whichever of those three, and of the real claim, exist.
    live: Mapping[ObjectKey, Json] = field(repr=False)
    # The new volume, once the driver has made it.
    volume: Json | None = field(default=None, repr=False)

    @property
    def is_handed_over(self) -> bool:
        return self.volume is not None and RESTORED_BY in annotations_of(self.volume)


def attempt_id(point: Point, claims: Mapping[ObjectKey, Json]) -> str:
    """A rewind replaces the claims, so a later one to the same point has another id, and gets volumes of its own."""
    return digest(point.occasion.id, [dig(claims.get(cut.claim), "metadata", "uid") for cut, _ in point.cuts])


def staging_name(attempt: str, cut: Cut) -> str:
    return f"{STAGING}{digest(attempt, str(cut.claim))}"


def limits_staging(quotas: Sequence[Json]) -> bool:
    limits = (name for quota in quotas for name in dig(quota, "spec", "hard") or ())
    return any(word in name for name in limits for word in ("requests.storage", "persistentvolumeclaims", "snapshots"))


def placed(cut: Cut, classes: Sequence[Json], pods: Sequence[Json], nodes: Collection[str]) -> Cut:
    """A claim whose volume was made by hand has never had a node chosen for it, although its class waits for one."""
    modes = {ObjectKey.of(each).name: each.get("volumeBindingMode") for each in classes}
    if cut.node or modes.get(cut.spec.get("storageClassName", "")) != "WaitForFirstConsumer":
        return cut
    in_use_on = (pod["spec"]["nodeName"] for pod in holders_of(cut.claim, pods))
    return cut.model_copy(update={"node": next(in_use_on, min(nodes, default=None))})


def temporary_keys(staging: ObjectKey) -> tuple[ObjectKey, ObjectKey, ObjectKey]:
    snapshot = ObjectKey.at(VOLUME_SNAPSHOT, staging.name, staging.namespace)
    return staging, snapshot, ObjectKey.at(VOLUME_SNAPSHOT_CONTENT, staging.name)


def restoring(
    restores: Sequence[Restore], attempt: str, nodes: Collection[str], keeper: Keeper, now: datetime
) -> list[Step]:
    """Until every claim has its new volume, it ends in a wait. `nodes` are those that the cluster has."""
    if making := writes_first(step for each in restores if not each.volume for step in _making(each, nodes)):
        return making
    if waiting := [each for each in restores if not each.is_handed_over]:
        return [*(_handing_over(each, attempt, keeper, now) for each in waiting), Await("the new volumes")]
    return []


def tidying(restores: Sequence[Restore]) -> list[Step]:
    """For volumes that have been handed over. The temporary content is `Retain`, so the snapshot itself stays."""
    return removing(each.live[key] for each in restores for key in temporary_keys(each.staging) if key in each.live)


def _making(restore: Restore, nodes: Collection[str]) -> Iterator[Step]:
    cut, status = restore.cut, restore.content.get("status") or {}
    claim, snapshot, content = temporary_keys(restore.staging)
    # If the rewind is abandoned, these go when the point does.
    owner = {name: restore.content[name] for name in ("apiVersion", "kind")}
    owner |= {name: restore.content["metadata"][name] for name in ("name", "uid")}
    owned = {"metadata": {"ownerReferences": [owner]}}
    if not status.get("readyToUse"):
        yield Await(f"the snapshot of {cut.claim} to be ready to use", patience=_COPYING_SECONDS)
        return
    # The first VolumeSnapshot may have gone with its namespace, and a claim can use only one of its own namespace.
    if content not in restore.live:
        body = content_for(snapshot, content, restore.content, status["snapshotHandle"])
        yield Create(f"create {content}", merged(body, owned | {"spec": {"deletionPolicy": "Retain"}}))
    if snapshot not in restore.live:
        yield Create(f"create {snapshot}", merged(_snapshot_of(snapshot, content), owned))
    if not dig(restore.live.get(snapshot), "status", "readyToUse"):
        yield Await(f"the CSI driver to find the snapshot of {cut.claim}")
        return
    if claim not in restore.live:
        yield Create(f"restore the snapshot of {cut.claim} into {claim}", merged(_claim_for(restore, nodes), owned))
    yield Await(f"the CSI driver to restore the snapshot into {claim}", patience=_COPYING_SECONDS)


def _snapshot_of(key: ObjectKey, content: ObjectKey) -> Json:
    metadata, source = {"name": key.name, "namespace": key.namespace}, {"volumeSnapshotContentName": content.name}
    return {"apiVersion": SNAPSHOT_API, "kind": key.kind, "metadata": metadata, "spec": {"source": source}}


def _claim_for(restore: Restore, nodes: Collection[str]) -> Json:
    cut, key, live = restore.cut, restore.staging, restore.live.get(restore.cut.claim, {})
    # A claim that has grown since gets a volume of that size, so that the next upgrade need not grow it again.
    sizes = (cut.size, dig(restore.content, "status", "restoreSize"), dig(live, "status", "capacity", "storage"))
    size = max((str(each) for each in sizes if each), key=quantity_bytes)
    # Under WaitForFirstConsumer nothing is provisioned until a node is named, and no Pod will ever use this claim.
    chosen = [node for node in (annotations_of(live).get(SELECTED_NODE), cut.node) if node]
    node = next((each for each in (*chosen, *sorted(nodes)) if each in nodes), chosen[0]) if chosen else None
    source = {"apiGroup": VOLUME_SNAPSHOT.group, "kind": VOLUME_SNAPSHOT.kind, "name": key.name}
    return {
        "apiVersion": "v1",
        "kind": CLAIM.kind,
        "metadata": {
            "name": key.name,
            "namespace": key.namespace,
            "labels": {PROTECT: Protect.NEVER},
            "annotations": {SELECTED_NODE: node} if node else {},
        },
        "spec": cut.spec | {"resources": {"requests": {"storage": size}}, "dataSource": source},
    }


def _handing_over(restore: Restore, attempt: str, keeper: Keeper, now: datetime) -> Step:
    """In one write, it is kept like a volume that `undo` has reserved. The temporary claim then has no volume."""
    volume, claim = restore.volume or {}, restore.cut.claim
    kept = keep_patch(volume, restore.live[restore.staging], keeper, now)
    reserved = reserve_patch(apply_merge_patch(volume, kept), claim, now)
    marked = {"metadata": {"annotations": {RESTORED_BY: f"{restore.cut.occasion.id}/{attempt}"}}}
    text = f"reserve volume {ObjectKey.of(volume).name} for {claim}"
    return Change(text, volume, merged(merged(kept, reserved), marked))
