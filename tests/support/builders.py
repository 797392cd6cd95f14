"""Helm records, cases and Holds, built without a cluster and without the codec under test."""

import base64
import gzip
import json
from datetime import UTC, datetime

from helmhold.model.case import Case, ObjectRef, Operation, Release, Rule
from helmhold.model.decision import Answer, Decision
from helmhold.model.hold import Hold, HoldSpec
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.stakes import DataObject, Stakes
from tests.support.objects import SECRET_VALUE

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
INSTALLED = "2026-01-01T10:00:00.123456789+01:00"
MANIFEST = (
    "---\n# Source: db/templates/claim.yaml\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: data\n"
)


def body(revision=1, status="deployed", installed=INSTALLED, **fields):
    """A release as Helm 3 writes it."""
    last = installed if revision == 1 else "2026-02-01T00:00:00Z"
    return {
        "name": "db",
        "namespace": "shop",
        "version": revision,
        "info": {"first_deployed": installed, "last_deployed": last, "deleted": "", "status": status},
        "chart": {"metadata": {"name": "postgres", "version": "1.0.0"}, "files": None},
        "config": {"password": SECRET_VALUE},
        "manifest": MANIFEST,
    } | fields


def stored(content, revision=1, status="deployed", kind="Secret"):
    """A record around these bytes."""
    data = base64.b64encode(content)
    metadata = {
        "name": f"sh.helm.release.v1.db.v{revision}",
        "namespace": "shop",
        "uid": f"record-{revision}",
        "creationTimestamp": "2026-01-01T09:00:00Z",
        "labels": {"owner": "helm", "name": "db", "version": str(revision), "status": status},
    }
    data = base64.b64encode(data) if kind == "Secret" else data
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {"release": data.decode()}}


def record(revision=1, status="deployed", kind="Secret", **fields):
    content = json.dumps(body(revision, status, **fields)).encode()
    return stored(gzip.compress(content, mtime=0), revision, status, kind)


def release(name="db", **fields):
    usual = {"namespace": "shop", "storage_namespace": "shop", "installed_at": NOW, "records": ("record-1",)}
    return Release(name=name, **usual | fields)


def claims(*names):
    return Stakes(data=tuple(DataObject(key=ObjectKey.at(CLAIM, name, "shop")) for name in names))


def case(**fields):
    usual = {"cluster": "prod", "rule": Rule.UNINSTALL, "operation": Operation.UNINSTALL, "requester": "deployer"}
    usual |= {"message": "The release is being uninstalled.", "release": release(), "stakes": claims("data")}
    return Case(**usual | fields)


def deletion(rule, kind, name, uid="object-1", **fields):
    deleted = ObjectRef(group=kind.group, kind=kind.kind, namespace="shop", name=name, uid=uid)
    return case(rule=rule, operation=Operation.DELETE, deleted=deleted, **fields)


def hold(of=None, answer=Answer.APPROVE, at=NOW, status=None, **spec):
    of = of or case()
    decision = Decision(answer=answer, by="on-call", at=at) if answer else None
    spec = HoldSpec(**dict(of), decision=decision, **spec)
    return Hold(id=of.hold_id, created=NOW, spec=spec, stored_status=status or {})
