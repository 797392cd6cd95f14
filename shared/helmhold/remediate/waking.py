"""Starts a replica that was scaled up again while the delete of its old claim waited for the gate.

The StatefulSet controller creates no Pod while that claim is there, and does not watch claims, so it never sees it go.
"""

import contextlib
import uuid

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.kubernetes.errors import NotFound
from helmhold.model.base import Json, dig
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import STATEFUL_SET, ObjectKey
from helmhold.model.manifest import ClaimPolicy
from helmhold.model.names import TOUCHED


def wake_waiting_set(kube: Kube, kept: KeptVolume) -> None:
    """A kept volume gets its `until` once its claim has gone."""
    if not kept.until or kept.ending or kept.undoing_since:
        return
    for stateful_set in kube.list(STATEFUL_SET, kept.claim.namespace):
        if _waits_for(stateful_set, kept.claim.name) and not kube.metadata(kept.claim.key):
            with contextlib.suppress(Forbidden, NotFound):
                for value in (uuid.uuid4().hex, None):
                    kube.patch(ObjectKey.of(stateful_set), {"metadata": {"annotations": {TOUCHED: value}}})


def _waits_for(stateful_set: Json, claim: str) -> bool:
    policy = ClaimPolicy.of(stateful_set)
    ordinal, wanted = policy.ordinal_of(claim, ObjectKey.of(stateful_set).name), policy.replicas or 0
    is_wanted = ordinal is not None and 0 <= ordinal - policy.first_ordinal < wanted
    return policy.deleted_on_scale_down and is_wanted and (dig(stateful_set, "status", "replicas") or 0) < wanted
