"""Where the migration to a twin differs from any other. The twin is the manager that the phases work with.

Its release is saved and removed, with its volumes kept. From there on it is a manager that has yet to install.
"""

from collections.abc import Callable
from dataclasses import replace

from helmhold.managers.base import Managed
from helmhold.managers.roles import Remembering
from helmhold.migrate import moving
from helmhold.migrate.actions import MakePlan, MigrationFacts, MigrationStep, SaveTwin
from helmhold.migrate.stage import Stage, destination_of
from helmhold.migrate.stash import new_stash, stash_key
from helmhold.migrate.twin_plan import is_twins
from helmhold.model.base import dig, is_terminating
from helmhold.model.case import Release
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.migration import Phase, Twin
from helmhold.model.names import DELETING
from helmhold.model.record import Status
from helmhold.writing.steps import Await, Change, Create, Remove, keeping


def twin_obstacle(twin: Twin, managed: Managed, facts: MigrationFacts) -> str | None:
    old = facts.retiring
    if not old or is_terminating(old.obj):
        return "The old manager is gone, or is being deleted."
    if isinstance(old.manager, Remembering) and (problem := old.manager.migration_blocker(old.obj)):
        return problem
    if destination_of(managed) != twin.to:
        return f"{twin.manager} was given another target meanwhile."
    if managed.paused and not managed.paused_by_us:
        return f"{twin.manager} is paused by its owner. Lift that pause first."
    if facts.pause_keeper:
        return f"Hold {facts.pause_keeper} keeps one of the two managers paused. Settle that one first."
    if facts.old and facts.old.newest.status not in (Status.DEPLOYED, Status.FAILED):
        return f"The release is {facts.old.newest.status}. Let that finish, or roll back."
    if not facts.new or not facts.outline:
        return f"{twin.manager} has not got as far as a Helm record. Its events say why. Try again once it has."
    return None


def twin_steps(stage: Stage, interruption: str | None) -> list[MigrationStep]:
    """The steps that come before the phase's usual ones, or in their place. With none, the usual ones are due."""
    phase = stage.migration.phase
    if interruption and phase in (Phase.LEARNING, Phase.PREPARING):
        return [stage.enter(Phase.RESTORING, problem=interruption)]
    return _PHASES[phase](stage) if phase in _PHASES else []


def _planning(stage: Stage) -> list[MigrationStep]:
    """The twin's record has the new names, so a dry run touches nothing."""
    if stage.facts.outline:
        return [MakePlan(stage.facts.outline)]
    return [stage.enter(Phase.RESTORING, problem=f"Release {stage.to.ref} was uninstalled meanwhile.")]


def _restoring(stage: Stage) -> list[MigrationStep]:
    """The twin's status was never changed. Without the stash, the usual steps leave it alone."""
    return stage.discarding([stash_key(stage.hold)]) or stage.lifting()


def _preparing(stage: Stage) -> list[MigrationStep]:
    facts, twin = stage.facts, stage.facts.managed
    assert twin
    if steps := _pausing_old_manager(stage) or stage.pausing():
        return [*steps, stage.enter(Phase.PREPARING)]
    # A pause does not stop Helm, which can wait minutes for Pods and would then write its record again.
    if facts.new and (facts.new.newest.status.pending or facts.new.newest.status == Status.UNINSTALLING):
        return [Await(f"Helm to finish with {stage.to.ref}, which is {facts.new.newest.status}")]
    if settling := stage.settling():
        return settling
    if not stage.stash:
        return [Create(f"create {stash_key(stage.hold)}", new_stash(stage.hold, twin.obj))]
    return [SaveTwin()] if facts.new and not stage.migration.twin_snapshot else []


def _pausing_old_manager(stage: Stage) -> list[MigrationStep]:
    old, spec = stage.facts.retiring, stage.hold.spec
    if not old or old.paused:
        return []
    return [Change(f"pause {old.ref}", old.obj, old.manager.pause.patch(old.obj, spec.subject, spec.requester))]


def _clearing(stage: Stage) -> list[MigrationStep]:
    """It is noted once it is done, because the Secrets that are then seeded look like the twin's own."""
    if steps := _pausing_old_manager(stage):
        return steps
    if stage.migration.is_twin_cleared:
        return []
    found = {key: obj for key, obj in stage.facts.live.items() if is_twins(stage.plan, stage.to, obj)}
    claims = [obj for key, obj in found.items() if key.group_kind == CLAIM]
    objects = [key for key in found if key.group_kind != CLAIM]
    return (
        stage.settling()
        # Both sets of volumes are kept before the gate admits any delete.
        or [*moving.taking_volumes(stage), *_displacing(stage, [ObjectKey.of(claim) for claim in claims])]
        or stage.labelling({DELETING: "true"})
        or moving.removing_release(stage, stage.facts.new, objects, claims)
        or [stage.enter(Phase.MOVING, is_twin_cleared=True)]
    )


def _displacing(stage: Stage, claims: list[ObjectKey]) -> list[MigrationStep]:
    """The migration has these volumes too, so their time starts only when it ends."""
    keeper = replace(stage.keeper(displaced=True), release=Release(**dict(stage.to)), is_moving=True)
    steps: list[MigrationStep] = []
    for claim in (stage.facts.live[key] for key in claims):
        volume = stage.volume(dig(claim, "spec", "volumeName"))
        kept = KeptVolume.of(volume) if volume else None
        if not kept or kept.moved_by != stage.hold.id:
            steps += keeping(volume, claim, keeper, stage.now)
    return steps


def _retiring(stage: Stage) -> list[MigrationStep]:
    """The old release is gone by now. Left there, its manager would install it again, on empty volumes."""
    old = stage.facts.retiring
    if not old or is_terminating(old.obj):
        return []
    return _pausing_old_manager(stage) or [_removal_of(old)]


def _removal_of(old: Managed) -> Remove:
    """It holds only for the version that is paused, whose delete uninstalls nothing."""
    return Remove(f"delete {old.ref}", old.ref, old.obj["metadata"]["resourceVersion"])


_PHASES: dict[Phase, Callable[[Stage], list[MigrationStep]]] = {
    Phase.LEARNING: _planning,
    Phase.RESTORING: _restoring,
    Phase.PREPARING: _preparing,
    Phase.MOVING: _clearing,
    Phase.INSTALLING: _retiring,
    Phase.ABANDONING: _retiring,
}
