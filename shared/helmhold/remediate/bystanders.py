"""Finds the claims that went with the same change as a held one, although the Hold does not list them.

Kubernetes does not record who deleted what, so the evidence is what a deleted claim leaves behind: its volume.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from helmhold.adapters.hold_objects import data_namespaces
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.bursts import last_joined
from helmhold.model.hold import Hold
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, POD, VOLUME, Kind, ObjectKey
from helmhold.model.names import GARBAGE_COLLECTOR
from helmhold.releases.reader import ClusterReader
from helmhold.releases.reclaiming import claim_named_by, reclaim_policy
from helmhold.volumes.kept import KeptVolumes

# How far apart the deletes of one prune or one script can be.
_SAME_CHANGE = timedelta(minutes=5)
KEPT, RETAINED = " (its volume is kept)", " (its volume is retained)"


def namespaces_of(hold: Hold) -> set[str]:
    homes = {name for case in hold.spec.cases for name in data_namespaces(case)}
    return homes | {release.namespace for release in hold.spec.local_releases}


def taken_alongside(reader: ClusterReader, hold: Hold) -> Iterator[str]:
    homes = namespaces_of(hold)
    for kept, _ in KeptVolumes(reader.kube).all():
        if kept.claim.namespace in homes and is_of_same_change(kept, hold) and _has_gone(reader, kept):
            yield f"{CLAIM.kind} {kept.claim.name}{RETAINED if kept.was == 'Retain' else KEPT}"
    # The rest takes longer lists, so it is looked for only while it can be new.
    is_recent = reader.now < last_joined(hold) + _SAME_CHANGE
    if is_recent or any(name.endswith(RETAINED) for name in hold.status.gone):
        for volume in reader.all_of(VOLUME):
            claim = claim_named_by(volume)
            if claim and ObjectKey.of(claim).namespace in homes and _was_released_meanwhile(volume, hold):
                note = RETAINED if reclaim_policy(volume) == "Retain" else ""
                yield f"{CLAIM.kind} {ObjectKey.of(claim).name}{note}"
    for namespace in sorted(homes) if is_recent else ():
        for claim in reader.all_of(CLAIM, namespace):
            yield from _lost_owners(reader, claim)


def is_of_same_change(kept: KeptVolume, hold: Hold) -> bool:
    """What another Hold approved, or `undo` put aside, was an operation of its own."""
    if kept.hold or kept.displaced or kept.moved_by:
        return False
    refusal = hold.spec.last_refusal
    if kept.by != GARBAGE_COLLECTOR and kept.by in (hold.spec.requester, refusal and refusal.by):
        return kept.kept_at >= hold.opened_at - _SAME_CHANGE
    # Nothing says for whom the garbage collector works, whichever of the two deletes was its own.
    return GARBAGE_COLLECTOR in (kept.by, hold.spec.requester) and _is_near(kept.kept_at, hold)


def _is_near(time: datetime, hold: Hold) -> bool:
    return hold.opened_at - _SAME_CHANGE <= time <= last_joined(hold) + _SAME_CHANGE


def _has_gone(reader: ClusterReader, kept: KeptVolume) -> bool:
    """A volume is kept before its claim's delete, which can still be refused."""
    claim = reader.incarnation(kept.claim)
    return claim is None or is_terminating(claim)


def _was_released_meanwhile(volume: Json, hold: Hold) -> bool:
    since = dig(volume, "status", "lastPhaseTransitionTime")
    is_released = dig(volume, "status", "phase") == "Released" and not KeptVolume.of(volume)
    return bool(is_released and since and _is_near(datetime.fromisoformat(since), hold))


def _lost_owners(reader: ClusterReader, claim: Json) -> Iterator[str]:
    """The garbage collector may not have got to the claim of a database that has just been deleted."""
    for reference in dig(claim, "metadata", "ownerReferences") or ():
        key = ObjectKey.at(Kind.of(reference), reference["name"], ObjectKey.of(claim).namespace)
        if key.group_kind == POD:
            continue
        owner = reader.metadata_if_allowed(key)
        is_there = owner and owner["metadata"]["uid"] == reference["uid"] and not is_terminating(owner)
        if not is_there and key not in reader.forbidden:
            yield f"{key.kind} {key.name}"
