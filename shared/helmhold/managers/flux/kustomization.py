"""Flux's Kustomization, which prunes the objects that leave Git."""

from helmhold.model.base import Json, dig, is_terminating, labels_of
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.users import SERVICE_ACCOUNT

KUSTOMIZATION = Kind("kustomize.toolkit.fluxcd.io", "Kustomization")


def kustomization_of(obj: Json) -> ObjectKey | None:
    name, namespace = (labels_of(obj).get(f"{KUSTOMIZATION.group}/{part}") for part in ("name", "namespace"))
    return ObjectKey.at(KUSTOMIZATION, name, namespace) if name and namespace else None


def has_stopped_pruning(kustomization: Json, obj: Json, requester: str) -> bool:
    """A refused prune fails the reconcile. So one that gets past its prune and lists the object wants it again."""
    own, key = ObjectKey.of(kustomization), ObjectKey.of(obj)
    # A Kustomization can impersonate a ServiceAccount of its own namespace.
    account = dig(kustomization, "spec", "serviceAccountName") or "default"
    was_prune = (
        requester.endswith(":kustomize-controller") or requester == f"{SERVICE_ACCOUNT}{own.namespace}:{account}"
    )
    conditions = {each.get("type"): each for each in dig(kustomization, "status", "conditions") or ()}
    # Health checks follow the prune, and our own pause of a HelmRelease can keep them from passing.
    is_past_prune = (
        dig(conditions, "Ready", "status") == "True"
        or dig(conditions, "Ready", "reason") == "HealthCheckFailed"
        or str(dig(conditions, "Reconciling", "message")).startswith("Running health checks")
    )
    inventory = {each.get("id") for each in dig(kustomization, "status", "inventory", "entries") or ()}
    is_listed = f"{key.namespace}_{key.name}_{key.group}_{key.kind}" in inventory
    return was_prune and is_past_prune and is_listed and not is_terminating(kustomization)
