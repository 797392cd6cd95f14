"""Subcharts that an upgrade switches on or off, as found between two of a release's records."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from helmhold.charts import words
from helmhold.charts.chart import Chart
from helmhold.charts.contents import crd_names, documents_by_subchart, object_items, objects_in
from helmhold.charts.subcharts import SubchartPath, evaluate_subcharts
from helmhold.charts.values import Table
from helmhold.model.keys import Kind
from helmhold.model.manifest import Manifest, ManifestObject
from helmhold.model.record import Record
from helmhold.model.text import printable


@dataclass(frozen=True)
class Toggle:
    path: SubchartPath
    on: bool
    message: str
    fix: str
    # These are the CRDs that Flux is about to install.
    crds: Sequence[str] = ()


class UpgradePreview(Protocol):
    """An upgrade that a manager is about to make."""

    def toggles(self, chart: Chart, data_kinds: Collection[Kind]) -> Iterator[Toggle]: ...

    def message(self, toggle: Toggle, present: Collection[str], upgrade_has_begun: bool) -> str:
        """`present` names those of the toggle's CRDs that are already in the cluster."""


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
    """The CRDs of an enabled subchart, and of the subcharts inside it that these values leave enabled."""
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
    """The objects that come or go with the subchart.

    If they cannot be told apart, returns all the objects that only one manifest has, and False.
    """
    if sources := documents_by_subchart(having):
        documents = (text for source, texts in sources.items() if source[: len(path)] == path for text in texts)
        return objects_in(documents, having.namespace), True
    others = {obj.key for obj in lacking.objects()}
    return [obj for obj in having.objects() if obj.key not in others], False
