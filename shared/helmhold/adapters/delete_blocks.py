"""Reads and writes the DeleteBlock of a Hold."""

import logging
from collections.abc import Sequence

from helmhold.adapters.kubernetes import Conflict, Forbidden, Kube, NotFound
from helmhold.model.base import Json
from helmhold.model.delete_block import DeleteBlock, StoredBlock, lifted
from helmhold.model.errors import HelmholdError
from helmhold.model.hold import HOLD_API_VERSION, Hold
from helmhold.model.keys import DELETE_BLOCK, HOLD, ObjectKey

log = logging.getLogger(__name__)

_TRIES = 3
_UNGUARDED = "Hold %s cannot guard the objects that the gate is not asked about: %s"


def read_block(kube: Kube, hold: Hold) -> StoredBlock:
    """A role without this right must not keep back the alert. `change_block` reports it."""
    try:
        obj = kube.get(_key(hold))
    except Forbidden:
        obj = None
    if not obj:
        return StoredBlock()
    return StoredBlock(DeleteBlock.model_validate(obj["spec"]), obj["metadata"]["resourceVersion"])


def block_deletes(kube: Kube, hold: Hold, objects: Sequence[str]) -> None:
    """An error would let the uninstall's mark through, so a block that cannot be written is left for later."""
    for _ in range(_TRIES):
        try:
            kube.apply(_as_object(hold, DeleteBlock(objects=tuple(objects), hold_generation=hold.generation)))
            return
        except HelmholdError as error:
            log.warning(_UNGUARDED, hold.id, error)


def restore_block(kube: Kube, hold: Hold) -> None:
    """For each later refusal of the uninstall. Helm comes to Secrets late, but will not wait for remediate."""
    objects = hold.spec.stakes.ungated
    try:
        if objects and not read_block(kube, hold).block:
            change_block(kube, hold, StoredBlock(), DeleteBlock(objects=objects, hold_generation=hold.generation))
    except Conflict:
        log.debug("another request has written the DeleteBlock of Hold %s", hold.id)
    except HelmholdError as error:
        log.warning(_UNGUARDED, hold.id, error)


def change_block(kube: Kube, hold: Hold, stored: StoredBlock, wanted: DeleteBlock | None) -> None:
    """Fails with Conflict if somebody else has written it since it was read."""
    if not wanted:
        kube.delete(_key(hold), if_version=stored.version)
    elif not stored.block:
        # A block that we may not read looks missing. This reports that, where the create would conflict for ever.
        kube.metadata(_key(hold))
        kube.create(_as_object(hold, wanted))
    else:
        try:
            kube.patch(_key(hold), {"spec": wanted.to_json()}, stored.version)
        except NotFound:
            raise Conflict(409, f"the DeleteBlock of Hold {hold.id} has gone") from None


def lift_block(kube: Kube, hold: Hold) -> None:
    stored = read_block(kube, hold)
    if stored.block and (wanted := lifted(stored.block, hold)) != stored.block:
        change_block(kube, hold, stored, wanted)


def remove_block(kube: Kube, hold: Hold) -> None:
    """Leaves the block of a refusal that is newer than the Hold as the caller has read it."""
    stored = read_block(kube, hold)
    if stored.block and not stored.block.is_newer_than(hold):
        change_block(kube, hold, stored, None)


def _key(hold: Hold) -> ObjectKey:
    return ObjectKey.at(DELETE_BLOCK, hold.id)


def _as_object(hold: Hold, block: DeleteBlock) -> Json:
    owner = {"apiVersion": HOLD_API_VERSION, "kind": HOLD.kind, "name": hold.id, "uid": hold.uid}
    metadata = {"name": hold.id, "ownerReferences": [owner]}
    return {"apiVersion": HOLD_API_VERSION, "kind": DELETE_BLOCK.kind, "metadata": metadata, "spec": block.to_json()}
