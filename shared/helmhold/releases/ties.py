"""How a piece of data is tied to a release."""

from collections.abc import Collection
from dataclasses import dataclass, field

from helmhold.model.base import Json, lazy
from helmhold.model.contents import Objects
from helmhold.model.keys import SECRET, STATEFUL_SET, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.stakes import DataObject, Tie


@dataclass(frozen=True)
class Link:
    tie: Tie
    # The release's own object through which the tie runs. None stands for the release as a whole.
    via: ObjectKey | None = None
    # Whether Kubernetes deletes the data when that object is deleted.
    cascades: bool = False
    # The Secrets that the workload needs in order to use the data.
    secrets: tuple[ObjectKey, ...] = ()


@dataclass(frozen=True)
class Piece:
    """One live object of a release's data, or a group of objects that are too many to list."""

    obj: Json = field(repr=False)
    links: tuple[Link, ...]
    group: DataObject | None = None

    @property
    def key(self) -> ObjectKey:
        return self.group.key if self.group else ObjectKey.of(self.obj)

    @property
    def tie(self) -> Tie:
        return min((link.tie for link in self.links), key=list(Tie).index)


@dataclass(frozen=True)
class Owners:
    """Where a claim's ownerReferences lead, at any depth."""

    keys: tuple[ObjectKey, ...] = ()
    objects: tuple[Json, ...] = field(default=(), repr=False)
    # The owners that are gone or may not be read, so that their own owners are unknown.
    dead_ends: tuple[ObjectKey, ...] = ()


class ClaimTies:
    """Says how claims are tied to one manifest."""

    def __init__(self, manifest: Objects) -> None:
        self._manifest = manifest

    def links(self, claim: ObjectKey, owners: Owners) -> list[Link]:
        listed = [Link(Tie.LISTED)] if self._manifest.find(claim) else []
        owning = [key for key in owners.keys if self._manifest.find(key)] or self._likely_owners(claim, owners)
        return [*listed, *self.workloads(claim), *(Link(Tie.OWNED, key, cascades=True) for key in owning)]

    def workloads(self, claim: ObjectKey) -> list[Link]:
        """The workloads that use the claim."""
        return [
            *(
                Link(Tie.TEMPLATED, each.key, each.claims.deleted_with_set, _secrets(each))
                for each in self._stateful_sets
                if each.claims
                and each.key.namespace == claim.namespace
                and each.claims.ordinal_of(claim.name, each.key.name) is not None
            ),
            *(
                Link(Tie.MOUNTED, each.key, secrets=_secrets(each))
                for each in self._mounting
                if each.key.namespace == claim.namespace and claim.name in each.mounts
            ),
        ]

    def _likely_owners(self, claim: ObjectKey, owners: Owners) -> list[ObjectKey]:
        """What cannot be read counts as protected, and operators name what they make after their custom resource."""
        ends = [end for end in owners.dead_ends if end.group_kind.is_custom or end.group_kind == STATEFUL_SET]
        return [
            each.key
            for each in (self._manifest.objects() if ends else ())
            if each.key.group_kind.is_custom
            and each.key.namespace == claim.namespace
            and any(f"-{each.key.name}-" in f"-{end.name}-" for end in ends)
        ]

    @lazy
    def _stateful_sets(self) -> list[ManifestObject]:
        return self._manifest.of_kinds({STATEFUL_SET})

    @lazy
    def _mounting(self) -> list[ManifestObject]:
        return self._manifest.mounting_claims()


def is_driver_of(driver: str, crd_groups: Collection[str]) -> bool:
    """Longhorn registers its CSIDriver at run time, so only the name shows that driver.longhorn.io is its own."""
    return any(driver == group or driver.endswith(f".{group}") for group in crd_groups)


def _secrets(workload: ManifestObject) -> tuple[ObjectKey, ...]:
    return tuple(ObjectKey.at(SECRET, name, workload.key.namespace) for name in workload.secrets)
