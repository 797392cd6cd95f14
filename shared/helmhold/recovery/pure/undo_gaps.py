"""What an undo starts from, and what that is known to lack."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from helmhold.model.base import Json
from helmhold.model.case import Operation, Rule
from helmhold.model.keys import ObjectKey
from helmhold.model.snapshot import Snapshot
from helmhold.model.stakes import Fate
from helmhold.model.text import listed
from helmhold.recovery.pure.undo_objects import Wanted
from helmhold.recovery.pure.undo_source import Loss


@dataclass(frozen=True)
class UndoFacts:
    loss: Loss
    snapshot: Snapshot | None
    wanted: Sequence[Wanted]
    # Whichever of the wanted objects, their volumes and the managers exist now.
    live: Mapping[ObjectKey, Json] = field(repr=False)
    live_records: Sequence[Json] = field(repr=False)
    now: datetime


def gaps(facts: UndoFacts) -> Iterator[str]:
    """What certainly cannot come back."""
    snapshot, hold = facts.snapshot, facts.loss.hold
    if snapshot and snapshot.unsaved:
        yield f"Any objects of these kinds, which the snapshot could not read: {listed(snapshot.unsaved, 10)}."
    wanted = {each.key for each in facts.wanted}
    for item in hold.spec.all_stakes.data if hold and not snapshot else ():
        if item.fate == Fate.DESTROYED and item.key not in wanted and item.key not in facts.live:
            yield f"{item.key}: there is no snapshot of it, and no volume was kept."


def cautions(facts: UndoFacts) -> Iterator[str]:
    """What may be missing or out of date, and only a person can tell."""
    if facts.snapshot and facts.snapshot.release.listed_in:
        yield "Objects that the snapshot does not have, or that a sync has changed, return with the next sync."
    if not (hold := facts.loss.hold):
        return
    spec = hold.spec
    if hooks := spec.all_stakes.delete_hooks:
        yield f"Whatever the delete hooks did is not undone: {listed(hooks)}."
    if spec.rule == Rule.NAMESPACE_DELETED and not hold.status.snapshot:
        yield f"Whatever else was in {spec.deleted} is in no snapshot, and does not come back."
    if spec.operation == Operation.PLANNED:
        yield "The removal was allowed in advance, so a Secret that changed after this snapshot has its older value."
    if len(spec.releases) > 1:
        yield f"`helmhold undo {hold.id}` brings back all of {listed([str(each) for each in spec.releases])}."
