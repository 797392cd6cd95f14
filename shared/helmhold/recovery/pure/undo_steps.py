"""The writes that an undo is made of. Each is harmless to repeat, and says in words what it does."""

from dataclasses import dataclass, field

from helmhold.model.base import Json
from helmhold.model.keys import ObjectKey
from helmhold.recovery.pure.restoring import RestorePlan


@dataclass(frozen=True)
class UndoStep:
    text: str


@dataclass(frozen=True)
class Create(UndoStep):
    body: Json = field(repr=False)
    # Set for an object of the manifest, which is applied in the name of the tool that will upgrade it.
    field_manager: str | None = None


@dataclass(frozen=True)
class Change(UndoStep):
    key: ObjectKey
    patch: Json = field(repr=False)


@dataclass(frozen=True)
class AwaitAvailable(UndoStep):
    """A claim that is created while Kubernetes still sees its volume as Released waits for the next resync."""

    volumes: tuple[str, ...]


@dataclass(frozen=True)
class Displace(UndoStep):
    """Delete a newer claim and the Pods that use it, keeping its volume."""

    claim: Json = field(repr=False)


@dataclass(frozen=True)
class Reattach(UndoStep):
    """Give a recreated object its owners, its status and its field managers."""

    saved: Json = field(repr=False)


@dataclass(frozen=True)
class WriteHistory(UndoStep):
    plan: RestorePlan = field(repr=False)


@dataclass(frozen=True)
class ConfirmBound(UndoStep):
    """Wait until the claim is bound to its volume, and give the volume its reclaim policy back."""

    claim: ObjectKey
    volume: str


@dataclass
class UndoPlan:
    steps: list[UndoStep] = field(default_factory=list)
    # What cannot come back.
    lost: list[str] = field(default_factory=list)
    # What is in the way, and only --replace may push aside.
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The objects that are still being deleted. Nothing can be planned until they are gone.
    terminating: list[ObjectKey] = field(default_factory=list)
