"""The subcharts that Flux is about to switch, foreseen from a HelmRelease before Helm writes a record."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from helmhold.charts import words
from helmhold.charts.chart import Chart
from helmhold.charts.toggles import Toggle, UpgradePreview
from helmhold.charts.values import Table, Values
from helmhold.managers.base import Lookup
from helmhold.managers.flux.subchart_findings import SubchartChange
from helmhold.managers.flux.subchart_states import SubchartState, crd_policy, state_after, state_of
from helmhold.managers.flux.values import flux_values
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.keys import Kind
from helmhold.model.record import Record


@dataclass(frozen=True)
class _Preview:
    helm_release: Json
    values: Values
    running: Record
    body: Json

    def toggles(self, chart: Chart, data_kinds: Collection[Kind]) -> Iterator[Toggle]:
        return foreseen(self.helm_release, chart, self.values, self.running, self.body, data_kinds)

    def message(self, toggle: Toggle, present: Collection[str], upgrade_has_begun: bool) -> str:
        return foreseen_message(toggle, present, upgrade_has_begun)


def preview(helm_release: Json, lookup: Lookup, running: Record, body: Json) -> UpgradePreview | None:
    config = dig_as(dict, body, "config") or {}
    # The artifact already has its valuesFiles merged in.
    values = replace(flux_values(helm_release, lookup, Values(config), live=True), files=())
    return _Preview(helm_release, values, running, body) if may_toggle(helm_release, running, config, values) else None


def may_toggle(helm_release: Json, running: Record, config: Table, values: Values) -> bool:
    """Whether the chart is worth fetching. Only a boolean, a null or another chart can switch a subchart."""
    attempted = dig(helm_release, "status", "lastAttemptedRevision")
    return attempted not in (None, running.chart_version) or set(_switches(config)) != set(_switches(values.table))


def foreseen(
    helm_release: Json, chart: Chart, values: Values, running: Record, body: Json, data_kinds: Collection[Kind]
) -> Iterator[Toggle]:
    """`body` is the running record's, and `chart` is the one that Flux is about to use."""
    config = Values(dig_as(dict, body, "config") or {})
    stored = replace(chart, values=dig_as(dict, body, "chart", "values") or {})
    before = _as_recorded(state_of(chart, config), chart, running)
    after = state_after(stored, config, chart, values, helm_release)
    change = SubchartChange(before, after, helm_release, manifest=running.manifest, data_kinds=data_kinds)
    applies_crds = crd_policy(helm_release, "upgrade", None) != "Skip"
    for subchart, finding in change.toggles():
        on = subchart.enabled is True
        crds = change.effects(subchart.path, on).crds if on and applies_crds else ()
        yield Toggle(subchart.path, on, finding.message, finding.fix, crds)


def foreseen_message(toggle: Toggle, present: Collection[str], upgrade_has_begun: bool) -> str:
    """`present` are the toggle's CRDs that the cluster had a moment ago."""
    when = "after Flux began the upgrade" if upgrade_has_begun else "before Helm wrote a new revision"
    if not toggle.crds:
        crds = ""
    elif not present:
        crds = " The CRDs were not applied yet."
    else:
        crds = f" Already in the cluster: {words.names(sorted(present))}."
    return f"{toggle.message} Seen in the HelmRelease, {when}.{crds} This alert by itself holds nothing."


def _as_recorded(state: SubchartState, chart: Chart, running: Record) -> SubchartState:
    """Take the enabled dependencies from the record, because the chart may have changed since it was installed."""
    wrong = {
        each.key
        for each in chart.dependencies or ()
        if state.enabled((each.key,)) is not (each.key in running.subcharts)
    }
    subcharts = {
        path: replace(each, enabled=path[0] in running.subcharts, switch="") if path[0] in wrong else each
        for path, each in state.subcharts.items()
    }
    return replace(state, subcharts=subcharts)


def _switches(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[object, ...]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _switches(item, (*path, key))
    elif value is None or isinstance(value, bool):
        yield (*path, value)
