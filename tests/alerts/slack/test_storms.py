"""One cause, many Holds."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from helmhold.adapters.store import Store
from helmhold.model.base import digest
from helmhold.model.decision import Answer
from helmhold.model.events import AnswerDeclined, Event, HoldReport
from tests.alerts.slack.desk import answered, ended, fleet, pruned, retargeted, rewritten, waiting
from tests.support import builders
from tests.support.slack import APPROVER


def asked(holds):
    return sorted((hold.spec.cluster, hold.id, hold.question) for hold in holds)


def targets(events):
    return sorted((event.cluster, event.payload.hold, event.payload.question) for event in events)


@pytest.fixture
def store_use(monkeypatch):
    """Calls to the store, and the bytes and names that they moved."""
    used = Counter()

    def counting(method):
        def call(self, path, *content):
            result = method(self, path, *content)
            if not self.location.startswith("memory"):
                used["calls"] += 1
                used["moved"] += sum(len(each) for each in (result, *content) if isinstance(each, bytes | list))
            return result

        return call

    for name in ("get", "put", "create", "paths", "delete"):
        monkeypatch.setattr(Store, name, counting(getattr(Store, name)))
    return used


def test_one_bad_commit_on_80_clusters_is_one_message_and_one_answer(desk, slack, press):
    desk.report(*(holds := fleet(80)))
    desk.wait(seconds=3)
    desk.tick("any")
    (message,) = slack.messages
    assert message.text.startswith("80 clusters shop/db: storage-namespace-changed\nNothing was deleted")
    assert all(hold.spec.cluster in message.text for hold in holds)
    assert targets(press(message, "Keep the release, paused (all 80)")) == asked(holds)

    desk.report(*(answered(hold, Answer.REJECT) for hold in holds))
    desk.notifier.sweep()
    assert slack.find("The release is kept", "Rejected (80)") == slack.messages
    assert not slack.throttled


def test_1000_clusters_are_a_few_messages_and_ten_times_the_store_calls_of_100(desk, slack, press, store_use):
    def storm(holds):
        store_use.clear()
        for hold in holds:
            desk.report(hold)
            desk.wait(seconds=0.05)
        desk.notifier.sweep()
        return dict(store_use)

    large = storm(holds := fleet(1000))
    assert len(slack.messages) <= 5
    assert not slack.throttled
    shown = "\n".join(message.text for message in slack.messages)
    assert all(hold.spec.cluster in shown for hold in holds)
    assert targets(event for message in slack.messages for event in press(message, "Uninstall")) == asked(holds)

    small = storm([retargeted(f"other-europe-west1-{n:03}", release=builders.release("web")) for n in range(100)])
    assert large["calls"] <= 10 * small["calls"]
    # Each edit reads and writes the whole group, so this holds only while the edits get rarer as it grows.
    assert large["moved"] / 1000 < 30_000


def test_a_repeated_report_costs_at_most_one_read(desk, slack, store_use):
    desk.report(*(holds := fleet(20)))
    desk.notifier.sweep()
    desk.notifier, calls = desk.another_process(), dict(slack.calls)
    store_use.clear()
    desk.report(*holds, *holds)
    assert (store_use["calls"], slack.calls) == (20, calls)


def test_racing_processes_with_duplicates_in_any_order_make_one_message(desk, slack):
    holds = fleet(40)
    reports = [*holds, *holds, *(answered(hold, Answer.REJECT) for hold in holds[1:])]
    random.Random(1).shuffle(reports)

    def process(share):
        notifier = desk.another_process()
        for hold in share:
            notifier.handle(Event(hold.spec.cluster, HoldReport(hold=hold)))

    desk.report(holds[0])
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(process, (reports[start::6] for start in range(6))))
    desk.notifier.sweep()
    (message,) = slack.messages
    assert "1 waiting; 39 rejected" in message.text


def test_processes_that_race_for_the_first_post_post_once(desk, slack):
    event = Event("prod", HoldReport(hold=waiting()))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda notifier: notifier.handle(event), [desk.another_process() for _ in range(8)]))
    assert slack.calls == {"chat.postMessage": 1}


def test_a_kustomization_that_prunes_many_releases_is_one_message(desk, slack, press):
    desk.report(*(holds := [pruned(f"app-{number}") for number in range(30)]))
    desk.notifier.sweep()
    (message,) = slack.messages
    assert message.text.startswith("prod 30 releases: manager-deleted")
    assert "30 data objects in all" in message.text
    assert all(f"shop/app-{number}" in message.text for number in range(30))
    assert targets(press(message, "Delete what is at stake (all 30)")) == asked(holds)


def test_a_few_can_be_answered_one_by_one(desk, slack, press):
    desk.report(*(holds := [waiting("east"), waiting("west")]))
    (message,) = slack.messages
    assert targets(press(message, "Uninstall", beside="west shop/db")) == asked(holds[1:])
    assert targets(press(message, "Uninstall the release (all 2)")) == asked(holds)


def test_a_bulk_answer_leaves_out_what_is_listed_apart(desk, slack, press):
    lost, kept, unsaved, *rest = holds = fleet(12)
    desk.report(*holds, ended(lost, unapproved=True), answered(kept, Answer.REJECT))
    desk.report(rewritten(unsaved, {"snapshot": None, "snapshot_error": "full"}))
    desk.notifier.sweep()
    (message,) = slack.messages
    assert "1 gone without approval; 9 waiting; 1 waiting, with no snapshot; 1 rejected." in message.fallback
    assert targets(press(message, "Uninstall the release (all 9)")) == asked(rest)


@pytest.mark.parametrize(("size", "is_taken"), [(20, True), (200, False)], ids=["in the button", "in the message"])
def test_a_hold_that_joins_after_the_list_was_read_is_not_answered(desk, slack, press, size, is_taken):
    *seen, late = fleet(size)
    desk.report(*seen)
    desk.notifier.sweep()
    (read,) = slack.messages
    desk.report(late)
    desk.notifier.sweep()
    assert targets(press(read, "Uninstall")) == (asked(seen) if is_taken else [])
    assert ("the list changed" in slack.replies[0].text) != is_taken


def test_long_names_make_more_messages_and_keep_their_buttons(desk, slack, press):
    desk.report(*(holds := [retargeted(digest(number, length=63)) for number in range(200)]))
    desk.notifier.sweep()
    assert len(slack.messages) == 2
    assert targets(event for message in slack.messages for event in press(message, "Uninstall")) == asked(holds)


def test_a_hold_gets_its_own_message_where_an_edit_would_go_unseen(desk, slack):
    desk.report(first := waiting("a"), answered(first, Answer.REJECT), waiting("b"))
    desk.wait(minutes=11)
    desk.report(waiting("c"), waiting("c", release=builders.release("cache")))
    titles = [message.text.partition(":")[0] for message in slack.messages]
    assert titles == ["a shop/db", "b shop/db", "c shop/db", "c shop/cache"]


def test_a_bulk_answer_that_comes_too_late_gets_one_reply(desk, slack, press):
    desk.report(*fleet(30))
    desk.notifier.sweep()
    events = press(slack.messages[0], "Uninstall")
    slack.replies.clear()
    for event in events:
        declined = AnswerDeclined(answered=event.payload, reason="the Hold has changed since you saw it")
        desk.another_process().handle(Event(event.cluster, declined))
    (reply,) = slack.replies
    assert reply.user == APPROVER
    assert "has changed since you saw it" in reply.text
    assert "among the 30" in reply.text
