"""What a live cluster has of the plain manifests, and what it has that they no longer do."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from helmhold.check.changes.sides import Cluster
from helmhold.check.managers.kinds import APPLYING, READ_KINDS, is_followed
from helmhold.check.manifests.files import Unread
from helmhold.check.model.placed import Placed
from helmhold.check.model.shapes import stands_for_data
from helmhold.check.model.tree import is_within, joined, parent
from helmhold.check.model.variables import unresolved
from helmhold.managers import PRUNERS
from helmhold.model.base import Json, is_terminating
from helmhold.model.keys import ObjectKey


def plain_counterparts(objects: Sequence[Placed], cluster: Cluster) -> dict[ObjectKey, Placed]:
    """The live objects that may have data, use it, or have an address."""
    keys = (
        each.key for each in objects if stands_for_data(each.key.group_kind) or each.key.group_kind not in READ_KINDS
    )
    found = (obj for key in dict.fromkeys(keys) for obj in _in_cluster(key, cluster))
    return {ObjectKey.of(obj): Placed(obj) for obj in found}


def _in_cluster(key: ObjectKey, cluster: Cluster) -> list[Json]:
    if not unresolved(key.path):
        return list(filter(None, [cluster.get(key)]))
    return [obj for obj in cluster.all_of(key.group_kind) if ObjectKey.of(obj).name == key.name]


def left_out(objects: Sequence[Placed], unread: Collection[Unread], cluster: Cluster) -> Iterator[Placed]:
    """What a Kustomization or an Application lists as its own in the cluster, and would no longer apply."""
    applied: dict[Placed, list[Placed]] = defaultdict(list)
    for placed in objects:
        if placed.applier:
            applied[placed.applier].append(placed)
    # A name with a variable in it may be that of any object of its kind.
    vague = {each.key.group_kind for each in objects if unresolved(each.key.name)}
    declared = {
        (each.key.group_kind, each.key.name, "" if unresolved(each.key.namespace) else each.key.namespace)
        for each in objects
    }
    seen_whole = (each for each, members in applied.items() if _is_seen_whole(each, members, unread))
    waiting = [(each, cluster.get(each.key)) for each in seen_whole if not unresolved(each.key.path)]
    while waiting:
        applier, live = waiting.pop()
        for key in _inventory(live, applier) if live else ():
            kind = key.group_kind
            is_declared = kind in vague or any((kind, key.name, home) in declared for home in (key.namespace, ""))
            if is_followed(kind) and not is_declared and (obj := cluster.get(key)) and not is_terminating(obj):
                declared.add((kind, key.name, key.namespace))
                yield (pruned := Placed(obj, applier=applier))
                # A Kustomization that is pruned takes its own inventory with it.
                waiting.append((pruned, obj))


def _is_seen_whole(applier: Placed, members: Sequence[Placed], unread: Collection[Unread]) -> bool:
    """If not, what we could not read is reported, and may have any of the objects."""
    paths = {path for each in members for path in each.trail}
    folders = {parent(each.path) for each in members} | {joined(".", str(applier.spec.get("path") or members[0].path))}
    is_hidden = any(each.path in paths or any(is_within(each.path, top) for top in folders) for each in unread)
    return not is_hidden and not any(each.guess for each in members)


def _inventory(live: Json, applier: Placed) -> list[ObjectKey]:
    kind = applier.key.group_kind
    if pruner := PRUNERS.get(kind):
        return [] if pruner.other_cluster(live) else pruner.inventory(live)
    return APPLYING[kind].inventory(live) if kind in APPLYING else []
