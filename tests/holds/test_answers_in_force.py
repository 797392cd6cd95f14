"""When a yes counts, and for how long."""

from datetime import timedelta

from helmhold.holds.answering import why_untimely
from helmhold.model.decision import Answer, Decision
from helmhold.model.hold_status import NO_ANSWER, HoldStatus, Pause, State
from helmhold.remediate import steps
from helmhold.remediate.next_step import next_step
from helmhold.remediate.outcomes import HoldFacts
from tests.support import builders
from tests.support.builders import NOW
from tests.support.table import situations

YES = Decision(answer=Answer.APPROVE, by="on-call", at=NOW)
LOST = {"snapshot": None, "snapshot_error": "out of reach"}


def answered(status, **changes):
    status = HoldStatus(**{"snapshot": "abc", "pause": Pause.NOT_NEEDED, "verified_for": NO_ANSWER} | status)
    hold = builders.hold(status=status)
    return hold.model_copy(update={"spec": hold.spec.model_copy(update={"decision": YES.model_copy(update=changes)})})


@situations(
    ("hold", "state"),
    {
        "nobody has looked since the yes": (answered({}), State.SECURING),
        "nor since a hand-over": (answered({}, answer=Answer.HAND_OVER), State.SECURING),
        "verified since": (answered({"verified_for": YES.id}), State.APPROVED),
        "verified for an earlier yes": (answered({"verified_for": YES.id}, by="another"), State.SECURING),
        "the store is lost": (answered(LOST), State.WAITING),
        "that, overridden": (answered(LOST, without_snapshot=True), State.APPROVED),
        "the policy's own yes": (answered({}, via="policy"), State.APPROVED),
        "approved under version 0.1": (answered({"verified_for": None}), State.APPROVED),
        "a no": (answered({}, answer=Answer.REJECT), State.REJECTED),
    },
)
def test_a_yes_waits_for_its_snapshot(hold, state):
    assert hold.state(NOW) == state
    assert (hold.approves(NOW) or hold.hands_over(NOW)) == (state == State.APPROVED)


def test_the_look_at_the_store_comes_first():
    assert isinstance(next_step(answered({}), HoldFacts(), NOW), steps.RefreshSnapshot)


def test_a_yes_from_the_future_runs_from_when_it_was_first_seen():
    future = {"at": NOW + timedelta(days=2), "without_snapshot": True}
    noted = next_step(answered({}, **future), HoldFacts(), NOW).fields
    assert answered(noted, **future).approved_until == NOW + timedelta(hours=1)
    allowance = future | {"until": future["at"] + timedelta(seconds=10)}
    assert answered(noted, **allowance).approved_until == NOW + timedelta(seconds=10)


@situations(
    ("minutes", "is_taken"),
    {"long delayed": (-16, False), "delayed": (-14, True), "a little fast": (14, True), "far too fast": (16, False)},
)
def test_the_time_of_a_relayed_answer(minutes, is_taken):
    assert (why_untimely(NOW + timedelta(minutes=minutes), NOW) is None) == is_taken


def test_a_waiting_hold_of_version_0_1_comes_to_wait_for_the_store_too():
    release = builders.release(remote="edge")
    old = builders.hold(builders.case(release=release), answer=None, status=HoldStatus(snapshot="abc"))
    step = next_step(old, HoldFacts(), NOW, frozenset({steps.Inspect, steps.Refer}))
    assert step == steps.SetStatus({"verified_for": NO_ANSWER})
