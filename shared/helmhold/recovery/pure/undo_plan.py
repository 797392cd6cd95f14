"""What is left to do for an undo, judged from the cluster alone. After a kill, the next plan is the rest."""

from collections.abc import Sequence

from helmhold.managers import MANAGERS
from helmhold.model.base import Json, annotations_of, dig, is_terminating, labels_of, lazy
from helmhold.model.history import history_in
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, SECRET, VOLUME, Kind, ObjectKey
from helmhold.model.names import FIELD_MANAGER, RESTORING
from helmhold.model.patches import merge_patch_between, merged
from helmhold.model.record import RecordHead, Status, UnreadableRecord, decode_record, record_body, with_status
from helmhold.model.record.body import with_body
from helmhold.recovery.pure.restoring import RestorePlan, as_new, plan_restore
from helmhold.recovery.pure.undo_gaps import UndoFacts, cautions, gaps
from helmhold.recovery.pure.undo_objects import Wanted, manifest_objects, pause_for_good, paused_manager
from helmhold.recovery.pure.undo_steps import (
    AwaitAvailable,
    Change,
    ConfirmBound,
    Create,
    Displace,
    Reattach,
    UndoPlan,
    UndoStep,
    WriteHistory,
)
from helmhold.releases.pure.volumes import own_reclaim_policy, reclaim_policy

_ROLLED_BACK = "Rolled back by helmhold undo"


def running_record(records: Sequence[Json]) -> Json:
    heads = {head.uid: record for record in records if (head := RecordHead.of(record))}
    return heads[history_in(records).running.uid]


def plan_undo(facts: UndoFacts) -> UndoPlan:
    return _Planner(facts).plan


class _Planner:
    def __init__(self, facts: UndoFacts) -> None:
        self.plan = UndoPlan()
        self._facts, self._live, snapshot = facts, facts.live, facts.snapshot
        self._saved_volumes = {ObjectKey.of(each).name: each for each in (snapshot.volumes if snapshot else ())}
        records = snapshot.records if snapshot else None
        self._restore = plan_restore(records, facts.live_records) if records else RestorePlan()
        self._saved = history_in(records) if records else None
        self._current = history_in(facts.live_records) if facts.live_records else None
        self._is_reinstalled = bool(self._restore.remove)
        if self._is_reinstalled and snapshot:
            self.plan.conflicts.append(f"release {snapshot.release} has been installed again")
        # The manifest that the live objects have, where they are to go back to the snapshot's.
        self._newer = self._newer_manifest() if self._is_reinstalled or self._rolls_back else {}

        wanted = [each for each in facts.wanted if self._is_still_wanted(each)]
        claims = [each for each in wanted if each.key.group_kind == CLAIM]
        self.plan.terminating = [each.key for each in wanted if is_terminating(self._live.get(each.key, {}))]
        reserving, bound = self._volumes(claims)
        creating = [step for each in wanted for step in self._object(each)]
        if self._newer:
            dropped = self._newer.keys() - {_listed_key(each) for each in wanted}
            self.plan.notes += [
                f"{kind.kind} {name} is only in the newer release, and stays." for kind, name in sorted(dropped)
            ]
        reattaching = [
            Reattach(f"give {each.key} its owners and field managers", each.saved)
            for each in reversed(wanted)
            if each.saved
            and each.key not in self._unbound
            and (RESTORING in annotations_of(self._live.get(each.key, {})) or self._is_created(each, creating))
        ]
        work = [*reserving, *creating, *reattaching, *self._history_steps()]
        self.plan.steps = [*self._pauses(bool(work)), *work, *self._missing_managers(), *bound]
        self.plan.lost += gaps(facts)
        self.plan.notes += cautions(facts)

    def _is_created(self, wanted: Wanted, steps: Sequence[UndoStep]) -> bool:
        return any(isinstance(step, Create) and step.body is wanted.body for step in steps)

    @lazy
    def _has_moved_on(self) -> bool:
        """The release is the one that the snapshot is of, and has been upgraded since."""
        saved, current = self._saved, self._current
        is_running = current and current.installed and not current.being_removed and not self._is_reinstalled
        return bool(saved and current and is_running and current.running.revision > saved.running.revision)

    @lazy
    def _rolls_back(self) -> bool:
        """Only the upgrade that caused the loss is taken back, and only if none has followed it."""
        if not (self._has_moved_on and self._facts.loss.may_be_an_upgrade and self._saved and self._current):
            return False
        earlier = self._current.last_good_before(self._current.running.revision)
        return earlier is not None and earlier.revision == self._saved.running.revision

    def _is_still_wanted(self, wanted: Wanted) -> bool:
        """A release that has moved on gets only its data back, because later upgrades may have dropped the rest."""
        if not self._has_moved_on or self._rolls_back:
            return True
        is_its_secret = wanted.is_listed and wanted.key.group_kind == SECRET
        return bool(wanted.saved) and (not is_its_secret or self._was_made_again(wanted))

    def _was_made_again(self, secret: Wanted) -> bool:
        """A Secret that was only edited has had its password rotated, and the data knows the new one."""
        live = self._live.get(secret.key)
        return live is not None and live["metadata"]["uid"] != dig(secret.saved, "metadata", "uid")

    def _newer_manifest(self) -> dict[tuple[Kind, str], Json]:
        assert self._facts.snapshot
        try:
            record = decode_record(running_record(self._facts.live_records))
        except UnreadableRecord:
            return {}
        bodies = manifest_objects(self._facts.snapshot.release.name, record)
        return {(Kind.of(body), ObjectKey.of(body).name): body for body in bodies}

    def _volumes(self, claims: Sequence[Wanted]) -> tuple[list[UndoStep], list[UndoStep]]:
        """The steps that reserve each claim's old volume for it, and those that confirm the binding at the end."""
        reserving, displacing, confirming = list[UndoStep](), list[UndoStep](), list[UndoStep]()
        self._unbound: set[ObjectKey] = set()
        self._displaced: set[ObjectKey] = set()
        for claim in claims:
            live, name = self._live.get(claim.key), dig(claim.saved, "spec", "volumeName")
            volume = self._live.get(ObjectKey.at(VOLUME, name or ""))
            if not name:
                self._note_unknown_volume(claim, live)
                continue
            is_bound = dig(live, "spec", "volumeName") == name and dig(volume, "spec", "claimRef", "uid") == dig(
                live, "metadata", "uid"
            )
            if not is_bound and (why := self._why_lost(claim, name, volume)):
                self._unbound.add(claim.key)
                self.plan.lost.append(f"The data of {claim.key}: {why}.")
                continue
            if not is_bound:
                reserving += self._reserve(claim.key, name, volume)
            if live and dig(live, "spec", "volumeName") not in (None, "", name):
                self._displaced.add(claim.key)
                self.plan.conflicts.append(f"{claim.key} exists again, on another volume")
                displacing.append(
                    Displace(f"delete the newer {claim.key} and the Pods that use it, keeping its volume", live)
                )
            if not is_bound or KeptVolume.of(volume or {}):
                confirming.append(ConfirmBound(f"check that {claim.key} is bound to volume {name}", claim.key, name))
        names = tuple(step.volume for step in confirming if isinstance(step, ConfirmBound))
        waiting = [AwaitAvailable("wait until Kubernetes offers the volumes", names)] if reserving else []
        return [*reserving, *waiting, *displacing], confirming

    def _note_unknown_volume(self, claim: Wanted, live: Json | None) -> None:
        if not claim.saved and not live:
            self._unbound.add(claim.key)
            self.plan.lost.append(f"The data of {claim.key}: no volume was kept, and the snapshot does not name one.")

    def _why_lost(self, claim: Wanted, name: str, volume: Json | None) -> str | None:
        if not volume:
            return None if self._disk_outlives_its_object(name) else f"its volume {name} has been wiped"
        reference = dig(volume, "spec", "claimRef") or {"namespace": claim.key.namespace, "name": claim.key.name}
        if (reference.get("namespace"), reference.get("name")) != (claim.key.namespace, claim.key.name):
            return f"its volume {name} now belongs to claim {reference.get('namespace')}/{reference.get('name')}"
        if reference.get("uid") and reclaim_policy(volume) != "Retain":
            return f"Kubernetes is wiping its volume {name}"
        return None

    def _disk_outlives_its_object(self, name: str) -> bool:
        """Deleting a PersistentVolume under Retain, whether its owner's or ours, leaves the disk."""
        if name not in self._saved_volumes:
            return False
        hold, key = self._facts.loss.hold, ObjectKey.at(VOLUME, name)
        was_deleted_too = (
            hold and hold.status.keep_seconds and any(each.key == key for each in hold.spec.all_stakes.data)
        )
        return bool(was_deleted_too) or own_reclaim_policy(self._saved_volumes[name]) == "Retain"

    def _reserve(self, claim: ObjectKey, name: str, volume: Json | None) -> list[UndoStep]:
        """A claimRef with no UID binds the volume to the next claim of that name."""
        reference = {"namespace": claim.namespace, "name": claim.name}
        if not volume:
            body = as_new(self._saved_volumes[name])
            self.plan.notes.append(f"Volume {name} is made again from its saved spec. helmhold cannot see its disk.")
            return [
                Create(f"create volume {name} for {claim}", body | {"spec": body["spec"] | {"claimRef": reference}})
            ]
        if dig(volume, "spec", "claimRef") and not dig(volume, "spec", "claimRef", "uid"):
            return []
        patch: Json = {"spec": {"claimRef": reference | {"uid": None, "resourceVersion": None}}}
        if kept := KeptVolume.of(volume):
            patch |= kept.annotating(undoing_since=self._facts.now, ending=None)
        return [Change(f"reserve volume {name} for {claim}", ObjectKey.of(volume), patch)]

    def _object(self, wanted: Wanted) -> list[UndoStep]:
        key, live = wanted.key, self._live.get(wanted.key)
        is_a_saved_volume = key.group_kind == VOLUME and key.name in self._saved_volumes
        if key in self._unbound or is_a_saved_volume:
            return []
        if not live or key in self._displaced:
            return [Create(f"create {_named(wanted)}", wanted.body, None if wanted.saved else self._field_manager)]
        if (
            wanted.saved
            and key.group_kind == SECRET
            and (self._needs_old_values(wanted) or self._was_made_again(wanted))
        ):
            patch = merge_patch_between(live.get("data") or {}, wanted.saved.get("data") or {})
            if patch and not self._needs_old_values(wanted):
                self.plan.conflicts.append(f"{key} exists again, with other values")
            return [Change(f"put the old values back into {key}", key, {"data": patch})] if patch else []
        newer = self._newer.get(_listed_key(wanted))
        if wanted.saved or not newer or not (patch := merge_patch_between(newer, wanted.body)):
            return []
        text = f"put {_named(wanted)} back as it was"
        return [
            Create(text, wanted.body, self._field_manager) if self._is_applied_server_side else Change(text, key, patch)
        ]

    def _needs_old_values(self, secret: Wanted) -> bool:
        """A reinstall generates new passwords, and the old data opens only with the old ones."""
        return self._is_reinstalled or (bool(self._newer) and secret.is_listed)

    @lazy
    def _field_manager(self) -> str:
        """Under any other name, the next server-side apply of Helm 4 would conflict with us."""
        # Helm 4 writes its records as "Helm", and the release's objects as "helm".
        writer = self._saved.running.writer.lower() if self._saved else ""
        return writer if writer not in ("", FIELD_MANAGER) else "helm"

    @lazy
    def _is_applied_server_side(self) -> bool:
        return record_body(running_record(self._facts.live_records)).get("apply_method") == "ssa"

    def _history_steps(self) -> list[UndoStep]:
        snapshot, current, records = self._facts.snapshot, self._current, self._facts.live_records
        if not snapshot:
            return []
        if not self._has_moved_on or not current:
            changes = not self._restore.changes_nothing
            return [WriteHistory(f"restore the Helm history of {snapshot.release}", self._restore)] if changes else []
        deployed = [each for each in records if labels_of(each).get("status") == Status.DEPLOYED]
        created = (
            [_as_revision(running_record(snapshot.records), current.newest.revision + 1)] if self._rolls_back else []
        )
        # An undo that was killed between its two writes has left the earlier revision deployed too.
        outdated = deployed if created else [each for each in deployed if each is not running_record(records)]
        plan = RestorePlan(created, [with_status(each, Status.SUPERSEDED, _ROLLED_BACK) for each in outdated])
        return [] if plan.changes_nothing else [WriteHistory(f"record the rollback of {snapshot.release}", plan)]

    def _managers(self) -> list[tuple[Json, Json | None]]:
        saved = self._facts.snapshot.managers if self._facts.snapshot else ()
        return [(obj, self._live.get(ObjectKey.of(obj))) for obj in saved if Kind.of(obj) in MANAGERS]

    def _pauses(self, has_work: bool) -> list[UndoStep]:
        """A manager that caused the loss would cause it again. One that had no part in it is left running."""
        is_involved = has_work and (not self._current or bool(self._newer) or not self._current.installed)
        steps: list[UndoStep] = []
        for saved, live in self._managers():
            manager, key = MANAGERS[Kind.of(saved)], ObjectKey.of(saved)
            if live and is_terminating(live):
                self.plan.terminating.append(key)
            elif live and is_involved and (not manager.is_paused(live) or manager.is_paused_by_us(live)):
                steps.append(Change(f"pause {key}", key, pause_for_good(manager, live)))
            if not live or is_involved:
                lift = manager.lift_command(live or saved)
                self.plan.notes.append(
                    f"{key} is left {manager.paused_word}. Correct its source first, and then: {lift}"
                )
        return steps

    def _missing_managers(self) -> list[UndoStep]:
        missing = (saved for saved, live in self._managers() if not live and not self._has_moved_on)
        return [Create(f"create {ObjectKey.of(saved)}, paused", paused_manager(saved)) for saved in missing]


def _listed_key(wanted: Wanted) -> tuple[Kind, str]:
    return wanted.key.group_kind, wanted.key.name


def _named(wanted: Wanted) -> str:
    """A manifest gives even a cluster-scoped object a namespace, so only a saved object's is shown."""
    return str(wanted.key) if wanted.saved else f"{wanted.key.kind} {wanted.key.name}"


def _as_revision(record: Json, revision: int) -> Json:
    """The record that `helm rollback` would write."""
    labels = labels_of(record) | {"version": str(revision)}
    metadata = {"name": f"sh.helm.release.v1.{labels['name']}.v{revision}", "labels": labels}
    renumbered = merged(with_body(record, record_body(record) | {"version": revision}), {"metadata": metadata})
    return with_status(renumbered, Status.DEPLOYED, _ROLLED_BACK)
