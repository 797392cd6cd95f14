"""Whether a release is still the install that a Hold is about. No cluster."""

from datetime import datetime

from helmhold.holds.subjects import is_same_install
from helmhold.model.history import history_in
from helmhold.model.record import decode_record
from tests.support import builders
from tests.support.table import situations

LATER = "2026-03-01T00:00:00Z"
HELD = builders.release(installed_at=datetime.fromisoformat(builders.INSTALLED))


def record(revision, status, installed=builders.INSTALLED, deleted=""):
    info = {"first_deployed": installed, "deleted": deleted, "status": status}
    return builders.record(revision, status, info=info)


@situations(
    ("records", "expected"),
    {
        "its record still runs": ([record(1, "deployed"), record(2, "failed", LATER)], True),
        "its record was pruned": ([record(7, "deployed")], True),
        "it was rolled back after a failed install --replace": (
            [record(1, "superseded"), record(2, "failed", LATER), record(3, "deployed", LATER)],
            True,
        ),
        "the same, with a time that is unset as Go writes it": (
            [record(1, "superseded", deleted="0001-01-01T00:00:00Z"), record(2, "deployed", LATER)],
            True,
        ),
        "it was uninstalled with --keep-history, and replaced": (
            [record(1, "superseded"), record(2, "superseded", deleted=LATER), record(3, "deployed", LATER)],
            False,
        ),
        "it was uninstalled, and installed again": ([record(2, "deployed", LATER)], False),
    },
)
def test_the_same_install(records, expected):
    def read(head):
        return decode_record(next(each for each in records if each["metadata"]["uid"] == head.uid))

    assert is_same_install(history_in(records), HELD, read) is expected
