"""What a person who was just interrupted reads."""

from datetime import timedelta

import pytest

from helmhold.alerts.alert import hold_alert
from helmhold.alerts.updates import observed_update
from helmhold.gate import replies
from helmhold.model.case import Rule
from helmhold.model.events import Passed
from helmhold.model.hold import Refusal
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.stakes import DataObject, Fate, Stakes
from helmhold.upgrades.wording import fix
from tests.support import builders


@pytest.mark.parametrize("is_mark", [False, True])
def test_a_refusal_offers_the_safe_ways_first_and_never_the_opt_out(is_mark):
    case = builders.case(fix="Put it back in Git.")
    reply = replies.refusal(case, None, is_mark)
    ways = (case.fix, *(f"helmhold {command} {case.hold_id} " for command in ("show", "reject", "approve")))
    for text in (reply.refusal, *([" ".join(reply.warnings)] if is_mark else [])):
        places = [text.index(way) for way in ways]
        assert places == sorted(places)
        assert "helmhold.dev/" not in text


@pytest.mark.parametrize("fate", Fate)
def test_no_fix_of_an_upgrade_leaves_a_claim_unguarded(fate):
    advice = fix(Stakes(data=(DataObject(key=ObjectKey.at(CLAIM, "data", "shop"), fate=fate),)))
    assert advice
    assert "resource-policy" not in advice


@pytest.mark.parametrize(("writer", "was_told"), [("helm", True), ("terraform-provider-helm_v3.1.2", False)])
def test_the_alert_says_so_if_the_requester_never_saw_the_refusal(writer, was_told):
    hold = builders.hold(answer=None, last_refusal=Refusal(at=builders.NOW, by="ci", record="uid", writer=writer))
    assert (hold.id in dict(hold_alert(hold, builders.NOW).facts).get("Tell them", "")) != was_told


def test_observe_mode_reports_a_burst_of_deletes_once_and_a_later_delete_again():
    def key(claim, later):
        passed = Passed(case=builders.deletion(Rule.DATA_DELETED, CLAIM, claim), reason="observe", would_hold=True)
        return observed_update("prod", passed, builders.NOW.replace(minute=0) + later).key

    assert key("a", timedelta()) == key("b", timedelta(seconds=5)) != key("c", timedelta(days=1))
