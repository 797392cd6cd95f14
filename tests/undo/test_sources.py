"""`undo` takes the snapshot that belongs with the volumes, or says why it cannot."""

import base64
import json
import shutil
from datetime import timedelta

from helmhold.model.keys import VOLUME, ObjectKey
from helmhold.model.patches import apply_merge_patch
from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.disks import ROW, Disk
from tests.support.other_cluster import copy_as_another_clusters
from tests.support.rig import Rig
from tests.undo.support import assert_whole, database, removed, undo


def stored(app, snapshot_id):
    (found,) = (each for each in app.snapshots() if each["id"] == snapshot_id)
    return app.rig.state_dir / "store" / found["path"]


def undo_check(rig, *flags, exit_code):
    return next(each for each in rig.json("doctor", *flags, exit_code=exit_code)["checks"] if each["name"] == "undo")


def test_a_lost_cluster(rig, binaries, tmp_path):
    app = rig.app()
    disks.generate_password(app)
    app.install([disks.stateful_set(replicas=0)])
    app.await_snapshot(1)
    app.kubectl("scale", "statefulset/store", "--replicas=1")
    disk, password = Disk(app, "disk-store-0"), disks.password_of(app)
    wait_for(lambda: len(app.snapshots()) > 1, "a snapshot that has the new claim")
    access = ("--store", rig.state_dir / "store", "--key-file", rig.state_dir / "key.txt")
    with Sandbox(tmp_path / "new", binaries, "rebuilt") as sandbox:
        new = Rig(sandbox)

        def undo_there(*flags, **options):
            return new.cli("undo", "db", "-n", app.namespace, "--yes", *access, *flags, **options)

        assert "If this cluster replaces sandbox, name that with --cluster" in undo_there(exit_code=2).stderr
        assert "must no longer use its disk" in undo_there("--cluster", "sandbox", "--dry-run").stdout
        assert "may be alive" in undo_there(env={"HELMHOLD_CLUSTER": "sandbox"}, exit_code=1).stderr
        assert not new.kube.list(VOLUME)

        by_hand = {"claimRef": None, "persistentVolumeReclaimPolicy": "Retain"}
        new.apply(
            apply_merge_patch(
                objects.obj("v1", "PersistentVolume", "imported", spec=disk.volume["spec"]), {"spec": by_hand}
            )
        )
        assert "imported already names its disk" in undo_there("--cluster", "sandbox", exit_code=1).stderr
        assert not new.kube.get(disk.key)
        new.kube.delete(ObjectKey.at(VOLUME, "imported"))
        wait_for(lambda: not new.kube.list(VOLUME), "the imported volume to go")

        assert "the data was not checked" in undo_there("--cluster", "sandbox", exit_code=1).stderr
        entries = rig.json("audit", "-n", app.namespace, "--action", "undo")["entries"]
        assert [each["cluster"] for each in entries] == ["rebuilt"]
        assert (sandbox.volume_folder(app.namespace, "disk-store-0") / "table").read_text() == ROW
        assert new.kube.get(disk.key)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
        assert new.kube.get(ObjectKey.of(app.live(objects.password())))["data"]["password"] == password
        again = json.loads(undo_there("--cluster", "sandbox", "-o", "json", exit_code=1).stdout)
        assert (again["steps"], again["lost"], again["complete"]) == ([], [], False)


def test_a_live_cluster_of_the_same_name_lends_no_snapshot(rig):
    app, disk, password, _ = removed(rig)
    store, later = rig.state_dir / "store", rig.kube.now() + timedelta(minutes=1)
    release = (rig.sandbox.name, app.namespace, app.name)
    copy_as_another_clusters(store, store, rig.state_dir / "key.txt", *release, taken_at=later, objects=[])
    assert "Undone." in undo(app).stdout
    assert_whole(app, disk, password)


def test_a_reinstall_that_found_the_old_claim_and_was_removed_again(rig):
    app = rig.app()
    disk, password = database(app, [disks.stateful_set()], "disk-store-0")
    disks.uninstall_with_approval(app)
    assert database(app, [disks.stateful_set()], "disk-store-0")[1] != password
    app.uninstall_is_refused()
    second = rig.answer("approve", app.hold("uninstall"))
    app.uninstall()
    wait_for(lambda: [each["state"] for each in app.holds()] == ["done", "done"], "both Holds to end")

    assert "the earlier install comes back" in rig.cli("undo", second["id"], "--dry-run").stdout
    undo(app)
    assert_whole(app, disk, password)


def test_each_of_two_removed_installs_comes_back_with_its_own_password(rig):
    app = rig.app()
    first, first_password = database(app)
    disks.uninstall_with_approval(app)
    first.await_released()
    second, second_password = database(app)
    disks.uninstall_with_approval(app)
    second.await_released()

    undo(app)
    second.assert_back()
    assert disks.password_of(app) == second_password
    rig.cli("undo", first.key.name, "-n", app.namespace, "--yes", "--replace")
    first.assert_back()
    assert disks.password_of(app) == first_password


def test_a_password_that_is_deleted_and_one_that_is_rotated_after_allow(rig):
    app = rig.app()
    disk, password = database(app)
    app.await_snapshot(1)
    app.kubectl("delete", "secret", "password")
    undo(app)
    assert disks.password_of(app) == password

    rig.cli("allow", "db", "-n", app.namespace, "--reason", "planned")
    rotated = base64.b64encode(b"rotated").decode()
    app.kubectl("patch", "secret", "password", "-p", json.dumps({"data": {"password": rotated}}))
    app.uninstall()
    disk.await_released()
    undo(app)
    assert_whole(app, disk, rotated)


def test_a_namespace_that_is_deleted_unasked_after_its_release(rig):
    app = rig.app()
    disk, password = database(app)
    app.kubectl("create", "configmap", "by-hand", "--from-literal=a=b")
    disks.uninstall_with_approval(app)
    disk.await_released()
    app.kubectl("create", "secret", "generic", "later", "--from-literal=a=b")
    app.kubectl("delete", "namespace", app.namespace)
    undo(app)
    assert app.live(objects.config("by-hand"))["data"] == {"a": "b"}
    assert app.live(objects.password("later"))
    assert_whole(app, disk, password)


def test_a_namespace_that_is_deleted_with_the_claims_and_the_hand_made_secret_that_its_release_left(rig):
    app = rig.app()
    app.kubectl("create", "secret", "generic", "by-hand", "--from-literal=password=mine")
    disk, password = database(app, [disks.stateful_set(secret="by-hand")], "disk-store-0")
    disks.uninstall_with_approval(app)
    app.kubectl("create", "configmap", "later", "--from-literal=a=b")
    disks.delete_with_approval(app, "namespace", app.namespace)
    disk.await_released()
    undo(app)
    assert app.live(objects.config("later"))["data"] == {"a": "b"}
    assert base64.b64decode(app.live(objects.password("by-hand"))["data"]["password"]) == b"mine"
    assert_whole(app, disk, password)


def test_a_wrong_store_and_a_damaged_snapshot(rig, tmp_path):
    app = rig.app()
    disk, password = database(app)
    app.await_snapshot(1)
    app.upgrade()
    app.await_snapshot(2)
    disks.uninstall_with_approval(app)
    disks.await_kept(app)
    needed, before = stored(app, app.hold("uninstall", "done")["snapshot"]), disk.volume
    check = undo_check(rig, exit_code=0)
    assert check["ok"]
    assert "none was decrypted" not in check["detail"]

    (empty := tmp_path / "empty").mkdir()
    assert "nothing was changed" in undo(app, "--store", empty, exit_code=1).stderr
    assert (disk.volume, rig.kube.get(disk.claim)) == (before, None)

    shutil.move(needed.parent, tmp_path / "away")
    assert "the store does not have" in undo_check(rig, exit_code=1)["detail"]
    shutil.move(tmp_path / "away", needed.parent)

    for path in needed.parent.glob("*_r2_*"):
        path.write_bytes(path.read_bytes()[:-20])
    assert "is damaged" in undo_check(rig, exit_code=1)["detail"]
    assert "of revision 1" in undo(app, exit_code=1).stdout
    disk.assert_back()
    assert (disks.password_of(app), app.history()) == (password, [(1, "deployed")])


def test_with_every_snapshot_damaged_the_volume_still_comes_back(rig):
    app, disk, _, _ = removed(rig)
    for path in stored(app, app.hold("uninstall", "done")["snapshot"]).parent.glob("*.age"):
        path.write_bytes(path.read_bytes()[:-20])
    assert "no older one can stand in" in undo(app, exit_code=1).stdout
    disk.assert_back()
