"""What time alone brings: reminders, silence, pruning. And the pager and console, which hear of them too."""

import json
from datetime import timedelta

import pytest

from helmhold.alerts.updates import reminders_due
from helmhold.model.decision import Answer
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Event, Tick
from tests.alerts.slack.desk import answered, ended, fleet, waiting
from tests.support.rig import invoke


def test_an_unanswered_storm_gets_one_reminder_at_a_time_until_it_is_answered(desk, slack):
    holds, counts = fleet(8), []
    desk.report(*holds)
    desk.notifier.sweep()
    for minutes in (29, 2, 30, 30):
        desk.wait(minutes=minutes)
        desk.report(*holds)
        desk.notifier.sweep()
        counts.append(len(slack.messages) - 1)
    assert counts == [0, 1, 1, 2]
    alert, reminder, _ = slack.messages
    assert reminder.thread == alert.ts
    assert reminder.text.startswith("8 clusters shop/db: storage-namespace-changed is still unanswered after 31m")

    desk.report(*(rejected := [answered(hold, Answer.REJECT) for hold in holds]))
    desk.notifier.sweep()
    desk.wait(days=1)
    desk.report(*rejected, *holds)
    desk.notifier.sweep()
    assert len(slack.messages) == 3


@pytest.mark.parametrize(("hours", "count", "next_at"), [(0, 0, 1), (1, 1, 3), (7, 3, 15), (31, 5, 55), (80, 7, 103)])
def test_the_gap_between_reminders_doubles_up_to_a_day(hours, count, next_at):
    assert reminders_due(timedelta(hours=hours), timedelta(hours=1)) == (count, timedelta(hours=next_at))


def test_zero_turns_reminders_and_silence_off(desk, slack):
    desk.configure(HELMHOLD_REMIND_AFTER="0s", HELMHOLD_SILENT_AFTER="0s")
    desk.report(hold := waiting())
    desk.tick("prod")
    desk.wait(days=2)
    desk.report(hold)
    desk.notifier.sweep()
    assert slack.calls == {"chat.postMessage": 1}


def test_a_silent_cluster_is_announced_once_and_the_message_says_when_it_is_back(desk, slack):
    desk.tick("edge", "prod")
    late = Event("edge", Tick(at=desk.now))
    for _ in range(15):
        desk.wait(minutes=1)
        desk.tick("prod")
        desk.notifier.handle(late)
    desk.another_process().sweep()
    (message,) = slack.messages
    assert message.text.startswith("edge: cluster-silent\nNo heartbeat")
    assert "helmhold retire edge" in message.text
    desk.tick("edge")
    desk.notifier.sweep()
    assert slack.find("The heartbeat is back") == slack.messages
    assert len([path for path in desk.stored() if "heard" in path.parts]) == 2


def test_a_whole_fleet_gone_silent_is_one_message(desk, slack):
    desk.tick(*(f"edge-{number}" for number in range(50)))
    desk.wait(minutes=11)
    desk.notifier.sweep()
    assert slack.find("50 clusters: cluster-silent", "edge-49") == slack.messages != []


def test_a_retired_cluster_is_not_missed(desk, slack):
    desk.wait(minutes=-11)
    desk.tick("gone", "going")
    assert invoke("retire", "going", "--store", desk.store).exit_code == 0
    desk.wait(minutes=11)
    desk.notifier.sweep()
    assert slack.find("gone: cluster-silent")
    result = invoke("retire", "gone", "--store", desk.store, "-o", "json")
    assert json.loads(result.stdout) == {"cluster": "gone", "retired": True}
    desk.wait(days=1)
    desk.notifier.sweep()
    assert slack.find("Retired") == slack.messages

    mistyped = invoke("retire", "gnoe", "--store", desk.store)
    assert mistyped.exit_code == 2
    assert "no heartbeat from a cluster named gnoe" in mistyped.output


def test_old_state_is_pruned(desk, slack):
    desk.configure(HELMHOLD_WEBHOOK_URL=slack.webhook_url)
    desk.tick("prod")
    desk.report(hold := waiting(), ended(hold))
    desk.wait(seconds=-1)
    invoke("retire", "prod", "--store", desk.store)
    desk.notifier.sweep()
    assert desk.stored()
    desk.wait(days=46)
    desk.notifier.sweep()
    assert desk.stored() == []


def test_the_pager_hears_each_state_once_and_in_order(desk, slack):
    desk.configure(HELMHOLD_WEBHOOK_URL=slack.webhook_url)
    desk.report(hold := waiting(), hold)
    desk.wait(minutes=31)
    desk.report(hold, hold, answered(hold, Answer.REJECT), hold)
    said = [(page["data"]["status"], page["data"]["page"], page["data"]["reminder"]) for page in slack.pages]
    assert said == [("waiting", True, 0), ("waiting", True, 1), ("rejected", False, 0)]
    first = slack.pages[0]
    assert (first["specversion"], first["type"], first["subject"]) == ("1.0", "dev.helmhold.alert.v1", "prod shop/db")
    assert f"helmhold reject {hold.id} --context prod" in first["data"]["commands"]
    assert len({page["data"]["key"] for page in slack.pages}) == 1
    assert len({page["id"] for page in slack.pages}) == 3


@pytest.mark.parametrize(("status", "hopeless"), [(503, False), (429, False), (404, True)])
def test_a_failing_pager_keeps_nothing_from_slack(desk, slack, caplog, status, hopeless):
    desk.configure(HELMHOLD_WEBHOOK_URL=slack.webhook_url)
    slack.webhook_status = status
    with pytest.raises(HelmholdError) as raised:
        desk.report(hold := waiting())
    assert isinstance(raised.value, BadInput) == hopeless
    assert "routing-key" not in caplog.text + str(raised.value)
    slack.webhook_status = 200
    desk.report(hold)
    assert (len(slack.messages), len(slack.pages)) == (1, 1)


def test_without_a_token_the_console_gets_each_alert_once(desk, slack, capsys):
    desk.configure(HELMHOLD_SLACK_BOT_TOKEN="")
    desk.tick("prod")
    desk.report(hold := waiting(), hold, answered(hold, Answer.REJECT), hold)
    desk.wait(hours=1)
    desk.notifier.sweep()
    assert [line for line in capsys.readouterr().out.splitlines() if line.startswith("==")] == [
        "== prod shop/db: uninstall (waiting)",
        "== prod shop/db: uninstall (rejected)",
        "== prod: cluster-silent (silent)",
    ]
    assert slack.calls == {}


def test_a_loss_long_after_its_alert_gets_a_message_of_its_own(desk, slack):
    desk.report(hold := waiting())
    desk.wait(hours=5)
    desk.report(ended(hold, at=desk.now, unapproved=True))
    assert ["without approval" in message.text for message in slack.messages if not message.thread] == [True, True]
