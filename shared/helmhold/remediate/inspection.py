"""Checks whether anything that a Hold is about has gone, before an alert says that nothing has."""

from collections import defaultdict
from collections.abc import Sequence

from helmhold.adapters.kubernetes import ApiError
from helmhold.holds.subjects import history_of
from helmhold.managers import APPLIERS
from helmhold.model.base import Json, is_terminating
from helmhold.model.hold import Hold
from helmhold.model.keys import CLAIM, POD, Kind, ObjectKey
from helmhold.model.stakes import EVERY
from helmhold.releases.reader import ClusterReader
from helmhold.remediate.bystanders import KEPT, RETAINED, taken_alongside

# These run to completion and are cleaned up, so their absence is no loss.
_TRANSIENT = (POD, Kind("batch", "Job"))
_MAX_NAMED = 20


def look_for_missing(reader: ClusterReader, hold: Hold) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What is missing, and the kinds that could not be read."""
    spec = hold.spec
    gone, unchecked = list[str](), set[str]()
    # With the UID that each must have, where that is known.
    expected = {item.key: item.uid for item in spec.all_stakes.data if not item.key.name.startswith(EVERY)}
    expected |= {ref.key: ref.uid for ref in (*spec.deletions, *spec.managers)}
    for release in spec.local_releases:
        if not (history := history_of(reader, release)):
            gone.append(f"release {release}")
        elif history.ref.listed_in:
            manager = reader.get(history.newest.key) or {}
            applier = APPLIERS[history.newest.key.group_kind]
            listing = applier.listing(manager)
            # What the next sync changes may be new, and then it was never there.
            there = [key for key in listing.objects if key not in listing.changing]
            expected = dict.fromkeys((*there, *listing.pruned)) | expected
            # A manager forgets what it has pruned, so only the Hold still knows.
            named = {f"{key.kind} {key.name}" for key in there}
            earlier = (name for name in hold.status.gone if not name.endswith((KEPT, RETAINED)))
            gone += [name for name in earlier if name not in named and not name[0].isdigit()]
            has_had_a_clear_look = hold.status.pause is not None and EVERY not in hold.status.unchecked
            if (
                spec.deleted
                and not (spec.deletes_a_manager or has_had_a_clear_look)
                and applier.may_hide_prunes(manager)
            ):
                unchecked.add(EVERY)
        elif not history.deployed:
            unchecked.add(EVERY)
        else:
            # An upgrade that is under way or has failed need not have made its new objects, nor kept the old ones.
            newest = reader.record(history.newest).manifest
            for each in reader.record(history.deployed).manifest.objects():
                if history.deployed == history.newest or newest.find(each.key):
                    expected.setdefault(each.key, None)
    groups: dict[tuple[Kind, str], list[ObjectKey]] = defaultdict(list)
    for key in (key for key in expected if key.name and key.group_kind not in _TRANSIENT):
        groups[key.group_kind, key.namespace].append(key)
    for (kind, namespace), keys in groups.items():
        try:
            live = _metadata(reader, kind, namespace, keys)
        except ApiError:
            unchecked.add(kind.kind)
            continue
        gone += [f"{key.kind} {key.name}" for key in keys if not _is_there(live.get(key.name), expected[key])]
    try:
        gone += [name for name in taken_alongside(reader, hold) if name.partition(" (")[0] not in gone]
    except ApiError:
        unchecked.add(CLAIM.kind)
    gone = list(dict.fromkeys(gone))
    more = [f"{len(gone) - _MAX_NAMED} more"] if len(gone) > _MAX_NAMED else []
    return (*gone[:_MAX_NAMED], *more), tuple(sorted(unchecked))


def _metadata(reader: ClusterReader, kind: Kind, namespace: str, keys: Sequence[ObjectKey]) -> dict[str, Json | None]:
    if len(keys) == 1:
        return {keys[0].name: reader.kube.metadata(keys[0])}
    return {ObjectKey.of(obj).name: obj for obj in reader.kube.list(kind, namespace, metadata_only=True)}


def _is_there(live: Json | None, uid: str | None) -> bool:
    return live is not None and not is_terminating(live) and uid in (None, "", live["metadata"]["uid"])
