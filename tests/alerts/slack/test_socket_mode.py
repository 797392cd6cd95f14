"""Embedded mode's buttons, over a real WebSocket."""

import threading
from importlib import metadata

from helmhold.sandbox.processes import wait_for
from helmhold.settings import load_settings
from helmhold.wiring import alerts
from tests.alerts.slack.desk import waiting
from tests.support.slack import APPROVER, BYSTANDER, SECOND_APPROVER


def test_the_socket_outlasts_a_bad_start_and_a_refresh(desk, slack):
    desk.configure(**slack.socket_env)
    desk.report(waiting())
    published, stop = [], threading.Event()
    slack.fail(500)
    alerts.listen_for_answers(load_settings(), published.extend, stop)
    try:
        slack.refresh_socket()
        slack.send(slack.click(slack.messages[0], "Keep", team="T0OTHER"))
        slack.send(slack.click(slack.messages[0], "Uninstall"))
        assert [event.payload.answer for event in wait_for(lambda: published, "the decision")] == ["approve"]
    finally:
        stop.set()


def test_an_uninstall_is_held_alerted_clicked_and_completed(rig, slack, pagerduty, alertmanager, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("pageAfter: 0s")
    rig.start("--policy", policy, env=slack.socket_env | pagerduty.env | alertmanager.env)
    app = rig.app()
    title = f"{app.namespace}/db: uninstall"
    app.install()
    app.uninstall_is_refused()
    first = slack.await_message(title, "Nothing was deleted")
    incident = pagerduty.await_incident(title)
    assert alertmanager.firing(namespace=app.namespace)

    (row,) = wait_for(lambda: [row for row in rig.json("fleet")["clusters"] if row["openHolds"]], "a heartbeat")
    assert (row["cluster"], row["mode"], row["version"]) == (rig.sandbox.name, "enforce", metadata.version("helmhold"))

    slack.send(slack.click(first, "Uninstall the release", user=BYSTANDER))
    assert slack.await_reply("not on helmhold's list").user == BYSTANDER

    rig.answer("reject", app.hold())
    rejected = slack.await_message(title, "The release is kept", "via cli")
    assert (incident.resolved, alertmanager.firing(namespace=app.namespace)) == (True, [])
    slack.send(slack.click(first, "Uninstall the release"))
    assert slack.await_reply("is now rejected").user == APPROVER

    racers = (APPROVER, SECOND_APPROVER)
    clicks = [slack.click(rejected, "Uninstall the release", user=user) for user in racers]
    for click in clicks:
        slack.send(click)
    (winner,) = set(racers) - {slack.await_reply("is now approved").user}
    slack.await_message(title, f"({winner}) via slack")
    slack.send(clicks[0])
    slack.await_reply("handled already")

    app.uninstall()
    done = slack.await_message(title, "Done: the release is uninstalled", winner)
    assert (slack.find(title), done.ts) == ([done], first.ts)
    assert [button["action_id"] for button in done.buttons] == ["undo"]
    assert len(slack.replies) == 4
    assert not app.alerts()
    assert not any(slack.socket_env[f"HELMHOLD_SLACK_{kind}_TOKEN"] in rig.output() for kind in ("BOT", "APP"))
    assert pagerduty.find(title) == [incident]

    app.install()
    app.uninstall_is_refused()
    wait_for(lambda: len(pagerduty.find(title)) == 2, "a second incident")
    rig.sandbox.kubectl("delete", "holds.helmhold.dev", app.hold()["id"])
    slack.await_message(title, "somebody deleted the Hold")
    assert (pagerduty.find(title)[1].resolved, alertmanager.firing(namespace=app.namespace)) == (True, [])
