"""From a request for a rewind to its plan. Any other request is an undo's."""

import contextlib
from collections.abc import Iterator, Sequence

from helmhold.model.base import Json
from helmhold.model.errors import Refused
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, SECRET, STATEFUL_SET, Kind, ObjectKey
from helmhold.model.manifest import ClaimPolicy, ManifestObject
from helmhold.model.record import RecordHead, UnreadableRecord, decode_record
from helmhold.model.text import listed
from helmhold.model.undoing import UndoRequest
from helmhold.releases.reader import ClusterReader
from helmhold.rewind.gather import Rewind
from helmhold.rewind.objections import (
    cautions,
    chosen_point,
    hook_jobs,
    is_of_another_install,
    objections,
    why_hooks_go_on,
    why_not_the_last_upgrade,
    why_operated,
    why_others_would_go,
)
from helmhold.rewind.points import Point, RewindOccasion
from helmhold.rewind.storage import RewindPoints, candidates
from helmhold.snapshots.snapshot import Snapshot, SnapshotName
from helmhold.undo.gather import Undo
from helmhold.undo.losses import Loss, Swap
from helmhold.undo.search import UndoSearch
from helmhold.undo.standing import Standing, running_record
from helmhold.writing.executor import Executor


class RewindSearch(UndoSearch):
    def undos(self, request: UndoRequest) -> list[Undo]:
        if not request.rewind:
            return super().undos(request)
        reader = ClusterReader(self._cluster)
        points = RewindPoints(reader.kube).of_release(request.name, request.namespace or "")
        point = chosen_point(points, request.revision, str(request))
        history = reader.history(point.occasion.release)
        rewind = self._rewind(point, [each.obj for each in reader.state(history).managers] if history else None)
        others, records = _other_claims(reader, point, history), reader.records.raw(point.occasion.release)
        assert rewind.snapshot
        if not rewind.is_under_way:
            found = [*_objections(reader, point, history, records), *why_others_would_go(others)]
            if history and request.revision is None:
                # Helm may have pruned the record that was running then.
                then = decode_record(running_record(rewind.snapshot.records))
                later = (reader.record(head) for head in history.heads if head.revision > point.occasion.revision)
                found += filter(None, [why_not_the_last_upgrade(point, [then, *later])])
            if found:
                raise Refused(f"{request} cannot be rewound, and nothing was changed: {listed(found, 3)}")
        rewind.notes += cautions(point, points, others, Standing(rewind.snapshot, records, rewind.loss).has_moved_on)
        return [rewind]

    def _rewind(self, point: Point, managers: list[Json] | None) -> Rewind:
        """`managers` are those of an installed release, which need not be the ones that it had at the point."""
        occasion = point.occasion
        name, snapshot = self._snapshot_before(occasion)
        restored = {cut.claim for cut, _ in point.cuts}
        # Any other claim stays on the volume that it has now.
        objects = [obj for obj in snapshot.objects if Kind.of(obj) != CLAIM or ObjectKey.of(obj) in restored]
        loss = Loss(occasion.at, name, is_chosen=True, swap=Swap.REWIND)
        changes = {"objects": objects, "managers": snapshot.managers if managers is None else managers}
        rewind = Rewind(self._cluster, loss, snapshot.model_copy(update=changes), point)
        rewind.add_objects(self._secrets.as_they_were(occasion.at, [obj for obj in objects if Kind.of(obj) == SECRET]))
        rewind.source = f"{occasion.namespace}/{occasion.release.name} as it was at {occasion.when}"
        rewind.source += f", on revision {occasion.running} and before its {occasion.before}"
        return rewind

    def _snapshot_before(self, occasion: RewindOccasion) -> tuple[SnapshotName, Snapshot]:
        names = self._snapshots.names(self._cluster.name, occasion.release)
        of_revision = [name for name in names if name.revision == occasion.running and not name.is_set_aside]
        before = [name for name in of_revision if name.taken_at <= occasion.at]
        live = self._cluster.records.raw(occasion.release)
        # The snapshot of a revision is taken a moment after it was deployed, and a quick upgrade can overtake that.
        for name in (*before[-1:], *of_revision[len(before) :][:1]):
            snapshot = self._snapshots.read(name, self._identities())
            if not is_of_another_install(snapshot.records, occasion, live):
                return name, snapshot
        raise Refused(
            f"{self._snapshots.store.location} has no snapshot of revision {occasion.running} of {occasion.release}, "
            "which has the Secrets that open its data. Nothing was changed"
        )


def _objections(reader: ClusterReader, point: Point, history: History | None, records: Sequence[Json]) -> Iterator[str]:
    occasion, keys = point.occasion, [cut.claim for cut, _ in point.cuts]
    homes = {key.namespace for key in keys}
    yield from objections(history, reader.existing(keys), list(Executor(reader.kube).pods_in(homes).values()))
    sets = (obj for home in homes for obj in reader.all_of(STATEFUL_SET, home))
    yield from why_operated([obj for obj in sets if any(_uses(obj, key) for key in keys)])
    since = (each for each in records if (head := RecordHead.of(each)) and head.revision >= occasion.running)
    jobs: set[ObjectKey] = set()
    for record in since:
        with contextlib.suppress(UnreadableRecord):
            jobs.update(hook_jobs(record, occasion.namespace))
    yield from why_hooks_go_on(reader.existing(sorted(jobs, key=str)).values())


def _uses(stateful_set: Json, claim: ObjectKey) -> bool:
    key = ObjectKey.of(stateful_set)
    makes_it = ClaimPolicy.of(stateful_set).ordinal_of(claim.name, key.name) is not None
    return key.namespace == claim.namespace and (makes_it or claim.name in ManifestObject.of(stateful_set).mounts)


def _other_claims(reader: ClusterReader, point: Point, history: History | None) -> list[Json]:
    present = candidates(reader, reader.record(history.running)) if history else ()
    restored = {cut.claim for cut, _ in point.cuts}
    return [each.claim for each in present if ObjectKey.of(each.claim) not in restored]
