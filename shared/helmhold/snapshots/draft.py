"""All of a snapshot but Helm's records. It is the part that the next upgrade overwrites."""

import contextlib
from collections.abc import Sequence
from typing import Self

from pydantic import AwareDatetime, Field

from helmhold.adapters.kubernetes import ApiError
from helmhold.managers.base import Managed
from helmhold.model.base import Json, Model, dig, digest
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, POD, Kind, ObjectKey, ReleaseRef
from helmhold.model.manifest import ManifestObject
from helmhold.model.stakes import DataObject
from helmhold.releases.reader import ClusterReader, despite_broken_manifests
from helmhold.snapshots.capture import Capture
from helmhold.snapshots.namespaces import cluster_uid
from helmhold.snapshots.snapshot import FORMAT_VERSION, LISTED_FORMAT, Snapshot


class Draft(Model):
    cluster: str
    cluster_uid: str | None = None
    release: ReleaseRef
    namespace: str
    taken_at: AwareDatetime
    # The same for two drafts of unchanged managers and objects.
    state: tuple[str, ...]
    managers: list[Json] = Field(repr=False)
    objects: list[Json] = Field(repr=False)
    volumes: list[Json] = Field(repr=False)
    observed: list[Json] = Field(repr=False)
    unsaved: tuple[str, ...]
    in_use: tuple[str, ...]

    @classmethod
    def of(
        cls,
        reader: ClusterReader,
        history: History,
        managers: Sequence[Managed],
        at_stake: Sequence[DataObject] = (),
        namespaces: Sequence[str] = (),
    ) -> Self:
        """`namespaces` are those that are about to be deleted."""
        live = despite_broken_manifests(lambda: Capture(reader, history.ref, reader.record(history.running), at_stake))
        for name in namespaces:
            live.save_namespace(name)
        uid, in_use = cluster_uid(reader), _in_use(reader, live.objects)
        specs = [managed.manager.spec_hash(managed.obj) for managed in managers]
        keepers = reader.existing([history.newest.key]).values() if history.ref.listed_in else None
        return cls(
            cluster=reader.cluster.name,
            cluster_uid=uid,
            release=history.ref,
            namespace=reader.record(history.running).namespace,
            taken_at=reader.now,
            state=(digest(specs), digest(live.state, uid, in_use)),
            managers=[each.obj for each in managers] if keepers is None else [*keepers],
            objects=live.objects,
            volumes=live.volumes,
            observed=live.observed,
            unsaved=live.unsaved,
            in_use=in_use,
        )

    def with_records(self, records: list[Json]) -> Snapshot:
        shared = {name: value for name, value in self if name in Snapshot.model_fields}
        return Snapshot(format=LISTED_FORMAT if self.release.listed_in else FORMAT_VERSION, records=records, **shared)


def volumes_in_use(claims: Sequence[Json], pods: Sequence[Json]) -> tuple[str, ...]:
    """Those that a Ready Pod mounts, which shows that the release's keys open them."""

    def is_ready(pod: Json) -> bool:
        conditions = dig(pod, "status", "conditions") or ()
        return any((each.get("type"), each.get("status")) == ("Ready", "True") for each in conditions)

    mounted = {
        ObjectKey.at(CLAIM, name, ObjectKey.of(pod).namespace)
        for pod in filter(is_ready, pods)
        for name in ManifestObject.of(pod).mounts
    }
    names = (dig(claim, "spec", "volumeName") for claim in claims if ObjectKey.of(claim) in mounted)
    return tuple(sorted(filter(None, names)))


def _in_use(reader: ClusterReader, objects: Sequence[Json]) -> tuple[str, ...]:
    claims, pods = [obj for obj in objects if Kind.of(obj) == CLAIM], []
    for namespace in {ObjectKey.of(claim).namespace for claim in claims}:
        with contextlib.suppress(ApiError):
            pods += reader.all_of(POD, namespace)
    return volumes_in_use(claims, pods)
