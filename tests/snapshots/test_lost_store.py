"""The store is lost while a Hold waits, and then somebody says yes."""

import contextlib
import json
import shutil

from helmhold.adapters.holds import Holds
from helmhold.holds.answering import answer_hold
from helmhold.model.decision import Answer
from helmhold.sandbox.cluster import ADMIN
from helmhold.sandbox.processes import wait_for
from tests.support import disks
from tests.support.managers import HelmRelease
from tests.support.migrations import Rename
from tests.undo.support import assert_whole, database, undo


def folder_of(app):
    return app.rig.state_dir / "store" / "snapshots" / app.rig.sandbox.name / app.namespace


@contextlib.contextmanager
def broken_store(app):
    """A file where the namespace's folder was, so that nothing of it can be read or written."""
    folder = folder_of(app)
    shutil.rmtree(folder)
    folder.write_text("")
    try:
        yield
    finally:
        folder.unlink()


def held(rig):
    app = rig.app()
    disk, password = database(app)
    app.await_snapshot(1)
    app.uninstall_is_refused()
    return app, app.hold(), disk, password


def test_an_emptied_store_gets_a_new_snapshot_before_anything_goes(rig):
    app, hold, disk, password = held(rig)
    shutil.rmtree(folder_of(app))
    rig.answer("approve", hold)
    app.uninstall()
    disks.await_kept(app)
    undo(app)
    assert_whole(app, disk, password)


def test_a_broken_store_holds_the_yes_back_until_it_is_repaired(rig):
    app, hold, disk, _ = held(rig)
    with broken_store(app):
        assert "--without-snapshot" in rig.cli("approve", hold["id"], "--yes", exit_code=1).stderr
        app.uninstall_is_refused()
        app.assert_objects_intact()
        assert app.hold()["snapshot"] is None
        assert app.hold()["blocked"]
    app.kubectl("wait", f"hold/{hold['id']}", "--for=condition=Approved")
    assert app.hold(state="approved")["snapshot"] in [each["id"] for each in app.snapshots()]
    app.uninstall()
    disk.await_released()


def test_without_snapshot_is_the_way_on(rig):
    app, hold, disk, _ = held(rig)
    with broken_store(app):
        rig.cli("approve", hold["id"], "--yes", exit_code=1)
        rig.answer("approve", hold, "--without-snapshot", "--reason", "disposable")
        app.uninstall()
    disk.await_released()


def test_helm_that_comes_before_remediate_has_looked_is_refused(rig):
    app, hold, _, _ = held(rig)
    rig.kill()
    decision = {"answer": "approve", "by": ADMIN, "at": rig.kube.now().isoformat()}
    app.kubectl("patch", "hold", hold["id"], "--type=merge", "-p", json.dumps({"spec": {"decision": decision}}))
    assert not Holds(rig.kube).get(hold["id"]).approves(rig.kube.now())
    with broken_store(app):
        rig.start()
        app.uninstall_is_refused()
    app.assert_objects_intact()


def test_a_hand_over_waits_for_the_store_too(rig):
    app = rig.app()
    app.install()
    app.await_snapshot(1)
    release = HelmRelease(app)
    release.apply(releaseName="other")
    hold = app.hold()
    with broken_store(app):
        rig.cli("hand-over", hold["id"], "--yes", exit_code=1)
        assert release.paused
    app.hold(state="handed-over")


def test_a_migration_that_cannot_save_the_release_is_declined(rig):
    move = Rename(rig, lambda name: [disks.claim(f"{name}-data")], ["before-data"])
    holds, name = Holds(rig.kube), move.hold["id"]
    with broken_store(move.old):
        answer_hold(holds, name, holds.get(name).question, Answer.MIGRATE, ADMIN, "cli")
        move.install_when_resumed()
        wait_for(lambda: holds.get(name).status.migration.declined, "the migration to be declined")
    assert "store" in holds.get(name).status.migration.problem
    move.old.assert_objects_intact()
