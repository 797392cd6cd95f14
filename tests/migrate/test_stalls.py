"""However long a migration has to wait, it loses no volume and leaves no bypass."""

from helmhold.model.base import annotations_of
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Phase
from helmhold.model.names import BYPASS
from helmhold.model.patches import merged
from tests.support import disks, objects
from tests.support.migrations import Rename

LINGERING = {"metadata": {"finalizers": ["example.com/slow"]}}
LET_GO = {"metadata": {"finalizers": None}}


def manifests(name):
    uploads = merged(disks.claim(f"{name}-uploads"), {"metadata": {"labels": {"component": "uploads"}}})
    return [disks.stateful_set(f"{name}-store", when_deleted="Delete"), uploads, objects.service(f"{name}-db")]


def rename(rig):
    return Rename(rig, manifests, ["disk-before-store-0", "before-uploads"])


def test_a_wait_for_an_old_object_outlasts_every_time_limit(rig):
    move = rename(rig)
    service = ObjectKey.of(move.old.live(objects.service("before-db")))
    rig.kube.patch(service, LINGERING)
    move.begin()
    collected, waiting = move.disks
    collected.await_released()

    for disk in move.disks:
        disks.backdate(disk, "until", "undoing_since")
    rig.settle()
    assert [disk.policy for disk in move.disks] == ["Retain", "Retain"]
    assert BYPASS not in annotations_of(rig.kube.get(waiting.claim))
    assert "taken into use" in rig.cli("purge", "before", "-n", move.old.namespace, "--yes", exit_code=1).stderr

    rig.kube.patch(service, LET_GO)
    move.finish()
    assert len(move.old.holds()) == 1


def test_after_a_failed_install_the_volumes_are_kept_for_undo(rig):
    move = rename(rig)
    move.begin()
    move.await_phase(Phase.INSTALLING)
    assert move.install_when_resumed(objects.broken_service()).returncode
    assert "its volumes are kept" in move.old.hold(state="failed")["outcome"]["reason"]
    disks.await_kept(move.old, 2)

    rig.cli("undo", move.hold["id"], "--yes")
    for disk in move.disks:
        disk.assert_back()
    assert disks.password_of(move.old) == move.password
    assert len(move.old.holds()) == 1
