"""Harmless work in bulk, on one control plane before helmhold is started and then with it."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Figure, seconds
from tests.support import objects


def big_uninstall(rig):
    app = rig.app(helm=4)
    app.install([objects.config(f"part-{number}") for number in range(2000)])
    return _timed([lambda: app.uninstall(check=False)])


def small_uninstalls(rig):
    apps = [rig.app(helm=3 + number % 2) for number in range(50)]
    contents = [objects.config(), objects.service(), objects.deployment()]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda app: app.install(contents), apps))
    return _timed([lambda app=app: app.uninstall(check=False) for app in apps])


def collection_of_claims(rig):
    namespace = rig.app().namespace
    rig.apply(*(objects.within(namespace, objects.claim(f"scratch-{number}")) for number in range(200)))
    path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
    return _timed([lambda: rig.sandbox.kubectl("delete", "--raw", path, check=False)])


WORK = (
    ("Helm 4 uninstalls 2,000 ConfigMaps", big_uninstall, 3),
    ("50 small uninstalls at once", small_uninstalls, 3),
    ("One deletecollection of 200 claims", collection_of_claims, 15),
)


def measure(rig, rounds):
    """For each kind of work, the median time and the number of commands that failed."""
    results = ([work(rig) for _ in range(rounds)] for _, work, _ in WORK)
    return [(statistics.median(took for took, _ in each), sum(failed for _, failed in each)) for each in results]


def compared(guarded, bare, size):
    for (what, _, limit), (ours, failed), (theirs, _) in zip(WORK, guarded, bare, strict=True):
        result = f"{ours / theirs:.1f}x ({ours:.1f} s, {theirs:.1f} s), {failed} failed"
        yield Figure(f"{what}, {size:,} releases", result, f"at most {limit}x", not failed and ours / theirs <= limit)


def _timed(commands):
    results = []
    # What the set-up has left for the controllers to do is not part of the work.
    time.sleep(2)
    with ThreadPoolExecutor(len(commands)) as pool:
        took = seconds(lambda: results.extend(pool.map(lambda command: command(), commands)))
    return took, sum(bool(result.returncode) for result in results)
