"""The longer operations that run beside the soak's attempts. Each counts what it did, and what it lost."""

import itertools
import time

from helmhold.model.base import dig
from helmhold.model.keys import CLAIM, CONFIG_MAP, VOLUME, ObjectKey
from helmhold.rewind.storage import RewindPoints
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.app import write_chart
from tests.support.csi import IMMEDIATE
from tests.support.disks import ROW, Disk

LOST = "volumes that lost their bytes"
LEFT = "objects that a bulk uninstall left"
_PATIENCE_SECONDS = 300
_LATER_ROW = "order 1043: a table\n"


def bulk_work(app, count, chance):
    app.install([objects.config(f"part-{number}") for number in range(300)])
    _until_it_works(lambda: app.uninstall(check=False), "a harmless uninstall")
    count["bulk uninstalls"] += 1
    count[LEFT] += len(app.rig.kube.list(CONFIG_MAP, app.namespace, "app.kubernetes.io/managed-by"))


def purge_one_and_undo_another(app, count, chance):
    """Both releases are of one namespace, so a purge that reached too far would show."""
    neighbour = app.rig.app(helm=app.major, name="old", namespace=app.namespace)
    app.install([disks.claim(), objects.password()])
    neighbour.install([disks.claim("scratch")])
    disk, unwanted = Disk(app), Disk(neighbour, "scratch")
    for each in (disk, unwanted):
        _uninstall_with_approval(each.app)
        each.await_claim_gone()
        count[LOST] += not _has_row(each.file)

    _command(neighbour, "purge")
    unwanted.await_wiped()
    count["purges"] += 1

    _command(app, "undo", _some_role(app, chance))
    count["undos"] += 1
    count[LOST] += not (app.live(disks.claim())["spec"]["volumeName"] == disk.key.name and _has_row(disk.file))


def rewind_and_undo(app, count, chance):
    app.install([objects.claim(storageClassName=IMMEDIATE), disks.mounting(), objects.password()])
    _table(app).write_text(ROW)
    app.await_snapshot(1)
    # An upgrade that meets a gate that is down goes on with no rewind point.
    for major in itertools.count(2):
        write_chart(app.chart, version=f"{major}.0.0")
        app.upgrade()
        if RewindPoints(app.rig.kube).of_release(app.name, app.namespace):
            break
        count["upgrades with no rewind point"] += 1
        assert major < 100, "no upgrade gets a rewind point"
        time.sleep(1)
    _table(app).write_text(_LATER_ROW)

    role = _some_role(app, chance)
    for command, counted, row in (("rewind", "rewinds", ROW), ("undo", "undos", _LATER_ROW)):
        _command(app, command, role)
        count[counted] += 1
        count[LOST] += not _has_row(_table(app), row)


CHORES = (bulk_work, purge_one_and_undo_another, rewind_and_undo)


def _some_role(app, chance):
    """For on-call, the work is done by the process that is being killed."""
    return chance.choice(({}, app.rig.as_approver()))


def _command(app, name, role=None):
    _until_it_works(lambda: app.rig.run_cli(name, app.name, "-n", app.namespace, "--yes", env=role), name)


def _uninstall_with_approval(app):
    def waiting():
        holds = app.rig.holds(app.namespace)
        return next((hold for hold in holds if (hold["release"], hold["state"]) == (app.name, "waiting")), None)

    app.uninstall_is_refused()
    hold = wait_for(waiting, f"a Hold of {app.name}", _PATIENCE_SECONDS)
    _until_it_works(lambda: app.rig.run_cli("approve", hold["id"], "--yes"), "the approval")
    _until_it_works(lambda: app.uninstall("--ignore-not-found", check=False), "the approved uninstall")


def _until_it_works(command, what):
    """As a person would, when the first try met a gate that was down."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (result := command()).returncode:
        assert time.monotonic() < deadline, f"{what} keeps failing: {result.stdout[-1000:]} {result.stderr[-1000:]}"
        time.sleep(0.3)


def _table(app):
    def bound():
        claim = app.rig.kube.get(ObjectKey.at(CLAIM, "data", app.namespace))
        return dig(claim, "status", "phase") == "Bound" and claim["spec"]["volumeName"]

    volume = app.rig.kube.get(ObjectKey.at(VOLUME, wait_for(bound, "the claim to be bound")))
    return app.rig.csi.folder_of(volume) / "table"


def _has_row(file, row=ROW):
    return file.exists() and file.read_text() == row
