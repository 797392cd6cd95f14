"""Finds the releases that an object belongs to.

Ownership metadata lies after `--take-ownership` or a relabel, so it only says where to look.
The stored manifest decides.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

from helmhold.adapters.records import RecordGone
from helmhold.managers import MANAGERS
from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.errors import BadInput
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, CRD, STATEFUL_SET, VOLUME, Kind, ObjectKey
from helmhold.model.manifest import ClaimPolicy
from helmhold.model.names import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE
from helmhold.model.record import RecordHead, Status
from helmhold.releases.reader import ClusterReader

# Finding the owner of a CRD that names none means reading every release's record.
MAX_RELEASES_SEARCHED = 200


@dataclass(frozen=True)
class Owner:
    history: History
    # The record whose manifest has the object.
    head: RecordHead


def owners_of(reader: ClusterReader, obj: Json) -> list[Owner]:
    anchors = _anchors(reader, obj)
    if owners := _matching(reader, named_releases(reader, anchors), anchors):
        return owners
    if namespace := next((ObjectKey.of(a).namespace for a in anchors if ObjectKey.of(a).namespace), None):
        return _matching(reader, releases_in(reader, namespace), anchors)
    everywhere = reader.records.find() if Kind.of(obj) == CRD else []
    return _matching(reader, everywhere, anchors) if len(everywhere) <= MAX_RELEASES_SEARCHED else []


def named_releases(reader: ClusterReader, objects: Iterable[Json]) -> list[History]:
    """The releases that these objects say they belong to."""
    names = {
        (found.get(HELM_RELEASE_NAMESPACE, ""), found.get(HELM_RELEASE_NAME)) for found in map(annotations_of, objects)
    }
    histories: list[History] = []
    for namespace, name in sorted(pair for pair in names if pair[1]):
        # The annotation names the release's namespace, and Flux can store it in another.
        found = reader.records.find(namespace, name or "") if reader.namespace(namespace) else []
        histories += found or [h for h in reader.records.find("", name or "") if _deploys_to(reader, h, namespace)]
    return histories


def releases_in(reader: ClusterReader, namespace: str) -> list[History]:
    """The releases that are stored in a namespace, or that a manager installs into it."""
    elsewhere = {
        release.ref
        for obj in reader.manager_objects
        for release in MANAGERS[Kind.of(obj)].installed(obj)
        if release.namespace == namespace != release.ref.storage_namespace and not release.remote
    }
    return [*reader.records.find(namespace), *(h for ref in elsewhere if (h := reader.records.history(ref)))]


def _deploys_to(reader: ClusterReader, history: History, namespace: str) -> bool:
    with contextlib.suppress(BadInput, RecordGone):
        return reader.records.read(history.newest).namespace == namespace
    return False


def _anchors(reader: ClusterReader, obj: Json) -> list[Json]:
    """The object, and those that it exists for: a volume's claim, a claim's StatefulSet."""
    key = ObjectKey.of(obj)
    if key.group_kind == VOLUME and dig(obj, "status", "phase") == "Bound":
        bound = dig(obj, "spec", "claimRef")
        claim = reader.get(ObjectKey.at(CLAIM, dig(bound, "name") or "", dig(bound, "namespace") or ""))
        return [
            obj,
            *(_anchors(reader, claim) if claim and dig(claim, "spec", "volumeName") == key.name else ()),
        ]
    if key.group_kind == CLAIM:
        sets = reader.all_of(STATEFUL_SET, key.namespace)
        return [
            obj,
            *(s for s in sets if ClaimPolicy.of(s).ordinal_of(key.name, ObjectKey.of(s).name) is not None),
        ]
    return [obj]


def _matching(reader: ClusterReader, histories: Iterable[History], anchors: list[Json]) -> list[Owner]:
    keys = [ObjectKey.of(anchor) for anchor in anchors]
    owners = []
    for history in (history for history in histories if history.installed):
        # Failed attempts since the running revision have made objects too.
        since = [head for head in history.heads if head.revision >= history.running.revision]
        if history.newest.status == Status.PENDING_ROLLBACK:
            since = [*history.heads[-2:-1], *since]
        head = next((head for head in since if _has_any(reader, head, keys)), None)
        owners += [Owner(history, head)] if head else []
    return owners


def _has_any(reader: ClusterReader, head: RecordHead, keys: list[ObjectKey]) -> bool:
    # One damaged record must not stop every deletion in its namespace.
    with contextlib.suppress(BadInput, RecordGone):
        record = reader.records.read(head)
        return any(record.manifest.find(key) or (key.group_kind == CRD and record.ships_crd(key.name)) for key in keys)
    return False
