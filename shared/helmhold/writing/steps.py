"""The few steps that every plan is made of. Each write holds only for the object as the plan saw it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from helmhold.managers import MANAGERS
from helmhold.managers.base import object_ref
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.case import ObjectRef
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.patches import merge_patch_between
from helmhold.volumes.disks import is_released
from helmhold.volumes.life import Keeper, keep_patch, reserve_patch, would_be_wiped
from helmhold.writing.bodies import pause_for_good

# How long a command waits with nothing changing. Giving up changes nothing, and the next run takes up the rest.
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Step:
    # What it does, in words that can follow "could not".
    text: str
    # The live object whose contents the step takes away. A person has to have been shown it, and it is saved first.
    displaces: Json | None = field(default=None, repr=False, kw_only=True)
    # If the cluster refuses it, the steps after it are still safe to take.
    may_fail: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Create(Step):
    """It holds only if there is no such object."""

    body: Json = field(repr=False)
    # Set for an object of a manifest, which is applied in the name of the tool that will upgrade it.
    field_manager: str | None = None
    # It is given at once. If that fails, a later plan has to notice.
    status: Json | None = field(default=None, repr=False, kw_only=True)


@dataclass(frozen=True)
class Change(Step):
    """It holds only if the object has not changed since it was seen."""

    seen: Json = field(repr=False)
    # A merge patch or, with a field manager, the whole object for a server-side apply.
    patch: Json = field(repr=False)
    subresource: str = ""
    field_manager: str | None = None


@dataclass(frozen=True)
class Remove(Step):
    """It holds only for this UID and, with a version, only if the object has not changed. It passes the gate."""

    target: ObjectRef
    version: str | None = None


@dataclass(frozen=True)
class GiveBack(Step):
    """The volume's claim is bound, so it gets its own reclaim policy again."""

    volume: str
    # The Hold whose migration takes the step.
    mover: str | None = None


@dataclass(frozen=True)
class Await(Step):
    """The steps after it are taken only from a later plan, which no longer has it."""

    # For how many seconds it is worth waiting while nothing changes.
    patience: int = field(default=PATIENCE_SECONDS, kw_only=True)


@dataclass(frozen=True)
class AwaitRunning(Await):
    """It waits for a program, which can need the other releases of the same operation to be back first."""


def pausing_for_good(live: Json) -> list[Step]:
    """The pause is the manager's own and not ours, so that only a person lifts it."""
    manager = MANAGERS[Kind.of(live)]
    if manager.pause.is_set(live) and not manager.pause.is_ours(live):
        return []
    return [Change(f"pause {ObjectKey.of(live)}", live, pause_for_good(manager, live))]


def keeping(volume: Json | None, claim: Json, keeper: Keeper, now: datetime) -> list[Step]:
    """The gate would do this too, but not under every policy, and not once helmhold has been removed."""
    if not volume or not would_be_wiped(volume, claim):
        return []
    return [Change(f"keep volume {ObjectKey.of(volume).name}", volume, keep_patch(volume, claim, keeper, now))]


def removing_claim(claim: Json) -> Remove:
    """A volume is given back only after a write to its claim, so the version shows that it is still kept."""
    text = f"delete {ObjectKey.of(claim)}"
    return Remove(text, object_ref(claim), claim["metadata"]["resourceVersion"], displaces=claim)


def removing(objects: Iterable[Json]) -> list[Step]:
    return [Remove(f"delete {ObjectKey.of(obj)}", object_ref(obj)) for obj in objects if not is_terminating(obj)]


def reserving(volume: Json, claim: ObjectKey, now: datetime) -> Iterator[Step]:
    """A claim that is created while Kubernetes still sees its volume as Released waits for the next resync."""
    name, reference = ObjectKey.of(volume).name, dig(volume, "spec", "claimRef") or {}
    if reference.get("uid") and not is_released(volume):
        yield Await(f"Kubernetes to release volume {name}")
        return
    is_reserved = (reference.get("namespace"), reference.get("name")) == (claim.namespace, claim.name)
    needs_a_write = not is_reserved or reference.get("uid")
    if needs_a_write:
        yield Change(f"reserve volume {name} for {claim}", volume, reserve_patch(volume, claim, now))
    if needs_a_write or is_released(volume):
        yield Await(f"Kubernetes to offer volume {name}")


def setting_values(secret: Json, data: Json) -> list[Step]:
    """Afterwards the Secret has exactly these values."""
    if not (patch := merge_patch_between(secret.get("data") or {}, data)):
        return []
    text = f"put the old values back into {ObjectKey.of(secret)}"
    return [Change(text, secret, {"data": patch}, displaces=secret)]


def writes_first(steps: Iterable[Step]) -> list[Step]:
    """For steps on separate objects, so that their waits overlap."""
    return sorted(steps, key=lambda step: isinstance(step, Await))
