"""Finds the objects whose deletion destroys data outside the cluster. `model/outside.py` has the table."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from helmhold.adapters.kubernetes import ApiError, Forbidden, NotServed
from helmhold.model.base import Json, is_terminating
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.manifest import ManifestObject, holds_data
from helmhold.model.outside import COMPOSED, Family, composed_by, family_of
from helmhold.model.stakes import EVERY, DataObject, Tie
from helmhold.releases.contents import Contents, Objects
from helmhold.releases.reader import ClusterReader
from helmhold.releases.ties import Link, Piece

_DEEPEST_COMPOSITION = 8
# Crossplane's providers have hundreds of kinds, and a namespace's deletion waits for a list of each.
_LISTS_AT_ONCE = 8


def family_in(reader: ClusterReader, kind: Kind) -> Family | None:
    if not kind.is_custom:
        return None
    try:
        return family_of(kind, reader.kube.resource(kind).categories)
    except (NotServed, Forbidden):
        return family_of(kind)


def destroys_outside(reader: ClusterReader, obj: Json, depth: int = 0) -> bool:
    """What may not be read cannot say that the real thing stays."""
    if not (family := family_in(reader, Kind.of(obj))):
        return False
    try:
        if family is not COMPOSED:
            return not family.leaves_it(obj, reader.get)
        parts = composed_by(obj)
        return not parts or depth >= _DEEPEST_COMPOSITION or any(_is_lost(reader, key, depth + 1) for key in parts)
    except Forbidden:
        return True


def _is_lost(reader: ClusterReader, composed: ObjectKey, depth: int) -> bool:
    if not (obj := reader.get(composed)):
        return family_in(reader, composed.group_kind) is not None or not composed.name
    return holds_data(ManifestObject.of(obj), reader.policy.all_data_kinds) or destroys_outside(reader, obj, depth)


def listed_outside(reader: ClusterReader, contents: Contents, successor: Objects | None) -> Iterator[Piece]:
    """Those of a manifest, less the ones that its successor has too. The live object's settings decide."""
    links = (Link(Tie.LISTED),)
    for key in (each.key for each in contents.manifest.custom_resources(unless_in=successor)):
        if (successor and successor.find(key)) or not family_in(reader, key.group_kind):
            continue
        try:
            if (live := reader.get(key)) and destroys_outside(reader, live):
                yield Piece(live, links)
        except Forbidden:
            namespace = key.namespace if reader.kube.is_namespaced(key.group_kind) else ""
            yield Piece({}, links, DataObject(key=ObjectKey.at(key.group_kind, key.name, namespace)))


def outside_in(reader: ClusterReader, namespace: str) -> tuple[list[Json], list[DataObject]]:
    """Those in a namespace, and an entry for each such kind that could not be listed."""
    return reader.once(("outside", namespace), lambda: _search(reader, namespace))


def _search(reader: ClusterReader, namespace: str) -> tuple[list[Json], list[DataObject]]:
    def listed(kind: Kind) -> list[Json] | None:
        try:
            return reader.all_of(kind, namespace)
        except ApiError:
            return None

    served = reader.once("served kinds", reader.kube.served_kinds)
    kinds = sorted(kind for kind, each in served.items() if each.namespaced and family_of(kind, each.categories))
    with ThreadPoolExecutor(_LISTS_AT_ONCE) as pool:
        # The request's deadline is in its context.
        running = {kind: pool.submit(copy_context().run, listed, kind) for kind in kinds}
    lists = {kind: each.result() for kind, each in running.items()}
    live = (obj for found in lists.values() for obj in found or () if not is_terminating(obj))
    unread = [DataObject(key=ObjectKey.at(kind, EVERY, namespace)) for kind, found in lists.items() if found is None]
    return [obj for obj in live if destroys_outside(reader, obj)], unread
