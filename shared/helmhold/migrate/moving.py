"""The phases of a migration that change the release. Each can be run again from its start after a kill.

From the first of them until the Hold ends, the migration has the volumes, and no wait can let one go.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from helmhold.managers.roles import Remembering
from helmhold.migrate.actions import MigrationStep
from helmhold.migrate.borrowed import Uncarried, keys_not_carried
from helmhold.migrate.plan import missing_from
from helmhold.migrate.secrets import (
    exempting_secrets,
    following_rotations,
    guarding_secrets,
    repairing_secrets,
    secret_goals,
    seeding_secrets,
)
from helmhold.migrate.stage import Stage, destination_of
from helmhold.migrate.stash import stash_key
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.case import ObjectRef
from helmhold.model.history import History
from helmhold.model.hold_status import State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, DELETE_BLOCK, SECRET, ObjectKey
from helmhold.model.migration import ClaimMove, Phase
from helmhold.model.names import DELETING, LEARNING, REFUSING
from helmhold.model.patches import merged
from helmhold.model.record import Status
from helmhold.model.text import listed
from helmhold.releases.reclaiming import claim_named_by, reclaim_policy
from helmhold.volumes.life import put_aside_patch
from helmhold.writing.bodies import as_new, claim_for, helm_ownership, is_owned_by
from helmhold.writing.goals import BoundTo, Ready, unmet
from helmhold.writing.steps import (
    Await,
    Change,
    Create,
    GiveBack,
    Remove,
    keeping,
    pausing_for_good,
    removing_claim,
    reserving,
    writes_first,
)


def moving(stage: Stage) -> list[MigrationStep]:
    plan, to = stage.plan, stage.to
    if steps := stage.settling() or taking_volumes(stage) or following_rotations(stage):
        return steps
    # An uninstall that was refused earlier must not go on guarding the objects that are about to be replaced.
    unblocking = stage.discarding([ObjectKey.at(DELETE_BLOCK, stage.hold.id)])
    if steps := unblocking or stage.labelling({DELETING: "true", LEARNING: None, REFUSING: None}):
        return steps
    if not plan.in_place:
        claims = [claim for move in plan.replaced if (claim := _old_claim(stage, move))]
        if steps := removing_release(stage, stage.facts.old, plan.remove, claims):
            return steps
        # Once a volume is bound to the new claim, it must not be reserved again.
        free = (move for move in plan.replaced if not _is_bound_anew(stage, move))
        reserve = (step for move in free for step in reserving(stage.volume(move.volume), move.new, stage.now))
        if problem := _lost_volume(stage):
            return [stage.enter(Phase.ABANDONING, problem=problem)]
        if reserving_steps := writes_first(reserve):
            return [*reserving_steps]
    return [
        *stage.unblocking(),
        *(_copying_records(stage) if plan.in_place else ()),
        *stage.status_for_new_release(keeps_release=plan.in_place and not plan.changes_chart),
        *_adopting(stage, to.name, to.namespace),
        *seeding_secrets(stage),
        stage.enter(Phase.INSTALLING),
    ]


def _old_claim(stage: Stage, move: ClaimMove) -> Json | None:
    claim = stage.facts.live.get(move.old)
    return claim if dig(claim, "metadata", "uid") == move.uid else None


def _is_bound_anew(stage: Stage, move: ClaimMove) -> bool:
    return dig(stage.volume(move.volume), "spec", "claimRef", "uid") not in (None, move.uid)


def _why_lost(stage: Stage, move: ClaimMove) -> str | None:
    """Why the volume is no longer the migration's to write to."""
    if not (volume := stage.volume(move.volume)) or is_terminating(volume):
        return f"Somebody deleted volume {move.volume}."
    reference = dig(volume, "spec", "claimRef")
    if reference and ObjectKey.at(CLAIM, reference["name"], reference["namespace"]) not in (move.old, move.new):
        return f"Somebody gave volume {move.volume} to claim {reference['namespace']}/{reference['name']}."
    return None


def _lost_volume(stage: Stage) -> str | None:
    return next((why for move in stage.plan.replaced if (why := _why_lost(stage, move))), None)


def taking_volumes(stage: Stage) -> list[MigrationStep]:
    """This comes before the gate admits any delete, because the garbage collector can delete a claim too."""
    steps: list[MigrationStep] = []
    for move in stage.plan.replaced:
        volume = stage.volume(move.volume)
        kept, named = KeptVolume.of(volume), claim_named_by(volume)
        is_taken = kept and kept.moved_by == stage.hold.id and reclaim_policy(volume) == "Retain"
        if named and not is_taken and ObjectKey.of(named) in (move.old, move.new):
            claim = stage.facts.live.get(ObjectKey.of(named))
            is_there = claim and claim["metadata"]["uid"] == named["metadata"]["uid"]
            steps += keeping(volume, claim if claim and is_there else named, stage.keeper(), stage.now)
    return steps


def removing_release(
    stage: Stage, history: History | None, objects: Sequence[ObjectKey], claims: Sequence[Json]
) -> list[MigrationStep]:
    """Helm has no part in this, so no delete hook runs. Claims go last, or a StatefulSet would make them again."""
    if steps := [*_removing_records(history), *_removing_objects(stage, objects)] or stage.awaiting_end_of(objects):
        return steps
    deleting: list[MigrationStep] = [removing_claim(claim) for claim in claims if not is_terminating(claim)]
    return deleting or stage.awaiting_end_of(map(ObjectKey.of, claims))


def _removing_objects(stage: Stage, keys: Sequence[ObjectKey]) -> Iterator[MigrationStep]:
    """A Secret goes only as it was seen, because a newer value would be in no stash."""
    for step in stage.discarding(keys):
        if isinstance(step, Remove) and step.target.group_kind == SECRET:
            yield replace(step, version=stage.facts.live[step.target.key]["metadata"]["resourceVersion"])
        else:
            yield step


def _removing_records(history: History | None) -> Iterator[MigrationStep]:
    for head in history.heads if history else ():
        yield Remove(f"delete {head.key}", ObjectRef(**dict(head.key), uid=head.uid), head.resource_version)


def _copying_records(stage: Stage) -> Iterator[MigrationStep]:
    facts = stage.facts
    if not facts.old or facts.old.ref == stage.to.ref:
        return
    copied = {head.key.name for head in (facts.new.heads if facts.new else ())}
    for record in (each for each in facts.old_records if ObjectKey.of(each).name not in copied):
        copy = merged(as_new(record), {"metadata": {"namespace": stage.to.storage_namespace}})
        yield Create(f"create {ObjectKey.of(copy)}", copy)
    yield from _removing_records(facts.old)


def _adopting(stage: Stage, name: str, namespace: str) -> list[MigrationStep]:
    live, ownership = stage.facts.live, {"metadata": helm_ownership(name, namespace)}
    return [
        Change(f"give {key} to {namespace}/{name}", live[key], ownership) for key in stage.plan.adopt if key in live
    ]


def installing(stage: Stage) -> list[MigrationStep]:
    facts, plan = stage.facts, stage.plan
    if (problem := _failure(stage)) or not facts.managed:
        return stage.awaiting_start() or [stage.enter(Phase.ABANDONING, problem=problem)]
    if lifting := stage.lifting():
        return stage.noting_lift() or [*guarding_secrets(stage, True), *lifting]
    if repairing := repairing_secrets(stage) or exempting_secrets(stage):
        return repairing
    is_deployed = facts.new and facts.new.newest.status == Status.DEPLOYED
    # For a manager that reports nothing, a deployed Helm record has to do.
    manager = facts.managed.manager
    is_working = isinstance(manager, Remembering) and not manager.is_ready(facts.managed.obj)
    is_ready = not facts.managed.paused and not is_working
    if not (is_deployed and is_ready and facts.installed):
        return [Await(f"{facts.managed.ref} to be Ready")]
    if absent := missing_from(facts.installed, plan):
        problem = f"The release that was deployed is not the planned one: it has no {absent[0]}."
        return [stage.enter(Phase.ABANDONING, problem=problem)]
    # A StatefulSet makes no claim for a replica that it does not run.
    if missing := [move for move in plan.replaced if move.is_templated and move.new not in facts.live]:
        return [Create(f"create {move.new}", claim_for(stage.volume(move.volume), move.new)) for move in missing]
    # Flux can be told not to wait for the workloads, and k3s never does.
    ready = [Ready(key) for key in facts.workloads if facts.can_run_pods]
    goals = [*(BoundTo(move.new, move.volume) for move in plan.claims), *secret_goals(stage), *ready]
    if lacking := [*(each.text for each in _uncarried(stage)), *unmet(goals, facts.live)]:
        return [Await(f"this to change: {lacking[0]}")]
    return [stage.enter(Phase.VERIFIED)]


def _uncarried(stage: Stage) -> list[Uncarried]:
    return list(keys_not_carried(stage.plan.borrowed or (), stage.stash, stage.facts.live))


def _failure(stage: Stage) -> str | None:
    facts, last_old = stage.facts, stage.migration.revision if stage.plan.in_place else 0
    if stage.is_called_off:
        return "It was called off."
    if not facts.managed or not stage.stash:
        return f"The manager or {stash_key(stage.hold)} was deleted."
    if destination_of(facts.managed) != stage.to:
        return f"{facts.managed.ref} was given another target meanwhile."
    if any(
        head.revision > last_old and head.status == Status.FAILED for head in (facts.new.heads if facts.new else ())
    ):
        return f"Helm failed. The events of {facts.managed.ref} say why."
    for move in stage.plan.replaced:
        if dig(facts.live.get(move.new), "spec", "volumeName") not in (None, "", move.volume):
            return f"{move.new} did not bind to volume {move.volume}."
    # The Pods must not go on writing to the old data with another key.
    if wrong := next((each.text for each in _uncarried(stage) if each.is_final), None):
        return f"{wrong}. Have whatever makes that Secret give it the old values."
    return _lost_volume(stage)


def verified(stage: Stage) -> list[MigrationStep]:
    kept = (move.volume for move in stage.plan.replaced if KeptVolume.of(stage.volume(move.volume)))
    state = "Ready" if stage.facts.can_run_pods else "deployed (Ready was not checked, because a sandbox runs no Pods)"
    reason = (
        f"{stage.to.namespace}/{stage.to.name} is {state}, each claim is bound to its old volume, "
        "and the Secrets that the plan listed are carried over"
    )
    return [
        *guarding_secrets(stage, False),
        *(GiveBack(f"give volume {name} its own reclaim policy back", name, stage.hold.id) for name in kept),
        *stage.discarding([stash_key(stage.hold)]),
        stage.end(State.MIGRATED, reason),
    ]


def abandoning(stage: Stage) -> list[MigrationStep]:
    plan, managed, problem = stage.plan, stage.facts.managed, stage.migration.problem
    tidying = [*guarding_secrets(stage, False), *stage.discarding([stash_key(stage.hold)])]
    if plan.in_place:
        return [*tidying, stage.end(State.FAILED, f"{problem} {_what_is_left_in_place(stage)}")]
    # The pause is not ours to lift: running again, the manager would install the release on empty volumes.
    if managed and (pausing := pausing_for_good(managed.obj)):
        return [*pausing, stage.enter(Phase.ABANDONING)]
    if steps := stage.labelling({DELETING: "true"}) or stage.settling():
        return steps
    claims = [claim for move in plan.replaced if (claim := stage.facts.live.get(move.new))]
    # An install fails on somebody else's object of a name that it wants, and that object is in no snapshot.
    live, to = stage.facts.live, stage.to
    objects = [key for key in plan.remove_on_failure if is_owned_by(live.get(key, {}), to.name, to.namespace)]
    if removing := removing_release(stage, stage.facts.new, objects, claims):
        deletes = any(isinstance(step, Remove) for step in removing)
        return taking_volumes(stage) or [*(_keeping_other_volumes(stage, claims) if deletes else ()), *removing]
    present = [move for move in plan.replaced if not _why_lost(stage, move)]
    lost = [move.volume for move in plan.replaced if move not in present]
    kept = f"these of its volumes are not kept: {listed(lost)}" if lost else "its volumes are kept"
    return [
        *_adopting(stage, stage.old.name, stage.old.namespace),
        *stage.status_as_saved(),
        *tidying,
        # Their time starts with this, so no step that can be held up comes after it.
        *(_putting_aside(stage, move) for move in present),
        stage.end(State.FAILED, f"{problem} The release is not running, and {kept}"),
    ]


def _what_is_left_in_place(stage: Stage) -> str:
    """A migration in place deletes no claim, but whoever deleted its manager may have."""
    history, claims = stage.facts.new, ((move, _old_claim(stage, move)) for move in stage.plan.claims)
    release = "The release is still installed" if history and history.installed else "The release is not installed"
    gone = [move.old.name for move, claim in claims if not claim or is_terminating(claim)]
    return f"{release}, and " + (f"these claims were deleted: {listed(gone)}" if gone else "its claims are untouched")


def _keeping_other_volumes(stage: Stage, claims: Sequence[Json]) -> Iterator[MigrationStep]:
    """A new claim that did not bind to the old volume has one of its own, which may have been written to."""
    own = {move.volume for move in stage.plan.replaced}
    for claim in claims:
        name = dig(claim, "spec", "volumeName")
        if name not in own:
            yield from keeping(stage.volume(name), claim, stage.keeper(displaced=True), stage.now)


def _putting_aside(stage: Stage, move: ClaimMove) -> MigrationStep:
    volume, old = stage.volume(move.volume), ObjectRef(**dict(move.old), uid=move.uid)
    return Change(f"keep volume {move.volume} for {move.old}", volume, put_aside_patch(volume, old))
