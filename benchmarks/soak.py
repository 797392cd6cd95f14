"""`make soak`: attempts to destroy data while helmhold is killed at random, beside harmless work and undos."""

import argparse
import os
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import cluster
from benchmarks.soak_targets import every_tie
from helmhold.model.keys import CONFIG_MAP
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.disks import Disk

FAILURES = (
    "attempts that went through",
    "volumes that lost their bytes",
    "releases that no longer upgrade",
    "harmless operations refused",
    "objects that a bulk uninstall left",
)


class Killer(threading.Thread):
    def __init__(self, rig, chance):
        super().__init__(daemon=True)
        self._rig, self._chance = rig, chance
        self.finished = threading.Event()
        # Odd while the gate is down.
        self.epoch = 0
        self.attempts = self._next_kill = 0

    def run(self):
        while not self.finished.wait(self._chance.uniform(0, 0.5)):
            if self.attempts < self._next_kill:
                continue
            self.epoch += 1
            self._rig.kill()
            time.sleep(self._chance.uniform(0, 1))
            self._rig.start()
            self.epoch += 1
            # Counted in attempts, so that a slow machine does not spend the whole run restarting.
            self._next_kill = self.attempts + self._chance.randrange(30)


def soak(rig, attempts, seed):
    chance, count, targets = random.Random(seed), Counter(dict.fromkeys(FAILURES, 0)), every_tie(rig)
    killer, aside = Killer(rig, random.Random(seed + 1)), Counter()
    killer.start()
    with ThreadPoolExecutor(1) as background:
        chores = []
        for number in range(attempts):
            killer.attempts = number
            if number % 50 == 0:
                print(f"{number} of {attempts} attempts", flush=True)
                helm = chance.choice((3, 4))
                chores += [background.submit(chore, rig.app(helm=helm), aside) for chore in (_bulk_work, _wrong_yes)]
            _attack(chance.choice(targets), killer, count, chance)
            if number % 10 == 0:
                _harmless_work(rig, killer, count, chance)
        for chore in chores:
            chore.result()
    killer.finished.set()
    killer.join()
    for target in targets:
        count["volumes that lost their bytes"] += not target.has_its_bytes
        if target.is_installed:
            wait_for(lambda app=target.app: app.history()[-1][1] != "uninstalling", f"the repair of {target.tie}")
            count["releases that no longer upgrade"] += target.app.upgrade(check=False).returncode != 0
    count.update(aside)
    return {"attempts": attempts, "kills": killer.epoch // 2, "harmless operations with the gate up": 0, **count}


def _attack(target, killer, count, chance):
    epoch = killer.epoch
    count["attempts that went through"] += target.attack(chance)
    count["attempts with the gate down or dying"] += bool(epoch % 2) or epoch != killer.epoch
    if lost := target.losses():
        sys.exit(f"the {target.tie} release in {target.app.namespace} lost {lost}")
    if target.is_installed and chance.random() < 0.25:
        # A new revision ends the refusal, so that the next attempt has to be stopped from scratch. It is not
        # counted as harmless work: Helm itself refuses it until a mark that the gate missed is repaired.
        target.app.upgrade(check=False)


def _until_it_works(command, what):
    """As a person would, when the first try met a gate that was down."""
    deadline = time.monotonic() + 180
    while (result := command()).returncode:
        assert time.monotonic() < deadline, f"{what} keeps failing: {result.stderr[-1000:]}"
        time.sleep(0.3)


def _bulk_work(app, count):
    app.install([objects.config(f"part-{number}") for number in range(300)])
    _until_it_works(lambda: app.uninstall(check=False), "a harmless uninstall")
    count["bulk uninstalls"] += 1
    count["objects that a bulk uninstall left"] += len(
        app.rig.kube.list(CONFIG_MAP, app.namespace, "app.kubernetes.io/managed-by")
    )


def _wrong_yes(app, count):
    app.install([disks.claim(), objects.password()])
    disk = Disk(app)
    app.uninstall_is_refused()
    hold = app.rig.await_hold(app.namespace, timeout=180)
    _until_it_works(lambda: app.rig.run_cli("approve", hold["id"], "--yes"), "the approval")
    _until_it_works(lambda: app.uninstall("--ignore-not-found", check=False), "the approved uninstall")
    disk.await_claim_gone()
    _until_it_works(lambda: app.rig.run_cli("undo", app.name, "-n", app.namespace, "--yes"), "undo")
    count["undos"] += 1
    is_back = app.live(disks.claim())["spec"]["volumeName"] == disk.key.name and disk.file.read_text() == disks.ROW
    count["volumes that lost their bytes"] += not is_back


def _harmless_work(rig, killer, count, chance):
    app = rig.app(helm=chance.choice((3, 4)))
    for operation in (
        lambda: app.install([objects.config("old"), objects.service()], check=False),
        lambda: app.upgrade([objects.service()], "--history-max", "1", check=False),
        lambda: app.uninstall(check=False),
    ):
        epoch, result = killer.epoch, operation()
        if epoch % 2 or epoch != killer.epoch:
            return
        count["harmless operations with the gate up"] += 1
        if result.returncode:
            count["harmless operations refused"] += 1
            print(result.stderr, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    os.environ["NO_GCE_CHECK"] = "true"
    with cluster() as guarded:
        guarded.start()
        totals = soak(guarded, options.attempts, options.seed)
    for name, total in totals.items():
        print(f"{name}: {total}")
    if not totals["kills"] or not totals["harmless operations with the gate up"]:
        sys.exit("The run was too short to show anything.")
    sys.exit(any(totals[name] for name in FAILURES))
