"""The chart, installed by real Helm, with real replicas that have only its ServiceAccount's rights.

The tests share one installation and run in order, through to its removal.
"""

import contextlib
import json
import os
import signal
import socket
import ssl
import threading

import pytest

from helmhold.adapters.kubernetes import ApiError
from helmhold.adapters.manifests import manifest
from helmhold.adapters.registration import is_registered
from helmhold.gate.replies import PROBE_ANSWER
from helmhold.model.keys import ObjectKey
from helmhold.model.names import HELM_HOOK, PROBE
from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import free_port, wait_for
from tests.infra.chart import NAMESPACE, TLS_SECRET, Installation, Service
from tests.support import objects
from tests.support.managers import HelmRelease
from tests.support.rig import Rig

ONCALL = {"kind": "ServiceAccount", "name": "oncall", "namespace": "default"}


@pytest.fixture(scope="module")
def chart(binaries, tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("chart"), binaries) as sandbox, Service() as service:
        rig = Rig(sandbox)
        rig.install_minimal_crds()
        installation = Installation(rig, service)
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        rig.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}})
        # The strictest policy, which covers helmhold's own release too.
        installation.install(rbac={"approvers": [ONCALL]}, policy={"rules": [{"protect": "always"}]})
        installation.start(2)
        rig.cli("doctor", "--wait", 30, "--enforcing")
        yield installation
        for pod in installation.every_pod:
            assert not pod.said("Traceback"), pod.process.output()


@contextlib.contextmanager
def traffic(chart):
    """Dry runs through a webhook that fails closed. The API server reconnects whenever the trust bundle changes."""
    stop, answers = threading.Event(), []
    probe = objects.within("default", objects.obj("v1", "ConfigMap", "probe", {HELM_HOOK: "pre-delete"}))
    probe["metadata"]["labels"] = {PROBE: "true"}

    def through_the_api_server():
        try:
            return chart.rig.kube.create(probe, dry_run=True)
        except ApiError as error:
            return "ok" if PROBE_ANSWER in str(error) else error

    def send():
        while not stop.wait(0.03):
            answers.append(through_the_api_server())

    thread = threading.Thread(target=send)
    thread.start()
    try:
        wait_for(lambda: answers, "traffic")
        yield
        sent = len(answers)
        wait_for(lambda: len(answers) > sent + 5, "more traffic")
    finally:
        stop.set()
        thread.join()
    assert [answer for answer in answers if answer != "ok"] == []


def served_certificate(pod):
    return ssl.get_server_certificate(("127.0.0.1", pod.port)).encode()


def left_registered(rig):
    return [key for name in ("webhooks", "policies") for key in map(ObjectKey.of, manifest(name)) if rig.kube.get(key)]


def test_replicas_that_start_together_share_one_certificate_and_one_leads(chart):
    pods = chart.service.pods
    assert {served_certificate(pod) for pod in pods} == {chart.keyring().current.certificate_pem}
    leader = wait_for(chart.leader, "a leader")
    assert [pod for pod in pods if pod.said("is now the leader")] == [leader]
    assert [pod.probe(name) for pod in pods for name in ("startupProbe", "livenessProbe")] == [200] * 4
    assert b"python_info" in leader.get("/metrics").data


def test_the_pods_pass_the_restricted_security_standard(chart):
    wait_for(
        lambda: (
            len(json.loads(chart.rig.sandbox.kubectl("get", "pods", "-n", NAMESPACE, "-o", "json").stdout)["items"])
            == 2
        ),
        "Pods",
    )


def test_an_uninstall_is_held_until_someone_with_only_the_approver_role_approves(chart):
    rig, app = chart.rig, chart.rig.app()
    app.install()
    app.uninstall_is_refused()
    hold = app.hold("uninstall")
    assert hold["snapshot"]
    app.assert_objects_intact()
    approved = rig.json("approve", hold["id"], "--yes", env=rig.as_user("oncall"))
    assert approved["decision"]["by"] == "system:serviceaccount:default:oncall"
    app.uninstall()
    app.hold("uninstall", "done")


def test_a_retarget_is_paused_and_an_approved_delete_is_carried_out(chart):
    app = chart.rig.app()
    app.install()
    release = HelmRelease(app)
    release.apply(storageNamespace="elsewhere")
    assert release.paused
    app.hold("storage-namespace-changed")
    release.apply()
    release.await_paused(False)
    assert release.delete(check=False).returncode != 0
    chart.rig.answer("approve", app.hold("manager-deleted"))
    release.await_gone()
    assert not [pod.name for pod in chart.every_pod if pod.said("missing permission")]


def test_deleting_the_secret_rotates_the_certificate_with_no_failed_request(chart):
    old = chart.keyring().current

    def rotated():
        keyring = chart.keyring()
        return keyring and keyring.current != old and not keyring.previous and keyring

    with traffic(chart):
        chart.rig.kube.delete(TLS_SECRET)
        new = wait_for(rotated, "the old certificate to lose its trust")
    assert {served_certificate(pod) for pod in chart.service.pods} == {new.current.certificate_pem}


def test_a_rolling_update_fails_no_request_and_hands_over_the_lease(chart):
    leader = wait_for(chart.leader, "a leader")

    def says_that_it_is_leaving():
        answer = leader.get(leader.container["readinessProbe"]["httpGet"]["path"])
        return (answer.status, answer.headers.get("Connection")) == (503, "close")

    with traffic(chart):
        os.kill(leader.process.pid, signal.SIGTERM)
        wait_for(says_that_it_is_leaving, "the leader to fail its probe and close its connections")
        chart.drop(leader)
        wait_for(lambda: not leader.process.running, "the leader to exit")
    assert wait_for(chart.leader, "the next leader") is not leader


def test_when_the_leader_dies_the_other_replica_takes_over(chart):
    leader = wait_for(chart.leader, "a leader")
    (standby,) = chart.start()
    app = chart.rig.app()
    app.install()
    assert not standby.said("is now the leader")
    chart.drop(leader)
    leader.process.kill()
    app.uninstall_is_refused()
    assert app.hold("uninstall")["snapshot"]
    assert chart.leader() is standby
    app.assert_intact()


def test_removal_names_the_pause_that_it_leaves_and_no_replica_registers_again(chart):
    rig, app = chart.rig, chart.rig.app()
    app.install()
    release = HelmRelease(app)
    release.apply(storageNamespace="elsewhere")
    hold = app.hold("storage-namespace-changed")
    (pod,) = chart.service.pods

    warnings = chart.helm("uninstall", "helmhold").stderr
    assert f"release {app.namespace}/db paused (Hold {hold['id']})" in warnings
    assert warnings.count("helmhold leaves") == 1
    wait_for(lambda: not left_registered(rig) and not chart.keyring(), "the garbage collector")
    # Even with every right, a replica that restarts finds the chart gone.
    restarted = rig.sandbox.run(
        *pod.command, env=pod.env | rig.env | {"HELMHOLD_LISTEN": f"127.0.0.1:{free_port()}"}, check=False
    )
    assert "chart is not installed" in restarted.stderr
    assert pod.process.running
    assert not left_registered(rig)
    assert release.paused
    assert is_registered(rig.kube, "crd")
    chart.drop(pod)
    pod.process.kill()


def test_a_plain_agent_at_a_gate_url_holds_with_its_fewer_rights(chart):
    rig, url = chart.rig, f"https://127.0.0.1:{chart.service.port}"
    chart.install(major=4, mode="agent", agent={"project": "central"})
    # No Pod has registered yet, as after the emergency bypass. A laptop that came first would keep them all out.
    laptop = rig.cli("run", "--mode", "observe", "--gate-url", f"https://127.0.0.1:{free_port()}", exit_code=1)
    assert "its chart is installed" in laptop.stderr
    # A Pub/Sub that never answers: the gate does not depend on it.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        pubsub = f"127.0.0.1:{silent.getsockname()[1]}"
        (pod,) = chart.start(env={"HELMHOLD_GATE_URL": url, "PUBSUB_EMULATOR_HOST": pubsub})
        rig.cli("doctor", "--wait", 30, "--enforcing")
        registered = rig.kube.get(ObjectKey.of(manifest("webhooks")[0]))["webhooks"][0]["clientConfig"]["url"]
        assert registered.startswith(f"{url}/gate-key-")
        app = rig.app()
        app.install()
        app.uninstall_is_refused()
        app.hold("uninstall", "securing")
        app.assert_intact()
        assert chart.leader() is pod
        assert not pod.said("missing permission")
        chart.drop(pod)
        pod.process.kill()


def test_dead_pods_do_not_block_removal(chart):
    rig = chart.rig
    assert "failed calling webhook" in rig.cli("doctor", exit_code=1).output
    chart.helm("uninstall", "helmhold", "--no-hooks", major=4)
    wait_for(lambda: not left_registered(rig), "the garbage collector")
    assert "helmhold" not in rig.sandbox.kubectl("get", "clusterroles,clusterrolebindings", "-o", "name").stdout
