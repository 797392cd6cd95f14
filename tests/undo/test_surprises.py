"""The cluster changes while `undo` waits at its prompt, or refuses a step. It says so, and destroys nothing."""

import base64
import re
from datetime import timedelta

import pytest

from helmhold.cli import undo as command
from helmhold.model.base import annotations_of
from helmhold.model.kept import KeptVolume
from helmhold.model.names import BYPASS
from helmhold.sandbox.processes import wait_for
from helmhold.undo.finder import LossFinder
from tests.support import disks, objects
from tests.support.webhooks import another_webhook
from tests.undo.support import database, undo


@pytest.fixture
def lost(rig):
    """A database that was uninstalled: its release, its disk and its password."""
    app = rig.app()
    disk, password = database(app)
    disks.uninstall_with_approval(app)
    disks.await_kept(app)
    return app, disk, password


@pytest.fixture
def at_the_prompt(monkeypatch):
    """Does something while the person reads the plan, after which they say yes."""
    return lambda happening: monkeypatch.setattr(command, "confirm", lambda *_: happening())


def test_a_purge_at_the_prompt_is_reported_as_the_loss_that_it_is(lost, at_the_prompt):
    app, disk, _ = lost

    def purge():
        app.rig.cli("purge", "db", "-n", app.namespace, "--yes")
        disk.await_wiped()

    at_the_prompt(purge)
    said = undo(app, exit_code=1).stderr
    assert f"its volume {disk.key.name} has been wiped" in said
    assert "Nothing was changed." in said
    assert app.history() == []


def test_a_claim_comes_back_although_its_volumes_note_changes_during_the_search(lost, monkeypatch):
    app, disk, _ = lost
    of_name = LossFinder.of_name

    def once_the_volumes_are_listed(*args):
        kept = KeptVolume.of(disk.volume)
        app.rig.kube.patch(disk.key, kept.annotating(until=kept.until + timedelta(hours=1)))
        return of_name(*args)

    monkeypatch.setattr(LossFinder, "of_name", once_the_volumes_are_listed)
    assert "Undone." in app.rig.cli("undo", "data", "-n", app.namespace, "--yes").stdout
    disk.assert_back()


def test_a_yes_does_not_reach_a_claim_that_was_made_after_the_plan(lost, at_the_prompt):
    app, disk, _ = lost
    newer = []

    def make_a_claim():
        app.rig.apply(objects.within(app.namespace, disks.claim()))
        newer.append(disks.Disk(app))

    at_the_prompt(make_a_claim)
    assert "is now in the way" in undo(app, "--replace", exit_code=1).stderr
    newer[0].assert_in_use()
    disk.await_released()


def test_a_replacement_that_another_policy_refuses_leaves_the_newer_claim_guarded(lost, tmp_path):
    app, disk, _ = lost
    newer, _ = database(app)
    with another_webhook(app, tmp_path, allows=False):
        assert "not today" in undo(app, "--replace", exit_code=1).stderr
    newer.assert_in_use()
    assert BYPASS not in annotations_of(app.rig.kube.get(newer.claim))
    disks.backdate(newer)
    wait_for(lambda: newer.policy == "Delete", "the newer volume to be given back")

    app.uninstall_is_refused()
    app.rig.answer("approve", app.hold("uninstall"))
    app.uninstall()
    newer.await_released()
    assert disk.file.read_text() == disks.ROW


def test_a_hand_made_secret_is_saved_before_it_is_replaced_and_can_be_brought_back(lost):
    app, disk, password = lost
    app.kubectl("create", "secret", "generic", "password", "--from-literal=password=guess")
    assert "exists again, with other values" in undo(app, exit_code=1).stderr

    (saved,) = re.findall(r"is in snapshot (\w+)\.", undo(app, "--replace").stderr)
    disk.assert_back()
    assert disks.password_of(app) == password

    undo(app, "--snapshot", saved, "--replace")
    assert base64.b64decode(disks.password_of(app)) == b"guess"
    disk.assert_back()
