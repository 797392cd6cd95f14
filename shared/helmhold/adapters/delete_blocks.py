"""Tells the admission policy which objects of a refused uninstall the gate will not be asked about.

The API server looks through every parameter of a policy on each delete that the policy covers. So the parameters are
not the Holds, of which there can be a thousand, but a DeleteBlock for each of the few that have such objects.
"""

import logging
from collections.abc import Sequence

from helmhold.adapters.kubernetes import Kube
from helmhold.model.errors import HelmholdError
from helmhold.model.hold import HOLD_API_VERSION, Hold
from helmhold.model.keys import DELETE_BLOCK, HOLD, ObjectKey

log = logging.getLogger(__name__)


def block_deletes(kube: Kube, hold: Hold, objects: Sequence[str]) -> None:
    """A failure is only logged, because an error would let the uninstall's mark through."""
    owner = {"apiVersion": HOLD_API_VERSION, "kind": HOLD.kind, "name": hold.id, "uid": hold.uid}
    block = {
        "apiVersion": HOLD_API_VERSION,
        "kind": DELETE_BLOCK.kind,
        "metadata": {"name": hold.id, "ownerReferences": [owner]},
        "spec": {"objects": list(objects), "holdGeneration": hold.generation},
    }
    try:
        kube.apply(block)
    except HelmholdError as error:
        log.warning("Hold %s cannot guard the objects that the gate is not asked about: %s", hold.id, error)


def lift_block(kube: Kube, hold: Hold) -> None:
    """Leaves the block of a refusal that is newer than the Hold as the caller has read it."""
    block = kube.get(ObjectKey.at(DELETE_BLOCK, hold.id))
    if block and block["spec"]["holdGeneration"] <= hold.generation:
        kube.delete(ObjectKey.of(block), if_version=block["metadata"]["resourceVersion"])
