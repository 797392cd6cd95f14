"""Helm's records, read and rewritten."""

import base64
import gzip
import json
from datetime import UTC, datetime

import pytest

from helmhold.model.manifest import BrokenManifest
from helmhold.model.record import (
    MAX_RECORD_BYTES,
    RecordHead,
    Status,
    UnreadableRecord,
    decode_record,
    record_body,
    with_status,
)
from tests.support.builders import INSTALLED, body, record, stored
from tests.support.objects import SECRET_VALUE
from tests.support.table import situations

DRIVERS = pytest.mark.parametrize("kind", ["Secret", "ConfigMap"])
HELM_3 = json.dumps(body()).encode()
HELM_4 = json.dumps(
    body(apply_method="ssa", info={"first_deployed": INSTALLED, "last_deployed": INSTALLED, "status": "deployed"})
).encode()


@DRIVERS
@situations("content", {"helm 3": gzip.compress(HELM_3), "helm 4": gzip.compress(HELM_4), "plain JSON": HELM_3})
def test_a_record_is_read(content, kind):
    found = decode_record(stored(content, kind=kind))
    assert (found.namespace, found.chart, found.chart_version) == ("shop", "postgres", "1.0.0")
    assert found.first_deployed == datetime(2026, 1, 1, 9, 0, 0, 123456, UTC)
    assert found.is_install
    assert [str(obj.key) for obj in found.manifest.objects()] == ["PersistentVolumeClaim shop/data"]
    assert SECRET_VALUE not in repr(found)


@situations("info", {"helm 3 writes an empty string": {"first_deployed": ""}, "helm 4 leaves it out": {}})
def test_an_unset_time(info):
    assert decode_record(record(info=info)).first_deployed is None


def test_only_delete_hooks_are_kept():
    events = {"backup": ["pre-upgrade", "pre-delete"], "sweep": ["post-delete"], "migrate": ["pre-upgrade"], "x": None}
    hooks = [{"events": on, "manifest": f"kind: Job\nmetadata: {{name: {name}}}"} for name, on in events.items()]
    assert [hook.key.name for hook in decode_record(record(hooks=hooks)).delete_hooks.objects()] == ["backup", "sweep"]


CRD = b"apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets.example.com}\n"


@situations(
    ("path", "content", "shipped"),
    {
        "in crds": ("crds/widgets.yaml", CRD, True),
        "saved with a byte order mark": ("crds/widgets.yml", b"\xef\xbb\xbf" + CRD, True),
        "in another folder": ("examples/widgets.yaml", CRD, False),
        "broken and never applied": ("crds/widgets.yaml", CRD + b"{", False),
    },
)
def test_a_charts_crds(path, content, shipped):
    chart = {"files": [{"name": path, "data": base64.b64encode(content).decode()}]}
    assert decode_record(record(chart=chart)).ships_crd("widgets.example.com") is shipped


@situations(
    ("obj", "reason"),
    {
        "no data": (record() | {"data": None}, "not base64 of gzip"),
        "not base64": (record() | {"data": {"release": "a"}}, "not base64 of gzip"),
        "cut short": (stored(gzip.compress(HELM_3)[:-20]), "cut short"),
        "not JSON": (stored(b"{" + SECRET_VALUE.encode()), "JSON"),
        "JSON of something else": (stored(json.dumps({"password": SECRET_VALUE}).encode()), "info|not a release"),
        "too large": (stored(gzip.compress(bytes(MAX_RECORD_BYTES + 1), 1)), "more than 32 MiB"),
        "millions of documents": (record(manifest="\n---" * 2_500_000), "more than 50,000 documents"),
        "millions of lines": (record(manifest="\n- a" * 1_000_001), "more than 1,000,000 lines and values"),
        "millions of values": (record(config=[0] * 1_000_001), "more than 1,000,000 lines and values"),
    },
)
@pytest.mark.parametrize("read", [decode_record, record_body])
def test_an_unreadable_record_is_named_and_never_quoted(read, obj, reason):
    with pytest.raises(UnreadableRecord, match=reason) as error:
        read(obj)
    assert "shop/sh.helm.release.v1.db.v1" in str(error.value)
    assert SECRET_VALUE not in str(error.value)


@situations(
    ("text", "reason"),
    {
        "too many values": ("a: [" + "0," * 300_000 + "]", "more than 250,000 values"),
        "nested in flow style": ("a: " + "[" * 200_000, "nesting depth"),
        "nested in block style": ("- " * 200_000, "nesting depth"),
    },
)
def test_a_document_that_would_exhaust_memory_or_the_stack_is_not_parsed(text, reason):
    with pytest.raises(BrokenManifest, match=reason):
        decode_record(record(manifest=text)).manifest.objects()


@DRIVERS
def test_a_new_status_goes_into_label_and_body_and_the_rest_is_kept(kind):
    marked = record(status="uninstalling", kind=kind, field_of_a_later_helm=[1])
    marked["metadata"]["annotations"] = {"helmhold.dev/admitted": "true", "team": "shop"}
    repaired = with_status(marked, Status.DEPLOYED, "Repaired")
    info = {"first_deployed": INSTALLED, "last_deployed": INSTALLED, "status": "deployed", "description": "Repaired"}
    assert record_body(repaired) == body(field_of_a_later_helm=[1], info=info)
    assert repaired["metadata"]["annotations"] == {"team": "shop"}
    assert (RecordHead.of(repaired).status, RecordHead.of(marked).status) == (Status.DEPLOYED, Status.UNINSTALLING)


@situations(
    "labels",
    {"another owner": {"owner": "tiller"}, "a copy under another name": {"name": "x"}, "no revision": {"version": ""}},
)
def test_a_lookalike_is_not_a_record(labels):
    obj = record()
    obj["metadata"]["labels"] |= labels
    assert RecordHead.of(obj) is None


def test_a_status_of_a_later_helm_is_unknown():
    assert RecordHead.of(record(status="hibernating")).status == Status.UNKNOWN
