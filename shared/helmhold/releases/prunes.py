"""What pruning some of a listed release's objects does to its data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from helmhold.managers import APPLIERS
from helmhold.managers.base import Managed
from helmhold.model.contents import ObjectList
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.stakes import DataObject
from helmhold.releases.pure.fates import Removal
from helmhold.releases.reader import ClusterReader
from helmhold.releases.stakes import data_at_stake


def data_lost_by_prunes(reader: ClusterReader, managed: Managed, prunes: Sequence[ObjectKey]) -> tuple[DataObject, ...]:
    if not (history := reader.history(ReleaseRef.listed_by(managed.ref.key))):
        return ()
    applier, contents = APPLIERS[managed.manager.kind], reader.record(history.newest)
    pruned = {found.key for key in prunes if (found := contents.manifest.find(key))}
    changing = applier.listing(managed.obj).changing

    @cache
    def deletes(key: ObjectKey) -> bool:
        found = contents.manifest.find(key)
        if not found or found.key not in pruned:
            return False
        return not applier.outlives_pruning(managed.obj, reader.metadata_if_allowed(key) or {})

    # Only the live workloads can be read. One that the sync changes is taken to stop using the Secrets that go,
    # as when a Secret has a hash in its name.
    staying = (each for each in contents.manifest.objects() if not deletes(each.key))
    afterwards = ObjectList(replace(each, secrets=()) if each.key in changing else each for each in staying)
    return data_at_stake(reader, contents, Removal(deletes, successor=afterwards))
