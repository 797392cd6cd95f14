"""What to do with a sync that waits for helmhold. The gate asks at each write, and remediate at each answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from helmhold.gate.verdict import Action, Attempt, Verdict
from helmhold.managers.applier import Applier, Sync
from helmhold.model.base import Json
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.patches import merged


@dataclass(frozen=True)
class JudgedSync:
    attempt: Attempt
    verdict: Verdict
    # The Holds on its release.
    holds: Sequence[Hold]


@dataclass(frozen=True)
class SyncStep:
    # A merge patch for the manager.
    patch: Json | None
    # The name of the rule that decided.
    rule: str
    # The loss that it lets go ahead, for the audit log.
    passed: tuple[tuple[Attempt, Verdict], ...] = ()


def sync_step(applier: Applier, before: Json, obj: Json, judged: Callable[[], JudgedSync | None]) -> SyncStep | None:
    """`judged` gives None for a sync that harms no data. It reads the cluster, so it is called only if need be."""
    unconfirmed = applier.undo_confirmation(before, obj)
    match applier.sync(obj):
        case Sync.NONE:
            return None
        case Sync.UNCLEAR:
            return SyncStep(merged(unconfirmed, applier.clarify_sync(obj) or {}), rule="sync-not-described-yet")
        case Sync.OUTDATED:
            return SyncStep(applier.end_sync(obj), rule="sync-outdated")
    # This comes before the verdict, because the prune of another manager is judged only at its delete.
    if intents_first := applier.apply_intents_first(obj):
        return SyncStep(merged(unconfirmed, intents_first), rule="sync-applies-intents")
    if not (loss := judged()):
        return SyncStep(applier.release_sync(obj), rule="sync-keeps-data")
    hold_id = loss.attempt.case.hold_id
    # Remediate writes an approval's state after it has taken the last snapshot, and no prune may come before that.
    approvals = [hold for hold in loss.holds if hold.id in loss.verdict.approvals]
    is_secured = all(hold.status.state == State.APPROVED for hold in approvals)
    if loss.verdict.action != Action.HOLD and is_secured:
        return SyncStep(applier.release_sync(obj), rule=loss.verdict.rule, passed=((loss.attempt, loss.verdict),))
    if any(hold.id == hold_id and hold.answer == Answer.REJECT and not hold.closed for hold in loss.holds):
        return SyncStep(applier.end_sync(obj), rule="sync-rejected")
    return SyncStep(merged(unconfirmed, applier.hold_sync(obj, hold_id)), rule="sync-held")
