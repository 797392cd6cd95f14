"""Takes a migration's steps until it has to wait."""

import contextlib
import logging
import threading
import time
from datetime import timedelta
from typing import assert_never

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict, Forbidden
from helmhold.holds.answers import NEEDS_RBAC
from helmhold.holds.conditions import conditions_of, trouble_to_report
from helmhold.migrate.actions import MakePlan, MigrationFacts, Note, SaveRelease, SaveTwin
from helmhold.migrate.gather import migration_facts, read_plan
from helmhold.migrate.phases import after_planning, has_migration_work, next_steps
from helmhold.migrate.stage import Stage
from helmhold.model.errors import HelmholdError, Refused
from helmhold.model.hold import Hold
from helmhold.model.migration import Phase
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.snapshots.snapshotter import Snapshotter
from helmhold.writing.executor import Executor
from helmhold.writing.steps import Await, Step

log = logging.getLogger(__name__)

# Nothing watches what a migration waits for. Most waits are short, and a tick picks up the others.
_POLLS_FOR = timedelta(seconds=8)
_POLL_SECONDS = 0.25
_MAX_ROUNDS = 200
# Remediate has four workers, and one has to stay free to pause and save what is held meanwhile.
_POLLERS = threading.BoundedSemaphore(3)


class Migrator:
    def __init__(self, cluster: GuardedCluster, holds: Holds, snapshotter: Snapshotter) -> None:
        self._cluster = cluster
        self._kube = cluster.kube
        self._holds = holds
        self._snapshotter = snapshotter
        self._polls = False

    def run(self, hold: Hold, may_poll: bool) -> Hold | None:
        """The Hold as it stands afterwards."""
        self._polls = may_poll and _POLLERS.acquire(blocking=False)
        try:
            return self._run(hold)
        finally:
            if self._polls:
                _POLLERS.release()

    def _run(self, hold: Hold) -> Hold | None:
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
            executor = Executor(self._kube)
            for step in next_steps(hold, facts, reader.now):
                if isinstance(step, Await):
                    return self._wait(hold, f"waiting for {step.text}")
                if isinstance(step, Step):
                    executor.take(step)
                else:
                    self._take_own(step, hold, facts, reader)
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
        if hold.status.migration and self._kube.now() - hold.status.migration.since < _POLLS_FOR:
            if self._polls:
                time.sleep(_POLL_SECONDS)
            return self._polls
        self._note(hold, blocked=reason)
        return False

    def _take_own(
        self, step: Note | MakePlan | SaveRelease | SaveTwin, hold: Hold, facts: MigrationFacts, reader: ClusterReader
    ) -> None:
        match step:
            case Note(fields):
                self._note(hold, **fields)
            case MakePlan(outline):
                assert hold.status.migration
                stage = Stage(hold, hold.status.migration, facts, self._kube.now())
                self._note(hold, **after_planning(stage, read_plan(reader, stage, outline)).fields)
            case SaveRelease():
                if not facts.old or not facts.managed:
                    raise Refused("the release is gone")
                name, unsaved = self._snapshotter.take_noting_gaps(
                    facts.old, [facts.retiring or facts.managed], hold.spec.stakes.data, ()
                )
                self._note(hold, snapshot=name.id, unsaved=unsaved)
            case SaveTwin():
                assert hold.status.migration and facts.new and facts.managed
                saved = self._snapshotter.take(facts.new, [facts.managed])
                self._note(hold, migration=hold.status.migration.model_copy(update={"twin_snapshot": saved.id}))
            case _:
                assert_never(step)

    def _note(self, seen: Hold, **fields: object) -> None:
        """The steps before this one may have written to the Hold, so it is read again."""
        hold, now = self._holds.get(seen.id), self._kube.now()
        if not hold or (hold.spec.round, hold.status.migration) != (seen.spec.round, seen.status.migration):
            raise Conflict(409, f"another replica has moved Hold {seen.id} on")
        after = hold.model_copy(update={"stored_status": hold.status.model_copy(update={"blocked": None} | fields)})
        status = after.status.model_copy(update={"state": after.state(now), "conditions": conditions_of(after, now)})
        if status != hold.status:
            self._holds.set_status(hold, status)
        if status.migration and status.migration != hold.status.migration:
            log.info("remediate: the migration of Hold %s is %s", hold.id, status.migration.phase)
