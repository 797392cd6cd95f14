"""Losses that need no uninstall, and approval ahead of time."""

import json

from tests.support import objects
from tests.support.app import write_chart
from tests.support.managers import HelmRelease
from tests.support.table import only_helm


def test_an_upgrade_that_drops_a_claim_is_held_before_anything_changes(app):
    app.install([objects.claim(), objects.config(level="old")])
    without_claim = [objects.config(level="new")]
    assert "helmhold: held" in app.upgrade(without_claim, app.atomic, check=False).stderr
    assert app.history() == [(1, "deployed")]
    assert app.live(objects.config())["data"] == {"level": "old"}
    app.assert_objects_intact()
    app.rig.answer("approve", app.hold("upgrade-drops-data"))
    app.upgrade(without_claim)
    assert app.is_gone(objects.claim())
    assert [app.hold(state="done")["id"]] == [hold["id"] for hold in app.holds()]


@only_helm(4)
def test_a_subchart_switched_off(app):
    write_chart(app.chart / "charts" / "postgres", "postgres", default_objects=[objects.claim("pg")])
    dependency = {"name": "postgres", "version": "1.0.0", "condition": "postgres.enabled"}
    with (app.chart / "Chart.yaml").open("a") as chart:
        chart.write(f"dependencies: [{json.dumps(dependency)}]\n")
    app.install([objects.config()])
    assert app.upgrade(None, "--set", "postgres.enabled=false", check=False).returncode
    assert app.hold("upgrade-drops-data")["stakes"]["data"][0]["key"]["name"] == "pg"
    app.assert_intact()
    app.hold(state="withdrawn")


@only_helm(3)
def test_a_crd_that_moves_from_templates_to_crds(app):
    crd = objects.crd(f"{app.namespace}.example.com")
    app.install([crd])
    app.rig.await_kind(objects.kind_defined_by(crd))
    app.rig.apply(objects.within(app.namespace, objects.obj(f"{app.namespace}.example.com/v1", "Widget", "one")))
    (app.chart / "crds").mkdir()
    (app.chart / "crds" / "widget.yaml").write_text(json.dumps(crd))
    assert app.upgrade([objects.config()], check=False).returncode
    assert "(1 live instance)" in app.alert("upgrade-drops-data (waiting)")
    app.assert_objects_intact()


@only_helm(4)
def test_a_rollback_to_before_a_claim_existed(app):
    app.install([objects.config()])
    app.upgrade([objects.config(), objects.claim()])
    assert "The rollback" in app.helm("rollback", app.name, "1", check=False).stderr
    app.assert_objects_intact()
    app.rig.answer("approve", app.hold("upgrade-drops-data"))
    app.helm("rollback", app.name, "1")
    assert app.is_gone(objects.claim())


def test_a_managers_dropping_upgrade_is_paused_until_its_spec_is_edited(rig):
    app = rig.app()
    app.install()
    release = HelmRelease(app)
    assert app.upgrade([objects.service()], check=False).returncode
    release.await_paused()
    release.apply(values={"persistence": True})
    release.await_paused(False)
    app.assert_intact()


def test_direct_deletion_of_a_claim_is_held_and_carried_out_once_approved(rig):
    app = rig.app()
    rig.apply(objects.volume(app.namespace, reclaim="Retain"))
    app.install([objects.claim(storageClassName=app.namespace, volumeName=app.namespace)])
    assert "helmhold: held" in app.kubectl("delete", "pvc/data", check=False).stderr
    hold = app.hold("data-deleted")
    assert hold["stakes"]["data"][0]["reclaimPolicy"] == "Retain"
    app.assert_intact()
    rig.answer("approve", hold)
    assert app.is_gone(objects.claim())


def test_a_collection_delete_names_no_object_and_is_held_too(rig):
    app = rig.app()
    app.install()
    path = f"/api/v1/namespaces/{app.namespace}/persistentvolumeclaims"
    assert "helmhold: held" in app.kubectl("delete", "--raw", path, check=False).stderr
    app.assert_intact()


@only_helm(3)
def test_the_configmap_driver(app):
    app.driver = "configmap"
    app.install()
    app.uninstall_is_refused()
    app.assert_objects_intact()
    app.rig.answer("approve", app.hold())
    app.uninstall()
    app.hold(state="done")


def test_direct_deletion_of_the_newest_record(rig):
    """Sveltos does this to get past a pending upgrade."""
    app = rig.app()
    app.install()
    app.fail_upgrade()
    newest = "secret/sh.helm.release.v1.db.v2"
    app.kubectl("label", "--overwrite", newest, "status=pending-upgrade")
    assert "helmhold: held" in app.kubectl("delete", newest, check=False).stderr
    rig.answer("approve", app.hold("record-deleted"))
    app.hold("record-deleted", "done")
    assert app.kubectl("get", newest, check=False).returncode
    app.assert_objects_intact()


def allow(app, *flags):
    return app.rig.json("allow", app.name, "-n", app.namespace, "--reason", "migration", *flags)


def test_allow_covers_planned_work_on_one_release_once(rig):
    app, other = rig.app(), rig.app()
    app.install([*objects.database(), objects.claim("scratch")])
    other.install()
    release = HelmRelease(app)
    hold = allow(app, "--for", "2h")
    assert (hold["state"], hold["decision"]["reason"]) == ("approved", "migration")
    assert hold["snapshot"]
    app.upgrade(objects.database())
    release.apply(releaseName="other")
    assert not release.paused
    other.uninstall_is_refused()
    app.uninstall("--wait")
    app.install()
    app.uninstall_is_refused()
    assert app.hold("planned-work", "done")


def test_allow_lifts_the_pause_of_a_waiting_hold(rig):
    app = rig.app()
    app.install()
    release = HelmRelease(app)
    release.apply(releaseName="other")
    hold = app.hold()
    assert hold["id"] in rig.cli("allow", "db", "-n", app.namespace, "--reason", "x", stdin="n\n", exit_code=1).stderr
    assert release.paused
    allow(app, "--yes")
    release.await_paused(False)


def test_allow_expires_and_can_be_called_off(rig):
    app = rig.app()
    app.install()
    allow(app, "--for", "1s")
    app.hold("planned-work", "expired")
    rig.answer("reject", allow(app))
    app.uninstall_is_refused()
    app.assert_intact()


def test_allow_names_what_is_wrong(rig):
    assert "no release default/typo" in rig.cli("allow", "typo", "-n", "default", "--reason", "x", exit_code=2).stderr
    assert "not a duration" in rig.cli("allow", "a", "-n", "b", "--reason", "x", "--for", "2", exit_code=2).stderr
