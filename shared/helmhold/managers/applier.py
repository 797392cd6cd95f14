"""What a manager provides if it applies a release's objects itself, and so writes no Helm record.

Its own object is then the release's only record. It removes objects by pruning them in a sync, which helmhold makes
wait until it knows what the sync would prune.
"""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from helmhold.managers.base import Manager, Weakness
from helmhold.model.base import Json
from helmhold.model.keys import ObjectKey, Related


@dataclass(frozen=True)
class Listing:
    """What a manager's status says of its release."""

    namespace: str
    objects: tuple[ObjectKey, ...]
    # Those that the next sync changes or creates, so that the live object need not be what the source says.
    changing: frozenset[ObjectKey] = frozenset()
    # Those that the sync under way has already pruned.
    pruned: tuple[ObjectKey, ...] = ()
    revision: int = 1
    chart: str = ""
    chart_version: str = ""
    # The phases in which its deletion runs hooks.
    delete_hooks: tuple[str, ...] = ()


class Sync(Enum):
    # Nothing waits for helmhold.
    NONE = auto()
    # It waits, and the manager's risks say what it would prune.
    WAITING = auto()
    # It waits, but the status does not describe it yet.
    UNCLEAR = auto()
    # It waits or retries for a source that has since changed, or for a manager that is being deleted.
    OUTDATED = auto()


class Applier(Manager):
    # The annotation with which it marks the objects that it applies.
    mark_annotation: ClassVar[str]
    # How the user name of its controller ends.
    controller_suffix: ClassVar[str]

    @abstractmethod
    def listing(self, obj: Json) -> Listing: ...

    @abstractmethod
    def marked_by(self, live: Json) -> ObjectKey | None:
        """The manager that an object says it belongs to. The key has no namespace if the mark gives none."""

    @abstractmethod
    def is_own_workload(self, live: Json) -> bool:
        """Whether a workload is part of the tool itself, whose namespace is where its managers usually are."""

    @abstractmethod
    def outlives_deletion(self, obj: Json, live: Json, related: Related) -> bool: ...

    @abstractmethod
    def outlives_pruning(self, obj: Json, live: Json) -> bool: ...

    @abstractmethod
    def unchecked_prunes(self, obj: Json, live: Json) -> tuple[ObjectKey, ...]:
        """All that the sync prunes which is deleting `live`. Empty if that is no prune, or helmhold let the sync go."""

    @abstractmethod
    def object_weaknesses(self, obj: Json, live: Json) -> Iterable[Weakness]:
        """Settings on one of its data objects that put it at risk, or protect it less than they seem to."""

    @abstractmethod
    def needs_a_look(self, view: Json) -> bool:
        """Whether the public view hints at a risk that only the whole object shows."""

    @abstractmethod
    def is_undecided(self, obj: Json) -> bool:
        """Whether the status cannot say at the moment what the next sync prunes."""

    @abstractmethod
    def may_hide_prunes(self, obj: Json) -> bool:
        """Whether a sync may have pruned objects that the listing does not name."""

    @abstractmethod
    def unseen_note(self, key: ObjectKey) -> str:
        """What helmhold cannot stop where it sees a marked object, but not its manager."""

    @abstractmethod
    def sync(self, obj: Json) -> Sync: ...

    # Each of these is a merge patch for the object.

    @abstractmethod
    def make_sync_wait(self, before: Json, obj: Json) -> Json | None:
        """None unless this write starts a sync that may prune, or changes what is known of one."""

    @abstractmethod
    def clarify_sync(self, obj: Json) -> Json | None:
        """None if the status is already on its way."""

    @abstractmethod
    def undo_confirmation(self, before: Json, obj: Json) -> Json:
        """The tool's own confirmation would set a waiting sync going, and it is no answer to a Hold."""

    @abstractmethod
    def apply_intents_first(self, obj: Json) -> Json | None:
        """None unless the waiting sync has Intents to apply. `hold_sync` and `release_sync` restore its own order."""

    @abstractmethod
    def hold_sync(self, obj: Json, hold_id: str) -> Json: ...

    @abstractmethod
    def release_sync(self, obj: Json) -> Json: ...

    @abstractmethod
    def end_sync(self, obj: Json) -> Json: ...
