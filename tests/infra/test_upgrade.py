"""A live installation of 0.1, with its own chart and code, is upgraded while people keep trying to uninstall."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from functools import partial

import pytest

from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import wait_for
from tests.infra.chart import CHART, IDENTITY, Installation, Service
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.support.managers import HelmRelease
from tests.support.quorums import ANSWERS_HOLDS
from tests.support.rig import Rig

RELEASED = "bb3f49ee0d6dcded3f0bd6ceac350eaf285bcc6c"


def checkout(commit, folder):
    """The released code and chart, from the project's history."""
    command = ["git", "-C", CHART.parents[1], "archive", commit, "shared", "infra/chart"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"commit {commit[:7]} is not in this checkout's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return checkout(RELEASED, tmp_path_factory.mktemp("released"))


class Upgradable(Installation):
    chart = CHART

    def helm(self, *args, **options):
        return super().helm(*(self.chart if arg == CHART else arg for arg in args), **options)


class MixingService(Service):
    """The API server keeps its connections, and would otherwise never try the new replica while the old one runs."""

    def __init__(self):
        self._clients = []
        super().__init__()

    def finish_request(self, client, address):
        self._clients.append(client)
        super().finish_request(client, address)

    def hang_up(self):
        # Helm connects twice, so without this each webhook would always reach the same replica.
        next(self._turn)
        while self._clients:
            with contextlib.suppress(OSError):
                self._clients.pop().shutdown(socket.SHUT_RDWR)


@pytest.fixture
def installation(released, binaries, tmp_path):
    with Sandbox(tmp_path, binaries) as sandbox, MixingService() as service:
        rig = Rig(sandbox)
        rig.install_minimal_crds()
        yield (found := Upgradable(rig, service))
        for pod in found.every_pod:
            print(pod.name, pod.process.output())
            assert not pod.said("Traceback")


@contextlib.contextmanager
def attempts(service, *apps):
    """Uninstalls and deletes of claims, one after another. Yields a function that waits for one more of each."""
    stop, results = threading.Event(), []

    def attempt():
        delete_claim = partial(apps[0].kubectl, "delete", "pvc", "data", "--wait=false")
        for command in itertools.cycle([*(app.uninstall for app in apps), delete_claim]):
            # With no pause, the attempts would take a whole core from the replicas that are starting.
            if stop.wait(0.4):
                return
            service.hang_up()
            results.append(command(check=False))

    def one_more_round():
        enough = len(results) + len(apps) + 1
        wait_for(lambda: len(results) > enough, "more attempts")

    thread = threading.Thread(target=attempt)
    thread.start()
    try:
        yield one_more_round
    finally:
        stop.set()
        thread.join()
    assert [each.args for each in results if not each.returncode or "helmhold: held" not in each.stderr] == []
    assert [each.stderr for each in results if "failed calling webhook" in each.stderr] == []


def requests_answered(pod):
    lines = pod.get("/metrics").data.decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("helmhold_gate_requests_total"))


def test_a_rolling_upgrade_admits_nothing_and_keeps_every_hold_and_snapshot(installation, released, tmp_path):
    rig, as_released = installation.rig, {"PYTHONPATH": str(released / "shared")}

    def released_cli(*args):
        return rig.sandbox.run(sys.executable, "-m", "helmhold", *args, env=rig.env | as_released, check=False)

    installation.chart = released / "infra" / "chart"
    installation.install()
    (old,) = installation.start(env=as_released)
    assert released_cli("doctor", "--wait", "30", "--enforcing").returncode == 0
    assert not rig.sandbox.kubectl("get", "validatingadmissionpolicy", "helmhold-quorums", check=False).stdout

    waiting, approved, moved = rig.app(), rig.app(), rig.app()
    tightened, late = rig.app(prefix="two"), rig.app(prefix="two", helm=4)
    waiting.install([disks.claim(), objects.password(), objects.service()])
    disk = Disk(waiting)
    for app in (approved, moved, tightened, late):
        app.install([objects.claim(), objects.password()])
    for app in (waiting, approved, tightened):
        app.uninstall_is_refused()
    release = HelmRelease(moved)
    release.apply(storageNamespace="elsewhere")
    before = {app: app.hold() for app in (waiting, approved, tightened, moved)}
    for app in (approved, tightened):
        rig.answer("approve", before[app])
    snapshots = {each["id"] for each in rig.json("snapshots")["snapshots"]}
    dana = rig.as_user("dana", ANSWERS_HOLDS)

    with attempts(installation.service, waiting, moved, late) as one_more_round:
        installation.chart = CHART
        installation.install(policy={"rules": [{"namespaces": ["two-*"], "approvals": 2}]})
        (new,) = installation.start()
        answered = {pod: requests_answered(pod) for pod in (old, new)}
        wait_for(lambda: all(requests_answered(pod) > n for pod, n in answered.items()), "both versions to answer")
        assert installation.leader() is old

        # The newer CLI opens this Hold with its quorum, and the older leader and gate then have to respect it.
        allowance = rig.json("allow", late.name, "-n", late.namespace, "--reason", "rebuild")
        assert (allowance["state"], len(allowance["agreements"])) == ("waiting", 1)
        assert "takes the people" in released_cli("approve", allowance["id"], "--yes").stderr
        one_more_round()

        os.kill(old.process.pid, signal.SIGTERM)
        wait_for(lambda: old.probe("readinessProbe") != 200, "the old replica to say that it is leaving")
        installation.drop(old)
        wait_for(lambda: not old.process.running and installation.leader() is new, "the new replica to lead")
        one_more_round()

    rig.cli("doctor", "--enforcing")
    for app in (waiting, moved, late):
        app.assert_objects_intact()
    disk.assert_in_use()
    assert [hold["id"] for hold in waiting.holds("uninstall")] == [before[waiting]["id"]]
    assert snapshots <= {each["id"] for each in rig.json("snapshots")["snapshots"]}
    assert release.paused

    # One person's approval no longer counts where the policy now asks for two. Elsewhere it still does.
    assert tightened.hold()["id"] == before[tightened]["id"]
    tightened.uninstall_is_refused()
    tightened.assert_objects_intact()
    approved.uninstall()
    assert rig.json("approve", allowance["id"], "--yes", env=dana)["state"] == "approved"
    late.uninstall()

    (key := tmp_path / "key.txt").write_text(f"{IDENTITY}\n")
    rig.answer("approve", before[waiting])
    waiting.uninstall()
    disks.await_kept(waiting)
    rig.cli("undo", before[waiting]["id"], "--yes", "--key-file", key)
    disk.assert_back()
    restoring = ("restore", approved.name, "-n", approved.namespace, "--yes", "--key-file", key)
    assert rig.json(*restoring, "--snapshot", before[approved]["snapshot"])["created"] == [1]
