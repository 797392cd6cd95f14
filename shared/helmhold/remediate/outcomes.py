"""When a Hold is over, judged from the cluster alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from helmhold.holds.agreements import pending_agreements
from helmhold.holds.answers import only_abandons
from helmhold.holds.approvals import covers
from helmhold.holds.intents import Consent
from helmhold.managers import PRUNERS
from helmhold.managers.base import Managed
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.case import ASKED_FOR, Case, Operation, Rule
from helmhold.model.commits import Commit
from helmhold.model.decision import Answer
from helmhold.model.delete_block import StoredBlock
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.hold_status import ClaimInUse, Outcome, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import Related
from helmhold.model.migration import Twin

# `allow`, `hand-over` and `purge` create a Hold and answer it seconds later, unless they are interrupted.
_ABANDONED_AFTER = timedelta(minutes=10)
_KEPT = "the manager is gone and the release was kept"


@dataclass(frozen=True)
class SyncFacts:
    # The loss that the manager's next sync would cause, and whether that sync waits or starts by itself.
    coming: Case | None = None
    is_due: bool = False
    # The manager cannot say at the moment what it would prune.
    is_undecided: bool = False
    # Some of the data that the Hold lists has gone.
    has_pruned: bool = False


@dataclass(frozen=True)
class HoldFacts:
    """What the cluster says now about the things that a Hold names."""

    # The first release's records; None if they are gone, another release's, or in another cluster.
    history: History | None = None
    # A hash of every local release's records; None when there are none to snapshot.
    records_state: str | None = None
    managers: Sequence[Managed] = ()
    hand_over_related: Related | None = None
    # The object whose DELETE was refused.
    deleted: Json | None = None
    # Other Holds on the same releases or managers, where `turns_on_siblings` says that they matter.
    siblings: Sequence[Hold] = ()
    # Why the release is no longer protected, if so.
    unprotected: str | None = None
    # Those of the joined deletes' objects that are still there.
    also_deleted: Sequence[Json] = ()
    # The UIDs of the objects whose deletion was a prune, and which are back in Git.
    wanted_again: Collection[str] = ()
    # Whether an approved deletion is still making its way down through pruners and managers.
    is_cascading: bool = False
    # How long the volumes of its releases are kept.
    keep: timedelta | None = None
    page_after: timedelta | None = None
    commits: tuple[Commit, ...] = ()
    # Whether the records of a release that is being handed over still have a deployer's mark.
    is_still_deployed: bool = False
    # Set for a Hold on a sync, while its manager is there.
    sync: SyncFacts | None = None
    # For a purge: those of its volumes that are still kept.
    unpurged: Sequence[KeptVolume] = ()
    # For a replacement: whether any of the objects that are in its way is still there.
    is_in_the_way: bool = False
    # What the Hold could call for, and our roles do not allow. None if the caller did not ask.
    denied: tuple[str, ...] | None = None
    in_use: tuple[ClaimInUse, ...] = ()
    twin: Twin | None = None
    # Whether the twin has got as far as a Helm record, from which a migration learns the new names.
    twin_has_record: bool = False
    # Why only a person can say that the twin is to get the data.
    twin_doubt: str | None = None
    consent: Consent = field(default_factory=Consent)
    # The rest of the commit is still being applied, and can have an Intent.
    is_commit_arriving: bool = False
    stored_block: StoredBlock = field(default_factory=StoredBlock)

    @property
    def undeleted(self) -> list[Json]:
        return [*([self.deleted] if self.deleted else []), *self.also_deleted]


def turns_on_siblings(hold: Hold, facts: HoldFacts, now: datetime) -> bool:
    """Other Holds can keep a manager paused, lend an Intent their snapshots, and have approved what ends this one."""
    return bool(facts.managers or facts.consent.approves or (not hold.closed and _ending(hold, facts, now)))


def outcome(hold: Hold, facts: HoldFacts, now: datetime) -> Outcome | None:
    ending = _ending(hold, facts, now)
    if not ending:
        return None
    state, reason = ending
    answered = [other.answer for other in (hold, *facts.siblings) if _consented(other, hold)]
    if state == State.DONE and answered == [Answer.HAND_OVER]:
        state, reason = State.HANDED_OVER, _KEPT
    deletions = hold.spec.deletions
    if state == State.DONE and not answered and deletions and all(ref.group_kind in PRUNERS for ref in deletions):
        # It was told to leave its objects, or they have moved to another. Any delete of theirs is judged by itself.
        state, reason = State.WITHDRAWN, f"{reason}, and what it applied is still guarded"
    return Outcome(state=state, at=now, reason=reason, unapproved=state == State.DONE and not answered)


def _consented(other: Hold, hold: Hold) -> bool:
    ended = other.status.outcome
    in_time = ended is None or (ended.state in (State.DONE, State.HANDED_OVER) and ended.at >= hold.created)
    return (
        other.answer in (Answer.APPROVE, Answer.HAND_OVER)
        and in_time
        and (other is hold or other.spec.operation != Operation.PURGE)
    )


def _ending(hold: Hold, facts: HoldFacts, now: datetime) -> tuple[State, str] | None:
    spec = hold.spec
    if hold.answer == Answer.HAND_OVER:
        if not facts.managers and not facts.is_still_deployed:
            return State.HANDED_OVER, _KEPT
        under_way = hold.hands_over(now) or any(is_terminating(managed.obj) for managed in facts.managers[:1])
        return None if under_way else (State.EXPIRED, "the hand-over could not be completed in time")
    if spec.operation == Operation.PURGE:
        if not facts.unpurged:
            return State.DONE if hold.answer == Answer.APPROVE else State.WITHDRAWN, "the volumes are no longer kept"
    elif spec.operation == Operation.REPLACE:
        if not facts.is_in_the_way:
            return State.DONE if hold.answer == Answer.APPROVE else State.WITHDRAWN, "they are no longer in the way"
    elif spec.deleted:
        if facts.is_cascading:
            return None
        pending = [obj for obj in facts.undeleted if dig(obj, "metadata", "uid") not in facts.wanted_again]
        if not facts.undeleted or (
            hold.answer == Answer.APPROVE and not pending and len(facts.undeleted) < len(spec.deletions)
        ):
            return State.DONE, f"{spec.deleted} is gone" + (f", with {len(spec.joined)} more" if spec.joined else "")
        if not pending:
            return State.WITHDRAWN, "the change was reverted in Git"
        if all(map(is_terminating, pending)):
            return None
    elif spec.local_releases and spec.rule != Rule.SYNC_DROPS_DATA:
        if facts.history is None:
            dropped = spec.operation in (Operation.UPGRADE, Operation.HAND_OVER)
            return State.WITHDRAWN if dropped else State.DONE, "the release is uninstalled"
        if facts.history.being_removed:
            return None
    if ending := _overtaken(hold, facts, now):
        return ending
    if spec.operation == Operation.PLANNED and hold.is_only_finishing(now) and not _is_under_way(facts):
        return State.EXPIRED, "the time for the planned work is up"
    if hold.state(now) == State.EXPIRED:
        if hold.has_begun or hold.status.had_begun:
            return State.EXPIRED, "what had begun did not finish in time"
        return State.EXPIRED, "the approval was not used in time"
    if facts.unprotected and not hold.approves(now) and spec.operation not in (Operation.PURGE, Operation.REPLACE):
        return State.WITHDRAWN, facts.unprotected
    return None


def _is_under_way(facts: HoldFacts) -> bool:
    is_upgrading = facts.history is not None and facts.history.newest.status.pending
    return is_upgrading or any(is_terminating(managed.obj) for managed in facts.managers)


def _end_of_sync(hold: Hold, sync: SyncFacts) -> tuple[State, str] | None:
    spec, coming, approved = hold.spec, sync.coming, hold.answer == Answer.APPROVE
    if sync.is_undecided:
        return None
    if not coming:
        return (
            (State.DONE, "the sync has pruned")
            if approved or sync.has_pruned
            else (State.WITHDRAWN, "the change was reverted")
        )
    # The stakes shrink while an approved sync prunes.
    if coming.fingerprint != spec.fingerprint and not (approved and covers(spec, coming)):
        return State.DONE if sync.has_pruned else State.WITHDRAWN, "another change has taken its place"
    return None if sync.is_due or hold.answer else (State.WITHDRAWN, "the sync was called off")


def _overtaken(hold: Hold, facts: HoldFacts, now: datetime) -> tuple[State, str] | None:
    """Whether the situation that the Hold describes has been replaced by another."""
    spec, history = hold.spec, facts.history
    if spec.operation in ASKED_FOR:
        is_unanswered = hold.answer is None and not pending_agreements(hold, now)
        abandoned = is_unanswered and now - hold.opened_at > _ABANDONED_AFTER
        return (State.WITHDRAWN, "it was called off") if abandoned or hold.answer == Answer.REJECT else None
    if spec.deleted or not spec.release:
        return None
    if spec.rule == Rule.SYNC_DROPS_DATA:
        return _end_of_sync(hold, facts.sync) if facts.sync else (State.WITHDRAWN, "the manager is gone")
    approved = hold.answer == Answer.APPROVE
    if history and history.anchor.uid not in spec.release.records:
        upgraded = approved and spec.operation == Operation.UPGRADE
        return (
            State.DONE if upgraded else State.WITHDRAWN,
            f"the release is now at revision {history.newest.revision}",
        )
    if approved and only_abandons(spec) and not any(managed.paused_by_us for managed in facts.managers):
        return State.DONE, "the manager has moved on, and the old release stays with no manager"
    risks = [risk for managed in facts.managers for risk in managed.risks]
    if spec.target and not any((risk.rule, risk.target) == (spec.rule, spec.target) for risk in risks):
        if approved and spec.release.remote:
            return State.DONE, "the manager has carried out the change"
        return State.WITHDRAWN, "the change was reverted" if facts.managers else "the manager is gone"
    edited = any(managed.manager.spec_hash(managed.obj) != spec.manager_spec for managed in facts.managers)
    if spec.manager_spec and edited and not approved:
        return State.WITHDRAWN, "the manager's spec was edited"
    return None
