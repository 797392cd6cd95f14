"""Flux's Kustomization, which prunes the objects that leave Git."""

from helmhold.managers.flux.remote import remote_of
from helmhold.managers.pruner import Pruner
from helmhold.model.base import Json, annotations_of, dig, is_terminating, labels_of
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.names import SERVICE_ACCOUNT

KUSTOMIZATION = Kind("kustomize.toolkit.fluxcd.io", "Kustomization")

# `ssa: ignore` is not among them: kustomize-controller 1.8 and earlier prune such an object all the same.
_OPT_OUTS = (f"{KUSTOMIZATION.group}/prune", f"{KUSTOMIZATION.group}/reconcile")
_CHECKING_HEALTH = "Running health checks"


class Kustomization(Pruner):
    kind = KUSTOMIZATION
    plural = "kustomizations"

    def inventory(self, obj: Json) -> list[ObjectKey]:
        return _inventory(obj)

    def listed_for_deletion(self, obj: Json) -> list[ObjectKey]:
        # The CRD of a version that does not know `deletionPolicy` drops that field.
        policy = dig(obj, "spec", "deletionPolicy") or "MirrorPrune"
        prunes = dig(obj, "spec", "prune") if policy == "MirrorPrune" else policy != "Orphan"
        # With no finalizer it is gone before its controller hears of the delete.
        is_finalized = dig(obj, "metadata", "finalizers") and not dig(obj, "spec", "suspend")
        return _inventory(obj) if prunes and is_finalized else []

    def deletes(self, obj: Json, live: Json) -> bool:
        settings = (each.get(name, "") for each in (labels_of(live), annotations_of(live)) for name in _OPT_OUTS)
        # An object that has moved to another Kustomization has that one's labels.
        return kustomization_of(live) == ObjectKey.of(obj) and "disabled" not in map(str.lower, settings)

    def other_cluster(self, obj: Json) -> str | None:
        return remote_of(obj)

    def deletion_hint(self, obj: Json) -> tuple[str, str]:
        keep = "To remove it and keep what it applied, first set spec.deletionPolicy: Orphan, or suspend it."
        parent = kustomization_of(obj)
        if parent and parent != ObjectKey.of(obj):
            return f"It comes from {parent}, which prunes what leaves Git.", f"Put it back in Git. {keep}"
        return "", keep


def _inventory(kustomization: Json) -> list[ObjectKey]:
    """An id is namespace_name_group_kind. Only the name of an RBAC object can have more underscores."""
    ids = (str(each.get("id")).split("_") for each in dig(kustomization, "status", "inventory", "entries") or ())
    return [
        ObjectKey(namespace=parts[0], name="_".join(parts[1:-2]), group=parts[-2], kind=parts[-1])
        for parts in ids
        if len(parts) >= 4
    ]


def kustomization_of(obj: Json) -> ObjectKey | None:
    name, namespace = (labels_of(obj).get(f"{KUSTOMIZATION.group}/{part}") for part in ("name", "namespace"))
    return ObjectKey.at(KUSTOMIZATION, name, namespace) if name and namespace else None


def acts_as(kustomization: Json, user: str) -> bool:
    """A Kustomization can impersonate a ServiceAccount of its own namespace."""
    account = dig(kustomization, "spec", "serviceAccountName") or "default"
    impersonated = f"{SERVICE_ACCOUNT}{ObjectKey.of(kustomization).namespace}:{account}"
    return user.endswith(":kustomize-controller") or user == impersonated


def has_stopped_pruning(kustomization: Json, obj: Json, requester: str) -> bool:
    """A refused prune fails the reconcile. So one that gets past its prune and lists the object wants it again."""
    key, was_prune = ObjectKey.of(obj), acts_as(kustomization, requester)
    conditions = _conditions(kustomization)
    # Health checks follow the prune, and our own pause of a HelmRelease can keep them from passing.
    is_past_prune = (
        dig(conditions, "Ready", "status") == "True"
        or dig(conditions, "Ready", "reason") == "HealthCheckFailed"
        or str(dig(conditions, "Reconciling", "message")).startswith(_CHECKING_HEALTH)
    )
    is_listed = key in _inventory(kustomization)
    return was_prune and is_past_prune and is_listed and not is_terminating(kustomization)


def is_applying(kustomization: Json) -> bool:
    """The controller sets this condition before it applies anything, and gives it another reason when it fails."""
    progress = _conditions(kustomization).get("Reconciling", {})
    return progress.get("reason") == "Progressing" and not str(progress.get("message")).startswith(_CHECKING_HEALTH)


def lags_behind(peer: Json, kustomization: Json) -> bool:
    """Whether another Kustomization of the same source has yet to apply the commit that this one has taken up."""
    attempted, theirs = (dig(each, "status", "lastAttemptedRevision") for each in (kustomization, peer))
    is_another = ObjectKey.of(peer) != ObjectKey.of(kustomization) and not dig(peer, "spec", "suspend")
    shares_commit = attempted and _source(peer) == _source(kustomization)
    return bool(is_another and shares_commit and (theirs != attempted or is_applying(peer)))


def _source(kustomization: Json) -> tuple[object, ...]:
    named = dig(kustomization, "spec", "sourceRef") or {}
    return named.get("kind"), named.get("name"), named.get("namespace") or ObjectKey.of(kustomization).namespace


def _conditions(kustomization: Json) -> dict[str, Json]:
    return {each.get("type"): each for each in dig(kustomization, "status", "conditions") or ()}
