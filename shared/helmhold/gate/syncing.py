"""What to do with a sync that waits for helmhold. The gate asks at each write, and remediate at each answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from helmhold.guard.pure.attempt import Action, Attempt, Verdict
from helmhold.guard.pure.facts import Facts
from helmhold.guard.pure.rulings import Admit
from helmhold.managers.applier import Applier, Sync
from helmhold.model.base import Json
from helmhold.model.hold import Answer, Hold, State
from helmhold.model.patches import merged


@dataclass(frozen=True)
class JudgedSync:
    attempt: Attempt
    verdict: Verdict
    # The Holds on its release.
    holds: Sequence[Hold]


@dataclass(frozen=True)
class SyncStep:
    rule: str
    # A merge patch for the manager.
    patch: Json | None = None
    # The loss that it lets go ahead, for the audit log.
    passed: tuple[tuple[Attempt, Verdict], ...] = ()


def ruling_on_write(applier: Applier, facts: Facts, judge: Callable[[Facts, Attempt], Verdict]) -> Admit:
    before, obj = facts.request.old or {}, facts.request.obj
    if (waiting := applier.make_sync_wait(before, obj)) and facts.has_guarded_data:
        return Admit(patch=waiting)

    def judged() -> JudgedSync | None:
        found = (
            JudgedSync(each, judge(facts, each), facts.holds_related_to(each.case)) for each in facts.risk_attempts
        )
        return next(found, None)

    step = sync_step(applier, before, obj, judged)
    return Admit(patch=step.patch, passed=step.passed, rule=step.rule) if step else Admit(rule="no-sync-waits")


def sync_step(applier: Applier, before: Json, obj: Json, judged: Callable[[], JudgedSync | None]) -> SyncStep | None:
    """`judged` gives None for a sync that harms no data."""
    unconfirmed = applier.undo_confirmation(before, obj)
    match applier.sync(obj):
        case Sync.NONE:
            return None
        case Sync.UNCLEAR:
            return SyncStep("sync-not-described-yet", merged(unconfirmed, applier.clarify_sync(obj) or {}))
        case Sync.OUTDATED:
            return SyncStep("sync-outdated", applier.end_sync(obj))
    if not (loss := judged()):
        return SyncStep("sync-keeps-data", applier.release_sync(obj))
    hold_id = loss.attempt.case.hold_id
    # Remediate writes an approval's state after it has taken the last snapshot, and no prune may come before that.
    is_secured = all(hold.status.state == State.APPROVED for hold in loss.holds if hold.id in loss.verdict.approvals)
    if loss.verdict.action != Action.HOLD and is_secured:
        return SyncStep(loss.verdict.rule, applier.release_sync(obj), ((loss.attempt, loss.verdict),))
    if any(hold.id == hold_id and hold.answer == Answer.REJECT and not hold.closed for hold in loss.holds):
        return SyncStep("sync-rejected", applier.end_sync(obj))
    return SyncStep("sync-held", merged(unconfirmed, applier.hold_sync(obj, hold_id)))
