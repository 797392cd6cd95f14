"""Which subcharts a release has under Flux, whose version and settings change what Helm would do alone."""

import json
from dataclasses import dataclass, replace
from functools import reduce

from helmhold.charts.chart import Chart
from helmhold.charts.subcharts import SubchartPath, Subcharts, evaluate_subcharts
from helmhold.charts.values import REST, Table, Unknown, Values, overlaid, read_tables, resolved
from helmhold.managers.flux.values import FluxVersion
from helmhold.model.base import Json, dig

_SKIPS_DISABLED_CRDS = (2, 5)
_USES_HELM_4 = (2, 8)


@dataclass(frozen=True)
class SubchartState:
    """A chart's subcharts under one set of values."""

    subcharts: Subcharts
    # These are the subcharts if we assume that the unreadable sources set nothing.
    assumed: Subcharts
    # These are the subcharts as Flux sees them when it applies CRDs, which is before Helm adds preserved values.
    for_crds: Subcharts
    given: Table

    def enabled(self, path: SubchartPath) -> bool | Unknown:
        return self.subcharts[path].enabled if path in self.subcharts else False

    def inputs(self, path: SubchartPath) -> list[object]:
        return [each[path].settings if path in each else None for each in (self.subcharts, self.assumed)]


def state_of(chart: Chart, values: Values, flux_version: FluxVersion | None = None) -> SubchartState:
    chart = replace(chart, values=_defaults(chart, values))
    helm = 3 if flux_version and flux_version < _USES_HELM_4 else 4
    found = evaluate_subcharts(chart, values.table, helm)
    assumed = found if values.readable is None else evaluate_subcharts(chart, values.readable, helm)
    return SubchartState(found, assumed, found, values.table)


def state_after(
    old_chart: Chart | None,
    old_values: Values | None,
    chart: Chart,
    values: Values,
    helm_release: Json,
    flux_version: FluxVersion | None = None,
) -> SubchartState:
    """The subcharts after an upgrade. With `preserveValues`, they depend on the earlier chart and values too."""
    if not (values.fresh and old_chart):
        return state_of(chart, values, flux_version)
    # Helm reuses the old chart's defaults along with the old values.
    reused = replace(chart, values=_defaults(old_chart, old_values or Values({})))
    state, first = (
        state_of(reused, replace(values, files=()), flux_version),
        state_of(chart, values.fresh, flux_version),
    )
    has_crds = chart.crds or any(each.chart and each.chart.crds for each in first.subcharts.values())
    if (
        not has_crds
        or crd_policy(helm_release, "upgrade", flux_version) == "Skip"
        or applies_disabled_crds(flux_version)
    ):
        return state
    # To choose CRDs, Flux prunes the chart by the new values alone. Helm cannot bring back what that took out.
    subcharts = {
        path: first.subcharts[path] if each.enabled and first.subcharts.get(path, each).enabled is not True else each
        for path, each in state.subcharts.items()
        if path in first.subcharts
    }
    return replace(state, subcharts=subcharts, for_crds=first.subcharts)


def applies_disabled_crds(flux_version: FluxVersion | None) -> bool:
    return flux_version is not None and flux_version < _SKIPS_DISABLED_CRDS


def crd_policy(helm_release: Json, action: str, flux_version: FluxVersion | None) -> str:
    """The API's comments say that upgrades skip CRDs by default. That ended with Flux 2.1, as did skipCRDs."""
    legacy = flux_version is not None and flux_version < (2, 2)
    skips = legacy and (action == "upgrade" or dig(helm_release, "spec", "install", "skipCRDs"))
    return str(dig(helm_release, "spec", action, "crds") or ("Skip" if skips else "Create"))


def with_values_files(chart: Chart, values: Values) -> Chart:
    """The chart as source-controller packages it."""
    if not values.files:
        return chart
    defaults = _defaults(chart, values)
    text = json.dumps(resolved(defaults), ensure_ascii=False, default=str)
    return replace(chart, values=defaults, files={**chart.files, "values.yaml": text.encode(errors="replace")})


def _defaults(chart: Chart, values: Values) -> Table:
    """source-controller packages the chart with its valuesFiles, merged, in place of values.yaml."""
    if not values.files:
        return chart.values
    tables = [
        next(iter(read_tables(chart.other_files[name], name)), {})
        if name in chart.other_files
        else {REST: Unknown(f"the values file {name.lstrip('/')}, which is not in the chart")}
        for name in values.files
    ]
    return reduce(overlaid, tables)
