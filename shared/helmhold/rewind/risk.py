"""Which upgrades get a rewind point."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

from helmhold.model.history import History
from helmhold.model.keys import ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.policy import Protect, Protection, SnapshotVolumes
from helmhold.model.record import Record, RecordHead, Status

_MOUNTS_DATA = ("claimName", "volumeClaimTemplates")
_CONTROLLERS_RETRY_WITHIN = timedelta(hours=1)

ReadRecord = Callable[[RecordHead], Record]


def why_unwanted(protection: Protection) -> str | None:
    if not protection.is_enforced:
        return "it has `protect: never`" if protection.protect == Protect.NEVER else "it is in observe mode"
    if protection.snapshot_volumes == SnapshotVolumes.NEVER:
        return "its policy has `snapshotVolumes: never`"
    return None if protection.keep_volumes_for else "its policy has `keepVolumesFor: 0s`"


def why_risky(old: Record, new: Record) -> str | None:
    if (old.chart, old.chart_version) != (new.chart, new.chart_version):
        return "the chart's version changes"
    # Parsing is most of the cost, and an ordinary upgrade changes no line with an image.
    if _image_lines(old) != _image_lines(new) and _images_on_data(old) != _images_on_data(new):
        return "an image of a workload that mounts the data changes"
    return None


def is_retry(history: History, new: Record, read: ReadRecord, now: datetime, points_last: timedelta) -> bool:
    """Whether the last upgrade was this one, and went wrong. The data may have been harmed since before it."""
    # A manager rolls back between its attempts, and that can fail too. A rewind is no rollback: it mends the data.
    attempt = next((head for head in reversed(history.heads) if not read(head).is_rollback), None)
    if not attempt or why_risky(read(attempt), new):
        return False
    if attempt.status == Status.FAILED or attempt.status.pending:
        return now - attempt.created <= points_last
    # Flux also rolls back an upgrade that succeeded, when its tests fail. A person who does that comes back later.
    was_rolled_back = attempt.revision < history.newest.revision
    return was_rolled_back and now - attempt.created <= min(points_last, _CONTROLLERS_RETRY_WITHIN)


def _image_lines(record: Record) -> list[str]:
    mounting = (text for text in record.manifest.documents if any(word in text for word in _MOUNTS_DATA))
    return [line for text in mounting for line in _with_next_line(text, "image")]


def _with_next_line(text: str, word: str) -> Iterator[str]:
    """A long value is folded onto the line after its key."""
    lines = text.splitlines()
    return ("".join(lines[number : number + 2]) for number, line in enumerate(lines) if word in line)


def _images_on_data(record: Record) -> dict[ObjectKey, set[str]]:
    found = ((ManifestObject.of(body), body) for body in record.manifest.bodies_mentioning(_MOUNTS_DATA))
    return {obj.key: set(_images(body)) for obj, body in found if obj.mounts or (obj.claims and obj.claims.templates)}


def _images(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(value.get("image"), str):
        yield value["image"]
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _images(item)
