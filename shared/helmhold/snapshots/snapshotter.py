"""Takes snapshots of releases."""

import logging
from collections.abc import Sequence

from helmhold.adapters.holds import Holds
from helmhold.managers.base import Managed
from helmhold.model.base import Json, digest, utc_now
from helmhold.model.errors import HelmholdError
from helmhold.model.history import History, histories
from helmhold.model.record import RecordHead
from helmhold.model.snapshot import FORMAT_VERSION, LISTED_FORMAT, Snapshot, SnapshotName
from helmhold.model.stakes import DataObject
from helmhold.recovery.capture import Capture
from helmhold.recovery.pure.retention import Retention, expired_snapshots
from helmhold.recovery.snapshots import Snapshots
from helmhold.releases.pure.state import ReleaseState
from helmhold.releases.reader import ClusterReader, GuardedCluster, despite_broken_manifests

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
        return self.take_noting_gaps(history, managers, (), ())[0]

    def take_noting_gaps(
        self, history: History, managers: Sequence[Managed], at_stake: Sequence[DataObject], namespaces: Sequence[str]
    ) -> tuple[SnapshotName, tuple[str, ...]]:
        """With the kinds that it could not read. `namespaces` are those that are about to be deleted."""
        reader = ClusterReader(self._cluster)
        live = despite_broken_manifests(lambda: Capture(reader, history.ref, reader.record(history.running), at_stake))
        for name in namespaces:
            live.save_namespace(name)
        others = [digest([managed.manager.spec_hash(managed.obj) for managed in managers]), live.state]
        if found := self._snapshots.find(self._cluster.name, history.ref, [records_state(history), *others]):
            return found, live.unsaved
        is_listed = bool(history.ref.listed_in)
        records, current = ([], history) if is_listed else self._records(history)
        snapshot = Snapshot(
            format=LISTED_FORMAT if is_listed else FORMAT_VERSION,
            cluster=self._cluster.name,
            release=history.ref,
            taken_at=reader.now,
            records=records,
            managers=[*reader.existing([history.newest.key]).values()] if is_listed else [m.obj for m in managers],
            objects=live.objects,
            volumes=live.volumes,
            unsaved=live.unsaved,
        )
        namespace, state = reader.record(history.running).namespace, [records_state(current), *others]
        return self._snapshots.write(snapshot, namespace, current.newest.revision, state), live.unsaved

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

    def prune(self, last_good: SnapshotName, holds: Holds) -> None:
        """Only after a good revision's snapshot, so that a release which is failing or gone keeps all it has."""
        names, now = self._snapshots.names(self._cluster.name, last_good.ref), utc_now()
        if not expired_snapshots(names, last_good, (), self._retention, now):
            return
        statuses = (hold.status for hold in holds.about([last_good.ref]) if not hold.closed)
        held = {each for status in statuses for each in (status.snapshot or "", *status.other_snapshots)}
        for name in expired_snapshots(names, last_good, held, self._retention, now):
            self._snapshots.delete(name)
