"""How a piece of data is tied to a release."""

from collections.abc import Collection
from dataclasses import dataclass, field

from helmhold.model.base import Json, lazy
from helmhold.model.keys import SECRET, STATEFUL_SET, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.stakes import DataObject, Tie
from helmhold.releases.contents import Objects


@dataclass(frozen=True)
class Link:
    tie: Tie
    # The release's own object through which the tie runs. None stands for the release as a whole.
    via: ObjectKey | None = None
    # Whether Kubernetes deletes the data when that object is deleted.
    cascades: bool = False
    # The Secrets that the workload needs in order to use the data.
    secrets: tuple[ObjectKey, ...] = ()
    # The owner is gone or may not be read, and only a name suggests that it was the release's.
    is_guess: bool = False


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
    """Where an object's ownerReferences lead, at any depth."""

    keys: tuple[ObjectKey, ...] = ()
    objects: tuple[Json, ...] = field(default=(), repr=False)
    # The owners that are gone or may not be read, so that their own owners are unknown.
    dead_ends: tuple[ObjectKey, ...] = ()
    # One of those may not be read, so the claim may belong to anything.
    is_incomplete: bool = False


class ClaimTies:
    """Says how claims are tied to one manifest."""

    def __init__(self, manifest: Objects) -> None:
        self._manifest = manifest

    def links(self, claim: ObjectKey, owners: Owners) -> list[Link]:
        listed = [Link(Tie.LISTED)] if self._manifest.find(claim) else []
        certain = [key for key in owners.keys if self._manifest.find(key)]
        owning = certain or self._likely_owners(claim, owners)
        owned = (Link(Tie.OWNED, key, cascades=True, is_guess=not certain) for key in owning)
        return [*listed, *self.workloads(claim), *owned]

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
        """Operators name what they make after their custom resource. An owner that may not be read can be any's."""
        ends = [end for end in owners.dead_ends if end.group_kind.is_custom or end.group_kind == STATEFUL_SET]
        resources = [
            each.key
            for each in (self._manifest.objects() if ends or owners.is_incomplete else ())
            if each.key.group_kind.is_custom and each.key.namespace == claim.namespace
        ]
        named = [key for key in resources if any(is_named_after(end, key) for end in ends)]
        return resources if owners.is_incomplete and not named else named

    @lazy
    def _stateful_sets(self) -> list[ManifestObject]:
        return self._manifest.of_kinds({STATEFUL_SET})

    @lazy
    def _mounting(self) -> list[ManifestObject]:
        return self._manifest.mounting_claims()


def is_named_after(made: ObjectKey, resource: ObjectKey) -> bool:
    return f"-{resource.name}-" in f"-{made.name}-"


def is_driver_of(driver: str, crd_groups: Collection[str]) -> bool:
    """Longhorn registers its CSIDriver at run time, so only the name shows that driver.longhorn.io is its own."""
    return any(driver == group or driver.endswith(f".{group}") for group in crd_groups)


def _secrets(workload: ManifestObject) -> tuple[ObjectKey, ...]:
    return tuple(ObjectKey.at(SECRET, name, workload.key.namespace) for name in workload.secrets)
