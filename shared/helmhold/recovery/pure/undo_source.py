"""Which loss `undo` takes back, and from which snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from helmhold.model.case import Operation
from helmhold.model.hold import Answer, Hold, State
from helmhold.model.kept import KeptVolume
from helmhold.model.snapshot import SnapshotName


@dataclass(frozen=True)
class Loss:
    at: datetime
    snapshot: SnapshotName | None
    hold: Hold | None = None

    @property
    def may_be_an_upgrade(self) -> bool:
        return self.hold is not None and self.hold.spec.operation in (Operation.UPGRADE, Operation.PLANNED)

    def took(self, kept: KeptVolume) -> bool:
        """A volume that was kept before the snapshot, such as a replaced replica's, is no part of this loss."""
        since = self.snapshot.taken_at if self.snapshot else self.at
        return not kept.displaced and (kept.kept_at >= since or (self.hold is not None and kept.hold == self.hold.id))


def removed_something(hold: Hold) -> bool:
    """Whether the Hold has ended in a way that `undo` can take back."""
    ended, migration = hold.status.outcome, hold.status.migration
    if ended and ended.state == State.FAILED:
        return bool(migration and migration.plan and not migration.plan.in_place)
    return bool(ended and ended.state == State.DONE and hold.spec.operation not in (Operation.UPDATE, Operation.PURGE))


def latest_loss(holds: Sequence[Hold], kept: Sequence[KeptVolume], snapshots: Sequence[SnapshotName]) -> Loss | None:
    """All three are of one release. Its newest snapshot will not do, because that can be of a reinstall."""

    def last_before(time: datetime) -> SnapshotName | None:
        return max((name for name in snapshots if name.taken_at <= time), default=None)

    losses, by_id = {}, {hold.id: hold for hold in holds}
    for hold in holds:
        ended, ids = hold.status.outcome, (hold.status.snapshot, *hold.status.other_snapshots)
        own = next((name for name in snapshots if name.id in ids), None)
        if ended and removed_something(hold):
            # The release can have been upgraded many times while planned work was allowed.
            is_stale = hold.spec.operation == Operation.PLANNED or not own
            losses[hold.id] = Loss(ended.at, last_before(ended.at) if is_stale else own, hold)
        elif (
            hold.answer == Answer.APPROVE
            and hold.decision
            and own
            and not ended
            and hold.spec.operation != Operation.PLANNED
        ):
            losses[hold.id] = Loss(hold.decision.at, own, hold)
    for each in kept:
        if not each.displaced and each.hold not in losses:
            losses[each.volume] = Loss(each.kept_at, last_before(each.kept_at), by_id.get(each.hold or ""))
    return max(losses.values(), key=lambda loss: loss.at, default=None)
