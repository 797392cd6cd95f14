"""Which Holds one answer covers."""

from datetime import timedelta

import pytest

from helmhold.alerts.together import covered_holds, stands_already
from helmhold.model.base import utc_now
from helmhold.model.decision import Answer
from tests.alerts.slack.desk import answered, ended, pruned, retargeted, rewritten

APPROVE, REJECT, RESUME = Answer.APPROVE, Answer.REJECT, Answer.RESUME


def clusters_covered(holds, answer, same_cause):
    """The first Hold's id is given twice."""
    covered = covered_holds([(hold, utc_now()) for hold in holds], [holds[0].id] * 2, same_cause, answer)
    groups = (covered.named, covered.added, [hold for hold, _ in covered.spared])
    return tuple("".join(hold.spec.cluster for hold in group) for group in groups)


def opened(name, minutes_ago=0):
    hold = rewritten(pruned(name, cluster=name), {"opened_at": utc_now() - timedelta(minutes=minutes_ago)})
    return hold.model_copy(update={"id": name})


def moved(cluster, answer=None, hold_id=None):
    hold = retargeted(cluster).model_copy(update={"id": hold_id or cluster})
    return answered(hold, answer) if answer else hold


@pytest.mark.parametrize(
    ("holds", "answer", "same_cause", "named_added_spared"),
    [
        (lambda: [moved("a"), moved("b"), opened("c")], APPROVE, False, ("a", "", "")),
        (lambda: [moved("a"), moved("b"), opened("c"), ended(moved("d"))], APPROVE, True, ("a", "b", "")),
        # A yes does not replace a no in passing, by cause or by id.
        (lambda: [moved("a"), moved("b", REJECT)], APPROVE, True, ("a", "", "b")),
        (lambda: [moved("a"), moved("b", REJECT, "a"), moved("c", None, "a")], APPROVE, False, ("ac", "", "b")),
        (lambda: [moved("a"), moved("b", APPROVE)], REJECT, True, ("a", "b", "")),
        (lambda: [moved("a"), moved("b", APPROVE, "a")], REJECT, False, ("a", "b", "")),
        (lambda: [moved("a", REJECT), moved("b", REJECT), moved("c", APPROVE)], RESUME, True, ("a", "b", "c")),
        (lambda: [ended(moved("a")), moved("b")], APPROVE, True, ("a", "b", "")),
        # What the same controller pruned at another time is another change.
        (lambda: [opened("a"), opened("b", 8), opened("c", 16), opened("d", 40)], APPROVE, True, ("a", "bc", "d")),
        (lambda: [opened("a", 40), opened("b")], APPROVE, True, ("a", "", "b")),
    ],
)
def test_an_answer_covers_no_more_than_was_meant(holds, answer, same_cause, named_added_spared):
    assert clusters_covered(holds(), answer, same_cause) == named_added_spared


@pytest.mark.parametrize(("given", "stands"), [(None, False), (REJECT, False), (APPROVE, True)])
def test_a_hold_that_has_the_answer_does_not_stop_a_second_run(given, stands):
    assert stands_already(moved("a", given), APPROVE, utc_now()) == stands
