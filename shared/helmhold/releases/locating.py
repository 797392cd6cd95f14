"""Finds the releases that an object could belong to, with reads whose cost does not depend on the cluster's size."""

import contextlib
from collections.abc import Collection, Sequence

from helmhold.adapters.hold_objects import is_namespace_name
from helmhold.adapters.records import RecordGone
from helmhold.managers import MANAGERS
from helmhold.model.base import Json, annotations_of
from helmhold.model.history import History
from helmhold.model.keys import Kind, ObjectKey, ReleaseRef
from helmhold.model.names import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE
from helmhold.model.record import RECORD_KINDS
from helmhold.releases.index import installed_away
from helmhold.releases.listed import marked_releases
from helmhold.releases.places import Place, last_applied
from helmhold.releases.reader import ClusterReader


def named_releases(reader: ClusterReader, objects: Sequence[Json]) -> list[History]:
    """The releases that these objects say they belong to."""
    histories = marked_releases(reader, objects)
    for namespace, name in sorted(pair for pair in set(map(_release_named_by, objects)) if pair[1]):
        found = _named_nearby(reader, namespace, name)
        histories += found or [h for h in reader.records.find("", name) if _deploys_to(reader, h, namespace)]
    return histories


def releases_in(reader: ClusterReader, namespace: str, objects: Sequence[Json] = ()) -> list[History]:
    """The releases that are stored in a namespace, or that a manager installs into it.

    With `objects`, one that was installed after all of them were last applied may be left out.
    """
    elsewhere = reader.cluster.index.installed_into(namespace, last_applied(objects)) if objects else None
    if elsewhere is None:
        elsewhere = reader.once("installed away", lambda: _installed_away(reader)).get(namespace, set())
    return [*_stored_in(reader, namespace), *(h for ref in elsewhere if (h := reader.records.history(ref)))]


def _installed_away(reader: ClusterReader) -> dict[str, set[ReleaseRef]]:
    found: dict[str, set[ReleaseRef]] = {}
    for obj in reader.manager_objects:
        for namespace, refs in installed_away(MANAGERS[Kind.of(obj)], obj).items():
            found.setdefault(namespace, set()).update(refs)
    return found


def release_named_nearby(reader: ClusterReader, obj: Json) -> list[History]:
    """The release that the object names, unless it takes a search of the whole cluster to find it."""
    namespace, name = _release_named_by(obj)
    return _named_nearby(reader, namespace, name) if name else []


def releases_around(reader: ClusterReader, obj: Json) -> list[History] | None:
    """Every release that could have the object, whatever its metadata says. None if only a full search can tell."""
    key = ObjectKey.of(obj)
    places = reader.cluster.index.reaching(key, last_applied([obj]))
    if places is None or (found := _at(reader, places)) is None:
        return None
    return [*(_stored_in(reader, key.namespace) if key.namespace else ()), *found]


def _release_named_by(obj: Json) -> tuple[str, str]:
    annotations = annotations_of(obj)
    return annotations.get(HELM_RELEASE_NAMESPACE, ""), annotations.get(HELM_RELEASE_NAME, "")


def _named_nearby(reader: ClusterReader, namespace: str, name: str) -> list[History]:
    def read() -> list[History]:
        found: list[History] = []
        for driver in RECORD_KINDS if is_namespace_name(namespace) else ():
            if not any(history.installed for history in found):
                found += reader.records.find(namespace, name, [driver])
        # The annotation names the release's namespace, and Flux can store it in another.
        return found or _at(reader, reader.cluster.index.named(namespace, name)) or []

    return reader.once(("named", namespace, name), read)


def _at(reader: ClusterReader, places: Collection[Place]) -> list[History] | None:
    """None if a release is no longer where the index has it, because it may have been moved."""
    found = [history for place in sorted(places) if (history := reader.records.history(place.ref, [place.driver]))]
    return found if len(found) == len(places) else None


def _stored_in(reader: ClusterReader, namespace: str) -> list[History]:
    return reader.once(("stored in", namespace), lambda: reader.records.find(namespace))


def _deploys_to(reader: ClusterReader, history: History, namespace: str) -> bool:
    with contextlib.suppress(RecordGone):
        return reader.record(history.newest).namespace == namespace
    return False
