"""Decides which Holds one answer covers, when it is given for several ids, several clusters or a cause."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from helmhold.alerts.pages import FOLD_WINDOW
from helmhold.alerts.updates import cause_of
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State

# A Hold, and the time in its cluster.
HoldAt = tuple[Hold, datetime]


@dataclass(frozen=True)
class CoveredHolds:
    named: list[Hold]
    added: list[Hold]
    # Each with the reason.
    spared: list[tuple[Hold, str]]


def covered_holds(everything: Sequence[HoldAt], ids: Collection[str], same_cause: bool, answer: Answer) -> CoveredHolds:
    still_open = [hold for hold, now in everything if hold.is_open(now)]
    named: list[Hold] = []
    for hold_id in dict.fromkeys(ids):
        # One change can give a Hold the same id in many clusters, and some of those may be answered or settled.
        opened = [hold for hold in still_open if hold.id == hold_id]
        unanswered = [hold for hold in opened if not hold.answer]
        named += unanswered or opened or [hold for hold, _ in everything if hold.id == hold_id]

    uids, causes = {hold.uid for hold in named}, {cause_of(hold) for hold in named if same_cause}
    in_time = {uid for cause in causes for uid in _in_a_burst_with(uids, [h for h, _ in everything], cause)}
    replaceable = {None, answer, *(hold.answer for hold in named)}
    covered = CoveredHolds(named, [], [])
    for hold in still_open:
        if hold.uid in uids or not (hold.id in ids or cause_of(hold) in causes):
            continue
        if hold.id not in ids and hold.uid not in in_time:
            covered.spared.append((hold, "it was opened at another time, so it may come from another change"))
        # A no destroys nothing, so only a no may replace somebody's answer in passing.
        elif answer != Answer.REJECT and hold.answer not in replaceable:
            covered.spared.append((hold, f"it has the answer `{hold.answer}`"))
        else:
            covered.added.append(hold)
    return covered


def stands_already(hold: Hold, answer: Answer, now: datetime) -> bool:
    """Such a Hold does not stop the others, so a command that reached only some clusters can be run again."""
    return hold.answer == answer and hold.state(now) != State.EXPIRED and not hold.awaits_snapshot


def _in_a_burst_with(uids: set[str], holds: Sequence[Hold], cause: str) -> set[str]:
    """As in Slack, a long gap ends a burst. All that one controller ever prunes has the same cause."""
    bursts: list[set[str]] = []
    last: datetime | None = None
    for hold in sorted((hold for hold in holds if cause_of(hold) == cause), key=lambda hold: hold.opened_at):
        if last is None or hold.opened_at - last > FOLD_WINDOW:
            bursts.append(set())
        bursts[-1].add(hold.uid)
        last = hold.opened_at
    return {uid for burst in bursts if burst & uids for uid in burst}
