"""Where a HelmRelease's chart comes from, and how much that says about the name in its Chart.yaml."""

from dataclasses import dataclass, replace
from typing import Any

from helmhold.check.changes.outcomes import changed_at
from helmhold.check.changes.sides import SeenChart, Side
from helmhold.check.model.placed import Location, Placed
from helmhold.check.model.shapes import EXTERNAL_ARTIFACT
from helmhold.check.model.tree import Tree, joined, parent
from helmhold.managers.flux import SOURCE_GROUP
from helmhold.managers.flux.values import values_files
from helmhold.model.base import Json, dig, dig_as, digest
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.text import file_text


@dataclass(frozen=True)
class ChartOrigin:
    # The address identifies the chart, whatever its version.
    address: str
    # The revision identifies the version of the chart.
    revision: tuple[Any, ...]
    # The last part of the address suggests the chart's name.
    hint: str
    # Whether the address proves the name, as the key of a repository's index does.
    hint_is_name: bool
    # The object that names the chart, then the source that it names.
    objects: tuple[Placed, ...]
    seen: SeenChart | None = None
    # Its `valuesFiles` by their paths in the chart, and those that the repository has outside the chart's folder.
    values_files: tuple[str, ...] = ()
    values_paths: tuple[str, ...] = ()

    @property
    def name(self) -> str | None:
        return self.seen.chart.name if self.seen else self.hint if self.hint_is_name else None

    @property
    def paths(self) -> frozenset[str]:
        charts = [self.seen.path] if self.seen else []
        return frozenset([*(path for placed in self.objects for path in placed.trail), *charts, *self.values_paths])


def chart_origin(release: Placed, side: Side) -> ChartOrigin:
    holder, template = release, dig(release.spec, "chart", "spec") or {}
    if reference := release.spec.get("chartRef"):
        key, source = _source(reference, release, side)
        if not source or key.kind != "HelmChart":
            url = (source.spec.get("url") or "").rstrip("/") if source else ""
            revision = (source.spec.get("ref"),) if source else ()
            objects = (release, source) if source else (release,)
            origin = ChartOrigin(url or str(key), revision, url.rpartition("/")[2], False, objects)
            return replace(origin, seen=side.find_chart(release, origin.hint, _path_of(source)))
        holder, template = source, source.spec
    key, source = _source(template.get("sourceRef") or {}, holder, side)
    chart, spec = joined(".", template.get("chart") or ""), source.spec if source else {}
    is_path = key.kind != "HelmRepository"
    origin = ChartOrigin(
        address=f"{(spec.get('url') or str(key)).rstrip('/')}/{chart}",
        revision=(None if is_path else template.get("version") or "*", template.get("valuesFiles"), spec.get("ref")),
        hint=chart.rpartition("/")[2],
        hint_is_name=not is_path,
        objects=tuple(dict.fromkeys(placed for placed in (release, holder, source) if placed)),
        values_files=values_files(template),
    )
    origin = replace(origin, seen=side.find_chart(release, origin.hint, chart if is_path else None))
    return _with_outer_values(origin, side.tree) if side.tree else origin


def _with_outer_values(origin: ChartOrigin, tree: Tree) -> ChartOrigin:
    """source-controller packages `valuesFiles` from anywhere in a Git source, so they are part of the chart."""
    texts, paths = {}, []
    for name in (name for name in origin.values_files if origin.seen and name.startswith("/")):
        if folder := tree.folder_named(parent(name)):
            paths.append(joined(folder, name.rpartition("/")[2]))
            if (content := tree.read(paths[-1])) is not None:
                texts[name] = file_text(content)
    if not (paths and (seen := origin.seen)):
        return origin
    chart = replace(seen.chart, other_files={**seen.chart.other_files, **texts})
    seen = replace(seen, chart=chart, digest=seen.digest and digest(seen.digest, texts))
    return replace(origin, seen=seen, values_paths=tuple(paths))


def chart_changed_at(was: ChartOrigin, now: ChartOrigin) -> Location:
    fields = ("chart", "chartRef", "url", "version", "sourceRef", "ref", "valuesFiles")
    for old, new in zip(was.objects, now.objects, strict=False):
        if new.origin and (changed := [field for field in fields if old.spec.get(field) != new.spec.get(field)]):
            return changed_at(old, new, ("spec", min(changed, key=lambda field: field not in new.spec)))
    release = now.objects[0]
    if now.seen and now.seen.shown:
        return Location(now.seen.shown, 1)
    return release.at("spec", "chartRef" if "chartRef" in release.spec else "chart")


def _path_of(source: Placed | None) -> str | None:
    """An artifact that is generated from one folder of the repository says which."""
    is_generated = source and source.origin and source.key.group_kind == EXTERNAL_ARTIFACT
    return dig_as(str, source.spec, "path") if source and is_generated else None


def _source(reference: Json, holder: Placed, side: Side) -> tuple[ObjectKey, Placed | None]:
    kind = Kind(SOURCE_GROUP, reference.get("kind") or "")
    key = ObjectKey.at(kind, reference.get("name") or "", reference.get("namespace") or holder.key.namespace)
    return key, side.find(key, holder)
