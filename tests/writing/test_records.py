"""What a restore does to the records that it finds."""

from helmhold.model.record import record_body
from helmhold.writing.records import plan_restore
from tests.support.builders import record, stored
from tests.support.table import situations

OLD, RUNNING = record(1, "superseded"), record(2)
SAVED = [OLD, RUNNING]
LATER = "2026-06-01T00:00:00Z"


def statuses(records):
    """Helm reads the label to find a record, and the body to use it."""
    labels = {int(r["metadata"]["labels"]["version"]): r["metadata"]["labels"]["status"] for r in records}
    assert labels == {body["version"]: body["info"]["status"] for body in map(record_body, records)}
    return labels


@situations(
    ("saved", "live", "created", "rewritten"),
    {
        "all is lost": (SAVED, [], {1: "superseded", 2: "deployed"}, {}),
        "nothing is lost": (SAVED, SAVED, {}, {}),
        "the newest is lost": (SAVED, [OLD], {2: "deployed"}, {}),
        "stuck at uninstalling": (SAVED, [OLD, record(2, "uninstalling")], {}, {2: "deployed"}),
        "uninstalled, history kept": (SAVED, [OLD, record(2, "uninstalled")], {}, {2: "deployed"}),
        "upgraded since": (SAVED, [record(3)], {1: "superseded", 2: "superseded"}, {}),
        "only a later failure is left": (SAVED, [record(3, "failed")], {1: "superseded", 2: "deployed"}, {}),
        "an older snapshot was restored first": ([record(12)], [OLD], {12: "deployed"}, {}),
        "a failed upgrade is retried as an install, as Sveltos does": (
            [record(1), record(2, "failed", installed=LATER)],
            [record(1), record(3, "failed", installed="2026-06-02T00:00:00Z")],
            {2: "failed"},
            {},
        ),
        "saved in mid-uninstall": ([record(1, "uninstalling")], [], {1: "deployed"}, {}),
        "saved in mid-uninstall after a failure": (
            [record(1), record(2, "uninstalling")],
            [],
            {1: "deployed", 2: "failed"},
            {},
        ),
        "saved in mid-upgrade": ([record(10, "pending-upgrade"), record(9)], [], {9: "deployed", 10: "failed"}, {}),
    },
)
def test_the_same_release_is_completed(saved, live, created, rewritten):
    plan = plan_restore(saved, live)
    assert (statuses(plan.create), statuses(plan.rewrite), list(plan.remove)) == (created, rewritten, [])


@situations(
    ("saved", "live"),
    {
        "reinstalled": (SAVED, [record(1, installed=LATER)]),
        "reinstalled and upgraded past the snapshot": (SAVED, [record(3, installed=LATER)]),
        "reinstalled, and the saved history was pruned": ([record(12)], [record(1, installed=LATER)]),
        "installed again over its kept history": ([record(1)], [OLD, record(2, installed=LATER)]),
        "the same revision with other values": (SAVED, [OLD, record(2, config={})]),
        "the other driver": (SAVED, [record(2, kind="ConfigMap")]),
        "an unreadable record": (SAVED, [stored(b"noise")]),
    },
)
def test_a_different_release_is_in_the_way(saved, live):
    plan = plan_restore(saved, live)
    assert (list(plan.remove), list(plan.create)) == (live, saved)
