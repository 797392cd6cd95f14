"""Deletes what a person has already agreed to lose."""

from helmhold.adapters.kubernetes import Kube
from helmhold.model.keys import ObjectKey
from helmhold.model.names import BYPASS


def delete_confirmed(
    kube: Kube, key: ObjectKey, uid: str, if_version: str | None = None, foreground: bool = False
) -> None:
    """The bypass keeps the gate from asking again."""
    kube.patch(key, {"metadata": {"uid": uid, "annotations": {BYPASS: "true"}}}, if_version)
    kube.delete(key, uid, foreground=foreground)
