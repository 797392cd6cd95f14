"""A rewind is an undo whose volumes have first to be restored from their CSI snapshots."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from helmhold.adapters.kubernetes import Forbidden
from helmhold.adapters.registration import parcel_namespace, registered_parcel_namespace
from helmhold.model.base import Json, annotations_of, dig, is_terminating, lazy
from helmhold.model.errors import Refused
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, NAMESPACE, NODE, STORAGE_CLASS, VOLUME, Kind, ObjectKey
from helmhold.model.names import RESTORED_BY
from helmhold.model.text import span_of
from helmhold.releases.reader import GuardedCluster
from helmhold.rewind.points import Cut, Point, rewinds_under_way
from helmhold.rewind.restoring import (
    Restore,
    attempt_id,
    limits_staging,
    placed,
    restoring,
    staging_name,
    temporary_keys,
    tidying,
)
from helmhold.snapshots.snapshot import Snapshot
from helmhold.undo.gather import Undo
from helmhold.undo.losses import Loss
from helmhold.volumes.disks import is_bound
from helmhold.volumes.life import Keeper
from helmhold.writing.executor import Executor
from helmhold.writing.goals import BoundTo
from helmhold.writing.plan import Plan

_QUOTA = Kind("", "ResourceQuota")


class Rewind(Undo):
    def __init__(self, cluster: GuardedCluster, loss: Loss, snapshot: Snapshot, point: Point) -> None:
        self._point = point
        self._saved = {ObjectKey.of(obj): obj for obj in snapshot.objects}
        self._read = Executor(cluster.kube).read
        begun = rewinds_under_way(cluster.kube.list(VOLUME)).get(point.occasion.id)
        self.is_under_way = begun is not None
        self.attempt = begun or attempt_id(point, self._read(cut.claim for cut, _ in point.cuts))
        super().__init__(cluster, replace(loss, attempt=self.attempt), snapshot, lambda _: False)

    @property
    def volumes(self) -> set[str]:
        """They do not exist yet when the plan is shown."""
        return set()

    def plan(self, refused: Collection[ObjectKey] = ()) -> Plan:
        restores, now = self._restores(), self._kube.now()
        keeper = Keeper(span_of(self._point.occasion.seconds), self._kube.whoami(), displaced=True)
        preparing = restoring(restores, self.attempt, self._nodes, keeper, now)
        # Until the volumes exist, the rest is planned with stand-ins, so that a person can be shown all of it.
        volumes = [(each.cut, _stand_in(each) if preparing else each.volume or {}) for each in restores]
        self.promised = {ObjectKey.of(volume): volume for _, volume in volumes if preparing}
        self.add_objects([self._claim_on(cut, volume) for cut, volume in volumes])
        plan = super().plan(refused)
        if plan.lost and not plan.steps:
            # It has declined, and volumes that were reserved now would wait for ever.
            return plan
        plan.steps[:0] = preparing or tidying(restores)
        if preparing:
            plan.goals = [goal for goal in plan.goals if not isinstance(goal, BoundTo)]
        return plan

    def _claim_on(self, cut: Cut, volume: Json) -> Json:
        named = {"name": cut.claim.name, "namespace": cut.claim.namespace}
        claim = self._saved.get(cut.claim) or {"apiVersion": "v1", "kind": CLAIM.kind, "metadata": named}
        asked = dig(claim, "spec", "resources") or {"requests": {"storage": cut.size}}
        return claim | {"spec": cut.spec | {"resources": asked, "volumeName": ObjectKey.of(volume).name}}

    def _restores(self) -> list[Restore]:
        kube, mark = self._kube, f"{self._point.occasion.id}/{self.attempt}"
        staging = {cut.claim: self._staging(cut) for cut, _ in self._point.cuts}
        keys = [key for claim, temporary in staging.items() for key in (claim, *temporary_keys(temporary))]
        live = self._read([*keys, *(ObjectKey.of(content) for _, content in self._point.cuts)])
        volumes, found = kube.list(VOLUME), []
        for cut, listed in self._point.cuts:
            volume = _new_volume(cut, live.get(staging[cut.claim]), mark, volumes)
            content = live.get(ObjectKey.of(listed))
            if not volume and (not content or is_terminating(content)):
                raise Refused(f"the snapshot of {cut.claim} has been freed")
            found.append(Restore(self._placed[cut.claim], content or listed, staging[cut.claim], live, volume))
        return found

    def _staging(self, cut: Cut) -> ObjectKey:
        return ObjectKey.at(CLAIM, staging_name(self.attempt, cut), self._staging_namespaces[cut.claim])

    @lazy
    def _staging_namespaces(self) -> Mapping[ObjectKey, str]:
        return {cut.claim: self._staging_namespace(cut) for cut, _ in self._point.cuts}

    def _staging_namespace(self, cut: Cut) -> str:
        """The claim's own is best, because a storage class can take its keys from there. A quota may have no room."""
        *_, content = temporary_keys(ObjectKey.at(CLAIM, staging_name(self.attempt, cut)))
        if earlier := dig(self._kube.get(content), "spec", "volumeSnapshotRef", "namespace"):
            return str(earlier)
        home = cut.claim.namespace
        namespace = self._kube.get(ObjectKey.at(NAMESPACE, home))
        if namespace and not is_terminating(namespace) and not limits_staging(self._kube.list(_QUOTA, home)):
            return home
        return registered_parcel_namespace(self._kube) or parcel_namespace(self._kube)

    @lazy
    def _placed(self) -> Mapping[ObjectKey, Cut]:
        classes, pods = list[Json](), self._pods()
        with contextlib.suppress(Forbidden):
            classes = self._kube.list(STORAGE_CLASS)
        return {cut.claim: placed(cut, classes, pods, self._nodes) for cut, _ in self._point.cuts}

    @lazy
    def _nodes(self) -> list[str]:
        with contextlib.suppress(Forbidden):
            return [ObjectKey.of(node).name for node in self._kube.list(NODE, metadata_only=True)]
        return []


def _is_reserved(volume: Json) -> bool:
    kept = KeptVolume.of(volume)
    return kept is not None and kept.undoing_since is not None


def _new_volume(cut: Cut, staging: Json | None, mark: str, volumes: Sequence[Json]) -> Json | None:
    for volume in volumes:
        named = dig(volume, "spec", "claimRef") or {}
        is_for_the_claim = (named.get("namespace"), named.get("name")) == (cut.claim.namespace, cut.claim.name)
        # One that has been in use and is kept again has newer data than its snapshot.
        is_current = _is_reserved(volume) or not KeptVolume.of(volume)
        if annotations_of(volume).get(RESTORED_BY) == mark and is_for_the_claim and is_current:
            return volume
    return next((volume for volume in volumes if staging and is_bound(staging, volume)), None)


def _stand_in(restore: Restore) -> Json:
    claim = restore.cut.claim
    metadata = {"name": f"(restored for {claim.name})"}
    spec = {"claimRef": {"namespace": claim.namespace, "name": claim.name}}
    return {"apiVersion": "v1", "kind": VOLUME.kind, "metadata": metadata, "spec": spec}
