"""One look at a migration under way, with the small steps that several of its phases take."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from helmhold.guard.pure.migrating.actions import Discard, Edit, MigrationFacts, MigrationStep, Note
from helmhold.guard.pure.migrating.helpers import is_placeholder, stash_key, stashed_status
from helmhold.managers.base import Wait
from helmhold.model.base import Json, is_terminating
from helmhold.model.case import Release
from helmhold.model.hold import Hold, Outcome, State
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Destination, Migration, MigrationPlan, Phase
from helmhold.model.patches import merge_patch_between

# A pause does not stop a reconcile that has begun, and that one writes the manager's status as it ends.
_RECONCILE_ENDS_WITHIN = timedelta(seconds=3)


@dataclass(frozen=True)
class Stage:
    hold: Hold
    migration: Migration
    facts: MigrationFacts
    now: datetime

    @property
    def old(self) -> Release:
        assert self.hold.spec.release
        return self.hold.spec.release

    @property
    def to(self) -> Destination:
        assert self.migration.to
        return self.migration.to

    @property
    def plan(self) -> MigrationPlan:
        assert self.migration.plan
        return self.migration.plan

    @property
    def stash(self) -> Json | None:
        return self.facts.live.get(stash_key(self.hold))

    @property
    def is_called_off(self) -> bool:
        return not self.migration.is_dry_run and self.hold.migration_request != self.migration.request

    def enter(self, phase: Phase, **changes: object) -> Note:
        return Note({"migration": self.migration.model_copy(update={"phase": phase, "since": self.now} | changes)})

    def end(self, state: State, reason: str) -> Note:
        ending = Outcome(state=state, at=self.now, reason=reason)
        return Note(self.enter(Phase.IDLE).fields | {"outcome": ending})

    def pausing(self) -> list[MigrationStep]:
        managed, spec = self.facts.managed, self.hold.spec
        if not managed or managed.paused:
            return []
        return [Edit(managed.ref.key, managed.manager.pause_patch(managed.obj, spec.subject, spec.requester))]

    def lifting(self) -> list[MigrationStep]:
        managed = self.facts.managed
        if not managed or not managed.paused_by_us or self.facts.pause_keeper:
            return []
        return [Edit(managed.ref.key, managed.manager.lift_patch(managed.obj))]

    def settling(self) -> list[MigrationStep]:
        """Nothing once the manager has been paused for long enough."""
        if pausing := self.pausing():
            return [*pausing, self.enter(self.migration.phase)]
        is_recent = self.now - self.migration.since < _RECONCILE_ENDS_WITHIN
        return [Wait("waiting for the manager to come to rest")] if is_recent else []

    def status_as_saved(self) -> list[MigrationStep]:
        return self._setting_status(stashed_status(self.stash))

    def status_for_new_release(self, keeps_release: bool = False) -> list[MigrationStep]:
        managed, saved = self.facts.managed, stashed_status(self.stash)
        if not managed or saved is None:
            return []
        return self._setting_status(managed.manager.status_for_migration(saved, keeps_release, managed.obj))

    def _setting_status(self, status: Json | None) -> list[MigrationStep]:
        managed = self.facts.managed
        if not managed or status is None or not managed.manager.remembers_in_status:
            return []
        patch = merge_patch_between(managed.obj.get("status") or {}, status)
        return [Edit(managed.ref.key, {"status": patch}, "status")] if patch else []

    def unblocking(self) -> list[MigrationStep]:
        key = self.migration.blocker
        return self.discarding([key]) if key and is_placeholder(self.hold, self.facts.live.get(key)) else []

    def discarding(self, keys: Iterable[ObjectKey]) -> list[MigrationStep]:
        found = ((key, self.facts.live.get(key)) for key in keys)
        return [Discard(key, obj["metadata"]["uid"]) for key, obj in found if obj and not is_terminating(obj)]

    def awaiting_end_of(self, keys: Iterable[ObjectKey]) -> list[MigrationStep]:
        return [Wait(f"waiting for {key} to go") for key in keys if key in self.facts.live]
