"""Paging through the PagerDuty stand-in and the real Alertmanager, on a clock that the test moves."""

import json
import logging
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from helmhold.adapters.store import StoreError
from helmhold.model.case import Operation
from helmhold.model.decision import Answer
from helmhold.model.errors import BadInput
from helmhold.model.events import Event, Notice, Passed
from helmhold.model.hold import JoinedDelete
from helmhold.sandbox.processes import free_port, wait_for
from tests.alerts.slack.desk import SECURED, answered, ended, fleet, manager, pruned, rewritten, store_down, waiting
from tests.support import builders
from tests.support.pagers import ROUTING_KEY, Alertmanager
from tests.support.quorums import TWO, yes
from tests.support.table import situations


@pytest.fixture
def receiver():
    """A server that accepts every request, and keeps its headers and its body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def resolved(pagerduty):
    return [incident.resolved for incident in pagerduty.incidents]


def names(alertmanager):
    return sorted(alert["labels"]["alertname"] for alert in alertmanager.firing())


@situations(
    "settle",
    {
        "approved": lambda hold: answered(hold, Answer.APPROVE),
        "rejected": lambda hold: answered(hold, Answer.REJECT),
        "withdrawn": lambda hold: ended(hold, "withdrawn"),
    },
)
def test_a_hold_pages_once_and_is_resolved_whatever_is_repeated(desk, pagerduty, alertmanager, settle):
    desk.report(hold := waiting(), hold, rewritten(hold))
    ((payload,),) = (incident.triggers for incident in pagerduty.incidents)
    assert payload["summary"].startswith("prod shop/db: uninstall (waiting). Nothing was deleted.")
    assert payload.items() >= {"source": "prod", "group": "shop", "class": "uninstall", "severity": "critical"}.items()
    assert pagerduty.find(f"helmhold reject {hold.id}", "At stake: PersistentVolumeClaim")
    (alert,) = alertmanager.firing(alertname="HelmholdHoldWaiting", cluster="prod", namespace="shop", hold=hold.id)
    assert f"helmhold reject {hold.id}" in alert["annotations"]["description"]

    # Our clock is now ahead of Alertmanager's.
    desk.wait(minutes=2)
    desk.notifier = desk.another_process()
    desk.report(settled := settle(rewritten(hold)), hold, settled)
    desk.wait(hours=1)
    desk.report(hold)
    assert (resolved(pagerduty), pagerduty.statuses, alertmanager.firing()) == ([True], [202, 202], [])


def test_what_needs_nobody_pages_nobody(desk, slack, pagerduty):
    notice = Notice(fingerprint="f", rule="upgrade-failed", release=builders.release(), message="An upgrade failed.")
    for payload in (notice, Passed(case=builders.case(), reason="observing", would_hold=True)):
        desk.notifier.handle(Event("prod", payload))
    desk.report(answered(waiting(operation=Operation.PLANNED), Answer.APPROVE))
    desk.report(ended(waiting("edge"), at=builders.NOW.replace(year=2020), unapproved=True))
    assert (len(slack.messages), pagerduty.statuses) == (3, [])


@pytest.mark.parametrize("operation", [Operation.PLANNED, Operation.PURGE])
def test_a_request_that_waits_for_its_second_yes_is_shown_and_wakes_nobody(desk, slack, pagerduty, operation):
    desk.report(rewritten(waiting(operation=operation, quorums=(TWO,)), agreements=(yes("dana", at=desk.now),)))
    (message,) = slack.messages
    assert ("1 more must approve" in message.text, pagerduty.statuses) == (True, [])


@situations(
    ("trouble", "pages"),
    {
        "its first snapshot failed": ({"pause": "not-needed", "snapshot_error": "the store is down"}, [True, False]),
        "remediate was late": ({"blocked": "remediate has not reached this Hold"}, [True, False]),
        "nothing went wrong": (SECURED, []),
    },
)
def test_a_hold_that_approves_itself_ends_any_page_that_it_caused(desk, slack, pagerduty, receiver, trouble, pages):
    desk.configure(HELMHOLD_WEBHOOK_URL=f"http://{receiver.address}")
    desk.report(hold := waiting(status=trouble, automatic=True))
    recovered = rewritten(hold, SECURED | {"snapshot_error": None, "blocked": None})
    desk.report(answered(recovered, Answer.APPROVE, via="policy"))
    assert [body["data"]["page"] for _, body in receiver.received] == pages
    assert resolved(pagerduty) == ["Approved until" in message.text for message in slack.messages] == pages[:1]


def test_a_hold_that_ends_while_deletes_are_joining_it_is_resolved(desk, pagerduty):
    desk.report(hold := pruned("db"))
    joined = {name: JoinedDelete(at=desk.now, rule=hold.spec.rule, deleted=manager(name)) for name in ("a", "b")}
    desk.report(ended(rewritten(hold, joined=joined), "withdrawn"))
    assert resolved(pagerduty) == [True]


def test_one_bad_commit_is_one_incident_that_lasts_until_the_last_answer(desk, pagerduty, alertmanager):
    desk.report(*(holds := fleet(60)))
    desk.notifier.sweep()
    (incident,) = pagerduty.incidents
    assert "(and 59 more with the same cause)" in incident.triggers[-1]["summary"]
    assert len(pagerduty.statuses) < 10
    alerts = alertmanager.firing()
    assert (len(alerts), len({alert["labels"]["cause"] for alert in alerts})) == (60, 1)

    for answer_now, still_waiting in ((holds[1:], 1), (holds[:1], 0)):
        desk.report(*(answered(hold, Answer.REJECT) for hold in answer_now))
        desk.notifier.sweep()
        assert (resolved(pagerduty), len(alertmanager.firing())) == ([not still_waiting], still_waiting)


def test_a_hold_that_comes_much_later_does_not_hide_in_an_acknowledged_incident(desk, pagerduty):
    first, second = fleet(2)
    desk.report(first)
    desk.wait(minutes=11)
    desk.report(second, answered(first, Answer.REJECT))
    assert resolved(pagerduty) == [True, False]


@pytest.mark.parametrize("sees_the_end", [True, False])
def test_a_new_attempt_pages_anew(desk, pagerduty, alertmanager, sees_the_end):
    desk.report(hold := waiting(), *([ended(hold, "expired")] if sees_the_end else []))
    desk.report(rewritten(rewritten(hold), {"round": 2}, round=2))
    assert (resolved(pagerduty), len(alertmanager.firing())) == ([True, False], 1)


def test_a_delete_that_joins_the_hold_leaves_no_page_behind(desk, slack, pagerduty, alertmanager):
    desk.report(hold := rewritten(pruned("db"), requester="admin"))
    releases = (builders.release("cache", manager=manager("cache")),)
    joined = JoinedDelete(at=builders.NOW, rule=hold.spec.rule, deleted=manager("cache"), releases=releases)
    desk.report(answered(rewritten(hold, joined={"cache": joined}), Answer.REJECT))
    assert (resolved(pagerduty), alertmanager.firing(), len(slack.messages)) == ([True], [], 1)


@situations(
    ("ending", "name"),
    {
        "a loss without approval": ({"unapproved": True}, "HelmholdUnapprovedLoss"),
        "a failed migration": ({"state": "failed"}, "HelmholdMigrationFailed"),
    },
)
def test_a_bad_ending_pages_by_itself_and_is_left_to_a_person(desk, pagerduty, alertmanager, receiver, ending, name):
    desk.configure(HELMHOLD_WEBHOOK_URL=f"http://{receiver.address}")
    desk.report(hold := waiting(), lost := ended(hold, **ending))
    assert [body["data"]["page"] for _, body in receiver.received] == [True, True]
    assert (resolved(pagerduty), names(alertmanager)) == ([True, False], [name])
    pagerduty.incidents[1].resolved = True
    desk.wait(hours=2)
    desk.report(lost)
    assert resolved(pagerduty) == [True, True]


def test_resolving_the_incident_is_no_answer(desk, pagerduty):
    desk.report(hold := waiting())
    pagerduty.incidents[0].resolved = True
    for minutes, expected in ((29, [True]), (2, [True, False])):
        desk.wait(minutes=minutes)
        desk.report(hold)
        assert resolved(pagerduty) == expected
    desk.report(answered(hold, Answer.REJECT))
    assert resolved(pagerduty) == [True, True]


def test_a_restarted_alertmanager_hears_again_of_a_hold_and_of_a_silent_cluster(desk, pagerduty, alertmanager):
    desk.wait(minutes=-17)
    desk.tick("edge")
    desk.wait(minutes=11)
    desk.report(hold := waiting())
    desk.notifier.sweep()
    alertmanager.start()
    assert alertmanager.firing() == []
    desk.wait(minutes=6)
    desk.report(hold)
    desk.notifier.sweep()
    assert names(alertmanager) == ["HelmholdClusterSilent", "HelmholdHoldWaiting"]
    (silence,) = pagerduty.find("edge: cluster-silent")
    assert [trigger["severity"] for trigger in silence.triggers] == ["warning"]
    desk.tick("edge")
    desk.notifier.sweep()
    assert (silence.resolved, names(alertmanager)) == (True, ["HelmholdHoldWaiting"])


def test_alertmanager_notifies_of_both_the_page_and_its_end_while_another_replica_is_down(desk, receiver, tmp_path):
    with Alertmanager(tmp_path, f"http://{receiver.address}") as alertmanager:
        desk.configure(HELMHOLD_ALERTMANAGER_URLS=f"http://127.0.0.1:{free_port()}, {alertmanager.url}/")
        desk.report(hold := waiting())
        wait_for(lambda: receiver.received, "the notification")
        desk.report(answered(hold, Answer.REJECT))
        wait_for(lambda: receiver.received[1:], "the second notification")
    assert [body["status"] for _, body in receiver.received] == ["firing", "resolved"]


@situations(
    ("user", "token", "header"),
    {
        "a token": ("", "secret\n", "Bearer secret"),
        "a password": ("helmhold:se%40cret@", "", f"Basic {b64encode(b'helmhold:se@cret').decode()}"),
    },
)
def test_alertmanager_is_sent_its_credentials(desk, receiver, user, token, header):
    desk.configure(HELMHOLD_ALERTMANAGER_URLS=f"http://{user}{receiver.address}", HELMHOLD_ALERTMANAGER_TOKEN=token)
    desk.report(waiting())
    assert [headers["Authorization"] for headers, _ in receiver.received] == [header]


@pytest.mark.parametrize("status", [400, 429, 503])
def test_a_failing_pager_delays_no_event_and_gets_its_page_later(desk, slack, pagerduty, caplog, status):
    caplog.set_level(logging.DEBUG)
    desk.configure(HELMHOLD_ALERTMANAGER_URLS=f"http://user:secret@127.0.0.1:{free_port()}")
    for report, expected in ((hold := waiting(), [False]), (answered(hold, Answer.REJECT), [True])):
        pagerduty.fail(status)
        desk.report(report, report)
        assert (pagerduty.statuses[-1], len(slack.messages)) == (status, 1)
        desk.wait(seconds=31)
        desk.tick("prod")
        assert resolved(pagerduty) == expected
    assert f"answered HTTP {status}" in caplog.text
    assert "cannot reach Alertmanager" in caplog.text
    assert ROUTING_KEY not in caplog.text
    assert "secret" not in caplog.text


def test_an_incident_whose_answer_was_lost_is_still_resolved(desk, pagerduty):
    earlier_by_name, later_by_name = holds = fleet(2)
    pagerduty.fail(504, after_accepting=True)
    desk.report(later_by_name, earlier_by_name)
    desk.notifier = desk.another_process()
    desk.report(*(answered(hold, Answer.REJECT) for hold in holds))
    assert resolved(pagerduty) == [True]


@pytest.mark.parametrize("down_at", ["the page", "the answer"])
def test_an_outage_of_the_store_loses_neither_the_page_nor_its_end(desk, pagerduty, down_at):
    rejected = answered(hold := waiting(), Answer.REJECT)
    if down_at == "the page":
        with store_down(desk):
            desk.report(hold)
    else:
        desk.report(hold)
        with store_down(desk), pytest.raises(StoreError):
            desk.report(rejected)
    assert len(pagerduty.incidents) == 1
    desk.report(rejected)
    assert resolved(pagerduty) == [True]


def test_huge_and_odd_text_stays_within_pagerdutys_limits(desk, pagerduty):
    odd = "\U0001f4a5\n\x1b" * 400
    desk.report(*(waiting(f"{number}{odd}"[:900], message=odd, fix=odd, requester=odd) for number in range(56)))
    desk.notifier.sweep()
    assert set(pagerduty.statuses) == {202}
    assert all(trigger["summary"].isprintable() for each in pagerduty.incidents for trigger in each.triggers)


@situations(
    ("name", "value", "problem"),
    {
        "a key of the REST API": ("PAGERDUTY_ROUTING_KEY", "u+secret-of-twenty-x", "32 characters"),
        "PagerDuty without TLS": ("PAGERDUTY_URL", "http://events.invalid/v2/enqueue", "https://"),
        "no scheme": ("ALERTMANAGER_URLS", "user:secret@alertmanager.invalid:9093", "such as http://"),
        "a port that is no number": ("ALERTMANAGER_URLS", "http://alertmanager.invalid:secret", "such as http://"),
        "the API's path": ("ALERTMANAGER_URLS", "http://alertmanager.invalid/api/v2/alerts", "leave out"),
    },
)
def test_a_bad_setting_is_named_and_not_quoted(desk, name, value, problem):
    with pytest.raises(BadInput, match=f"HELMHOLD_{name}.*{problem}") as raised:
        desk.configure(**{f"HELMHOLD_{name}": value})
    assert "secret" not in str(raised.value)
