"""Takes a migration's steps until it has to wait."""

import contextlib
import logging
import time
from datetime import timedelta
from typing import assert_never

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict, Forbidden
from helmhold.adapters.kubernetes.errors import NotFound
from helmhold.guard.migrate.facts import NEEDS_RBAC, migration_facts, read_plan
from helmhold.guard.pure.conditions import conditions_of
from helmhold.guard.pure.migrating.actions import (
    Discard,
    Edit,
    KeepVolume,
    Make,
    MakePlan,
    MigrationFacts,
    Note,
    SaveRelease,
)
from helmhold.guard.pure.migrating.stage import Stage
from helmhold.guard.pure.migrating.steps import after_planning, has_migration_work, next_steps
from helmhold.guard.pure.steps import trouble_to_report
from helmhold.managers.base import Wait
from helmhold.model.base import utc_now
from helmhold.model.errors import HelmholdError, Refused
from helmhold.model.hold import Hold
from helmhold.model.migration import Phase
from helmhold.model.policy import KEEP_VOLUMES_FOR
from helmhold.recovery.confirmed import delete_confirmed
from helmhold.recovery.pure.keeping import Keeper
from helmhold.recovery.snapshotting import Snapshotter
from helmhold.recovery.volumes import KeptVolumes
from helmhold.releases.reader import ClusterReader, GuardedCluster

log = logging.getLogger(__name__)

# Nothing watches what a migration waits for. Most waits are short, and a tick picks up the others.
_POLLS_FOR = timedelta(seconds=8)
_POLL_SECONDS = 0.25
_MAX_ROUNDS = 200


class Migrator:
    def __init__(self, cluster: GuardedCluster, holds: Holds, snapshotter: Snapshotter) -> None:
        self._cluster = cluster
        self._kube = cluster.kube
        self._holds = holds
        self._snapshotter = snapshotter

    def run(self, hold: Hold) -> Hold | None:
        """The Hold as it stands afterwards."""
        for _ in range(_MAX_ROUNDS):
            if not (latest := self._holds.get(hold.id)) or not has_migration_work(latest):
                return latest
            hold = latest
            with contextlib.suppress(Conflict):
                if not self._advance(hold):
                    break
        return self._holds.get(hold.id)

    def _advance(self, hold: Hold) -> bool:
        """Whether it is worth looking again at once."""
        reader, migration = ClusterReader(self._cluster), hold.status.migration
        try:
            facts = migration_facts(reader, self._holds, hold)
            for step in next_steps(hold, facts, reader.now):
                if isinstance(step, Wait):
                    return self._wait(hold, step.reason)
                self._take(step, hold, facts, reader)
        except Conflict:
            raise
        except HelmholdError as error:
            log.warning("Hold %s: %s", hold.id, error)
            if not migration or migration.phase not in (Phase.LEARNING, Phase.PREPARING):
                self._note(hold, blocked=trouble_to_report(hold.status.blocked, str(error)))
                return False
            # Nothing has been removed yet, so giving up costs nothing.
            problem = f"helmhold could not go on: {error}." + (f" {NEEDS_RBAC}" if isinstance(error, Forbidden) else "")
            stage = Stage(hold, migration, MigrationFacts(None), reader.now)
            self._note(hold, **stage.enter(Phase.RESTORING, problem=problem).fields)
        return True

    def _wait(self, hold: Hold, reason: str) -> bool:
        if hold.status.migration and utc_now() - hold.status.migration.since < _POLLS_FOR:
            time.sleep(_POLL_SECONDS)
            return True
        self._note(hold, blocked=reason)
        return False

    def _take(
        self,
        step: Note | Make | Edit | Discard | KeepVolume | MakePlan | SaveRelease,
        hold: Hold,
        facts: MigrationFacts,
        reader: ClusterReader,
    ) -> None:
        match step:
            case Note(fields):
                self._note(hold, **fields)
            case Make(body, field_manager):
                _ = self._kube.apply(body, field_manager) if field_manager else self._kube.create(body)
            case Edit(key, patch, subresource):
                self._kube.patch(key, patch, subresource=subresource)
            case Discard(key, uid):
                with contextlib.suppress(NotFound):
                    # A workload then stays until its Pods have gone, and its controller has stopped making claims.
                    delete_confirmed(self._kube, key, uid, foreground=key.group == "apps")
            case KeepVolume(claim, displaced):
                # Even with keepVolumesFor: 0s, the volume has to outlast the move.
                duration = timedelta(seconds=hold.status.keep_seconds or 0) or KEEP_VOLUMES_FOR
                by = hold.spec.decision.by if hold.spec.decision else hold.spec.requester
                keeper = Keeper(duration, by, hold.spec.release, hold.id, displaced, hold.spec.quorums or ())
                KeptVolumes(self._kube).keep(claim, keeper)
            case MakePlan(outline):
                assert hold.status.migration
                stage = Stage(hold, hold.status.migration, facts, utc_now())
                self._note(hold, **after_planning(stage, read_plan(reader, stage, outline)).fields)
            case SaveRelease():
                if not facts.old or not facts.managed:
                    raise Refused("the release is gone")
                name, unsaved = self._snapshotter.take_noting_gaps(
                    facts.old, [facts.managed], hold.spec.stakes.data, ()
                )
                self._note(hold, snapshot=name.id, unsaved=unsaved)
            case _:
                assert_never(step)

    def _note(self, seen: Hold, **fields: object) -> None:
        """The steps before this one may have written to the Hold, so it is read again."""
        hold, now = self._holds.get(seen.id), utc_now()
        if not hold or (hold.spec.round, hold.status.migration) != (seen.spec.round, seen.status.migration):
            raise Conflict(409, f"another replica has moved Hold {seen.id} on")
        after = hold.model_copy(update={"stored_status": hold.status.model_copy(update={"blocked": None} | fields)})
        status = after.status.model_copy(update={"state": after.state(now), "conditions": conditions_of(after, now)})
        if status != hold.status:
            self._holds.set_status(hold, status)
        if status.migration and status.migration != hold.status.migration:
            log.info("remediate: the migration of Hold %s is %s", hold.id, status.migration.phase)
