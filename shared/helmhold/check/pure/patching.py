"""Kustomize's patches. Without a schema, as for any custom resource, a strategic merge replaces lists whole."""

import re
from dataclasses import replace
from typing import Any

import jsonpatch

from helmhold.check.pure.kinds import READ_KINDS, shape_problem
from helmhold.model.base import Json, annotations_of, dig, digest, labels_of
from helmhold.model.documents import MAX_DEPTH
from helmhold.model.keys import Kind
from helmhold.model.placed import Edit, Location, Placed
from helmhold.model.selectors import selects
from helmhold.model.shapes import TARGET, misfit

FAILED_PATCH = "a patch that does not apply"

_PLAIN_PATH = re.compile(r"[A-Za-z][\w-]*(?:\.[A-Za-z][\w-]*){0,20}")
_REPLACEMENT = {
    "source": TARGET | {"fieldPath": str},
    "targets": [{"select": TARGET, "reject": [TARGET], "fieldPaths": [str], "options": dict}],
}


def patched(objects: list[Placed], patch: Any, target: Json | None, path: str, at: Location) -> list[Placed]:
    if not target and isinstance(patch, dict):
        target = {"kind": patch.get("kind"), "name": re.escape(str(dig(patch, "metadata", "name")))}
        target["namespace"] = re.escape(str(dig(patch, "metadata", "namespace") or ""))
        target["group"] = re.escape(Kind.of(patch).group)
    result = []
    for placed in objects:
        if not target or not _is_target(placed, target):
            result.append(placed)
        elif dig(patch, "$patch") != "delete":
            result.append(_applied(placed, patch, path, at))
    return result


def edited(placed: Placed, fields: Json, path: str, at: Location) -> Placed:
    return replace(placed, obj=_merged(placed.obj, fields), edits=(*placed.edits, Edit(path, at, fields)))


def _applied(placed: Placed, patch: Any, path: str, at: Location) -> Placed:
    try:
        if isinstance(patch, dict):
            # These fields only select the object to patch, so they are not applied as changes.
            metadata = {k: v for k, v in (patch.get("metadata") or {}).items() if k not in ("name", "namespace")}
            fields = {k: v for k, v in patch.items() if k not in ("apiVersion", "kind")} | {"metadata": metadata}
            result = edited(placed, fields, path, at)
        else:
            obj, fields = placed.obj, {}
            for operation in patch:
                if operation["path"].count("/") > MAX_DEPTH:
                    raise jsonpatch.InvalidJsonPatch
                obj = _operated(obj, operation)
                fields = _merged(fields, _nested(operation["path"].split("/")[1:]))
            result = replace(placed, obj=obj, edits=(*placed.edits, Edit(path, at, fields)))
        if Kind.of(result.obj) in READ_KINDS and not shape_problem(result.obj):
            return result
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, KeyError, AttributeError):
        pass
    hidden = {**placed.hidden, FAILED_PATCH: digest(placed.hidden.get(FAILED_PATCH), str(patch))}
    return replace(placed, hidden=hidden, edits=(*placed.edits, Edit(path, at, {})))


def _operated(obj: Json, operation: Json) -> Json:
    # Repeated copies and moves could grow or deepen an object past every limit on input.
    if operation["op"] in ("copy", "move") and operation["path"].count("/") > operation["from"].count("/"):
        raise jsonpatch.InvalidJsonPatch
    try:
        return dict(jsonpatch.apply_patch(obj, [operation]))
    except jsonpatch.JsonPatchConflict:
        if operation["op"] != "replace":
            raise
        # Kustomize lets `replace` set a field that is not there.
        return dict(jsonpatch.apply_patch(obj, [operation | {"op": "add"}]))


def _nested(parts: list[str], value: Any = True) -> Any:
    return {parts[0]: _nested(parts[1:], value)} if parts else value


def _merged(obj: Any, patch: Json) -> Json:
    result = dict(obj) if isinstance(obj, dict) and patch.get("$patch") != "replace" else {}
    for key, value in patch.items():
        if value is None or key == "$patch" or dig(value, "$patch") == "delete":
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value) if isinstance(value, dict) else value
    return result


def _is_target(placed: Placed, target: Json) -> bool:
    if not (_fits(target.get("kind"), placed.key.kind) and _fits(target.get("group"), placed.key.group)):
        return False
    # A patch may use the name that an object had before an overlay changed it.
    original = placed.origin.document.body if placed.origin else None
    return (
        all(
            any(_fits(target.get(part), dig(obj, "metadata", part) or default) for obj in (placed.obj, original))
            for part, default in (("name", ""), ("namespace", "default"))
        )
        and _fits(target.get("version"), str(placed.obj.get("apiVersion")).rpartition("/")[2])
        and selects(target.get("labelSelector"), labels_of(placed.obj))
        and selects(target.get("annotationSelector"), annotations_of(placed.obj))
    )


def _fits(pattern: object, text: str) -> bool:
    try:
        return not pattern or pattern == text or re.fullmatch(str(pattern), text) is not None
    except re.error:
        return False


def with_replacement(objects: list[Placed], replacement: Any, path: str, at: Location) -> list[Placed] | None:
    """Copy one string from field to field. None for a replacement that does more, or whose source we do not read."""
    if misfit(replacement, _REPLACEMENT) or not (source := replacement.get("source")) or source.get("options"):
        return None
    found = [placed for placed in objects if _is_target(placed, source)]
    value = dig(found[0].obj, *(source.get("fieldPath") or "metadata.name").split(".")) if len(found) == 1 else None
    if not isinstance(value, str):
        return None
    for target in replacement.get("targets") or ():
        options, fields = target.get("options") or {}, target.get("fieldPaths") or ["metadata.name"]
        if options.keys() - {"create"} or not all(_PLAIN_PATH.fullmatch(field) for field in fields):
            return None
        for field in fields:
            change = _nested(field.split("."), value)
            objects = [edited(p, change, path, at) if _is_selected(p, target) else p for p in objects]
    return None if any(Kind.of(p.obj) not in READ_KINDS or shape_problem(p.obj) for p in objects) else objects


def _is_selected(placed: Placed, target: Json) -> bool:
    rejected = (_is_target(placed, each) for each in target.get("reject") or ())
    return _is_target(placed, target.get("select") or {}) and not any(rejected)
