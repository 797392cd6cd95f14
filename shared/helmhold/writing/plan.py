"""What is left to do for an operation, and whether that is still what a person agreed to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from helmhold.model.base import Json
from helmhold.model.keys import ObjectKey
from helmhold.model.undoing import Displaced
from helmhold.writing.goals import Goal
from helmhold.writing.steps import Await, Change, Create, Remove, Step


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)
    # What cannot come back, by what each sentence is about.
    lost: dict[str, str] = field(default_factory=dict)
    # What is in the way, and only --replace may push aside.
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The volumes that come from another cluster, so that nothing shows whether their disks still have the data.
    unchecked_volumes: list[str] = field(default_factory=list)
    # For a plan that is read back from a Hold, which has no steps: what they displaced when it was shown.
    may_displace: Sequence[Displaced] = ()

    @property
    def writes(self) -> list[Step]:
        return [step for step in self.steps if not isinstance(step, Await)]

    @property
    def created(self) -> list[Json]:
        return [step.body for step in self.steps if isinstance(step, Create)]

    @property
    def written(self) -> list[Json]:
        """What it creates, and what it changes as that is now."""
        return [*self.created, *(step.seen for step in self.steps if isinstance(step, Change))]

    @property
    def displaced(self) -> list[Json]:
        return [step.displaces for step in self.steps if step.displaces]

    @property
    def deleted(self) -> list[Json]:
        """The displaced objects that the gate will be asked about."""
        return [step.displaces for step in self.steps if step.displaces and isinstance(step, Remove)]


def beyond(confirmed: Plan, latest: Plan) -> list[str]:
    """How the latest plan is worse than the one that was shown. A yes covers only the UIDs that it was given for."""
    shown = {obj["metadata"]["uid"] for obj in confirmed.displaced} | {each.uid for each in confirmed.may_displace}
    unseen = dict.fromkeys(ObjectKey.of(obj) for obj in latest.displaced if obj["metadata"]["uid"] not in shown)
    losses = [line for subject, line in latest.lost.items() if subject not in confirmed.lost]
    return [*losses, *(f"{key} is now in the way." for key in unseen)]
