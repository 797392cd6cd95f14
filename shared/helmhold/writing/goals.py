"""What a plan promises of the cluster. Only a check of these may say that an operation is done."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from helmhold.model.base import Json, annotations_of, dig, digest, is_terminating, labels_of
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.keys import POD, VOLUME, Kind, ObjectKey
from helmhold.model.names import TAKEN_FOR_NEW
from helmhold.model.text import listed
from helmhold.volumes.disks import is_bound
from helmhold.writing.readiness import Unready, why_unready
from helmhold.writing.steps import AwaitRunning, Step

LiveObjects = Mapping[ObjectKey, Json]

_IDENTIFIER = re.compile(r"(cluster|system|instance|database|resource)?_?(u{0,2}id|identifier|arn)", re.IGNORECASE)


@dataclass(frozen=True)
class Goal:
    """The object exists, and is not on its way out."""

    key: ObjectKey

    @property
    def keys(self) -> tuple[ObjectKey, ...]:
        """The objects that have to be read for it."""
        return (self.key,)

    def shortfall(self, obj: Json, live: LiveObjects) -> str | None:
        return None


@dataclass(frozen=True)
class BoundTo(Goal):
    volume: str

    @property
    def keys(self) -> tuple[ObjectKey, ...]:
        return self.key, ObjectKey.at(VOLUME, self.volume)

    def shortfall(self, obj: Json, live: LiveObjects) -> str | None:
        volume = live.get(ObjectKey.at(VOLUME, self.volume))
        return None if volume and is_bound(obj, volume) else f"is not bound to volume {self.volume}"


@dataclass(frozen=True)
class HasValues(Goal):
    data: Json = field(repr=False)

    def shortfall(self, obj: Json, live: LiveObjects) -> str | None:
        differing = sorted(name for name, value in self.data.items() if dig(obj, "data", name) != value)
        return f"does not have the old {listed(differing)}" if differing else None


@dataclass(frozen=True)
class HasStatus(Goal):
    """For one of Helm's records."""

    status: str

    def shortfall(self, obj: Json, live: LiveObjects) -> str | None:
        found = labels_of(obj).get("status")
        return None if found == self.status else f"is {found}, and should be {self.status}"


@dataclass(frozen=True)
class IsItsOldSelf(Goal):
    """For a custom resource that was made again: its operator has not set it up as a new one."""

    # What `identifiers_in` found in its old status.
    identifiers: tuple[tuple[str, str], ...] = ()

    def shortfall(self, obj: Json, live: LiveObjects) -> str | None:
        now, check = dict(identifiers_in(obj.get("status"))), "Check that it uses its old data"
        if changed := [path for path, old in self.identifiers if now.get(path, old) != old]:
            return f"has another {listed(changed)} than it had, so its operator has set it up anew. {check}"
        if TAKEN_FOR_NEW not in annotations_of(obj):
            return None
        return (
            f"was taken up by its operator before it had its old status, and may have been set up anew. {check}, "
            f"and then remove its annotation {TAKEN_FOR_NEW}"
        )


def may_be_set_up_anew(obj: Json) -> bool:
    """For a custom resource that was made again, and has yet to get its status.

    Most operators add a finalizer at once, whatever the status. Only for a database is that reason enough for doubt.
    """
    writes = dig(obj, "metadata", "managedFields") or []
    if Kind.of(obj) not in DATABASE_KINDS:
        writes = [each for each in writes if set(each.get("fieldsV1") or ()) != {"f:metadata"}]
    # One of them is the write that created it, and that is never to a subresource.
    return len(writes) > 1 or any(each.get("subresource") for each in writes)


def identifiers_in(value: object, path: str = "status") -> Iterator[tuple[str, str]]:
    """The path and a hash of each field that names what the resource stands for, such as Strimzi's `clusterId`."""
    if not isinstance(value, dict):
        return
    for name, each in value.items():
        # This refers to another Kubernetes object, which has a new UID if it was made again too.
        if name == "uid" and ("name" in value or "kind" in value):
            continue
        if each and isinstance(each, str) and _IDENTIFIER.fullmatch(name):
            yield f"{path}.{name}", digest(each, length=8)
        # Such fields are about a past action, and the next one has another id.
        elif not name.lower().startswith(("last", "latest", "current")):
            yield from identifiers_in(each, f"{path}.{name}")


@dataclass(frozen=True)
class Ready(Goal):
    """For a workload or a custom resource. The live objects have to include the Pods of its namespace."""

    def unready(self, obj: Json, live: LiveObjects) -> Unready | None:
        pods = [pod for key, pod in live.items() if key.group_kind == POD and key.namespace == self.key.namespace]
        return why_unready(obj, pods)

    def shortfall(self, obj: Json, live: LiveObjects) -> str | None:
        found = self.unready(obj, live)
        return f"is not Ready: {found.cause}. To see why, run `{found.command}`" if found else None


def awaiting_ready(goals: Iterable[Ready], live: LiveObjects) -> list[Step]:
    """It waits for the one with the best prospects, because the others may only be failing for lack of it."""
    found = [(goal.key, why) for goal in goals if goal.key in live and (why := goal.unready(live[goal.key], live))]
    if not found:
        return []
    key, why = max(found, key=lambda pair: pair[1].patience)
    return [AwaitRunning(f"{key} to be Ready: {why.cause}", patience=why.patience)]


def unmet(goals: Iterable[Goal], live: LiveObjects) -> list[str]:
    """One clause for each promise that the cluster does not keep."""
    found = ((goal.key, _shortfall(goal, live)) for goal in goals)
    return list(dict.fromkeys(f"{key} {shortfall}" for key, shortfall in found if shortfall))


def _shortfall(goal: Goal, live: LiveObjects) -> str | None:
    if not (obj := live.get(goal.key)):
        return "is missing"
    return "is being deleted" if is_terminating(obj) else goal.shortfall(obj, live)
