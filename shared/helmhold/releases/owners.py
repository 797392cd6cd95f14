"""Finds the releases that an object belongs to.

Ownership metadata lies after `--take-ownership` or a relabel, so it only says where to look.
The stored manifest decides.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from helmhold.adapters.records import RecordGone
from helmhold.model.base import Json, dig, labels_of
from helmhold.model.case import Release
from helmhold.model.contents import Contents, ObjectList
from helmhold.model.history import History
from helmhold.model.hold import Hold, State
from helmhold.model.keys import CLAIM, CRD, DEPLOYMENT, STATEFUL_SET, VOLUME, Kind, ObjectKey, ReleaseRef
from helmhold.model.manifest import ManifestObject
from helmhold.model.names import PROTECT
from helmhold.model.policy import Protect, Protection
from helmhold.model.record import RecordHead, Status
from helmhold.model.stakes import DataObject
from helmhold.releases.data import owners_of_claim
from helmhold.releases.listed import marks_on
from helmhold.releases.locating import named_releases as named_releases
from helmhold.releases.locating import releases_in as releases_in
from helmhold.releases.pure.state import protection_in
from helmhold.releases.pure.ties import ClaimTies, Owners
from helmhold.releases.reader import ClusterReader

# Finding the owner of a CRD that names none means reading every release's record.
MAX_RELEASES_SEARCHED = 200


@dataclass(frozen=True)
class Owner:
    history: History
    # The record whose manifest has the object.
    head: RecordHead


def owners_of(reader: ClusterReader, obj: Json) -> list[Owner]:
    """The installed releases that have this object, or whose data it is."""
    return reader.once(("owners", ObjectKey.of(obj)), lambda: _find_owners(reader, obj))


def _find_owners(reader: ClusterReader, obj: Json) -> list[Owner]:
    claim = claim_of(reader, obj)
    owners = owners_of_claim(reader, claim) if claim else Owners()
    namespace = ObjectKey.of(claim or obj).namespace

    def has_it(contents: Contents) -> bool:
        key = ObjectKey.of(obj)
        listed = contents.manifest.find(key) or (key.group_kind == CRD and contents.ships_crd(key.name))
        return bool(listed or (claim and ClaimTies(contents.manifest).links(ObjectKey.of(claim), owners)))

    hints = _hints(reader, obj, claim, owners)
    if found := _matching(reader, named_releases(reader, hints), has_it):
        return found
    if namespace:
        return _matching(reader, releases_in(reader, namespace, hints), has_it)
    everywhere = reader.records.find() if Kind.of(obj) == CRD else []
    return _matching(reader, everywhere, has_it) if len(everywhere) <= MAX_RELEASES_SEARCHED else []


def _hints(reader: ClusterReader, obj: Json, claim: Json | None, owners: Owners) -> list[Json]:
    return [obj, *([claim, *owners.objects, *_workloads_using(reader, claim)] if claim else ())]


def marking_manager(reader: ClusterReader, obj: Json, follow_owners: bool = True) -> ObjectKey | None:
    """The manager whose mark is on this object, or on what a claim belongs to. It need not be in this cluster."""
    claim = claim_of(reader, obj)
    owners = owners_of_claim(reader, claim) if claim and follow_owners else Owners()
    return next(iter(marks_on(_hints(reader, obj, claim, owners))), None)


def claim_of(reader: ClusterReader, obj: Json) -> Json | None:
    """The object itself if it is a claim, or the claim that a volume is bound to."""
    if Kind.of(obj) != VOLUME:
        return obj if Kind.of(obj) == CLAIM else None
    bound = dig(obj, "spec", "claimRef") if dig(obj, "status", "phase") == "Bound" else None
    claim = reader.get(ObjectKey.at(CLAIM, dig(bound, "name") or "", dig(bound, "namespace") or ""))
    return claim if dig(claim, "spec", "volumeName") == ObjectKey.of(obj).name else None


def left_by(reader: ClusterReader, claim: Json) -> list[Hold]:
    """The Holds that listed this claim, newest first. They tie it to a release even after that is uninstalled."""
    wanted = DataObject(key=ObjectKey.of(claim), uid=dig(claim, "metadata", "uid"))
    found = (
        hold
        for hold in reader.holds_with_data_in(wanted.key.namespace)
        if hold.state(reader.now) != State.WITHDRAWN and any(map(wanted.is_same_object, hold.spec.all_stakes.data))
    )
    return sorted(found, key=lambda hold: hold.created, reverse=True)


def release_that_left(claim: Json, holds: Sequence[Hold]) -> Release | None:
    key = ObjectKey.of(claim)
    named = (item.release for hold in holds for item in hold.spec.all_stakes.data if item.key == key and item.release)
    releases, ref = [release for hold in holds for release in hold.spec.releases], next(named, None)
    return next((each for each in releases if (each.ref == ref if ref else each.namespace == key.namespace)), None)


def is_labelled_always(reader: ClusterReader, claim: Json) -> bool:
    labels = (labels_of(claim), labels_of(reader.namespace(ObjectKey.of(claim).namespace)))
    return next((each[PROTECT] for each in labels if PROTECT in each), None) == Protect.ALWAYS


def protection_of_claim(reader: ClusterReader, claim: Json, holds: Sequence[Hold] = ()) -> Protection:
    """For a claim that no installed release has. It keeps the approvers of the release that left it in these Holds."""
    name, policy, cluster = ObjectKey.of(claim).namespace, reader.policy, reader.cluster.name
    stored = [quorum for hold in holds for quorum in hold.spec.quorums or ()]
    inherited = policy.looked_up_again(cluster, stored)
    labels = [labels_of(claim), *(quorum.labels for quorum in inherited)]
    return protection_in(policy, cluster, name, labels, [reader.namespace(name)]).with_quorums(inherited)


def is_copy(reader: ClusterReader, history: History) -> bool:
    """A backup tool can restore a release's records into another namespace. They still describe the original."""
    home = reader.record(history.newest).namespace
    if home == history.ref.storage_namespace or reader.claimants_of(history):
        return False
    return reader.records.history(ReleaseRef(storage_namespace=home, name=history.ref.name)) is not None


def _workloads_using(reader: ClusterReader, claim: Json) -> list[Json]:
    key = ObjectKey.of(claim)
    workloads = [obj for kind in (STATEFUL_SET, DEPLOYMENT) for obj in reader.all_of(kind, key.namespace)]
    users = {link.via for link in ClaimTies(ObjectList(map(ManifestObject.of, workloads))).workloads(key)}
    return [obj for obj in workloads if ObjectKey.of(obj) in users]


def _matching(reader: ClusterReader, histories: Iterable[History], has_it: Callable[[Contents], bool]) -> list[Owner]:
    owners = []
    for history in (history for history in histories if history.installed):
        # Failed attempts since the running revision have made objects too.
        since = [head for head in history.heads if head.revision >= history.running.revision]
        if history.newest.status == Status.PENDING_ROLLBACK:
            since = [*history.heads[-2:-1], *since]
        head = next((head for head in since if _record_has_it(reader, head, has_it)), None)
        owners += [Owner(history, head)] if head else []
    return owners


def _record_has_it(reader: ClusterReader, head: RecordHead, has_it: Callable[[Contents], bool]) -> bool:
    with contextlib.suppress(RecordGone):
        return has_it(reader.record(head))
    return False
