"""A rewind point: one CSI snapshot for each of a release's volumes, all cut before Helm's first hook.

The gate notes each snapshot on its VolumeSnapshot when it asks for it. It copies the note to the VolumeSnapshotContent
only once it has seen that every cut came in time. So the contents alone say what can be rewound, and they have no
namespace to be deleted with.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, Self

from pydantic import AwareDatetime, ValidationError

from helmhold.model.base import Json, Model, annotations_of, dig, digest, is_terminating
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import VOLUME_SNAPSHOT, ObjectKey, ReleaseRef
from helmhold.model.names import RESTORED_BY, REWIND_POINT
from helmhold.model.text import quantity_bytes, span_of

SNAPSHOT_API = f"{VOLUME_SNAPSHOT.group}/v1"

# The names of the temporary claims that snapshots are restored into begin with this.
STAGING = "helmhold-rewind-"

_IS_DEFAULT_CLASS = "snapshot.storage.kubernetes.io/is-default-class"
_POINTS_PER_RELEASE = 2
# After this, a snapshot that has not become part of a point is freed. A removal may be tried again until then.
_WAITS_TO_BE_USED = {"upgrade": timedelta(minutes=1), "removal": timedelta(minutes=10)}


class RewindOccasion(Model):
    """What was about to happen to which release."""

    id: str
    before: Literal["upgrade", "removal"]
    release: ReleaseRef
    namespace: str
    # The newest revision at the time, and its record's UID. After a failed upgrade, an earlier one was running.
    revision: int
    record: str
    running: int
    at: AwareDatetime
    seconds: int
    # How many volumes get a snapshot.
    volumes: int
    # The policy named approvers. The labels that chose its rule may since have gone with the release.
    has_approvers: bool = False

    @property
    def until(self) -> datetime:
        return self.at + span_of(self.seconds)

    @property
    def when(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M:%S} UTC"

    def is_of(self, name: str, namespace: str) -> bool:
        return self.release.name == name and namespace in (self.release.home, self.namespace)


class Cut(Model):
    """The snapshot of one claim."""

    format: Literal[1] = 1
    occasion: RewindOccasion
    claim: ObjectKey
    size: str
    # The storage class, the access modes and whatever else a claim like it has to ask for.
    spec: Json
    node: str | None = None

    @property
    def snapshot(self) -> ObjectKey:
        name = f"helmhold-{digest(self.occasion.id, str(self.claim))}"
        return ObjectKey.at(VOLUME_SNAPSHOT, name, self.claim.namespace)

    @classmethod
    def of(cls, obj: Json) -> Self | None:
        """From a VolumeSnapshot or a content of ours. A backup tool's copy has the note too, but another source."""
        try:
            cut = cls.model_validate_json(annotations_of(obj).get(REWIND_POINT, ""))
        except ValidationError:
            return None
        named = dig(obj, "spec", "volumeSnapshotRef") or obj["metadata"]
        is_its_name = (named.get("namespace"), named.get("name")) == (cut.snapshot.namespace, cut.snapshot.name)
        was_cut = {"persistentVolumeClaimName", "volumeHandle"} & (dig(obj, "spec", "source") or {}).keys()
        return cut if is_its_name and was_cut else None

    def noting(self) -> Json:
        return {"labels": {REWIND_POINT: self.occasion.id}, "annotations": {REWIND_POINT: json.dumps(self.to_json())}}

    def request(self, snapshot_class: str) -> Json:
        return {
            "apiVersion": SNAPSHOT_API,
            "kind": VOLUME_SNAPSHOT.kind,
            "metadata": {"name": self.snapshot.name, "namespace": self.snapshot.namespace} | self.noting(),
            "spec": {
                "volumeSnapshotClassName": snapshot_class,
                "source": {"persistentVolumeClaimName": self.claim.name},
            },
        }


@dataclass(frozen=True)
class Point:
    occasion: RewindOccasion
    # Each with its VolumeSnapshotContent.
    cuts: Sequence[tuple[Cut, Json]] = field(repr=False)

    @property
    def is_whole(self) -> bool:
        """The hooks of one removal can each find another number of claims."""
        present = sum(not is_terminating(content) for _, content in self.cuts)
        return present >= max(cut.occasion.volumes for cut, _ in self.cuts)

    @property
    def size(self) -> float:
        """That of the volumes. Most storage systems charge a snapshot for less."""
        return sum(quantity_bytes(cut.size) for cut, _ in self.cuts)


def points_in(contents: Iterable[Json]) -> list[Point]:
    """Oldest first, and also those that are not whole."""
    found: dict[str, list[tuple[Cut, Json]]] = defaultdict(list)
    for content in contents:
        if cut := Cut.of(content):
            found[cut.occasion.id].append((cut, content))
    points = (Point(cuts[0][0].occasion, sorted(cuts, key=lambda pair: str(pair[0].claim))) for cuts in found.values())
    return sorted(points, key=lambda point: point.occasion.at)


def rewinds_under_way(volumes: Iterable[Json]) -> dict[str, str]:
    """The id of each rewind that has reserved its volumes and has not finished, by the id of its point."""
    # One that has been in use keeps its mark, and `undo` may reserve it. Its note then names the real claim.
    notes = ((KeptVolume.of(volume), volume) for volume in volumes)
    reserved = (each for kept, each in notes if kept and kept.undoing_since and kept.claim.name.startswith(STAGING))
    marks = (annotations_of(volume).get(RESTORED_BY, "").partition("/") for volume in reserved)
    return {point: attempt for point, _, attempt in marks if point}


def usable(points: Sequence[Point], now: datetime, in_use: Collection[str] = ()) -> list[Point]:
    """Of each release, the last two whose time is not up. A rewind that has begun needs its point to finish."""
    by_release: dict[ReleaseRef, list[Point]] = defaultdict(list)
    for point in points:
        if point.is_whole and now < point.occasion.until:
            by_release[point.occasion.release].append(point)
    last = (point for each in by_release.values() for point in _without_repeats(each)[-_POINTS_PER_RELEASE:])
    staying = {*in_use, *(point.occasion.id for point in last)}
    return [point for point in points if point.occasion.id in staying]


def _without_repeats(points: Sequence[Point]) -> list[Point]:
    """Of those at one record, the first and the last.

    Either no attempt ran, and the last has the newest data, or one did, and only the first has it unharmed. Helm's
    history cannot tell: people delete the record of a stuck upgrade, and an uninstall writes none.
    """
    last = {point.occasion.record: point.occasion.id for point in points}
    first = {point.occasion.record: point.occasion.id for point in reversed(points)}
    return [point for point in points if point.occasion.id in (*first.values(), *last.values())]


def to_be_freed(
    snapshots: Sequence[Json], contents: Sequence[Json], now: datetime, in_use: Collection[str] = ()
) -> Iterator[Cut]:
    points = points_in(contents)
    staying = {point.occasion.id for point in usable(points, now, in_use)}
    whole = {point.occasion.id for point in points if point.is_whole}
    ours = (Cut.of(obj) for obj in (*snapshots, *contents) if not is_terminating(obj))
    for cut in {cut.snapshot: cut for cut in ours if cut}.values():
        occasion = cut.occasion
        may_become_whole = occasion.id not in whole and now - occasion.at < _WAITS_TO_BE_USED[occasion.before]
        if occasion.id not in staying and not may_become_whole:
            yield cut


@dataclass(frozen=True)
class ClassChoice:
    name: str | None = None
    # Completes "it gets no snapshot, because".
    why_none: str = ""


def class_for(volume: Json, classes: Sequence[Json]) -> ClassChoice:
    """As the snapshot controller chooses, when a VolumeSnapshot names no class."""
    if not (driver := dig(volume, "spec", "csi", "driver")):
        return ClassChoice(why_none="its volume has no CSI driver")
    defaults = [
        ObjectKey.of(each).name
        for each in classes
        if each.get("driver") == driver and annotations_of(each).get(_IS_DEFAULT_CLASS) == "true"
    ]
    if len(defaults) == 1:
        return ClassChoice(defaults[0])
    return ClassChoice(
        why_none=f"driver {driver} has {'more than one' if defaults else 'no'} default VolumeSnapshotClass"
    )
