"""Gives a Hold its answer."""

from datetime import timedelta

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict
from helmhold.model.base import utc_now
from helmhold.model.errors import BadInput, Refused
from helmhold.model.hold import Answer, Decision, Hold
from helmhold.rules.answers import objection

_TRIES = 8


def answer_hold(
    holds: Holds,
    seen: Hold,
    answer: Answer,
    by: str,
    via: str,
    reason: str = "",
    lasts: timedelta | None = None,
    without_snapshot: bool = False,
) -> Hold:
    """Answer the Hold as the person saw it. If anyone has answered or reopened it since, nothing changes."""
    for _ in range(_TRIES):
        now, hold = utc_now(), holds.get(seen.id)
        if hold is None:
            raise BadInput(f"Hold {seen.id} no longer exists")
        if (hold.uid, hold.spec.round, hold.decision) != (seen.uid, seen.spec.round, seen.decision):
            raise Refused(f"Hold {hold.id} has changed since you saw it, and is now {hold.state(now)}")
        if problem := objection(hold, answer, without_snapshot, now):
            raise Refused(problem)
        decision = Decision(
            answer=answer,
            by=by,
            at=now,
            via=via,
            reason=reason,
            round=hold.spec.round,
            until=now + lasts if lasts else None,
            without_snapshot=without_snapshot and not hold.status.snapshot,
        )
        try:
            return holds.decide(hold, decision)
        except Conflict:
            continue
    raise Refused(f"Hold {seen.id} keeps changing; try again")
