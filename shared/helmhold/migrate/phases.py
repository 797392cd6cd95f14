"""The next steps of a migration. Remediate takes them in order, reads the cluster again, and asks again.

This file has the phases that leave the old release untouched.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from helmhold.holds.answers import objection
from helmhold.managers.roles import Remembering
from helmhold.migrate import moving
from helmhold.migrate.actions import MakePlan, MigrationFacts, MigrationStep, Note, SaveRelease
from helmhold.migrate.stage import Stage, destination_of
from helmhold.migrate.stash import new_stash, placeholder, stash_key, stashing, stashing_borrowed
from helmhold.migrate.twin_phases import twin_obstacle, twin_steps
from helmhold.model.base import is_terminating
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Migration, MigrationPlan, Phase
from helmhold.model.names import FIELD_MANAGER, LEARNING
from helmhold.model.record import Status
from helmhold.writing.steps import Await, Change, Create, pausing_for_good

LEARNS_WITHIN = timedelta(minutes=3)


def has_migration_work(hold: Hold) -> bool:
    is_asked = hold.migration_request is not None and not hold.closed and hold.status.pause is not None
    return not hold.unrecognised and (hold.is_migrating or is_asked)


def next_steps(hold: Hold, facts: MigrationFacts, now: datetime) -> list[MigrationStep]:
    migration = hold.status.migration
    if not migration or not hold.is_migrating:
        return [Note({"migration": _beginning(hold, facts, now)})] if has_migration_work(hold) else []
    stage = Stage(hold, migration, facts, now)
    if noting := stage.noting_start():
        return noting
    return (twin_steps(stage, _interruption(stage)) if migration.twin else []) or _PHASES[migration.phase](stage)


def _beginning(hold: Hold, facts: MigrationFacts, now: datetime) -> Migration:
    earlier, request = hold.status.migration, hold.migration_request or ""
    begun = Migration(
        request=request,
        previewed=hold.plan_request,
        declined=earlier.declined if earlier else None,
        phase=Phase.LEARNING,
        since=now,
        twin=hold.twin,
    )
    if (problem := _obstacle(hold, facts, now)) or not facts.managed or not facts.old:
        return _idle(begun.model_copy(update={"problem": problem}))
    manager, obj, newest = facts.managed.manager, facts.managed.obj, facts.old.newest
    to = destination_of(facts.managed)
    assert to
    first = newest.revision + 1 if to.ref == facts.old.ref else 1
    blocker = ObjectKey.at(newest.key.group_kind, f"sh.helm.release.v1.{to.name}.v{first}", to.storage_namespace)
    writer = facts.old.running.writer.lower()
    shown = earlier.plan if earlier and earlier.is_dry_run and not earlier.problem and not begun.is_dry_run else None
    return begun.model_copy(
        update={
            "to": to,
            "blocker": None if hold.twin else blocker,
            "revision": newest.revision,
            "manager_spec": manager.spec_hash(obj),
            "writer": writer if writer not in ("", FIELD_MANAGER) else next(iter(manager.field_managers), "helm"),
            "plan": shown,
        }
    )


def _obstacle(hold: Hold, facts: MigrationFacts, now: datetime) -> str | None:
    managed, old = facts.managed, facts.old
    if hold.answer != Answer.MIGRATE and (problem := objection(hold, Answer.MIGRATE, False, now)):
        return f"{problem}."
    if not managed or is_terminating(managed.obj) or not old:
        return "The release or its manager is gone."
    if hold.twin:
        return twin_obstacle(hold.twin, managed, facts)
    if not (to := destination_of(managed)):
        return f"helmhold cannot migrate a {managed.ref.kind}."
    if isinstance(managed.manager, Remembering) and (problem := managed.manager.migration_blocker(managed.obj)):
        return problem
    if not managed.paused_by_us:
        return f"{managed.ref} is not paused by helmhold. If its owner paused it, lift that pause first."
    if facts.pause_keeper:
        return f"Hold {facts.pause_keeper} keeps {managed.ref} paused. Settle that one first."
    if old.newest.status not in (Status.DEPLOYED, Status.FAILED):
        return f"The release is {old.newest.status}. Let that finish, or roll back."
    if facts.new and to.ref != old.ref:
        return f"There is already a release {to.ref}."
    return None


def _idle(migration: Migration) -> Migration:
    declined = migration.declined if migration.is_dry_run else migration.request
    return migration.model_copy(update={"phase": Phase.IDLE, "declined": declined})


def _interruption(stage: Stage) -> str | None:
    managed = stage.facts.managed
    if stage.is_called_off:
        return "It was called off."
    if not managed or managed.manager.spec_hash(managed.obj) != stage.migration.manager_spec:
        return "The manager was edited or deleted meanwhile."
    if stage.is_blocking and not stage.stash:
        return f"{stash_key(stage.hold)} was deleted."
    return _unstopped_write(stage)


def _unstopped_write(stage: Stage) -> str | None:
    """It takes both the loss of the placeholder and a gate that is down."""
    heads = stage.facts.new.heads if stage.facts.new else ()
    if not any(head.key == stage.migration.blocker for head in heads):
        return None
    return (
        f"Helm could not be stopped, and has written a revision of {stage.to.ref} that may have no data. "
        f"Look at it with `helm status {stage.to.name} -n {stage.to.storage_namespace}`."
    )


def _learning(stage: Stage) -> list[MigrationStep]:
    hold, facts, migration = stage.hold, stage.facts, stage.migration
    if (problem := _interruption(stage)) or not facts.managed or not migration.blocker:
        return [*stage.pausing(), stage.enter(Phase.RESTORING, problem=problem)]
    if facts.outline and facts.outline.request == migration.request:
        return [*stage.pausing(), MakePlan(facts.outline)]
    if stage.now - migration.since > LEARNS_WITHIN:
        problem = f"{facts.managed.ref} did not get as far as rendering the new release. Its events say why."
        return [*stage.pausing(), stage.enter(Phase.RESTORING, problem=problem)]
    if not stage.stash:
        return stage.settling() or [Create(f"create {stash_key(hold)}", new_stash(hold, facts.managed.obj))]
    if not stage.is_blocking:
        return [Create(f"create {migration.blocker}", placeholder(hold, migration.blocker))]
    if lifting := stage.lifting():
        return stage.noting_lift() or [*stage.labelling({LEARNING: "true"}), *stage.status_for_new_release(), *lifting]
    return [Await(f"{facts.managed.ref} to render the new release")]


def after_planning(stage: Stage, plan: MigrationPlan) -> Note:
    shown, problem = stage.migration.plan, " ".join(plan.objections) or None
    if (
        not problem
        and shown
        and (shown.in_place, shown.claims, shown.secrets) != (plan.in_place, plan.claims, plan.secrets)
    ):
        problem = "The plan is no longer the one that was shown. Look at it again."
    goes_on = not problem and not stage.migration.is_dry_run
    return stage.enter(Phase.PREPARING if goes_on else Phase.RESTORING, plan=plan, problem=problem)


def _restoring(stage: Stage) -> list[MigrationStep]:
    """The placeholder and the gate go on stopping Helm until the manager is at rest, however long that takes."""
    managed, migration = stage.facts.managed, stage.migration
    if (stage.stash or stage.is_blocking) and (settling := stage.settling()):
        return settling
    # Its status has forgotten the old release, and cannot be put back. Running again, it would install an empty one.
    if managed and stage.is_blocking and not stage.stash and (pausing := pausing_for_good(managed.obj)):
        problem = f"{stash_key(stage.hold)} was deleted. Revert the change, then lift the pause of {managed.ref}."
        return [*pausing, stage.enter(Phase.RESTORING, problem=problem)]
    checked = migration.model_copy(update={"problem": _unstopped_write(stage) or migration.problem})
    return [
        *stage.status_as_saved(),
        *stage.unblocking(),
        *stage.discarding([stash_key(stage.hold)]),
        *stage.labelling({LEARNING: None}),
        Note({"migration": _idle(checked)}),
    ]


def _preparing(stage: Stage) -> list[MigrationStep]:
    if (problem := _interruption(stage)) or not stage.stash:
        return [stage.enter(Phase.RESTORING, problem=problem or f"{stash_key(stage.hold)} was deleted.")]
    if settling := stage.settling():
        return settling
    secrets = ((number, stage.facts.live.get(move.old)) for number, move in enumerate(stage.plan.secrets))
    values = {name: text for number, secret in secrets if secret for name, text in stashing(number, secret).items()}
    for secret in filter(None, (stage.facts.live.get(move.old) for move in stage.plan.borrowed or ())):
        values |= stashing_borrowed(secret)
    return [Change("save the Secrets' values", stage.stash, {"data": values}), SaveRelease(), stage.enter(Phase.MOVING)]


_PHASES: dict[Phase, Callable[[Stage], list[MigrationStep]]] = {
    Phase.LEARNING: _learning,
    Phase.RESTORING: _restoring,
    Phase.PREPARING: _preparing,
    Phase.MOVING: moving.moving,
    Phase.INSTALLING: moving.installing,
    Phase.VERIFIED: moving.verified,
    Phase.ABANDONING: moving.abandoning,
}
