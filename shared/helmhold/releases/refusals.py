"""The uninstalls that stand refused. Unless a hint will do, which they are is read anew each time."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from helmhold.adapters.hold_directory import HoldDirectory
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.records import RecordGone, Records
from helmhold.model.base import Json, labels_of
from helmhold.model.errors import BadInput
from helmhold.model.hold import REFUSAL_WINDOW, Hold
from helmhold.model.keys import HOLD, ObjectKey
from helmhold.model.names import REFUSING
from helmhold.model.record import Record
from helmhold.model.refusal_labels import refusals_reaching

_MOST_KNOWN = 2048
_MOST_SORTED = 32

_Named = tuple[str, str]


class StandingRefusal(NamedTuple):
    hold: Hold
    # The kind and name of each object and delete hook of the refused record. None if that record cannot be read.
    guarded: frozenset[_Named] | None


class _ByObject:
    def __init__(self, refusals: Iterable[StandingRefusal]) -> None:
        self._holds: dict[_Named | None, list[Hold]] = {}
        for each in refusals:
            for named in (None,) if each.guarded is None else each.guarded:
                self._holds.setdefault(named, []).append(each.hold)

    def may_include(self, key: ObjectKey) -> list[Hold]:
        # A hook with a generated name has none in the record.
        found = (self._holds.get(named, ()) for named in ((key.kind, key.name), (key.kind, ""), None))
        return [*{hold.id: hold for holds in found for hold in holds}.values()]


class StandingRefusals:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: TTLCache[str, StandingRefusal] = TTLCache(_MOST_KNOWN, REFUSAL_WINDOW.total_seconds())
        self._sorted: LRUCache[Hashable, _ByObject] = LRUCache(_MOST_SORTED)

    def including(
        self, key: ObjectKey, kube: Kube, records: Records, directory: HoldDirectory, live: bool
    ) -> list[Hold]:
        """Those that may include the object. Unless `live`, one from a moment ago can be missing."""
        selector = refusals_reaching(key.namespace)

        def sort(listed: Sequence[Json]) -> _ByObject:
            versions = tuple((each["name"], each["resourceVersion"]) for each in listed)
            return self._once(versions, lambda: _ByObject(filter(None, (as_listed(each) for each in listed))))

        def listed() -> _ByObject:
            found = kube.list(HOLD, "", selector, metadata_only=True) if live else kube.cached_metadata(HOLD, selector)
            return sort([obj["metadata"] for obj in found])

        def followed() -> _ByObject:
            return self._once(
                (key.namespace, directory.changes), lambda: sort(directory.refusals_reaching(key.namespace))
            )

        as_listed = partial(self._as_listed, kube, records)
        if not (directory.is_complete(kube) if live else directory.is_following):
            return kube.shared.read((self, selector, live), listed).may_include(key)
        near = kube.shared.read((self, key.namespace), followed).may_include(key)
        if not live:
            return near
        # An answer to a Hold is not announced.
        names = (ObjectKey.at(HOLD, hold.id) for hold in near)
        latest = (kube.shared.read((self, each), partial(kube.metadata, each)) for each in names)
        standing = (as_listed(obj["metadata"]) for obj in latest if obj and REFUSING in labels_of(obj))
        return [each.hold for each in standing if each]

    def _once(self, key: Hashable, sort: Callable[[], _ByObject]) -> _ByObject:
        with self._lock:
            found = self._sorted.get(key)
        if not found:
            found = sort()
            with self._lock:
                self._sorted[key] = found
        return found

    def _as_listed(self, kube: Kube, records: Records, metadata: Json) -> StandingRefusal | None:
        with self._lock:
            before = self._known.get(metadata["name"])
        if before and before.hold.resource_version == metadata["resourceVersion"]:
            return before
        if not (hold := Holds(kube).get_if_readable(metadata["name"])):
            return None
        guarded = before.guarded if before and _refused_record(before.hold) == _refused_record(hold) else None
        found = StandingRefusal(hold, _guarded_by(hold, records) if guarded is None else guarded)
        with self._lock:
            self._known[hold.id] = found
        return found


def reach_of(record: Record | None) -> set[str]:
    """The namespaces in which an uninstall of this record deletes or runs anything. Empty if they are unknown."""
    try:
        objects = (*record.manifest.objects(), *record.delete_hooks.objects()) if record else ()
    except BadInput:
        return set()
    return {each.key.namespace for each in objects}


def _refused_record(hold: Hold) -> str | None:
    return hold.spec.last_refusal.record if hold.spec.last_refusal else None


def _guarded_by(hold: Hold, records: Records) -> frozenset[_Named] | None:
    history = records.history(hold.spec.release.ref) if hold.spec.release else None
    head = next((head for head in history.heads if head.uid == _refused_record(hold)), None) if history else None
    try:
        contents = records.read(head) if head else None
        objects = (*contents.manifest.objects(), *contents.delete_hooks.objects()) if contents else ()
    except (BadInput, RecordGone):
        return None
    return frozenset((each.key.kind, each.key.name) for each in objects)
