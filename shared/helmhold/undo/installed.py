"""What an undo needs to know of the releases that are installed now: their Secrets, and what has to be Ready."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

from helmhold.adapters.kubernetes import Forbidden
from helmhold.model.base import Json
from helmhold.model.keys import DEPLOYMENT, STATEFUL_SET, Kind, ObjectKey, ReleaseRef
from helmhold.releases.locating import releases_in
from helmhold.releases.reader import ClusterReader, despite_broken_manifests
from helmhold.snapshots.archive import Snapshots
from helmhold.undo.objects import Wanted, manifest_objects
from helmhold.undo.running import reports_readiness
from helmhold.undo.secret_users import SecretUsers, objects_in_records

_WORKLOADS = (STATEFUL_SET, DEPLOYMENT, Kind("apps", "DaemonSet"), Kind("batch", "CronJob"))


def releases_named(reader: ClusterReader, snapshots: Snapshots, name: str, namespace: str) -> set[ReleaseRef]:
    refs = {each.ref for each in snapshots.names_of(reader.cluster.name, name, namespace)}
    with contextlib.suppress(Forbidden):
        refs |= {each.ref for each in releases_in(reader, namespace) if each.ref.name == name}
    return refs


def to_be_ready(reader: ClusterReader, refs: Collection[ReleaseRef]) -> list[ObjectKey]:
    def bodies() -> list[Json]:
        installed = (history for history in map(reader.history, refs) if history and history.installed)
        return [body for each in installed for body in manifest_objects(each.ref.name, reader.record(each.running))]

    return [each.key for each in map(Wanted, despite_broken_manifests(bodies)) if reports_readiness(each)]


def secret_users(
    reader: ClusterReader,
    name: str,
    namespace: str,
    refs: Collection[ReleaseRef],
    lost_objects: Sequence[Json] = (),
    lost_records: Sequence[Json] = (),
) -> SecretUsers:
    objects, records = [*lost_objects], [*lost_records]
    for ref in refs:
        if history := reader.history(ref):
            record = reader.record(history.running)
            namespace = record.namespace
            objects += record.manifest.bodies() if ref.listed_in else []
            records += [] if ref.listed_in else reader.cluster.records.raw(ref)
    objects += objects_in_records(records)
    namespaces = {ObjectKey.of(obj).namespace or namespace for obj in objects}
    return SecretUsers(name, namespace, objects, list(workloads_in(reader, namespaces)))


def workloads_in(reader: ClusterReader, namespaces: Collection[str]) -> Iterator[Json]:
    for kind in _WORKLOADS:
        for namespace in namespaces:
            with contextlib.suppress(Forbidden):
                yield from reader.all_of(kind, namespace)
