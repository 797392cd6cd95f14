"""Findings for the subcharts that a change to a HelmRelease, or to its chart, switches on or off."""

from collections.abc import Collection, Iterator

from helmhold.charts import words
from helmhold.charts.chart import Chart
from helmhold.charts.contents import crd_names, documents_by_subchart, object_items, objects_in, template_items
from helmhold.charts.subcharts import Subchart, SubchartPath
from helmhold.charts.values import Unknown, Values, entry
from helmhold.charts.words import Effects
from helmhold.managers.flux.subchart_states import (
    SubchartState,
    applies_disabled_crds,
    crd_policy,
    state_after,
    state_of,
)
from helmhold.managers.flux.target import spec_target
from helmhold.managers.flux.values import FluxVersion
from helmhold.model.base import Json
from helmhold.model.case import Rule
from helmhold.model.keys import Kind
from helmhold.model.manifest import Manifest
from helmhold.model.policy import Policy
from helmhold.model.report import UNKNOWN_RULE, ReportFinding, Severity
from helmhold.model.text import printable

_DATA_KINDS = Policy().all_data_kinds
_VENDOR = "Run helm dependency build, or give the packaged chart."


def subchart_findings(
    before_chart: Chart | None,
    before_values: Values | None,
    after_chart: Chart,
    after_values: Values,
    helm_release: Json,
    flux_version: FluxVersion | None = None,
    *,
    manifest: Manifest | None = None,
    data_kinds: Collection[Kind] = _DATA_KINDS,
) -> list[ReportFinding]:
    """`subchart-toggled` for each subchart that the change switches, and `unknown` where that cannot be told.

    The values come from `flux_values`; give it the earlier ones as `previous` for the later side.
    `helm_release` is the later object. With no `before_chart` it is a first install, where only the
    CRDs of disabled subcharts are reported. `flux_version` is (major, minor), and None means a current one.
    `manifest` is the running revision's, which makes the objects to be deleted exact. A switch that
    is unknown, with the same inputs on both sides, does not change and is not reported.
    Raises BadInput for a chart past the limits.
    """
    if before_chart == after_chart and before_values == after_values:
        return []
    before = state_of(before_chart, before_values or Values({}), flux_version) if before_chart else None
    after = state_after(before_chart, before_values, after_chart, after_values, helm_release, flux_version)
    change = SubchartChange(before, after, helm_release, flux_version, manifest, data_kinds)
    return [*(finding for _, finding in change.toggles()), *change.unknowns(), *change.stray_crds()]


class SubchartChange:
    """Two states of one release. With no `before` it is a first install."""

    def __init__(
        self,
        before: SubchartState | None,
        after: SubchartState,
        helm_release: Json,
        flux_version: FluxVersion | None = None,
        manifest: Manifest | None = None,
        data_kinds: Collection[Kind] = _DATA_KINDS,
    ) -> None:
        self._is_install = before is None
        self._before = before or SubchartState({}, {}, {}, {})
        self._after = after
        self._release = helm_release
        self._version = flux_version
        self._policy = crd_policy(helm_release, "upgrade" if before else "install", flux_version)
        self._manifest = manifest
        self._data_kinds = data_kinds
        self._paths = [] if self._is_install else list(self._before.subcharts | after.subcharts)

    def toggles(self) -> Iterator[tuple[Subchart, ReportFinding]]:
        """The subcharts that are switched, each in its final state.

        One that only follows its parent is reported with it.
        """
        for path in self._paths:
            if not self._flips(path) or self._flips(path[:-1]):
                continue
            on = self._after.enabled(path) is True
            effects = self.effects(path, on)
            if effects.is_empty:
                continue
            was, now = self._before.subcharts.get(path), self._after.subcharts.get(path)
            subchart = now or Subchart(path, None, False)
            anyway = applies_disabled_crds(self._version) and self._policy != "Skip" and bool(was and now)
            details = (
                words.arrival(effects, self._policy, anyway) if on else words.departure(effects, applied_anyway=anyway)
            )
            switch = subchart.switch or (was.switch if was and now else "") or _first_switch(subchart)
            message = [f"Subchart {subchart.name} is switched {'on' if on else 'off'}{self._cause(was, now)}", *details]
            fix = words.toggle_fix(on, switch, effects)
            yield subchart, self._finding(Rule.SUBCHART_TOGGLED, effects.severity(on), message, fix)

    def unknowns(self) -> Iterator[ReportFinding]:
        for path in self._paths:
            was, now, name = self._before.enabled(path), self._after.enabled(path), "/".join(path)
            sides = [
                (side.subcharts[path], side.enabled(path))
                for side in (self._after, self._before)
                if path in side.subcharts
            ]
            if self._may_flip(path) and not self._may_flip(path[:-1]):
                subchart, cause = next((each, state) for each, state in sides if isinstance(state, Unknown))
                message = [f"Cannot tell whether subchart {name} is switched on or off: it depends on {cause.reason}."]
                if was is not False and now is not True and (lost := self.effects(path, on=False).lost_data):
                    message.append(f"Switching it off would delete data: {words.names(lost)}.")
                if (
                    was is not True
                    and now is not False
                    and self._policy != "Skip"
                    and (crds := self.effects(path, True).crds)
                ):
                    message.append(f"Switching it on would install CRDs: {words.names(crds)}.")
                fix = (
                    f"Set {subchart.switch} in spec.values, or give what it depends on." if subchart.chart else _VENDOR
                )
                yield self._finding(UNKNOWN_RULE, Severity.WARNING, message, fix)
            elif any(each.chart is None and state is not False for each, state in sides):
                message = [
                    f"Subchart {name} is declared and not vendored, so its objects, CRDs and subcharts are unknown."
                ]
                yield self._finding(UNKNOWN_RULE, Severity.WARNING, message, _VENDOR)

    def stray_crds(self) -> Iterator[ReportFinding]:
        """CRDs that Flux applies for a subchart that stays off."""
        if self._policy == "Skip":
            return
        for path, subchart in self._after.subcharts.items():
            if subchart.enabled is not False or self._before.enabled(path) is not False or not subchart.chart:
                continue
            unpreserved = self._after.for_crds[path].enabled is True
            if not (unpreserved or self._version is None or applies_disabled_crds(self._version)):
                continue
            crds, earlier = crd_names(subchart.chart), self._before.subcharts.get(path)
            is_new = bool(set(crds) - set(crd_names(earlier.chart) if earlier and earlier.chart else ()))
            if unpreserved:
                why = "only by a preserved value, and Flux chooses CRDs without those. It will install"
                severity, fix = Severity.WARNING, f"Set {subchart.switch}: false."
            elif is_new or self._version:
                why = "but Flux before 2.5 applies a disabled subchart's CRDs anyway"
                severity = Severity.WARNING if is_new and self._version else Severity.INFO
                fix = "Use Flux 2.5 or later, or set spec.install.crds and spec.upgrade.crds: Skip."
            else:
                continue
            if crds:
                message = [f"Subchart {subchart.name} is off, {why}: {words.names(crds)}."]
                yield self._finding(Rule.SUBCHART_TOGGLED, severity, message, fix)

    def effects(self, path: SubchartPath, on: bool) -> Effects:
        having, lacking = (self._after, self._before) if on else (self._before, self._after)
        group = [
            each for each in having.subcharts.values() if each.path[: len(path)] == path and each.enabled is not False
        ]
        charts = {each.name: each.chart for each in group if each.chart}
        # These CRDs neither come nor go, because something else has them too, such as another alias of the chart.
        shared = {
            name
            for each in lacking.subcharts.values()
            if each.enabled is True and each.chart
            for name in crd_names(each.chart)
        }
        crds = [name for chart in charts.values() for name in crd_names(chart) if name not in shared]
        unvendored = [each.name for each in group if not each.chart]
        if not on and self._manifest and (sources := documents_by_subchart(self._manifest)):
            # Helm 3 can file an undeclared subchart under its parent's real name in place of the alias.
            inner = {each.path[-1:] for each in group}
            misfiled = {source for source in sources if source not in having.subcharts and source[-1:] in inner}
            ours = (source for source in sources if source[: len(path)] == path or source in misfiled)
            documents = (text for source in ours for text in sources[source])
            return Effects(
                crds, object_items(objects_in(documents, self._manifest.namespace), self._data_kinds), True, unvendored
            )
        items = [item for name, chart in charts.items() for item in template_items(chart, f"{name}/", self._data_kinds)]
        return Effects(crds, items, False, unvendored)

    def _flips(self, path: SubchartPath) -> bool:
        return {self._before.enabled(path), self._after.enabled(path)} == {True, False}

    def _may_flip(self, path: SubchartPath) -> bool:
        was, now = self._before.enabled(path), self._after.enabled(path)
        if not (isinstance(was, Unknown) or isinstance(now, Unknown)):
            return False
        return was != now or self._before.inputs(path) != self._after.inputs(path)

    def _cause(self, was: Subchart | None, now: Subchart | None) -> str:
        if not (was and now):
            return f": the new chart {'adds' if now else 'no longer has'} it."
        earlier, later = (entry(side.given, *was.switch.split(".")) for side in (self._before, self._after))
        if isinstance(earlier, bool) and later is None:
            return (
                f": {was.switch}: {str(earlier).lower()} is no longer set, "
                "and Flux does not reuse earlier values as the Helm CLI does."
            )
        is_given = isinstance(entry(self._after.given, *now.switch.split(".")), bool)
        if is_given and entry(self._after.given, *now.switch.split(".")) != now.enabled:
            return f": {now.switch} is only a preserved value, and Flux prunes a chart that has CRDs without those."
        if not now.switch:
            return f": {was.switch} no longer holds a boolean." if was.switch else "."
        source = "" if is_given else " by the chart's default"
        return f": {now.switch} is {str(now.enabled).lower()}{source}."

    def _finding(self, rule: str, severity: Severity, sentences: list[str], fix: str) -> ReportFinding:
        target = spec_target(self._release)
        return ReportFinding(
            rule=rule,
            severity=severity,
            namespace=target.namespace,
            release=target.name,
            message=printable(" ".join(sentences)),
            fix=printable(fix),
        )


def _first_switch(subchart: Subchart) -> str:
    return next((path for path, _ in subchart.settings), "")
