"""Slack or the store fails, and the alert still arrives."""

import pytest

from helmhold.adapters.store import Store
from helmhold.alerts.notify.locks import take_lock
from helmhold.model.decision import Answer
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.sandbox.processes import free_port
from tests.alerts.slack.desk import answered, ended, fleet, store_down, waiting
from tests.support.slack import BOT_TOKEN


def test_a_brief_429_or_500_is_retried_at_once(desk, slack):
    slack.fail(429, 500)
    desk.report(waiting())
    assert (len(slack.messages), slack.calls["chat.postMessage"]) == (1, 3)


def test_a_long_retry_after_is_honoured_without_sleeping(desk, slack):
    slack.fail(429, retry_after=30)
    for _ in range(3):
        with pytest.raises(HelmholdError, match="Slack"):
            desk.report(waiting())
        desk.wait(seconds=9)
    assert slack.calls == {"chat.postMessage": 1}
    desk.wait(seconds=4)
    desk.tick("prod")
    assert len(slack.messages) == 1


@pytest.mark.parametrize("faults", [(500, 500, 500), ("internal_error",), (404,)])
def test_an_outcome_that_slack_missed_is_shown_at_the_next_tick(desk, slack, faults):
    desk.report(hold := waiting())
    slack.fail(*faults)
    with pytest.raises(HelmholdError) as raised:
        desk.report(ended(answered(hold, Answer.APPROVE)))
    assert not isinstance(raised.value, BadInput)
    desk.notifier = desk.another_process()
    desk.tick("prod")
    assert slack.find("Done:") == slack.messages != []


def test_a_bad_token_is_hopeless_and_is_not_quoted(desk, slack, caplog):
    desk.configure(HELMHOLD_SLACK_BOT_TOKEN="xoxb-revoked")
    with pytest.raises(BadInput, match="invalid_auth") as raised:
        desk.report(waiting())
    assert "xoxb" not in caplog.text + str(raised.value)
    desk.configure(HELMHOLD_SLACK_BOT_TOKEN=f"{BOT_TOKEN}\n")
    desk.notifier.sweep()
    assert len(slack.messages) == 1


def test_slack_out_of_reach_is_a_passing_fault(desk, caplog):
    desk.configure(HELMHOLD_SLACK_API_URL=f"http://127.0.0.1:{free_port()}/api/")
    with pytest.raises(HelmholdError, match="cannot reach Slack") as raised:
        desk.report(waiting())
    assert not isinstance(raised.value, BadInput)
    assert BOT_TOKEN not in caplog.text


@pytest.mark.parametrize(("refusals", "has_stakes"), [(1, True), (2, False)])
def test_refused_blocks_lose_their_buttons_and_then_become_one_line(desk, slack, refusals, has_stakes):
    slack.fail(*["msg_blocks_too_long"] * refusals)
    desk.report(waiting())
    (message,) = slack.find("prod shop/db", "Nothing was deleted", "helmhold holds")
    assert (message.buttons, "At stake" in message.text) == ([], has_stakes)


def test_a_message_that_someone_deleted_is_posted_again_when_it_changes(desk, slack):
    desk.report(hold := waiting())
    slack.delete(slack.messages[0])
    desk.report(answered(hold, Answer.REJECT))
    assert slack.find("The release is kept")


def test_with_the_store_down_a_storm_is_still_one_message_and_stays_one(desk, slack):
    holds = fleet(20)
    with store_down(desk):
        desk.report(*holds, *holds)
        desk.wait(seconds=3)
        desk.tick("prod")
        assert slack.find("20 clusters")
    desk.report(*(answered(hold, Answer.REJECT) for hold in holds))
    desk.notifier.sweep()
    assert slack.find("Rejected (20)") == slack.messages


@pytest.mark.parametrize("is_answered_meanwhile", [False, True])
def test_an_outage_of_both_slack_and_the_store_ends_in_one_message(desk, slack, is_answered_meanwhile):
    slack.fail("service_unavailable")
    with store_down(desk), pytest.raises(HelmholdError, match="Slack"):
        desk.report(hold := waiting())
    desk.report(answered(hold, Answer.REJECT) if is_answered_meanwhile else hold)
    desk.tick("prod")
    assert len(slack.messages) == 1


def test_the_store_going_down_repeats_nothing(desk, slack):
    desk.configure(HELMHOLD_WEBHOOK_URL=slack.webhook_url)
    desk.report(hold := waiting())
    with store_down(desk):
        desk.report(hold)
    assert (slack.calls, len(slack.pages)) == ({"chat.postMessage": 1}, 1)


def test_damaged_state_blocks_no_alert(desk, slack):
    desk.report(hold := waiting())
    for path in desk.stored():
        path.write_text("{")
    desk.notifier = desk.another_process()
    desk.report(answered(hold, Answer.REJECT))
    assert slack.find("The release is kept")


def test_a_process_that_stalls_loses_its_lock_and_knows_it(desk):
    store = Store(str(desk.store))
    with take_lock(store, "group", lambda: desk.now) as stalled:
        with take_lock(store, "group", lambda: desk.now, eager=True) as too_soon:
            assert too_soon is None
        desk.wait(minutes=2)
        with take_lock(store, "group", lambda: desk.now) as successor:
            successor.check()
        with pytest.raises(HelmholdError, match="out of time"):
            stalled.check()
