"""Tells which documents `check` reads: cheaply from their text, and then exactly once they are parsed."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from helmhold.charts.documents import Document, Malformed
from helmhold.check.managers.kinds import (
    CARRIERS,
    CHART_USES,
    EXPANDERS,
    MANAGER_KINDS,
    READ_KINDS,
    is_followed,
    shape_problem,
)
from helmhold.check.model.shapes import USERS, stands_for_data
from helmhold.model.base import dig, dig_as
from helmhold.model.keys import Kind
from helmhold.model.outside import mentions_a_family


def _naming(kinds: Collection[Kind]) -> re.Pattern[str]:
    return re.compile(rf"kind\W+(?:\w+\s+)?[\"']?(?:{'|'.join({kind.kind for kind in kinds})})\b")


_NAMES_LISTED_KIND = _naming(READ_KINDS)
_NAMES_USER = _naming(USERS)
_CUSTOM_GROUP = re.compile(r"apiVersion\W+([\w-]+\.[\w.-]+)")
_IS_CRD = re.compile(r"^kind: CustomResourceDefinition", re.MULTILINE)
_SCHEMAS = re.compile(r"^  versions:\n(?:(?:   |  -|[ \t]*#).*\n|[ \t]*\n)*", re.MULTILINE)
NAMES_MANAGER = _naming(CARRIERS)
NAMES_DATA = _naming([kind for kind in READ_KINDS if stands_for_data(kind)])
HAS_MANAGER_GROUP = re.compile("|".join(re.escape(kind.group) + r"\\?/v\d" for kind in CARRIERS))
# The Flux Operator makes the first Kustomization from this object's `sync`.
FLUX_INSTANCE = Kind("fluxcd.controlplane.io", "FluxInstance")
_HOW = ("interval", "retryInterval", "timeout", "wait", "dependsOn", "healthChecks", "healthCheckExprs", "verify")
_NEEDED = ["helm-controller", "kustomize-controller"]


def names_read_kind(text: str) -> bool:
    return bool(_NAMES_LISTED_KIND.search(text)) or any(map(_is_of_a_family, _CUSTOM_GROUP.findall(text)))


def names_followed_kind(text: str) -> bool:
    is_custom = any(Kind(group, "").is_custom for group in _CUSTOM_GROUP.findall(text))
    return is_custom or bool(_NAMES_USER.search(text) or _NAMES_LISTED_KIND.search(text))


_is_of_a_family = lru_cache(maxsize=1024)(mentions_a_family)


def without_schemas(text: str) -> str:
    """A CRD's schemas are most of the YAML in many repositories, and say nothing that we need. The lines stay."""
    if not _IS_CRD.search(text):
        return text
    return _SCHEMAS.sub(lambda found: "\n" * found[0].count("\n"), text + "\n")


def wrapped_manager(body: Any) -> tuple[str, object] | None:
    """If a controller makes a manager or a Kustomization from this object: how to say so, and the part that counts.

    A Kustomization does not count, because it has only patches.
    """
    if not isinstance(body, dict) or Kind.of(body) in (*CARRIERS, *EXPANDERS):
        return None
    if Kind.of(body) == FLUX_INSTANCE:
        sync = [dig(body, "spec", "sync", field) for field in ("name", "kind", "url", "ref", "path")]
        # The operator prunes the CRDs of a controller that is left out.
        components = dig_as(list, body, "spec", "components") or _NEEDED
        sync += [f"no {name}" for name in _NEEDED if name not in components]
        return "has a FluxInstance that says what Flux applies", sync
    is_wrapper = "apiVersion" in body and "metadata" in body and _holds_manager(body)
    return ("has a release or a Kustomization inside another object", _what_is_applied(body)) if is_wrapper else None


def _what_is_applied(value: Any) -> Any:
    """The value without the fields that only say when and how Flux acts."""
    if isinstance(value, dict):
        has_spec = isinstance(value.get("spec"), dict) and Kind.of(value).group.endswith(".fluxcd.io")
        spec = {"spec": {key: item for key, item in value["spec"].items() if key not in _HOW}} if has_spec else {}
        return {key: _what_is_applied(item) for key, item in (value | spec).items()}
    return list(map(_what_is_applied, value)) if isinstance(value, list) else value


def _holds_manager(value: Any) -> bool:
    """Whether the value contains a manager, as an object or as text.

    A mere reference has no spec, and does not count.
    """
    if isinstance(value, str):
        return "spec" in value and bool(HAS_MANAGER_GROUP.search(value) and NAMES_MANAGER.search(value))
    if isinstance(value, dict):
        return ("spec" in value and Kind.of(value) in CARRIERS) or any(map(_holds_manager, value.values()))
    return isinstance(value, list) and any(map(_holds_manager, value))


def _spelling(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().strip(". ")


def is_read(item: Document, named: bool) -> bool:
    """Raises Malformed for an object that we need and cannot use."""
    body = item.body
    if not isinstance(body, dict):
        if named and isinstance(body, str):
            raise Malformed(item.locate()[0], "this is text, not a manifest")
        return False
    kind = Kind.of(body)
    if kind not in READ_KINDS:
        for manager in MANAGER_KINDS:
            if kind == (manager.group, "") and "metadata" in body:
                raise Malformed(item.locate()[0], "kind is missing")
            if kind.group == manager.group and _spelling(kind.kind) == _spelling(manager.kind):
                raise Malformed(item.locate(("kind",))[0], f"kind must be spelled {manager.kind}")
            if manager in CHART_USES and kind.kind == manager.kind and "metadata" in body and "apiVersion" not in body:
                raise Malformed(item.locate()[0], "apiVersion is missing")
        return is_followed(kind) and not shape_problem(body) and bool(dig(body, "metadata", "name"))
    if problem := shape_problem(body):
        raise Malformed(item.locate(problem[0])[0], problem[1])
    if not dig(body, "metadata", "name"):
        if kind in MANAGER_KINDS:
            raise Malformed(item.locate(("metadata",))[0], "metadata.name is missing")
        return False
    return True
