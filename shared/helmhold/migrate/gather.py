"""Reads what a migration's steps and its plan are decided from."""

from collections.abc import Sequence

from helmhold.adapters.holds import Holds
from helmhold.guard.pure.migrating.actions import MigrationFacts
from helmhold.guard.pure.migrating.helpers import stash_key
from helmhold.guard.pure.migrating.outline import outline_of
from helmhold.guard.pure.migrating.plan import (
    PlanFacts,
    names_to_be_taken,
    plan_migration,
    pods_in_the_way,
    secrets_that_open,
)
from helmhold.guard.pure.migrating.stage import Stage
from helmhold.guard.pure.steps import wants_pause
from helmhold.guard.remediate.hold_facts import history_of, managers_of
from helmhold.model.base import annotations_of, dig
from helmhold.model.errors import Refused
from helmhold.model.hold import HOLD, Hold
from helmhold.model.keys import CLAIM, NAMESPACE, POD, SECRET, VOLUME, Kind, ObjectKey
from helmhold.model.migration import MigrationPlan, Outline, Phase
from helmhold.model.names import HELM_HOOK, OUTLINE
from helmhold.model.text import listed
from helmhold.releases.data import release_data
from helmhold.releases.pure.ties import Piece
from helmhold.releases.reader import ClusterReader

NEEDS_RBAC = "Set rbac.migrate: true in helmhold's chart."


def migration_facts(reader: ClusterReader, holds: Holds, hold: Hold) -> MigrationFacts:
    migration, release = hold.status.migration if hold.is_migrating else None, hold.spec.release
    managed = next(iter(managers_of(reader, hold)), None)
    to = migration.to if migration else managed.manager.destination(managed.obj) if managed else None
    related = holds.related_to(hold.spec)
    keepers = (each.id for each in related if each.id != hold.id and wants_pause(each, related, reader.now))
    is_copying = migration and migration.phase == Phase.MOVING and migration.plan and migration.plan.in_place
    noted = annotations_of(reader.get(ObjectKey.at(HOLD, hold.id)) or {}).get(OUTLINE)
    new = reader.records.history(to.ref) if to else None
    deployed = new.deployed if new and migration and migration.phase == Phase.INSTALLING else None
    return MigrationFacts(
        managed=managed,
        pause_keeper=next(keepers, None),
        old=history_of(reader, release) if release and not release.remote else None,
        new=new,
        installed=outline_of(reader.records.read(deployed), reader.kube.is_namespaced) if deployed else None,
        old_records=reader.records.raw(release.ref) if release and is_copying else (),
        live=reader.existing(_keys(hold)),
        outline=Outline.model_validate_json(noted) if noted else None,
    )


def _keys(hold: Hold) -> list[ObjectKey]:
    migration = hold.status.migration
    if not migration or not migration.blocker or not hold.is_migrating:
        return []
    keys, plan = [stash_key(hold), migration.blocker], migration.plan
    if not plan or migration.phase in (Phase.LEARNING, Phase.RESTORING):
        return keys
    objects = {Phase.MOVING: (*plan.remove, *plan.adopt), Phase.ABANDONING: (*plan.remove_on_failure, *plan.adopt)}
    return [
        *keys,
        *(key for move in plan.claims for key in (move.old, move.new, ObjectKey.at(VOLUME, move.volume))),
        *(key for move in plan.secrets for key in (move.old, move.new)),
        *objects.get(migration.phase, ()),
    ]


def read_plan(reader: ClusterReader, stage: Stage, new: Outline) -> MigrationPlan:
    old, to, history = stage.old, stage.to, stage.facts.old
    if not history:
        raise Refused("the release is gone")
    record = reader.records.read(history.running)
    data = release_data(reader, record)
    names = (name for piece in data if (name := dig(piece.obj, "spec", "volumeName")))
    plan = plan_migration(
        PlanFacts(
            old=outline_of(record, reader.kube.is_namespaced),
            new=new,
            keeps_identity=(old.name, old.namespace) == (to.name, to.namespace),
            data=data,
            volumes={key.name: obj for key, obj in reader.existing([ObjectKey.at(VOLUME, n) for n in names]).items()},
            data_kinds=reader.policy.all_data_kinds,
        )
    )
    return plan.model_copy(
        update={"objections": plan.objections or tuple(_obstacles(reader, plan, data, to.namespace))}
    )


def _obstacles(reader: ClusterReader, plan: MigrationPlan, data: Sequence[Piece], namespace: str) -> list[str]:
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
    if not reader.get(ObjectKey.at(NAMESPACE, namespace)):
        return [f"Namespace {namespace} does not exist. Create it first."]
    pods = [pod for home in {move.old.namespace for move in plan.replaced} for pod in reader.all_of(POD, home)]
    if blocking := pods_in_the_way(plan, pods):
        return [f"These Pods are not the release's, and mount its claims: {listed(list(map(str, blocking)))}."]
    needed = [] if plan.in_place else [*secrets_that_open(data), *(move.old for move in plan.claims)]
    if hooks := [str(key) for key, obj in reader.existing(needed).items() if HELM_HOOK in annotations_of(obj)]:
        return [f"Helm hooks made {listed(sorted(hooks))}, and a new install would replace them."]
    return [f"{key} already exists, and is not this release's." for key in reader.existing(names_to_be_taken(plan))]
