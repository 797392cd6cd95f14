"""What pruning some of a listed release's objects does to its data."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from helmhold.managers import APPLIERS
from helmhold.managers.base import Managed
from helmhold.model.base import Json, created_at, dig
from helmhold.model.keys import SECRET, ObjectKey, ReleaseRef
from helmhold.model.manifest import ManifestObject
from helmhold.model.stakes import DataObject, Fate
from helmhold.releases.contents import ObjectList
from helmhold.releases.data import release_data
from helmhold.releases.fates import Removal
from helmhold.releases.reader import ClusterReader
from helmhold.releases.stakes import describe, describe_fates
from helmhold.releases.ties import ClaimTies

# A version or a hash at the end of a name. Kustomize's hashes have ten characters, and now and then no digit.
_VERSION = re.compile(r"[-.]([a-z0-9]*[0-9][a-z0-9]*|[bcdfghkmt]{10})$")


def unspared(
    reader: ClusterReader, managed: Managed, prunes: Sequence[ObjectKey], by_own_options: bool = True
) -> list[ObjectKey]:
    """Those that no option keeps from being pruned. Without `by_own_options`, only each object's options count."""
    applier, obj = APPLIERS[managed.manager.kind], managed.obj if by_own_options else {}
    return [key for key in prunes if not applier.outlives_pruning(obj, reader.metadata_if_allowed(key) or {})]


def data_lost_by_prunes(reader: ClusterReader, managed: Managed, prunes: Sequence[ObjectKey]) -> tuple[DataObject, ...]:
    """The data that goes or is cut off, and the Secrets that a workload with data would be left without."""
    if not (history := reader.history(ReleaseRef.listed_by(managed.ref.key))):
        return ()
    contents = reader.record(history.newest)
    # A status from the middle of a sync can still list a Secret that has gone, beside its successor as synced.
    prunes = [key for key in prunes if key.group_kind != SECRET or reader.metadata_if_allowed(key)]
    pruned = {found.key for key in prunes if (found := contents.manifest.find(key))}
    changing = APPLIERS[managed.manager.kind].listing(managed.obj).changing

    def deletes(key: ObjectKey) -> bool:
        return (found := contents.manifest.find(key)) is not None and found.key in pruned

    replaced = {key for key in pruned if key.group_kind == SECRET and _is_replaced(reader, key, changing)}
    staying = (each for each in contents.manifest.objects() if each.key not in pruned)
    afterwards = ObjectList(_without(each, replaced) if each.key in changing else each for each in staying)
    removal = Removal(deletes, successor=afterwards)
    pieces = release_data(reader, contents, removal)
    in_use = (each for each in pieces if dig(each.obj, "spec", "volumeName") and removal.fate(each) != Fate.DESTROYED)
    ties = ClaimTies(afterwards)
    needed = {secret for piece in in_use for link in ties.workloads(piece.key) for secret in link.secrets}
    missed = (reader.metadata_if_allowed(key) for key in sorted(needed & pruned, key=str))
    return (*describe_fates(reader, pieces, removal), *describe(reader, filter(None, missed)))


def _without(workload: ManifestObject, secrets: Collection[ObjectKey]) -> ManifestObject:
    names = {key.name for key in secrets if key.namespace == workload.key.namespace}
    return replace(workload, secrets=tuple(name for name in workload.secrets if name not in names))


def _is_replaced(reader: ClusterReader, secret: ObjectKey, changing: Collection[ObjectKey]) -> bool:
    """Only a workload's live spec can be read, and a sync prunes before it applies.

    So a workload is taken to stop using a Secret only if the same sync brings that Secret's next version.
    """
    old: Json = reader.metadata_if_allowed(secret) or {}
    heirs = (reader.metadata_if_allowed(key) for key in changing if is_another_version(key, secret))
    return any(not (heir and old) or created_at(heir) > created_at(old) for heir in heirs)


def is_another_version(one: ObjectKey, other: ObjectKey) -> bool:
    is_alike = one != other and (one.group_kind, one.namespace) == (other.group_kind, other.namespace)
    names = [{key.name, _VERSION.sub("", key.name)} for key in (one, other)]
    return is_alike and not names[0].isdisjoint(names[1])
