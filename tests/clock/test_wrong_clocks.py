"""An agent or a CLI whose clock is days off loses no data and stretches no approval."""

from datetime import timedelta

from tests.support import disks, skewed
from tests.undo.support import assert_whole, database, undo


def cli(app, days, *args):
    return app.rig.sandbox.run(*skewed.program(days), *args, env=app.rig.env)


def test_a_kept_volume_outlives_a_fast_agent(rig):
    app = rig.app()
    disk, password = database(app)
    disks.uninstall_with_approval(app)
    disks.await_kept(app)
    rig.start(program=skewed.program(40))
    rig.settle()
    disk.await_released()
    undo(app)
    assert_whole(app, disk, password)

    # What it dates itself is right too.
    disks.uninstall_with_approval(app)
    (kept,) = disks.await_kept(app)
    assert kept["keptUntil"] < (rig.kube.now() + timedelta(days=3, minutes=1)).isoformat()
    assert app.alert("(waiting)")
    assert not rig.alerts("silent")


def test_an_allowance_from_a_fast_cli_ends(rig):
    app = rig.app()
    disk, _ = database(app)
    cli(app, 2, "allow", app.name, "-n", app.namespace, "--for", "2s", "--reason", "planned")
    app.hold(state="expired")
    app.uninstall_is_refused()
    disk.assert_in_use()


def test_a_replacement_from_a_slow_cli_keeps_the_newer_volume(rig):
    app = rig.app()
    disk, password = database(app)
    disks.uninstall_with_approval(app)
    disk.await_released()
    newer, _ = database(app)
    cli(app, -5, "undo", app.name, "-n", app.namespace, "--yes", "--replace")
    rig.settle()
    newer.await_released()
    assert_whole(app, disk, password)
