"""What is this release's data? The gate, Holds, snapshots, `scan` and `undo` all ask here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.keys import CLAIM, CRD, CSI_DRIVER, NAMESPACE, POD, STATEFUL_SET, VOLUME, Kind, ObjectKey
from helmhold.model.manifest import ManifestObject, holds_data
from helmhold.model.stakes import EVERY, DataObject, Tie
from helmhold.model.text import quantity, quantity_bytes
from helmhold.releases.contents import Contents
from helmhold.releases.fates import Removal
from helmhold.releases.outside import listed_outside, outside_in
from helmhold.releases.reader import ClusterReader
from helmhold.releases.ties import ClaimTies, Link, Owners, Piece, is_driver_of

_MAX_OWNERS = 16


def release_data(reader: ClusterReader, contents: Contents, removal: Removal | None = None) -> list[Piece]:
    """With a `removal`, the reads that cannot matter to it are skipped, so the result may lack untouched pieces."""
    found: dict[ObjectKey, Piece] = {}
    listed = list(_listed(reader, contents, removal))
    for piece in (
        *listed,
        *listed_outside(reader, contents, removal.successor if removal else None),
        *_claims(reader, contents),
        *_contained(reader, listed),
        *_served(reader, contents, removal),
    ):
        if not is_terminating(piece.obj):
            earlier = found.get(piece.key)
            found[piece.key] = replace(piece, links=(*earlier.links, *piece.links)) if earlier else piece
    return list(found.values())


def owner_chain(reader: ClusterReader, obj: Json) -> Owners:
    keys, objects, dead_ends = list[ObjectKey](), list[Json](), list[ObjectKey]()
    waiting = _owner_keys(obj)
    while waiting and len(keys) < _MAX_OWNERS:
        key = waiting.pop(0)
        # A Pod's own claim is scratch space. A StatefulSet's, which a Pod owns during a scale-down, is found by name.
        if key.group_kind == POD or key in keys:
            continue
        owner = reader.metadata_if_allowed(key)
        keys.append(ObjectKey.of(owner) if owner else key)
        if owner:
            objects.append(owner)
            waiting += _owner_keys(owner)
        else:
            dead_ends.append(key)
    is_incomplete = not reader.forbidden.isdisjoint(dead_ends)
    return Owners(tuple(keys), tuple(objects), tuple(dead_ends), is_incomplete)


def defined_kind(crd: Json) -> Kind:
    return Kind(dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind"))


def _owner_keys(obj: Json) -> list[ObjectKey]:
    references, namespace = dig(obj, "metadata", "ownerReferences") or (), ObjectKey.of(obj).namespace
    return [ObjectKey.at(Kind.of(each), each.get("name", ""), namespace) for each in references]


def _listed(reader: ClusterReader, contents: Contents, removal: Removal | None) -> Iterator[Piece]:
    """Claims are left to `_claims`, which reads a whole namespace's at once."""
    kinds = reader.policy.all_data_kinds - {CLAIM}
    for each in contents.manifest.of_kinds({*kinds, STATEFUL_SET}, unless_in=removal.successor if removal else None):
        stays = removal and removal.successor and removal.successor.find(each.key)
        if holds_data(each, kinds) and not stays and (live := reader.get(each.key)):
            yield Piece(live, (Link(Tie.LISTED),))


def _claims(reader: ClusterReader, contents: Contents) -> Iterator[Piece]:
    ties = ClaimTies(contents.manifest)
    for namespace in sorted(contents.manifest.namespaces()):
        for claim in reader.all_of(CLAIM, namespace):
            if links := ties.links(ObjectKey.of(claim), owner_chain(reader, claim)):
                yield Piece(claim, tuple(links))


def _contained(reader: ClusterReader, listed: Sequence[Piece]) -> Iterator[Piece]:
    """The data that goes with the release's namespaces, and the claims that go with the instances of its CRDs."""
    for key in (piece.key for piece in listed if piece.key.group_kind == NAMESPACE):
        inside, (outside, unread) = (Link(Tie.OWNED, key, cascades=True),), outside_in(reader, key.name)
        yield from (Piece(obj, inside) for obj in (*reader.all_of(CLAIM, key.name), *outside))
        yield from (Piece({}, inside, group) for group in unread)
    crds = {defined_kind(piece.obj): piece.key for piece in listed if piece.key.group_kind == CRD}
    owned = [claim for claim in reader.all_of(CLAIM) if _owner_keys(claim)] if crds else []
    homes = {ObjectKey.of(obj).namespace for kind in crds if owned for obj in reader.instances(kind) or ()}
    for claim in owned:
        # Following every claim's owners would read much of the cluster, so that is done only near an instance.
        is_near = bool({ObjectKey.of(claim).namespace, ""} & homes)
        keys = owner_chain(reader, claim).keys if is_near else _owner_keys(claim)
        if links := [Link(Tie.SERVED, crds[key.group_kind], cascades=True) for key in keys if key.group_kind in crds]:
            yield Piece(claim, tuple(links))


def _served(reader: ClusterReader, contents: Contents, removal: Removal | None) -> Iterator[Piece]:
    """The volumes of a CSI driver that the release installs, as one piece for each driver."""
    successor = removal.successor if removal else None
    listed = contents.manifest.of_kinds({CSI_DRIVER}, unless_in=successor)
    drivers = {each.key.name for each in listed if not (successor and successor.find(each.key))}
    crds = [] if removal and not removal.ends_release else contents.manifest.of_kinds({CRD})
    groups = {each.key.name.partition(".")[2] for each in crds}
    sizes: dict[str, list[float]] = defaultdict(list)
    for volume in reader.all_of(VOLUME) if drivers or groups else ():
        driver = dig(volume, "spec", "csi", "driver") or ""
        if driver in drivers or is_driver_of(driver, groups):
            sizes[driver].append(quantity_bytes(dig(volume, "spec", "capacity", "storage")))
    for driver, each in sizes.items():
        key = ObjectKey.at(CSI_DRIVER, driver)
        volumes = DataObject(
            key=ObjectKey.at(VOLUME, f"{EVERY} of {driver}"), size=quantity(sum(each)), instances=len(each)
        )
        yield Piece({}, (Link(Tie.SERVED, key),), volumes)


def instances_in(reader: ClusterReader, contents: Contents, namespace: str) -> Iterator[Piece]:
    """The instances of the release's CRDs that are in one namespace. Longhorn keeps its volumes' state in such."""
    for crd in live_objects(reader, contents.manifest.of_kinds({CRD})):
        kind = defined_kind(crd)
        if dig(crd, "spec", "scope") == "Namespaced" and (count := reader.count(kind, namespace)) != 0:
            group = DataObject(key=ObjectKey.at(kind, EVERY, namespace), instances=count)
            yield Piece({}, (Link(Tie.SERVED, ObjectKey.of(crd), cascades=True),), group)


def live_objects(reader: ClusterReader, objects: Iterable[ManifestObject]) -> list[Json]:
    return [live for obj in objects if (live := reader.get(obj.key)) and not is_terminating(live)]
