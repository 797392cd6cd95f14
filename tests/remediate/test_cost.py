"""To answer any list of Holds, the API server goes through them all. One for each Hold or release is quadratic."""

import pytest

from helmhold.adapters.holds import Holds
from helmhold.events.classify import classify
from helmhold.model.decision import Answer, Decision
from helmhold.model.events import Event, HoldChanged, RecordChanged, Trigger
from helmhold.model.keys import SECRET
from helmhold.model.record import RecordHead
from helmhold.remediate import hold_facts, hold_loop
from helmhold.remediate.hold_facts import protection_of
from helmhold.remediate.next_step import next_step
from helmhold.settings import load_settings
from helmhold.wiring import parts


@pytest.fixture
def remediate(rig, monkeypatch):
    """Handles an event in this process, and returns the selectors of the lists of Holds that it took."""
    for name, value in rig.env.items():
        monkeypatch.setenv(name, value)
    remediator, lists, matching = parts.remediator(load_settings()), [], Holds.matching
    monkeypatch.setattr(Holds, "matching", lambda holds, selector: lists.append(selector) or matching(holds, selector))

    def handle(payload, trigger):
        lists.clear()
        (finding,) = classify(Event(rig.sandbox.name, payload, trigger=trigger))
        list(remediator.handle(finding))
        return list(lists)

    return handle


def test_what_is_already_done_takes_no_list_of_holds(rig, remediate):
    app = rig.app()
    app.install()
    app.await_snapshot(1)
    (record,) = rig.kube.list(SECRET, app.namespace, "owner=helm")
    deployed = RecordChanged(record=RecordHead.of(record))
    assert remediate(deployed, Trigger.CHANGE)
    assert remediate(deployed, Trigger.LISTING) == []

    app.uninstall_is_refused()
    waiting = Holds(rig.kube).get(app.hold()["id"])
    assert remediate(HoldChanged(hold=waiting), Trigger.TICK) == []


def test_the_event_of_a_write_takes_a_pass_only_if_none_has_seen_that_write(rig, remediate, monkeypatch):
    app, holds, looks = rig.app(), Holds(rig.kube), []
    app.install()
    app.uninstall_is_refused()
    hold_id = app.hold()["id"]
    rig.kill()
    hold = holds.get(hold_id)
    monkeypatch.setattr(hold_facts, "protection_of", lambda *args: looks.append(args) or protection_of(*args))

    def passes(written):
        looks.clear()
        remediate(HoldChanged(hold=hold, written=written), Trigger.CHANGE)
        return len(looks)

    assert [passes(written=True), passes(written=True), passes(written=False)] == [1, 0, 1]
    holds.decide(hold, Decision(answer=Answer.REJECT, by="oncall", via="cli", at=holds.now(), round=hold.spec.round))
    assert [passes(written=True), passes(written=True)] == [1, 0]
    assert holds.get(hold.id).stored_status.state == "rejected"

    # A pass that ends the Hold may have asked another cluster before that, and the next has to take the question back.
    monkeypatch.setattr(hold_loop, "next_step", lambda *args: looks.append(args) or next_step(*args))
    app.upgrade()
    assert [bool(passes(written)) for written in (False, True, True)] == [True, True, False]
    assert holds.get(hold.id).closed
