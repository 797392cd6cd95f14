"""The manifests before and after a change, and the matching of each object with its counterpart on the other side."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from helmhold.charts.chart import Chart
from helmhold.check.changes.applying import Applying
from helmhold.check.model.placed import UNSET_NAMESPACE, Placed
from helmhold.check.model.tree import Tree, nearness, parent
from helmhold.check.model.variables import unresolved
from helmhold.managers.base import Installed
from helmhold.model.base import Json, lazy
from helmhold.model.keys import CRD, Kind, ObjectKey, ReleaseRef
from helmhold.model.record import Status

_CLUSTERS = re.compile(r"clusters?|envs?|environments?|stages|sites|regions|overlays", re.IGNORECASE)
_CLUSTER = re.compile(
    r"(?<![a-z])(?:cluster|prod|production|prd|preprod|live|stage|staging|stg|dev|development|test|testing|qa|uat"
    r"|sandbox|edge|east|west|north|south|eu|us)(?![a-z])",
    re.IGNORECASE,
)
_RETIRED = re.compile(
    r"(?:^|/)_*(?:archived?|attic|backups?|deprecated|disabled|old|retired|trash|unused)(?:/|$)", re.I
)


class Cluster(Protocol):
    """A live cluster as the side before."""

    @property
    def refused(self) -> Collection[Kind]:
        """The kinds that we were not allowed to read, and have gone on without."""

    def get(self, key: ObjectKey) -> Json | None: ...

    def all_of(self, kind: Kind) -> list[Json]: ...

    def installed(self, obj: Json) -> Sequence[Installed]: ...

    def recorded(self, ref: ReleaseRef) -> tuple[Installed, Status] | None:
        """What the newest Helm record says."""


@dataclass(frozen=True)
class SeenChart:
    chart: Chart
    # If the chart is in the tree, this is a hash of its files, so any edit to them changes it.
    digest: str = ""
    # Its Chart.yaml in the tree, and as shown.
    path: str = ""
    shown: str | None = None

    def is_same(self, other: "SeenChart") -> bool:
        return self.digest == other.digest if self.digest and other.digest else self.chart == other.chart


# The chart of a HelmRelease, given the name that it probably has and its path in a Git source, if any.
ChartFinder = Callable[[Placed, str, str | None], SeenChart | None]


class Side:
    """`cluster` supplies the objects that the side does not have itself."""

    def __init__(
        self,
        objects: Sequence[Placed],
        find_chart: ChartFinder = lambda *_: None,
        cluster: Cluster | None = None,
        tree: Tree | None = None,
    ) -> None:
        self.objects = objects
        self.tree = tree
        self.find_chart = find_chart
        self.cluster = cluster
        self.scopes = {placed.scope for placed in objects}
        self._by_key: dict[ObjectKey, list[Placed]] = defaultdict(list)
        self._with_no_namespace: dict[tuple[Kind, str], list[Placed]] = defaultdict(list)
        self._by_kind: dict[Kind, list[Placed]] = defaultdict(list)
        for placed in objects:
            self._by_kind[placed.key.group_kind].append(placed)
            self._by_key[placed.key].append(placed)
            if placed.key.namespace == UNSET_NAMESPACE:
                self._with_no_namespace[placed.key.group_kind, placed.key.name].append(placed)

    def of_kinds(self, *kinds: Kind) -> list[Placed]:
        return [placed for kind in kinds for placed in self._by_kind.get(kind, ())]

    def find(self, key: ObjectKey, near: Placed) -> Placed | None:
        """The object that `near` refers to. A repository can have an object of that name for each cluster."""
        found = self._by_key.get(key) or self._with_no_namespace.get((key.group_kind, key.name), [])
        # A folder that has its own copy of `near` belongs to another cluster, so its objects are not candidates.
        others = {twin.scope for twin in self._by_key.get(near.key, ())} - {near.scope, ""}
        if found := [placed for placed in found if placed.scope not in others]:
            return max(found, key=lambda placed: (placed.scope == near.scope, nearness(placed.path, near.path)))
        obj = self.cluster.get(key) if self.cluster and not unresolved(key.path) else None
        return Placed(obj) if obj else None


@dataclass(frozen=True)
class Pair:
    old: Placed | None
    new: Placed | None
    # The object moved from one top folder to another, and those may be different clusters.
    crossed: bool = False


@dataclass
class Comparison:
    before: Side
    after: Side
    pairs: list[Pair]
    # None stands for the newest.
    flux_version: tuple[int, int] | None = None
    # Files that were read before the change and cannot be after it.
    gone_dark: set[str] = field(default_factory=set)
    # Files that the change leaves listing a local path that is not there.
    broken: set[str] = field(default_factory=set)
    # The Flux Kustomizations whose folder is not there after the change, each with its file.
    folderless: set[tuple[ObjectKey, str]] = field(default_factory=set)
    # The kinds other than Flux's Kustomization that apply manifests.
    applying: Mapping[Kind, Applying] = field(default_factory=dict)
    # The kinds that the policy counts as data.
    added_kinds: Collection[Kind] = ()

    @property
    def cluster(self) -> Cluster | None:
        return self.before.cluster

    def flux_is_before(self, major: int, minor: int) -> bool:
        return self.flux_version is not None and self.flux_version < (major, minor)

    def successor(self, old: Placed) -> Placed | None:
        """The object after the change. One that exists only in the cluster stays, although the manifests lack it."""
        return self._successors.get(old, old)

    def predecessor(self, new: Placed) -> Placed | None:
        return self._predecessors.get(new)

    @lazy
    def _predecessors(self) -> dict[Placed, Placed | None]:
        return {pair.new: pair.old for pair in self.pairs if pair.new}

    @lazy
    def added(self) -> list[Placed]:
        return [pair.new for pair in self.pairs if pair.new and not pair.old]

    @lazy
    def crossed(self) -> set[Placed]:
        return {pair.old for pair in self.pairs if pair.old and pair.crossed}

    @lazy
    def uprooted_crds(self) -> list[Placed]:
        """The CRDs that leave the manifests, or that something else applies from now on."""

        def applier(placed: Placed | None) -> object:
            return placed and (placed.applier.key if placed.applier else "")

        crds = self.before.of_kinds(CRD)
        return [crd for crd in crds if crd in self.crossed or applier(crd) != applier(self.successor(crd))]

    def added_with(self, trait: Callable[[Placed], Hashable], value: Hashable) -> list[Placed]:
        """The new objects with this value of a trait. Each trait is indexed once, so pass the same function again."""
        if trait not in self._added_by:
            self._added_by[trait] = defaultdict(list)
            for placed in self.added:
                self._added_by[trait][trait(placed)].append(placed)
        return self._added_by[trait].get(value, [])

    def added_like(self, old: Placed, *traits: Callable[[Placed], Hashable]) -> Placed | None:
        """A new object that may stand in for one that has gone. By default it has the same name, or the same file."""
        alike = (new for trait in traits or (_name, _file) for new in self.added_with(trait, trait(old)))
        return next((new for new in alike if new.scope == old.scope or old.scope not in self.after.scopes), None)

    @lazy
    def _added_by(self) -> dict[object, dict[Hashable, list[Placed]]]:
        return {}

    @lazy
    def _successors(self) -> dict[Placed, Placed | None]:
        return {pair.old: pair.new for pair in self.pairs if pair.old}


def _name(placed: Placed) -> Hashable:
    return placed.key.group_kind, placed.key.name


def _file(placed: Placed) -> Hashable:
    return placed.key.group_kind, placed.path


def paired(before: Side, after: Side) -> list[Pair]:
    """Match the objects of the two sides, trying the most reliable kinds of match first."""

    def may_have_moved(old: Placed, new: Placed) -> bool:
        is_new_top = not new.scope or new.scope not in before.scopes or old.path == new.path
        return old.scope in ("", new.scope) or (old.scope not in after.scopes and is_new_top)

    def may_be_there(old: Placed, new: Placed) -> bool:
        return bool(unresolved(old.key.namespace + new.key.namespace)) and may_have_moved(old, new)

    ways: tuple[tuple[Callable[[Placed], Hashable], Callable[[Placed, Placed], bool], bool], ...] = (
        (lambda p: (p.key, p.scope, p.path), lambda old, new: old.obj == new.obj, False),
        (lambda p: (p.key, p.scope, p.path), lambda *_: True, False),
        (lambda p: (p.key, p.scope), lambda old, new: bool(old.scope) or old.obj == new.obj, False),
        (lambda p: (p.key, p.path), may_have_moved, False),
        (lambda p: p.key, may_have_moved, False),
        (lambda p: (p.key.group_kind, p.key.name), may_be_there, False),
        (lambda p: p.key, lambda old, _: old.applier is None, True),
    )
    olds, news, pairs = list(before.objects), list(after.objects), []
    for identity, allowed, crossed in ways:
        waiting: dict[Hashable, list[Placed]] = defaultdict(list)
        for old in olds:
            waiting[identity(old)].append(old)
        found = []
        for new in news:
            candidates = waiting.get(identity(new), [])
            if match := _likest(new, (old for old in candidates if allowed(old, new))):
                candidates.remove(match)
                found.append(Pair(match, new, crossed or _changes_cluster(match, new, before)))
        taken = {placed for pair in found for placed in (pair.old, pair.new)}
        olds, news = [p for p in olds if p not in taken], [p for p in news if p not in taken]
        pairs += found
    return [*pairs, *(Pair(old, None) for old in olds), *(Pair(None, new) for new in news)]


def together(first: Placed, second: Placed) -> bool:
    """Whether the two may be applied to the same cluster."""
    if not (first.applier and second.applier):
        return not _in_two_clusters(first.scope or parent(first.path), second.scope or parent(second.path))
    return first.scope == second.scope or not (first.scope and second.scope)


def _changes_cluster(old: Placed, new: Placed, before: Side) -> bool:
    was, now = (placed.scope or parent(placed.path) for placed in (old, new))
    if was == now:
        return False
    is_retired = not new.applier and bool(_RETIRED.search(now)) and not _RETIRED.search(was)
    return is_retired or _in_two_clusters(was, now) or bool(old.applier and new.applier and new.scope in before.scopes)


def _in_two_clusters(first: str, second: str) -> bool:
    """Where no file says what is applied together, the names of the folders are all that we have."""
    above = ""
    for names in zip(first.split("/"), second.split("/"), strict=False):
        if names[0] != names[1]:
            return bool(_CLUSTERS.fullmatch(above)) or all(map(_CLUSTER.search, names))
        above = names[0]
    return False


def _likest(new: Placed, olds: Iterable[Placed]) -> Placed | None:
    def words(placed: Placed) -> set[str]:
        return set(f"{placed.scope}/{placed.path}".split("/"))

    return max(olds, key=lambda old: (len(words(old) & words(new)), old.obj == new.obj), default=None)
