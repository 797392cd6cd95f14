"""The release that a HelmRelease's spec names."""

import hashlib
from dataclasses import dataclass

from helmhold.model.base import Json
from helmhold.model.keys import ObjectKey, ReleaseRef

_MAX_RELEASE_NAME = 53


@dataclass(frozen=True)
class SpecTarget:
    """Where a HelmRelease's spec says that its release belongs."""

    storage_namespace: str
    namespace: str
    name: str

    @property
    def ref(self) -> ReleaseRef:
        return ReleaseRef(storage_namespace=self.storage_namespace, name=self.name)


def spec_target(obj: Json) -> SpecTarget:
    own, spec = ObjectKey.of(obj), obj.get("spec") or {}
    target_namespace = spec.get("targetNamespace")
    # The prefix is added even when targetNamespace is the HelmRelease's own namespace.
    name = spec.get("releaseName") or (f"{target_namespace}-{own.name}" if target_namespace else own.name)
    if len(name) > _MAX_RELEASE_NAME:
        name = f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return SpecTarget(spec.get("storageNamespace") or own.namespace, target_namespace or own.namespace, name)
