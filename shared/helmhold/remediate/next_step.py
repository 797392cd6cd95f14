"""The next thing to do for a Hold. Remediate does it, reads the cluster again, and asks again."""

from datetime import datetime, timedelta

from helmhold.holds.answers import objection, pauses_manager
from helmhold.holds.approvals import LEADS_TO_UNINSTALL, wants_pause
from helmhold.holds.conditions import conditions_of
from helmhold.holds.intents import earlier_snapshots
from helmhold.holds.referring import has_referral_work
from helmhold.managers.base import Managed
from helmhold.managers.hand_over import Wait
from helmhold.model.base import dig, is_terminating
from helmhold.model.bursts import last_joined, takes_more_deletes
from helmhold.model.case import ObjectRef, Operation
from helmhold.model.decision import Answer
from helmhold.model.delete_block import wanted_block
from helmhold.model.hold import REFUSAL_WINDOW, TIME_TO_FINISH, Hold
from helmhold.model.hold_status import NO_ANSWER, ClockLead, IntentNote, Pause
from helmhold.model.names import REPLACES
from helmhold.remediate.deleting import deletion_of
from helmhold.remediate.outcomes import HoldFacts, outcome
from helmhold.remediate.steps import (
    AnswerByIntent,
    ApproveByPolicy,
    CarryOut,
    Disown,
    EndRefusal,
    Forget,
    Inspect,
    LiftPause,
    Purge,
    PutBackUngated,
    Refer,
    RefreshSnapshot,
    RepairMark,
    SetBlock,
    SetPause,
    SetStatus,
    Step,
    TakeSnapshot,
)

# How long after a refused mark Helm may still be deleting the kinds that no webhook can guard.
INSPECT_FOR = timedelta(minutes=2)
# The gate holds a request open for an automatic approval, and that request makes the delete itself.
_GATE_STILL_WAITS = timedelta(seconds=10)
# Each process knows the API server's clock to within a second.
_CLOCKS_AGREE_WITHIN = timedelta(seconds=2)
# Another Kustomization can bring the twin, and several renames in one commit share a Hold until their deletes end.
_TWIN_FOUND_WITHIN = timedelta(minutes=1)
KEEP_SETTLED_HOLDS = timedelta(days=30)
_UNINSTALLED_FIRST = "its releases were uninstalled before it could be taken"


def next_step(
    hold: Hold,
    facts: HoldFacts,
    now: datetime,
    tried: frozenset[type] = frozenset(),
    trouble: str | None = None,
) -> Step | None:
    """`tried` has the kinds of step not to repeat in this pass, and `trouble` says why one of them failed."""
    if hold.unrecognised:
        # The admission policy has no clock, and must not refuse for longer than the gate does.
        return EndRefusal() if hold.labelled_refusing and not hold.refuses(now) and EndRefusal not in tried else None
    # These come before the outcome, which depends on whether the answer is in force.
    if lead := _unnoted_clock_lead(hold, now):
        return SetStatus({"clock_lead": lead})
    if hold.unverified_yes and hold.status.snapshot and RefreshSnapshot not in tried:
        return RefreshSnapshot(take_again=_has_not_begun(hold, facts))
    if not hold.closed and (ending := outcome(hold, facts, now)):
        return SetStatus({"outcome": ending, "blocked": None, "in_use": (), "deletion": None})
    wanted = [
        *_block_steps(hold, facts, now),
        *_pause_steps(hold, facts, now),
        # Before the referral, which passes them on.
        *([SetStatus({"commits": facts.commits})] if facts.commits and not hold.status.commits else []),
        *([Refer()] if has_referral_work(hold) and not (facts.consent.approves or facts.is_commit_arriving) else []),
        *([SetStatus({"twin": facts.twin})] if facts.twin != hold.status.twin and not hold.closed else []),
        # Before the snapshot, without which no destructive answer is taken.
        *([SetStatus({"denied": facts.denied})] if facts.denied not in (None, hold.status.denied) else []),
        *_securing_steps(hold, facts, now),
        *_intent_steps(hold, facts, now),
        *_answer_steps(hold, facts, now),
        *_tidying_steps(hold, facts, now),
    ]
    if step := next((step for step in wanted if not isinstance(step, Wait) and type(step) not in tried), None):
        return step
    blocked = next((step.reason for step in wanted if isinstance(step, Wait)), trouble)
    pause = _pause_status(hold, facts, now)
    seen = {"pause": pause, "in_use": facts.in_use, "deletion": deletion_of(hold, facts)}
    if hold.status.snapshot and not (hold.status.verified_for or hold.unverified_yes or hold.closed):
        # Version 0.1 took this snapshot. The yes that is still to come has to wait for a look at the store too.
        return SetStatus({"verified_for": NO_ANSWER})
    # The state is written last, so that whoever sees it knows that the steps before it were taken.
    after = hold.model_copy(update={"stored_status": hold.status.model_copy(update=seen)})
    return _record_changes(
        hold,
        **seen,
        blocked=blocked,
        state=after.state(now),
        opened_at=hold.opened_at,
        keep_seconds=_seconds(facts.keep, hold.status.keep_seconds),
        copies_volumes=hold.status.copies_volumes if hold.closed else True,
        page_after_seconds=_seconds(facts.page_after, hold.status.page_after_seconds),
        conditions=conditions_of(after, now),
    )


def pause_is_forgotten(managed: Managed, holds: list[Hold], now: datetime) -> bool:
    """A Hold that is not over lifts the pause itself, in the right order with its other steps."""
    if any(_is_moving(hold, managed) for hold in holds):
        return False
    own = (hold for hold in holds if managed.ref in hold.spec.managers)
    return not any(hold.is_open(now) or wants_pause(hold, holds, now) for hold in own)


def _is_moving(hold: Hold, managed: Managed) -> bool:
    """A migration sets and lifts its managers' pauses itself. Let go in mid-move, one installs an empty release."""
    return hold.is_migrating and managed.ref in (*hold.spec.managers, hold.twin and hold.twin.manager)


def needs_attention(hold: Hold, now: datetime) -> bool:
    """Whether time alone, or a change that nothing watches, can give the Hold a next step."""
    stale = hold.stored_status.state != hold.state(now) or hold.status.blocked is not None
    return stale or hold.is_open(now) or hold.labelled_refusing or hold.status.pause == Pause.OURS


def _block_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[SetBlock]:
    history, block = facts.history, facts.stored_block.block
    record_stands = bool(history and not history.being_removed and _is_newest_record_refused(hold, facts))
    wanted = wanted_block(hold, block, record_stands, now)
    return [] if wanted == block else [SetBlock(wanted)]


def _is_newest_record_refused(hold: Hold, facts: HoldFacts) -> bool:
    refusal = hold.spec.last_refusal
    return bool(facts.history and refusal and facts.history.newest.uid == refusal.record)


def _pause_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[SetPause | LiftPause | Wait]:
    holds = [hold, *facts.siblings]
    steps: list[SetPause | LiftPause | Wait] = []
    for managed in facts.managers:
        keepers = [other for other in holds if managed.ref in other.spec.managers and wants_pause(other, holds, now)]
        if hold in keepers:
            if not managed.paused and _can_pause(hold, managed) and not _is_about_to_go(hold, facts):
                steps.append(SetPause(managed))
        elif not managed.paused_by_us or not (hold.status.pause == Pause.OURS or hold.approves(now)):
            continue
        elif keepers := keepers or [other for other in facts.siblings if _is_moving(other, managed)]:
            steps.append(Wait(f"Hold {keepers[0].id} keeps {managed.ref} paused"))
        elif not any(other.approves(now) for other in holds) and (
            blocker := managed.manager.pause.resume_blocker(managed.obj, managed.related, facts.history)
        ):
            steps.append(Wait(blocker))
        elif not _deletes_before_lifting(hold, facts, managed, now):
            steps.append(LiftPause(managed))
    return steps


def _is_about_to_go(hold: Hold, facts: HoldFacts) -> bool:
    return facts.consent.approves and not hold.status.snapshot_error


def _can_pause(hold: Hold, managed: Managed) -> bool:
    # Suspending a HelmRelease that is being deleted makes it vanish, which is a hand-over.
    vanishes = is_terminating(managed.obj) and managed.manager.pause.skips_uninstall
    return not vanishes or hold.answer == Answer.HAND_OVER


def _deletes_before_lifting(hold: Hold, facts: HoldFacts, managed: Managed, now: datetime) -> bool:
    """Lifting first would start an upgrade that races the deletion, where the pause lets us avoid that."""
    return _delete_is_due(hold, facts, now) and not managed.manager.pause.skips_uninstall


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


def _unnoted_clock_lead(hold: Hold, now: datetime) -> ClockLead | None:
    if not hold.given or hold.closed or hold.clock_lead:
        return None
    lead = hold.given.at - now
    return ClockLead(answer=hold.given.id, seconds=int(lead.total_seconds())) if lead > _CLOCKS_AGREE_WITHIN else None


def _has_not_begun(hold: Hold, facts: HoldFacts) -> bool:
    standing = [obj for obj in facts.undeleted if not is_terminating(obj)]
    return facts.records_state == hold.status.snapshot_of and len(standing) == len(hold.spec.deletions)


def _securing_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[Step]:
    history, refusal, status = facts.history, hold.spec.last_refusal, hold.status
    if history and history.being_removed:
        if hold.id in history.newest.admitted_by:
            return [RepairMark(history)] if _is_taken_back(hold, now) else []
        # A delete can take more than the release that is leaving, and the rest still has to be secured.
        if hold.spec.operation != Operation.DELETE:
            return []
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
    if _has_nothing_left_to_save(hold, facts):
        steps.append(SetStatus(_in_place_of_a_snapshot(hold, facts)))
    goes_anyway = hold.answer in (Answer.APPROVE, Answer.HAND_OVER) or hold.spec.operation in (
        Operation.PURGE,
        Operation.REPLACE,
    )
    if not (hold.closed or hold.asks_nobody or goes_anyway or _is_about_to_go(hold, facts)):
        steps.append(Inspect())
    return steps


def _has_nothing_left_to_save(hold: Hold, facts: HoldFacts) -> bool:
    """A Hold that waited for this snapshot would stay in `securing` for ever, and nobody would be told."""
    status = hold.status
    is_awaited = hold.needs_snapshot and not (status.snapshot or status.snapshot_error or hold.answer or hold.closed)
    return is_awaited and bool(hold.spec.deleted) and facts.records_state is None and not hold.asks_nobody


def _in_place_of_a_snapshot(hold: Hold, facts: HoldFacts) -> dict[str, object]:
    if facts.consent.approves and (earlier := earlier_snapshots(hold, facts.siblings)):
        # Records that are not the snapshots' own keep the yes from asking for new ones.
        return {
            "snapshot": earlier[0],
            "other_snapshots": earlier[1:],
            "snapshot_of": "gone",
            "verified_for": NO_ANSWER,
        }
    return {"snapshot_error": _UNINSTALLED_FIRST}


def _intent_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[Step]:
    """These follow the snapshot and come before the state, so a Hold that an Intent answers never asks anybody."""
    consent = facts.consent
    may_find_twin = consent.lacks_twin and now < last_joined(hold) + _TWIN_FOUND_WITHIN
    note = IntentNote(text=consent.problem, is_coming=may_find_twin) if consent.problem else None
    if consent.answer and not (note := _why_intent_waits(hold, consent.answer, facts, now)):
        return [AnswerByIntent(consent)]
    if facts.is_commit_arriving and not consent.answer:
        note = IntentNote(text="The rest of the commit is being applied, and may have an Intent.", is_coming=True)
    return [] if note == hold.status.intent or hold.closed else [SetStatus({"intent": note})]


def _why_intent_waits(hold: Hold, answer: Answer, facts: HoldFacts, now: datetime) -> IntentNote | None:
    if problem := objection(hold, answer, False, now):
        return IntentNote(text=f"An Intent says {answer}, but {problem.rstrip('.')}.")
    if answer != Answer.MIGRATE:
        return None
    if hold.twin and facts.twin_doubt:
        text = f"An Intent says migrate, but {facts.twin_doubt}. Check the pair, or name it with {REPLACES}."
        # A rival can turn out to be the twin of a delete that is still to come.
        return IntentNote(text=text, is_coming=takes_more_deletes(hold, now))
    if hold.twin and not facts.twin_has_record:
        return IntentNote(text=f"An Intent says migrate, once {hold.twin.manager} has a Helm record.", is_coming=True)
    # A migration goes by the pause that the status has. An automatic Hold pauses only once it has a note.
    is_noted = hold.status.pause in (Pause.OURS, Pause.ALREADY) if hold.is_automatic else hold.status.pause
    return None if is_noted else IntentNote(text="An Intent says migrate.", is_coming=True)


def _is_taken_back(hold: Hold, now: datetime) -> bool:
    """An approved uninstall can get stuck, as on a failing hook. Its mark must not stay an approval for ever."""
    until = hold.approved_until
    return not hold.closed and (until is None or now > until + TIME_TO_FINISH)


def _answer_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[Step | Wait]:
    if hold.closed:
        return []
    if hold.asks_nobody and not hold.answer:
        is_saved = facts.records_state in (None, hold.status.snapshot_of)
        return [ApproveByPolicy()] if is_saved and not facts.consent.answer else []
    gate_waits = hold.asks_nobody or (hold.is_intended and hold.expects_intent == str(hold.spec.round))
    if gate_waits and hold.decision and now - hold.decision.at < _GATE_STILL_WAITS:
        return []
    if facts.unpurged and hold.approves(now):
        return [Purge(tuple(facts.unpurged))]
    if due := _due_deletes(hold, facts, now):
        orphaned = [m for m in facts.managers if m.paused_by_us and m.manager.pause.skips_uninstall]
        lifts_first = orphaned and (
            pauses_manager(hold) or any(each.rule in LEADS_TO_UNINSTALL for each in hold.spec.cases)
        )
        return [Wait(f"{orphaned[0].ref} is still paused")] if lifts_first else [CarryOut(due[0], tuple(due[1:]))]
    if hold.answer == Answer.HAND_OVER and facts.managers:
        managed = facts.managers[0]
        if not managed.paused:
            return [Wait(f"{managed.ref} is not paused yet")]
        return [managed.manager.hand_over.next_step(managed.obj, facts.hand_over_related or {})]
    if hold.answer == Answer.HAND_OVER and facts.history and facts.is_still_deployed:
        return [Disown(facts.history)]
    return []


def _tidying_steps(hold: Hold, facts: HoldFacts, now: datetime) -> list[Step]:
    refusal, ended = hold.spec.last_refusal, hold.status.outcome
    last_attempt = refusal.at if refusal else hold.created
    if hold.labelled_refusing:
        # The policy that guards ungated objects sees neither the record nor the time.
        stands = _is_newest_record_refused(hold, facts) and now < last_attempt + REFUSAL_WINDOW
        return [] if stands else [EndRefusal()]
    last_activity = max(last_attempt, ended.at if ended else last_attempt)
    # Only the Hold remembers that an Intent was used, should that be deleted and applied again.
    is_needed = needs_attention(hold, now) or any(now < use.expires for use in hold.intent_uses)
    return [Forget()] if not is_needed and now - last_activity > KEEP_SETTLED_HOLDS else []


def _seconds(span: timedelta | None, otherwise: int | None) -> int | None:
    return otherwise if span is None else int(span.total_seconds())


def _record_changes(hold: Hold, **fields: object) -> SetStatus | None:
    changed = {name: value for name, value in fields.items() if getattr(hold.status, name) != value}
    return SetStatus(changed) if changed else None
