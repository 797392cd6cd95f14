"""Whatever arrives, the answer is a value or BadInput: never another exception, and never the input quoted."""

import contextlib
import gzip
import json
import subprocess
import sys
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helmhold.adapters.bus.cloudevent import decode_event, encode_event
from helmhold.events.classify import classify
from helmhold.gate.admission import Reply, parse_review
from helmhold.model.base import utc_now
from helmhold.model.errors import BadInput
from helmhold.model.events import Event, Finding, HoldChanged, ManagerChanged, RecordChanged, Tick
from helmhold.model.record import RecordHead, Status, decode_record, record_body, with_status
from tests.faults.damage import JSON, damaged
from tests.faults.world import World
from tests.support import builders

DRIVERS = st.sampled_from(["Secret", "ConfigMap"])


@given(JSON, st.text(max_size=50), st.sampled_from(Status), DRIVERS)
def test_a_new_status_changes_nothing_else_in_a_record(values, manifest, status, driver):
    record = builders.record(kind=driver, config={"any": values}, manifest=manifest)
    before, rewritten = record_body(record), with_status(record, status, "why")
    after = record_body(rewritten)
    assert RecordHead.of(rewritten).status == after["info"]["status"] == status
    assert after | {"info": None} == before | {"info": None}


@given(damaged(builders.body()).map(lambda body: gzip.compress(json.dumps(body).encode())) | st.binary(), DRIVERS)
def test_any_record_decodes_or_is_named_as_unreadable(content, driver):
    try:
        record = decode_record(builders.stored(content, kind=driver))
        assert all(obj.key.namespace for obj in record.manifest.objects())
    except BadInput as error:
        assert builders.SECRET_VALUE not in str(error)


STATEFUL_SET = {
    "apiVersion": "apps/v1",
    "kind": "StatefulSet",
    "metadata": {"name": "db", "annotations": {"a": "b"}},
    "spec": {
        "replicas": 1,
        "ordinals": {"start": 0},
        "volumeClaimTemplates": [{"metadata": {"name": "disk"}}],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    },
}


@given(damaged({"apiVersion": "v1", "kind": "List", "items": [STATEFUL_SET]}) | damaged(STATEFUL_SET))
def test_a_failed_revision_can_hold_any_manifest(document):
    """Helm stores what it rendered before the API server has judged it."""
    with contextlib.suppress(BadInput):
        for obj in decode_record(builders.record(manifest=json.dumps(document))).manifest.objects():
            assert not obj.claims or isinstance(obj.claims.replicas, int | None)


EVENTS = [
    json.loads(encode_event(Event("prod", payload)))
    for payload in (
        ManagerChanged(manager=World().helm_release),
        RecordChanged(record=RecordHead.of(builders.record())),
        HoldChanged(hold=builders.hold()),
        Tick(at=utc_now()),
    )
]


@given(st.sampled_from(EVENTS).flatmap(damaged).map(lambda event: json.dumps(event).encode()) | st.binary())
def test_any_event_is_classified_or_is_bad_input(body):
    """Anything else would be retried until it was dead-lettered, and hold back its release meanwhile."""
    with contextlib.suppress(BadInput):
        for event in classify(decode_event(body)):
            assert isinstance(decode_event(encode_event(event)).payload, Finding)


REVIEW = {"request": {"uid": "1", "operation": "UPDATE", "userInfo": {"username": "a"}, "object": builders.record()}}


@given(damaged(REVIEW).map(lambda review: json.dumps(review).encode()) | st.binary())
def test_any_admission_request_parses_or_is_bad_input(body):
    with contextlib.suppress(BadInput):
        request = parse_review(body)
        head = RecordHead.of(request.obj)
        assert head is None or head.ref.name == "db"


@given(st.text(min_size=1))
def test_a_refusal_is_always_a_403_on_one_line(text):
    response = Reply(refusal=text, warnings=(text,)).review("1")["response"]
    assert (response["allowed"], response["status"]["code"]) == (False, 403)
    assert response["status"]["message"].isprintable()
    assert response["warnings"][0].isprintable()


UNDER_A_MEMORY_CAP = """
import json, resource, sys
from helmhold.model.record import UnreadableRecord, decode_record
resource.setrlimit(resource.RLIMIT_DATA, (200 * 2**20,) * 2)
try:
    decode_record(json.load(sys.stdin)).manifest.objects()
except Exception as error:
    print(type(error).__name__, error)
"""


def bomb():
    """Half a gigabyte of zeros, in a record that the API server would store."""
    packer = zlib.compressobj(wbits=zlib.MAX_WBITS | 16)
    head = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return builders.stored(head + (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)) * 512)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (bomb, "more than 32 MiB"),
        (lambda: builders.stored(gzip.compress(b"[" * 10**6)), "cannot read Helm record"),
        (lambda: builders.record(manifest="kind: X\nmetadata: " + "[" * 10**6), "nesting depth"),
    ],
    ids=["decompression bomb", "deep JSON", "deep YAML"],
)
def test_an_oversized_record_is_refused_under_a_memory_cap(record, cause):
    command = [sys.executable, "-c", UNDER_A_MEMORY_CAP]
    result = subprocess.run(command, input=json.dumps(record()), capture_output=True, text=True, check=True)
    assert cause in result.stdout
