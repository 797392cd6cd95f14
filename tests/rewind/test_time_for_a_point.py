"""The parcel and the point share the webhook's time, and the point is taken whatever becomes of the parcel."""

import time
from unittest.mock import Mock

from helmhold.adapters.deadlines import OutOfTime, deadline, seconds_left
from helmhold.gate import rewinding
from helmhold.gate.admission import AdmissionRequest
from helmhold.model.history import history_in
from helmhold.model.record import RecordHead
from tests.support import builders


def upgrade(monkeypatch, draft, take_point):
    reader, new = Mock(), builders.record(2, "pending-upgrade")
    monkeypatch.setattr(rewinding, "_wanted_for_upgrade", Mock())
    monkeypatch.setattr(rewinding, "cuts_for", Mock())
    monkeypatch.setattr(rewinding.Draft, "of", draft)
    monkeypatch.setattr(rewinding, "take_point", take_point)
    reader.state.return_value.release.return_value = builders.release()
    request = AdmissionRequest(uid="1", operation="CREATE", new=new)
    with deadline(time.monotonic() + 90):
        return rewinding.before_upgrade(reader, request, RecordHead.of(new), history_in([builders.record()]))


def test_secrets_that_are_slow_to_read_leave_most_of_the_time_for_the_volumes(monkeypatch):
    given = {}

    def slow_draft(*_):
        given["draft"] = seconds_left()
        raise OutOfTime

    notice = upgrade(monkeypatch, slow_draft, lambda *_: given.update(point=seconds_left()))
    assert given["draft"] < given["point"] / 2
    assert "with a snapshot of its volumes, but its Secrets could not be saved" in notice.message


def test_a_revision_whose_secret_could_not_be_read_is_not_handed_over_as_saved(monkeypatch):
    monkeypatch.setattr(rewinding, "OutgoingRevision", outgoing := Mock())
    notice = upgrade(monkeypatch, Mock(return_value=Mock(unsaved=("Secret",))), take_point := Mock())
    assert "its Secrets could not be saved" in notice.message
    assert take_point.called
    assert not outgoing.called
