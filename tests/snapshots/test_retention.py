"""Retention spares what an `undo` would use."""

from datetime import timedelta
from itertools import product

import pytest

from helmhold.model.case import ObjectRef, Operation
from helmhold.model.hold_status import HoldStatus, Outcome, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ReleaseRef
from helmhold.sandbox.processes import wait_for
from helmhold.snapshots.retention import still_needed
from helmhold.snapshots.snapshot import SET_ASIDE, SnapshotName
from helmhold.undo.losses import latest_loss
from tests.support import builders, disks
from tests.undo.support import database, undo


def day(number):
    return builders.NOW + timedelta(days=number)


def snapshot(number, state="abc"):
    place = {"cluster": "prod", "storage_namespace": "shop", "release": "db", "namespace": "shop"}
    return SnapshotName(taken_at=day(number), revision=1, state=state, checksum=f"{number:x}" * 32, **place)


NAMES = [snapshot(0), snapshot(2), snapshot(4, SET_ASIDE), snapshot(6), snapshot(8)]


def kept(at, release="db", **fields):
    claim = ObjectRef(group="", kind="PersistentVolumeClaim", namespace="shop", name="data", uid="claim-1")
    ref = ReleaseRef(storage_namespace="shop", name=release)
    return KeptVolume(volume="pv", was="Delete", claim=claim, release=ref, by="x", kept_at=day(at), seconds=1, **fields)


@pytest.mark.parametrize("operation", [Operation.UNINSTALL, Operation.PLANNED, Operation.DELETE])
def test_whichever_snapshot_undo_picks_is_spared(operation):
    for kept_at, ended_at, own, has_hold in product((1, 3, 5, 7), (None, 3, 7), (None, *NAMES[:2]), (True, False)):
        ended = Outcome(state=State.DONE, at=day(ended_at), reason="") if ended_at else None
        hold = builders.hold(
            builders.case(operation=operation), status=HoldStatus(snapshot=own and own.id, outcome=ended)
        )
        holds, volumes = [hold] * has_hold, [kept(kept_at, hold=hold.id)]
        assert latest_loss(holds, volumes, NAMES).snapshot.id in still_needed(NAMES, holds, volumes)


def test_nothing_else_is_spared():
    assert still_needed(NAMES, [], [kept(3)]) == {NAMES[1].id}
    assert still_needed(NAMES, [], [kept(5, displaced=True)]) == {NAMES[1].id, NAMES[2].id}
    assert still_needed(NAMES, [], [kept(3, release="other")]) == set()


def test_the_password_of_a_kept_volume_outlives_the_upgrades_of_a_reinstall(rig):
    rig.start(env={"HELMHOLD_KEEP_SNAPSHOTS": "1", "HELMHOLD_KEEP_SNAPSHOTS_FOR": "0s"})
    app = rig.app()
    disk, password = database(app)
    needed = disks.uninstall_with_approval(app)["snapshot"]
    disk.await_released()
    database(app)
    wait_for(lambda: app.snapshots()[-1]["id"] != needed, "a snapshot of the reinstall")
    app.upgrade()
    app.await_snapshot(2)
    wait_for(
        lambda: [each["id"] for each in app.snapshots() if each["revision"] == 1] == [needed],
        "the reinstall's first to go",
    )
    undo(app, "--replace")
    disk.assert_back()
    assert disks.password_of(app) == password
