"""A HelmRelease is moved to another namespace under a new name. Real Helm stands in for helm-controller."""

from helmhold.model.kept import KeptVolume
from helmhold.model.migration import Phase
from helmhold.model.patches import merged
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.migrations import TwinRename


def manifests(name):
    return [disks.stateful_set(f"{name}-store"), disks.claim(f"{name}-uploads"), objects.service(f"{name}-db")]


def rename(rig):
    return TwinRename(rig, manifests, ["disk-before-store-0", "before-uploads"])


def assert_twins_volumes_are_kept(move):
    disks.await_kept(move.new, len(move.twins_disks))
    for disk in move.twins_disks:
        disk.await_released()
        assert KeptVolume.of(disk.volume).displaced


def test_the_twin_gets_the_data_and_what_it_had_written_is_kept(rig):
    move = rename(rig)
    assert "migrate" not in move.hold["answers"]
    assert move.old.hold()["answers"][0] == "migrate"
    wait_for(lambda: "looks like a rename" in move.old.alert("waiting"), "the alert to name the twin")

    printed = rig.cli("migrate", move.hold["id"], "--dry-run").stdout
    assert f"becomes {move.new.namespace}/disk-after-store-0" in printed
    assert not move.release.paused
    move.new.assert_objects_intact()

    move.begin()
    move.finish()
    assert not move.retired.live()
    assert not move.old.history()
    assert_twins_volumes_are_kept(move)
    (hold,) = move.old.holds()
    assert hold["migration"]["twinSnapshot"] in [each["id"] for each in move.new.snapshots()]
    assert not move.new.holds()
    assert "this run has checked nothing" in rig.cli("migrate", hold["id"], "--yes", exit_code=1).stderr


def test_under_protect_undo_a_rename_asks_and_moves_only_with_the_same_hand_made_secret(rig):
    def with_existing_secret(name):
        return [disks.stateful_set(f"{name}-store", secret=f"{name}-auth")]

    def write(name, key):
        rig.apply(objects.within(move.old.namespace, objects.obj("v1", "Secret", name, stringData={"key": key})))

    move = TwinRename(rig, with_existing_secret, ["disk-before-store-0"], in_staging=True)
    write("before-auth", "opens the data")
    write("after-auth", "does not")
    assert "after-auth without the same key" in rig.cli("migrate", move.hold["id"], "--yes", exit_code=1).stderr
    move.old.assert_objects_intact()

    write("after-auth", "opens the data")
    move.begin()
    move.finish()
    assert not move.retired.live()


def test_a_key_that_an_operator_draws_during_the_install_fails_the_move_and_both_sets_of_volumes_are_kept(rig):
    def with_existing_secret(name):
        return [disks.stateful_set(f"{name}-store", secret=f"{name}-auth")]

    def generate(app, key):
        owner = {"apiVersion": "example.com/v1", "kind": "ExternalSecret", "name": "auth", "uid": "auth"}
        secret = objects.obj("v1", "Secret", f"{app.name}-auth", stringData={"key": key})
        return rig.apply(merged(objects.within(app.namespace, secret), {"metadata": {"ownerReferences": [owner]}}))[0]

    move = TwinRename(rig, with_existing_secret, ["disk-before-store-0"])
    old = generate(move.old, "opens the data")
    move.begin()
    move.await_phase(Phase.INSTALLING)
    assert move.install_when_resumed().returncode == 0
    generate(move.new, "does not")
    reason = move.old.hold(state="failed")["outcome"]["reason"]
    assert "after-auth does not have the key" in reason
    assert "its volumes are kept" in reason

    rig.cli("undo", move.hold["id"], "--yes")
    move.disks[0].assert_back()
    assert move.old.live(old)["data"] == old["data"]
    assert disks.password_of(move.old) == move.password
    assert move.retired.paused
    assert move.release.paused
    assert_twins_volumes_are_kept(move)
