"""Where an object goes before `--replace` pushes it aside."""

from collections.abc import Callable, Iterator, Sequence

from pyrage.x25519 import Identity

from helmhold.model.base import Json
from helmhold.model.keys import SECRET, Kind
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.namespaces import cluster_uid
from helmhold.snapshots.old_secret import OldSecret
from helmhold.snapshots.retention import Retention
from helmhold.snapshots.secret_archive import SecretArchive
from helmhold.snapshots.snapshot import Snapshot
from helmhold.undo.aside import set_aside


def save_displaced(
    cluster: GuardedCluster,
    archive: Snapshots,
    source: Snapshot | None,
    displaced: Sequence[Json],
    identities: Callable[[], Sequence[Identity]],
) -> list[str]:
    """Returns the sentences that say where."""
    saved = _saved(cluster, archive, source, displaced, identities)
    return [f"What is being replaced is in snapshot {each}." for each in saved]


def _saved(
    cluster: GuardedCluster,
    archive: Snapshots,
    source: Snapshot | None,
    displaced: Sequence[Json],
    identities: Callable[[], Sequence[Identity]],
) -> Iterator[str]:
    if source:
        yield set_aside(cluster, archive, source, displaced, identities).id
        return
    kube, uid = cluster.kube, cluster_uid(ClusterReader(cluster))
    # A claim's kept volume has all that there is to save of it.
    for secret in (obj for obj in displaced if Kind.of(obj) == SECRET):
        old = OldSecret(taken_at=kube.now(), by=kube.whoami(), secret=secret, set_aside=True, cluster_uid=uid)
        yield SecretArchive(cluster.name, archive, Retention()).write(old).id
