"""Two real API servers, their agents, NATS and a hub, each of which is killed in turn."""

import contextlib

import pytest

from helmhold.adapters.nats import streams
from helmhold.adapters.nats.store import NatsStore
from helmhold.alerts.notify import state
from helmhold.sandbox.processes import wait_for
from tests.support import objects
from tests.support.nats import NatsFleet, stored_in
from tests.support.slack import APPROVER

# Longer than the lock of a hub that was killed.
PATIENCE = 180


@pytest.fixture
def fleet(binaries, tmp_path):
    with contextlib.ExitStack() as running:
        yield NatsFleet(running, binaries, tmp_path, ("prod", "shop"))


def held(rig, name):
    """Each has a name of its own, and so a Slack message of its own."""
    app = rig.app(name=name)
    app.install()
    app.uninstall_is_refused()
    assert rig.await_hold(app.namespace, timeout=PATIENCE)["snapshot"]
    return app


@pytest.mark.timeout(900)
def test_no_alert_and_no_answer_is_lost_when_nats_the_hub_or_an_agent_is_killed(fleet):
    slack, nats, (prod, shop) = fleet.slack, fleet.nats, fleet.rigs
    watcher = nats.connect("hub")
    store = NatsStore(watcher, patient=True)

    def alert_of(app, saying="Nothing was deleted"):
        title = f"{app.rig.sandbox.name} {app.namespace}/{app.name}"
        message = slack.await_message(title, saying, timeout=PATIENCE)
        # A hub that is killed between a post and its note of it posts again. The manual says so.
        wait_for(lambda: not store.paths(state.INBOX), "the hub to note what it has posted", PATIENCE)
        return message

    def approved(app):
        return app.rig.await_hold(app.namespace, state="approved", timeout=PATIENCE)

    # At the start there is neither NATS nor a hub. The cluster holds, snapshots and takes an answer from the CLI.
    nats.process.kill()
    fleet.start_agent(prod)
    fleet.start_agent(shop, HELMHOLD_OUTBOX_SIZE="1")
    early, finished = held(prod, "early"), held(shop, "finished")
    shop.answer("approve", finished.hold())
    finished.uninstall()
    shop.await_hold(finished.namespace, state="done", timeout=PATIENCE)
    wait_for(lambda: "too far behind" in shop.output(), "the outbox to overflow", PATIENCE)
    hub = nats.spawn_hub(slack.socket_env)
    nats.start()
    early_alert = alert_of(early)
    alert_of(finished, "Done")
    fleet.start_agent(shop)

    # The hub dies, and a new one finds what happened meanwhile.
    hub.kill()
    waiting = held(shop, "waiting")
    wait_for(lambda: stored_in(watcher, streams.NOTICES), "a notice to wait in NATS", PATIENCE)
    hub = nats.spawn_hub(slack.socket_env)
    slack.await_socket(2)
    waiting_alert = alert_of(waiting)

    # A click reaches the hub while NATS is dead, and a new Hold's agent is killed before it could tell anybody.
    nats.process.kill()
    slack.send(slack.click(early_alert, "Uninstall"))
    slack.await_reply("taking a while", PATIENCE)
    untold = held(shop, "untold")
    shop.kill()
    nats.start()
    assert APPROVER in approved(early)["decision"]["by"]

    # An answer for the dead agent outlives another crash of NATS.
    slack.send(slack.click(waiting_alert, "Uninstall"))
    subject = streams.DECISIONS.subject("shop")
    wait_for(lambda: stored_in(watcher, streams.DECISIONS, subject), "the answer to wait in NATS", PATIENCE)
    nats.start()
    fleet.start_agent(shop)
    assert APPROVER in approved(waiting)["decision"]["by"]
    alert_of(untold)

    for app, alert in ((early, early_alert), (waiting, waiting_alert)):
        app.uninstall()
        assert alert_of(app, "Done").ts == alert.ts
    untold.assert_objects_intact()
    apps = (early, finished, waiting, untold)
    assert [len(slack.find(f"{app.namespace}/{app.name}")) for app in apps] == [1, 1, 1, 1]

    def decisions():
        entries = prod.json("audit", "--action", "decision", env=nats.env("hub"))["entries"]
        return sorted((entry["cluster"], entry["release"]) for entry in entries)

    expected = [("prod", "early"), ("shop", "finished"), ("shop", "waiting")]
    wait_for(lambda: decisions() == expected, "each answer to be in the audit log once", PATIENCE)
    logs = hub.output() + prod.output() + shop.output()
    assert (slack.violations, "Traceback" in logs, objects.SECRET_VALUE in logs) == ([], False, False)
