"""The Hold of an undo that the running helmhold was asked for."""

import json
from datetime import timedelta

from helmhold.alerts.updates import hold_update
from helmhold.holds.answers import available_answers, objection
from helmhold.holds.approvals import is_replaced_with_consent
from helmhold.holds.undoing import (
    CLICKED,
    hold_to_share,
    undo_case,
    undo_ending,
    why_a_click_is_no_yes,
    why_no_question,
)
from helmhold.model.decision import Answer
from helmhold.model.hold_status import Outcome, Pause, State
from helmhold.model.keys import CLAIM, SECRET, ObjectKey
from helmhold.model.undoing import Displaced, ShownPlan, Undoing, UndoPart, UndoRequest
from helmhold.undo.losses import removed_something
from helmhold.writing.goals import BoundTo, Goal, HasValues, Ready
from helmhold.writing.plan import Plan, beyond
from helmhold.writing.shown import as_shown, promised
from helmhold.writing.steps import setting_values
from tests.support import builders
from tests.support.builders import NOW
from tests.support.quorums import only
from tests.support.table import situations

REQUEST = UndoRequest(name="db", namespace="shop")
DATA, PASSWORD = ObjectKey.at(CLAIM, "data", "shop"), ObjectKey.at(SECRET, "password", "shop")
PLAN = ShownPlan(loss="1", heading="Back", source="", has_work=True, displaced=(Displaced(key=DATA, uid="newer"),))
LATER = timedelta(hours=2)


def undoing(has_begun=False, shortfalls=None, problem=None, **plan):
    part = UndoPart(plan=PLAN.model_copy(update=plan), shortfalls=shortfalls)
    return Undoing(cluster="prod", parts=(part,), has_begun=has_begun, problem=problem)


def asked(progress, answer=None, occasion="1", **status):
    status |= {"undo": progress, "pause": Pause.NOT_NEEDED, "opened_at": NOW}
    return builders.hold(undo_case("prod", REQUEST, "dana", occasion), answer=answer, status=status)


@situations(
    ("hold", "after", "state"),
    {
        "it has no plan yet": (asked(None), timedelta(), None),
        "a yes came before the plan": (asked(None, Answer.APPROVE), timedelta(), State.WITHDRAWN),
        "it waits for a yes": (asked(undoing()), timedelta(minutes=9), None),
        "nobody answered": (asked(undoing()), LATER, State.WITHDRAWN),
        "it was rejected": (asked(undoing(), Answer.REJECT), timedelta(), State.WITHDRAWN),
        "the yes ran out before it began": (asked(undoing(), Answer.APPROVE), LATER, State.EXPIRED),
        "the yes ran out after it began": (asked(undoing(True), Answer.APPROVE), LATER, None),
        "it was rejected on the way": (asked(undoing(True), Answer.REJECT), timedelta(), State.FAILED),
        "the check passed": (asked(undoing(True, ()), Answer.APPROVE), LATER, State.DONE),
        "the check failed": (asked(undoing(True, ("It is missing.",)), Answer.APPROVE), LATER, State.FAILED),
        "a volume was wiped": (asked(undoing(True, (), lost={"a": "Wiped."}), Answer.APPROVE), LATER, State.FAILED),
    },
)
def test_when_it_ends(hold, after, state):
    assert (undo_ending(hold, NOW + after) or [None])[0] == state


@situations(
    ("flags", "progress", "asks"),
    {
        "there is work": ({}, undoing(), True),
        "a dry run": ({"dry_run": True}, undoing(), False),
        "nothing to do": ({}, undoing(has_work=False), False),
        "no plan": ({}, undoing(problem="no snapshot"), False),
        "something is in the way": ({}, undoing(conflicts=("it exists",)), False),
        "and may be replaced": ({"replace": True}, undoing(conflicts=("it exists",)), True),
    },
)
def test_which_plans_can_get_a_yes(flags, progress, asks):
    assert (why_no_question(REQUEST.model_copy(update=flags), progress) is None) == asks


@situations(
    ("progress", "is_a_yes"),
    {
        "it only brings back": (undoing(displaced=()), True),
        "a part is lost": (undoing(displaced=(), lost={"a": "Wiped."}), False),
        "it overwrites an upgrade's password": (undoing(displaced=(Displaced(key=PASSWORD, uid="1"),)), False),
    },
)
def test_which_plans_a_click_says_yes_to(progress, is_a_yes):
    assert (why_a_click_is_no_yes(progress) is None) == is_a_yes


@situations(
    ("hold", "uid", "quorums", "admitted"),
    {
        "it was shown": (asked(undoing(True), Answer.APPROVE), "newer", (), True),
        "it only has that name": (asked(undoing(True), Answer.APPROVE), "newest", (), False),
        "the undo has not begun": (asked(undoing(), Answer.APPROVE), "newer", (), False),
        "it was called off": (asked(undoing(True), Answer.REJECT), "newer", (), False),
        "its approvers were not asked": (asked(undoing(True), Answer.APPROVE), "newer", (only("bob"),), False),
    },
)
def test_which_deletes_the_gate_admits(hold, uid, quorums, admitted):
    assert is_replaced_with_consent(hold, {"metadata": {"uid": uid}}, quorums, NOW + LATER) == admitted


@situations(
    ("hold", "is_announced"),
    {
        "its plan is on a terminal": (asked(undoing()), False),
        "and was declined there": (asked(undoing(), Answer.REJECT), False),
        "it came from a button": (asked(undoing(), occasion=f"{CLICKED}1"), True),
        "it is approved": (asked(undoing(), Answer.APPROVE), True),
    },
)
def test_which_are_announced(hold, is_announced):
    assert (hold_update("prod", hold, NOW) is not None) == is_announced


def test_a_yes_needs_a_plan_and_one_under_way_can_only_be_rejected_or_watched():
    assert "no plan" in objection(asked(None), Answer.APPROVE, False, NOW)
    running = asked(undoing(True), Answer.APPROVE)
    assert (running.state(NOW + LATER), available_answers(running, NOW + LATER)) == (State.APPROVED, [Answer.REJECT])
    assert hold_to_share(REQUEST, [asked(undoing()), running], NOW) is running
    assert hold_to_share(REQUEST.model_copy(update={"replace": True}), [running], NOW) is None


def test_a_finished_undo_is_no_removal():
    hold = asked(undoing(True, ()), Answer.APPROVE, outcome=Outcome(state=State.DONE, at=NOW, reason="it is back"))
    assert not removed_something(hold)
    assert not hold_update("prod", hold, NOW).question.can_be_undone


def test_a_stored_plan_has_no_values_and_still_binds_the_yes():
    def secret(uid):
        metadata = {"name": "password", "namespace": "shop", "uid": uid}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"password": "bmV3ZXI="}}

    old = {"password": "b2xkZXI="}
    plan = Plan(setting_values(secret("1"), old), [BoundTo(DATA, "pv-1"), HasValues(PASSWORD, old), Ready(DATA)])
    text = json.dumps(as_shown(plan, PLAN).to_json())
    assert "bmV3ZXI=" not in text
    assert "b2xkZXI=" not in text
    shown = ShownPlan.model_validate_json(text)
    assert promised(shown) == [BoundTo(DATA, "pv-1"), Goal(PASSWORD), Ready(DATA)]
    assert beyond(Plan(may_displace=shown.displaced), plan) == []
    assert beyond(Plan(may_displace=shown.displaced), Plan(setting_values(secret("2"), old)))
