"""What a live cluster has of the plain manifests, and what it has that they no longer do."""

from collections.abc import Callable, Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import reduce

from helmhold.check.changes.sides import Cluster
from helmhold.check.managers.kinds import APPLYING, READ_KINDS, is_followed
from helmhold.check.manifests.files import Unread
from helmhold.check.model.placed import Placed
from helmhold.check.model.shapes import SECRET_MAKERS, stands_for_data
from helmhold.check.model.tree import is_within, parent
from helmhold.check.model.variables import unresolved
from helmhold.managers import PRUNERS
from helmhold.model.base import Json, is_terminating
from helmhold.model.keys import SECRET, Kind, ObjectKey


def plain_counterparts(objects: Sequence[Placed], cluster: Cluster) -> dict[ObjectKey, Placed]:
    """The live objects that may have data, use it, open it, or have an address."""
    keys = (each.key for each in objects if _is_compared(each.key.group_kind))
    found = (obj for key in dict.fromkeys(keys) for obj in _in_cluster(key, cluster))
    return {ObjectKey.of(obj): Placed(obj) for obj in found}


def _is_compared(kind: Kind) -> bool:
    return stands_for_data(kind) or kind in (SECRET, *SECRET_MAKERS) or kind not in READ_KINDS


def _in_cluster(key: ObjectKey, cluster: Cluster) -> list[Json]:
    if not unresolved(key.path):
        return list(filter(None, [cluster.get(key)]))
    return [obj for obj in cluster.all_of(key.group_kind) if ObjectKey.of(obj).name == key.name]


def left_out(
    objects: Sequence[Placed], unread: Collection[Unread], cluster: Cluster, folders_of: Callable[[Placed], list[str]]
) -> Iterator[Placed]:
    """What a Kustomization or an Application lists as its own in the cluster, and would no longer apply."""
    applied: dict[Placed, list[Placed]] = {each: [] for each in objects if folders_of(each)}
    for placed in objects:
        if placed.applier:
            applied.setdefault(placed.applier, []).append(placed)
    vague = [each.key for each in objects if unresolved(each.key.name)]
    appliers = {each.key: each.applier for each in objects}
    declared = {
        (each.key.group_kind, each.key.name, "" if unresolved(each.key.namespace) else each.key.namespace)
        for each in objects
    }
    seen_whole = (each for each, members in applied.items() if _is_seen_whole(folders_of(each), members, unread))
    waiting = [(each, cluster.get(each.key)) for each in seen_whole if not unresolved(each.key.path)]
    while waiting:
        applier, live = waiting.pop()
        for key in _inventory(live, applier) if live else ():
            kind = key.group_kind
            is_declared = any((kind, key.name, home) in declared for home in (key.namespace, ""))
            is_declared = is_declared or any(_may_become(each, key) for each in vague)
            if _is_handed_over(key, applier, appliers.get(key), cluster) and (obj := cluster.get(key)):
                yield Placed(obj, applier=applier)
            if is_followed(kind) and not is_declared and (obj := cluster.get(key)) and not is_terminating(obj):
                declared.add((kind, key.name, key.namespace))
                yield (pruned := Placed(obj, applier=applier))
                # A Kustomization that is pruned takes its own inventory with it.
                waiting.append((pruned, obj))


def _is_handed_over(key: ObjectKey, applier: Placed, heir: Placed | None, cluster: Cluster) -> bool:
    """Until the one that applies an object from now on has taken it over, the first one may prune it."""
    if not heir or heir.key == applier.key or unresolved(heir.key.path):
        return False
    return key not in _inventory(cluster.get(heir.key) or {}, heir)


def _may_become(written: ObjectKey, key: ObjectKey) -> bool:
    """A variable in a name may stand for anything."""
    pattern = reduce(lambda name, variable: name.replace(variable, "*"), unresolved(written.name), written.name)
    return written.group_kind == key.group_kind and fnmatchcase(key.name, pattern)


def _is_seen_whole(tops: Sequence[str], members: Sequence[Placed], unread: Collection[Unread]) -> bool:
    """If not, what we could not read is reported, and may have any of the objects."""
    paths = {path for each in members for path in each.trail}
    folders = {parent(each.path) for each in members} | set(tops)
    is_hidden = any(each.path in paths or any(is_within(each.path, top) for top in folders) for each in unread)
    return not is_hidden and not any(each.guess for each in members)


def _inventory(live: Json, applier: Placed) -> list[ObjectKey]:
    kind = applier.key.group_kind
    if pruner := PRUNERS.get(kind):
        return [] if pruner.other_cluster(live) else pruner.inventory(live)
    return APPLYING[kind].inventory(live) if kind in APPLYING else []
