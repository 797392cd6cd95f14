"""Finds the releases that a manager lists in its own status.

Nothing here reads the cluster unless an object bears such a manager's mark, or a release is asked for by name.
"""

from collections.abc import Iterable

from helmhold.adapters.kubernetes import Forbidden, NotServed
from helmhold.managers import APPLIERS
from helmhold.model.base import Json
from helmhold.model.history import History
from helmhold.model.keys import ObjectKey
from helmhold.releases.listings import listed_history
from helmhold.releases.reader import ClusterReader


def marks_on(objects: Iterable[Json]) -> list[ObjectKey]:
    found = (applier.marked_by(obj) for obj in objects for applier in APPLIERS.values())
    return list(dict.fromkeys(filter(None, found)))


def marked_releases(reader: ClusterReader, objects: Iterable[Json]) -> list[History]:
    """The releases that these objects say they belong to."""
    found = (listed_history(obj) for mark in marks_on(objects) for obj in managers_named(reader, mark))
    return [history for history in found if history]


def managers_named(reader: ClusterReader, key: ObjectKey) -> list[Json]:
    """With no namespace in the key, those of that name in any."""

    def search() -> list[Json]:
        try:
            pages = reader.kube.pages(key.group_kind, fields=f"metadata.name={key.name}")
            return [reader.pin(obj) for page in pages for obj in page["items"]]
        except (NotServed, Forbidden):
            return []

    return [obj for obj in reader.once(("managers named", key.kind, key.name), search) if _is_in(obj, key.namespace)]


def _is_in(obj: Json, namespace: str) -> bool:
    return namespace in ("", ObjectKey.of(obj).namespace)


def managers_beside(reader: ClusterReader, workloads: Iterable[Json], namespace: str) -> list[Json]:
    """The managers in a namespace, if these workloads of it show that their tool runs there."""
    kinds = {kind for obj in workloads for kind, applier in APPLIERS.items() if applier.is_own_workload(obj)}
    return [obj for kind in sorted(kinds) for obj in reader.all_of(kind, namespace)]
