"""Reads what a migration's steps and its plan are decided from."""

from collections.abc import Sequence
from dataclasses import replace

from helmhold.adapters.holds import Holds
from helmhold.holds.answers import NEEDS_RBAC
from helmhold.holds.approvals import wants_pause
from helmhold.holds.subjects import history_of, managers_of
from helmhold.managers.base import Managed
from helmhold.managers.roles import Migrating
from helmhold.migrate.actions import MigrationFacts
from helmhold.migrate.borrowed import keys_left_behind, to_compare
from helmhold.migrate.outline import outline_of
from helmhold.migrate.passwords import OldValues, RenderedSecrets
from helmhold.migrate.plan import (
    PlanFacts,
    names_to_be_taken,
    plan_migration,
    pods_in_the_way,
    secrets_that_open,
)
from helmhold.migrate.stage import Stage, destination_of
from helmhold.migrate.stash import stash_key
from helmhold.migrate.twin_gather import twin_objections, with_twin
from helmhold.migrate.twin_plan import is_twins, with_displaced
from helmhold.migrate.volumes import goes_with, secrets_at_risk, secrets_named_by
from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.errors import Refused
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.keys import CLAIM, DELETE_BLOCK, HOLD, NAMESPACE, POD, SECRET, VOLUME, Kind, ObjectKey
from helmhold.model.migration import Destination, Migration, MigrationPlan, Outline, Phase
from helmhold.model.names import HELM_HOOK, OUTLINE
from helmhold.model.text import listed
from helmhold.releases.data import owner_chain, release_data
from helmhold.releases.reader import ClusterReader
from helmhold.releases.ties import Piece
from helmhold.writing.executor import Executor
from helmhold.writing.readiness import WORKLOAD_KINDS
from helmhold.writing.restarts import is_marked


def migration_facts(reader: ClusterReader, holds: Holds, hold: Hold) -> MigrationFacts:
    migration, release = hold.status.migration if hold.is_migrating else None, hold.spec.release
    managed = next(iter(managers_of(reader, hold)), None)
    to = migration.to if migration else destination_of(managed) if managed else None
    related = holds.related_to(hold.spec)
    on_manager = (each for each in related if each.id != hold.id and {*each.spec.managers} & {*hold.spec.managers})
    keepers = (each.id for each in on_manager if wants_pause(each, related, reader.now))
    is_copying = migration and migration.phase == Phase.MOVING and migration.plan and migration.plan.in_place
    noted = annotations_of(reader.get(ObjectKey.at(HOLD, hold.id)) or {}).get(OUTLINE)
    new = reader.records.history(to.ref) if to else None
    facts = MigrationFacts(
        managed=managed,
        pause_keeper=next(keepers, None),
        old=history_of(reader, release) if release and not release.remote else None,
        new=new,
        old_records=reader.records.raw(release.ref) if release and is_copying else (),
        live=_live(reader, hold, _signs_of_work(managed)),
        outline=Outline.model_validate_json(noted) if noted else None,
    )
    if hold.twin:
        facts = with_twin(reader, holds, hold, hold.twin, facts)
    is_installing = migration and migration.phase in (Phase.INSTALLING, Phase.VERIFIED)
    return _with_new_release(reader, migration, facts) if migration and is_installing else facts


def _with_new_release(reader: ClusterReader, migration: Migration, facts: MigrationFacts) -> MigrationFacts:
    executor, deployed = Executor(reader.kube), facts.new.deployed if facts.new else None
    installed = outline_of(reader.records.read(deployed), reader.kube.is_namespaced) if deployed else None
    rendered = _rendered(reader, migration, facts.new)
    kinds = {*WORKLOAD_KINDS, *(kind for kind in reader.policy.all_data_kinds if kind.is_custom)}
    workloads = [key for key in (installed.objects if installed else ()) if key.group_kind in kinds]
    live = {**facts.live, **reader.existing([*workloads, *(rendered.secrets if rendered else ())])}
    # The Pods are read last, so that none is missed which has read a Secret as it was before.
    live |= executor.pods_in(key.namespace for key, obj in live.items() if key in workloads or is_marked(obj))
    return replace(
        facts,
        live=live,
        installed=installed,
        rendered=rendered,
        workloads=workloads,
        can_run_pods=executor.can_run_pods(),
    )


def _rendered(reader: ClusterReader, migration: Migration, new: History | None) -> RenderedSecrets | None:
    last_old = migration.revision if migration.plan and migration.plan.in_place else 0
    return RenderedSecrets.of(reader.records.read(new.newest)) if new and new.newest.revision > last_old else None


def values_to_carry(reader: ClusterReader, holds: Sequence[Hold], secret: Json) -> Json:
    """For the gate: the values of a write to this Secret that one of these Holds' migrations would put back."""
    key = ObjectKey.of(secret)
    for hold in holds:
        migration = hold.status.migration
        if not (migration and migration.phase == Phase.INSTALLING and migration.plan and migration.to):
            continue
        if any(move.new == key for move in migration.plan.secrets):
            rendered = _rendered(reader, migration, reader.records.history(migration.to.ref))
            old = OldValues(hold, reader.get(stash_key(hold)), rendered)
            return old.corrections({key: secret.get("data") or {}}).get(key, {})
    return {}


def _signs_of_work(managed: Managed | None) -> list[ObjectKey]:
    return managed.manager.signs_of_work(managed.obj) if managed and isinstance(managed.manager, Migrating) else []


def _live(reader: ClusterReader, hold: Hold, more: Sequence[ObjectKey]) -> dict[ObjectKey, Json]:
    """A new claim can have bound another volume than the planned one."""
    found = dict(reader.existing([ObjectKey.at(HOLD, hold.id), *_keys(hold), *more]))
    if block := reader.metadata_if_allowed(key := ObjectKey.at(DELETE_BLOCK, hold.id)):
        found[key] = block
    volumes = (dig(obj, "spec", "volumeName") or "" for key, obj in found.items() if key.group_kind == CLAIM)
    return found | dict(reader.existing([ObjectKey.at(VOLUME, name) for name in volumes]))


def _keys(hold: Hold) -> list[ObjectKey]:
    migration = hold.status.migration
    if not migration or not hold.is_migrating:
        return []
    keys, plan = [stash_key(hold), *filter(None, [migration.blocker])], migration.plan
    if not plan or migration.phase in (Phase.LEARNING, Phase.RESTORING):
        return keys
    objects = {Phase.MOVING: (*plan.remove, *plan.adopt), Phase.ABANDONING: (*plan.remove_on_failure, *plan.adopt)}
    return [
        *keys,
        *(key for move in plan.claims for key in (move.old, move.new, ObjectKey.at(VOLUME, move.volume))),
        *(key for move in (*plan.secrets, *(plan.borrowed or ())) for key in (move.old, move.new)),
        *objects.get(migration.phase, ()),
    ]


def read_plan(reader: ClusterReader, stage: Stage, new: Outline) -> MigrationPlan:
    old, to, history = stage.old, stage.to, stage.facts.old
    if not history:
        raise Refused("the release is gone")
    record = reader.records.read(history.running)
    data = release_data(reader, record)
    names = (name for piece in data if (name := dig(piece.obj, "spec", "volumeName")))
    volumes = {key.name: obj for key, obj in reader.existing([ObjectKey.at(VOLUME, name) for name in names]).items()}
    outline = outline_of(record, reader.kube.is_namespaced)
    plan = plan_migration(
        PlanFacts(
            old=outline,
            new=new,
            # A twin has records of its own, so nothing can be done in place.
            keeps_identity=(old.name, old.namespace) == (to.name, to.namespace) and not stage.migration.twin,
            data=data,
            volumes=volumes,
            data_kinds=reader.policy.all_data_kinds,
        )
    )
    if stage.migration.twin:
        plan = with_displaced(plan, new)
        plan = plan.model_copy(update={"objections": plan.objections or tuple(twin_objections(reader, stage, plan))})
    of_volumes = sorted(secrets_named_by(volumes.values()), key=str)
    doomed = {each.name for each in stage.hold.spec.deletions if each.group_kind == NAMESPACE}
    objections = plan.objections or tuple(secrets_at_risk(of_volumes, doomed))
    objections = objections or tuple(_obstacles(reader, plan, data, of_volumes, to))
    borrowed = reader.existing([*outline.borrowed, *new.borrowed])
    objections = objections or tuple(keys_left_behind(outline, new, borrowed))
    compared = to_compare(outline, new, borrowed, lambda secret: owner_chain(reader, secret))
    return plan.model_copy(update={"objections": objections, "borrowed": compared or None})


def _obstacles(
    reader: ClusterReader, plan: MigrationPlan, data: Sequence[Piece], of_volumes: Sequence[ObjectKey], to: Destination
) -> list[str]:
    """Finding out halfway would leave the release down."""
    touched = (*plan.remove, *plan.remove_on_failure, *(key for move in plan.replaced for key in (move.old, move.new)))
    needs: set[tuple[str, Kind, str]] = {
        *((verb, key.group_kind, key.namespace) for key in touched for verb in ("get", "patch", "delete")),
        *((verb, key.group_kind, key.namespace) for key in plan.adopt for verb in ("get", "patch")),
        *(("create", CLAIM, move.new.namespace) for move in plan.replaced),
        *(("create", SECRET, move.new.namespace) for move in plan.secrets),
    }
    if denied := sorted({kind.kind for verb, kind, home in needs if not reader.kube.may(verb, kind, home)}):
        return [f"helmhold may not change these kinds: {listed(denied, 10)}. {NEEDS_RBAC}"]
    if not reader.get(ObjectKey.at(NAMESPACE, to.namespace)):
        return [f"Namespace {to.namespace} does not exist. Create it first."]
    pods = [pod for home in {move.old.namespace for move in plan.replaced} for pod in reader.all_of(POD, home)]
    if blocking := pods_in_the_way(plan, pods):
        return [f"These Pods are not the release's, and mount its claims: {listed(list(map(str, blocking)))}."]
    for key, secret in reader.existing(of_volumes).items():
        if owner := goes_with(secret, (*plan.remove, *(move.old for move in plan.replaced))):
            return [f"A volume needs {key}, which would be deleted with {owner}. Remove its ownerReferences first."]
    needed = [] if plan.in_place else [*secrets_that_open(data), *of_volumes, *(move.old for move in plan.claims)]
    if hooks := [str(key) for key, obj in reader.existing(needed).items() if HELM_HOOK in annotations_of(obj)]:
        return [f"Helm hooks made {listed(sorted(hooks))}, and a new install would replace them."]
    taken = reader.existing(names_to_be_taken(plan))
    return [f"{key} already exists, and is not this release's." for key in taken if not is_twins(plan, to, taken[key])]
