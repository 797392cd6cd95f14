"""Finds what the pruners delete when an object is deleted, at any depth."""

import contextlib
from collections import defaultdict, deque
from collections.abc import Iterator

from helmhold.adapters.kubernetes import Forbidden
from helmhold.managers import PRUNERS
from helmhold.model.base import Json, is_terminating
from helmhold.model.keys import CRD, NAMESPACE, STATEFUL_SET, Kind, ObjectKey
from helmhold.releases.data import defined_kind
from helmhold.releases.reader import ClusterReader

# More custom resources than this, of one kind in one namespace, are read in one request.
_FEW = 3


def cascade_of(reader: ClusterReader, obj: Json) -> list[Json]:
    """Each comes after the object that takes it. Kinds that can neither hold data nor lead to any are left out."""
    found, waiting = {ObjectKey.of(obj): obj}, deque([obj])
    while waiting:
        for each in _taken_by(reader, waiting.popleft()):
            # Flux's own Kustomization lists itself, its namespace and its CRD.
            if ObjectKey.of(each) not in found and not is_terminating(each):
                found[ObjectKey.of(each)] = each
                waiting.append(each)
    return list(found.values())[1:]


def _taken_by(reader: ClusterReader, obj: Json) -> Iterator[Json]:
    key = ObjectKey.of(obj)
    if (pruner := PRUNERS.get(key.group_kind)) and not pruner.other_cluster(obj):
        listed = [each for each in pruner.listed_for_deletion(obj) if _may_matter(reader, each.group_kind)]
        yield from (live for live in _readable(reader, listed) if pruner.deletes(obj, live))
    # Roles from before pruners were guarded may not list them, and that must not stop every namespace's delete.
    with contextlib.suppress(Forbidden):
        if key.group_kind == NAMESPACE:
            yield from (each for kind in PRUNERS for each in reader.all_of(kind, key.name))
        elif key.group_kind == CRD and defined_kind(obj) in PRUNERS:
            yield from reader.all_of(defined_kind(obj))


def _may_matter(reader: ClusterReader, kind: Kind) -> bool:
    return kind.is_custom or kind in (NAMESPACE, CRD, STATEFUL_SET) or kind in reader.policy.all_data_kinds


def _readable(reader: ClusterReader, keys: list[ObjectKey]) -> Iterator[Json]:
    """The delete of an object that we may not read is still judged when it comes."""
    groups: dict[tuple[Kind, str], list[ObjectKey]] = defaultdict(list)
    for key in keys:
        groups[key.group_kind, key.namespace].append(key)
    for (kind, namespace), group in groups.items():
        with contextlib.suppress(Forbidden):
            if kind.is_custom and len(group) > _FEW:
                yield from (each for each in reader.all_of(kind, namespace) if ObjectKey.of(each) in group)
            else:
                yield from reader.existing(group).values()
