"""Looks up the live objects that an operation would take, and describes them."""

from collections.abc import Iterable, Iterator, Sequence

from helmhold.adapters.kubernetes import ApiError
from helmhold.model.base import Json, annotations_of, dig, is_terminating
from helmhold.model.contents import Contents
from helmhold.model.keys import (
    CLAIM,
    CRD,
    NAMESPACE,
    POLICY_GUARDED_KINDS,
    STATEFUL_SET,
    VOLUME,
    WEBHOOK_KINDS,
    Kind,
    ObjectKey,
)
from helmhold.model.manifest import ClaimPolicy, ManifestObject, holds_data
from helmhold.model.names import HELM_RELEASE_NAME
from helmhold.model.stakes import DataObject, Stakes
from helmhold.releases.reader import ClusterReader


def live_objects(reader: ClusterReader, objects: Iterable[ManifestObject]) -> list[Json]:
    return [live for obj in objects if (live := reader.get(obj.key)) and not is_terminating(live)]


def data_lost_by_uninstall(reader: ClusterReader, record: Contents) -> list[Json]:
    kinds = reader.policy.all_data_kinds
    candidates = record.manifest.of_kinds({*kinds, STATEFUL_SET})
    return with_contents(reader, live_objects(reader, (o for o in candidates if holds_data(o, kinds) and not o.kept)))


def uninstall_stakes(reader: ClusterReader, record: Contents) -> Stakes:
    objects = record.manifest.objects()
    deleted = [obj for obj in objects if not obj.kept]
    return Stakes(
        data=describe(reader, data_lost_by_uninstall(reader, record)),
        delete_hooks=tuple(f"{hook.key.kind} {hook.key.name}" for hook in record.delete_hooks.objects()),
        other_objects=sum(not holds_data(obj, reader.policy.all_data_kinds) for obj in deleted),
        kept=tuple(f"{obj.key.kind} {obj.key.name}" for obj in objects if obj.kept),
        ungated=tuple(_ungated(reader, [obj.key for obj in deleted if obj.key.group_kind in POLICY_GUARDED_KINDS])),
    )


def _ungated(reader: ClusterReader, keys: Iterable[ObjectKey]) -> Iterator[str]:
    for key in keys:
        if key.group_kind in WEBHOOK_KINDS:
            yield f"{key.kind}//{key.name}"
        # `kubectl replace`, as when a password is rotated, wipes Helm's metadata.
        elif (live := reader.kube.metadata(key)) and HELM_RELEASE_NAME not in annotations_of(live):
            yield f"{key.kind}/{key.namespace}/{key.name}"


def with_contents(reader: ClusterReader, objects: Sequence[Json]) -> list[Json]:
    """The objects, and the claims that go with the namespaces and StatefulSets among them."""
    found = {ObjectKey.of(obj): obj for obj in objects}
    for key, obj in list(found.items()):
        if key.group_kind == NAMESPACE:
            found |= {ObjectKey.of(claim): claim for claim in reader.all_of(CLAIM, key.name)}
        elif key.group_kind == STATEFUL_SET:
            found |= {ObjectKey.of(claim): claim for claim in claims_of_set(reader, obj)}
    return [obj for obj in found.values() if not is_terminating(obj)]


def claims_of_set(reader: ClusterReader, stateful_set: Json, from_replica: int = 0) -> list[Json]:
    key, policy = ObjectKey.of(stateful_set), ClaimPolicy.of(stateful_set)
    first = policy.first_ordinal + from_replica if from_replica else 0
    ordinals = (
        (claim, policy.ordinal_of(ObjectKey.of(claim).name, key.name)) for claim in reader.all_of(CLAIM, key.namespace)
    )
    return [claim for claim, ordinal in ordinals if ordinal is not None and ordinal >= first]


def describe(reader: ClusterReader, objects: Iterable[Json]) -> tuple[DataObject, ...]:
    return tuple(_describe(reader, obj) for obj in objects)


def defined_kind(crd: Json) -> Kind:
    return Kind(dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind"))


def _describe(reader: ClusterReader, obj: Json) -> DataObject:
    key = ObjectKey.of(obj)
    if key.group_kind == CLAIM:
        name = dig(obj, "spec", "volumeName")
        volume = reader.get(ObjectKey.at(VOLUME, name)) if name else None
        size = dig(obj, "spec", "resources", "requests", "storage")
        return DataObject(key=key, size=size, volume=name, reclaim_policy=_reclaim_policy(volume))
    if key.group_kind == VOLUME:
        return DataObject(key=key, size=dig(obj, "spec", "capacity", "storage"), reclaim_policy=_reclaim_policy(obj))
    if key.group_kind == CRD:
        try:
            return DataObject(key=key, instances=reader.kube.count(defined_kind(obj)))
        except ApiError:
            # No permission, or a conversion webhook that is down. It is at stake all the same.
            return DataObject(key=key)
    return DataObject(key=key)


def _reclaim_policy(volume: Json | None) -> str | None:
    return dig(volume, "spec", "persistentVolumeReclaimPolicy") or None
