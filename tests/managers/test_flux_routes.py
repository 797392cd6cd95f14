"""Flux's other routes to an uninstall, with the test standing in for the controllers."""

import json

import pytest

from helmhold.model.record import Status, with_status
from tests.support import objects
from tests.support.managers import HelmRelease, StandIn

FROM_GIT = {"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
SOURCES = "source.toolkit.fluxcd.io/v1"


@pytest.fixture
def app(rig):
    app = rig.app()
    app.install()
    return app


def mark_as_flux(app, revision=1):
    """Helm's first write of an uninstall, under helm-controller's field manager."""
    record = app.live(objects.obj("v1", "Secret", f"sh.helm.release.v1.db.v{revision}"))
    marked = json.dumps(with_status(record, Status.UNINSTALLING, "Deletion in progress"))
    return app.kubectl("replace", "--field-manager=helm-controller", "-f", "-", stdin=marked, check=False)


def test_an_older_api_version(app):
    release = HelmRelease(app, "v2beta1")
    release.apply(targetNamespace="elsewhere")
    assert release.paused
    assert app.hold()["snapshot"]
    release.apply()
    release.await_paused(False)


def test_a_chart_renamed_in_its_source_is_held_until_in_place_update_is_set(rig):
    app = rig.app()
    app.install(objects.stateless())
    release = HelmRelease(app, chartRef={"kind": "OCIRepository", "name": "db"})
    assert "helmhold: held" in mark_as_flux(app).stderr
    assert "chartNameChangeStrategy: InPlaceUpdate" in app.hold("chart-name-changed")["fix"]
    assert release.paused
    release.apply(upgrade={"chartNameChangeStrategy": "InPlaceUpdate"})
    release.await_paused(False)
    app.assert_intact()


def test_a_chart_renamed_back_in_its_source_lifts_the_pause(app):
    source = StandIn(app, SOURCES, "HelmChart", {"chart": "./db"})
    release = HelmRelease(app, chartRef={"kind": "HelmChart", "name": "db"})
    source.set_status(observedChartName="postgres")
    assert "from db to postgres" in mark_as_flux(app).stderr
    release.await_paused()
    source.set_status(observedChartName="db")
    release.await_paused(False)


def test_an_oci_path_that_never_was_the_charts_name_is_no_rename(app):
    StandIn(app, SOURCES, "HelmRepository", {"type": "oci"}, "charts")
    StandIn(app, SOURCES, "HelmChart", {"chart": "team/db-chart"}, f"{app.namespace}-db")
    chart = {"spec": {"chart": "team/db-chart", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}
    release = HelmRelease(app, chart=chart)
    release.apply(interval="1m")
    app.rig.settle()
    assert not release.paused
    assert app.holds() == []


def test_remediation_by_uninstall(app):
    release = HelmRelease(app, upgrade={"remediation": {"strategy": "uninstall", "retries": 1}})
    app.fail_upgrade()
    assert "remediates by uninstalling" in mark_as_flux(app, 2).stderr
    assert "strategy: rollback" in app.hold("uninstall-on-failure")["fix"]
    assert release.paused


def test_a_refused_prune_names_its_kustomization_and_a_rejection_leaves_no_pause(app):
    release = HelmRelease(app, labels=FROM_GIT)
    assert "Kustomization flux-system/apps" in release.delete(check=False).stderr
    app.rig.answer("reject", app.hold("manager-deleted"))
    assert not release.paused
    app.assert_intact()


def test_a_stateless_helm_release_can_be_deleted(rig):
    app = rig.app()
    app.install(objects.stateless())
    HelmRelease(app).delete()
    app.uninstall()
    assert app.holds() == []


def test_deleting_a_suspended_helm_release_is_reported_as_an_orphan(app):
    HelmRelease(app, suspend=True).delete()
    assert "left its release running" in app.alert("release-orphaned")
    assert app.holds() == []


def test_a_rename_that_keeps_the_release_is_handed_over(rig):
    app = rig.app()
    app.install(objects.stateless())
    old, new = HelmRelease(app, labels=FROM_GIT), HelmRelease(app, name="renamed", installed=False)
    assert "looks like a rename" in old.delete(check=False).stderr
    hold = app.hold("manager-deleted")
    app.upgrade()
    assert rig.answer("hand-over", hold)["state"] == "handed-over"
    assert old.live() is None
    assert not new.paused
    assert app.alerts("release-orphaned") == []
    app.assert_intact()


def test_hand_over_by_name_warns_that_git_will_recreate_it(app):
    release = HelmRelease(app, labels=FROM_GIT)
    app.rig.cli("hand-over", "db", "-n", app.namespace, stdin="n\n", exit_code=1)
    assert app.holds() == []
    assert not release.paused
    result = app.rig.cli("hand-over", "db", "-n", app.namespace, "--yes")
    assert "Kustomization flux-system/apps recreates" in result.stderr
    assert "handed-over" in result.stdout
    assert "Is it running?" not in result.stderr
    assert release.live() is None
    assert "no manager" in app.rig.cli("hand-over", "db", "-n", app.namespace, "--yes", exit_code=2).stderr
    app.assert_intact()


def test_deleting_the_helm_release_crd(app):
    release = HelmRelease(app)
    result = app.kubectl("delete", "crd", "helmreleases.helm.toolkit.fluxcd.io", check=False)
    assert "deletes every HelmRelease" in result.stderr
    assert release.live()
    app.rig.answer("reject", app.hold("crd-deleted"))


def test_with_a_kubeconfig_it_pauses_says_where_the_records_are_and_waits_for_no_snapshot(rig):
    app = rig.app()
    release = HelmRelease(app, kubeConfig={"secretRef": {"name": "edge"}})
    release.apply(releaseName="other")
    assert release.paused
    assert f"kubeconfig Secret {app.namespace}/edge" in app.alert("(waiting)")
    assert rig.answer("approve", app.hold())["snapshot"] is None
    release.await_paused(False)


def test_an_approved_retarget_without_history_in_its_status_is_not_held_again(app):
    release = HelmRelease(app, "v2beta1")
    release.apply(releaseName="other")
    app.rig.answer("approve", app.hold())
    release.await_paused(False)
    app.rig.settle()
    app.uninstall()
    assert [app.hold(state="done")["id"]] == [hold["id"] for hold in app.holds()]
