"""A notice that is reported only once, such as a failed upgrade, has no later tick to make up for its loss."""

import json
from datetime import timedelta

import pytest

from helmhold.adapters.bus import queues
from helmhold.model.events import Event, Finding, Notice, Passed
from helmhold.model.keys import ReleaseRef
from helmhold.sandbox.processes import wait_for
from helmhold.settings import load_settings
from helmhold.wiring import parts
from helmhold.wiring.embedded import Embedded
from tests.support import builders
from tests.support.slack import Slack
from tests.support.subcharts import shop, write

NOTICE = Notice(fingerprint="f", rule="upgrade-failed", release=builders.release(), message="An upgrade failed.")


@pytest.fixture
def settings(rig, tmp_path, monkeypatch):
    """For stages in this process, with the rig's cluster and key and a store of their own."""
    for name, value in rig.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(queues, "_RETRY_DELAYS", (0.01,))
    return load_settings(store=str(tmp_path))


def await_long_outage(caplog, complaint):
    wait_for(lambda: caplog.text.count(complaint) > 5, "more tries than a repeated event gets", 20)


def test_a_notice_outlasts_an_outage_of_the_pager(settings, monkeypatch, caplog):
    with Slack() as pager:
        monkeypatch.setenv("HELMHOLD_WEBHOOK_URL", pager.webhook_url)
        pager.webhook_status = 503
        pipeline = Embedded(settings)
        pipeline.start()
        pipeline.publish(Event("prod", NOTICE))
        await_long_outage(caplog, "answered HTTP 503")
        pager.webhook_status = 200
        (page,) = wait_for(lambda: pager.pages, "the page", 20)
    assert page["data"]["rule"] == "upgrade-failed"


def test_a_notice_outlasts_an_outage_of_slack_and_the_store(settings, tmp_path, monkeypatch, caplog):
    (obstacle := tmp_path / "notify").touch()
    with Slack() as slack:
        for name, value in slack.env.items():
            monkeypatch.setenv(name, value)
        slack.fail(*["service_unavailable"] * 6)
        pipeline = Embedded(settings)
        pipeline.start()
        pipeline.publish(Event("prod", NOTICE))
        await_long_outage(caplog, "service_unavailable")
        obstacle.unlink()
        assert "shop/db" in slack.await_message("An upgrade failed.").fallback


def test_a_failing_audit_log_keeps_no_alert_of_that_release_waiting(settings, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(queues, "_RETRY_DELAYS", (3600,))
    (obstacle := tmp_path / "audit").touch()
    pipeline = Embedded(settings)
    pipeline.start()
    passed, notice = Event("prod", Passed(case=builders.case(), reason="nothing is at stake")), Event("prod", NOTICE)
    assert passed.ordering_key == notice.ordering_key
    pipeline.publish(passed)
    pipeline.publish(notice)
    wait_for(lambda: "An upgrade failed." in capsys.readouterr().out, "the alert", 20)
    # Or the pipeline's thread would go on retrying through the other tests.
    obstacle.unlink()


def test_each_hours_audit_entry_outlasts_an_outage_of_the_store(settings, tmp_path, caplog):
    (obstacle := tmp_path / "audit").touch()
    pipeline = Embedded(settings)
    pipeline.start()
    passed = Passed(case=builders.case(), reason="nothing is at stake")
    for hours in range(3):
        pipeline.publish(Event("prod", passed, time=builders.NOW + timedelta(hours=hours)))
        caplog.clear()
        await_long_outage(caplog, "cannot write to the store")
    obstacle.unlink()
    log = parts.audit_log(settings)
    wait_for(lambda: len(log.read()[0]) == 3, "the entries", 20)
    assert {entry.action for entry in log.read()[0]} == {"allowed"}


def test_a_finding_that_is_delivered_again_gives_its_subchart_alert_again(rig, settings):
    app = rig.app()
    write(shop(f"{app.namespace}.example.com"), app.chart)
    (app.chart / "templates" / "objects.yaml").unlink()
    for enabled in (False, True):
        values = json.dumps({"operator": {"enabled": enabled}})
        app.helm("upgrade", "--install", app.name, app.chart, "--disable-openapi-validation", "-f", "-", stdin=values)
    finding = Finding(message="deployed", release=ReleaseRef(storage_namespace=app.namespace, name=app.name))
    remediator = parts.remediator(settings)
    unpublished, again = ([event.payload for event in remediator.handle(Event("prod", finding))] for _ in range(2))
    assert [notice.rule for notice in unpublished] == ["subchart-toggled"]
    assert again == unpublished
