"""Finds each HelmRelease's chart: one that was given, or one at its path in the tree."""

import contextlib
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from helmhold.charts.chart import Budget, read_chart_archive, read_chart_files
from helmhold.check.changes.sides import ChartFinder, SeenChart, Side
from helmhold.check.inputs.chart_files import load_chart
from helmhold.check.managers.kinds import CHART_USES
from helmhold.check.model.placed import Placed
from helmhold.check.model.tree import Tree, joined, parent
from helmhold.model.errors import BadInput

_FOR_RELEASE = re.compile(r"((?:[\w.-]+/)?[\w.-]+)=(.+)", re.DOTALL)


@dataclass(frozen=True)
class GivenChart:
    path: str
    # NAME or NAMESPACE/NAME, of a HelmRelease or of its release.
    release: str = ""

    @classmethod
    def of(cls, text: str) -> "GivenChart":
        match = None if Path(text).exists() else _FOR_RELEASE.fullmatch(text)
        given = cls(match[2], match[1]) if match else cls(text)
        if not given.path or not Path(given.path).exists():
            raise BadInput(f"there is no chart at {given.path!r}")
        return given

    def names(self, release: Placed) -> bool:
        return self.release in CHART_USES[release.key.group_kind].release_names(release)


@dataclass(frozen=True)
class GivenCharts:
    after: Sequence[GivenChart] = ()
    before: Sequence[GivenChart] = ()

    @classmethod
    def of(cls, after: Iterable[str], before: Iterable[str]) -> "GivenCharts":
        return cls([*map(GivenChart.of, after)], [*map(GivenChart.of, before)])


class ChartShelf:
    """Reads each chart once. One given without a release is for the only HelmRelease, or for those that name it."""

    def __init__(self, given: GivenCharts, objects: Iterable[Placed]) -> None:
        self._given = given
        self._releases = {placed.key for placed in objects if placed.key.group_kind in CHART_USES}
        self._has_one_release = len({key.name for key in self._releases}) == 1
        self._used: set[GivenChart] = set()
        self._load = cache(_load_given)
        self._in_tree = cache(_find_in_tree)

    def finder(self, tree: Tree | None, is_before: bool = False) -> ChartFinder:
        given = self._given.before if is_before else self._given.after

        def find(release: Placed, hint: str, path: str | None) -> SeenChart | None:
            # A release that is not in the manifests may come from any repository, so we do not guess its chart.
            if not release.origin and release.key not in self._releases:
                return self._given_for([each for each in given if each.release], release, hint, path)
            if found := self._given_for(given, release, hint, path):
                return found
            return self._in_tree(tree, path) if tree and path is not None else None

        return find

    def excuse(self, deleted: Iterable[Placed], before: Side) -> None:
        """Count the chart of a HelmRelease that the change deletes as used, because there is nothing left to check."""
        releases = [placed for placed in deleted if placed.key.group_kind in CHART_USES]
        for given in {*self._given.after, *self._given.before} - self._used:
            if any(self._was_for(given, release, before) for release in releases):
                self._used.add(given)

    def _was_for(self, given: GivenChart, release: Placed, before: Side) -> bool:
        if given.release:
            return given.names(release)
        use = CHART_USES[release.key.group_kind]
        with contextlib.suppress(BadInput):
            found, is_at_path = self._open(given.path, use.path(release))
            return is_at_path or not self._releases or found.chart.name == use.likely_name(release, before)
        return False

    def require_used(self) -> None:
        """Fail if a given chart was never used, because skipping it silently would look like a clean result."""
        for given in (*self._given.after, *self._given.before):
            if given not in self._used:
                self._load(given.path, "")
                problem = f"no HelmRelease {given.release}" if given.release else "no HelmRelease that names it"
                raise BadInput(f"there is {problem} for the chart {given.path}; write it as NAMESPACE/NAME=PATH")

    def _given_for(self, given: Sequence[GivenChart], release: Placed, hint: str, path: str | None) -> SeenChart | None:
        for each in sorted(given, key=lambda each: not each.release):
            if each.release and not each.names(release):
                continue
            is_meant = bool(each.release) or (self._has_one_release and len(given) == 1)
            try:
                found, is_at_path = self._open(each.path, path)
            except BadInput:
                # The archive may be meant for another release. If no release uses it, `require_used` reports the
                # problem.
                if is_meant:
                    raise
                continue
            if is_meant or is_at_path or found.chart.name == hint:
                self._used.add(each)
                return found
        return None

    def _open(self, given: str, path: str | None) -> tuple[SeenChart, bool]:
        """The artifact of a Git source has the chart at the HelmRelease's path."""
        try:
            return self._load(given, ""), False
        except BadInput:
            if path is None or path.startswith(("/", "..")):
                raise
            return self._load(given, path), True


def _load_given(path: str, inside: str) -> SeenChart:
    return SeenChart(load_chart(path, inside))


def _find_in_tree(tree: Tree, path: str) -> SeenChart | None:
    if path.endswith(".tgz"):
        archive = joined(tree.folder_named(parent(path)) or ".", path.rpartition("/")[2])
        if not (data := tree.read(archive)):
            return None
        return SeenChart(read_chart_archive(data, origin=tree.described(archive)), _digest({"": data}), archive)
    folder = tree.folder_named(path)
    if not folder or "Chart.yaml" not in (tree.entries(folder) or ()):
        return None
    files, budget = {}, Budget(tree.described(folder))
    for file in tree.walk(folder, lambda each: not each.endswith(".git")):
        files[file.removeprefix(f"{folder}/")] = data = tree.read(file) or b""
        budget.spend(len(data), 1)
    metadata = joined(folder, "Chart.yaml")
    return SeenChart(read_chart_files(files, budget.origin), _digest(files), metadata, tree.shown(metadata))


def _digest(files: Mapping[str, bytes]) -> str:
    hashes = [(name, hashlib.sha256(data).digest()) for name, data in sorted(files.items())]
    return hashlib.sha256(repr(hashes).encode()).hexdigest()
