"""What version 0.1 stored, every later version must read. Add fixtures for a new format; never regenerate these.

The snapshot and the Hold come from a real run: Helm 3 wrote revision 1, and Helm 4 revision 2.
"""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from helmhold.adapters.agekeys import read_identities
from helmhold.adapters.store import Store
from helmhold.model.hold import Hold
from helmhold.model.keys import Kind
from helmhold.model.policy import parse_policy
from helmhold.model.record import decode_record, record_body
from helmhold.recovery.pure.restoring import plan_restore
from helmhold.recovery.snapshots import Snapshots
from tests.support.rig import invoke

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def test_a_snapshot_opens_and_can_be_restored():
    snapshots = Snapshots(Store(str(FORMAT_1 / "store")))
    (name,) = snapshots.names()
    snapshot = snapshots.read(name, read_identities(FORMAT_1 / "test-key.txt"))
    assert (snapshot.cluster, str(snapshot.release)) == ("sandbox", "shop/db")
    assert [manager["kind"] for manager in snapshot.managers] == ["HelmRelease"]
    records = plan_restore(snapshot.records, []).create
    assert [record_body(record)["info"]["status"] for record in records] == ["superseded", "deployed"]
    for record in map(decode_record, records):
        assert {obj.key.name for obj in record.manifest.objects()} == {"data", "password", "db"}
        assert [hook.key.name for hook in record.delete_hooks.objects()] == ["hook"]


@pytest.mark.parametrize(("cluster", "listed"), [("sandbox", [("e9df7c7619", "shop", "db", 2)]), ("other", [])])
def test_a_snapshot_is_listed_without_the_key(cluster, listed):
    result = invoke("snapshots", "--store", FORMAT_1 / "store", "-o", "json", env={"HELMHOLD_CLUSTER": cluster})
    found = json.loads(result.stdout)["snapshots"]
    assert [(each["id"], each["namespace"], each["release"], each["revision"]) for each in found] == listed


def test_a_hold_keeps_its_answer_and_its_name():
    stored = json.loads((FORMAT_1 / "hold.json").read_text())
    hold = Hold.of(stored)
    assert (hold.state(hold.created), hold.decision.reason, hold.status.pause) == ("rejected", "a typo", "paused")
    # With another fingerprint, the next retry of the same attempt would open a second Hold.
    assert (hold.spec.hold_id, hold.spec.fingerprint) == (hold.id, stored["spec"]["fingerprint"])


def test_a_policy_keeps_its_meaning():
    policy = parse_policy((FORMAT_1 / "policy.yaml").read_bytes(), "policy.yaml")
    assert policy.added_kinds == {Kind("postgresql.cnpg.io", "Cluster")}
    assert (policy.cleanup_window, policy.approval_lasts) == (timedelta(minutes=10), timedelta(hours=2))
    assert policy.protection("prod", "preview-1", []).protect == "never"
    assert policy.protection("staging-1", "shop", []).mode == "observe"
    assert policy.protection("prod", "shop", [{"tier": "gold"}]).protect == "always"


def test_an_audit_entry_is_read():
    (entry,) = json.loads(invoke("audit", "--store", FORMAT_1 / "store", "-o", "json").stdout)["entries"]
    assert (entry["format"], entry["cluster"], entry["action"], entry["by"]) == (
        1,
        "central",
        "attempt",
        "sandbox-admin",
    )
