"""Finds the Pods that use a Hold's claims, and that its operation would leave running."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence

from helmhold.adapters.kubernetes import ApiError
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.case import ORPHANING, Operation, Rule
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.hold_status import ClaimInUse
from helmhold.model.keys import POD, VOLUME, Kind, ObjectKey
from helmhold.releases.reader import ClusterReader
from helmhold.remediate.deleting import MAX_NAMED, claims_held_by, claims_that_pods_can_outlast

# Enough for a Pod, its ReplicaSet, its Deployment and the operator's resources above that.
_MAX_OWNERS = 6


def claims_in_use(reader: ClusterReader, hold: Hold, histories: Sequence[History]) -> tuple[ClaimInUse, ...]:
    claims = [] if hold.closed else claims_that_pods_can_outlast(hold.spec)
    if not claims:
        return ()
    goes_too = _what_goes(reader, hold, histories)
    users: dict[ObjectKey, set[str]] = defaultdict(set)
    for namespace in {key.namespace for key in claims}:
        try:
            pods = reader.all_of(POD, namespace)
        except ApiError:
            users |= {key: set() for key in claims if key.namespace == namespace}
            continue
        for pod in pods:
            held = [key for key in claims_held_by(pod) if key in claims]
            if held and not _is_going(reader, pod, goes_too):
                for key in held:
                    users[key].add(ObjectKey.of(pod).name)
    found = [
        ClaimInUse(claim=key.path, pods=tuple(sorted(users[key])[:MAX_NAMED]), wipes=_doomed_volume(reader, key))
        for key in claims
        if key in users
    ]
    return tuple(sorted(found, key=lambda each: not each.wipes)[:MAX_NAMED])


def _doomed_volume(reader: ClusterReader, key: ObjectKey) -> str | None:
    """Only the volume can say whether it is kept. A delete that took the bypass kept none, whatever the policy says."""
    claim = reader.get(key)
    if not claim or not is_terminating(claim) or not (name := dig(claim, "spec", "volumeName")):
        return None
    volume = reader.get(ObjectKey.at(VOLUME, name))
    return None if dig(volume, "spec", "persistentVolumeReclaimPolicy") in (None, "Retain") else str(name)


def _what_goes(reader: ClusterReader, hold: Hold, histories: Sequence[History]) -> Callable[[ObjectKey], bool]:
    spec = hold.spec
    deleted = {case.deleted.key for case in spec.cases if case.deleted and case.target != ORPHANING}
    # An upgrade can drop a claim and go on mounting it, as when a chart's `existingClaim` is set to its own.
    uninstalls = spec.operation != Operation.UPGRADE and any(case.rule != Rule.DATA_DELETED for case in spec.cases)
    removed = histories if uninstalls else ()
    return lambda key: key in deleted or any(reader.record(each.newest).manifest.find(key) for each in removed)


def _is_going(reader: ClusterReader, obj: Json | None, goes_too: Callable[[ObjectKey], bool]) -> bool:
    """Whether it, or an owner of it, is being deleted or would be. An owner that cannot be read counts as staying."""
    with contextlib.suppress(ApiError):
        for _ in range(_MAX_OWNERS):
            if not obj or is_terminating(obj) or goes_too(ObjectKey.of(obj)):
                return True
            if not (owners := dig(obj, "metadata", "ownerReferences")):
                break
            owner = ObjectKey.at(Kind.of(owners[0]), owners[0]["name"], ObjectKey.of(obj).namespace)
            if goes_too(owner):
                return True
            obj = reader.kube.metadata(owner)
    return False
