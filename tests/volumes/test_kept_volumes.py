"""The volume of a protected claim outlives it for a while, and no other volume is touched."""

import time
from datetime import datetime, timedelta

from helmhold.model.base import annotations_of, labels_of, utc_now
from helmhold.model.names import KEPT
from helmhold.model.patches import merged
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.disks import ROW, Disk


def with_disk(rig, manifests=None, claim="data"):
    app = rig.app()
    app.install(manifests or [disks.claim(), objects.service()])
    return app, Disk(app, claim)


def audited(app):
    return [entry["action"] for entry in app.rig.json("audit", "-n", app.namespace)["entries"]]


def test_an_approved_uninstall_keeps_the_volume_until_it_is_purged(rig):
    app, disk = with_disk(rig)
    app.uninstall_is_refused()
    assert "It can be undone for 3d" in rig.cli("approve", app.hold()["id"], stdin="y\n").stderr
    assert disk.policy == "Delete"
    app.uninstall()
    disk.await_released()

    (kept,) = disks.await_kept(app)
    until = datetime.fromisoformat(kept.pop("keptUntil"))
    assert kept == {"name": disk.key.name, "namespace": app.namespace, "claim": "data", "release": "db", "size": "1Gi"}
    assert timedelta(hours=71) < until - utc_now() <= timedelta(hours=72)
    assert wait_for(
        lambda: rig.metric("helmhold_kept_volume_bytes") == 2**30 * len(rig.json("volumes")["volumes"]), "the metric"
    )
    assert "helmhold: held" in disk.edit(persistentVolumeReclaimPolicy="Delete", check=False).stderr

    rig.cli("purge", "db", "-n", app.namespace, stdin="n\n", exit_code=1)
    disk.await_released()
    rig.cli("purge", "db", "-n", app.namespace, "--yes")
    disk.await_wiped()
    assert [action for action in audited(app) if action in ("keep", "purge", "expiry")] == ["keep", "purge"]


def test_the_time_starts_when_the_claim_is_gone_and_then_runs_out(rig, tmp_path):
    disks.policy_file(rig, tmp_path, "keepVolumesFor: 9d\nrules: [{namespaces: ['t-*'], keepVolumesFor: 1s}]")
    app, disk = with_disk(rig)
    # As a Pod that uses the claim does. With no kubelet, no Pod is ever scheduled.
    app.kubectl(
        "patch",
        "pvc/data",
        "--type=json",
        "-p",
        '[{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/in-use"}]',
    )
    disks.delete_with_approval(app, "pvc/data")
    time.sleep(4)
    assert [each["keptUntil"] for each in disks.kept(app)] == [None]
    assert "is not gone yet" in rig.cli("purge", "db", "-n", app.namespace, "--yes", exit_code=1).stderr
    assert (disk.policy, disk.file.read_text()) == ("Retain", ROW)

    rig.kube.patch(disk.claim, {"metadata": {"finalizers": None}})
    disk.await_wiped()
    assert wait_for(lambda: {"keep", "expiry"} <= set(audited(app)), "the audit log")


def test_allow_keeps_even_a_claim_that_came_later(rig):
    app, _ = with_disk(rig)
    rig.cli("allow", "db", "-n", app.namespace, "--reason", "clean-up")
    app.upgrade([disks.claim(), disks.claim("later")])
    later = Disk(app, "later")
    app.uninstall()
    later.await_released()


def test_an_operators_own_delete_keeps_the_volume(rig):
    app = rig.app()
    _, disk = disks.install_operator_database(app)
    app.kubectl("delete", "pvc/pg-1", *disks.OPERATOR)
    disk.await_released()
    rig.cli("undo", "db", "-n", app.namespace, "--yes")
    disk.assert_back()


def test_a_claim_with_no_owner_that_an_operator_deletes_after_an_approval(rig):
    app = rig.app()
    rig.install_crds(objects.crd("acid.zalan.do", "postgresql"))
    app.install([objects.obj("acid.zalan.do/v1", "postgresql", "pg")])
    rig.apply(
        merged(
            objects.within(app.namespace, disks.claim("pgdata-pg-0")), {"metadata": {"labels": {"cluster-name": "pg"}}}
        )
    )
    disk = Disk(app, "pgdata-pg-0")
    disks.uninstall_with_approval(app)
    app.kubectl("delete", "pvc/pgdata-pg-0", *disks.OPERATOR)
    disk.await_released()

    rig.cli("undo", "db", "-n", app.namespace, "--yes")
    disk.assert_back()
    assert labels_of(rig.kube.get(disk.claim)) == {"cluster-name": "pg"}


def test_a_volume_that_its_owner_retains_is_never_annotated_or_purged(rig):
    app, disk = with_disk(rig)
    disk.edit(persistentVolumeReclaimPolicy="Retain")
    disks.uninstall_with_approval(app)
    rig.cli("purge", "db", "-n", app.namespace, "--yes")
    disk.await_released()
    assert KEPT not in annotations_of(disk.volume)
    rig.cli("undo", "db", "-n", app.namespace, "--yes")
    assert (disk.policy, rig.kube.get(disk.claim)["spec"]["volumeName"]) == ("Retain", disk.key.name)


def test_a_dry_run_changes_no_volume_and_a_failed_write_fails_the_delete(rig):
    app, disk = with_disk(rig)
    rig.cli("allow", "db", "-n", app.namespace, "--reason", "clean-up")
    app.kubectl("delete", "pvc/data", "--dry-run=server")
    assert disk.policy == "Delete"

    api = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["persistentvolumes"], "operations": ["UPDATE"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule | {"resourceNames": [disk.key.name]}]},
        "validations": [{"expression": "false"}],
    }
    rig.apply(
        objects.obj(api, "ValidatingAdmissionPolicy", app.namespace, spec=spec),
        objects.obj(
            api,
            "ValidatingAdmissionPolicyBinding",
            app.namespace,
            spec={"policyName": app.namespace, "validationActions": ["Deny"]},
        ),
    )
    wait_for(
        lambda: app.kubectl("label", "pv", disk.key.name, "a=b", "--dry-run=server", check=False).returncode,
        "the policy",
    )
    assert app.kubectl("delete", "pvc/data", check=False).returncode
    disk.assert_in_use()


def test_in_observe_mode_and_with_no_time_to_keep_no_volume_is_changed(rig, tmp_path):
    observed, unkept = rig.app(), rig.app()
    rule = f"{{namespaces: [{observed.namespace}], mode: observe, keepVolumesFor: 3d}}"
    disks.policy_file(rig, tmp_path, f"keepVolumesFor: 0s\nrules: [{rule}]")
    for app in (observed, unkept):
        app.install([disks.claim(), objects.service()])
    both = Disk(observed), Disk(unkept)
    observed.uninstall()
    assert "because keepVolumesFor is 0s" in disks.uninstall_with_approval(unkept)["undo"]

    for disk in both:
        app = disk.app
        disk.await_wiped()
        result = rig.cli("undo", "db", "-n", app.namespace, "--yes", exit_code=1)
        assert f"Cannot come back: The data of PersistentVolumeClaim {app.namespace}/data" in result.stdout
        assert app.live(objects.service())
        assert not app.live(objects.claim())


def test_teardown_destroys_nothing_and_undo_still_works(rig):
    app, disk = with_disk(rig)
    disks.uninstall_with_approval(app)
    disks.await_kept(app)
    rig.kill()
    assert disk.key.name in rig.cli("teardown", "--yes").stdout
    disk.await_released()
    rig.cli("undo", "db", "-n", app.namespace, "--yes")
    disk.assert_back()
