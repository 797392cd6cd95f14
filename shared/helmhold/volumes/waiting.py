"""Which claims are Pending because of a volume that Kubernetes would have freed by now, were it not kept."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from helmhold.model.base import Json, annotations_of, dig, is_terminating, labels_of
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ObjectKey
from helmhold.model.selectors import selects
from helmhold.model.text import counted, listed, quantity_bytes
from helmhold.volumes.disks import is_released

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
# Each provisioner has words of its own for this.
_IS_FULL = re.compile(
    r"quota|exhausted|limit.?exceeded|exceed\w* .*limit|insufficient|no space|out of (space|capacity)"
    r"|(not enough|not have enough|no enough) .*(space|storage|capacity)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Storage:
    volumes: Sequence[Json] = field(repr=False)
    # The provisioner of each StorageClass.
    provisioners: dict[str, str]
    # The Warning events in `where_warnings_count`.
    warnings: Sequence[Json] = field(default=(), repr=False)


@dataclass(frozen=True)
class WaitingClaim:
    claim: ObjectKey
    uid: str
    reason: str
    # Those in its way, the largest first.
    volumes: tuple[KeptVolume, ...]

    @property
    def message(self) -> str:
        names = listed([kept.volume for kept in self.volumes])
        kept = counted(len(self.volumes), "volume")
        return f"Claim {self.claim.path} is Pending: {self.reason}. helmhold keeps {kept} of deleted claims: {names}."

    @property
    def fix(self) -> str:
        name, namespace = self.volumes[0].volume, self.volumes[0].claim.namespace
        return (
            f"If the old data is not needed, free it: helmhold purge {name} -n {namespace}. "
            f"To have it back: helmhold undo {name} -n {namespace}"
        )


def is_pending(claim: Json) -> bool:
    return dig(claim, "status", "phase") == "Pending" and not is_terminating(claim)


def where_warnings_count(pending: Sequence[Json], kept: Sequence[Json], provisioners: dict[str, str]) -> set[str]:
    """The namespaces in which a claim waits for the provisioner of a kept volume. Each one costs a list."""
    pools = {provisioners.get(_class_of(volume)) for volume in kept} - {None, _NO_PROVISIONER}
    return {ObjectKey.of(claim).namespace for claim in pending if provisioners.get(_class_of(claim)) in pools}


def waiting_claims(claims: Sequence[Json], kept: Sequence[Json], storage: Storage) -> Iterator[WaitingClaim]:
    idle = sorted(filter(is_released, kept), key=_capacity, reverse=True)
    for claim in filter(is_pending, claims):
        reason, in_the_way = _in_the_way(claim, idle, storage)
        if notes := tuple(note for volume in in_the_way if (note := KeptVolume.of(volume))):
            yield WaitingClaim(ObjectKey.of(claim), claim["metadata"]["uid"], reason, notes)


def _in_the_way(claim: Json, idle: Sequence[Json], storage: Storage) -> tuple[str, list[Json]]:
    if name := dig(claim, "spec", "volumeName"):
        return "the volume that it names is kept", [each for each in idle if ObjectKey.of(each).name == name]
    provisioner = storage.provisioners.get(_class_of(claim), _NO_PROVISIONER)
    if provisioner == _NO_PROVISIONER:
        is_served = any(_is_free_for(claim, each) and _fits(claim, each) for each in storage.volumes)
        return "every disk that fits it is taken", [] if is_served else [each for each in idle if _fits(claim, each)]
    if not any(_says_storage_is_full(event, claim) for event in storage.warnings):
        return "", []
    # A quota is the provider's, and all of its classes draw on it.
    same_pool = [each for each in idle if storage.provisioners.get(_class_of(each)) == provisioner]
    return "its storage has no room or quota left", same_pool


def _says_storage_is_full(event: Json, claim: Json) -> bool:
    message = str(event.get("message") or "")
    if dig(event, "involvedObject", "uid") == claim["metadata"]["uid"]:
        return bool(_IS_FULL.search(message))
    # Where a driver reports its capacity, the scheduler picks no node, and the provisioner is never asked.
    is_near = dig(event, "involvedObject", "namespace") == ObjectKey.of(claim).namespace
    has_no_node = "volume.kubernetes.io/selected-node" not in annotations_of(claim)
    return is_near and has_no_node and "did not have enough free storage" in message


def _is_free_for(claim: Json, volume: Json) -> bool:
    reference, key = dig(volume, "spec", "claimRef"), ObjectKey.of(claim)
    if not reference:
        return not is_terminating(volume)
    is_named = (reference.get("namespace"), reference.get("name")) == (key.namespace, key.name)
    return is_named and reference.get("uid") in (None, "", claim["metadata"]["uid"])


def _fits(claim: Json, volume: Json) -> bool:
    wanted, offered = claim["spec"], volume["spec"]
    return (
        _class_of(claim) == _class_of(volume)
        and wanted.get("volumeMode") == offered.get("volumeMode")
        and set(wanted.get("accessModes") or ()) <= set(offered.get("accessModes") or ())
        and quantity_bytes(dig(wanted, "resources", "requests", "storage")) <= _capacity(volume)
        and selects(wanted.get("selector"), labels_of(volume))
    )


def _class_of(obj: Json) -> str:
    return str(dig(obj, "spec", "storageClassName") or "")


def _capacity(volume: Json) -> float:
    return quantity_bytes(dig(volume, "spec", "capacity", "storage"))
