"""How the release that is there now relates to the one in the snapshot, and what that means for Helm's history."""

from collections.abc import Sequence

from helmhold.model.base import Json, labels_of, lazy
from helmhold.model.history import history_in
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.names import FIELD_MANAGER
from helmhold.model.patches import merged
from helmhold.model.record import RecordHead, Status, UnreadableRecord, decode_record, record_body, with_status
from helmhold.model.record.body import with_body
from helmhold.snapshots.snapshot import Snapshot
from helmhold.undo.losses import Loss
from helmhold.undo.objects import manifest_objects
from helmhold.undo.stopping import possibly_applied
from helmhold.writing.records import RestorePlan, plan_restore

_ROLLED_BACK = "Rolled back by helmhold undo"


class Standing:
    def __init__(self, snapshot: Snapshot | None, live_records: Sequence[Json], loss: Loss) -> None:
        self._snapshot, self._live_records, self._loss = snapshot, live_records, loss
        self._saved_records = snapshot.records if snapshot else []
        self._saved = history_in(self._saved_records) if self._saved_records else None
        self._current = history_in(live_records) if live_records else None
        self._restore = plan_restore(self._saved_records, live_records) if self._saved else RestorePlan()

    @property
    def is_gone(self) -> bool:
        return not self._current or not self._current.installed

    @property
    def is_reinstalled(self) -> bool:
        return bool(self._restore.remove)

    @lazy
    def has_moved_on(self) -> bool:
        """The release is the one that the snapshot is of, and has been upgraded since."""
        saved, current = self._saved, self._current
        if not saved or not current or self.is_gone or current.being_removed or self.is_reinstalled:
            return False
        if self._loss.swap:
            # An upgrade that failed may have changed any object.
            return current.newest.revision > saved.newest.revision
        return current.running.revision > saved.running.revision

    @lazy
    def rolls_back(self) -> bool:
        """Only the upgrade that caused the loss is taken back, and only if none has followed it."""
        if self._loss.swap:
            return self.has_moved_on and not self._has_been_swapped()
        if not (self.has_moved_on and self._loss.may_be_an_upgrade and self._saved and self._current):
            return False
        earlier = self._current.last_good_before(self._current.running.revision)
        return earlier is not None and earlier.revision == self._saved.running.revision

    def _has_been_swapped(self) -> bool:
        newest, saved = record_body(possibly_applied(self._live_records)[-1]), record_body(self._saved_running)
        info = newest["info"]
        is_ours = (info.get("description"), info.get("status")) == (self._loss.swap_description, Status.DEPLOYED)
        return is_ours and all(newest.get(part) == saved.get(part) for part in ("manifest", "config", "chart"))

    @property
    def _saved_running(self) -> Json:
        return running_record(self._saved_records)

    @lazy
    def newer_manifest(self) -> dict[tuple[Kind, str], Json]:
        """The manifest that the live objects have, where they are to go back to the snapshot's."""
        return {key: body for manifest in self.newer_manifests for key, body in manifest.items()}

    @lazy
    def newer_manifests(self) -> list[dict[tuple[Kind, str], Json]]:
        if not self._snapshot or not (self.is_reinstalled or self.rolls_back):
            return []
        applied = possibly_applied(self._live_records) if self._loss.swap else [running_record(self._live_records)]
        try:
            manifests = [manifest_objects(self._snapshot.release.name, decode_record(each)) for each in applied]
        except UnreadableRecord:
            return []
        return [{(Kind.of(body), ObjectKey.of(body).name): body for body in bodies} for bodies in manifests]

    @property
    def field_manager(self) -> str:
        """Under any other name, the next server-side apply of Helm 4 would conflict with us."""
        # Helm 4 writes its records as "Helm", and the release's objects as "helm".
        writer = self._saved.running.writer.lower() if self._saved else ""
        return writer if writer not in ("", FIELD_MANAGER) else "helm"

    @lazy
    def is_applied_server_side(self) -> bool:
        return record_body(running_record(self._live_records)).get("apply_method") == "ssa"

    @lazy
    def history_to_write(self) -> RestorePlan:
        if not self.has_moved_on or not self._current:
            return self._restore
        outdated = [each for each in self._live_records if labels_of(each).get("status") == Status.DEPLOYED]
        description = self._loss.swap_description or _ROLLED_BACK
        if self.rolls_back:
            created = [_as_revision(self._saved_running, self._current.newest.revision + 1, description)]
        else:
            # An undo that was killed between its two writes has left the earlier revision deployed too.
            created, outdated = [], [each for each in outdated if each is not running_record(self._live_records)]
        return RestorePlan(created, [with_status(each, Status.SUPERSEDED, _ROLLED_BACK) for each in outdated])


def running_record(records: Sequence[Json]) -> Json:
    by_uid = {head.uid: record for record in records if (head := RecordHead.of(record))}
    return by_uid[history_in(records).running.uid]


def _as_revision(record: Json, revision: int, description: str) -> Json:
    """The record that `helm rollback` would write."""
    labels = labels_of(record) | {"version": str(revision)}
    metadata = {"name": f"sh.helm.release.v1.{labels['name']}.v{revision}", "labels": labels}
    renumbered = merged(with_body(record, record_body(record) | {"version": revision}), {"metadata": metadata})
    return with_status(renumbered, Status.DEPLOYED, description)
