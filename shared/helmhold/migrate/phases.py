"""The next steps of a migration. Remediate takes them in order, reads the cluster again, and asks again.

This file has the phases that leave the old release untouched.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from helmhold.guard.pure.answers import objection
from helmhold.guard.pure.migrating import moving
from helmhold.guard.pure.migrating.actions import Edit, Make, MakePlan, MigrationFacts, MigrationStep, Note, SaveRelease
from helmhold.guard.pure.migrating.helpers import is_placeholder, new_stash, placeholder, stash_key, stashing
from helmhold.guard.pure.migrating.stage import Stage
from helmhold.managers.base import Wait
from helmhold.model.base import is_terminating
from helmhold.model.hold import HOLD, Answer, Hold
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Migration, MigrationPlan, Phase
from helmhold.model.names import FIELD_MANAGER, LEARNING, OUTLINE, REFUSING
from helmhold.model.record import Status

LEARNS_WITHIN = timedelta(minutes=3)


def has_migration_work(hold: Hold) -> bool:
    is_asked = hold.migration_request is not None and not hold.closed and hold.status.pause is not None
    return not hold.unrecognised and (hold.is_migrating or is_asked)


def next_steps(hold: Hold, facts: MigrationFacts, now: datetime) -> list[MigrationStep]:
    migration = hold.status.migration
    if not migration or not hold.is_migrating:
        return [Note({"migration": _beginning(hold, facts, now)})] if has_migration_work(hold) else []
    return _PHASES[migration.phase](Stage(hold, migration, facts, now))


def _beginning(hold: Hold, facts: MigrationFacts, now: datetime) -> Migration:
    earlier, request = hold.status.migration, hold.migration_request or ""
    begun = Migration(
        request=request,
        previewed=hold.plan_request,
        declined=earlier.declined if earlier else None,
        phase=Phase.LEARNING,
        since=now,
    )
    if (problem := _obstacle(hold, facts, now)) or not facts.managed or not facts.old:
        return _idle(begun.model_copy(update={"problem": problem}))
    manager, obj, newest = facts.managed.manager, facts.managed.obj, facts.old.newest
    to = manager.destination(obj)
    assert to
    first = newest.revision + 1 if to.ref == facts.old.ref else 1
    writer = facts.old.running.writer.lower()
    shown = earlier.plan if earlier and earlier.is_dry_run and not earlier.problem and not begun.is_dry_run else None
    return begun.model_copy(
        update={
            "to": to,
            "blocker": ObjectKey.at(
                newest.key.group_kind, f"sh.helm.release.v1.{to.name}.v{first}", to.storage_namespace
            ),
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
    if (problem := managed.manager.migration_blocker(managed.obj)) or not (
        to := managed.manager.destination(managed.obj)
    ):
        return problem or f"helmhold cannot migrate a {managed.ref.kind}."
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
    return None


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
        return [Make(new_stash(hold, facts.managed.obj))]
    if not is_placeholder(hold, facts.live.get(migration.blocker)):
        return [Make(placeholder(hold, migration.blocker))]
    if lifting := stage.lifting():
        return [_labelling(hold, "true"), *stage.status_for_new_release(), *lifting]
    return [Wait(f"waiting for {facts.managed.ref} to render the new release")]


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
    if stage.stash and (settling := stage.settling()):
        return settling
    return [
        *stage.status_as_saved(),
        *stage.unblocking(),
        *stage.discarding([stash_key(stage.hold)]),
        _labelling(stage.hold, None),
        Note({"migration": _idle(stage.migration)}),
    ]


def _preparing(stage: Stage) -> list[MigrationStep]:
    if problem := _interruption(stage):
        return [stage.enter(Phase.RESTORING, problem=problem)]
    if settling := stage.settling():
        return settling
    secrets = ((number, stage.facts.live.get(move.old)) for number, move in enumerate(stage.plan.secrets))
    values = {name: text for number, secret in secrets if secret for name, text in stashing(number, secret).items()}
    return [
        Edit(stash_key(stage.hold), {"data": values}),
        SaveRelease(),
        # An uninstall that was refused earlier must not go on guarding the objects that are about to be replaced.
        _labelling(stage.hold, None, {REFUSING: None}),
        stage.enter(Phase.MOVING),
    ]


def _labelling(hold: Hold, learning: str | None, more: dict[str, None] | None = None) -> Edit:
    """The gate looks only at Holds with this label, so that other installs cost it one small read."""
    metadata = {"labels": {LEARNING: learning, **(more or {})}, "annotations": {OUTLINE: None}}
    return Edit(ObjectKey.at(HOLD, hold.id), {"metadata": metadata})


_PHASES: dict[Phase, Callable[[Stage], list[MigrationStep]]] = {
    Phase.LEARNING: _learning,
    Phase.RESTORING: _restoring,
    Phase.PREPARING: _preparing,
    Phase.MOVING: moving.moving,
    Phase.INSTALLING: moving.installing,
    Phase.VERIFIED: moving.verified,
    Phase.ABANDONING: moving.abandoning,
}
