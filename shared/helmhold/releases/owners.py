"""Finds the releases that an object belongs to.

Ownership metadata lies after `--take-ownership` or a relabel, so it only says where to look.
The stored manifest decides.
"""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from helmhold.adapters.records import RecordGone
from helmhold.model.base import Json, dig
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, CRD, DEPLOYMENT, STATEFUL_SET, VOLUME, Kind, ObjectKey, ReleaseRef
from helmhold.model.manifest import BrokenManifest, ManifestObject
from helmhold.model.record import RecordHead, Status
from helmhold.model.stakes import Tie
from helmhold.releases.contents import Contents, ObjectList
from helmhold.releases.data import owner_chain
from helmhold.releases.listed import marks_on
from helmhold.releases.locating import named_releases, releases_in
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import tie_rank
from helmhold.releases.ties import ClaimTies, Link, Owners

# Finding the owner of a CRD that names none means reading every release's record.
MAX_RELEASES_SEARCHED = 200

_TieFinder = Callable[[Contents], Link | None]


@dataclass(frozen=True)
class Owner:
    history: History
    # The record whose manifest has the object.
    head: RecordHead
    tie: Tie
    is_guess: bool = False


def owners_of(reader: ClusterReader, obj: Json) -> list[Owner]:
    """The installed releases that have this object, or whose data it is."""
    return reader.once(("owners", ObjectKey.of(obj)), lambda: _find_owners(reader, obj))


def _find_owners(reader: ClusterReader, obj: Json) -> list[Owner]:
    claim = claim_of(reader, obj)
    owners = owner_chain(reader, claim) if claim else Owners()
    namespace = ObjectKey.of(claim or obj).namespace

    def tie_to(contents: Contents) -> Link | None:
        key = ObjectKey.of(obj)
        if contents.manifest.find(key) or (key.group_kind == CRD and contents.ships_crd(key.name)):
            return Link(Tie.LISTED)
        links = ClaimTies(contents.manifest).links(ObjectKey.of(claim), owners) if claim else []
        return min(links, key=lambda link: tie_rank(link.tie), default=None)

    hints = _hints(reader, obj, claim, owners)
    named = named_releases(reader, hints)
    found = _matching(reader, named, tie_to, is_named=True)
    # Any number of releases can mount one claim, and nothing on the claim names them.
    if found and not claim:
        return found
    if namespace:
        seen = {history.ref for history in named}
        others = {each.ref: each for each in releases_in(reader, namespace, hints) if each.ref not in seen}
        return [*found, *_matching(reader, others.values(), tie_to)]
    everywhere = reader.records.find() if Kind.of(obj) == CRD else []
    return _matching(reader, everywhere, tie_to) if len(everywhere) <= MAX_RELEASES_SEARCHED else []


def _hints(reader: ClusterReader, obj: Json, claim: Json | None, owners: Owners) -> list[Json]:
    return [obj, *([claim, *owners.objects, *_workloads_using(reader, claim)] if claim else ())]


def marking_manager(reader: ClusterReader, obj: Json) -> ObjectKey | None:
    """The manager whose mark is on this object, or on what a claim belongs to. It need not be in this cluster."""
    claim = claim_of(reader, obj)
    owners = owner_chain(reader, claim) if claim else Owners()
    return next(iter(marks_on(_hints(reader, obj, claim, owners))), None)


def claim_of(reader: ClusterReader, obj: Json) -> Json | None:
    """The object itself if it is a claim, or the claim that a volume is bound to."""
    if Kind.of(obj) != VOLUME:
        return obj if Kind.of(obj) == CLAIM else None
    bound = dig(obj, "spec", "claimRef") if dig(obj, "status", "phase") == "Bound" else None
    claim = reader.get(ObjectKey.at(CLAIM, dig(bound, "name") or "", dig(bound, "namespace") or ""))
    return claim if dig(claim, "spec", "volumeName") == ObjectKey.of(obj).name else None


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


def _matching(
    reader: ClusterReader, histories: Iterable[History], tie_to: _TieFinder, is_named: bool = False
) -> list[Owner]:
    owners = []
    for history in (history for history in histories if history.installed):
        # Failed attempts since the running revision have made objects too.
        since = [head for head in history.heads if head.revision >= history.running.revision]
        if history.newest.status == Status.PENDING_ROLLBACK:
            since = [*history.heads[-2:-1], *since]
        for head in since:
            link = _tie_in_record(reader, head, tie_to)
            if not link and is_named and _turns_out_broken(reader, head):
                link = _tie_in_record(reader, head, tie_to)
            if link:
                owners.append(Owner(history, head, link.tie, link.is_guess))
                break
    return owners


def _turns_out_broken(reader: ClusterReader, head: RecordHead) -> bool:
    """A search parses only the documents that mention the object, and a broken one can have lost that mention."""
    try:
        with contextlib.suppress(RecordGone):
            reader.record(head).manifest.objects()
    except BrokenManifest:
        return True
    return False


def _tie_in_record(reader: ClusterReader, head: RecordHead, tie_to: _TieFinder) -> Link | None:
    with contextlib.suppress(RecordGone):
        return tie_to(reader.record(head))
    return None
