"""What an operation would destroy or cut off."""

from collections.abc import Iterable
from enum import IntEnum, StrEnum

from helmhold.model.base import Model
from helmhold.model.keys import CLAIM, ObjectKey, ReleaseRef
from helmhold.model.text import quantity_bytes


class Tie(StrEnum):
    """Why something counts as a release's data."""

    # It is in the manifest.
    LISTED = "listed"
    # A StatefulSet of the release made it from a claim template.
    TEMPLATED = "templated"
    # Its ownerReferences lead to one of the release's objects.
    OWNED = "owned"
    # It is an instance of one of the release's CRDs, or a volume of its CSI driver.
    SERVED = "served"
    # A Pod template of the release names it.
    MOUNTED = "mounted"
    # An earlier Hold listed it.
    LEFT = "left"


class Fate(StrEnum):
    DESTROYED = "destroyed"
    # It stays, but its workload, its driver or the Secret that opens it goes.
    CUT_OFF = "cut-off"


class Lost(StrEnum):
    """What an upgrade takes from an object that holds no data itself, or whose data stays."""

    # A Service's, as a LoadBalancer.
    ADDRESS = "address"
    # A claim's place in its workload.
    MOUNT = "mount"
    # A value that opens the release's data.
    KEY = "key"


class Harm(IntEnum):
    """An approval covers the harm that it showed, and any less."""

    # A claim stays, and its owner meant it to outlive the release.
    NONE = 0
    CUT_OFF = 1
    # The object goes, and the bytes stay on a volume with reclaim policy Retain.
    RELEASED = 2
    WIPED = 3


# The name of an entry that stands for all the objects of its kind in its namespace.
EVERY = "*"


class DataObject(Model):
    key: ObjectKey
    # Claims and volumes.
    size: str | None = None
    volume: str | None = None
    reclaim_policy: str | None = None
    # How many custom resources go with a CRD, or how many volumes a driver serves, where they could be counted.
    instances: int | None = None
    # StatefulSets: the set stays, and the claims of its higher replicas go.
    scaled_to: int | None = None
    # Holds of version 0.1 have none of the fields from here on.
    uid: str | None = None
    tie: Tie | None = None
    fate: Fate = Fate.DESTROYED
    # Whose data it is, where the Hold is about several releases.
    release: ReleaseRef | None = None
    # What an upgrade takes from it and, in words that every retry shares, how.
    lost: Lost | None = None
    changes: tuple[str, ...] | None = None

    @property
    def harm(self) -> Harm:
        if self.fate == Fate.CUT_OFF:
            return Harm.NONE if self.tie in (Tie.LISTED, Tie.MOUNTED) and not self.lost else Harm.CUT_OFF
        return Harm.RELEASED if self.reclaim_policy == "Retain" else Harm.WIPED

    def covers(self, other: "DataObject") -> bool:
        """Of two fates of one object."""
        if self.harm != other.harm:
            return self.harm > other.harm
        return set(other.changes or ()) <= set(self.changes or ())

    def is_same_object(self, other: "DataObject") -> bool:
        return self.key == other.key and (not (self.uid and other.uid) or self.uid == other.uid)


class Stakes(Model):
    data: tuple[DataObject, ...] = ()
    delete_hooks: tuple[str, ...] = ()
    other_objects: int = 0
    kept: tuple[str, ...] = ()
    # Objects that the gate is not asked about, as Kind/namespace/name. An admission policy guards them.
    ungated: tuple[str, ...] = ()
    # The releases whose Helm record cannot be read, so that more may be at stake than is listed.
    unreadable: tuple[str, ...] = ()
    # The deletes that pruners go on to make and that the gate will be asked about, each after the one that causes it.
    cascade: tuple[ObjectKey, ...] | None = None

    @property
    def keys(self) -> frozenset[str]:
        """What needs approval. A Hold's name comes from these, so a loss that grows gets a Hold of its own."""
        data = (
            f"{item.key.group}/{item.key}"
            + ("" if item.scaled_to is None else f" to {item.scaled_to}")
            # Version 0.1 did not tell harms apart, and the Holds that it stored must keep their names.
            + (f" {item.harm.name}" if item.uid and item.harm != Harm.WIPED else "")
            + "".join(f"; {change}" for change in item.changes or ())
            for item in self.data
            if item.harm
        )
        return frozenset((*data, *self.delete_hooks, *self.unreadable))

    def covers(self, other: "Stakes") -> bool:
        """Stakes shrink as an operation goes on. If they have grown, nobody has agreed to the rest."""
        shown = {(item.key, item.scaled_to): item for item in sorted(self.data, key=lambda item: item.harm)}
        pairs = ((shown.get((item.key, item.scaled_to)), item) for item in other.data if item.harm)
        data = all(agreed and agreed.covers(item) for agreed, item in pairs)
        return data and {*other.delete_hooks, *other.unreadable} <= {*self.delete_hooks, *self.unreadable}

    @classmethod
    def total(cls, parts: Iterable["Stakes"]) -> "Stakes":
        parts = list(parts)
        every = (item for part in parts for item in part.data)
        worst = {item.key: item for item in sorted(every, key=lambda item: item.harm)}
        return cls(
            data=worst_first(worst.values()),
            delete_hooks=tuple(hook for part in parts for hook in part.delete_hooks),
            other_objects=sum(part.other_objects for part in parts),
            kept=tuple(name for part in parts for name in part.kept),
            ungated=tuple(name for part in parts for name in part.ungated),
            unreadable=tuple(dict.fromkeys(name for part in parts for name in part.unreadable)),
            cascade=tuple(dict.fromkeys(key for part in parts for key in part.cascade or ())) or None,
        )


def worst_first(data: Iterable[DataObject]) -> tuple[DataObject, ...]:
    """Within one harm, what contains other things comes first, and then the claims by size."""

    def gravity(item: DataObject) -> tuple[object, ...]:
        is_unbound = item.key.group_kind == CLAIM and not item.volume
        return item.instances != 0, item.harm, not item.size, not is_unbound, quantity_bytes(item.size)

    return tuple(sorted(data, key=gravity, reverse=True))
