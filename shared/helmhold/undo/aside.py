"""Saves what `--replace` is about to push aside, so that replacing can be undone too."""

import contextlib
from collections.abc import Callable, Sequence

from pyrage.x25519 import Identity

from helmhold.model.base import Json
from helmhold.model.errors import BadInput
from helmhold.model.history import history_in
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.record import RecordHead
from helmhold.releases.reader import ClusterReader, GuardedCluster, despite_broken_manifests
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.capture import Capture
from helmhold.snapshots.namespaces import cluster_uid
from helmhold.snapshots.snapshot import FORMAT_VERSION, Snapshot, SnapshotName
from helmhold.undo.interrupted import already_saved, continuing


def set_aside(
    cluster: GuardedCluster,
    archive: Snapshots,
    source: Snapshot,
    displaced: Sequence[Json],
    identities: Callable[[], Sequence[Identity]],
) -> SnapshotName:
    """The snapshot that leads back to what was there before the first run, however often this one was interrupted."""
    name, earlier = _latest_set_aside(archive, cluster.name, source.release, identities) or (None, None)
    is_saved = already_saved(earlier, displaced) if earlier else []
    if name and all(is_saved):
        return name
    snapshot, namespace = _as_it_is(cluster, source, displaced)
    if earlier and any(is_saved):
        snapshot = continuing(earlier, snapshot, displaced)
    revision = history_in(snapshot.records).newest.revision if snapshot.records else 1
    return archive.write(snapshot, namespace, revision, state=())


def _latest_set_aside(
    archive: Snapshots, cluster: str, ref: ReleaseRef, identities: Callable[[], Sequence[Identity]]
) -> tuple[SnapshotName, Snapshot] | None:
    """One that does not open leads nowhere, so a new one is written."""
    names = [name for name in archive.names(cluster, ref) if name.is_set_aside]
    with contextlib.suppress(BadInput):
        return (names[-1], archive.read(names[-1], identities())) if names else None
    return None


def _as_it_is(cluster: GuardedCluster, source: Snapshot, displaced: Sequence[Json]) -> tuple[Snapshot, str]:
    """With no release there now, the displaced objects are filed with the history that is being brought back."""
    reader, ref = ClusterReader(cluster), source.release
    history = reader.history(ref)
    objects = {ObjectKey.of(obj): obj for obj in displaced if not RecordHead.of(obj)}
    volumes: list[Json] = []
    observed: list[Json] = []
    if history:
        live = despite_broken_manifests(lambda: Capture(reader, ref, reader.record(history.running), ()))
        objects, volumes = {ObjectKey.of(obj): obj for obj in live.objects} | objects, live.volumes
        observed = live.observed
    records = [] if ref.listed_in else cluster.records.raw(ref) or source.records
    changes = {"cluster": cluster.name, "taken_at": reader.now, "records": records, "unsaved": ()}
    changes |= {"cluster_uid": cluster_uid(reader), "in_use": ()}
    contents = {"objects": list(objects.values()), "volumes": volumes, "observed": observed}
    snapshot = source.model_copy(update=changes | contents | {"format": max(source.format, FORMAT_VERSION)})
    return snapshot, reader.record(history.running).namespace if history else ref.home
