"""Encrypted snapshots in the store. Writing and verifying take only public keys."""

import hashlib
from collections.abc import Sequence

import pyrage
from pyrage.x25519 import Identity, Recipient

from helmhold.adapters import metrics
from helmhold.adapters.store import Store, StoreError
from helmhold.model.base import digest
from helmhold.model.errors import BadInput
from helmhold.model.keys import ReleaseRef
from helmhold.model.snapshot import DamagedSnapshot, Snapshot, SnapshotName, snapshot_folder


class Snapshots:
    def __init__(self, store: Store, recipients: Sequence[Recipient] = ()) -> None:
        self._store = store
        self._recipients = list(recipients)

    def names(self, cluster: str | None = None, ref: ReleaseRef | None = None) -> list[SnapshotName]:
        """Oldest first."""
        folder = snapshot_folder(cluster, ref) if cluster and ref else "snapshots"
        names = (SnapshotName.parse(path) for path in self._store.paths(folder))
        return sorted(name for name in names if name and cluster in (None, name.cluster))

    def find(self, cluster: str, ref: ReleaseRef, state: Sequence[str]) -> SnapshotName | None:
        """An intact snapshot whose state begins with these parts, encrypted to today's keys."""
        same = (name for name in reversed(self.names(cluster, ref)) if name.state.startswith(self._keyed(state)))
        return next((name for name in same if self.is_intact(name)), None)

    def write(self, snapshot: Snapshot, namespace: str, revision: int, state: Sequence[str]) -> SnapshotName:
        """Store the snapshot, and read it back to prove that it is there."""
        content = pyrage.encrypt(snapshot.pack(), self._recipients)
        ref = snapshot.release
        name = SnapshotName(
            taken_at=snapshot.taken_at,
            cluster=snapshot.cluster,
            storage_namespace=ref.storage_namespace,
            release=ref.name,
            namespace=namespace,
            revision=revision,
            state=self._keyed(state),
            checksum=_checksum(content),
        )
        try:
            self._store.create(name.path, content)
            if not self.is_intact(name):
                raise StoreError(f"snapshot {name.id} did not read back from {self._store.location} as it was written")
        except StoreError:
            metrics.SNAPSHOTS.labels("failed").inc()
            raise
        metrics.SNAPSHOTS.labels("verified").inc()
        return name

    def delete(self, name: SnapshotName) -> None:
        self._store.delete(name.path)

    def is_intact(self, name: SnapshotName) -> bool:
        return _checksum(self._store.get(name.path) or b"") == name.checksum

    def read(self, name: SnapshotName, identities: Sequence[Identity]) -> Snapshot:
        content = self._store.get(name.path) or b""
        if _checksum(content) != name.checksum:
            raise DamagedSnapshot(f"snapshot {name.id} is damaged: its checksum does not match")
        try:
            packed = pyrage.decrypt(content, list(identities))
        except pyrage.DecryptError:
            # The checksum has ruled out damage.
            raise BadInput(f"wrong key: snapshot {name.id} was encrypted to another one") from None
        snapshot = Snapshot.unpack(packed, name.id)
        if snapshot.release != name.ref:
            raise DamagedSnapshot(f"snapshot {name.id} is filed under {name.ref} but is of {snapshot.release}")
        return snapshot

    def _keyed(self, state: Sequence[str]) -> str:
        return "".join(digest(part, sorted(map(str, self._recipients)), length=12) for part in state)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
