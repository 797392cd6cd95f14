"""An object as it would reach a cluster, and where in a repository it comes from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from helmhold.model.base import Json
from helmhold.model.documents import Document, FieldPath
from helmhold.model.keys import ObjectKey

# Stands for a namespace that no file sets. It reads as a variable, and no real variable has this name.
UNSET_NAMESPACE = "${unset namespace}"


@dataclass(frozen=True)
class Location:
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Origin:
    """A document, in the file at `path` of its tree."""

    path: str
    shown: str
    document: Document

    def at(self, *path: str | int) -> Location:
        return Location(self.shown, self.document.locate(path)[0])


@dataclass(frozen=True)
class Edit:
    """What an overlay did: it set these fields, and says so at this place."""

    path: str
    location: Location
    fields: Json = field(repr=False)

    def sets(self, path: FieldPath) -> bool:
        value = self.fields
        for part in path:
            if not isinstance(value, dict):
                return True
            if part not in value:
                return False
            value = value[str(part)]
        return bool(path)


@dataclass(frozen=True, eq=False)
class Placed:
    obj: Json = field(repr=False)
    # None for an object read from a cluster.
    origin: Origin | None = None
    edits: tuple[Edit, ...] = ()
    # The top folder of what is deployed together, usually one cluster. Empty for a file that stands alone.
    scope: str = ""
    # The Flux Kustomization that applies it.
    applier: "Placed | None" = None
    # Variables with a secret value, and build steps that we do not run: a digest of each, which shows only a change.
    hidden: Mapping[str, str] = field(default_factory=dict, repr=False)

    @cached_property
    def key(self) -> ObjectKey:
        return ObjectKey.of(self.obj)

    @property
    def path(self) -> str:
        return self.origin.path if self.origin else ""

    @property
    def spec(self) -> Json:
        return self.obj.get("spec") or {}

    @property
    def trail(self) -> set[str]:
        """Every file that has a say in it."""
        return {self.path, *(edit.path for edit in self.edits), *(self.applier.trail if self.applier else ())}

    def find(self, path: FieldPath) -> Location | None:
        """Where a field is set, if it is."""
        if edit := next((edit for edit in reversed(self.edits) if edit.sets(path)), None):
            return edit.location
        return self.origin.at(*path) if self.origin and self.origin.document.locate(path)[1] else None

    def at(self, *path: str | int) -> Location:
        return self.find(path) or (self.origin.at(*path) if self.origin else Location())
