"""The snapshots of one cluster, which are encrypted to its own key as well as to the fleet's."""

from collections.abc import Sequence

from pyrage.x25519 import Identity, Recipient

from helmhold.adapters.cluster_key import ClusterKey
from helmhold.adapters.store import Store
from helmhold.model.errors import BadInput
from helmhold.model.text import counted
from helmhold.snapshots.archive import Snapshots, StoredFile
from helmhold.snapshots.snapshot import DamagedSnapshot, Snapshot, SnapshotName


class OwnSnapshots(Snapshots):
    def __init__(self, store: Store, recipients: Sequence[Recipient], key: ClusterKey) -> None:
        super().__init__(store, recipients)
        self.key = key

    def recipients(self) -> list[Recipient]:
        return [*super().recipients(), *self.key.recipients()]

    def wrong_key(self, name: StoredFile) -> str:
        return (
            f"snapshot {name.id} was not encrypted to the key that this cluster has now, so only the fleet's key "
            "opens it. Run `helmhold undo` with --store and --key-file"
        )


class OwnReader(OwnSnapshots):
    """For one search, which passes over the snapshots that do not open. It keeps count, so that the plan can say so."""

    def __init__(self, archive: OwnSnapshots) -> None:
        super().__init__(archive.store, (), archive.key)
        self.opened: set[SnapshotName] = set()
        self.closed: set[SnapshotName] = set()

    def read(self, name: SnapshotName, identities: Sequence[Identity]) -> Snapshot:
        try:
            snapshot = super().read(name, identities)
        except DamagedSnapshot:
            raise
        except BadInput:
            self.closed.add(name)
            raise
        self.opened.add(name)
        return snapshot

    def cautions(self) -> list[str]:
        """Raises if none of them opened, because a volume would then come back without the Secrets that open it."""
        if not self.closed:
            return []
        if not self.opened:
            raise BadInput(self.wrong_key(max(self.closed)))
        return [
            f"Only the fleet's key opens {counted(len(self.closed), 'other snapshot')}. If these volumes were last "
            "used by an earlier install, run `helmhold undo` with --store and --key-file, which can find its Secrets."
        ]
