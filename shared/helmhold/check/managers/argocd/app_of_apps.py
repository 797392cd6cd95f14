"""The Applications and ApplicationSets that a chart makes, as in Argo CD's "app of apps" pattern."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from helmhold.charts.documents import Document
from helmhold.charts.values import Table, overlaid, resolved
from helmhold.check.changes.rendering import Rendering
from helmhold.check.changes.sides import Side
from helmhold.check.managers.argocd.application_sets import APPLICATION_SET
from helmhold.check.managers.argocd.sources import ChartSource, chart_sources, destination_of, sources_of
from helmhold.check.model.placed import Origin, Placed
from helmhold.check.model.tree import Tree, joined
from helmhold.managers.argocd.resources import APPLICATION
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.errors import BadInput
from helmhold.model.keys import Kind

# The Argo project's chart, which makes an object of each entry under these keys of its values.
_APPS_CHART = "argocd-apps"
_LISTS = {"applications": APPLICATION, "applicationsets": APPLICATION_SET}
_API_VERSION = f"{APPLICATION.group}/v1alpha1"

# None if Helm is not installed, or fails.
Render = Callable[[Rendering], list[Json] | None]


class AppsInCharts:
    """`side` has no objects. It only finds charts and values files."""

    def __init__(self, side: Side, render: Render) -> None:
        assert side.tree
        self._side, self._tree, self._render = side, side.tree, render

    def folders_used_by(self, obj: Json) -> list[str]:
        sources = sources_of(dig_as(dict, obj, "spec", "template") or obj)
        return [joined(".", path) for _, source in sources if (path := dig_as(str, source, "path"))]

    def of_folder(self, folder: str) -> list[Json] | None:
        """What the chart makes with its own values, as when a person installs it in Argo CD's usual namespace."""
        metadata = {"name": folder.rpartition("/")[2].strip(".") or "root"}
        app = {"metadata": metadata, "spec": {"source": {"path": folder}, "destination": {"namespace": "argocd"}}}
        with contextlib.suppress(BadInput):
            return self.of_application(Placed(app, Origin(folder, folder, Document(app, None))))
        return None

    def of_application(self, app: Placed) -> list[Json] | None:
        is_listing = any(source.get("chart") == _APPS_CHART for _, source in sources_of(app.obj))
        if not (is_listing or any(_may_make_apps(self._tree, each) for each in self.folders_used_by(app.obj))):
            return []
        found = [self._made_by(source, app) for source in chart_sources(app, self._side)]
        return None if None in found else [obj for objects in found for obj in objects or ()]

    def _made_by(self, source: ChartSource, app: Placed) -> list[Json] | None:
        values = resolved(source.values.table if source.values.readable is None else source.values.readable)
        if not source.seen:
            return list(_listed(values)) if source.fields.get("chart") == _APPS_CHART else []
        chart = source.seen.chart
        merged = overlaid(chart.values, values)
        keys = (each.key for each in chart.dependencies or () if each.name == _APPS_CHART)
        listed = [obj for key in keys for obj in _listed(dig_as(dict, merged, key) or {})]
        if not any(map(_names_an_app, chart.templates.values())):
            return listed
        # Its own templates seldom need its dependencies, which few repositories commit.
        own = {"Chart.yaml": f"apiVersion: v2\nname: {chart.name}\nversion: {chart.version}\n".encode()}
        alone = replace(chart, dependencies=None, files={**chart.files, **own})
        rendered = self._render(Rendering(source.release, destination_of(app.obj), source.values, alone))
        return None if rendered is None else [*listed, *(obj for obj in rendered if Kind.of(obj) in _LISTS.values())]


def _names_an_app(text: str) -> bool:
    return f"{APPLICATION.group}/" in text and f"kind: {APPLICATION.kind}" in text


def _may_make_apps(tree: Tree, folder: str) -> bool:
    """Most charts make none, and this saves loading them."""
    if folder.startswith(("..", "/")) or not (metadata := tree.read(joined(folder, "Chart.yaml"))):
        return False
    templates = (tree.read(path) or b"" for path in tree.walk(joined(folder, "templates")))
    return _APPS_CHART.encode() in metadata or any(_names_an_app(each.decode(errors="replace")) for each in templates)


def _listed(values: Table) -> Iterator[Json]:
    """Version 1 of the chart takes lists, and version 2 takes tables by name."""
    for key, kind in _LISTS.items():
        by_name = dig_as(dict, values, key) or {dig(each, "name"): each for each in dig_as(list, values, key) or ()}
        for name, entry in by_name.items():
            if entry and isinstance(entry, dict):
                metadata = {"name": name, "annotations": entry.get("additionalAnnotations")}
                metadata |= {field: entry.get(field) for field in ("namespace", "finalizers")}
                metadata = {field: value for field, value in metadata.items() if value}
                yield {"apiVersion": _API_VERSION, "kind": kind.kind, "metadata": metadata, "spec": entry}
