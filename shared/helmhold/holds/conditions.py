"""A Hold's state as Kubernetes conditions, for `kubectl wait`."""

import re
from datetime import datetime

from helmhold.model.decision import Answer
from helmhold.model.hold import Hold
from helmhold.model.hold_status import Condition, State


def conditions_of(hold: Hold, now: datetime) -> tuple[Condition, ...]:
    state = hold.state(now)
    facts = {
        "Secured": state != State.SECURING and (bool(hold.status.snapshot) or not hold.needs_snapshot),
        "Answered": hold.answer is not None,
        "Approved": hold.answer == Answer.APPROVE and state in (State.APPROVED, State.DONE),
        "Settled": state not in (State.SECURING, State.WAITING, State.APPROVED, State.MIGRATING),
    }
    since = {(each.type, each.status): each.last_transition_time for each in hold.stored_status.conditions}
    return tuple(
        Condition(
            type=name,
            status=str(holds),
            reason=state.title().replace("-", ""),
            last_transition_time=since.get((name, str(holds)), now.replace(microsecond=0)),
            observed_generation=hold.generation,
        )
        for name, holds in facts.items()
    )


def trouble_to_report(shown: str | None, error: str) -> str:
    """Errors name ports and times that differ from try to try, and each new text would wake remediate again."""
    return shown if shown and re.sub(r"\d+", "", shown) == re.sub(r"\d+", "", error) else error
