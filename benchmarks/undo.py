"""How long it takes to bring a release back."""

from benchmarks.harness import DEFAULT_TICK, Figure, cluster, seconds
from tests.support import disks, objects
from tests.support.disks import Disk

VOLUMES, OBJECTS, ROUNDS = 10, 50, 5


def figures():
    with cluster() as rig:
        rig.start(env=DEFAULT_TICK)
        took = max(_one_undo(rig) for _ in range(ROUNDS))
    yield Figure(f"`undo` of {OBJECTS} objects and {VOLUMES} volumes", f"{took:.1f} s", "under 10 s", took < 10)


def _one_undo(rig):
    app, kinds = rig.app(), (objects.password, objects.config, objects.service, objects.deployment)
    others = [kinds[number % len(kinds)](f"part-{number}") for number in range(OBJECTS)]
    app.install([*(disks.claim(f"data-{number}") for number in range(VOLUMES)), *others])
    volumes = [Disk(app, f"data-{number}") for number in range(VOLUMES)]
    disks.uninstall_with_approval(app)
    disks.await_kept(app, VOLUMES)
    took = seconds(lambda: rig.run_cli("undo", app.name, "-n", app.namespace, "--yes").check_returncode())
    for disk in volumes:
        disk.assert_back()
    return took
