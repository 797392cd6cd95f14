"""Toggled subcharts of a running release: foreseen from its HelmRelease, or found between two of its records."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from helmhold.model.base import Json, dig, dig_as
from helmhold.model.chart import Chart
from helmhold.model.keys import Kind
from helmhold.model.manifest import Manifest, ManifestObject
from helmhold.model.record import Record
from helmhold.model.text import printable
from helmhold.model.values import Table, Values
from helmhold.rules import subchart_words as words
from helmhold.rules.subchart_contents import crd_names, documents_by_subchart, object_items, objects_in
from helmhold.rules.subchart_states import State, crd_policy, state_after, state_of
from helmhold.rules.subchart_switches import SubchartPath, evaluate_subcharts
from helmhold.rules.subcharts import Change


@dataclass(frozen=True)
class Toggle:
    path: SubchartPath
    on: bool
    message: str
    fix: str
    # Those that Flux is about to install.
    crds: Sequence[str] = ()


def may_toggle(helm_release: Json, running: Record, config: Table, values: Values) -> bool:
    """Whether the chart is worth fetching. Only a boolean, a null or another chart can switch a subchart."""
    attempted = dig(helm_release, "status", "lastAttemptedRevision")
    return attempted not in (None, running.chart_version) or set(_switches(config)) != set(_switches(values.table))


def source_is_current(helm_release: Json, source: Json) -> bool:
    """For a moment after a HelmRelease names another version, its HelmChart still has the old chart."""
    wanted = dig(helm_release, "spec", "chart", "spec")
    same = all((dig(wanted, key) or "*") == (dig(source, "spec", key) or "*") for key in ("chart", "version"))
    observed = dig(source, "status", "observedGeneration") == dig(source, "metadata", "generation")
    return observed and (same or not wanted)


def foreseen(
    helm_release: Json, chart: Chart, values: Values, running: Record, body: Json, data_kinds: Collection[Kind]
) -> Iterator[Toggle]:
    """`body` is the running record's, and `chart` is the one that Flux is about to use."""
    config = Values(dig_as(dict, body, "config") or {})
    stored = replace(chart, values=dig_as(dict, body, "chart", "values") or {})
    before = _as_recorded(state_of(chart, config), chart, running)
    after = state_after(stored, config, chart, values, helm_release)
    change = Change(before, after, helm_release, manifest=running.manifest, data_kinds=data_kinds)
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


def recorded(old: Record, new: Record) -> list[tuple[SubchartPath, bool]]:
    """Each subchart that one record has and the other lacks, with whether the new one has it."""
    # Helm prunes disabled dependencies from the stored metadata, and stores no subchart's own.
    paths: set[SubchartPath] = {(name,) for name in old.subcharts.keys() ^ new.subcharts.keys()}
    was, now = (documents_by_subchart(record.manifest) for record in (old, new))
    had, has = ({path[:end] for path in side for end in range(1, len(path) + 1)} for side in (was, now))
    if was and now:
        paths |= {path for path in had ^ has if len(path) > 1}
    toggles = []
    for path in sorted(paths):
        if any(path[:end] in paths for end in range(1, len(path))):
            continue
        # A library chart that a new version brings has no condition and renders nothing.
        condition = old.subcharts.get(path[0]) or new.subcharts.get(path[0])
        if condition or path in had | has or old.chart_version == new.chart_version:
            toggles.append((path, path in has if len(path) > 1 else path[0] in new.subcharts))
    return toggles


def subchart_crds(chart: Chart, config: Table, path: SubchartPath) -> list[str]:
    """Those of a subchart that is on, and of the subcharts in it that these values leave on."""
    return [
        name
        for each in evaluate_subcharts(chart, config).values()
        if each.chart and (each.path == path or (each.path[: len(path)] == path and each.enabled is True))
        for name in crd_names(each.chart)
    ]


def recorded_toggle(
    path: SubchartPath,
    on: bool,
    records: tuple[Record, Record],
    revision: int,
    failed: bool,
    crds: Sequence[str] | None,
    data_kinds: Collection[Kind],
) -> Toggle:
    """`crds` is None where the chart could not be read."""
    having, lacking = reversed(records) if on else records
    objects, exact = _objects(path, having.manifest, lacking.manifest)
    items = object_items(objects, data_kinds)
    state = "on" if on else "off"
    # A nested subchart shows only in what it renders, which a condition in its templates can change too.
    verb = f"was switched {state}" if len(path) == 1 else f"{'began' if on else 'ceased'} to render objects"
    sentences = [f"Subchart {'/'.join(path)} {verb} in revision {revision}{', which failed' if failed else ''}."]
    whose = "It" if exact else "That revision"
    if labels := [item.label for item in items if on or not item.kept]:
        sentences.append(f"{whose} {'adds' if on else 'drops'} {words.names(labels)}.")
    if kept := [item.label for item in items if item.kept and not on]:
        sentences.append(f"Kept by their resource policy: {words.names(kept)}.")
    if crds and on:
        sentences.append(f"Flux has already applied its CRDs, unless the crds policy is Skip: {words.names(crds)}.")
    elif crds:
        sentences.append(f"Its CRDs stay behind, with their custom resources: {words.names(crds)}.")
    elif crds is None:
        fate = "Flux has already applied any; the Helm CLI applies none on upgrade" if on else "any stay behind"
        sentences.append(f"Records do not show the CRDs in a subchart's crds/ folder: {fate}.")
    sentences.append("Seen in Helm's records, after the upgrade.")
    condition = having.subcharts.get(path[0], "").partition(",")[0].strip() if len(path) == 1 else ""
    undo = f"set {condition}: {'false' if on else 'true'}" if condition else "revert the change"
    return Toggle(path, on, printable(" ".join(sentences)), printable(f"If that was not meant, {undo}."))


def _objects(path: SubchartPath, having: Manifest, lacking: Manifest) -> tuple[list[ManifestObject], bool]:
    """The subchart's objects or, with False, all that only one manifest has."""
    if sources := documents_by_subchart(having):
        documents = (text for source, texts in sources.items() if source[: len(path)] == path for text in texts)
        return objects_in(documents, having.namespace), True
    others = {obj.key for obj in lacking.objects()}
    return [obj for obj in having.objects() if obj.key not in others], False


def _as_recorded(state: State, chart: Chart, running: Record) -> State:
    """The record knows better than today's chart which of the top chart's dependencies are running."""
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
