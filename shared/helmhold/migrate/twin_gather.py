"""Reads what is needed to recognise a twin, and to migrate to one."""

from collections.abc import Sequence
from dataclasses import replace

from helmhold.adapters.holds import Holds
from helmhold.holds.approvals import wants_pause
from helmhold.migrate.actions import MigrationFacts
from helmhold.migrate.outline import outline_of
from helmhold.migrate.stage import Stage
from helmhold.migrate.twin_plan import is_twins, overwritten_secrets, pods_on_twins_claims
from helmhold.migrate.twins import keeps_its_twin, renamable_manager, twin_of
from helmhold.model.base import Json, dig
from helmhold.model.hold import Hold
from helmhold.model.keys import CLAIM, POD, VOLUME, ObjectKey
from helmhold.model.migration import Destination, MigrationPlan, Phase, Twin
from helmhold.model.quorum import beyond
from helmhold.model.text import listed
from helmhold.releases.reader import ClusterReader


def find_twin(reader: ClusterReader, holds: Holds, hold: Hold) -> Twin | None:
    if keeps_its_twin(hold, reader.now):
        return hold.status.twin
    return twin_of(hold, reader.manager_objects, holds.all()) if renamable_manager(hold) else None


def with_twin(reader: ClusterReader, holds: Holds, hold: Hold, twin: Twin, facts: MigrationFacts) -> MigrationFacts:
    """Puts the twin in the place of the Hold's own manager."""
    migration = hold.status.migration if hold.is_migrating else None
    obj, new = reader.incarnation(twin.manager), reader.records.history(twin.to.ref)
    related = holds.about([twin.manager.key, twin.to.ref])
    keepers = (
        each.id for each in related if twin.manager in each.spec.managers and wants_pause(each, related, reader.now)
    )
    is_planning = not migration or migration.phase == Phase.LEARNING
    outline = outline_of(reader.records.read(new.newest), reader.kube.is_namespaced) if new and is_planning else None
    live = dict(facts.live)
    if migration and migration.plan and migration.phase == Phase.MOVING and not migration.is_twin_cleared:
        # Claims are read last, because a StatefulSet can make another until it has gone.
        live |= reader.existing(migration.plan.remove_on_failure)
        claims = _twins_claims(reader, migration.plan, twin.to)
        volumes = [ObjectKey.at(VOLUME, dig(claim, "spec", "volumeName") or "") for claim in claims]
        live |= {ObjectKey.of(claim): claim for claim in claims}
        live |= reader.existing(volumes)
    return replace(
        facts,
        managed=reader.managed(obj) if obj else None,
        retiring=facts.managed,
        pause_keeper=facts.pause_keeper or next(keepers, None),
        new=new,
        outline=outline,
        live=live,
    )


def _twins_claims(reader: ClusterReader, plan: MigrationPlan, to: Destination) -> Sequence[Json]:
    homes = sorted({part.key.namespace for part in plan.displaced or ()})
    return [claim for home in homes for claim in reader.all_of(CLAIM, home) if is_twins(plan, to, claim)]


def twin_objections(reader: ClusterReader, stage: Stage, plan: MigrationPlan) -> list[str]:
    facts = stage.facts
    if not facts.old or not facts.new:
        return []
    protection = reader.state(facts.new, facts.managed).protection(reader.policy, reader.cluster.name)
    if beyond(stage.hold.spec.quorums, protection.quorums):
        return [f"The policy names other approvers for {stage.to.ref}, whose volumes this would replace."]
    claims = [ObjectKey.of(claim) for claim in _twins_claims(reader, plan, stage.to)]
    pods = [pod for home in {key.namespace for key in claims} for pod in reader.all_of(POD, home)]
    if blocking := pods_on_twins_claims(plan, claims, pods):
        return [f"These Pods are not the new release's, and mount its claims: {listed(list(map(str, blocking)))}."]
    old, new = reader.records.read(facts.old.running), reader.records.read(facts.new.newest)
    return overwritten_secrets(plan, old, new, reader.existing([move.old for move in plan.secrets]))
