"""Events on the wire."""

import json

import pytest
from cloudevents.http import from_http

from helmhold.adapters.bus.cloudevent import MAX_EVENT_BYTES, decode_event, encode_event
from helmhold.model import events
from helmhold.model.errors import BadInput
from helmhold.model.events import Event
from helmhold.model.keys import ObjectKey
from helmhold.model.record import RecordHead
from tests.support import objects
from tests.support.builders import NOW, case, hold, record, release
from tests.support.table import situations

MANAGER = objects.obj("helm.toolkit.fluxcd.io/v2", "HelmRelease", "db", spec={"suspend": None})
SAMPLES = [
    events.ManagerChanged(manager=MANAGER, deleted=True),
    # A record's labels are the user's own, and do not travel.
    events.RecordChanged(record=RecordHead.of(record()).model_copy(update={"labels": {}})),
    events.HoldChanged(hold=hold()),
    events.WarningSeen(about=ObjectKey.of(MANAGER), reason="UpgradeFailed"),
    events.Finding(rule="uninstall", message="déjà vu", release=release().ref),
    events.Tick(at=NOW),
    events.HoldReport(hold=hold(answer=None)),
    events.Notice(fingerprint="f", rule="upgrade-failed", release=release(), message="An upgrade failed."),
    events.Passed(case=case(), reason="observe mode", would_hold=True),
]
TICK = Event("prod", events.Tick(at=NOW))


def changed(**attributes):
    return json.dumps(json.loads(encode_event(TICK)) | attributes).encode()


@pytest.mark.parametrize("payload", SAMPLES, ids=lambda payload: payload.type)
def test_an_event_survives_both_modes(payload):
    event = Event("arn:aws:eks:eu-west-1:1:cluster/prod", payload)
    assert decode_event(encode_event(event)) == event
    assert from_http({}, encode_event(event)).data == payload.to_json()
    attributes = json.loads(encode_event(event))
    data, content_type = attributes.pop("data"), attributes.pop("datacontenttype")
    headers = {f"Ce-{name}": value for name, value in attributes.items()} | {"Content-Type": content_type}
    assert decode_event(json.dumps(data).encode(), headers) == event


def test_fields_of_a_later_version_are_ignored():
    assert decode_event(changed(traceparent="00", data={"at": NOW.isoformat(), "later": 1})) == TICK


@situations(
    ("body", "reason"),
    {
        "nothing": (b"", "not a CloudEvent"),
        "not JSON": (objects.SECRET_VALUE.encode(), "not a CloudEvent"),
        "a list": (b"[]", "not a CloudEvent"),
        "another product's": (changed(type="com.example.thing"), "unknown event type"),
        "no id": (changed(id=None), "not a CloudEvent"),
        "data given twice": (changed(data_base64="e30="), "not a CloudEvent|malformed event data"),
        "a bad time": (changed(time="noon"), "not a CloudEvent"),
        "bad data": (changed(data={"at": objects.SECRET_VALUE}), "malformed event data"),
        "too large": (bytes(MAX_EVENT_BYTES + 1), "larger than 2 MiB"),
    },
)
def test_a_bad_event_is_not_quoted(body, reason):
    with pytest.raises(BadInput, match=reason) as error:
        decode_event(body)
    assert objects.SECRET_VALUE not in str(error.value)
