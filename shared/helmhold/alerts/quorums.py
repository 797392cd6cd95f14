"""What an alert says about who may say yes, and who has."""

from datetime import datetime

from helmhold.holds.agreements import lapses_at, may_be_one_person, pending_agreements, still_needed, who_may
from helmhold.holds.answers import available_answers
from helmhold.model.decision import Answer, Decision
from helmhold.model.hold import Hold
from helmhold.model.text import listed

AGREED, TAKES = "Agreed", "Needs"


def quorum_facts(hold: Hold, now: datetime) -> list[tuple[str, str]]:
    if not (quorums := hold.spec.quorums):
        return []
    facts = [(AGREED, _names(hold.yeses))] if len(hold.yeses) > 1 else []
    facts += [(AGREED, line) for answer in Answer if (line := agreed_line(hold, answer, now))]
    if any(hold.spec.quorums_for(answer) for answer in available_answers(hold, now)):
        facts.append((TAKES, f"{who_may(quorums)}. One person can reject."))
    return facts


def agreed_line(hold: Hold, answer: Answer, now: datetime) -> str:
    if not (agreed := pending_agreements(hold, now, answer)):
        return ""
    until = min(lapses_at(hold, each) for each in agreed)
    ends = [each.until for each in agreed if each.until]
    span = f" until {min(ends):%Y-%m-%d %H:%M} UTC" if ends else ""
    line = f"{_names(agreed)}. {still_needed(hold, answer, now)} more must {answer}{span}"
    line += f", and do so by {until:%Y-%m-%d %H:%M} UTC."
    if may_be_one_person(hold, answer, now):
        line += " A Slack id and a Kubernetes user may be one person unless the policy's `people` has one of them."
    return line


def _names(yeses: list[Decision]) -> str:
    return listed([f"{yes.by} ({yes.reason})" if yes.reason else yes.by for yes in yeses], 10)
