import os
from types import SimpleNamespace

import pytest
from slack_sdk.http_retry import builtin_handlers, handler

from helmhold.settings.slack import load_slack_settings
from helmhold.wiring import approving
from tests.alerts.slack.desk import Desk
from tests.support.pagers import Alertmanager, PagerDuty
from tests.support.slack import Slack


@pytest.fixture
def slack(monkeypatch):
    # Whoever runs the tests may have a real workspace or pager in their environment.
    outlets = tuple(f"HELMHOLD_{outlet}_" for outlet in ("SLACK", "WEBHOOK", "PAGERDUTY", "ALERTMANAGER"))
    for name in [name for name in os.environ if name.startswith(outlets)]:
        monkeypatch.delenv(name)
    with Slack() as stand_in:
        yield stand_in
    assert stand_in.violations == []


@pytest.fixture
def desk(slack, tmp_path, monkeypatch):
    made = Desk(slack, tmp_path / "store", monkeypatch)
    for module in (builtin_handlers, handler):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=lambda seconds: made.wait(seconds=seconds)))
    return made


@pytest.fixture
def pagerduty(desk):
    with PagerDuty() as stand_in:
        stand_in.clock = lambda: desk.now.timestamp()
        desk.configure(**stand_in.env)
        yield stand_in
    assert stand_in.violations == []


@pytest.fixture
def alertmanager(desk, tmp_path):
    with Alertmanager(tmp_path) as running:
        desk.configure(**running.env)
        yield running


@pytest.fixture
def press(desk, slack):
    """Click a button, and return the decisions that approve publishes."""

    def click(message, label, **options):
        published = []
        approving.approver(load_slack_settings(), published.extend).handle(slack.click(message, label, **options))
        return published

    return click
