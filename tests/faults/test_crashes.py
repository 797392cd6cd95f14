"""SIGKILL after every single write, from the attempt to the outcome."""

import re
import sys
from pathlib import Path

import pytest

from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.support.managers import HelmRelease
from tests.support.rig import Rig


@pytest.fixture(scope="module")
def crashing(binaries, tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("crashing"), binaries) as sandbox:
        rig = Rig(sandbox)
        rig.install_minimal_crds()
        rig.start()
        policy = sandbox.folder / "policy.yaml"
        policy.write_text("rules: [{namespaces: ['brief-*'], keepVolumesFor: 3s}]")
        settings = {"HELMHOLD_TICK_SECONDS": "1", "HELMHOLD_POLICY": str(policy)}
        command = [sys.executable, Path(__file__).with_name("crashing.py"), "run", "--gate-url", rig.gate_url]
        rig.process = sandbox.spawn("helmhold", command, rig.env | rig.as_chart() | settings)
        yield rig


@pytest.fixture
def release(crashing):
    app = crashing.app()
    app.install([*objects.database(), objects.hook()])
    # Made after the routine snapshot, so that a Hold has to take one of its own.
    app.await_snapshot(1)
    release = HelmRelease(app)
    await_gate(crashing)
    return release


def await_gate(rig):
    wait_for(lambda: rig.cli("doctor", exit_code=None).exit_code == 0, "a life that answers")


def until_it_passes(command):
    """With the gate in mid-restart a delete fails closed, and its author tries again."""
    wait_for(lambda: command().returncode == 0, "the command to pass", 90)


def deaths(rig, since):
    return re.findall(r"KILLED after \w+ (.*)", rig.output()[since:])


def test_an_uninstall_from_its_mark_to_its_approved_end(release):
    app, rig = release.app, release.app.rig
    start = len(rig.output())
    app.uninstall_is_refused()
    hold = rig.await_hold(app.namespace, timeout=90)
    assert hold["snapshot"]
    assert release.paused
    # The gate died with the Hold written and its answer unsent, so the mark was stored.
    wait_for(lambda: app.history() == [(1, "deployed")], "the mark's repair")
    app.assert_objects_intact()
    app.alert("(waiting)")

    rig.answer("approve", hold)
    release.await_paused(False)
    until_it_passes(lambda: app.uninstall("--wait", check=False))
    assert not rig.await_hold(app.namespace, state="done", timeout=90)["outcome"]["unapproved"]
    assert len(app.holds()) == 1

    app.install()
    app.uninstall_is_refused()
    # A gate in mid-restart refuses anything. Only a new question shows that the approval is spent.
    assert rig.await_hold(app.namespace, timeout=90)["id"] != hold["id"]
    app.assert_objects_intact()
    steps = " ".join(deaths(rig, start))
    for step in ("POST /apis/helmhold.dev/v1/holds", "PATCH /apis/helm.toolkit", "snapshots/", "/status", "secrets/"):
        assert step in steps


def test_a_retarget_that_is_reverted_leaves_no_pause(release):
    app = release.app
    release.apply(releaseName="other")
    release.await_paused()
    app.rig.await_hold(app.namespace, timeout=90)
    release.apply()
    release.await_paused(False)
    assert app.hold(state="withdrawn")
    app.assert_intact()


def test_a_volume_from_its_keep_to_its_expiry(crashing):
    app = crashing.app(prefix="brief")
    app.install([disks.claim()])
    disk, start = Disk(app), len(crashing.output())
    wait_for(lambda: app.kubectl("delete", "pvc/data", check=False).returncode and app.holds(), "a Hold")
    crashing.answer("approve", crashing.await_hold(app.namespace, timeout=90))

    disk.await_released()
    disk.await_wiped()

    assert sum(disk.key.name in death for death in deaths(crashing, start)) >= 3
    entries = crashing.json("audit", "-n", app.namespace)["entries"]
    assert {"keep", "expiry"} <= {entry["action"] for entry in entries}


# Last, because its final refusals open two Holds, each of whose steps would cost the next test a life.
def test_an_approved_delete_is_carried_out_once(release):
    app, rig = release.app, release.app.rig
    # A delete that finds the gate in mid-restart fails closed, and opens no Hold.
    wait_for(lambda: release.delete(check=False).returncode and app.holds(), "a Hold")
    rig.answer("approve", rig.await_hold(app.namespace, timeout=90))
    release.await_gone()
    rig.await_hold(app.namespace, state="done", timeout=90)
    successor = HelmRelease(app)
    assert successor.delete(check=False).returncode
    app.uninstall_is_refused()
    app.assert_objects_intact()
