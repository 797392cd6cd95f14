"""A volume is kept whether or not helmhold recognises its claim, and by whatever route the claim goes."""

import json
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from helmhold.model.base import is_terminating
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, HOLD, VOLUME, ObjectKey
from helmhold.model.names import BEGUN, BYPASS, HELM_HOOK
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.policy import KEEP_VOLUMES_FOR
from helmhold.sandbox.processes import wait_for
from helmhold.writing.bodies import as_new
from tests.support import disks, objects
from tests.support.disks import ROW, Disk


def plain(app, *names):
    app.rig.apply(*(objects.within(app.namespace, disks.claim(name)) for name in names))
    return [Disk(app, name) for name in names]


def owned(app, owner, name):
    app.rig.apply(objects.within(app.namespace, disks.owned_by(owner, disks.claim(name))))
    return Disk(app, name)


def undo(app, name, *flags):
    return app.rig.cli("undo", name, "-n", app.namespace, "--yes", *flags).stdout


def purge_when_it_may(app, name):
    wait_for(
        lambda: not app.rig.cli("purge", name, "-n", app.namespace, "--yes", exit_code=None).exit_code, "the purge"
    )


def static_volume(app, name):
    """A disk that no provisioner makes, so that there is no second one."""
    volume = merged(objects.volume(f"{app.namespace}-{name}"), {"spec": {"storageClassName": app.namespace}})
    return ObjectKey.of(app.rig.apply(volume)[0])


def test_plain_claims_deleted_by_hand_by_their_owners_and_with_their_namespace(rig):
    app = rig.app()
    by_hand, in_bulk, with_namespace = plain(app, "by-hand", "in-bulk", "with-namespace")
    pod = objects.obj("v1", "Pod", "runner", spec={"containers": [{"name": "main", "image": "runner:1"}]})
    wait_for(lambda: app.live(objects.obj("v1", "ServiceAccount", "default")), "the namespace's account")
    pod, config = rig.apply(*(objects.within(app.namespace, each) for each in (pod, objects.config("owner"))))
    # The first is named and owned exactly as an ephemeral claim is.
    with_owners = [owned(app, pod, "runner-work"), owned(app, pod, "cache"), owned(app, config, "tenant")]

    app.kubectl("delete", "pvc/by-hand", "pod/runner", "configmap/owner")
    collection = f"/api/v1/namespaces/{app.namespace}/persistentvolumeclaims?fieldSelector=metadata.name=in-bulk"
    rig.sandbox.kubectl("delete", "--raw", collection)
    for disk in (by_hand, in_bulk, *with_owners):
        disk.await_released()
    app.kubectl("delete", "namespace", app.namespace)
    with_namespace.await_released()

    for kept in disks.await_kept(app, 6):
        left = datetime.fromisoformat(kept["keptUntil"]) - rig.kube.now()
        assert (kept["release"], timedelta(minutes=8) < left <= timedelta(minutes=10)) == (None, True)
    assert not app.holds()
    undo(app, "with-namespace")
    with_namespace.assert_back()
    assert len(rig.kube.list(CLAIM, app.namespace)) == 1
    rig.cli("purge", "by-hand", "-n", app.namespace, "--yes")
    by_hand.await_wiped()


def test_a_plain_stateful_set_that_has_started_again_on_an_empty_claim(rig):
    app = rig.app()
    rig.apply(objects.within(app.namespace, disks.stateful_set()))
    old = Disk(app, "disk-store-0")
    app.kubectl("delete", "statefulset/store", "pvc/disk-store-0")
    rig.apply(objects.within(app.namespace, disks.stateful_set()))
    newer = Disk(app, "disk-store-0")
    assert "--replace" in rig.cli("undo", "disk-store-0", "-n", app.namespace, "--yes", exit_code=1).stderr
    undo(app, "disk-store-0", "--replace")
    assert rig.kube.get(old.claim)["spec"]["volumeName"] == old.key.name
    assert old.file.read_text() == ROW
    newer.await_released()


def test_an_install_that_failed_after_it_had_taken_writes(rig):
    app = rig.app()
    assert app.install([disks.claim(), disks.claim("logs"), objects.broken_service()], check=False).returncode
    both = [Disk(app), Disk(app, "logs")]
    app.uninstall()
    assert [each["release"] for each in disks.await_kept(app, 2)] == ["db", "db"]
    assert not app.holds()
    undo(app, "db")
    for disk in both:
        disk.assert_back()


def test_an_older_volume_that_a_failed_install_adopted(rig):
    app = rig.app()
    (earlier,) = plain(app, "data")
    earlier.edit(persistentVolumeReclaimPolicy="Retain")
    app.kubectl("delete", "pvc/data")
    earlier.await_released()
    earlier.edit(persistentVolumeReclaimPolicy="Delete", claimRef=None)
    wait_for(lambda: earlier.volume["status"]["phase"] == "Available", "the volume to be offered")

    adopting = merged(disks.claim(), {"spec": {"volumeName": earlier.key.name}})
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "migrations:1"}]}
    # With no kubelet, the hook never ends.
    hook = merged(
        objects.obj("v1", "Pod", "hook", spec=pod), {"metadata": {"annotations": {HELM_HOOK: "post-install"}}}
    )
    assert app.install([adopting, hook], app.atomic, "--timeout=5s", check=False).returncode
    assert [each["release"] for each in disks.await_kept(app)] == ["db"]
    undo(app, "db")
    earlier.assert_back()


def test_what_an_uninstall_left_comes_back_with_the_release_after_its_namespace_has_gone(rig):
    app = rig.app()
    (mounted,) = plain(app, "existing")
    told_to_stay = merged(disks.claim(), {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})
    app.install([told_to_stay, disks.mounting("existing")])
    left = Disk(app)
    wait_for(lambda: rig.json("snapshots", "-n", app.namespace)["snapshots"], "a snapshot")
    app.uninstall()
    app.kubectl("delete", "namespace", app.namespace)
    assert {(each["claim"], each["release"]) for each in disks.await_kept(app, 2)} == {
        ("data", "db"),
        ("existing", None),
    }
    undo(app, "db")
    left.assert_back()
    mounted.assert_back()
    assert app.live(objects.deployment("web"))


def test_a_volume_whose_object_is_deleted_before_or_after_its_claim(rig):
    app = rig.app()
    before, after = plain(app, "before", "after")
    app.kubectl("delete", "pv", before.key.name, "--wait=false")
    assert is_terminating(before.volume)
    app.kubectl("delete", "pvc", "before", "after")
    assert "is now volume" in app.kubectl("delete", "pv", after.key.name).stderr
    wait_for(lambda: not before.volume, "the volume's object to go")
    disks.await_kept(app, 2)

    undo(app, "before")
    assert (rig.sandbox.volume_folder(app.namespace, "before") / "table").read_text() == ROW
    purge_when_it_may(app, "after")
    wait_for(lambda: not after.file.exists(), "the disk to be wiped", 40)


def test_an_edit_that_would_wipe_a_volume_of_no_release(rig):
    app = rig.app()
    (disk,) = plain(app, "data")
    disk.edit(persistentVolumeReclaimPolicy="Retain")
    app.kubectl("delete", "pvc/data")
    disk.await_released()
    assert "so it is kept for 10m" in disk.edit(persistentVolumeReclaimPolicy="Delete").stderr
    before = disks.await_kept(app)
    assert "so it stays Retain" in disk.edit(persistentVolumeReclaimPolicy="Delete").stderr
    assert disks.kept(app) == before
    undo(app, "data")
    disk.assert_back()


def test_a_claim_that_is_still_being_bound(rig):
    app = rig.app()
    # The volume names the claim, and the claim does not name the volume. Their modes differ, so that it stays so.
    unbound = merged(disks.claim("new"), {"spec": {"storageClassName": "none", "volumeMode": "Block"}})
    (claim,) = rig.apply(objects.within(app.namespace, unbound))
    volume = objects.volume(app.namespace)
    volume["spec"]["claimRef"] = {name: claim["metadata"][name] for name in ("name", "namespace", "uid")}
    rig.apply(volume)
    assert "volumeName" not in app.live(unbound)["spec"]
    app.kubectl("delete", "pvc/new")
    assert [each["name"] for each in disks.await_kept(app)] == [app.namespace]


def test_a_claim_that_waits_for_the_only_disk_is_reported(rig):
    app = rig.app()
    only = static_volume(app, "only")
    claim = objects.within(app.namespace, merged(disks.claim(), {"spec": {"storageClassName": app.namespace}}))
    rig.apply(claim)
    wait_for(lambda: app.live(claim)["status"]["phase"] == "Bound", "the claim to be bound")
    app.kubectl("delete", "pvc/data")
    rig.apply(claim)

    wait_for(lambda: rig.alerts(app.namespace, "claim-pending"), "the alert")
    assert f"helmhold purge {only.name} -n {app.namespace}" in rig.cli("volumes", "-n", app.namespace).stdout
    assert f"Claim {app.namespace}/data is Pending" in json.dumps(rig.json("doctor")["checks"])
    assert not app.holds()
    undo(app, only.name)
    assert rig.kube.get(ObjectKey.at(VOLUME, only.name))["status"]["phase"] == "Bound"


def test_a_waiting_volume_that_binds_to_a_claim_which_is_going(rig):
    app = rig.app()
    going = {"metadata": {"finalizers": ["example.com/slow"]}, "spec": {"storageClassName": app.namespace}}
    (claim,) = rig.apply(objects.within(app.namespace, merged(disks.claim(), going)))
    app.kubectl("delete", "pvc/data", "--wait=false")
    older = static_volume(app, "older")
    wait_for(lambda: rig.kube.get(older)["spec"].get("claimRef"), "the binding", 60)
    assert rig.kube.get(older)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    rig.kube.patch(ObjectKey.of(claim), {"metadata": {"finalizers": None}})
    assert [each["name"] for each in disks.await_kept(app)] == [older.name]
    assert not app.holds()


def test_a_folder_that_a_workload_mounts_with_no_claim_is_not_purged(rig):
    app = rig.app()
    (disk,) = plain(app, "data")
    app.kubectl("delete", "pvc/data")
    disk.await_released()
    inline = {"volumes": [{"name": "rescued", "hostPath": {"path": str(disk.file.parent)}}]}
    rig.apply(
        objects.within(app.namespace, merged(objects.deployment("web"), {"spec": {"template": {"spec": inline}}}))
    )
    said = rig.cli("purge", "data", "-n", app.namespace, "--yes", exit_code=1).stderr
    assert "has the same disk" in " ".join(said.split())
    assert (disk.policy, disk.file.read_text()) == ("Retain", ROW)


def test_a_charts_own_volume_comes_back_under_its_name_and_is_wiped_in_the_end(rig):
    app = rig.app()
    # Kubernetes wipes a hostPath only in /tmp.
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        folder = Path(parent, "disk")
        folder.mkdir()
        volume = objects.volume(app.namespace)
        volume["spec"] = {k: v for k, v in volume["spec"].items() if k != "csi"} | {"hostPath": {"path": str(folder)}}
        app.install([volume, objects.claim(storageClassName=app.namespace, volumeName=app.namespace)])
        disk = Disk(app)

        def uninstall():
            app.uninstall_is_refused()
            rig.answer("approve", app.hold("uninstall", "waiting"))
            app.uninstall()
            wait_for(lambda: all(each["state"] == "done" for each in app.holds()), "the Hold to end", 90)
            wait_for(lambda: not disk.volume, "the volume's object to go", 60)
            (copy,) = disks.await_kept(app)
            key = ObjectKey.at(VOLUME, copy["name"])
            wait_for(lambda: rig.kube.get(key)["status"]["phase"] == "Released", "the copy to be released", 60)
            return key

        first = uninstall()
        undo(app, "db")
        disk.assert_back()
        wait_for(lambda: not rig.kube.get(first), "the copy to go", 60)
        app.upgrade()

        # Version 0.2 made no copy, and left neither of these on its Hold.
        app.kubectl("delete", "pv", uninstall().name)
        for hold in app.holds():
            key = ObjectKey.at(HOLD, hold["id"])
            rig.kube.patch(key, {"status": {"copiesVolumes": None}}, subresource="status")
            rig.kube.patch(key, {"metadata": {"annotations": {BEGUN: None}}})
        undo(app, "db")
        disk.assert_back()
        app.upgrade()

        second = uninstall()
        purge_when_it_may(app, "db")
        wait_for(lambda: not folder.exists() and not rig.kube.get(second), "the disk to be wiped", 60)
        said = rig.cli("undo", "db", "-n", app.namespace, "--yes", exit_code=1).output
        assert "has been wiped" in " ".join(said.split())


def test_a_saved_manifest_that_names_a_claim_which_has_gone_is_applied_again(rig):
    app = rig.app()
    (disk,) = plain(app, "data")
    saved = as_new(disk.volume)
    rig.kube.patch(disk.key, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    app.kubectl("delete", "pvc/data")
    disk.await_released()
    app.kubectl("delete", "pv", disk.key.name)

    said = app.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(saved)).stderr
    assert "Kubernetes would wipe it. It is kept for" in said
    disk.await_released()
    disks.await_kept(app)
    note = KeptVolume.of(disk.volume)
    assert note.seconds == KEEP_VOLUMES_FOR.total_seconds()

    # This one was saved while it was kept, and is applied after that time has run out.
    overdue = apply_merge_patch(as_new(disk.volume), note.annotating(until=note.kept_at - KEEP_VOLUMES_FOR))
    app.kubectl("annotate", "pv", disk.key.name, f"{BYPASS}=true")
    app.kubectl("delete", "pv", disk.key.name)
    app.kubectl("create", "-f", "-", stdin=json.dumps(overdue))
    disk.await_released()
    assert wait_for(lambda: KeptVolume.of(disk.volume).until, "its new time", 60) > note.kept_at
    undo(app, "data")
    disk.assert_back()
