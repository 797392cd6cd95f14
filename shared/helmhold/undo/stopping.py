"""A rewind, or the undo of one, lets no workload run from one version's manifest on the other version's data.

Changing a workload would not do: during its rollout, Pods of both versions start on whichever volume the claim has.
So each is deleted before its claims are swapped, and made again afterwards.
"""

import contextlib
from collections.abc import Iterable, Sequence

from helmhold.managers.base import object_ref
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.history import history_in
from helmhold.model.keys import CLAIM, STATEFUL_SET, Kind, ObjectKey
from helmhold.model.record import RecordHead, UnreadableRecord, decode_record
from helmhold.model.text import listed
from helmhold.undo.gaps import UndoFacts
from helmhold.writing.readiness import WORKLOAD_KINDS, pods_of, stopping_seconds
from helmhold.writing.steps import Await, Remove, Step

_STARTS_PODS = (*WORKLOAD_KINDS, Kind("batch", "CronJob"))


def possibly_applied(records: Sequence[Json]) -> list[Json]:
    """The running revision and the failed ones after it, any part of which Helm may have applied."""
    running = history_in(records).running.revision if records else 0
    heads = ((RecordHead.of(record), record) for record in records)
    found = [(head.revision, record) for head, record in heads if head and head.revision >= running]
    return [record for _, record in sorted(found, key=lambda pair: pair[0])]


def workload_keys(records: Sequence[Json]) -> set[ObjectKey]:
    keys: set[ObjectKey] = set()
    for record in possibly_applied(records):
        with contextlib.suppress(UnreadableRecord):
            keys |= {each.key for each in decode_record(record).manifest.of_kinds(_STARTS_PODS)}
    return keys


def workloads_to_stop(facts: UndoFacts) -> dict[ObjectKey, Json]:
    """None once every claim is on its volume, because by then they are the ones that were made again."""
    claims = (each for each in facts.wanted if each.key.group_kind == CLAIM and each.key not in facts.refused)
    volumes = ((dig(each.saved, "spec", "volumeName"), facts.live.get(each.key)) for each in claims)
    if not facts.loss.swap or all(dig(live, "spec", "volumeName") == name for name, live in volumes if name):
        return {}
    wanted = (each.key for each in facts.wanted if each.key.group_kind in _STARTS_PODS)
    # A StatefulSet can take its claims with it, and so goes last.
    keys = sorted(
        {*wanted, *workload_keys(facts.live_records)}, key=lambda key: (key.group_kind == STATEFUL_SET, str(key))
    )
    return {key: facts.live[key] for key in keys if key in facts.live}


def stopping(workloads: Iterable[Json], pods: Sequence[Json]) -> list[Step]:
    if not (found := list(workloads)):
        return []
    running = (obj for obj in found if not is_terminating(obj))
    steps: list[Step] = [Remove(f"stop {ObjectKey.of(obj)}", object_ref(obj), displaces=obj) for obj in running]
    patience = stopping_seconds(pod for obj in found for pod in pods_of(obj, pods))
    return [*steps, Await(f"{listed([str(ObjectKey.of(obj)) for obj in found])} to stop", patience=patience)]


def awaiting_helm(facts: UndoFacts) -> list[Step]:
    """A manager finishes the upgrade that it had begun when it was paused."""
    newest = history_in(facts.live_records).newest if facts.loss.swap and facts.live_records else None
    return [Await(f"Helm to finish revision {newest.revision}")] if newest and newest.status.pending else []
