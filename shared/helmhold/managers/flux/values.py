"""A HelmRelease's values, merged as helm-controller merges them."""

import base64
import re
from dataclasses import dataclass, replace
from typing import Any

from helmhold.charts.set_syntax import KeyPath, assign, assignments
from helmhold.charts.values import REST, Table, Unknown, Values, entry, opened, overlaid, read_tables
from helmhold.managers.base import Lookup
from helmhold.model.base import Json, dig, dig_as, digest
from helmhold.model.errors import BadInput
from helmhold.model.keys import CONFIG_MAP, SECRET, Kind, ObjectKey
from helmhold.model.text import printable

FluxVersion = tuple[int, int]

_VARIABLE = re.compile(r"(?<!\$)\$\{[#!]?(\w+)")
_ENCRYPTED = "ENC["


@dataclass(frozen=True)
class _Targeted:
    assignments: list[tuple[KeyPath, Any]]


def flux_values(
    helm_release: Json,
    lookup: Lookup,
    previous: Values | None = None,
    *,
    flux_version: FluxVersion | None = None,
    live: bool = False,
) -> Values:
    """Merge `valuesFrom` in order, then `spec.values`. It never raises for what a source holds.

    `lookup` gives a ConfigMap or Secret as it is written (`data` or `stringData`), or None if it is not
    seen. An unseen source, an encrypted value and a `${variable}` become Unknown, and only where nothing
    later overrides them. `previous` is what the release has now; it counts only under
    `upgrade.preserveValues`. With `live`, the objects come from a cluster: an optional source that is
    not seen does not exist, and `${...}` is only text.
    """
    spec = dig_as(dict, helm_release, "spec") or {}
    namespace = ObjectKey.of(helm_release).namespace
    layers = [_layer(ref, namespace, lookup, live) for ref in dig_as(list, spec, "valuesFrom") or ()]
    readable = [layer for layer in layers if not isinstance(layer, Unknown)]
    inline_wins = flux_version is not None and flux_version < (2, 4)
    values = Values(
        table=_merged(layers, spec.get("values"), live, inline_wins),
        readable=_merged(list(readable), spec.get("values"), live, inline_wins) if readable != layers else None,
        files=values_files(dig(spec, "chart", "spec")),
    )
    if previous is None or dig(spec, "upgrade", "preserveValues") is not True:
        return values
    known = [each.table if each.readable is None else each.readable for each in (previous, values)]
    return replace(values, table=overlaid(previous.table, values.table), readable=overlaid(*known), fresh=values)


def _source_key(ref: Any, namespace: str) -> ObjectKey:
    return ObjectKey.at(Kind("", str(dig(ref, "kind"))), str(dig(ref, "name")), namespace)


def _merged(layers: list[Table | _Targeted | Unknown | None], written: Any, live: bool, inline_wins: bool) -> Table:
    inline = opened(_marked(written, live))
    inline = inline if isinstance(inline, dict) else {}
    result: Table = {}
    for layer in layers:
        if isinstance(layer, Unknown):
            # An earlier unreadable source can show through this one, so its identity is part of this one's.
            result = {REST: replace(layer, identity=digest(layer, result.get(REST)))}
        elif isinstance(layer, _Targeted):
            # From Flux 2.4 the inline values are merged both here and at the end. A targetPath can override them only
            # by writing into a table that this merge shares with them, which is one that no earlier source filled.
            result = result if inline_wins else overlaid(result, inline)
            for path, value in layer.assignments:
                try:
                    if REST in result and not inline_wins and _is_contested(inline, path, value):
                        assign(inline, path, replace(result[REST], identity=digest(result[REST], value)))
                    assign(result, path, _marked(value, live=True))
                except ValueError:
                    return {REST: Unknown("a targetPath that does not fit the other values", digest(path))}
        elif layer:
            result = overlaid(result, _marked(layer, live))
    return overlaid(result, inline)


def _is_contested(inline: Table, path: KeyPath, value: Any) -> bool:
    return len(path) > 1 and entry(inline, *map(str, path)) not in (None, value)


def _layer(ref: Any, namespace: str, lookup: Lookup, live: bool) -> Table | _Targeted | Unknown | None:
    key, target = _source_key(ref, namespace), dig_as(str, ref, "targetPath")
    text = _content(ref, key, lookup, live)
    if text is None:
        return None
    unreadable = Unknown(f"{printable(str(key))}, which Flux cannot read as values", digest(text, target))
    try:
        if not target:
            if isinstance(text, Unknown):
                return text
            # Flux reads the first document only.
            return next(iter(read_tables(text, str(key))), {})
        if unresolved := None if live else _unresolved(target):
            return replace(unresolved, identity=digest(target, text))
        if isinstance(text, Unknown) or (not live and _unresolved(text)):
            value = text if isinstance(text, Unknown) else _unresolved(text)
            return _Targeted([(path, value) for path, _ in assignments(f"{target}=")])
        if dig(ref, "literal") is True:
            return _Targeted([(path, text) for path, _ in assignments(f"{target}=")])
        quoted = text[:1] in ("'", '"') and text.endswith(text[0])
        bare = text.strip("'\"") if quoted else text
        return _Targeted(list(assignments(f"{target}={bare}", typed=not quoted)))
    except (BadInput, ValueError):
        return (None if live else _unresolved(str(text))) or unreadable


def _content(ref: Any, key: ObjectKey, lookup: Lookup, live: bool) -> str | Unknown | None:
    """The content of a `valuesFrom` entry, or None if Flux skips the entry."""
    name, optional = str(dig(ref, "valuesKey") or "values.yaml"), dig(ref, "optional") is True
    source = lookup(key) if key.group_kind in (CONFIG_MAP, SECRET) else None

    def unknown(problem: str, content: object = None) -> Unknown:
        return Unknown(printable(f"{key}, which {problem}"), digest(name, content))

    if source is None:
        return None if live and optional else unknown("does not exist" if live else "is not among the files")
    if source.get("kind", key.kind) != key.kind:
        return unknown("is made in the cluster", source.get("spec"))
    plain = dig(source, "stringData", name)
    content = dig(source, "data", name) if plain is None else plain
    if content is None:
        return None if optional and (live or not _unresolved(name)) else unknown(f"has no key {name}")
    text = str(content).lower() if isinstance(content, bool) else str(content)
    if text.startswith(_ENCRYPTED):
        return unknown("is encrypted", text)
    if key.group_kind == CONFIG_MAP or plain is not None:
        return text
    try:
        return base64.b64decode("".join(text.split()), validate=True).decode("utf-8", "replace")
    except ValueError:
        return (None if live else _unresolved(text)) or unknown("is not base64", text)


def _marked(value: Any, live: bool) -> Any:
    """A copy in which each encrypted or unresolved string is an Unknown.

    Lists are left alone, because no subchart's condition can reach into one.
    """
    if isinstance(value, str) and not live:
        return _unresolved(value) or value
    if isinstance(value, list):
        return [_marked(item, live=True) for item in value]
    if not isinstance(value, dict):
        return value
    table = {key: _marked(item, live) for key, item in value.items()}
    unsure = {key: item for key, item in value.items() if not live and _VARIABLE.search(str(key))}
    return table | {REST: _unresolved(str(unsure))} if unsure else table


def _unresolved(text: str) -> Unknown | None:
    if variable := _VARIABLE.search(text):
        return Unknown(f"the variable {variable[1]}", digest(text))
    if text.startswith(_ENCRYPTED):
        return Unknown("an encrypted value", digest(text))
    return Unknown("a template", digest(text)) if text.startswith("{{") else None


def values_files(chart: Any) -> tuple[str, ...]:
    """The `valuesFiles` as paths in the chart. For Git or a bucket, the spec gives them from the root of the source."""
    folder = str(dig(chart, "chart")).removeprefix("./").strip("/")
    in_source = dig(chart, "sourceRef", "kind") != "HelmRepository"
    names = (str(name).removeprefix("./") for name in dig_as(list, chart, "valuesFiles") or ())
    if not in_source or folder in (".", ""):
        return tuple(names)
    return tuple(name.removeprefix(f"{folder}/") if name.startswith(f"{folder}/") else f"/{name}" for name in names)
