"""Which deletes may be written into their Hold a moment after they are refused."""

from helmhold.model.bursts import LONG_BURST, long_burst_to_join
from helmhold.model.case import Rule
from helmhold.model.decision import Answer
from helmhold.model.hold import JoinedDelete
from helmhold.model.keys import CLAIM
from tests.support import builders
from tests.support.builders import NOW
from tests.support.table import situations


def delete(number, rule=Rule.DATA_DELETED):
    return builders.deletion(rule, CLAIM, f"data-{number}", uid=f"claim-{number}")


def burst(size, answer=None):
    others = (delete(number).deleted for number in range(1, size + 1))
    joined = {each.uid: JoinedDelete(at=NOW, rule=Rule.DATA_DELETED, deleted=each) for each in others}
    return builders.hold(delete(0), answer, joined=joined)


@situations(
    ("case", "holds", "joins"),
    {
        "one more in a long burst": (delete(99), [burst(LONG_BURST)], True),
        "a short burst": (delete(99), [burst(LONG_BURST - 1)], False),
        "a repeat of one that has joined": (delete(1), [burst(LONG_BURST)], False),
        "one that has a Hold of its own": (delete(99), [burst(LONG_BURST), builders.hold(delete(99), None)], False),
        "a Hold that has been answered": (delete(99), [burst(LONG_BURST, Answer.REJECT)], False),
        "a manager, which waits to be paused": (delete(99, Rule.MANAGER_DELETED), [burst(LONG_BURST)], False),
    },
)
def test_only_new_deletes_of_data_join_a_long_burst_later(case, holds, joins):
    assert (long_burst_to_join(case, holds, NOW) is not None) is joins
