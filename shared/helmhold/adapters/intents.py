"""Reads Intents, and writes their status."""

from collections.abc import Iterable

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.model.base import Json
from helmhold.model.case import Release
from helmhold.model.intent_state import IntentStatus, WrittenIntent
from helmhold.model.keys import INTENT


def intents_naming(kube: Kube, releases: Iterable[Release]) -> list[WrittenIntent]:
    """Those that have the name of one of these releases, in any namespace."""

    def read() -> list[WrittenIntent]:
        try:
            return [found for obj in kube.list(INTENT) if (found := WrittenIntent.of(obj))]
        except Forbidden:
            # In a fleet, remediate is upgraded before the chart that gives it its role.
            return []

    names = {release.name for release in releases}
    every = kube.shared.read((INTENT.kind,), read) if names else ()
    return [each for each in every if each.intent.spec.release in names]


def set_intent_status(kube: Kube, obj: Json, status: IntentStatus) -> None:
    if obj.get("status") != status.to_json():
        kube.replace(obj | {"status": status.to_json()}, "status")
