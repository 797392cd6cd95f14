"""What a change to a HelmRelease's values does."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from helmhold.check.changes.inputs import differing, find_input, input_outcomes
from helmhold.check.changes.outcomes import Concern, Impact, changed_at, described, doubts, unchecked, unknown
from helmhold.check.changes.rendering import Rendering
from helmhold.check.changes.sides import Comparison, Side
from helmhold.check.changes.storage_values import ValuePath
from helmhold.check.changes.switches import by_convention, flipped_switch, new_major
from helmhold.check.managers.flux.sources import ChartOrigin, chart_changed_at, chart_origin
from helmhold.check.model.forecast import Outlook
from helmhold.check.model.placed import Location, Placed
from helmhold.check.model.versions import gist_of
from helmhold.managers.base import Lookup
from helmhold.managers.flux.subchart_findings import subchart_findings
from helmhold.managers.flux.subchart_states import with_values_files
from helmhold.managers.flux.target import spec_target
from helmhold.managers.flux.values import flux_values
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.report import UNKNOWN_RULE

_ABOUT_DATA = re.compile(
    r"claimName|VolumeClaim|subPath|^(?=.*\$patch\W+delete).*kind\W+(StatefulSet|Namespace|CustomRes)"
)


def values_outcomes(
    old: Placed, new: Placed, was: ChartOrigin, now: ChartOrigin, change: Comparison
) -> Iterator[Impact]:
    yield from subchart_outcomes(old, new, was, now, change)
    before, after = (placed.spec | {"valuesFrom": _references(placed)} for placed in (old, new))
    for field in differing(before, after, ("values", "valuesFrom")):
        yield Impact(Outlook.UPGRADE, f"spec.{field} changes.", changed_at(old, new, ("spec", field)))
    yield from (inputs := input_outcomes(_inputs(new), old, new, change))
    values = new.spec.get("values")
    if old.hidden != new.hidden and not change.cluster and (doubted := doubts(values, values, old, new)):
        message = f"The values of {new.key} use {described(doubted)}, which is secret or unseen and may change."
        yield unchecked(message, "Review the change in the clear.", new.at("spec", "values"))
    if now.seen:
        return

    def locate(path: ValuePath) -> Location:
        is_inline = dig(old.spec, "values", path[0]) != dig(values, path[0])
        return (
            new.at("spec", "values", *path) if is_inline else inputs[0].at if inputs else new.at("spec", "valuesFrom")
        )

    merged = old.spec.get("values"), values
    if (before["valuesFrom"] or after["valuesFrom"]) and (inputs or differing(before, after, ("values", "valuesFrom"))):
        merged = _readable(old, change.before, change), _readable(new, change.after, change)
    if was.revision != now.revision:
        table, at = _readable(old, change.before, change), chart_changed_at(was, now)
        yield from new_major((was.revision, now.revision), table, new, spec_target(new.obj).name, at)
    if _patches_about_data(old) != _patches_about_data(new):
        message = f"{new.key} changes a post-renderer that is about data. Only the chart can tell what that does."
        yield unknown(message, "Pass the chart with --chart.", new.at("spec", "postRenderers"))
    yield from by_convention(*merged, new, spec_target(new.obj).name, locate)


def _readable(release: Placed, side: Side, change: Comparison) -> object:
    """Its values, from the sources that can be read."""
    values = flux_values(release.obj, _lookup(release, side), flux_version=change.flux_version, live=not release.origin)
    return values.table if values.readable is None else values.readable


def subchart_outcomes(
    old: Placed | None, new: Placed, was: ChartOrigin | None, now: ChartOrigin, change: Comparison
) -> Iterator[Impact]:
    """With no `old`, this is a first install. If the earlier chart is not known, we assume that it was the same."""
    if not now.seen:
        return
    version, before_chart, before = change.flux_version, None, None
    if old and was:
        before_chart = (was.seen or now.seen).chart
        before = flux_values(old.obj, _lookup(old, change.before), flux_version=version, live=not old.origin)
    after = flux_values(new.obj, _lookup(new, change.after), before, flux_version=version)
    if findings := subchart_findings(before_chart, before, now.seen.chart, after, new.obj, version):
        at = _values_changed_at(old or new, new, change) or chart_changed_at(was or now, now)
        concerns = tuple(Concern(each.rule, each.severity, each.message, each.fix, at) for each in findings)
        doubt = next((each for each in findings if each.rule == UNKNOWN_RULE), None)
        yield Impact(Outlook.UNKNOWN if doubt else Outlook.UPGRADE, (doubt or findings[0]).message, at, concerns)


def rendering_of(release: Placed, side: Side, change: Comparison) -> Rendering:
    version, target, origin = change.flux_version, spec_target(release.obj), chart_origin(release, side)
    previous = None
    if side is change.after and (old := change.predecessor(release)):
        previous = flux_values(old.obj, _lookup(old, change.before), flux_version=version, live=not old.origin)
    values = flux_values(release.obj, _lookup(release, side), previous, flux_version=version, live=not release.origin)
    chart = with_values_files(origin.seen.chart, replace(values, files=origin.values_files)) if origin.seen else None
    return Rendering(target.name, target.namespace, values, chart, (origin.address, origin.revision), _steps(release))


def _steps(release: Placed) -> list[Json]:
    steps = (dig_as(dict, each, "kustomize") or {} for each in dig_as(list, release.spec, "postRenderers") or ())
    return [each for step in steps if (each := _patches(step))]


def _patches_about_data(release: Placed) -> set[str]:
    patches = (str(patch) for step in _steps(release) for patch in step["patches"])
    return {gist_of(patch) for patch in patches if _ABOUT_DATA.search(patch)}


def _patches(step: Json) -> Json:
    """A post-renderer's patches in one list, with no field that could name a file. Images have no say in data."""
    merges = [{"patch": each} for each in dig_as(list, step, "patchesStrategicMerge") or ()]
    entries = [*merges, *(dig_as(list, step, "patches") or ()), *(dig_as(list, step, "patchesJson6902") or ())]
    patches = [
        {"patch": patch if isinstance(patch, str) else json.dumps(patch, default=str), "target": dig(entry, "target")}
        for entry in entries
        if (patch := dig(entry, "patch"))
    ]
    return {"patches": patches} if patches else {}


def _lookup(release: Placed, side: Side) -> Lookup:
    return lambda key: found.obj if (found := find_input(key, release, side).placed) else None


def _values_changed_at(old: Placed, new: Placed, change: Comparison) -> Location | None:
    if switch := flipped_switch(old.spec.get("values"), new.spec.get("values")):
        return new.at("spec", "values", *switch)
    if fields := differing(old.spec, new.spec, ("values", "valuesFrom")):
        return changed_at(old, new, ("spec", fields[0]))
    return next((outcome.at for outcome in input_outcomes(_inputs(new), old, new, change)), None)


def _references(placed: Placed) -> list[Json]:
    defaults = {"valuesKey": "values.yaml"}
    return [defaults | {k: v for k, v in each.items() if v} for each in placed.spec.get("valuesFrom") or ()]


def _inputs(placed: Placed) -> list[tuple[ObjectKey, str]]:
    return [
        (ObjectKey.at(Kind("", each.get("kind", "")), each.get("name", ""), placed.key.namespace), each["valuesKey"])
        for each in _references(placed)
    ]
