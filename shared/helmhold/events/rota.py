"""Which Holds a tick looks at. There is a limit, so that a tick costs the same however many Holds wait."""

from collections.abc import Sequence
from datetime import datetime

from helmhold.model.bursts import last_joined
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.remediate.next_step import INSPECT_FOR

MOST_MOVING, MOST_RESTING = 50, 10

_UNDER_WAY = (State.SECURING, State.APPROVED, State.MIGRATING)


def has_work_left(hold: Hold, now: datetime) -> bool:
    """Whether the Hold itself shows that remediate has something to do for it."""
    state, intent = hold.state(now), hold.status.intent
    if state in _UNDER_WAY or state != hold.stored_status.state or hold.is_migrating or hold.is_undoing:
        return True
    return (hold.labelled_refusing and not hold.refuses(now)) or bool(intent and intent.is_coming and not hold.closed)


def is_moving(hold: Hold, now: datetime) -> bool:
    """Any other Hold waits for a person, whose answer is an event, or for a change that only a look can find."""
    refusal = hold.spec.last_refusal
    last_attempt = max(last_joined(hold), refusal.at if refusal else hold.created)
    return has_work_left(hold, now) or now < last_attempt + INSPECT_FOR


class Rota:
    """Where more Holds are open than one tick looks at, they take turns."""

    def __init__(self) -> None:
        self._ticks = 0
        self._last_turn: dict[str, int] = {}

    def next_turn(self, holds: Sequence[Hold], now: datetime) -> list[Hold]:
        # A new Hold has just had its own event, so it joins at the back.
        self._last_turn = {hold.id: self._last_turn.get(hold.id, self._ticks) for hold in holds}
        self._ticks += 1
        moving, resting = list[Hold](), list[Hold]()
        for hold in sorted(holds, key=lambda hold: self._last_turn[hold.id]):
            (moving if is_moving(hold, now) else resting).append(hold)
        chosen = moving[:MOST_MOVING] + resting[:MOST_RESTING]
        self._last_turn |= {hold.id: self._ticks for hold in chosen}
        return chosen
