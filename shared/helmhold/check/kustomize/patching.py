"""Kustomize's patches and replacements, as far as we model them exactly.

Without a schema, as for any custom resource, a strategic merge replaces lists whole.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jsonpatch

from helmhold.charts.documents import MAX_DEPTH
from helmhold.check.managers.kinds import READ_KINDS, is_followed, may_matter, shape_problem
from helmhold.check.model.placed import Edit, Location, Placed
from helmhold.check.model.shapes import TARGET, WORKLOADS, misfit
from helmhold.model.base import Json, annotations_of, dig, dig_as, labels_of
from helmhold.model.keys import NAMESPACE, Kind
from helmhold.model.selectors import selects

FAILED_PATCH = "a patch that does not apply"

# This is told about each step whose result we cannot vouch for.
Doubt = Callable[[str], None]

_PLAIN_PATH = re.compile(r"[A-Za-z][\w-]*(?:\.[A-Za-z][\w-]*){0,20}")
_LITERAL = re.compile(r"[\w-]*")
# Python's matcher backtracks where Go's does not, so a pattern may repeat only single characters, and only twice.
_SLOW_OR_FOREIGN = re.compile(r"\)[*+{]|\(\?|\[:|\\[^.dw-]|(?:[*+{][^*+{]*){3}|(?:[?(][^?(]*){9}")
_REPLACEMENT = {
    "source": TARGET | {"fieldPath": str},
    "targets": [{"select": TARGET, "reject": [TARGET], "fieldPaths": [str], "options": dict}],
}
# Of the lists in a workload that are merged item by item, these say where its data is.
_MERGE_KEYS = dict.fromkeys(("containers", "initContainers", "volumes", "env"), "name") | {
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
}
_PATCH_ERRORS = (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, KeyError, AttributeError)


def patched(
    objects: list[Placed],
    patch: Any,
    target: Json | None,
    path: str,
    at: Location,
    options: Json | None,
    doubt: Doubt,
) -> list[Placed]:
    options = options or {}
    if options.get("allowKindChange") or any(dig(step, "path") in ("", "/kind") for step in _operations(patch)):
        doubt("a patch that changes an object's kind")
    if target is not None and any(_is_unsafe(target.get(part)) for part in TARGET if "Selector" not in part):
        doubt("a patch whose target is an intricate regular expression")
    if target is None:
        chosen = [placed for placed in objects if _is_named_by(placed, patch)] if isinstance(patch, dict) else []
        if len(chosen) != 1 and (not isinstance(patch, dict) or Kind.of(patch) in READ_KINDS):
            doubt(FAILED_PATCH)
    else:
        chosen = [placed for placed in objects if _is_target(placed, target)]
    if dig(patch, "$patch") == "delete":
        return [placed for placed in objects if placed not in chosen]
    results = {
        placed: _applied(placed, patch, path, at, options, doubt if may_matter(placed.obj, patch) else lambda _: None)
        for placed in chosen
    }
    return [results.get(placed, placed) for placed in objects] if results else objects


def edited(placed: Placed, fields: Json, path: str, at: Location) -> Placed:
    return _changed(placed, _merged(placed.obj, fields), Edit(path, at, fields))


def may_select(target: Any, kinds: frozenset[Kind] | tuple[Kind, ...]) -> bool:
    """Whether a selector can match an object of one of these kinds."""
    patterns = dig(target, "group"), dig(target, "kind")
    return any(map(_is_unsafe, patterns)) or any(all(map(_fits, patterns, kind)) for kind in kinds)


def _changed(placed: Placed, obj: Json, edit: Edit) -> Placed:
    former = placed.former if _identity(obj) == _identity(placed.obj) else (*placed.former, _identity(placed.obj))
    return replace(placed, obj=obj, edits=(*placed.edits, edit), former=former)


def _identity(obj: Json) -> tuple[str, str]:
    """The name and the namespace, as kustomize compares them."""
    namespace = "" if obj.get("kind") == NAMESPACE.kind else dig(obj, "metadata", "namespace") or "default"
    return dig(obj, "metadata", "name") or "", namespace


def has_been_called(placed: Placed, obj: Json) -> bool:
    """Whether the object has the other's name and namespace, or had them before an overlay changed that."""
    return _identity(obj) in (_identity(placed.obj), *placed.former)


def _is_named_by(placed: Placed, patch: Json) -> bool:
    same_type = placed.obj["kind"] == patch.get("kind") and placed.obj.get("apiVersion") == patch.get("apiVersion")
    return same_type and has_been_called(placed, patch)


def _operations(patch: Any) -> list[Any]:
    return patch if isinstance(patch, list) else []


def _applied(placed: Placed, patch: Any, path: str, at: Location, options: Json, doubt: Doubt) -> Placed:
    try:
        if isinstance(patch, dict):
            # These fields only select the object to patch, so they are not applied as changes.
            selecting = ("namespace",) if options.get("allowNameChange") else ("name", "namespace")
            metadata = {k: v for k, v in (patch.get("metadata") or {}).items() if k not in selecting}
            fields = {k: v for k, v in patch.items() if k not in ("apiVersion", "kind")} | {"metadata": metadata}
            if _has_directive(fields) or (not placed.key.group and metadata.keys() & {"finalizers", "ownerReferences"}):
                doubt("a patch that merges lists")
            if _retypes(placed.obj, fields):
                doubt("a patch that changes a string's type")
            keys = _MERGE_KEYS if placed.key.group_kind in WORKLOADS else {}
            result = _changed(placed, _merged(_without_blanks(placed), fields, keys), Edit(path, at, fields))
        else:
            obj, fields = placed.obj, {}
            for operation in patch:
                if operation["path"].count("/") > MAX_DEPTH:
                    raise jsonpatch.InvalidJsonPatch
                obj = _operated(obj, operation)
                fields = _merged(fields, _nested(operation["path"].split("/")[1:]))
            result = _changed(placed, obj, Edit(path, at, fields, rewrites=True))
        if is_followed(Kind.of(result.obj)) and not shape_problem(result.obj) and dig(result.obj, "metadata", "name"):
            return result
    except _PATCH_ERRORS:
        pass
    doubt(FAILED_PATCH)
    return replace(placed, edits=(*placed.edits, Edit(path, at, {})))


def _has_directive(value: Any, in_list: bool = False) -> bool:
    """Whether a patch has an instruction other than to replace or delete a mapping."""
    if isinstance(value, list):
        return any(_has_directive(item, True) for item in value)
    return isinstance(value, dict) and any(
        (in_list or item not in ("delete", "replace") if key == "$patch" else _has_directive(item, in_list))
        or str(key).startswith(("$setElementOrder", "$retainKeys", "$deleteFromPrimitiveList"))
        for key, item in value.items()
    )


def _retypes(obj: Any, patch: Any) -> bool:
    """Kustomize keeps a string's quotes, so a number or a boolean that replaces it may come out as a string."""
    if isinstance(patch, dict) and isinstance(obj, dict):
        return any(_retypes(obj.get(key), item) for key, item in patch.items())
    return isinstance(obj, str) and isinstance(patch, int | float)


def _without_blanks(placed: Placed) -> Json:
    """A merge drops each key with nothing after it, and keeps a `null`. A JSON patch has made nulls of them all."""
    obj = placed.obj
    if placed.origin and not any(edit.rewrites for edit in placed.edits):
        for path in placed.origin.document.blanks:
            if isinstance(holder := dig(obj, *path[:-1]), dict) and holder.get(path[-1], "") is None:
                obj = _merged(obj, _nested(list(path), None))
    return obj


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


def _merged(obj: Any, patch: Json, keys: Mapping[str, str] | None = None) -> Json:
    result = dict(obj) if isinstance(obj, dict) and patch.get("$patch") != "replace" else {}
    for key, value in patch.items():
        if value is None or key == "$patch" or dig(value, "$patch") == "delete":
            result.pop(key, None)
        elif keys and key in keys and isinstance(value, list):
            result[key] = _merged_items(result.get(key) or [], value, keys[key])
        else:
            result[key] = _merged(result.get(key), value, keys) if isinstance(value, dict) else value
    return result


def _merged_items(items: list[Json], patches: list[Json], key: str) -> list[Json]:
    """Kustomize puts the patch's items first."""
    rest = {item[key]: item for item in items}
    merged = [_merged(rest.pop(each[key], None), each, _MERGE_KEYS) for each in patches]
    return [*merged, *rest.values()]


def _is_target(placed: Placed, target: Json) -> bool:
    group, _, version = str(placed.obj.get("apiVersion")).rpartition("/")
    if not (_fits(target.get("kind"), placed.obj["kind"]) and _fits(target.get("group"), group)):
        return False
    # A target may use the name that an object had at first, but none that it had in between.
    names, namespaces = zip(_identity(placed.obj), *placed.former[:1], strict=True)
    return (
        any(_fits(target.get("name"), name) for name in names)
        and any(_fits(target.get("namespace"), namespace) for namespace in namespaces)
        and _fits(target.get("version"), version)
        and _is_labelled(placed, target)
    )


def _is_labelled(placed: Placed, target: Json) -> bool:
    labels, annotations = target.get("labelSelector"), target.get("annotationSelector")
    return (not labels or selects(labels, labels_of(placed.obj))) and (
        not annotations or selects(annotations, annotations_of(placed.obj))
    )


def _is_unsafe(pattern: object) -> bool:
    return bool(pattern and _SLOW_OR_FOREIGN.search(str(pattern)[:1000])) or len(str(pattern)) > 1000


def _fits(pattern: object, text: str) -> bool:
    if not pattern or pattern == text:
        return True
    try:
        is_pattern = not _LITERAL.fullmatch(str(pattern)) and not _is_unsafe(pattern)
        return is_pattern and re.fullmatch(str(pattern), text[:253]) is not None
    except re.error:
        return False


def with_replacement(objects: list[Placed], replacement: Any, path: str, at: Location) -> list[Placed] | None:
    """Copy one string from field to field. None for a replacement that does more, or whose source we do not read."""
    if misfit(replacement, _REPLACEMENT):
        return None
    targets = replacement.get("targets") or ()
    is_about_data = may_matter({}, targets) or any(may_select(target.get("select"), READ_KINDS) for target in targets)
    if targets and not is_about_data:
        return objects
    if not (source := replacement.get("source")) or source.get("options"):
        return None
    found = [placed for placed in objects if _is_identified(placed, source)]
    value = dig_as(str, found[0].obj, *(source.get("fieldPath") or "metadata.name").split(".")) if found else None
    if len(found) != 1 or value is None:
        return None
    for target in targets:
        options, fields = target.get("options") or {}, target.get("fieldPaths") or ["metadata.name"]
        if not target.get("select") or options.keys() - {"create"} or not all(map(_PLAIN_PATH.fullmatch, fields)):
            return None
        selectors = (target["select"], *(target.get("reject") or ()))
        if not all(_LITERAL.fullmatch(each.get(part) or "") for each in selectors for part in ("kind", "name")):
            return None
        for parts in (field.split(".") for field in fields):
            chosen = [placed for placed in objects if _is_selected(placed, target)]
            if not all(_takes_string(placed.obj, parts, bool(options.get("create")), value) for placed in chosen):
                return None
            # The source's file has a say in each target, and sets none of its fields by itself.
            cited = {each: replace(each, edits=(*each.edits, Edit(found[0].path, at, {}))) for each in chosen}
            results = {placed: edited(each, _nested(parts, value), path, at) for placed, each in cited.items()}
            objects = [results.get(placed, placed) for placed in objects]
    return None if any(not is_followed(Kind.of(p.obj)) or shape_problem(p.obj) for p in objects) else objects


def _takes_string(value: Any, parts: list[str], creates: bool, text: str) -> bool:
    """Kustomize keeps the type of a field that is there, and reads a new one's type from its text."""
    for part in parts:
        if not isinstance(value, dict):
            return False
        if part not in value:
            return creates and text[:1].isalpha() and text.lower() not in ("true", "false", "null")
        value = value[part]
    return isinstance(value, str)


def _is_identified(placed: Placed, selector: Json) -> bool:
    """A replacement selects by plain names, and by any that the object has had."""
    group, _, version = str(placed.obj.get("apiVersion")).rpartition("/")
    wanted = [selector.get(part) for part in ("group", "version", "kind", "name", "namespace")]
    return any(
        all(
            not want or want == has
            for want, has in zip(wanted, (group, version, placed.obj["kind"], *each), strict=True)
        )
        for each in (_identity(placed.obj), *placed.former)
    )


def _is_selected(placed: Placed, target: Json) -> bool:
    def is_rejected(selector: Json) -> bool:
        by_name = any(value for part, value in selector.items() if "Selector" not in part)
        by_label = any(value for part, value in selector.items() if "Selector" in part)
        return (by_name and _is_identified(placed, selector)) or (by_label and _is_labelled(placed, selector))

    select = target["select"]
    is_chosen = _is_identified(placed, select) and _is_labelled(placed, select)
    return is_chosen and not any(map(is_rejected, target.get("reject") or ()))
