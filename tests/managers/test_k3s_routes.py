"""k3s's routes to an uninstall, with real Helm running the commands of its Jobs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from helmhold.sandbox.processes import wait_for
from tests.support import objects
from tests.support.managers import HelmChart


@pytest.fixture
def chart(rig):
    app = rig.app(helm=4)
    app.install()
    return HelmChart(app)


def test_deletion_is_refused_and_an_approved_one_runs_its_job_unasked(chart):
    app = chart.app
    assert "helmhold: held" in chart.delete(check=False).stderr
    hold = app.hold("manager-deleted")
    assert chart.paused
    app.rig.answer("approve", hold)
    assert "deletionTimestamp" in chart.live()["metadata"]
    assert not chart.paused
    app.uninstall(*chart.job)
    assert len(app.holds()) == 1


def test_reinstall_is_held_and_resumes_only_once_it_will_not_uninstall(chart):
    app = chart.app
    chart.apply(failurePolicy="abort")
    # A config that only sets values gets this policy from its CRD's default.
    config = chart.add_config(failurePolicy="reinstall")
    app.fail_upgrade()
    app.uninstall_is_refused(*chart.job)
    hold = app.hold("uninstall-on-failure")
    assert f"HelmChartConfig {app.namespace}/db has failurePolicy: reinstall" in hold["message"]
    assert "would uninstall it" in app.rig.cli("resume", hold["id"], "--yes", exit_code=1).stderr
    chart.patch({"metadata": {"annotations": None}})
    assert chart.paused
    config.apply(failurePolicy="retry")
    chart.await_paused(False)
    app.assert_intact()


def test_a_rollback_by_hand_lifts_the_pause(chart):
    app = chart.app
    app.fail_upgrade()
    app.uninstall_is_refused(*chart.job)
    chart.await_paused()
    app.helm("rollback", app.name, "1")
    chart.await_paused(False)
    app.assert_objects_intact()


def test_a_changed_target_namespace_is_held_until_it_is_reverted_or_approved(chart):
    app = chart.app
    assert "running with no manager" in chart.apply(targetNamespace="elsewhere").stderr
    assert app.hold("release-namespace-changed")["answers"][0] == "migrate"
    assert chart.paused
    chart.apply(targetNamespace=app.namespace)
    app.hold(state="withdrawn")
    wait_for(lambda: not chart.paused, "the pause to be lifted")

    chart.apply(targetNamespace="elsewhere")
    assert "leave the old one" in app.rig.cli("show", app.hold()["id"]).stdout
    app.rig.answer("approve", app.hold())
    app.hold(state="done")
    assert "now targets elsewhere" in app.alert("release-orphaned")
    assert not chart.paused
    app.assert_intact()


def test_hand_over_waits_for_the_controller_and_warns_of_the_manifests_directory(chart):
    app = chart.app
    addon = {"objectset.rio.cattle.io/owner-gvk": "k3s.cattle.io/v1, Kind=Addon"}
    chart.patch({"metadata": {"annotations": addon | {"objectset.rio.cattle.io/owner-name": "longhorn"}}})
    config = chart.add_config(valuesContent="a: 1")
    app.rig.apply(objects.within(app.namespace, objects.obj("v1", "ServiceAccount", "helm-db")))

    with ThreadPoolExecutor() as pool:
        command = pool.submit(app.rig.run_cli, "hand-over", "db", "-n", app.namespace, "--yes")
        wait_for(lambda: any("ServiceAccount" in (hold["blocked"] or "") for hold in app.holds()), "the wait")
        assert chart.paused
        app.kubectl("delete", "serviceaccount", "helm-db")
    assert "manifests directory recreates this HelmChart from longhorn" in command.result().stderr
    app.hold("hand-over", "handed-over")
    assert chart.live() is config.live() is None
    app.assert_intact()
