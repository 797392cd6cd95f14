"""A `--replace` that is run again finds only part of what it set out to replace. The first run saved the rest."""

from collections.abc import Sequence

from helmhold.model.base import Json
from helmhold.model.keys import CLAIM, Kind, ObjectKey
from helmhold.model.record import RecordHead
from helmhold.snapshots.snapshot import Snapshot


def already_saved(earlier: Snapshot, displaced: Sequence[Json]) -> list[bool]:
    """For each displaced object, whether the earlier set-aside snapshot has it as it is now."""
    saved = {_version(obj) for obj in (*earlier.objects, *earlier.records)}
    return [_version(obj) in saved for obj in displaced]


def continuing(earlier: Snapshot, latest: Snapshot, displaced: Sequence[Json]) -> Snapshot:
    """Whatever is no longer in the way has been replaced already, so only the earlier snapshot has it as it was."""
    in_the_way = {ObjectKey.of(obj) for obj in displaced}
    replaced = [obj for obj in earlier.objects if ObjectKey.of(obj) not in in_the_way]
    has_newer_records = not all(already_saved(earlier, [obj for obj in displaced if RecordHead.of(obj)]))
    changes = {
        "objects": _by_key(*latest.objects, *replaced),
        "volumes": _by_key(*latest.volumes, *earlier.volumes),
        "records": latest.records if has_newer_records else earlier.records,
    }
    return latest.model_copy(update=changes)


def _version(obj: Json) -> tuple[str, str]:
    """A claim's data is on its volume, so a change to the claim itself does not count."""
    return obj["metadata"]["uid"], "" if Kind.of(obj) == CLAIM else obj["metadata"]["resourceVersion"]


def _by_key(*objects: Json) -> list[Json]:
    return list({ObjectKey.of(obj): obj for obj in objects}.values())
