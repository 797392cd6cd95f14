"""What an undo starts from, and what that is known to lack."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from helmhold.model.base import Json, dig
from helmhold.model.case import Rule
from helmhold.model.keys import CLAIM, NAMESPACE, STATEFUL_SET, ObjectKey
from helmhold.model.stakes import Fate, Lost
from helmhold.model.text import listed
from helmhold.snapshots.snapshot import Snapshot
from helmhold.undo.losses import Loss
from helmhold.undo.objects import Wanted
from helmhold.volumes.life import Keeper


@dataclass(frozen=True)
class UndoFacts:
    loss: Loss
    snapshot: Snapshot | None
    wanted: Sequence[Wanted]
    # Whichever of the wanted objects, their volumes, their owners and the managers exist now.
    live: Mapping[ObjectKey, Json] = field(repr=False)
    live_records: Sequence[Json] = field(repr=False)
    now: datetime
    # The objects that the cluster would not take in this run.
    refused: Collection[ObjectKey] = ()
    # Those in the namespaces of the wanted objects, and the workloads whose Pods use one of those objects.
    pods: Sequence[Json] = field(default=(), repr=False)
    dependants: Collection[ObjectKey] = ()
    can_run_pods: bool = False
    # For the claims that exist again on another volume: on whose behalf each is kept.
    keepers: Mapping[ObjectKey, Keeper] = field(default_factory=dict)
    # The Holds whose migrations have one of the volumes, and are not over.
    migrations: Collection[str] = ()
    # The kept copies of the chart's own volumes, by the name of each original.
    copies: Mapping[str, Json] = field(default_factory=dict, repr=False)
    # Those of the chart's own volumes whose disks were left with no copy.
    left_for_good: Collection[str] = ()

    @property
    def observed(self) -> dict[ObjectKey, Json]:
        return {ObjectKey.of(each): each for each in (self.snapshot.observed if self.snapshot else ())}

    @property
    def saved_volumes(self) -> dict[str, Json]:
        return {ObjectKey.of(each).name: each for each in (self.snapshot.volumes if self.snapshot else ())}


def gaps(facts: UndoFacts) -> dict[str, str]:
    """What certainly cannot come back, by what each sentence is about."""
    found, hold = _missing_objects(facts), facts.loss.hold
    if hold and hold.spec.rule == Rule.NAMESPACE_DELETED and not (hold.status.snapshot or facts.loss.namespaces):
        found[str(hold.spec.deleted)] = f"Whatever else was in {hold.spec.deleted}: it is in no snapshot."
    return found | _unsaved_claims(facts)


def _unsaved_claims(facts: UndoFacts) -> dict[str, str]:
    """In this cluster, such a claim would still be there, or its volume would be kept."""
    if not facts.loss.lost_cluster:
        return {}
    known = {*(each.key for each in facts.wanted), *facts.live}
    missing = (key for each in facts.wanted for key in _templated_claims(each) if key not in known)
    return {str(key): f"The data of {key}: it is newer than the snapshot, and starts empty." for key in missing}


def _templated_claims(wanted: Wanted) -> Iterator[ObjectKey]:
    key, spec = wanted.key, wanted.body.get("spec") or {}
    if key.group_kind != STATEFUL_SET:
        return
    first, replicas = dig(spec, "ordinals", "start") or 0, spec.get("replicas")
    for template in spec.get("volumeClaimTemplates") or ():
        for ordinal in range(first, first + (1 if replicas is None else replicas)):
            yield ObjectKey.at(CLAIM, f"{dig(template, 'metadata', 'name')}-{key.name}-{ordinal}", key.namespace)


def _missing_objects(facts: UndoFacts) -> dict[str, str]:
    snapshot, hold = facts.snapshot, facts.loss.hold
    if snapshot:
        kinds = listed(snapshot.unsaved, 10)
        return {kinds: f"Any objects of these kinds, which the snapshot could not read: {kinds}."} if kinds else {}
    accounted_for = {*(each.key for each in facts.wanted), *facts.live}
    destroyed = (item.key for item in (hold.spec.all_stakes.data if hold else ()) if item.fate == Fate.DESTROYED)
    missing = (key for key in destroyed if key not in accounted_for)
    return {str(key): f"{key}: there is no snapshot of it, and no volume was kept." for key in missing}


def cautions(facts: UndoFacts) -> Iterator[str]:
    """What may be missing or out of date, and only a person can tell."""
    if facts.snapshot and facts.snapshot.release.listed_in:
        yield "Objects that the snapshot does not have, or that a sync has changed, return with the next sync."
    name, hold = facts.loss.snapshot, facts.loss.hold
    is_covered = facts.loss.namespaces or (hold and hold.spec.rule == Rule.NAMESPACE_DELETED)
    if name and not is_covered and ObjectKey.at(NAMESPACE, name.namespace) not in facts.live:
        yield f"Of namespace {name.namespace}, only what is listed here comes back."
    if not hold:
        return
    spec = hold.spec
    if hooks := spec.all_stakes.delete_hooks:
        yield f"Whatever the delete hooks did is not undone: {listed(hooks)}."
    if services := [str(item.key) for item in spec.stakes.data if item.lost == Lost.ADDRESS]:
        yield f"{listed(services)} may get another address than it had. Check whatever points to it, such as DNS."
    if facts.loss.redrawn:
        yield "What Pods have written with the new key may not open with the old one."
    if len(spec.releases) > 1:
        yield f"`helmhold undo {hold.id}` brings back all of {listed([str(each) for each in spec.releases])}."
