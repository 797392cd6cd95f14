import pytest

from helmhold.holds.answers import has_settled
from helmhold.model.decision import Answer
from helmhold.model.hold_status import Outcome, State
from tests.support.builders import NOW, hold

HANDED_OVER = Outcome(state=State.HANDED_OVER, at=NOW, reason="the manager is gone")


@pytest.mark.parametrize(
    ("answer", "written_state", "outcome", "settled"),
    [
        (Answer.APPROVE, State.WAITING, None, False),
        (Answer.APPROVE, State.APPROVED, None, True),
        (Answer.REJECT, State.REJECTED, None, True),
        (Answer.HAND_OVER, State.APPROVED, None, False),
        (Answer.HAND_OVER, State.APPROVED, HANDED_OVER, False),
        (Answer.HAND_OVER, State.HANDED_OVER, HANDED_OVER, True),
    ],
)
def test_an_answer_has_settled_only_once_remediate_has_written_its_state(answer, written_state, outcome, settled):
    answered = hold(answer=answer, status={"state": written_state, "outcome": outcome})
    assert has_settled(answered, NOW) is settled
