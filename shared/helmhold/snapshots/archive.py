"""Encrypted snapshots in the store. Writing and verifying take only public keys."""

import hashlib
from collections.abc import Sequence

import pyrage
from pyrage.x25519 import Identity, Recipient

from helmhold.adapters import metrics
from helmhold.adapters.store import Store, StoreError
from helmhold.model.base import digest
from helmhold.model.errors import BadInput
from helmhold.model.keys import NAMESPACE, ReleaseRef
from helmhold.model.text import segment_text
from helmhold.snapshots.old_secret import OldSecretName
from helmhold.snapshots.snapshot import (
    SET_ASIDE,
    DamagedSnapshot,
    Snapshot,
    SnapshotName,
    cluster_folder,
    snapshot_folder,
)

StoredFile = SnapshotName | OldSecretName


class Snapshots:
    def __init__(self, store: Store, recipients: Sequence[Recipient] = ()) -> None:
        self.store = store
        self._recipients = list(recipients)

    def names(self, cluster: str | None = None, ref: ReleaseRef | None = None) -> list[SnapshotName]:
        """Oldest first. A namespace's own are among them only when `ref` asks for them."""
        folder = "snapshots" if not cluster else snapshot_folder(cluster, ref) if ref else cluster_folder(cluster)
        names = filter(None, map(SnapshotName.parse, self.store.paths(folder)))
        return sorted(name for name in names if ref or not name.is_of_a_namespace)

    def clusters(self) -> list[str]:
        return [segment_text(folder) for folder in self.store.folders("snapshots")]

    def has_any_of(self, cluster: str) -> bool:
        return bool(self.store.folders(cluster_folder(cluster)))

    def names_of(self, cluster: str, release: str, namespace: str) -> list[SnapshotName]:
        """The namespace can be that of its objects, of its records or of the manager that lists it."""
        if found := self._filed_near(cluster, release, namespace):
            return found
        # Records can be stored in any namespace, and only the files' names say where the objects are.
        return [name for name in self.names(cluster) if (name.release, name.namespace) == (release, namespace)]

    def names_elsewhere(self, cluster: str, release: str, namespace: str) -> list[SnapshotName]:
        """Those of the other clusters. In a fleet, none of them is searched through."""
        others = [each for each in self.clusters() if each != cluster]
        search = self.names_of if len(others) == 1 else self._filed_near
        return sorted(name for each in others for name in search(each, release, namespace))

    def _filed_near(self, cluster: str, release: str, namespace: str) -> list[SnapshotName]:
        folders = map(segment_text, self.store.folders(cluster_folder(cluster)))
        refs = (ReleaseRef(storage_namespace=folder, name=release) for folder in folders)
        near = (ref for ref in refs if ref.listed_in != NAMESPACE.kind and (ref.listed_in or ref.home == namespace))
        names = (name for ref in near for name in self.names(cluster, ref))
        return sorted(name for name in names if namespace in (name.storage_namespace, name.namespace, name.ref.home))

    def find(self, cluster: str, ref: ReleaseRef, state: Sequence[str]) -> SnapshotName | None:
        """An intact snapshot whose state begins with these parts, encrypted to today's keys."""
        same = (name for name in reversed(self.names(cluster, ref)) if name.state.startswith(self._keyed(state)))
        return next((name for name in same if self.is_intact(name)), None)

    def write(self, snapshot: Snapshot, namespace: str, revision: int, state: Sequence[str]) -> SnapshotName:
        """Store the snapshot, and read it back to prove that it is there."""
        content = self.encrypt(snapshot.pack())
        ref = snapshot.release
        name = SnapshotName(
            taken_at=snapshot.taken_at,
            cluster=snapshot.cluster,
            storage_namespace=ref.storage_namespace,
            release=ref.name,
            namespace=namespace,
            revision=revision,
            state=self._keyed(state) or SET_ASIDE,
            checksum=checksum_of(content),
        )
        self.put_verified(name, content)
        return name

    def recipients(self) -> list[Recipient]:
        return self._recipients

    def wrong_key(self, name: StoredFile) -> str:
        return f"wrong key: snapshot {name.id} was encrypted to another one"

    def encrypt(self, packed: bytes) -> bytes:
        return bytes(pyrage.encrypt(packed, self.recipients()))

    def put_verified(self, name: StoredFile, content: bytes) -> None:
        try:
            self.store.create(name.path, content)
            if not self.is_intact(name):
                raise StoreError(f"snapshot {name.id} did not read back from {self.store.location} as it was written")
        except StoreError:
            metrics.SNAPSHOTS.labels("failed").inc()
            raise
        metrics.SNAPSHOTS.labels("verified").inc()

    def delete(self, name: SnapshotName) -> None:
        self.store.delete(name.path)

    def is_intact(self, name: StoredFile) -> bool:
        return checksum_of(self.store.get(name.path) or b"") == name.checksum

    def read(self, name: SnapshotName, identities: Sequence[Identity]) -> Snapshot:
        snapshot = Snapshot.unpack(self.decrypt(name, identities), name.id)
        if snapshot.release != name.ref:
            raise DamagedSnapshot(f"snapshot {name.id} is filed under {name.ref} but is of {snapshot.release}")
        return snapshot

    def decrypt(self, name: StoredFile, identities: Sequence[Identity]) -> bytes:
        content = self.store.get(name.path) or b""
        if checksum_of(content) != name.checksum:
            raise DamagedSnapshot(f"snapshot {name.id} is damaged: its checksum does not match")
        try:
            return bytes(pyrage.decrypt(content, list(identities)))
        except pyrage.DecryptError:
            # The checksum has ruled out damage.
            raise BadInput(self.wrong_key(name)) from None

    def _keyed(self, state: Sequence[str]) -> str:
        return "".join(digest(part, sorted(map(str, self.recipients())), length=12) for part in state)


def checksum_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
