"""Who may say yes, and how many must, with no cluster."""

from datetime import timedelta

import pytest

from helmhold.alerts.alert import hold_alert
from helmhold.alerts.auditing import audit_entries
from helmhold.gate.verdict import Attempt, verdict
from helmhold.holds.agreements import pending_agreements, tally, why_not_counted
from helmhold.holds.answers import available_answers
from helmhold.model.bursts import hold_to_join
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Answer, Decision
from helmhold.model.errors import BadInput
from helmhold.model.events import Event, HoldReport
from helmhold.model.keys import CLAIM
from helmhold.model.policy import Protection, parse_policy
from helmhold.model.quorum import Quorum, are_met
from tests.support.builders import NOW, case, deletion, hold, release
from tests.support.quorums import COUNTS, PEOPLE, TWO, yes
from tests.support.table import situations

MINUTE = timedelta(minutes=1)
POLICY = parse_policy(
    b"""
people: {dana: U0DANA}
rules:
  - {labels: {tier: gold}, approvals: 2}
  - {namespaces: [qa], protect: undo, approvers: [dba]}
  - {namespaces: [watched], mode: observe, approvals: 2}
  - {namespaces: [shop], clusters: [prod], approvers: [dba, dana], approvals: 2}
""",
    "policy.yaml",
)


def waiting(*quorums, of=None, **fields):
    return hold((of or case()).model_copy(update={"quorums": quorums or (TWO,)}), answer=None, **fields)


def after(held, *answers):
    """The Hold once it has taken these answers, as `answer_hold` stores them."""
    for given in answers:
        assert why_not_counted(held, given, given.at) is None
        result = tally(held, given, given.at)
        changes = {"agreements": result.agreements, "decision": result.decision or held.spec.decision}
        held = held.model_copy(update={"spec": held.spec.model_copy(update=changes)})
    return held


@situations(("quorums", "yeses", "is_enough"), COUNTS)
def test_counting(quorums, yeses, is_enough):
    assert are_met(quorums, yeses) is is_enough


def test_the_first_yes_approves_nothing_and_leaves_the_buttons_working():
    first = after(waiting(), yes("dana"))
    assert (first.approves(NOW), first.question) == (False, waiting().question)
    assert [each.by for each in after(first, yes("bob")).yeses] == ["dana", "bob"]
    assert after(first, yes("bob")).approves(NOW)


@situations(
    ("second", "reason"),
    {
        "the same user": (yes("dana"), "already agreed"),
        "the same person in Slack": (yes("dana.k (U0DANA)", "slack"), "already agreed"),
        "the same person under another user name": (yes("oidc:dana"), "already agreed"),
        "somebody who is no approver": (yes("mallory"), "may not approve"),
    },
)
def test_a_yes_that_cannot_count_is_declined_with_the_reason(second, reason):
    first = after(waiting(Quorum(approvers=("dana", "bob"), approvals=2, people=PEOPLE)), yes("dana"))
    assert reason in why_not_counted(first, second, NOW)


@pytest.mark.parametrize("answer", [Answer.REJECT, Answer.RESUME, Answer.HAND_OVER])
def test_anyone_alone_can_give_an_answer_that_keeps_the_data(answer):
    assert after(waiting(Quorum(approvers=("dana",), approvals=2)), yes("mallory", answer=answer)).answer == answer


def test_resuming_is_a_yes_where_the_release_is_in_another_cluster():
    remote = waiting(of=case(release=release(remote="edge")))
    assert after(remote, yes("dana", answer=Answer.RESUME)).answer is None


def test_a_rejection_voids_the_yeses_before_it_each_time():
    held = waiting()
    for minute in (0, 2):
        held = after(held, yes("dana", at=NOW + minute * MINUTE))
        assert Answer.REJECT in available_answers(held, NOW + minute * MINUTE)
        # As kubectl writes it, which leaves the agreements in place.
        rejection = yes("mallory", answer=Answer.REJECT, at=NOW + (minute + 1) * MINUTE)
        held = held.model_copy(update={"spec": held.spec.model_copy(update={"decision": rejection})})
        assert pending_agreements(held, rejection.at) == []
    later = NOW + 5 * MINUTE
    assert not after(held, yes("bob", at=later)).approves(later)
    assert after(held, yes("bob", at=later), yes("dana", at=later)).approves(later)


@situations(
    "second",
    {
        "it comes after the first has lapsed": yes("bob", at=NOW + 61 * MINUTE),
        "it is another answer": yes("bob", answer=Answer.MIGRATE),
    },
)
def test_a_second_yes_completes_nothing(second):
    assert after(waiting(), yes("dana"), second).decision is None


def test_a_yes_of_an_earlier_round_does_not_count():
    reopened = waiting(round=2, agreements=(yes("dana"),))
    assert after(reopened, yes("bob", round=2)).decision is None


def test_an_allowance_lasts_as_long_as_the_shortest_that_anyone_asked_for():
    both = after(waiting(), yes("dana", until=NOW + 30 * MINUTE), yes("bob", until=NOW + 600 * MINUTE))
    assert both.approved_until == NOW + 30 * MINUTE


@situations(
    ("first", "last", "minutes"),
    {
        "it names a later end": (NOW + 30 * MINUTE, NOW + 600 * MINUTE, 30),
        "it names no end": (NOW + 30 * MINUTE, None, 30),
        "it alone names an end": (None, NOW + 600 * MINUTE, 60),
        "both name a long one": (NOW + 600 * MINUTE, NOW + 600 * MINUTE, 600),
    },
)
def test_a_last_yes_from_kubectl_cannot_stretch_the_first(first, last, minutes):
    held = waiting(agreements=(yes("dana", until=first),))
    edited = held.spec.model_copy(update={"decision": yes("bob", "kubectl", until=last)})
    assert held.model_copy(update={"spec": edited}).approved_until == NOW + minutes * MINUTE


def test_no_delete_joins_a_hold_after_the_first_yes_or_with_other_approvers():
    first, more = (deletion(Rule.DATA_DELETED, CLAIM, name, name, quorums=(TWO,)) for name in ("a", "b"))
    assert hold_to_join(more, [waiting(of=first)], NOW)
    assert not hold_to_join(more, [after(waiting(of=first), yes("dana"))], NOW)
    assert not hold_to_join(more, [waiting(Quorum(approvers=("dana",)), of=first)], NOW)


@pytest.mark.parametrize("approved", [case(), case(operation=Operation.PLANNED, rule=Rule.PLANNED_WORK)])
def test_the_gate_goes_by_the_policy_and_not_by_what_a_hold_says_it_takes(approved):
    attempt = Attempt(case(), Protection(quorums=(TWO,)))
    assert verdict(attempt, [hold(approved)], NOW).action == "hold"
    assert verdict(attempt, [hold(approved, agreements=(yes("dana"),))], NOW).action == "admit"


def test_an_approved_purge_approves_nothing_else():
    purge = case(operation=Operation.PURGE, rule=Rule.PURGE, release=None)
    again = deletion(Rule.DATA_DELETED, CLAIM, "data", release=None)
    assert verdict(Attempt(again, Protection()), [hold(purge)], NOW).action == "hold"


def test_a_hold_stops_approving_itself_once_its_rule_asks_for_people():
    automatic = case(automatic=True)
    assert waiting(Quorum(approvals=2, automatic=True), of=automatic).asks_nobody
    assert not waiting(of=automatic).asks_nobody


def test_the_alert_and_the_audit_log_say_who_has_agreed_and_who_may():
    first = after(waiting(Quorum(approvers=("dana", "dba"), approvals=2)), yes("dana", reason="ticket 7"))
    facts = dict(hold_alert(first, NOW).facts)
    assert facts["Agreed"] == "dana (ticket 7). 1 more must approve, and do so by 2026-03-01 13:00 UTC."
    assert facts["Needs"] == "2 different people from dana, dba. One person can reject."
    both = after(first, yes("bob", groups=("dba",)))
    assert dict(hold_alert(both, NOW).facts)["Agreed"] == "dana (ticket 7), bob"
    entries = audit_entries(Event("prod", HoldReport(hold=both)))
    assert [(each.action, each.by) for each in entries] == [("agreement", "dana"), ("decision", "bob")]


def test_the_alert_says_why_two_yeses_are_not_two_people():
    unlinked = after(waiting(), yes("bob"), yes("bobby (U0BOB)", "slack"))
    assert "may be one person" in dict(hold_alert(unlinked, NOW).facts)["Agreed"]


def test_a_decision_without_the_new_fields_is_stored_as_it_always_was():
    assert set(Decision(answer="approve", by="a", at=NOW).to_json()) == {
        *("answer", "by", "at", "via", "reason", "round", "withoutSnapshot")
    }


@pytest.mark.parametrize(("label", "protect"), [("never", "default"), ("undo", "default"), ("always", "always")])
def test_a_label_cannot_do_without_the_approvers(label, protect):
    found = POLICY.protections("prod", "shop", [{"helmhold.dev/protect": label}])[0]
    assert (found.protect, [each.approvals for each in found.quorums]) == (protect, [2])


def test_a_rule_that_was_chosen_by_a_label_is_found_again_without_the_release():
    stored = POLICY.protections("prod", "any", [{"tier": "gold", "team": "shop"}])[0].quorums
    edited = parse_policy(b"rules: [{labels: {tier: gold}, approvals: 3}]", "policy.yaml")
    assert [each.quorums[0].approvals for each in edited.looked_up_again("prod", stored)] == [3]
    assert parse_policy(b"", "policy.yaml").looked_up_again("prod", stored) == []


def test_only_an_enforced_rule_of_this_cluster_has_a_quorum():
    assert (
        POLICY.protections("prod", "watched", [])[0].quorums == POLICY.protections("dev", "shop", [])[0].quorums == ()
    )
    assert [each.automatic for each in POLICY.protections("prod", "qa", [])[0].quorums] == [True]
    elsewhere = parse_policy(b"rules: [{clusters: [prod], approvals: 2}, {approvals: 1}]", "policy.yaml")
    assert (elsewhere.has_quorums("prod"), elsewhere.has_quorums("dev")) == (True, False)


@situations(
    ("text", "message"),
    {
        "no approvers": ("rules: [{approvers: []}]", "name at least one"),
        "all of them commented out": ("rules:\n- approvers:\n  # - dana", "name at least one"),
        "one name and no list": ("rules: [{approvers: dana}]", "a list"),
        "a blank name": ("rules: [{approvers: [' ']}]", "at least 1 character"),
        "no approvals": ("rules: [{approvals: 0}]", "greater than or equal to 1"),
        "a word for a number": ("rules: [{approvals: yes}]", "valid integer"),
        "too many": ("rules: [{approvals: 6}]", "less than or equal to 5"),
        "never protected": ("rules: [{protect: never, approvals: 2}]", "asks nobody"),
        "a Slack name for an id": ("people: {dana: '@dana'}", "Slack member id"),
        "one person named twice": (
            "{people: {dana: U0DANA}, rules: [{approvers: [dana, U0DANA], approvals: 2}]}",
            "fewer people",
        ),
    },
)
def test_a_policy_that_could_not_work_as_meant_is_refused(text, message):
    with pytest.raises(BadInput, match=message):
        parse_policy(text.encode(), "policy.yaml")
