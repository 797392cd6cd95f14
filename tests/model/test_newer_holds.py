"""During a rolling upgrade, an older replica reads the Holds that a newer one has written."""

from datetime import timedelta

import pytest

from helmhold.adapters.bus.cloudevent import decode_event, encode_event
from helmhold.adapters.hold_objects import hold_object
from helmhold.gate.verdict import Attempt, verdict
from helmhold.holds.answers import available_answers, objection
from helmhold.holds.approvals import wants_pause
from helmhold.model.decision import Answer
from helmhold.model.errors import BadInput
from helmhold.model.events import Event, HoldReport
from helmhold.model.hold import Hold, Refusal
from helmhold.model.names import REFUSING
from helmhold.model.patches import merged
from helmhold.model.policy import Protection
from helmhold.remediate import steps
from helmhold.remediate.next_step import next_step
from helmhold.remediate.outcomes import HoldFacts
from tests.support.builders import NOW, case, hold
from tests.support.table import situations

NEWER = {
    "a rule": ({"spec": {"rule": "quota-exceeded"}}, "spec.rule"),
    "an operation": ({"spec": {"operation": "freeze"}}, "spec.operation"),
    "an answer": ({"spec": {"decision": {"answer": "postpone"}}}, "spec.decision.answer"),
    "a field of another type": ({"spec": {"stakes": {"otherObjects": ["a"]}}}, "spec.stakes.otherObjects"),
    "a state": ({"status": {"state": "postponed"}}, "status.state"),
    "an outcome": (
        {"status": {"outcome": {"state": "moved", "at": NOW.isoformat(), "reason": ""}}},
        "status.outcome.state",
    ),
}


def stored(change):
    approved = hold(last_refusal=Refusal(at=NOW, by="deployer", record="record-1"))
    known = hold_object("db-1", approved.spec, {}) | {"status": {"pause": "paused"}}
    return merged(merged(known, {"metadata": {"creationTimestamp": NOW.isoformat()}}), change)


@situations(("change", "field"), NEWER)
def test_it_still_refuses_and_keeps_its_pause_and_is_left_alone(change, field):
    newer = Hold.of(stored(change))
    assert newer.unrecognised[0] == field
    assert newer.refuses(NOW)
    assert newer.is_open(NOW)
    assert verdict(Attempt(case(), Protection()), [newer], NOW).action == "hold"
    assert wants_pause(newer, [], NOW)
    assert next_step(newer, HoldFacts(), NOW) is None
    assert "a newer helmhold" in objection(newer, Answer.APPROVE, False, NOW)
    assert decode_event(encode_event(Event("prod", HoldReport(hold=newer)))).payload.hold == newer


def test_an_added_field_changes_nothing_and_survives_a_write_of_the_status():
    newer = Hold.of(stored({"spec": {"urgency": "high"}, "status": {"pagedAt": "noon"}}))
    assert newer.approves(NOW)
    assert newer.status.model_copy(update={"blocked": "x"}).to_json()["pagedAt"] == "noon"


def test_what_is_no_hold_at_all_is_named():
    with pytest.raises(BadInput, match="Hold db-1 is malformed"):
        Hold.of(stored({"spec": None}))


def test_what_is_unknown_in_an_earlier_round_does_not_block_the_next():
    reopened = Hold.of(stored({"spec": {"round": 2, "decision": {"answer": "postpone"}}, "status": {"state": "moved"}}))
    assert Answer.REJECT in available_answers(reopened, NOW)


def test_its_refusal_ends_when_any_other_would():
    newer = Hold.of(stored({"spec": {"rule": "new"}, "metadata": {"labels": {REFUSING: "true"}}}))
    assert next_step(newer, HoldFacts(), NOW + timedelta(hours=1)) == steps.EndRefusal()
