"""What an operation does to each piece of a release's data."""

from collections.abc import Callable
from dataclasses import dataclass

from helmhold.model.base import dig, lazy
from helmhold.model.keys import CLAIM, NAMESPACE, ObjectKey
from helmhold.model.stakes import Fate, Tie
from helmhold.releases.contents import Contents, Objects
from helmhold.releases.ties import ClaimTies, Link, Piece


@dataclass(frozen=True)
class Removal:
    """An operation, described by what it takes away."""

    # Whether the operation itself deletes this object.
    deletes: Callable[[ObjectKey], bool]
    # Whether the release stops running.
    ends_release: bool = False
    # An upgrade's new manifest, whose workloads may go on using a claim.
    successor: Objects | None = None

    @classmethod
    def uninstall(cls, contents: Contents) -> "Removal":
        return cls(lambda key: (found := contents.manifest.find(key)) is not None and not found.kept, ends_release=True)

    @classmethod
    def of_namespace(cls, name: str, contents: Contents) -> "Removal":
        """A resource policy means nothing here, because the namespace takes everything in it."""
        own = ObjectKey.at(NAMESPACE, name)
        return cls(lambda key: key.namespace == name or key == own, ends_release=contents.namespace == name)

    @classmethod
    def of_object(cls, deleted: ObjectKey) -> "Removal":
        return cls(lambda key: key == deleted)

    @lazy
    def _ties_afterwards(self) -> ClaimTies | None:
        return ClaimTies(self.successor) if self.successor else None

    def fate(self, piece: Piece) -> Fate | None:
        """None for a piece that it leaves untouched."""
        if self.deletes(piece.key) or any(link.cascades and self._takes(link) for link in piece.links):
            return Fate.DESTROYED
        users = [link for link in piece.links if link.tie != Tie.LISTED]
        is_empty = piece.key.group_kind == CLAIM and not dig(piece.obj, "spec", "volumeName")
        if is_empty or not users:
            return None
        remaining = [link for link in users if not self._takes(link) and not self._is_redefined(link)]
        if self._ties_afterwards:
            remaining += self._ties_afterwards.workloads(piece.key)
        # One workload that can still open the claim is enough, such as the database beside its backup job.
        usable = any(not any(map(self.deletes, link.secrets)) for link in remaining)
        return None if usable else Fate.CUT_OFF

    def _takes(self, link: Link) -> bool:
        if link.tie == Tie.SERVED and not link.cascades and self.ends_release:
            return True
        return link.via is not None and self.deletes(link.via)

    def _is_redefined(self, link: Link) -> bool:
        is_workload = link.tie in (Tie.TEMPLATED, Tie.MOUNTED)
        return bool(is_workload and self.successor and link.via and self.successor.find(link.via))
