"""What a migration knows of the cluster, and what it can do to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from helmhold.managers.base import Managed, Wait
from helmhold.model.base import Json
from helmhold.model.history import History
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Outline


@dataclass(frozen=True)
class MigrationFacts:
    managed: Managed | None
    # The id of another Hold that keeps the manager paused.
    pause_keeper: str | None = None
    old: History | None = None
    new: History | None = None
    # The old release's whole records, while they are being copied.
    old_records: Sequence[Json] = field(default=(), repr=False)
    # Whichever of the objects that the migration names exist now.
    live: Mapping[ObjectKey, Json] = field(default_factory=dict, repr=False)
    # The new release's manifest, once the gate has seen it.
    outline: Outline | None = None
    # The manifest that the manager has really deployed since.
    installed: Outline | None = None


@dataclass(frozen=True)
class Note:
    """Write these fields of the Hold's status."""

    fields: dict[str, object]


@dataclass(frozen=True)
class Make:
    body: Json = field(repr=False)
    # With one, it is applied server-side under that name.
    field_manager: str | None = None


@dataclass(frozen=True)
class Edit:
    key: ObjectKey
    patch: Json = field(repr=False)
    subresource: str = ""


@dataclass(frozen=True)
class Discard:
    """Delete it without the gate asking again."""

    key: ObjectKey
    uid: str


@dataclass(frozen=True)
class KeepVolume:
    claim: Json = field(repr=False)
    # It is a volume of the failed new release, and no part of what `undo` brings back.
    displaced: bool = False


@dataclass(frozen=True)
class MakePlan:
    outline: Outline


@dataclass(frozen=True)
class SaveRelease:
    """Take the snapshot from which `undo` would bring the old release back."""


MigrationStep = Note | Make | Edit | Discard | KeepVolume | MakePlan | SaveRelease | Wait
