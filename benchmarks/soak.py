"""`make soak`: attempts to destroy data while helmhold is killed at random, beside other work."""

import argparse
import os
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import cluster, scratch
from benchmarks.soak_chores import CHORES, LEFT, LOST
from benchmarks.soak_targets import every_tie
from helmhold.sandbox.processes import wait_for
from tests.support import objects
from tests.support.csi import StandInCsi

FAILURES = (
    "attempts that went through",
    LOST,
    "releases that no longer upgrade",
    "harmless operations refused",
    LEFT,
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
    # The role is made before the threads start, because they share it.
    rig.as_approver()
    killer, aside = Killer(rig, random.Random(seed + 1)), Counter()
    killer.start()
    with ThreadPoolExecutor(1) as background:
        chores = []
        for number in range(attempts):
            killer.attempts = number
            if number % 50 == 0:
                print(f"{number} of {attempts} attempts", flush=True)
                helm, own_chance = chance.choice((3, 4)), random.Random(chance.random())
                chores += [background.submit(chore, rig.app(helm=helm), aside, own_chance) for chore in CHORES]
            _attack(chance.choice(targets), killer, count, chance)
            if number % 10 == 0:
                _harmless_work(rig, killer, count, chance)
        for chore in chores:
            chore.result()
    killer.finished.set()
    killer.join()
    for target in targets:
        count[LOST] += not target.has_its_bytes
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
    with cluster() as guarded, scratch() as folder, StandInCsi(guarded, folder) as guarded.csi:
        guarded.start()
        totals = soak(guarded, options.attempts, options.seed)
    for name, total in totals.items():
        print(f"{name}: {total}")
    if not totals["kills"] or not totals["harmless operations with the gate up"]:
        sys.exit("The run was too short to show anything.")
    sys.exit(any(totals[name] for name in FAILURES))
