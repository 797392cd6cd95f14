"""What one revision of a release consists of.

The guard asks this interface and never a Helm record, so a manager that keeps no record can answer it too.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.manifest import ManifestObject


class Objects(Protocol):
    def objects(self) -> list[ManifestObject]: ...

    def of_kinds(self, kinds: Collection[Kind], *, unless_in: "Objects | None" = None) -> list[ManifestObject]:
        """`unless_in` only saves work: objects that are the same there may be left out."""

    def custom_resources(self, *, unless_in: "Objects | None" = None) -> list[ManifestObject]: ...

    def find(self, live: ObjectKey) -> ManifestObject | None: ...

    def may_mention(self, word: str) -> bool:
        """False only if no object has this word anywhere, which saves parsing them."""

    def mounting_claims(self) -> list[ManifestObject]:
        """The workloads whose Pod template names a claim."""

    def namespaces(self) -> set[str]:
        """The namespaces that the objects are in."""


class Contents(Protocol):
    @property
    def namespace(self) -> str: ...

    @property
    def manifest(self) -> Objects:
        """The objects that are applied."""

    @property
    def delete_hooks(self) -> Objects:
        """The objects that a removal creates and runs."""

    def ships_crd(self, name: str) -> bool:
        """Whether it installs this CRD from outside its manifest, as from a chart's crds/ folder."""


class ObjectList:
    """Objects that are known one by one, as from a manager's inventory."""

    def __init__(self, objects: Iterable[ManifestObject] = ()) -> None:
        self._objects = list(objects)

    def objects(self) -> list[ManifestObject]:
        return list(self._objects)

    def of_kinds(self, kinds: Collection[Kind], *, unless_in: Objects | None = None) -> list[ManifestObject]:
        return [obj for obj in self._objects if obj.key.group_kind in kinds]

    def custom_resources(self, *, unless_in: Objects | None = None) -> list[ManifestObject]:
        return [obj for obj in self._objects if obj.key.group_kind.is_custom]

    def find(self, live: ObjectKey) -> ManifestObject | None:
        return next((obj for obj in self._objects if obj.is_live(live)), None)

    def may_mention(self, word: str) -> bool:
        return True

    def mounting_claims(self) -> list[ManifestObject]:
        return [obj for obj in self._objects if obj.mounts]

    def namespaces(self) -> set[str]:
        return {obj.key.namespace for obj in self._objects} - {""}


@dataclass(frozen=True)
class ListedContents:
    """The contents of a release that has no Helm record to read them from."""

    namespace: str
    manifest: Objects
    delete_hooks: Objects = field(default_factory=ObjectList)

    def ships_crd(self, name: str) -> bool:
        return False
