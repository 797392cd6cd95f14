"""Which of a chart's subcharts Helm enables, for given values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from helmhold.charts.chart import Chart, Dependency
from helmhold.charts.semver import in_range
from helmhold.charts.values import REST, Table, Unknown, entry, opened, overlaid
from helmhold.model.errors import BadInput

# Aliases multiply at each level, so a small archive can have a great many.
MAX_SUBCHARTS = 1000

SubchartPath = tuple[str, ...]
Setting = bool | Unknown | None


@dataclass(frozen=True)
class Subchart:
    # From the top chart down, with aliases applied.
    path: SubchartPath
    # None when it is declared and not vendored.
    chart: Chart | None = field(repr=False)
    enabled: bool | Unknown
    # This is the path of the value that enabled or disabled the subchart, if one did.
    switch: str = ""
    # These are all the paths that could have decided, each with its value.
    settings: tuple[tuple[str, Setting], ...] = ()

    @property
    def name(self) -> str:
        return "/".join(self.path)


Subcharts = dict[SubchartPath, Subchart]


def evaluate_subcharts(chart: Chart, values: Table, helm: int = 4) -> Subcharts:
    """Every subchart at any depth, parents first. `helm` is the major version. Raises BadInput past the limit."""
    return {each.path: each for each in _Evaluation(helm).below(chart, values, (), True)}


@dataclass(frozen=True)
class _Child:
    name: str
    chart: Chart
    vendored: bool = True


class _Evaluation:
    def __init__(self, helm: int) -> None:
        self._helm = helm
        self._count = 0
        self._processed: set[int] = set()

    def below(
        self, chart: Chart, values: Table, path: SubchartPath, on: bool | Unknown, evaluated: bool = True
    ) -> Iterator[Subchart]:
        # Helm stops evaluating at a chart that declares no dependencies, so every subchart below that one is enabled.
        evaluated = evaluated and chart.dependencies is not None
        declared = (chart.dependencies or ()) if evaluated else ()
        children = _children(chart, declared)
        if self._helm == 3 and id(chart) in self._processed and on is not False:
            # Helm 3 renames aliased dependencies in place, so a second alias of their parent no longer finds them.
            declared = tuple(replace(each, name=each.key) for each in declared)
            children = [child for child in _children(chart, declared) if child.vendored] + [
                child for child in children if not child.vendored
            ]
        if on is not False:
            self._processed.add(id(chart))
        self._count += len(children)
        if self._count > MAX_SUBCHARTS:
            raise BadInput(f"the chart has more than {MAX_SUBCHARTS:,} subcharts, counting each alias")
        # At every depth Helm lays this chart's defaults under the top of the values, not under its own key.
        # That is how a subchart's default `tags` count, and why a nested alias's own defaults do not.
        values = self._coalesced(chart, children, values) if declared else values
        by_key = {dependency.key: dependency for dependency in declared}
        for child in children:
            own, switch, settings = _decide(by_key.get(child.name), values, path)
            enabled = False if on is False or own is False else own if on is True else on
            yield Subchart((*path, child.name), child.chart if child.vendored else None, enabled, switch, settings)
            yield from self.below(child.chart, values, (*path, child.name), enabled, evaluated)

    def _coalesced(self, chart: Chart, children: Sequence[_Child], given: Table) -> Table:
        """Merge `given` over the defaults of a chart and of all its subcharts."""
        values = self._with_defaults(given, chart.values, {child.name for child in children})
        for child in children:
            own = opened(entry(values, child.name))
            own = dict(own) if isinstance(own, dict) else {}
            inherited, local = (opened(entry(table, "global")) for table in (values, own))
            if isinstance(inherited, dict):
                own["global"] = overlaid(local if isinstance(local, dict) else {}, inherited)
            nested = [_Child(each.name, each) for each in child.chart.subcharts]
            values[child.name] = self._coalesced(child.chart, nested, own)
        return values

    def _with_defaults(self, given: Table, defaults: Table, subcharts: set[str]) -> Table:
        values = dict(given)
        for key in (*defaults, *(given if REST in defaults else ())):
            value, default = entry(given, key), entry(defaults, key)
            if key not in given and REST not in given:
                if default is not None or self._helm == 3:
                    values[key] = self._usable(default)
            elif value is None:
                # A null takes a default away. Under a subchart's key it is kept for that chart's own defaults.
                values.pop(key, None)
            elif isinstance(value, dict) and isinstance(below := opened(default), dict):
                below = below if key in subcharts else self._usable(below)
                values[key] = overlaid(below, value) if key in subcharts else _less_nulls(overlaid(below, value), below)
        return values

    def _usable(self, default: Any) -> Any:
        """Helm 4 drops the nulls in a chart's defaults, where Helm 3 lets them take a subchart's default away."""
        if self._helm == 3 or not isinstance(default, dict):
            return default
        return {key: self._usable(value) for key, value in default.items() if value is not None}


def _less_nulls(table: Table, defaults: Table) -> Table:
    return {
        key: _less_nulls(value, defaults[key])
        if isinstance(value, dict) and isinstance(defaults.get(key), dict)
        else value
        for key, value in table.items()
        if value is not None or defaults.get(key) is None
    }


def _children(chart: Chart, declared: Sequence[Dependency]) -> list[_Child]:
    def fits(sub: Chart, dependency: Dependency) -> bool:
        return sub.name == dependency.name and in_range(sub.version, dependency.version)

    # A chart outside its dependency's range keeps its own name, whatever the alias.
    children = [_Child(sub.name, sub) for sub in chart.subcharts if not any(fits(sub, each) for each in declared)]
    for dependency in declared:
        if sub := next((sub for sub in chart.subcharts if fits(sub, dependency)), None):
            children.append(_Child(dependency.key, sub))
        elif all(sub.name != dependency.name for sub in chart.subcharts):
            defaults = Unknown(f"the defaults of {dependency.name}, which is not vendored", dependency.version)
            children.append(_Child(dependency.key, Chart(dependency.name, "", values={REST: defaults}), False))
    return children


def _decide(
    dependency: Dependency | None, values: Table, parent: SubchartPath
) -> tuple[bool | Unknown, str, tuple[tuple[str, Setting], ...]]:
    """The first condition that holds a boolean decides. Failing that, any true tag beats the false ones."""
    if dependency is None:
        return True, "", ()
    # Helm trims the list and not its items, so the second path of "a, b" starts with a space and is never found.
    paths = [".".join((*parent, each)) for each in dependency.condition.strip().split(",") if each]
    conditions = [(path, _setting(entry(values, *path.split(".")))) for path in paths]
    tags = [(f"tags.{tag}", _setting(entry(values, "tags", tag))) for tag in dependency.tags]
    ranked = [
        *(each for each in conditions if each[1] is not None),
        *(each for each in tags if each[1] is True),
        *(each for each in tags if isinstance(each[1], Unknown)),
        *(each for each in tags if each[1] is False),
    ]
    switch, setting = ranked[0] if ranked else ("", None)
    return True if setting is None else setting, switch, (*conditions, *tags)


def _setting(value: Any) -> Setting:
    return value if isinstance(value, bool | Unknown) else None
