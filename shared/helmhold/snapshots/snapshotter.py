"""Takes snapshots of releases."""

import logging
from collections.abc import Callable, Collection, Sequence

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict
from helmhold.adapters.store import StoreError
from helmhold.managers.base import Managed
from helmhold.model.base import Json, digest
from helmhold.model.errors import HelmholdError
from helmhold.model.history import History, histories
from helmhold.model.keys import ReleaseRef
from helmhold.model.record import RecordHead
from helmhold.model.stakes import DataObject
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.releases.state import ReleaseState
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.draft import Draft
from helmhold.snapshots.namespaces import save_namespace
from helmhold.snapshots.outgoing import OutgoingRevision
from helmhold.snapshots.retention import Retention, expired_snapshots, still_needed
from helmhold.snapshots.snapshot import SnapshotName
from helmhold.volumes.kept import KeptVolumes

log = logging.getLogger(__name__)


def records_state(newest: RecordHead) -> str:
    """Changes with the newest record alone. Older ones only ever go, and a snapshot with fewer is a worse one."""
    return digest(newest.uid, newest.status)


def require_same_revision(wanted: History, current: History) -> None:
    """A snapshot is named for the newest record, so it would give that revision the Secrets of an earlier one."""
    if (newest := current.newest.revision) != wanted.newest.revision:
        raise Conflict(409, f"revision {newest} began before revision {wanted.newest.revision} was saved")


class Snapshotter:
    def __init__(self, cluster: GuardedCluster, snapshots: Snapshots, retention: Retention) -> None:
        self._retention = retention
        self._cluster = cluster
        self._snapshots = snapshots

    def has(self, newest: RecordHead) -> bool:
        return self._snapshots.find(self._cluster.name, newest.ref, [records_state(newest)]) is not None

    def verify(self, refs: Sequence[ReleaseRef], ids: Sequence[str]) -> None:
        """Raises StoreError unless each of these snapshots, of these releases, reads back intact now."""
        names = {name.id: name for ref in refs for name in self._snapshots.names(self._cluster.name, ref)}
        for each in ids:
            if each not in names or not self._snapshots.is_intact(names[each]):
                raise StoreError(f"snapshot {each} is no longer in the store, or is damaged")

    def take(self, history: History, managers: Sequence[Managed]) -> SnapshotName:
        """A verified snapshot of things as they are now. An earlier one of the very same will do.

        Once a newer revision has begun, it stores nothing and raises Conflict.
        """
        return self.take_noting_gaps(history, managers, (), ())[0]

    def take_noting_gaps(
        self, history: History, managers: Sequence[Managed], at_stake: Sequence[DataObject], namespaces: Sequence[str]
    ) -> tuple[SnapshotName, tuple[str, ...]]:
        """With the kinds that it could not read. `namespaces` are those that are about to be deleted."""
        draft = Draft.of(ClusterReader(self._cluster), history, managers, at_stake, namespaces)
        if found := self._snapshots.find(self._cluster.name, history.ref, _state(draft, history.newest)):
            return found, draft.unsaved
        records, current = ([], history) if history.ref.listed_in else self._records(history)
        require_same_revision(history, current)
        return self._write(draft, records, current.newest), draft.unsaved

    def save_outgoing(self, outgoing: OutgoingRevision) -> bool:
        """Whether the store now has a snapshot of that revision."""
        head = outgoing.head
        if self.has(head):
            return True
        if records := outgoing.records_then(self._cluster.records.raw(head.ref, [head.key.group_kind])):
            self._write(outgoing.draft, records, head)
        return bool(records)

    def _write(self, draft: Draft, records: list[Json], newest: RecordHead) -> SnapshotName:
        snapshot = draft.with_records(records)
        return self._snapshots.write(snapshot, draft.namespace, newest.revision, _state(draft, newest))

    def take_of_namespace(self, name: str) -> tuple[str, ...]:
        """Returns the kinds that it could not read."""
        return save_namespace(self._cluster, self._snapshots, self._retention, name)

    def _records(self, history: History) -> tuple[list[Json], History]:
        records = self._cluster.records.raw(history.ref, [history.newest.key.group_kind])
        if not (heads := [head for record in records if (head := RecordHead.of(record))]):
            raise HelmholdError(f"the records of {history.ref} were deleted before the snapshot")
        (current,) = histories(heads)
        return records, current

    def for_notice(self, state: ReleaseState) -> str | None:
        """A snapshot's id. A store that is down must not keep the notice back."""
        try:
            return self.take(state.history, state.managers).id
        except HelmholdError as error:
            log.warning("no snapshot of %s: %s", state.history.ref, error)
            return None

    def prune(self, last_good: SnapshotName, holds: Holds, rewindable: Callable[[], Collection[int]]) -> None:
        """Only after a good revision's snapshot, so that a release which is failing or gone keeps all it has."""
        names, now = self._snapshots.names(self._cluster.name, last_good.ref), holds.now()
        if not expired_snapshots(names, last_good, (), self._retention, now):
            return
        about = holds.about([last_good.ref])
        kept = [volume for volume, _ in KeptVolumes(self._cluster.kube).all()]
        # A rewind point is of no use without the Secrets of the revision that it returns to.
        revisions = rewindable()
        needed = still_needed(names, about, kept) | {name.id for name in names if name.revision in revisions}
        for name in expired_snapshots(names, last_good, needed, self._retention, now):
            self._snapshots.delete(name)


def _state(draft: Draft, newest: RecordHead) -> list[str]:
    return [records_state(newest), *draft.state]
