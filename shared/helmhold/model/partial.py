"""Reads as much as possible of what a newer version wrote."""

import copy
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from helmhold.model.base import Json, Model
from helmhold.model.case import Rule

_MAX_UNRECOGNISED = 500


def read_in_part(model: type[Model], value: Json) -> tuple[Model | Json, list[str]]:
    """Leaves out the fields that do not validate, and names them. What stays invalid is returned as it is."""
    dropped: list[str] = []
    while True:
        try:
            return model.model_validate(value), dropped
        except ValidationError as error:
            path = error.errors()[0]["loc"]
        if len(dropped) > _MAX_UNRECOGNISED or (reduced := _without(value, path)) is None:
            return value, dropped
        value = reduced
        dropped.append(".".join(map(str, path)))


def _without(whole: Json, path: Sequence[Any]) -> Json | None:
    """A copy without the field at this path or, if that one is missing, without its parent."""
    if tuple(path) in (("rule",), ("operation",)) and path[0] in whole:
        return whole | {path[0]: Rule.UNRECOGNISED.value}
    reduced, parent, last = copy.deepcopy(whole), None, None
    value: Any = reduced
    for part in path:
        if not (part in value if isinstance(value, dict) else isinstance(value, list) and isinstance(part, int)):
            break
        parent, last, value = value, part, value[part]
    if parent is None:
        return None
    del parent[last]
    return reduced
