"""One look at a migration under way, with the small steps that several of its phases take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from helmhold.managers.base import Managed
from helmhold.managers.roles import Migrating, Remembering
from helmhold.migrate.actions import MigrationFacts, MigrationStep, Note
from helmhold.migrate.stash import is_placeholder, stash_key, stashed_status
from helmhold.model.base import Json, labels_of
from helmhold.model.case import Release
from helmhold.model.hold import Hold
from helmhold.model.hold_status import Outcome, State
from helmhold.model.keys import HOLD, VOLUME, ObjectKey
from helmhold.model.migration import Destination, Migration, MigrationPlan, Phase
from helmhold.model.names import OUTLINE
from helmhold.model.patches import merge_patch_between
from helmhold.model.policy import KEEP_VOLUMES_FOR
from helmhold.volumes.life import Keeper
from helmhold.writing.steps import Await, Change, removing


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
    def is_blocking(self) -> bool:
        """Whether the placeholder keeps Helm from writing the new release's first record."""
        key = self.migration.blocker
        return key is not None and is_placeholder(self.hold, self.facts.live.get(key))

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
        if self.is_blocking and (starting := self.awaiting_start()):
            return starting
        if not managed or managed.paused:
            return []
        patch = managed.manager.pause.patch(managed.obj, spec.subject, spec.requester)
        return [Change(f"pause {managed.ref}", managed.obj, patch)]

    @property
    def _has_rendered(self) -> bool:
        return self.facts.outline is not None and self.facts.outline.request == self.migration.request

    def _signs_of_work(self) -> list[ObjectKey]:
        managed = self.facts.managed
        return managed.manager.signs_of_work(managed.obj) if managed and isinstance(managed.manager, Migrating) else []

    @property
    def _has_started(self) -> bool:
        has_rendered = self._has_rendered and self.migration.phase in (Phase.LEARNING, Phase.RESTORING)
        return has_rendered or bool(self.facts.new) or any(key in self.facts.live for key in self._signs_of_work())

    def noting_lift(self) -> list[MigrationStep]:
        """If somebody else pauses the manager just afterwards, only this shows that a Job may be on its way."""
        is_due = self._signs_of_work() and not self._has_started and not self.migration.awaits_start
        return [self.enter(self.migration.phase, awaits_start=True)] if is_due else []

    def noting_start(self) -> list[MigrationStep]:
        is_due = self.migration.awaits_start and self._has_started
        return [self.enter(self.migration.phase, awaits_start=None)] if is_due else []

    def awaiting_start(self) -> list[MigrationStep]:
        """Where a controller shows rest by removing its Job, a Job that it has yet to make looks the same.

        So once its pause is lifted, the manager counts as paused again only after the Job has been seen.
        """
        managed, signs = self.facts.managed, self._signs_of_work()
        if not managed or not signs or self._has_started or (managed.paused and not self.migration.awaits_start):
            return []
        # Nothing would stop Helm at any other target.
        if not (target := destination_of(managed)) or target.ref not in (self.to.ref, self.old.ref):
            return []
        if managed.paused:
            why = f"its controller may be about to create {signs[0]}, and has to be seen doing so"
            return self.lifting() or [Await(f"whoever paused {managed.ref} to lift that pause: {why}")]
        return [Await(f"the controller of {managed.ref} to create {signs[0]}, so that it can be stopped")]

    def lifting(self) -> list[MigrationStep]:
        managed = self.facts.managed
        if not managed or not managed.paused_by_us or self.facts.pause_keeper:
            return []
        return [Change(f"lift the pause of {managed.ref}", managed.obj, managed.manager.pause.lift_patch(managed.obj))]

    def settling(self) -> list[MigrationStep]:
        """Nothing once the manager is at rest. Until then it can still run Helm, and write its own status."""
        if pausing := self.pausing():
            return [*pausing, self.enter(self.migration.phase)]
        managed = self.facts.managed
        if not managed or not isinstance(managed.manager, Migrating):
            return []
        is_at_rest = managed.manager.is_at_rest(managed.obj, self.facts.live)
        return [] if is_at_rest else [Await(f"the controller of {managed.ref} to end its work and see the pause")]

    def status_as_saved(self) -> list[MigrationStep]:
        return self._setting_status(stashed_status(self.stash))

    def status_for_new_release(self, keeps_release: bool = False) -> list[MigrationStep]:
        managed, saved = self.facts.managed, stashed_status(self.stash)
        if not managed or saved is None or not isinstance(managed.manager, Remembering):
            return []
        return self._setting_status(managed.manager.status_for_migration(saved, keeps_release, managed.obj))

    def _setting_status(self, status: Json | None) -> list[MigrationStep]:
        managed = self.facts.managed
        if not managed or status is None or not isinstance(managed.manager, Remembering):
            return []
        patch = merge_patch_between(
            managed.obj.get("status") or {}, managed.manager.status_to_write(status, managed.obj)
        )
        return [Change(f"set the status of {managed.ref}", managed.obj, {"status": patch}, "status")] if patch else []

    def unblocking(self) -> list[MigrationStep]:
        key = self.migration.blocker
        return self.discarding([key]) if key and self.is_blocking else []

    def discarding(self, keys: Iterable[ObjectKey]) -> list[MigrationStep]:
        return [*removing(self.facts.live[key] for key in keys if key in self.facts.live)]

    def labelling(self, labels: Mapping[str, str | None]) -> list[MigrationStep]:
        """The gate looks only at Holds with our labels, so that other requests cost it one small read at most."""
        obj = self.facts.live.get(ObjectKey.at(HOLD, self.hold.id))
        if not obj or all(labels_of(obj).get(name) == value for name, value in labels.items()):
            return []
        metadata = {"labels": dict(labels), "annotations": {OUTLINE: None}}
        return [Change(f"label Hold {self.hold.id}", obj, {"metadata": metadata})]

    def volume(self, name: str | None) -> Json:
        return self.facts.live.get(ObjectKey.at(VOLUME, name or ""), {})

    def keeper(self, displaced: bool = False) -> Keeper:
        """A displaced volume is the failed new release's, and no part of what `undo` brings back."""
        spec = self.hold.spec
        # Even with keepVolumesFor: 0s, the volumes of a migration that has failed must be there for `undo`.
        duration = timedelta(seconds=self.hold.status.keep_seconds or 0) or KEEP_VOLUMES_FOR
        by = spec.decision.by if spec.decision else spec.requester
        return Keeper(duration, by, spec.release, self.hold.id, displaced, spec.quorums or (), is_moving=not displaced)

    def awaiting_end_of(self, keys: Iterable[ObjectKey]) -> list[MigrationStep]:
        return [Await(f"{key} to go") for key in keys if key in self.facts.live]


def destination_of(managed: Managed) -> Destination | None:
    return managed.manager.destination(managed.obj) if isinstance(managed.manager, Migrating) else None
