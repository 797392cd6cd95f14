"""A rewind is called a rewind wherever it shows, with no cluster."""

import pytest

from helmhold.alerts.alert import headline, hold_alert
from helmhold.alerts.auditing import audit_entries, point_purge_entry, undo_entry
from helmhold.alerts.consequences import consequence
from helmhold.cli.rewind_points import point_json, print_points
from helmhold.cli.undo_output import question_for
from helmhold.holds.undoing import undo_case
from helmhold.model.case import Rule
from helmhold.model.decision import Answer
from helmhold.model.events import Event, Notice
from helmhold.model.undoing import ShownPlan, UndoRequest
from helmhold.rewind.coverage import Uncovered, summary
from tests.rewind.tables import occasion, point
from tests.support import builders
from tests.support.builders import NOW


@pytest.mark.parametrize(("rewind", "word", "other"), [(True, "rewind", "undo"), (None, "undo", "rewind")])
def test_the_hold_its_alert_and_the_audit_log_name_what_was_asked_for(rewind, word, other):
    request = UndoRequest(name="db", namespace="shop", rewind=rewind, replace=True)
    case = undo_case("prod", request, "dana", "x")
    hold = builders.hold(case)
    alert = hold_alert(hold, NOW)
    plan = ShownPlan(loss="x", heading="", source="from snapshot 1")
    entry = undo_entry("prod", plan, [], "dana", NOW, bool(rewind))
    buttons = [consequence(hold, answer) for answer in (Answer.APPROVE, Answer.REJECT)]
    for text in (case.hold_id, case.message, alert.title, entry.action, *buttons):
        assert word in text
        assert other not in text
    assert ("rewind" in question_for(request, "prod"), "rewinding" in headline(hold, NOW)) == (bool(rewind),) * 2


def test_an_upgrade_with_no_point_is_in_the_audit_log_once():
    notice = Notice(fingerprint="f", rule=Rule.NO_REWIND_POINT, release=builders.release(), message="It goes on.")
    (entry,), (again,) = (audit_entries(Event("prod", notice, time=NOW)) for _ in range(2))
    assert (entry.action, entry.release, entry.message, entry.id) == ("no-rewind-point", "db", "It goes on.", again.id)
    assert audit_entries(Event("prod", notice.model_copy(update={"rule": Rule.UPGRADE_FAILED}), time=NOW)) == []


def test_a_point_is_listed_and_its_purge_is_recorded(capsys):
    print_points([point(claims=("data", "wal"))])
    assert "wal (1Gi)" in capsys.readouterr().out
    assert point_json(point()) == {
        "namespace": "shop",
        "release": "db",
        "revision": 1,
        "before": "upgrade",
        "takenAt": "2026-03-01T11:00:00+00:00",
        "keptUntil": "2026-03-02T11:00:00+00:00",
        "claims": [{"namespace": "shop", "name": "data", "size": "1Gi"}],
        "complete": True,
    }
    entry = point_purge_entry("prod", occasion(), "dana", NOW)
    assert (entry.action, entry.release, entry.by) == ("purge", "db", "dana")


def test_releases_with_one_reason_share_a_line():
    found = [Uncovered(namespace="shop", release=name, reason=why) for name, why in ("bx", "ax", "cy")]
    first, second = summary(found)
    assert ("shop/a" in first, "shop/b" in first, second) == (True, True, "shop/c: y.")
