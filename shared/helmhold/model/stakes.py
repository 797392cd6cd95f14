"""What an operation would destroy."""

from collections.abc import Iterable

from helmhold.model.base import Model
from helmhold.model.keys import ObjectKey


class DataObject(Model):
    key: ObjectKey
    # Claims and volumes.
    size: str | None = None
    volume: str | None = None
    reclaim_policy: str | None = None
    # CRDs: how many custom resources go with the definition, where they could be counted.
    instances: int | None = None
    # StatefulSets: the set stays, and the claims of its higher replicas go.
    scaled_to: int | None = None


class Stakes(Model):
    data: tuple[DataObject, ...] = ()
    delete_hooks: tuple[str, ...] = ()
    other_objects: int = 0
    kept: tuple[str, ...] = ()
    # Objects that the gate is not asked about, as Kind/namespace/name. An admission policy guards them.
    ungated: tuple[str, ...] = ()

    @property
    def keys(self) -> frozenset[str]:
        """What an approval of these stakes consents to."""
        data = (
            f"{item.key.group}/{item.key}" + ("" if item.scaled_to is None else f" to {item.scaled_to}")
            for item in self.data
        )
        return frozenset((*data, *self.delete_hooks))

    @classmethod
    def total(cls, parts: Iterable["Stakes"]) -> "Stakes":
        parts = list(parts)
        return cls(
            data=tuple({item.key: item for part in parts for item in part.data}.values()),
            delete_hooks=tuple(hook for part in parts for hook in part.delete_hooks),
            other_objects=sum(part.other_objects for part in parts),
            kept=tuple(name for part in parts for name in part.kept),
            ungated=tuple(name for part in parts for name in part.ungated),
        )
