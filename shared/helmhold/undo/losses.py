"""Which loss `undo` takes back, and from which snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from helmhold.model.base import Json
from helmhold.model.case import Operation
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import VOLUME, ObjectKey, ReleaseRef
from helmhold.model.names import SERVICE_ACCOUNT
from helmhold.model.record import RecordHead, Status, UnreadableRecord, record_body
from helmhold.model.stakes import Fate, Lost
from helmhold.releases.contents import Objects
from helmhold.releases.ties import ClaimTies, Owners, is_named_after
from helmhold.snapshots.snapshot import SnapshotName


class Swap(StrEnum):
    """It exchanges a running release and its volumes for others. The text begins its revision's description."""

    REWIND = "Rewound by helmhold"
    BACK = "Rewind undone by helmhold"


@dataclass(frozen=True)
class Loss:
    at: datetime
    snapshot: SnapshotName | None
    hold: Hold | None = None
    # A person has named the snapshot.
    is_chosen: bool = False
    # It is the clean-up of an install or upgrade that failed.
    is_clean_up: bool = False
    # A person has named this one volume, or its claim.
    volume: str | None = None
    # Set where `snapshot` is not the last one before the loss: when that one was taken.
    began: datetime | None = None
    # The name of the other cluster that the snapshot was taken in.
    lost_cluster: str | None = None
    # The namespaces that were deleted afterwards, and whose other contents come back too.
    namespaces: frozenset[str] = frozenset()
    swap: Swap | None = None
    # What tells a rewind from an earlier one to the same point.
    attempt: str = ""

    @property
    def swap_description(self) -> str | None:
        """Each rewind writes a revision of its own, because `undo` returns to what was set aside before the last."""
        return f"{self.swap} ({self.attempt})" if self.attempt else self.swap

    @property
    def since(self) -> datetime | None:
        """The last time at which nothing had been lost."""
        return self.began or (self.snapshot.taken_at if self.snapshot else None)

    @property
    def may_be_an_upgrade(self) -> bool:
        return self.hold is not None and self.hold.spec.operation in (Operation.UPGRADE, Operation.PLANNED)

    @property
    def redrawn(self) -> list[ObjectKey]:
        """The objects in which the upgrade replaced a key. A hook's Secret is in no manifest."""
        return [item.key for item in (self.hold.spec.stakes.data if self.hold else ()) if item.lost == Lost.KEY]

    def took(self, kept: KeptVolume) -> bool:
        """A volume that was kept before the snapshot, such as a replaced replica's, is no part of this loss."""
        if self.volume:
            return kept.volume == self.volume
        if kept.displaced:
            return False
        if self.hold and kept.hold == self.hold.id:
            return True
        if kept.leftover:
            return self.is_clean_up
        if self.since:
            return kept.kept_at >= self.since
        # Nothing shows when a removal with neither a snapshot nor a Hold began, and its claims went one by one.
        return not self.hold or kept.kept_at >= self.at


def removed_something(hold: Hold) -> bool:
    """Whether the Hold has ended in a way that `undo` can take back."""
    ended, migration = hold.status.outcome, hold.status.migration
    if ended and ended.state == State.FAILED:
        return bool(migration and migration.plan and not migration.plan.in_place)
    is_undoable = hold.spec.operation not in (Operation.UPDATE, Operation.PURGE, Operation.REPLACE, Operation.UNDO)
    return bool(ended and ended.state == State.DONE and is_undoable)


def disks_left_for_good(hold: Hold, holds: Sequence[Hold]) -> set[str]:
    """The chart's own volumes that this Hold's removal deleted under our Retain, with no copy that could free them.

    A volume can have been made again and removed once more, so each later Hold that lists it has a say.
    """
    if not _left_its_disks(hold):
        return set()
    later = (each for each in holds if each.opened_at > hold.opened_at and not _left_its_disks(each))
    listed = (item for each in later for item in each.spec.all_stakes.data)
    used_again = {item.key.name if item.key.group_kind == VOLUME else item.volume for item in listed}
    destroyed = (item.key for item in hold.spec.all_stakes.data if item.fate == Fate.DESTROYED)
    return {key.name for key in destroyed if key.group_kind == VOLUME} - used_again


def _left_its_disks(hold: Hold) -> bool:
    """A version that makes copies leaves a trace on a Hold, from remediate or from the gate. A bypass keeps nothing."""
    may_have_copies = hold.status.copies_volumes or hold.beginning
    is_unapproved = hold.status.outcome and hold.status.outcome.unapproved
    return bool(hold.status.keep_seconds) and not may_have_copies and not is_unapproved


def _was_left_halfway(hold: Hold) -> bool:
    """For a Hold whose operation has begun. One that is withdrawn was overtaken, as by an upgrade."""
    ended = hold.status.outcome
    is_a_removal = hold.spec.operation in (Operation.UNINSTALL, Operation.DELETE) or hold.status.had_begun
    return is_a_removal and (ended is None or ended.state == State.EXPIRED)


def latest_loss(holds: Sequence[Hold], kept: Sequence[KeptVolume], snapshots: Sequence[SnapshotName]) -> Loss | None:
    """All three are of one release. Its newest snapshot will not do, because that can be of a reinstall."""

    def last_before(time: datetime) -> SnapshotName | None:
        return max((name for name in snapshots if name.taken_at <= time and not name.is_set_aside), default=None)

    losses, by_id = {}, {hold.id: hold for hold in holds}
    for hold in holds:
        ended, ids = hold.status.outcome, (hold.status.snapshot, *hold.status.other_snapshots)
        own = next((name for name in snapshots if name.id in ids), None)
        if ended and removed_something(hold):
            # The release can have been upgraded many times while planned work was allowed.
            is_stale = hold.spec.operation == Operation.PLANNED or not own
            losses[hold.id] = Loss(ended.at, last_before(ended.at) if is_stale else own, hold)
        elif hold.beginning and _was_left_halfway(hold):
            began = hold.beginning
            whole = (name for name in snapshots if name.id in began.snapshots)
            is_stale = hold.spec.operation == Operation.PLANNED
            before = last_before(began.at)
            losses[hold.id] = Loss(began.at, before if is_stale else next(whole, before), hold)
        elif (
            hold.answer == Answer.APPROVE
            and hold.decision
            and own
            and not ended
            and hold.spec.operation != Operation.PLANNED
        ):
            losses[hold.id] = Loss(hold.decision.at - hold.clock_lead, own, hold)
    for each in kept:
        if not each.displaced and each.hold not in losses:
            of_hold = by_id.get(each.hold or "")
            before = last_before(each.kept_at)
            losses[each.volume] = Loss(each.kept_at, before, of_hold, is_clean_up=bool(each.leftover))
    # A reinstall that fails leaves a newer, empty volume, which must not hide the loss that came before it.
    return max(losses.values(), key=lambda loss: (not loss.is_clean_up, loss.at), default=None)


def swapped_out(
    records: Sequence[Json], names: Sequence[SnapshotName], kept: Sequence[KeptVolume]
) -> SnapshotName | None:
    """The snapshot of what a rewind replaced, unless an upgrade, an undo or another loss has followed that rewind."""
    heads = [(head, record) for record in records if (head := RecordHead.of(record))]
    if not heads:
        return None
    newest, record = max(heads, key=lambda pair: pair[0].revision)
    try:
        description = str(record_body(record)["info"].get("description")) if newest.status == Status.DEPLOYED else ""
    except UnreadableRecord:
        return None
    swap = next((each for each in Swap if description.startswith(each)), None)
    # An undo that was killed after it wrote its revision has yet to give its volumes back.
    is_resumed = swap == Swap.BACK and any(each.undoing_since for each in kept)
    # An object's creation time is rounded down to the second.
    has_lost_more = any(each.kept_at > newest.created + timedelta(seconds=1) and not each.displaced for each in kept)
    if not (swap == Swap.REWIND or is_resumed) or has_lost_more:
        return None
    rewound_in = newest.revision - is_resumed
    return max((name for name in names if name.is_set_aside and name.revision < rewound_in), default=None)


def missing_snapshot(loss: Loss, ref: ReleaseRef, names: Sequence[SnapshotName], knows_cluster: bool) -> str | None:
    """What the right store would have for this loss, and this one lacks. `names` are those of that release."""
    hold = loss.hold
    saved = [each.ref for each in hold.spec.local_releases] if hold else []
    # A release whose records went while the Hold was being secured has no snapshot in it.
    if hold and ref in saved and len(hold.status.snapshots) >= len(set(saved)):
        is_there = any(name.id in hold.status.snapshots for name in names)
        # One that was taken later in the Hold's life is as good, as after the store was emptied during planned work.
        is_superseded = loss.snapshot is not None and loss.snapshot.taken_at >= (hold.decision or loss).at
        return None if is_there or is_superseded else f"the snapshot of {ref} that Hold {hold.id} took"
    if hold and hold.decision and hold.decision.without_snapshot:
        return None
    return None if knows_cluster or loss.is_clean_up else f"any snapshot of this cluster, and so none of {ref}"


def was_used_by(kept: KeptVolume, manifest: Objects) -> bool:
    """For a volume that is booked to no release, because its claim was deleted when nothing led to one any more."""
    claim = kept.claim.key
    if kept.release:
        return False
    # Some operators set no owner on their claims, and delete them once their custom resource has gone.
    resources = (each.key for each in manifest.objects() if each.key.group_kind.is_custom)
    is_an_operators = kept.by.startswith(SERVICE_ACCOUNT) and any(
        key.namespace == claim.namespace and is_named_after(claim, key) for key in resources
    )
    return is_an_operators or bool(ClaimTies(manifest).links(claim, Owners()))
