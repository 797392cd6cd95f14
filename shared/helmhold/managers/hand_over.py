"""How a manager's object is removed while its release stays."""

from collections.abc import Sequence
from dataclasses import dataclass

from helmhold.model.base import Json, annotations_of, dig, is_terminating, labels_of
from helmhold.model.keys import ObjectKey, Related
from helmhold.model.names import HELM_RELEASE_NAME


@dataclass(frozen=True)
class Patch:
    key: ObjectKey
    merge: Json


@dataclass(frozen=True)
class Delete:
    key: ObjectKey
    if_version: str | None = None


@dataclass(frozen=True)
class Wait:
    reason: str


HandOverStep = Patch | Delete | Wait


class HandOver:
    """Deletes the paused object. A manager that needs more than that has a subclass."""

    def related(self, obj: Json) -> list[ObjectKey]:
        return []

    def next_step(self, obj: Json, related: Related) -> HandOverStep:
        """The next step to remove the paused object without its release."""
        return self.deletion_step(obj)

    def spares_release(self, obj: Json) -> bool:
        """Whether the paused object can be deleted as it is now, by us or by whatever is trying to prune it."""
        return True

    def deletion_step(self, obj: Json) -> Delete | Wait:
        key = ObjectKey.of(obj)
        return Wait(f"waiting for the finalizers of {key}") if is_terminating(obj) else Delete(key)

    def note(self, obj: Json) -> str:
        """What to know before a hand-over, above all what will put the object back."""
        if source := kustomization_named_by(obj):
            return f"{source} recreates this {obj['kind']} for as long as it is in Git. Remove it there too."
        if release := annotations_of(obj).get(HELM_RELEASE_NAME):
            return f"Helm release {release} recreates this {obj['kind']} at its next upgrade."
        return ""


def drop_finalizers(obj: Json, names: Sequence[str]) -> Patch | None:
    finalizers = dig(obj, "metadata", "finalizers") or []
    remaining = [name for name in finalizers if name not in names]
    metadata = {"finalizers": remaining, "resourceVersion": dig(obj, "metadata", "resourceVersion")}
    return None if remaining == finalizers else Patch(ObjectKey.of(obj), {"metadata": metadata})


def kustomization_named_by(obj: Json) -> str | None:
    name, namespace = (labels_of(obj).get(f"kustomize.toolkit.fluxcd.io/{part}") for part in ("name", "namespace"))
    return f"Kustomization {namespace}/{name}" if name else None
