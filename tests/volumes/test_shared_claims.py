"""A claim with several guardians gets the most that any of them gives, whatever they are called."""

from datetime import datetime, timedelta

from tests.support import disks, objects
from tests.support.disks import Disk

POLICY = """
rules:
  - {labels: {keep: none}, keepVolumesFor: 0s}
  - {labels: {keep: long}, keepVolumesFor: 9d}
"""


def test_a_shared_volume_gets_the_longest_keep_and_is_booked_to_the_release_that_had_it(rig, tmp_path):
    disks.policy_file(rig, tmp_path, POLICY)
    owner = rig.app(name="store")
    owner.install([disks.claim()], "--labels", "keep=none,helmhold.dev/protect=never")
    # No label or annotation leads from the claim to a CronJob's release, and its name sorts first.
    backup = rig.app(name="backup", namespace=owner.namespace)
    pod = disks.mounting()["spec"]["template"]["spec"] | {"restartPolicy": "Never"}
    job = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    backup.install([objects.obj("batch/v1", "CronJob", "backup", spec=job)], "--labels", "keep=long")
    disk = Disk(owner)

    owner.uninstall_is_refused()
    assert "It can be undone for 9d" in rig.cli("approve", owner.hold()["id"], stdin="y\n").stderr
    owner.uninstall()
    disk.await_released()
    (kept,) = disks.await_kept(owner)
    assert kept["release"] == "store"
    assert datetime.fromisoformat(kept["keptUntil"]) - rig.kube.now() > timedelta(days=8)
    rig.cli("undo", "store", "-n", owner.namespace, "--yes")
    disk.assert_back()


def test_a_rejection_does_not_weaken_a_claims_own_label(rig):
    app = rig.app()
    app.install([disks.claim("other")], "--labels", "helmhold.dev/protect=undo")
    rig.apply(objects.within(app.namespace, disks.claim()))
    app.kubectl("label", "pvc/data", "helmhold.dev/protect=always")
    disk = Disk(app)
    assert "helmhold: held" in app.kubectl("delete", "namespace", app.namespace, "--wait=false", check=False).stderr
    rig.answer("reject", app.hold("namespace-deleted"))

    # The rejected Hold ties the claim to a release whose deletes helmhold approves by itself.
    assert "helmhold: held" in app.kubectl("delete", "pvc/data", "--wait=false", check=False).stderr
    rig.settle()
    assert app.hold("data-deleted")["state"] == "waiting"
    disk.assert_in_use()
