"""Helm's `--set` syntax, which Flux uses for `targetPath`."""

import re
from collections.abc import Iterator
from typing import Any

from helmhold.charts.values import REST, Table, Unknown, opened

KeyPath = list[str | int]

_MAX_INDEX = 65536
_MAX_LEVELS = 31
_STEP = re.compile(r"((?:\\.|[^\\=\[,.])+)((?:\[\d{1,6}\])*)([.=])", re.DOTALL)
_LIST = re.compile(r"\{((?:\\.|[^\\}])*)\},?", re.DOTALL)
_SCALAR = re.compile(r"((?:\\.|[^\\,])*)(?:,|\\?\Z)", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}|[-+][0-9]{1,18}")
_WORDS = {"true": True, "false": False, "null": None}


def assignments(text: str, *, typed: bool = True) -> Iterator[tuple[KeyPath, Any]]:
    """Each path and value of `a.b=1,c[0]={x,y}`. Raises ValueError where Helm would fail."""
    at = 0
    path: KeyPath = []
    while at < len(text):
        if not (step := _STEP.match(text, at)):
            raise ValueError("a key has no value")
        path += [_ESCAPE.sub(r"\1", step[1]), *map(int, re.findall(r"\d+", step[2]))]
        if len(path) > _MAX_LEVELS or any(isinstance(key, int) and key > _MAX_INDEX for key in path):
            raise ValueError("the path is past Helm's limits")
        at = step.end()
        if step[3] == ".":
            continue
        if not (found := (_LIST if text.startswith("{", at) else _SCALAR).match(text, at)):
            raise ValueError("a list is not closed")
        if found.re is _LIST:
            yield path, [_scalar(item, typed) for item in _SCALAR.findall(found[1] + ",")[:-1]]
        else:
            yield path, _scalar(found[1], typed)
        at, path = found.end(), []


def assign(table: Table, path: KeyPath, value: Any) -> None:
    """Set the value in place, as Helm does. Raises ValueError if the path runs through a value of another type."""
    holder: Any = table
    for key, following in zip(path, [*path[1:], None], strict=True):
        if isinstance(key, int):
            holder.extend([None] * (key + 1 - len(holder)))
        if following is None:
            holder[key] = value
            return
        kind = list if isinstance(following, int) else dict
        inner = holder[key] if isinstance(key, int) else holder.get(key, holder.get(REST))
        if isinstance(inner, Unknown):
            inner = opened(inner) if kind is dict else []
        if inner is not None and not isinstance(inner, kind):
            raise ValueError("the path runs through another type")
        holder[key] = kind() if inner is None else inner
        holder = holder[key]


def _scalar(raw: str, typed: bool) -> Any:
    # Nothing is trimmed, so `false` with the newline that ends a file is a string.
    text = _ESCAPE.sub(r"\1", raw)
    if not typed:
        return text
    return int(text) if _INTEGER.fullmatch(text) else _WORDS.get(text.lower(), text)
