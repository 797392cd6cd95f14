"""A migration: making a held change to a release's name, namespace or chart, and keeping its data."""

from collections.abc import Mapping
from enum import StrEnum

from pydantic import AwareDatetime

from helmhold.model.base import Model
from helmhold.model.case import ObjectRef
from helmhold.model.keys import ObjectKey, ReleaseRef


class Part(Model):
    """A claim, a claim template or a Secret of a manifest, described by what survives a rename."""

    # For a claim template, its StatefulSet.
    key: ObjectKey
    template: str | None = None
    size: str | None = None
    volume_mode: str | None = None
    attributes_class: str | None = None
    access_modes: tuple[str, ...] = ()
    # Hashes of its labels, of how it is mounted, and the like.
    traits: tuple[str, ...] = ()
    # Hashes of a claim's mount paths or of a Secret's key names. Two parts that share none are not the same thing.
    anchors: tuple[str, ...] = ()
    # Hashes of the labels that name its application and component.
    roles: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"claim template {self.template} of {self.key}" if self.template else str(self.key)


class Outline(Model):
    """What a migration needs to know of a manifest. It has names, sizes and hashes of structure, and no values."""

    chart: str
    objects: tuple[ObjectKey, ...] = ()
    claims: tuple[Part, ...] = ()
    secrets: tuple[Part, ...] = ()
    mounted: tuple[ObjectKey, ...] = ()
    # The Secrets that its workloads with claims read, and that it does not make.
    borrowed: tuple[ObjectKey, ...] = ()
    kept: tuple[ObjectKey, ...] = ()
    # For each workload, a hash of the fields that an upgrade cannot change.
    immutable: Mapping[str, str] = {}
    # The request for which the gate noted it.
    request: str = ""


class Destination(Model):
    name: str
    namespace: str
    storage_namespace: str

    @property
    def ref(self) -> ReleaseRef:
        return ReleaseRef(storage_namespace=self.storage_namespace, name=self.name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Twin(Model):
    """A new manager that looks like a deleted one under another name, and that installs a release of its own."""

    manager: ObjectRef
    to: Destination


class SecretMove(Model):
    old: ObjectKey
    new: ObjectKey


class ClaimMove(Model):
    old: ObjectKey
    new: ObjectKey
    uid: str
    volume: str
    # False where the claim itself stays, and its volume needs no rebinding.
    is_replaced: bool = True
    is_templated: bool = False
    is_operators: bool = False


class MigrationPlan(Model):
    # The release keeps its Helm history and its objects. Otherwise it is removed and installed again.
    in_place: bool
    changes_chart: bool = False
    claims: tuple[ClaimMove, ...] = ()
    secrets: tuple[SecretMove, ...] = ()
    # Each Secret that the data's workload reads and no chart makes, with each one that may take its place.
    borrowed: tuple[SecretMove, ...] | None = None
    # The old release's objects: those to delete, those that pass to the new release, and those that stay unmanaged.
    remove: tuple[ObjectKey, ...] = ()
    adopt: tuple[ObjectKey, ...] = ()
    leave: tuple[ObjectKey, ...] = ()
    # Those of its Secrets that a volume's `csi` block names. That block cannot change, so they keep their names.
    volume_secrets: tuple[ObjectKey, ...] = ()
    # What to delete if the new release fails.
    remove_on_failure: tuple[ObjectKey, ...] = ()
    objections: tuple[str, ...] = ()
    # A twin's claims and claim templates. Their volumes make way for the old ones, and are kept.
    displaced: tuple[Part, ...] | None = None

    @property
    def replaced(self) -> list[ClaimMove]:
        return [move for move in self.claims if move.is_replaced]


class Phase(StrEnum):
    # The manager tries the new release, and is stopped at its Helm record, from which the gate notes the new names.
    LEARNING = "learning"
    # After a dry run or a refusal, the manager is put back as it was.
    RESTORING = "restoring"
    PREPARING = "preparing"
    # The old release is changed only from here on.
    MOVING = "moving"
    INSTALLING = "installing"
    VERIFIED = "verified"
    # The new release has failed, and is removed so that `undo` can bring the old one back.
    ABANDONING = "abandoning"
    IDLE = "idle"


class Migration(Model):
    # Identifies the answer or the dry run that started it.
    request: str
    # The last dry run that was taken up.
    previewed: str | None = None
    # The last `migrate` answer that was declined.
    declined: str | None = None
    phase: Phase
    since: AwareDatetime
    to: Destination | None = None
    # The name of the Helm record that the manager will write first, and the old release's newest revision.
    blocker: ObjectKey | None = None
    revision: int = 0
    manager_spec: str = ""
    # The field manager with which the manager's Helm applies objects.
    writer: str = "helm"
    plan: MigrationPlan | None = None
    # Why it was declined, or why it failed.
    problem: str | None = None
    # Set from just before the manager's pause is lifted until its controller is seen to act on that.
    awaits_start: bool | None = None
    # Set where the manager itself was renamed: its twin, the snapshot of what that had installed, and whether
    # that release has been removed.
    twin: Twin | None = None
    twin_snapshot: str | None = None
    is_twin_cleared: bool | None = None

    @property
    def is_dry_run(self) -> bool:
        return self.request == self.previewed
