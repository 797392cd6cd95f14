"""What helmhold knows of an object that applies others from Git, and deletes them when it is deleted itself.

It is no release, and is never paused. Its controller carries on after a refused delete, so the only delete that can
be refused with nothing lost is its own.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

from helmhold.model.base import Json
from helmhold.model.keys import Kind, ObjectKey


class Pruner(ABC):
    kind: ClassVar[Kind]
    plural: ClassVar[str]

    @abstractmethod
    def inventory(self, obj: Json) -> list[ObjectKey]:
        """What it has applied."""

    @abstractmethod
    def listed_for_deletion(self, obj: Json) -> list[ObjectKey]:
        """What its controller goes through when it is deleted. Empty if its settings leave everything in place."""

    @abstractmethod
    def deletes(self, obj: Json, live: Json) -> bool:
        """Whether the controller then deletes this one of them."""

    @abstractmethod
    def other_cluster(self, obj: Json) -> str | None:
        """How it names the cluster that has its objects, unless that is this one."""

    @abstractmethod
    def deletion_hint(self, obj: Json) -> tuple[str, str]:
        """What usually deletes it, and how to get what was probably meant."""
