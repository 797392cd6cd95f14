"""`make soak`: uninstall attempts against a helmhold that is killed at random, with harmless work in between."""

import argparse
import os
import random
import sys
import threading
import time
from collections import Counter

from benchmarks.harness import cluster
from helmhold.sandbox.processes import wait_for
from tests.support import objects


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
    chance, count = random.Random(seed), Counter()
    shapes = [objects.database(), [*objects.database(), objects.hook()], [objects.stateful_set(when_deleted="Delete")]]
    protected = [rig.app(helm=3 + n % 2, driver=("secret", "configmap")[n // 6]) for n in range(12)]
    for number, app in enumerate(protected):
        app.install(shapes[number % 3])
    killer = Killer(rig, random.Random(seed + 1))
    killer.start()
    for number in range(attempts):
        killer.attempts = number
        if number % 100 == 0:
            print(f"{number} of {attempts} attempts", flush=True)
        app, epoch = chance.choice(protected), killer.epoch
        flags = chance.choice([(), (), ("--no-hooks",), ("--keep-history",)])
        count["uninstalls that went through"] += app.uninstall(*flags, check=False).returncode == 0
        count["attempts with the gate down or dying"] += bool(epoch % 2) or epoch != killer.epoch
        if lost := app.lost_objects():
            count["objects lost"] += len(lost)
            print(f"attempt {number}: {app.namespace} lost {lost}", flush=True)
            protected.remove(app)
        elif chance.random() < 0.25:
            # A new revision ends the refusal, so that the next attempt has to be stopped from scratch. It is not
            # counted as harmless work: Helm itself refuses it until a mark that the gate missed is repaired.
            app.upgrade(check=False)
        if number % 10 == 0:
            _harmless_work(rig, killer, count, chance)
    killer.finished.set()
    killer.join()
    for app in protected:
        wait_for(lambda app=app: app.history()[-1][1] != "uninstalling", f"the repair of {app.namespace}")
        count["releases that no longer upgrade"] += app.upgrade(check=False).returncode != 0
    return {
        "attempts": attempts,
        "kills": killer.epoch // 2,
        "objects lost": 0,
        "harmless operations refused": 0,
        "harmless operations with the gate up": 0,
        **count,
    }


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
    failures = (
        "objects lost",
        "harmless operations refused",
        "uninstalls that went through",
        "releases that no longer upgrade",
    )
    if not totals["kills"] or not totals["harmless operations with the gate up"]:
        sys.exit("The run was too short to show anything.")
    sys.exit(any(totals[name] for name in failures))
