"""The sources of an Application as a repository has them: its charts with their values, and its plain folders."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from helmhold.charts.set_syntax import assign, assignments
from helmhold.charts.values import REST, Table, Unknown, Values, overlaid, read_tables
from helmhold.check.changes.applying import AppliedFolder
from helmhold.check.changes.rendering import Rendering
from helmhold.check.changes.sides import Comparison, SeenChart, Side
from helmhold.check.model.placed import UNSET_NAMESPACE, Placed
from helmhold.check.model.tree import joined
from helmhold.check.model.variables import unresolved
from helmhold.model.base import Json, dig, dig_as, digest
from helmhold.model.errors import BadInput
from helmhold.model.text import file_text

KUSTOMIZE_NAMES = ("namespace", "namePrefix", "nameSuffix")

_KUSTOMIZE_FIELDS = (*KUSTOMIZE_NAMES, "patches", "components", "commonLabels", "commonAnnotations")


@dataclass(frozen=True)
class ChartSource:
    fields: Json = field(repr=False)
    # The path to those fields in the Application.
    at: tuple[str | int, ...]
    release: str
    seen: SeenChart | None
    values: Values
    # The files of the repository that it takes values from.
    paths: frozenset[str]


def sources_of(app: Json) -> list[tuple[tuple[str | int, ...], Json]]:
    """Each source, after the path to it. Argo CD ignores `source` if there are `sources`."""
    if several := dig_as(list, app, "spec", "sources"):
        return [(("spec", "sources", index), each) for index, each in enumerate(several)]
    return [(("spec", "source"), one)] if (one := dig_as(dict, app, "spec", "source")) else []


def destination_of(app: Json) -> str:
    return dig_as(str, app, "spec", "destination", "namespace") or UNSET_NAMESPACE


def chart_sources(app: Placed, side: Side) -> list[ChartSource]:
    found = []
    for at, source in sources_of(app.obj):
        path = None if source.get("chart") else source.get("path")
        if source.get("chart") or path:
            seen = side.find_chart(app, _likely_name(source), joined(".", path) if path else None)
            if seen or source.get("chart") or source.get("helm") is not None:
                release = dig(source, "helm", "releaseName") or app.key.name
                found.append(ChartSource(source, at, release, seen, *_values(source, seen, side)))
    return found


def applied_folders(app: Json) -> list[AppliedFolder]:
    namespace = dig_as(str, app, "spec", "destination", "namespace")
    return [
        AppliedFolder(
            path=source["path"],
            fields={name: value for name in _KUSTOMIZE_FIELDS if (value := dig(source, "kustomize", name))},
            at=(*at, "kustomize"),
            takes=_Directory(source.get("directory") or {}),
            namespace=namespace,
        )
        for at, source in sources_of(app)
        if source.get("path") and not (source.get("chart") or source.get("helm") or source.get("plugin"))
    ]


class ApplicationCharts:
    def release_names(self, release: Placed) -> Collection[str]:
        names = {dig(each, "helm", "releaseName") or release.key.name for _, each in sources_of(release.obj)}
        return [release.key.name, release.key.path, *names, *(f"{destination_of(release.obj)}/{n}" for n in names)]

    def path(self, release: Placed) -> str | None:
        return next((each["path"] for _, each in sources_of(release.obj) if each.get("path")), None)

    def likely_name(self, release: Placed, side: Side) -> str:
        return next(filter(None, (_likely_name(each) for _, each in sources_of(release.obj))), "")

    def rendering(self, release: Placed, side: Side, change: Comparison) -> Rendering | None:
        if len(found := chart_sources(release, side)) != 1:
            return None
        (source,) = found
        version = [source.fields.get(name) for name in ("repoURL", "chart", "path", "targetRevision")]
        chart = source.seen.chart if source.seen else None
        return Rendering(source.release, destination_of(release.obj), source.values, chart, version)


@dataclass(frozen=True)
class _Directory:
    settings: Json

    def __call__(self, path: str) -> bool:
        include, exclude = self.settings.get("include"), self.settings.get("exclude")
        is_reached = "/" not in path or self.settings.get("recurse") is True
        return is_reached and (not include or _matches(path, include)) and not (exclude and _matches(path, exclude))


def _matches(path: str, pattern: str) -> bool:
    """Here `*` matches a `/` too, and `{a,b}` is a choice."""
    head, _, rest = pattern.partition("{")
    choices, _, tail = rest.partition("}")
    return any(fnmatchcase(path, head + choice + tail) for choice in choices.split(","))


def _likely_name(source: Json) -> str:
    return str(source.get("chart") or source.get("path") or "").rstrip("/").rpartition("/")[2]


def _values(source: Json, seen: SeenChart | None, side: Side) -> tuple[Values, frozenset[str]]:
    """The files in order, then `valuesObject` or else `values`, then the parameters."""
    helm, paths = source.get("helm") or {}, set[str]()
    layers = [each for name in helm.get("valueFiles") or () for each in _value_file(name, source, seen, side, paths)]
    inline = helm.get("valuesObject")
    layers += [inline] if inline else _tables(helm.get("values") or "", "spec.source.helm.values")
    table: Table = {}
    for layer in layers:
        table = table if isinstance(layer, Unknown) else overlaid(table, _copied(layer))
    unknown = [layer for layer in layers if isinstance(layer, Unknown)]
    for each in helm.get("parameters") or ():
        # Argo CD escapes the commas, unless the value is a list in braces.
        text = str(each.get("value") or "")
        text = text if text.startswith("{") else text.replace("\\,", ",").replace(",", "\\,")
        try:
            for path, value in assignments(f"{each.get('name')}={text}", typed=each.get("forceString") is not True):
                assign(table, path, value)
        except ValueError:
            unknown.append(Unknown("a parameter that does not fit the other values", digest(each)))
    if files := helm.get("fileParameters"):
        unknown.append(Unknown("fileParameters", digest(files)))
    if not unknown:
        return Values(table), frozenset(paths)
    return Values(table | {REST: Unknown(unknown[0].reason, digest(unknown))}, table), frozenset(paths)


def _value_file(
    name: str, source: Json, seen: SeenChart | None, side: Side, paths: set[str]
) -> Iterator[Table | Unknown]:
    """`$name/` and `/` start at the top of a repository, which is taken to be this one."""
    is_from_top = name.startswith(("$", "/"))
    if source.get("chart") and not name.startswith("$"):
        text = seen.chart.other_files.get(joined(".", name)) if seen else None
    else:
        path = joined(".", name.partition("/")[2]) if is_from_top else joined(source.get("path") or ".", name)
        is_here = not (path.startswith(("..", "/")) or unresolved(path))
        content = side.tree.read(path) if side.tree and is_here else None
        text = None if content is None else file_text(content)
        paths.add(path)
    if text is None:
        yield Unknown(f"the values file {name}, which is not here", digest(name))
    else:
        yield from _tables(text, name)


def _tables(text: str, origin: str) -> list[Table | Unknown]:
    try:
        return list(read_tables(text, origin))
    except BadInput:
        return [Unknown(f"{origin}, which is not YAML", digest(text))]


def _copied(value: Any) -> Any:
    """Parameters are assigned in place, and both sides of a change share what was parsed."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value
