"""Makes a snapshot another cluster's. Only the UID of kube-system tells clusters apart, and no test can change that."""

import sys
from pathlib import Path

from helmhold.adapters.agekeys import read_identities
from helmhold.adapters.store import Store
from helmhold.snapshots.archive import Snapshots


def copy_as_another_clusters(source, target, key_file, cluster, namespace, release, /, **changes):
    """Copies the release's newest snapshot from one store to another, and says whether it has a volume."""
    keys = read_identities(Path(key_file))
    ours = Snapshots(Store(str(source)))
    if not (names := ours.names_of(cluster, release, namespace)):
        return False
    snapshot = ours.read(names[-1], keys).model_copy(update={"cluster_uid": "another", **changes})
    theirs = Snapshots(Store(str(target), create=True), [key.to_public() for key in keys])
    theirs.write(snapshot, namespace, names[-1].revision, ["another"])
    return bool(snapshot.volumes)


if __name__ == "__main__":
    # The node's bucket can be reached only from a process in the node's network.
    sys.exit(0 if copy_as_another_clusters(*sys.argv[1:], cluster="lost") else 1)
