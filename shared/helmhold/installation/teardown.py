"""Removes helmhold from a cluster without setting off what it was holding back."""

from dataclasses import dataclass

from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.registration import unregister
from helmhold.managers import MANAGERS
from helmhold.model.base import annotations_of
from helmhold.model.keys import ObjectKey
from helmhold.model.names import PAUSED


@dataclass(frozen=True)
class LeftPause:
    manager: ObjectKey
    release: str
    lift_command: str
    lift_with_kubectl: str


def remove_registration(kube: Kube) -> list[ObjectKey]:
    """Webhooks go first: they fail closed, and they would guard the CRD."""
    return [key for name in ("webhooks", "policies", "blocks", "intents", "crd") for key in unregister(kube, name)]


def pauses_left(kube: Kube) -> list[LeftPause]:
    """They stay, because lifting one can start an uninstall that nothing would stop."""
    return [
        LeftPause(
            ObjectKey.of(obj),
            annotations_of(obj)[PAUSED],
            manager.pause.lift_command(obj),
            manager.pause.lift_with_kubectl(obj),
        )
        for kind, manager in MANAGERS.items()
        for obj in kube.list(kind)
        if manager.pause.is_ours(obj)
    ]
