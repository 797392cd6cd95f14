"""The parcel and the point share the webhook's time."""

import time
from unittest.mock import Mock

from helmhold.adapters.deadlines import OutOfTime, deadline, seconds_left
from helmhold.gate import rewinding
from helmhold.gate.admission import AdmissionRequest
from helmhold.model.history import history_in
from helmhold.model.record import RecordHead
from tests.support import builders


def test_secrets_that_are_slow_to_read_leave_most_of_the_time_for_the_volumes(monkeypatch):
    given, reader, new = {}, Mock(), builders.record(2, "pending-upgrade")

    def slow_draft(*_):
        given["draft"] = seconds_left()
        raise OutOfTime

    monkeypatch.setattr(rewinding, "_wanted_for_upgrade", Mock())
    monkeypatch.setattr(rewinding, "cuts_for", Mock())
    monkeypatch.setattr(rewinding.Draft, "of", slow_draft)
    monkeypatch.setattr(rewinding, "take_point", lambda *_: given.update(point=seconds_left()))
    reader.state.return_value.release.return_value = builders.release()
    request = AdmissionRequest(uid="1", operation="CREATE", new=new)
    with deadline(time.monotonic() + 90):
        notice = rewinding.before_upgrade(reader, request, RecordHead.of(new), history_in([builders.record()]))
    assert given["draft"] < given["point"] / 2
    assert "with a snapshot of its volumes, but its Secrets could not be saved" in notice.message
