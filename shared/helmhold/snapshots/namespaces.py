"""Snapshots of what a namespace has beside its releases.

A namespace is often deleted after its last release. By then there is no release in whose snapshot the rest could be
saved, and the delete may need no approval at all. So the rest is saved when the release's removal is approved, and
again if the namespace's deletion is.
"""

from helmhold.model.base import is_terminating
from helmhold.model.case import Operation, Rule
from helmhold.model.hold import Hold
from helmhold.model.keys import NAMESPACE, ObjectKey
from helmhold.releases.contents import ListedContents, ObjectList
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.capture import Capture
from helmhold.snapshots.retention import Retention, expired_snapshots
from helmhold.snapshots.snapshot import IDENTIFYING_NAMESPACE, LISTED_FORMAT, Snapshot, namespace_ref


def namespaces_left_behind(hold: Hold) -> set[str]:
    """Those that this Hold may take a release out of, and does not delete."""
    spec = hold.spec
    removes = spec.operation in (Operation.UNINSTALL, Operation.PLANNED) or spec.rule == Rule.MANAGER_DELETED
    return {release.namespace for release in spec.local_releases if removes} - _deleted_by(hold)


def namespaces_with_no_release(hold: Hold) -> set[str]:
    """Those that this Hold deletes, unless each of its releases has them in its snapshot. Some may have gone first."""
    return set() if len(hold.status.snapshots) >= max(len(hold.spec.releases), 1) else _deleted_by(hold)


def _deleted_by(hold: Hold) -> set[str]:
    return {each.name for each in hold.spec.deletions if each.group_kind == NAMESPACE}


def cluster_uid(reader: ClusterReader) -> str | None:
    found = reader.metadata_if_allowed(IDENTIFYING_NAMESPACE)
    return found["metadata"]["uid"] if found else None


def save_namespace(cluster: GuardedCluster, snapshots: Snapshots, retention: Retention, name: str) -> tuple[str, ...]:
    """Returns the kinds that it could not read."""
    reader, ref = ClusterReader(cluster), namespace_ref(name)
    live = Capture(reader, ref.model_copy(update={"storage_namespace": name}), ListedContents(name, ObjectList()), ())
    live.save_namespace(name)
    namespace = cluster.kube.get(ObjectKey.at(NAMESPACE, name))
    # Half of it may have gone while it was being read, and that must not take the place of a whole snapshot.
    if not namespace or is_terminating(namespace):
        return ()
    snapshot = Snapshot(
        format=LISTED_FORMAT,
        cluster=cluster.name,
        cluster_uid=cluster_uid(reader),
        release=ref,
        taken_at=reader.now,
        records=[],
        managers=[namespace],
        objects=live.objects,
        observed=live.observed,
        unsaved=live.unsaved,
    )
    written = snapshots.write(snapshot, name, 1, [live.state])
    for each in expired_snapshots(snapshots.names(cluster.name, ref), written, (), retention, reader.now):
        snapshots.delete(each)
    return live.unsaved
