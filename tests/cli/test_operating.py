"""The audit log, retention, metrics, and a bucket as the store."""

import json
import threading
from dataclasses import replace

import pytest
import urllib3
from google.auth.credentials import Credentials

from helmhold.adapters.google_clusters import google_connection
from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.watch import Watched, Watcher
from helmhold.model.keys import HOLD
from helmhold.sandbox.cluster import ADMIN
from helmhold.sandbox.processes import wait_for
from tests.support.bucket import Bucket


def audited(app, count):
    def entries():
        found = app.rig.json("audit", "-n", app.namespace, "--since", "1h")["entries"]
        return len(found) >= count and found

    return wait_for(entries, f"{count} entries in the audit log", 30)


def test_the_audit_log_has_the_whole_case_and_is_never_rewritten(rig):
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    rig.answer("approve", app.hold(), "--reason", "retired \x1b[2J")
    app.uninstall()
    app.hold(state="done")
    rig.cli("restore", "db", "-n", app.namespace, "--yes")
    entries = audited(app, 5)
    assert [(entry["action"], entry["by"]) for entry in entries] == [
        ("attempt", ADMIN),
        ("decision", ADMIN),
        ("allowed", ADMIN),
        ("outcome", None),
        ("restore", ADMIN),
    ]
    assert "retired \\x1b[2J" in rig.cli("audit", "db", "-n", app.namespace).stdout
    rig.start()
    rig.settle()
    assert audited(app, 5) == entries


def test_bypasses_and_protect_never_are_audited(rig):
    app = rig.app()
    for count, label in enumerate(
        ("helmhold.dev/protect=never", "helmhold.dev/bypass=true", "helmhold.dev/bypass-"), 1
    ):
        app.kubectl("label", "namespace", app.namespace, label)
        entries = audited(app, count)
    assert sorted((entry["action"], entry["message"].split(" Namespace")[0]) for entry in entries) == [
        ("bypass", "helmhold.dev/bypass=true was set on"),
        ("bypass", "helmhold.dev/bypass=true was taken off"),
        ("protect-never", "helmhold.dev/protect=never was set on"),
    ]


def test_retention_spares_the_last_good_snapshot_and_an_open_holds(rig):
    rig.start(env={"HELMHOLD_KEEP_SNAPSHOTS": "1", "HELMHOLD_KEEP_SNAPSHOTS_FOR": "0s"})
    app = rig.app()

    def revisions():
        return [snapshot["revision"] for snapshot in app.snapshots()]

    app.install()
    app.await_snapshot(1)
    app.upgrade()
    wait_for(lambda: revisions() == [2], "the first snapshot to go")
    app.fail_upgrade()
    app.await_snapshot(3)
    assert revisions() == [2, 3]
    # A rejected Hold stays on the snapshot that it was answered with, and can still be approved.
    app.kubectl("delete", "pvc/data", check=False)
    kept = rig.answer("reject", app.hold())["snapshot"]
    app.upgrade()
    wait_for(lambda: revisions() == [3, 4], "the second snapshot to go")
    assert app.snapshots()[0]["id"] == kept


@pytest.fixture
def bucket(tmp_path):
    with Bucket(tmp_path) as server:
        yield server.env


def assert_logged_and_counted(rig, hold):
    (line,) = (line for line in rig.output().splitlines() if "gate: held" in line and hold["id"] in line)
    assert json.loads(line)["severity"] == "INFO"
    with urllib3.PoolManager(ca_certs=rig.gate_certificate) as http:
        assert http.request("GET", f"{rig.gate_url}/healthz").status == 200
        metrics = http.request("GET", f"{rig.gate_url}/metrics").data.decode()
    assert 'helmhold_gate_requests_total{result="refused"}' in metrics
    assert 'helmhold_snapshots_total{result="verified"}' in metrics


def test_a_whole_case_with_a_bucket_json_logs_and_metrics(rig, bucket):
    rig.start("--cluster", "arn:aws:eks:eu-west-1:1:cluster/a_b", env=bucket | {"HELMHOLD_LOG_FORMAT": "json"})
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    hold = app.hold()
    assert_logged_and_counted(rig, hold)
    rig.answer("approve", hold)
    app.uninstall("--wait")
    assert rig.json("restore", "db", "-n", app.namespace, "--yes", env=bucket)["created"] == [1]
    app.upgrade()
    entries = rig.json("audit", "-n", app.namespace, env=bucket)["entries"]
    assert {entry["action"] for entry in entries} >= {"attempt", "decision", "restore"}
    assert {entry["cluster"] for entry in entries} == {"arn:aws:eks:eu-west-1:1:cluster/a_b"}
    (line,) = rig.cli("snapshots", env=bucket | {"AWS_SECRET_ACCESS_KEY": "wrong"}, exit_code=2).stderr.splitlines()
    assert "s3://helmhold/fleet" in line


def test_a_google_token_is_refreshed_when_it_goes_stale(rig):
    class Minted(Credentials):
        def refresh(self, request):
            self.token = rig.sandbox.kubectl("create", "token", next(accounts), "-n", "default").stdout.strip()

    accounts, credentials = iter(("first", "second")), Minted()
    rig.as_user("first")
    rig.as_user("second")
    connection = google_connection("gke", rig.sandbox.url, credentials)
    kube = Kube(replace(connection, cluster=connect(kubeconfig=str(rig.sandbox.kubeconfig)).cluster))
    assert kube.whoami() == kube.whoami() == "system:serviceaccount:default:first"
    credentials.token = None
    assert kube.whoami() == "system:serviceaccount:default:second"


def test_a_watch_that_gets_410_lists_again(rig, caplog):
    class Forgetful(Watcher):
        def announce_all(self):
            versions.append(super().announce_all())
            # From before the API server knew this kind.
            return versions[-1] if len(versions) > 1 else "1"

    versions, stop = [], threading.Event()
    threading.Thread(target=Forgetful(rig.kube, Watched(HOLD, lambda *_: None), stop).run, daemon=True).start()
    try:
        wait_for(lambda: len(versions) == 2, "the second list")
    finally:
        stop.set()
    assert "too old resource version" in caplog.text
