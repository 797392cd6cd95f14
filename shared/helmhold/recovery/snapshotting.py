"""Takes snapshots of releases."""

import logging
from collections.abc import Sequence

from helmhold.adapters.holds import Holds
from helmhold.managers.base import Managed
from helmhold.model.base import digest, utc_now
from helmhold.model.errors import HelmholdError
from helmhold.model.history import History, histories
from helmhold.model.record import RecordHead, UnreadableRecord, decode_record
from helmhold.model.snapshot import Snapshot, SnapshotName
from helmhold.recovery.pure.retention import Retention, expired_snapshots
from helmhold.recovery.snapshots import Snapshots
from helmhold.releases.pure.state import ReleaseState
from helmhold.releases.reader import GuardedCluster

log = logging.getLogger(__name__)


def records_state(history: History) -> str:
    """Changes with the newest record alone. Older ones only ever go, and a snapshot with fewer is a worse one."""
    return digest(history.newest.uid, history.newest.status)


class Snapshotter:
    def __init__(self, cluster: GuardedCluster, snapshots: Snapshots, retention: Retention) -> None:
        self._retention = retention
        self._cluster = cluster
        self._snapshots = snapshots

    def has(self, history: History) -> bool:
        return self._snapshots.find(self._cluster.name, history.ref, [records_state(history)]) is not None

    def take(self, history: History, managers: Sequence[Managed]) -> SnapshotName:
        """A verified snapshot of things as they are now. An earlier one of the very same will do."""
        managers_state = digest([managed.manager.spec_hash(managed.obj) for managed in managers])
        if found := self._snapshots.find(self._cluster.name, history.ref, [records_state(history), managers_state]):
            return found
        records = self._cluster.records.raw(history.ref, [history.newest.key.group_kind])
        by_head = {head.uid: (head, record) for record in records if (head := RecordHead.of(record))}
        if not by_head:
            raise HelmholdError(f"the records of {history.ref} were deleted before the snapshot")
        (current,) = histories(head for head, _ in by_head.values())
        try:
            namespace = decode_record(by_head[current.newest.uid][1]).namespace
        except UnreadableRecord:
            # The bytes are kept as they are, with the earlier revisions, so that a person can still approve.
            namespace = history.ref.storage_namespace
        snapshot = Snapshot(
            cluster=self._cluster.name,
            release=history.ref,
            taken_at=utc_now(),
            records=records,
            managers=[managed.obj for managed in managers],
        )
        state = [records_state(current), managers_state]
        return self._snapshots.write(snapshot, namespace, current.newest.revision, state)

    def for_notice(self, state: ReleaseState) -> str | None:
        """A snapshot's id. A store that is down must not keep the notice back."""
        try:
            return self.take(state.history, state.managers).id
        except HelmholdError as error:
            log.warning("no snapshot of %s: %s", state.history.ref, error)
            return None

    def prune(self, last_good: SnapshotName, holds: Holds) -> None:
        """Only after a good revision's snapshot, so that a release which is failing or gone keeps all it has."""
        names, now = self._snapshots.names(self._cluster.name, last_good.ref), utc_now()
        if not expired_snapshots(names, last_good, (), self._retention, now):
            return
        statuses = (hold.status for hold in holds.about([last_good.ref]) if not hold.closed)
        held = {each for status in statuses for each in (status.snapshot or "", *status.other_snapshots)}
        for name in expired_snapshots(names, last_good, held, self._retention, now):
            self._snapshots.delete(name)
