"""The next thing to do for a Hold. Remediate does it, reads the cluster again, and asks again."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from helmhold.guard.pure.answers import cause_persists, is_held_without_pause, pauses_manager
from helmhold.guard.pure.approvals import LEADS_TO_UNINSTALL, approvals_for
from helmhold.guard.pure.conditions import conditions_of
from helmhold.guard.pure.outcomes import HoldFacts, outcome
from helmhold.guard.pure.referring import has_referral_work
from helmhold.managers.base import Delete, Managed, Patch, Wait
from helmhold.model.base import dig, is_terminating
from helmhold.model.case import ObjectRef, Operation
from helmhold.model.history import History
from helmhold.model.hold import REFUSAL_WINDOW, Answer, Hold, Pause

# How long after a refused mark Helm may still be deleting the kinds that no webhook can guard.
INSPECT_FOR = timedelta(minutes=2)
# An uninstall that has begun may run this long past the end of its approval.
STUCK_AFTER = timedelta(hours=1)
# The gate holds a request open for an automatic approval, and that request makes the delete itself.
_GATE_STILL_WAITS = timedelta(seconds=10)
KEEP_SETTLED_HOLDS = timedelta(days=30)


@dataclass(frozen=True)
class Record:
    """Write these fields of the Hold's status."""

    fields: dict[str, object]


@dataclass(frozen=True)
class SetPause:
    managed: Managed


@dataclass(frozen=True)
class LiftPause:
    managed: Managed


@dataclass(frozen=True)
class RepairMark:
    history: History


@dataclass(frozen=True)
class TakeSnapshot:
    pass


@dataclass(frozen=True)
class RefreshSnapshot:
    """Take the snapshot once more, as the last thing before an approved operation is let go."""


@dataclass(frozen=True)
class ApproveByPolicy:
    pass


@dataclass(frozen=True)
class PutBackUngated:
    history: History


@dataclass(frozen=True)
class CarryOut:
    target: ObjectRef
    # The deletes that joined the Hold, and are due too.
    others: tuple[ObjectRef, ...] = ()


@dataclass(frozen=True)
class Disown:
    """Take a deployer's mark out of the release's records, so that its agent leaves the release alone."""

    history: History


@dataclass(frozen=True)
class Refer:
    """Ask in the clusters that have the releases, follow their answer, or take the question back."""


@dataclass(frozen=True)
class Purge:
    volumes: tuple[str, ...]


@dataclass(frozen=True)
class Inspect:
    """Look for anything of the release that is missing, so that the alert claims only what was checked."""


@dataclass(frozen=True)
class EndRefusal:
    pass


@dataclass(frozen=True)
class Forget:
    pass


Step = (
    Record | SetPause | LiftPause | RepairMark | TakeSnapshot | PutBackUngated
    | RefreshSnapshot | ApproveByPolicy | Inspect | CarryOut | Disown | Purge | Refer | Patch | Delete
    | EndRefusal | Forget
)  # fmt: skip
# These change nothing unless they find something, and then they record it in the Hold.
Look = PutBackUngated | Inspect


def next_step(
    hold: Hold,
    facts: HoldFacts,
    now: datetime,
    tried: frozenset[type] = frozenset(),
    trouble: str | None = None,
) -> Step | None:
    """`tried` has the kinds of step not to repeat in this pass, and `trouble` says why one of them failed."""
    if hold.unrecognised:
        # The admission policy goes by the label alone, and must not refuse for longer than the gate does.
        return EndRefusal() if hold.labelled_refusing and not hold.refuses(now) and EndRefusal not in tried else None
    if not hold.closed and (ending := outcome(hold, facts, now)):
        return Record({"outcome": ending, "blocked": None})
    wanted = [
        *_refreshing_steps(hold, facts, now),
        *_pause_steps(hold, facts, now),
        *([Refer()] if facts.can_inspect and has_referral_work(hold) else []),
        *_securing_steps(hold, facts, now),
        *_answer_steps(hold, facts, now),
        *_tidying_steps(hold, facts, now),
    ]
    if step := next((step for step in wanted if not isinstance(step, Wait) and type(step) not in tried), None):
        return step
    blocked = next((step.reason for step in wanted if isinstance(step, Wait)), trouble)
    pause = _pause_status(hold, facts, now)
    # The state is written last, so that whoever sees it knows that the steps before it were taken.
    after = hold.model_copy(update={"stored_status": hold.status.model_copy(update={"pause": pause})})
    return _record_changes(
        hold,
        pause=pause,
        blocked=blocked,
        state=after.state(now),
        opened_at=hold.opened_at,
        keep_seconds=hold.status.keep_seconds if facts.keep is None else int(facts.keep.total_seconds()),
        conditions=conditions_of(after, now),
    )


def wants_pause(hold: Hold, others: list[Hold], now: datetime) -> bool:
    if hold.unrecognised:
        return not hold.closed and hold.status.pause == Pause.OURS
    if hold.closed or hold.asks_nobody or hold.is_migrating or not pauses_manager(hold):
        return False
    if hold.answer == Answer.HAND_OVER:
        return True
    if (
        is_held_without_pause(hold)
        or hold.spec.operation == Operation.HAND_OVER
        or approvals_for(hold.spec, others, now)
    ):
        return False
    return hold.answer is None or (hold.answer == Answer.REJECT and cause_persists(hold))


def pause_is_forgotten(managed: Managed, holds: list[Hold], now: datetime) -> bool:
    """A Hold that is not over lifts the pause itself, in the right order with its other steps."""
    own = (hold for hold in holds if managed.ref in hold.spec.managers)
    return not any(hold.is_open(now) or wants_pause(hold, holds, now) for hold in own)


def needs_attention(hold: Hold, now: datetime) -> bool:
    """Whether time alone, or a change that nothing watches, can give the Hold a next step."""
    stale = hold.stored_status.state != hold.state(now) or hold.status.blocked is not None
    return stale or hold.is_open(now) or hold.labelled_refusing or hold.status.pause == Pause.OURS


def _pause_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[SetPause | LiftPause | Wait]:
    holds = [hold, *facts.siblings]
    steps: list[SetPause | LiftPause | Wait] = []
    for managed in facts.managers:
        keepers = [other for other in holds if managed.ref in other.spec.managers and wants_pause(other, holds, now)]
        if hold in keepers:
            if not managed.paused and _can_pause(hold, managed):
                steps.append(SetPause(managed))
        elif not managed.paused_by_us or not (hold.status.pause == Pause.OURS or hold.approves(now)):
            continue
        elif keepers:
            steps.append(Wait(f"Hold {keepers[0].id} keeps {managed.ref} paused"))
        elif not any(other.approves(now) for other in holds) and (
            blocker := managed.manager.resume_blocker(managed.obj, managed.related, facts.history)
        ):
            steps.append(Wait(blocker))
        elif not _deletes_before_lifting(hold, facts, managed, now):
            steps.append(LiftPause(managed))
    return steps


def _can_pause(hold: Hold, managed: Managed) -> bool:
    # Suspending a HelmRelease that is being deleted makes it vanish, which is a hand-over.
    vanishes = is_terminating(managed.obj) and managed.manager.pause_skips_uninstall
    return not vanishes or hold.answer == Answer.HAND_OVER


def _deletes_before_lifting(hold: Hold, facts: HoldFacts, managed: Managed, now: datetime) -> bool:
    """Lifting first would start an upgrade that races the deletion, where the pause lets us avoid that."""
    return _delete_is_due(hold, facts, now) and not managed.manager.pause_skips_uninstall


def _delete_is_due(hold: Hold, facts: HoldFacts, now: datetime) -> bool:
    return bool(_due_deletes(hold, facts, now))


def _no_delete_has_begun(hold: Hold, facts: HoldFacts, now: datetime) -> bool:
    return 0 < len(_due_deletes(hold, facts, now)) == len(hold.spec.deletions)


def _due_deletes(hold: Hold, facts: HoldFacts, now: datetime) -> list[ObjectRef]:
    if not hold.approves(now) or hold.spec.operation != Operation.DELETE:
        return []
    present = {dig(obj, "metadata", "uid") for obj in facts.undeleted if not is_terminating(obj)}
    return [ref for ref in hold.spec.deletions if ref.uid in present and ref.uid not in facts.wanted_again]


def _pause_status(hold: Hold, facts: HoldFacts, now: datetime) -> Pause:
    involved = wants_pause(hold, [hold, *facts.siblings], now)
    if any(managed.paused_by_us for managed in facts.managers) and (involved or hold.status.pause == Pause.OURS):
        return Pause.OURS
    if involved and facts.managers:
        managed = facts.managers[0]
        return Pause.ALREADY if managed.paused else Pause.FAILED if _can_pause(hold, managed) else Pause.NOT_NEEDED
    return Pause.LIFTED if hold.status.pause in (Pause.OURS, Pause.LIFTED) else Pause.NOT_NEEDED


def _refreshing_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[Step]:
    status = hold.status
    waited = hold.approves(now) and not hold.asks_nobody and hold.spec.operation != Operation.PLANNED
    has_not_begun = facts.records_state == status.snapshot_of and (
        not hold.spec.deleted or _no_delete_has_begun(hold, facts, now)
    )
    is_due = facts.can_inspect and waited and has_not_begun and status.snapshot and not status.refreshed
    return [RefreshSnapshot()] if is_due else []


def _securing_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[Step]:
    history, refusal, status = facts.history, hold.spec.last_refusal, hold.status
    if history and history.being_removed:
        return [RepairMark(history)] if hold.id in history.newest.admitted_by and _is_taken_back(hold, now) else []
    steps: list[Step] = []
    if history and refusal and refusal.record == history.newest.uid and hold.answer != Answer.APPROVE:
        if history.marked_unseen and not hold.closed:
            steps.append(RepairMark(history))
        if hold.refuses(now) and (status.inspected_at or refusal.at) < refusal.at + INSPECT_FOR:
            steps.append(PutBackUngated(history))
    # Once an answer has let the operation start, its half-removed records are not worth keeping.
    still_whole = hold.answer != Answer.APPROVE or _no_delete_has_begun(hold, facts, now)
    if hold.is_open(now) and still_whole and facts.records_state not in (None, status.snapshot_of):
        steps.append(TakeSnapshot())
    goes_anyway = hold.answer in (Answer.APPROVE, Answer.HAND_OVER) or hold.spec.operation == Operation.PURGE
    if facts.can_inspect and not (hold.closed or hold.asks_nobody or goes_anyway):
        steps.append(Inspect())
    return steps


def _is_taken_back(hold: Hold, now: datetime) -> bool:
    """An approved uninstall can get stuck, as on a failing hook. Its mark must not stay an approval for ever."""
    until = hold.approved_until
    return not hold.closed and (until is None or now > until + STUCK_AFTER)


def _answer_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[Step | Wait]:
    if hold.closed:
        return []
    if hold.asks_nobody and not hold.answer:
        return [ApproveByPolicy()] if facts.records_state == hold.status.snapshot_of else []
    if hold.asks_nobody and hold.decision and now - hold.decision.at < _GATE_STILL_WAITS:
        return []
    if facts.unpurged and hold.approves(now):
        return [Purge(tuple(facts.unpurged))]
    if due := _due_deletes(hold, facts, now):
        orphaned = [m for m in facts.managers if m.paused_by_us and m.manager.pause_skips_uninstall]
        lifts_first = orphaned and (
            pauses_manager(hold) or any(each.rule in LEADS_TO_UNINSTALL for each in hold.spec.cases)
        )
        return [Wait(f"{orphaned[0].ref} is still paused")] if lifts_first else [CarryOut(due[0], tuple(due[1:]))]
    if hold.answer == Answer.HAND_OVER and facts.managers:
        managed = facts.managers[0]
        if not managed.paused:
            return [Wait(f"{managed.ref} is not paused yet")]
        return [managed.manager.hand_over_step(managed.obj, facts.hand_over_related or {})]
    if hold.answer == Answer.HAND_OVER and facts.history and facts.is_still_deployed:
        return [Disown(facts.history)]
    return []


def _tidying_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[Step]:
    refusal, ended = hold.spec.last_refusal, hold.status.outcome
    last_attempt = refusal.at if refusal else hold.created
    if hold.labelled_refusing:
        # The policy that guards ungated objects goes by the label alone.
        same_record = facts.history and refusal and facts.history.newest.uid == refusal.record
        return [] if same_record and now < last_attempt + REFUSAL_WINDOW else [EndRefusal()]
    last_activity = max(last_attempt, ended.at if ended else last_attempt)
    return [Forget()] if not needs_attention(hold, now) and now - last_activity > KEEP_SETTLED_HOLDS else []


def _record_changes(hold: Hold, **fields: object) -> Record | None:
    changed = {name: value for name, value in fields.items() if getattr(hold.status, name) != value}
    return Record(changed) if changed else None


def trouble_to_report(shown: str | None, error: str) -> str:
    """Errors name ports and times that differ from try to try, and each new text would wake remediate again."""
    return shown if shown and re.sub(r"\d+", "", shown) == re.sub(r"\d+", "", error) else error
