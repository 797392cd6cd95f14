"""Describes what an operation would do to a release's data, as a Hold lists it."""

from collections.abc import Iterable, Iterator, Sequence

from helmhold.model.base import Json, annotations_of, dig, is_terminating
from helmhold.model.keys import (
    CLAIM,
    CRD,
    POLICY_GUARDED_KINDS,
    VOLUME,
    WEBHOOK_KINDS,
    ObjectKey,
)
from helmhold.model.manifest import ClaimPolicy, ManifestObject, holds_data
from helmhold.model.names import HELM_HOOK, HELM_RELEASE_NAME
from helmhold.model.stakes import DataObject, Fate, Stakes, worst_first
from helmhold.releases.contents import Contents, ListedContents, ObjectList
from helmhold.releases.data import defined_kind, release_data
from helmhold.releases.fates import Removal
from helmhold.releases.reader import ClusterReader
from helmhold.releases.reclaiming import own_reclaim_policy
from helmhold.releases.ties import Piece


def data_at_stake(reader: ClusterReader, contents: Contents, removal: Removal) -> tuple[DataObject, ...]:
    return describe_fates(reader, release_data(reader, contents, removal), removal)


def describe_fates(reader: ClusterReader, pieces: Iterable[Piece], removal: Removal) -> tuple[DataObject, ...]:
    """The pieces that the removal touches, worst first."""
    return worst_first(
        (piece.group or describe(reader, [piece.obj])[0]).model_copy(update={"fate": fate, "tie": piece.tie})
        for piece in pieces
        if (fate := removal.fate(piece))
    )


def data_lost_by_uninstall(reader: ClusterReader, record: Contents) -> list[Json]:
    return _destroyed(reader, record, Removal.uninstall(record))


def _destroyed(reader: ClusterReader, contents: Contents, removal: Removal) -> list[Json]:
    pieces = release_data(reader, contents, removal)
    return [piece.obj for piece in pieces if not piece.group and removal.fate(piece) == Fate.DESTROYED]


def uninstall_stakes(reader: ClusterReader, record: Contents, by_helm: bool = True) -> Stakes:
    """Only Helm carries on after a refusal, so only then must the objects that no webhook sees be guarded."""
    objects = record.manifest.objects()
    deleted = [obj for obj in objects if not obj.kept]
    guarded = [obj.key for obj in deleted if by_helm and obj.key.group_kind in POLICY_GUARDED_KINDS]
    data = data_at_stake(reader, record, Removal.uninstall(record))
    custom_data = [item.key for item in data if item.key.group_kind.is_custom]
    others = [obj for obj in deleted if not any(map(obj.is_live, custom_data))]
    return Stakes(
        data=data,
        delete_hooks=tuple(f"{hook.key.kind} {hook.key.name}" for hook in record.delete_hooks.objects()),
        other_objects=sum(not holds_data(obj, reader.policy.all_data_kinds) for obj in others),
        kept=tuple(f"{obj.key.kind} {obj.key.name}" for obj in objects if obj.kept),
        ungated=tuple(_ungated(reader, guarded)),
    )


def _ungated(reader: ClusterReader, keys: Sequence[ObjectKey]) -> Iterator[str]:
    live = reader.existing_metadata([key for key in keys if key.group_kind not in WEBHOOK_KINDS])
    for key in keys:
        if key.group_kind in WEBHOOK_KINDS:
            yield f"{key.kind}//{key.name}"
        elif key in live and not _looks_applied_by_helm(live[key]):
            yield f"{key.kind}/{key.namespace}/{key.name}"


def _looks_applied_by_helm(obj: Json) -> bool:
    """`kubectl replace`, as when a password is rotated, wipes Helm's metadata. The webhooks leave hooks alone."""
    return HELM_RELEASE_NAME in annotations_of(obj) and HELM_HOOK not in annotations_of(obj)


def with_contents(reader: ClusterReader, objects: Sequence[Json]) -> list[Json]:
    """The objects, and the claims that Kubernetes deletes with them."""
    found = {ObjectKey.of(obj): obj for obj in objects}
    for key, obj in list(found.items()):
        if key.group_kind not in (CLAIM, VOLUME):
            alone = ListedContents(key.namespace, ObjectList([ManifestObject.of(obj)]))
            found |= {ObjectKey.of(each): each for each in _destroyed(reader, alone, Removal.of_object(key))}
    return [obj for obj in found.values() if not is_terminating(obj)]


def claims_of_set(reader: ClusterReader, stateful_set: Json, from_replica: int = 0) -> list[Json]:
    key, policy = ObjectKey.of(stateful_set), ClaimPolicy.of(stateful_set)
    first = policy.first_ordinal + from_replica if from_replica else 0
    ordinals = (
        (claim, policy.ordinal_of(ObjectKey.of(claim).name, key.name)) for claim in reader.all_of(CLAIM, key.namespace)
    )
    return [claim for claim, ordinal in ordinals if ordinal is not None and ordinal >= first]


def describe(reader: ClusterReader, objects: Iterable[Json]) -> tuple[DataObject, ...]:
    return tuple(_describe(reader, obj).model_copy(update={"uid": dig(obj, "metadata", "uid")}) for obj in objects)


def _describe(reader: ClusterReader, obj: Json) -> DataObject:
    key = ObjectKey.of(obj)
    if key.group_kind == CLAIM:
        name = dig(obj, "spec", "volumeName")
        volume = reader.get(ObjectKey.at(VOLUME, name)) if name else None
        size = dig(obj, "spec", "resources", "requests", "storage")
        return DataObject(key=key, size=size, volume=name, reclaim_policy=own_reclaim_policy(volume))
    if key.group_kind == VOLUME:
        return DataObject(key=key, size=dig(obj, "spec", "capacity", "storage"), reclaim_policy=own_reclaim_policy(obj))
    if key.group_kind == CRD:
        return DataObject(key=key, instances=reader.count(defined_kind(obj)))
    return DataObject(key=key)
