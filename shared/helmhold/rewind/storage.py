"""The cluster's rewind points, and the volumes that can have one."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.kubernetes.errors import NotFound
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.keys import CLAIM, VOLUME, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT, Kind, ObjectKey
from helmhold.model.names import KEPT, REWIND_POINT
from helmhold.model.stakes import Tie
from helmhold.releases.contents import Contents
from helmhold.releases.data import release_data
from helmhold.releases.fates import Removal
from helmhold.releases.reader import ClusterReader
from helmhold.rewind.points import ClassChoice, Cut, Point, class_for, points_in, rewinds_under_way, to_be_freed, usable
from helmhold.volumes.disks import is_bound

log = logging.getLogger(__name__)

SNAPSHOT_CLASS = Kind(VOLUME_SNAPSHOT.group, "VolumeSnapshotClass")

# Without it, the CSI sidecar leaves a deleted content waiting for a VolumeSnapshot that has long gone.
_BEING_DELETED = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"


@dataclass(frozen=True)
class Candidate:
    """A bound claim of a release, and whether it can have a snapshot."""

    claim: Json = field(repr=False)
    volume: Json = field(repr=False)
    choice: ClassChoice


def snapshot_classes(reader: ClusterReader) -> list[Json]:
    """Roles that were written by hand may not allow this, and then nothing is to wait for a snapshot."""
    with contextlib.suppress(Forbidden):
        return reader.all_of(SNAPSHOT_CLASS)
    return []


def candidates(reader: ClusterReader, contents: Contents) -> Iterator[Candidate]:
    for piece in release_data(reader, contents, Removal(lambda _: False)):
        if piece.key.group_kind == CLAIM and piece.tie != Tie.SERVED and not piece.group:
            volume = reader.get(ObjectKey.at(VOLUME, dig(piece.obj, "spec", "volumeName") or ""))
            if volume and is_bound(piece.obj, volume):
                yield Candidate(piece.obj, volume, class_for(volume, snapshot_classes(reader)))


class RewindPoints:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def all(self) -> list[Point]:
        """Whatever takes up storage and is not yet being freed."""
        return points_in(content for content in self._contents() if not is_terminating(content))

    def usable(self) -> list[Point]:
        """Oldest first."""
        points = points_in(self._contents())
        return usable(points, self._kube.now(), self.in_use()) if points else []

    def in_use(self) -> set[str]:
        """The ids of those that a rewind has yet to finish with."""
        return set(rewinds_under_way(self._kube.list(VOLUME, labels=KEPT)))

    def of_release(self, name: str, namespace: str) -> list[Point]:
        return [point for point in self.usable() if point.occasion.is_of(name, namespace)]

    def tidy(self) -> list[Point]:
        """Frees what is late, outdated or expired, and returns what stays. Without the rights, none was taken."""
        with contextlib.suppress(Forbidden):
            snapshots = self._kube.list(VOLUME_SNAPSHOT, labels=REWIND_POINT)
            contents, now = self._contents(), self._kube.now()
            in_use = self.in_use() if contents else set()
            for cut in to_be_freed(snapshots, contents, now, in_use):
                self._free(cut, contents)
            return usable(points_in(contents), now, in_use)
        return []

    def free(self, point: Point) -> None:
        for cut, content in point.cuts:
            self._free(cut, [content])

    def _contents(self) -> list[Json]:
        return self._kube.list(VOLUME_SNAPSHOT_CONTENT, labels=REWIND_POINT)

    def _free(self, cut: Cut, contents: Sequence[Json]) -> None:
        """The content goes last, because once its VolumeSnapshot has gone nothing else leads to the storage."""
        noted = [content for content in contents if (found := Cut.of(content)) and found.snapshot == cut.snapshot]
        snapshots = [each for each in [self._kube.get(cut.snapshot)] if each and Cut.of(each)]
        # The controller names a content after its VolumeSnapshot, and makes it before it says so in the status.
        names = (f"snapcontent-{each['metadata']['uid']}" for each in snapshots)
        made = filter(None, (self._kube.get(ObjectKey.at(VOLUME_SNAPSHOT_CONTENT, name)) for name in names))
        ours = {content["metadata"]["uid"]: content for content in (*noted, *made)}
        for uid, content in ours.items():
            metadata = {"uid": uid, "annotations": {_BEING_DELETED: "yes"}}
            with contextlib.suppress(NotFound):
                self._kube.patch(ObjectKey.of(content), {"metadata": metadata, "spec": {"deletionPolicy": "Delete"}})
        for obj in (*snapshots, *ours.values()):
            self._kube.delete(ObjectKey.of(obj), obj["metadata"]["uid"])
        log.info("freed the snapshot of %s from revision %d", cut.claim, cut.occasion.revision)
