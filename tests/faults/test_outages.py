"""The gate slow, the API server restarting, the store failing, and answers in the middle of retries."""

import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helmhold.model.base import labels_of
from helmhold.sandbox.processes import wait_for
from tests.support import objects
from tests.support.bucket import Bucket
from tests.support.managers import HelmRelease

RECORD = objects.obj("v1", "Secret", "sh.helm.release.v1.db.v1")


@pytest.fixture
def app(rig):
    app = rig.app()
    app.install()
    return app


def uninstall_past_a_frozen_gate(app, after_the_mark=lambda: None):
    """The gate misses the mark, and is back for the deletes."""
    app.rig.process.signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            uninstall = pool.submit(app.uninstall_is_refused)
            wait_for(lambda: labels_of(app.live(RECORD))["status"] == "uninstalling", "the webhook to time out")
            after_the_mark()
        finally:
            app.rig.process.signal(signal.SIGCONT)
        return uninstall.result()


def test_a_gate_that_is_too_slow_for_the_mark_comes_back_in_mid_uninstall(app):
    assert "helmhold: held" in uninstall_past_a_frozen_gate(app).stderr
    assert app.hold()["snapshot"]
    wait_for(lambda: app.history() == [(1, "deployed")], "the mark's repair")
    app.assert_intact()


def test_a_restart_of_the_api_server_loses_neither_a_hold_nor_an_uninstall_that_it_cuts_in_two(app):
    held = app.rig.app()
    held.install()
    release = HelmRelease(held)
    release.apply(releaseName="other")
    hold = held.hold()

    uninstall_past_a_frozen_gate(app, after_the_mark=app.rig.sandbox.start_api_server)
    assert app.rig.await_hold(app.namespace, timeout=90)["snapshot"]
    wait_for(lambda: app.history() == [(1, "deployed")], "the mark's repair")
    app.assert_intact()

    held.uninstall_is_refused()
    held.assert_objects_intact()
    assert [each["id"] for each in held.holds()] == [hold["id"]]
    release.apply()
    release.await_paused(False)
    held.assert_intact()


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("filling a disk needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_with_the_store_full_the_alert_goes_out_and_the_snapshot_follows(rig, small_disk):
    rig.start("--store", small_disk)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "ballast").write_bytes(bytes(17 * 2**20))
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    assert "No space left" in app.alert("(waiting)")
    rig.cli("approve", app.hold()["id"], "--yes", exit_code=1)
    (small_disk / "ballast").unlink()
    wait_for(lambda: app.hold()["snapshot"], "the snapshot")
    app.assert_intact()


def test_with_the_bucket_down_or_frozen_the_alert_goes_out_and_the_snapshot_follows(rig, tmp_path):
    def sit_out(outage, cause):
        start = len(rig.output())
        bucket.process.signal(outage)
        app = rig.app()
        app.install()
        app.uninstall_is_refused()
        assert "Snapshot FAILED" in app.alert("(waiting)")
        wait_for(lambda: cause in rig.output()[start:], "the cause in the log")
        bucket.start()
        wait_for(lambda: app.hold()["snapshot"], "the snapshot", 90)
        app.assert_objects_intact()

    with Bucket(tmp_path) as bucket:
        rig.start(env=bucket.env | {"AWS_TIMEOUT": "3s"})
        sit_out(signal.SIGKILL, "error sending request")
        sit_out(signal.SIGSTOP, "it has stopped answering")


def test_a_snapshot_that_was_damaged_in_the_store_is_taken_again_for_a_hold(app):
    damaged = app.await_snapshot(1)
    (app.rig.state_dir / "store" / damaged["path"]).write_bytes(b"bit rot")
    app.uninstall_is_refused()
    assert app.hold()["snapshot"] not in (None, damaged["id"])
    assert "nothing to do" in app.rig.cli("restore", "db", "-n", app.namespace, "--dry-run").stdout


@pytest.mark.parametrize("answer", ["reject", "approve"])
def test_an_answer_arrives_while_a_controller_retries(app, answer):
    HelmRelease(app)
    controller = ("--kube-as-user", "system:serviceaccount:ci:deployer", "--kube-as-group", "system:masters")
    results, stop = [], threading.Event()

    def retry():
        while not stop.is_set() and 0 not in results:
            results.append(app.uninstall(*controller, check=False).returncode)

    with ThreadPoolExecutor() as pool:
        try:
            retrying = pool.submit(retry)
            app.rig.answer(answer, app.hold())
            tries = len(results)
            wait_for(lambda: 0 in results or len(results) > tries + 2, "more retries")
        finally:
            stop.set()
        retrying.result()
    assert len(app.holds()) == 1
    if answer == "approve":
        assert app.hold(state="done")
        assert app.is_gone(objects.claim())
    else:
        assert 0 not in results
        app.assert_intact()
