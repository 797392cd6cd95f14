"""Tells which documents `check` reads: cheaply from their text, and then exactly once they are parsed."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

from helmhold.check.pure.kinds import (
    CARRIERS,
    CHART_USES,
    EXPANDERS,
    HOLDER_KINDS,
    MANAGER_KINDS,
    READ_KINDS,
    shape_problem,
)
from helmhold.model.base import dig, dig_as
from helmhold.model.documents import Document, Malformed
from helmhold.model.keys import Kind


def _naming(kinds: Collection[Kind]) -> re.Pattern[str]:
    return re.compile(rf"kind\W+(?:\w+\s+)?[\"']?(?:{'|'.join({kind.kind for kind in kinds})})\b")


NAMES_READ_KIND = _naming(READ_KINDS)
NAMES_HOLDER = _naming(HOLDER_KINDS)
NAMES_MANAGER = _naming(CARRIERS)
HAS_MANAGER_GROUP = re.compile("|".join(re.escape(kind.group) + r"\\?/v\d" for kind in CARRIERS))
# The Flux Operator makes the first Kustomization from this object's `sync`.
FLUX_INSTANCE = Kind("fluxcd.controlplane.io", "FluxInstance")


def wrapped_manager(body: Any) -> tuple[str, object] | None:
    """If a controller makes a manager or a Kustomization from this object: how to say so, and the part that counts.

    A Kustomization does not count, because it has only patches.
    """
    if not isinstance(body, dict) or Kind.of(body) in (*CARRIERS, *EXPANDERS):
        return None
    if Kind.of(body) == FLUX_INSTANCE:
        sync = [dig(body, "spec", "sync", field) for field in ("name", "kind", "url", "ref", "path")]
        return ("has a FluxInstance that says what Flux applies", sync) if any(sync) else None
    is_wrapper = "apiVersion" in body and "metadata" in body and _holds_manager(body)
    return ("has a release or a Kustomization inside another object", body) if is_wrapper else None


def _holds_manager(value: Any) -> bool:
    """Whether the value contains a manager, as an object or as text.

    A mere reference has no spec, and does not count.
    """
    if isinstance(value, str):
        return "spec" in value and bool(HAS_MANAGER_GROUP.search(value) and NAMES_MANAGER.search(value))
    if isinstance(value, dict):
        return ("spec" in value and Kind.of(value) in CARRIERS) or any(map(_holds_manager, value.values()))
    return isinstance(value, list) and any(map(_holds_manager, value))


def is_holder(body: Any) -> bool:
    return isinstance(body, dict) and Kind.of(body) in HOLDER_KINDS and bool(dig_as(str, body, "metadata", "name"))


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
        return False
    if problem := shape_problem(body):
        raise Malformed(item.locate(problem[0])[0], problem[1])
    if not dig(body, "metadata", "name"):
        if kind in MANAGER_KINDS:
            raise Malformed(item.locate(("metadata",))[0], "metadata.name is missing")
        return False
    return True
