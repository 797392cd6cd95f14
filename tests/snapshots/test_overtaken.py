"""An upgrade can overtake the snapshot of the revision before it, which must then not pass for the next one's."""

import pytest

from helmhold.adapters.kubernetes import Conflict
from helmhold.model.history import histories
from helmhold.model.record import RecordHead
from helmhold.snapshots.outgoing import OutgoingRevision
from helmhold.snapshots.snapshotter import require_same_revision
from tests.support.builders import record
from tests.support.table import situations


def history(*statuses):
    (found,) = histories([RecordHead.of(record(number, status)) for number, status in enumerate(statuses, 1)])
    return found


def test_a_revision_that_is_still_the_newest_is_saved():
    assert require_same_revision(history("deployed"), history("deployed")) is None


@pytest.mark.parametrize("later", [("deployed", "pending-upgrade"), ("superseded", "deployed"), ("deployed", "failed")])
def test_a_revision_that_an_upgrade_has_overtaken_is_not(later):
    with pytest.raises(Conflict, match="revision 2 began before revision 1 was saved"):
        require_same_revision(history("deployed"), history(*later))


@situations(
    ("now", "then"),
    {
        "before the upgrade's record is stored": ({1: "superseded", 2: "deployed"}, ["superseded", "deployed"]),
        "during the upgrade": ({2: "deployed", 3: "pending-upgrade"}, ["deployed"]),
        "after it": ({1: "superseded", 2: "superseded", 3: "deployed"}, ["superseded", "deployed"]),
        "once Helm has removed the record": ({3: "superseded", 4: "deployed"}, []),
    },
)
def test_an_outgoing_revision_gets_the_records_of_its_time(now, then):
    outgoing = OutgoingRevision.model_construct(head=RecordHead.of(record(2, "deployed")))
    records = outgoing.records_then([record(revision, status) for revision, status in now.items()])
    assert [RecordHead.of(each).status for each in records] == then


@pytest.mark.parametrize("data", [None, {"password": "b2xk"}, {"helmhold-revision.json.gz": "b2xk"}])
def test_a_parcel_with_anything_else_has_no_revision(data):
    assert OutgoingRevision.in_parcel({"data": data}) is None
