"""Gives a Hold its answer."""

from collections.abc import Collection
from datetime import datetime, timedelta

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict
from helmhold.holds.agreements import naming_groups, tally, why_not_counted
from helmhold.holds.answers import objection
from helmhold.model.decision import IN_SLACK, Answer, Decision
from helmhold.model.errors import Refused
from helmhold.model.events import Answered
from helmhold.model.hold import Hold

# An approval that an outage has delayed must not take effect when nobody is watching any more.
ANSWER_TRAVELS_FOR = timedelta(minutes=15)

_TRIES = 8


def answer_hold(
    holds: Holds,
    hold_id: str,
    question: str,
    answer: Answer,
    by: str,
    via: str,
    reason: str = "",
    lasts: timedelta | None = None,
    without_snapshot: bool = False,
    at: datetime | None = None,
    groups: Collection[str] = (),
) -> Hold:
    """Answer the Hold as the person saw it. If anyone has answered or reopened it since, nothing changes.

    A yes that needs another person's is stored as an agreement, which leaves the question as it is.
    """
    for _ in range(_TRIES):
        now, hold = holds.now(), holds.get(hold_id)
        if hold is None:
            raise Refused(f"Hold {hold_id} no longer exists")
        if hold.question != question:
            who = f" ({hold.given.answer} by {hold.given.by})" if hold.given else ""
            raise Refused(f"Hold {hold.id} has changed since you saw it, and is now {hold.state(now)}{who}")
        if problem := objection(hold, answer, without_snapshot, now):
            raise Refused(problem)
        decision = Decision(
            answer=answer,
            by=by,
            at=at or now,
            via=via,
            reason=reason,
            round=hold.spec.round,
            until=now + lasts if lasts else None,
            without_snapshot=without_snapshot and hold.needs_snapshot,
            groups=naming_groups(hold, groups),
        )
        if problem := why_not_counted(hold, decision, now):
            raise Refused(problem)
        result = tally(hold, decision, now)
        try:
            return holds.decide(hold, result.decision, result.agreements)
        except Conflict:
            continue
    raise Refused(f"Hold {hold_id} keeps changing; try again")


def why_untimely(sent_at: datetime, now: datetime) -> str | None:
    """`sent_at` is by the clock of the machine that took the click. If that is far off, the answer's age is unknown."""
    if now - sent_at > ANSWER_TRAVELS_FOR:
        return "the answer took too long to reach the cluster; give it again"
    if sent_at - now > ANSWER_TRAVELS_FOR:
        return "the answer is dated in the future, by the cluster's clock; answer with the CLI"
    return None


def relay_answer(holds: Holds, answered: Answered) -> None:
    hold = holds.get(answered.hold)
    stored = (*(hold.spec.agreements or ()), hold.given) if hold else ()
    if any(each and (each.answer, each.by, each.at) == (answered.answer, answered.by, answered.at) for each in stored):
        return  # a redelivery of an answer that was taken
    if hold and hold.spec.quorums and answered.via != IN_SLACK:
        raise Refused(f"Hold {hold.id} has approvers, so only an answer from Slack can be passed on to it")
    if problem := why_untimely(answered.at, holds.now()):
        raise Refused(problem)
    answer_hold(holds, answered.hold, answered.question, answered.answer, answered.by, answered.via, at=answered.at)
