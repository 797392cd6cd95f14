"""From 0.2.0, whose webhooks have no secret path, to this version and back, while people keep trying to delete."""

import os
import signal
import sys

import pytest

from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import wait_for
from tests.infra.chart import CHART, TLS_SECRET
from tests.infra.test_upgrade import MixingService, Upgradable, attempts, checkout
from tests.support import objects
from tests.support.reviews import post, registered_path
from tests.support.rig import Rig

RELEASED = "f98bdf011649a88e9aeac34cf1d48b9941dc66aa"
QUICK = {"HELMHOLD_PATH_OVERLAP_SECONDS": "3"}


@pytest.fixture
def installation(binaries, tmp_path):
    with Sandbox(tmp_path, binaries) as sandbox, MixingService() as service:
        yield (found := Upgradable(Rig(sandbox), service))
        for pod in found.every_pod:
            print(pod.name, pod.process.output())
            assert not pod.said("Traceback")
            assert not pod.said("gate-key-")


def answers_on(pod, path):
    return post(f"https://127.0.0.1:{pod.port}{path or '/'}").status != 403


def stop(installation, pod):
    os.kill(pod.process.pid, signal.SIGTERM)
    wait_for(lambda: pod.probe("readinessProbe") != 200, "the replica to say that it is leaving")
    installation.drop(pod)
    wait_for(lambda: not pod.process.running, "the replica to stop")


def test_every_delete_is_held_through_an_upgrade_renewals_and_a_rollback(installation, tmp_path_factory):
    rig, released = installation.rig, checkout(RELEASED, tmp_path_factory.mktemp("released"))
    as_released = {"PYTHONPATH": str(released / "shared")}
    installation.chart = released / "infra" / "chart"
    installation.install()
    (old,) = installation.start(env=as_released)
    rig.sandbox.run(
        sys.executable, "-m", "helmhold", "doctor", "--wait", "30", "--enforcing", env=rig.env | as_released
    )
    assert registered_path(rig.kube) == ""
    app = rig.app()
    app.install([objects.claim(), objects.password()])

    with attempts(installation.service, app) as one_more_round:
        installation.chart = CHART
        installation.install(networkPolicy={"enabled": True, "apiServer": [{"ipBlock": {"cidr": "127.0.0.0/8"}}]})
        (new,) = installation.start(env=QUICK)
        first = registered_path(rig.kube)
        assert first.startswith("/gate-key-")
        one_more_round()

        # An old replica that starts again registers no secret. The new one answers all the same, and puts one back.
        (restarted,) = installation.start(env=as_released)
        stop(installation, old)
        wait_for(lambda: registered_path(rig.kube) not in ("", first), "a new secret")
        one_more_round()

        (second,) = installation.start(env=QUICK | {"HELMHOLD_PATH_RENEWAL_SECONDS": "2"})
        stop(installation, restarted)
        replaced, certificate = registered_path(rig.kube), installation.keyring().current
        rig.kube.delete(TLS_SECRET)
        wait_for(lambda: (now := installation.keyring()) and now.current != certificate, "a new certificate")
        wait_for(
            lambda: not any(answers_on(pod, path) for pod in (new, second) for path in ("", first, replaced)),
            "both replicas to refuse every earlier path",
        )
        assert b"gate-key-" not in new.get("/metrics").data
        one_more_round()

        installation.chart = released / "infra" / "chart"
        installation.install()
        installation.start(env=as_released)
        for pod in (new, second):
            stop(installation, pod)
        one_more_round()

    app.assert_intact()
