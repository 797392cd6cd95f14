"""What touches a release's data without losing it is never asked about."""

import pytest

from helmhold.model.keys import CLAIM
from helmhold.model.patches import merged
from helmhold.sandbox.processes import wait_for
from helmhold.writing.bodies import as_new
from tests.support import disks, objects
from tests.support.disks import Disk


@pytest.fixture
def app(rig):
    made = rig.app()
    yield made
    assert made.holds() == []


def test_removing_a_release_that_only_mounts_a_claim(app):
    app.rig.apply(objects.within(app.namespace, disks.claim()))
    app.install([disks.mounting(), objects.password()])
    disk = Disk(app)
    app.uninstall()
    disk.assert_in_use()


def test_removing_a_release_whose_claim_is_kept(app):
    app.install([objects.kept(disks.claim()), disks.mounting(), objects.password()])
    disk = Disk(app)
    app.uninstall()
    disk.assert_in_use()


def test_a_renamed_workload_or_secret_that_goes_on_using_the_claim(app):
    app.install(disks.postgres())
    disk = Disk(app, "disk-store-0")
    app.upgrade([disks.stateful_set(secret="new"), objects.password("new")])
    app.upgrade([disks.mounting("disk-store-0")])
    disk.assert_in_use()


def test_a_hooks_scratch_claim(app):
    app.install([merged(disks.claim(), {"metadata": {"annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}}})])
    disk = Disk(app)
    app.upgrade()
    disk.await_released()


def test_a_pods_own_claim_even_with_the_gate_down(app):
    web = objects.deployment()
    web["spec"]["template"]["spec"]["volumes"] = [
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": disks.claim()["spec"]}}}
    ]
    app.install([web])
    (claim,) = wait_for(lambda: app.rig.kube.list(CLAIM, app.namespace), "the Pod's claim")
    disk = Disk(app, claim["metadata"]["name"])
    app.rig.kill()
    app.kubectl("delete", "pods", "--all")
    disk.await_wiped()
    app.rig.start()
    app.uninstall()


def test_a_claim_of_no_release_and_the_edit_of_a_volume_in_use(app):
    app.install([disks.claim()])
    app.rig.apply(objects.within(app.namespace, disks.claim("loose")))
    ours, loose = Disk(app), Disk(app, "loose")
    for policy in ("Retain", "Delete"):
        ours.edit(persistentVolumeReclaimPolicy=policy)
    app.kubectl("delete", "pvc/loose")
    loose.await_released()
    ours.assert_in_use()


def test_a_copy_in_a_scratch_namespace_is_not_the_release(app):
    scratch, record = app.rig.app(), objects.obj("v1", "Secret", "sh.helm.release.v1.db.v1")
    app.install([disks.claim(), *disks.postgres()])
    disk = Disk(app)
    for manifest in (disks.claim(), disks.stateful_set(), objects.password(), record):
        copy = as_new(app.live(manifest))
        copy |= {"spec": manifest["spec"]} if "spec" in manifest else {}
        app.rig.kube.create(objects.within(scratch.namespace, copy))
    scratch.kubectl("delete", f"ns/{scratch.namespace}", "--dry-run=server")
    scratch.kubectl("delete", "pvc,statefulsets,secrets", "--all", "--wait=false")
    disk.assert_in_use()
