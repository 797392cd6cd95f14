"""An answer covers what was shown and no more, and can be taken back."""

import json

from helmhold.sandbox.processes import wait_for
from tests.support import objects
from tests.support.managers import ClusterSummary, HelmRelease, StandIn


def test_reject_takes_back_an_approved_uninstall_that_got_stuck(rig):
    app = rig.app()
    failing_hook = objects.broken_service() | {"metadata": objects.hook()["metadata"]}
    app.install([*objects.database(), failing_hook])
    app.uninstall_is_refused()
    rig.answer("approve", app.hold())
    assert app.uninstall(check=False).returncode
    assert app.history() == [(1, "uninstalling")]
    assert "had begun" in rig.cli("reject", app.hold(state="approved")["id"]).stdout
    assert app.history() == [(1, "deployed")]
    app.uninstall_is_refused("--no-hooks")
    app.assert_intact()


def test_an_orphaning_delete_of_a_set_keeps_its_claims_and_needs_no_approval(rig):
    app = rig.app()
    app.install([objects.stateful_set(when_deleted="Delete")])
    uid = wait_for(lambda: app.live(objects.claim("disk-store-0")), "the claim")["metadata"]["uid"]
    assert app.kubectl("delete", "statefulset/store", check=False).returncode
    app.kubectl("delete", "statefulset/store", "--cascade=orphan")
    assert app.live(objects.claim("disk-store-0"))["metadata"]["uid"] == uid


def test_an_approved_delete_is_carried_out_as_it_was_asked_for(rig):
    app = rig.app()
    app.install()
    owner = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": "data"}
    dependent = objects.within(app.namespace, objects.config("dependent"))
    dependent["metadata"]["ownerReferences"] = [owner | {"uid": app.live(objects.claim())["metadata"]["uid"]}]
    rig.apply(dependent)
    assert app.kubectl("delete", "pvc/data", "--cascade=orphan", check=False).returncode
    rig.answer("approve", app.hold())
    assert app.is_gone(objects.claim())
    assert "ownerReferences" not in app.live(dependent)["metadata"]


def test_allow_neither_overrides_a_rejection_nor_takes_a_namespaces_other_claims(rig):
    app = rig.app()
    app.install()
    rig.apply(objects.within(app.namespace, objects.claim("somebody-elses")))
    release = HelmRelease(app)
    release.apply(releaseName="other")
    rig.answer("reject", app.hold())
    rig.cli("allow", "db", "-n", app.namespace, "--reason", "resize a claim")
    rig.settle()
    assert release.paused
    app.uninstall_is_refused()
    assert "helmhold: held" in app.kubectl("delete", "namespace", app.namespace, check=False).stderr
    app.assert_objects_intact()


def test_a_rejection_sticks_for_a_controller_with_an_admins_name(rig):
    app = rig.app()
    app.install()

    def mark():
        command = ("label", "--overwrite", "secret/sh.helm.release.v1.db.v1", "status=uninstalling")
        assert "helmhold: held" in app.kubectl(*command, "--field-manager=manager", check=False).stderr

    mark()
    rig.answer("reject", app.hold())
    mark()
    assert [hold["state"] for hold in app.holds()] == ["rejected"]


def test_a_hand_over_that_is_blocked_can_be_called_off(rig):
    app = rig.app()
    summary = ClusterSummary(app)
    profile = StandIn(app, "config.projectsveltos.io/v1beta1", "ClusterProfile", {}, app.namespace)
    profile.set_status(matchingClusters=[{"namespace": app.namespace, "name": name} for name in ("edge-1", "edge-2")])
    live = profile.live()
    owner = {
        "apiVersion": live["apiVersion"],
        "kind": live["kind"],
        "name": app.namespace,
        "uid": live["metadata"]["uid"],
    }
    summary.patch({"metadata": {"ownerReferences": [owner]}})
    summary.delete(check=False)
    hold = app.hold()
    decision = {"answer": "hand-over", "by": "sandbox-admin", "at": "2099-01-01T00:00:00Z"}
    rig.sandbox.kubectl(
        "patch", "holds", hold["id"], "--type=merge", "-p", json.dumps({"spec": {"decision": decision}})
    )
    assert "take cluster" in wait_for(lambda: app.holds()[0]["blocked"], "the hand-over to wait")
    rig.answer("reject", hold)
    assert not summary.paused
