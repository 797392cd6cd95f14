"""A small database, and the command that brings it back."""

import json

from helmhold.model.patches import merged
from tests.support import disks, objects
from tests.support.disks import Disk

DATABASE = [disks.claim(), disks.mounting(), objects.service()]


def database(app, manifests=DATABASE, claim="data"):
    disks.generate_password(app)
    app.install(manifests)
    return Disk(app, claim), disks.password_of(app)


def undo(app, *flags, exit_code=0):
    return app.rig.cli("undo", app.name, "-n", app.namespace, "--yes", *flags, exit_code=exit_code)


def assert_whole(app, disk, password, manifests=None):
    """That, a second undo has nothing to do, and an upgrade that changes the claim works."""
    disk.assert_back()
    assert disks.password_of(app) == password
    assert json.loads(undo(app, "-o", "json").stdout)["steps"] == []
    app.upgrade([merged(each, {"metadata": {"labels": {"version": "next"}}}) for each in manifests or app.objects])
    disk.assert_back()
    assert disks.password_of(app) == password


def ask(app, *flags, user="oncall", **options):
    return app.rig.cli("undo", app.name, "-n", app.namespace, *flags, env=app.rig.as_approver(user), **options)


def removed(rig, **options):
    app = rig.app(**options)
    disk, password = database(app)
    hold = disks.uninstall_with_approval(app)
    disks.await_kept(app)
    return app, disk, password, hold
