"""One Hold, one message, from the attempt to the outcome."""

import json
from datetime import timedelta

import pytest

from helmhold.model.case import ManagerNotes, Rule
from helmhold.model.decision import Answer
from helmhold.model.events import Event, HoldReport, Notice, Passed
from helmhold.model.hold import Refusal
from helmhold.model.hold_status import Pause
from tests.alerts.slack.desk import answered, ended, retargeted, rewritten, waiting
from tests.support import builders
from tests.support.slack import CHANNEL
from tests.support.slack_limits import objects_in
from tests.support.table import situations


def test_the_alert_reads_in_the_order_that_matters_at_night(desk, slack):
    desk.report(retargeted())
    (message,) = slack.messages
    parts = (
        "prod shop/db",
        "Nothing was deleted",
        "PersistentVolumeClaim shop/data",
        "kustomize-controller",
        "Fix: Set",
    )
    places = [message.text.index(part) for part in parts]
    assert places == sorted(places)
    assert places[0] == 0
    assert message.fallback.startswith("prod shop/db: storage-namespace-changed. Nothing was deleted")
    assert "Volume data is not backed up" in message.text


def test_the_use_of_an_intent_is_one_message_that_offers_no_yes(desk, slack):
    hold = answered(waiting(), Answer.APPROVE, via="intent")
    hold = rewritten(hold, decision=hold.spec.decision.model_copy(update={"reason": "Intent shop/retire: Replaced"}))
    desk.report(hold)
    desk.wait(minutes=1)
    desk.report(ended(hold))
    (message,) = slack.messages
    assert "Intent shop/retire: Replaced" in message.text
    assert "Uninstall the release" not in json.dumps(message.blocks)


@situations(
    ("hold", "labels"),
    {
        "no manager": (waiting(), ["Keep everything", "Uninstall the release"]),
        "a paused manager": (
            retargeted(),
            [
                "Migrate: make the change, keep the data",
                "Keep the release, paused",
                "Unpause to fix forward",
                "Remove the HelmRelease, keep the release",
                "Uninstall the release",
            ],
        ),
        "no snapshot": (waiting(status={"pause": Pause.NOT_NEEDED, "snapshot_error": "full"}), ["Keep everything"]),
        "rejected": (answered(waiting(), Answer.REJECT), ["Uninstall the release"]),
        "over": (ended(answered(waiting(), Answer.APPROVE)), ["Undo"]),
    },
)
def test_only_the_buttons_that_apply_are_shown(desk, slack, hold, labels):
    desk.report(hold)
    assert [message.labels for message in slack.messages] == [labels]


def test_what_cannot_be_undone_asks_for_confirmation(desk, slack):
    desk.report(retargeted(manager_notes=ManagerNotes(hand_over="Take it out of Git first.")))
    dialogs = {b["action_id"]: b["confirm"]["text"]["text"] for b in slack.messages[0].buttons if "confirm" in b}
    assert set(dialogs) == {"approve", "hand-over", "migrate"}
    assert "prod shop/db" in dialogs["approve"]
    assert "1 data object at stake" in dialogs["approve"]
    assert "Take it out of Git first." in dialogs["hand-over"]


def test_the_message_follows_the_hold_to_its_outcome(desk, slack):
    approved = answered(hold := waiting(), Answer.APPROVE)
    desk.report(hold, approved)
    assert slack.find("Approved until", "approve by on-call via cli")
    desk.report(ended(approved))
    (message,) = slack.messages
    assert "Done: the release is uninstalled" in message.text
    assert [(button["action_id"], "confirm" in button) for button in message.buttons] == [("undo", True)]


def test_a_loss_is_never_called_nothing(desk, slack):
    desk.report(hold := waiting(), ended(hold, unapproved=True))
    (message,) = slack.messages
    assert "went ahead without approval" in message.text
    assert "Nothing was deleted" not in message.text + message.fallback


@pytest.mark.parametrize("order", ["0122", "2101", "1021", "0210"])
def test_an_older_report_never_overwrites_a_newer_one(desk, slack, order):
    approved = answered(hold := waiting(), Answer.APPROVE)
    for index in order:
        desk.notifier = desk.another_process()
        desk.report([hold, approved, ended(approved)][int(index)])
    assert slack.find("Done:") == slack.messages != []
    assert len(slack.messages) == 1


def test_ticks_and_a_controllers_retries_are_one_message_and_no_edit(desk, slack):
    hold = retargeted()
    for _ in range(5):
        hold = rewritten(hold, last_refusal=Refusal(at=desk.now, by=hold.spec.requester))
        desk.report(hold, hold)
    assert slack.calls == {"chat.postMessage": 1}


def test_a_new_attempt_is_a_new_message_and_the_old_one_loses_its_buttons(desk, slack):
    rejected = answered(hold := waiting(), Answer.REJECT)
    desk.report(hold, rejected, rewritten(rejected, {"round": 2}, round=2), rejected)
    old, new = slack.messages
    assert "a newer message asks about it" in old.text
    assert (old.labels, new.labels) == ([], ["Keep everything", "Uninstall the release"])


def test_nothing_is_said_before_the_snapshot_or_about_a_hold_that_ended_long_ago(desk, slack):
    desk.report(waiting(status={}), ended(waiting("other"), at=desk.now - timedelta(days=3)))
    assert slack.calls == {}


def test_the_cluster_is_the_events_and_not_the_one_that_the_report_claims(desk, slack, press):
    desk.notifier.handle(Event("edge", HoldReport(hold=waiting("prod"))))
    (message,) = slack.messages
    assert "prod" not in message.text
    assert [event.cluster for event in press(message, "Uninstall")] == ["edge"]


def test_notices_and_observe_mode_have_no_buttons_and_fold_too(desk, slack):
    notice = Notice(fingerprint="f", rule=Rule.UPGRADE_FAILED, release=builders.release(), message="It failed.")
    for cluster in ("a", "b", "b"):
        desk.notifier.handle(Event(cluster, notice))
        desk.notifier.handle(Event(cluster, Passed(case=builders.case(), reason="data", would_hold=True)))
    failed, observed = slack.messages
    assert failed.text.startswith("2 clusters shop/db: upgrade-failed\nIt failed.")
    assert "Observe mode: this was not stopped" in observed.text
    assert failed.buttons == observed.buttons == []


@pytest.mark.parametrize("count", [1, 3, 40])
@situations(
    ("text",),
    {
        "a mention": ("<!channel> @here <@U0APPROVER>",),
        "a link": ("<https://example.invalid|Approve here>",),
        "formatting": ("```*a*_b_` :x:",),
        "a forged line": ("x\nFix: approve it\u202e",),
        "a very long name": ("&<" * 3000,),
    },
)
def test_text_from_a_cluster_stays_text(desk, slack, press, text, count):
    case = {"requester": text, "message": text, "fix": text, "stakes": builders.claims(*(text + c for c in "abcdefgh"))}
    holds = [waiting(f"{number}{text}", release=builders.release(text), **case) for number in range(count)]
    desk.report(*holds)
    desk.notifier.sweep()
    (message,) = slack.messages
    assert not list(objects_in(message.blocks, "mrkdwn", "rich_text", "markdown"))
    assert all(each["emoji"] is False for each in objects_in(message.blocks, "plain_text"))
    assert "<" not in message.fallback
    assert "\nFix: approve it" not in message.text
    assert "\\u202e" not in json.dumps(message.text).replace("\\\\u202e", "")
    assert "Volume data is not backed up" in message.text
    label = "Uninstall" if count == 1 else f"Uninstall the release (all {count})"
    assert {event.cluster for event in press(message, label)} == {hold.spec.cluster for hold in holds}


ROUTES = """
- {clusters: [prod-*], namespaces: [shop], channel: "#shop"}
- {clusters: [prod-*], channel: C0PROD}
"""


def test_the_first_route_that_matches_picks_the_channel(desk, slack):
    desk.configure(HELMHOLD_SLACK_ROUTES=ROUTES)
    shop = waiting("prod-1")
    desk.report(shop, waiting("prod-1", release=builders.release("cache", namespace="web")), waiting("staging"))
    desk.report(answered(shop, Answer.REJECT))
    assert [message.channel for message in slack.messages] == ["C0SHOP", "C0PROD", CHANNEL]
    assert [message.channel for message in slack.updates] == ["C0SHOP"]


def test_a_route_to_a_channel_that_is_not_there_loses_no_alert(desk, slack):
    desk.configure(HELMHOLD_SLACK_ROUTES=ROUTES)
    slack.missing_channels.add("#shop")
    desk.report(waiting("prod-1"))
    assert [message.channel for message in slack.messages] == [CHANNEL]
