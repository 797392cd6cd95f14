"""Which answers a Hold can take."""

from datetime import datetime

from helmhold.holds.agreements import pending_agreements
from helmhold.managers import MANAGERS
from helmhold.managers.roles import Migrating, Pruning
from helmhold.model.base import Json
from helmhold.model.case import Case, Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold
from helmhold.model.hold_status import Ability
from helmhold.model.names import REPLACES
from helmhold.model.text import listed

NEEDS_RBAC = "Set rbac.migrate: true in helmhold's chart."

_MOVES = (
    Rule.STORAGE_NAMESPACE_CHANGED,
    Rule.RELEASE_NAMESPACE_CHANGED,
    Rule.RELEASE_NAME_CHANGED,
    Rule.CHART_NAME_CHANGED,
)


def pauses_manager(hold: Hold) -> bool:
    """A manager has no part in the deletion of a claim or a namespace, so those pause nothing."""
    spec = hold.spec
    involved = spec.operation in (Operation.UNINSTALL, Operation.UPGRADE, Operation.HAND_OVER)
    return bool(spec.managers) and (involved or spec.deletes_a_manager)


def cause_persists(hold: Hold) -> bool:
    """Whether only a pause keeps the manager from trying again."""
    is_paused = not is_held_without_pause(hold)
    return is_paused and hold.spec.rule not in (Rule.UNINSTALL, Rule.HAND_OVER) and not hold.spec.deletes_a_manager


def is_held_without_pause(hold: Hold) -> bool:
    managers = [MANAGERS.get(ref.group_kind) for ref in hold.spec.managers]
    return bool(managers) and not any(manager is None or manager.pause.is_for_holds for manager in managers)


def has_only_a_deployment(hold: Hold) -> bool:
    """Whether a hand-over takes the release away from a deployer, there being no manager to remove."""
    spec = hold.spec
    is_removal = spec.operation in (Operation.UNINSTALL, Operation.HAND_OVER) or spec.rule == Rule.RECORD_DELETED
    return bool(is_removal and spec.release and spec.release.deployment and not spec.managers)


def is_a_move(hold: Hold) -> bool:
    spec = hold.spec
    can_migrate = [isinstance(MANAGERS.get(ref.group_kind), Migrating) for ref in spec.managers]
    return (spec.rule in _MOVES or bool(hold.twin)) and bool(spec.local_releases) and can_migrate == [True]


def is_moved_from_git(case: Case, manager: Json) -> bool:
    """The same commit can have an Intent to migrate, which is applied a moment after the manager."""
    return case.rule in _MOVES and any(isinstance(t, Pruning) and t.applier_of(manager) for t in MANAGERS.values())


def available_answers(hold: Hold, now: datetime) -> list[Answer]:
    if hold.closed or hold.unrecognised or hold.is_unstoppable:
        return []
    if hold.answer in (Answer.HAND_OVER, Answer.MIGRATE) or hold.is_migrating or hold.is_undoing:
        return [] if hold.answer == Answer.REJECT else [Answer.REJECT]
    can_migrate = is_a_move(hold) and Ability.MIGRATE not in hold.status.denied
    applies = {
        Answer.MIGRATE: can_migrate and hold.answer not in (Answer.APPROVE, Answer.RESUME),
        Answer.APPROVE: hold.spec.operation != Operation.HAND_OVER and not hold.approves(now),
        Answer.REJECT: hold.answer != Answer.REJECT or bool(pending_agreements(hold, now)),
        Answer.RESUME: pauses_manager(hold) and cause_persists(hold) and hold.answer != Answer.RESUME,
        Answer.HAND_OVER: pauses_manager(hold) or has_only_a_deployment(hold),
    }
    return [answer for answer, does in applies.items() if does]


def why_unrecognised(hold: Hold) -> str:
    return (
        f"a newer helmhold wrote {listed(hold.unrecognised, 3)} of Hold {hold.id}, so only that version can settle it"
    )


def objection(hold: Hold, answer: Answer, without_snapshot: bool, now: datetime) -> str | None:
    """Why the Hold cannot take this answer now."""
    if hold.unrecognised:
        return why_unrecognised(hold)
    if problem := _why_no_plan(hold, answer):
        return problem
    if hold.is_unstoppable:
        return f"Kubernetes has begun this delete, and it cannot be called back. Next: helmhold show {hold.id}"
    # Resuming is offered only where it differs from rejecting, but it is never wrong.
    resumable = answer == Answer.RESUME and Answer.HAND_OVER in available_answers(hold, now)
    resumable = resumable and pauses_manager(hold) and not is_held_without_pause(hold)
    if answer not in available_answers(hold, now) and not resumable:
        if hold.answer == Answer.HAND_OVER and not hold.closed:
            return f"Hold {hold.id} is being handed over; `reject` calls that off"
        if not hold.closed and (hold.answer == Answer.MIGRATE or hold.is_migrating):
            return f"Hold {hold.id} is being migrated, or a migration is being planned; `reject` calls that off"
        if answer == Answer.MIGRATE and not hold.closed:
            return _why_no_migration(hold)
        if hold.closed or hold.answer == answer:
            return f"Hold {hold.id} is already {hold.state(now)}"
        return f"`{answer}` does not apply to Hold {hold.id}: it pauses no manager"
    return _why_no_snapshot(hold, answer, without_snapshot)


def is_prepared_for(hold: Hold, available: Answer) -> bool:
    """Whether an answer that is known to be available meets no `objection`. It saves working that out again."""
    return not (_why_no_plan(hold, available) or _why_no_snapshot(hold, available, False))


def _why_no_plan(hold: Hold, answer: Answer) -> str | None:
    if hold.spec.undo and answer == Answer.APPROVE and not (hold.status.undo or hold.closed):
        return f"Hold {hold.id} has no plan yet (is helmhold running?)"
    return None


def _why_no_snapshot(hold: Hold, answer: Answer, without_snapshot: bool) -> str | None:
    destructive = answer in (Answer.APPROVE, Answer.HAND_OVER, Answer.MIGRATE)
    if destructive and hold.needs_snapshot and not hold.status.snapshot and not without_snapshot:
        cause = hold.status.snapshot_error or "is helmhold running?"
        return f"Hold {hold.id} has no verified snapshot yet ({cause})"
    return None


def _why_no_migration(hold: Hold) -> str:
    if Ability.MIGRATE in hold.status.denied:
        return f"helmhold's roles do not allow it to migrate a release. {NEEDS_RBAC}"
    if hold.spec.deletes_a_manager:
        return (
            "`migrate` applies to a deleted HelmRelease only if exactly one new one has the same chart, source, "
            f"applier and values. If the values differ or several fit, annotate the new one with {REPLACES}=OLD_NAME"
        )
    return "`migrate` applies only to a paused change of a release's name, namespace or chart in this cluster"


def was_acted_on(hold: Hold, now: datetime) -> bool:
    """Remediate writes the state last, even after the outcome."""
    return hold.status.state == hold.state(now)


def has_settled(hold: Hold, now: datetime) -> bool:
    """A hand-over waits for its controller for a moment, and is worth seeing through."""
    return was_acted_on(hold, now) and (hold.closed or hold.answer != Answer.HAND_OVER)


def was_resumed(hold: Hold | None) -> bool:
    return hold is not None and not hold.closed and hold.answer == Answer.RESUME


def only_abandons(case: Case) -> bool:
    """Whether the manager would install a new release beside the old one, and uninstall nothing."""
    managers = [MANAGERS[ref.group_kind] for ref in case.managers if ref.group_kind in MANAGERS]
    is_retargeted = bool(case.target and not case.deleted and managers)
    return is_retargeted and isinstance(managers[0], Migrating) and not managers[0].retarget_uninstalls
