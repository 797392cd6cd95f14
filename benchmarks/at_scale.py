"""The gate, `scan` and the agent's memory, each at full size and at a tenth of it."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3

from benchmarks.harness import (
    DEFAULT_TICK,
    Figure,
    add_releases,
    cluster,
    generated_record,
    percentile,
    place,
    seconds,
    side_by_side,
)
from helmhold.model.events import Topic
from helmhold.sandbox.processes import wait_for
from tests.support import objects
from tests.support.pubsub import NAMES, Emulator

_CLIENTS = 50
_REQUESTS = 2000


def gate_figures():
    with cluster() as rig:
        rig.start(env=DEFAULT_TICK)
        for start, size in ((0, 100), (100, 1000)):
            add_releases(rig, range(start, size))
            wait_for(lambda size=size: len(list(rig.state_dir.rglob("*.age"))) >= size, "the first snapshots", 600)
            for clients, count in ((1, _REQUESTS // 5), (_CLIENTS, _REQUESTS)):
                p50, p99, rate = _load(rig, size, clients, count)
                result = f"p99 {p99 * 1000:.0f} ms, p50 {p50 * 1000:.0f} ms, {rate:.0f} requests/s"
                target = ("under 100 ms", p99 < 0.1) if clients == _CLIENTS else ()
                yield Figure(f"Gate, {clients} concurrent, {size:,} releases", result, *target)


def _load(rig, size, clients, count):
    """Each client sends its next request as soon as it has an answer, each time about another release."""
    bodies = [_review(number * 7 % size, is_upgrade=number % 4 == 0) for number in range(count)]
    with urllib3.PoolManager(ca_certs=str(next(rig.state_dir.glob("gate-*.pem"))), maxsize=clients) as http:

        def ask(body):
            start = time.perf_counter()
            assert http.request("POST", rig.gate_url, body=body).json()["response"]["allowed"]
            return time.perf_counter() - start

        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(ask, bodies[: clients * 4]))
            start = time.perf_counter()
            times = list(pool.map(ask, bodies))
    return percentile(times, 0.5), percentile(times, 0.99), count / (time.perf_counter() - start)


def _review(number, is_upgrade):
    namespace, name = place(number)
    owned = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
    deleted = objects.within(namespace, objects.obj("apps/v1", "Deployment", f"{name}-0", owned))
    request = (
        {"operation": "CREATE", "object": generated_record(number, 2, "pending-upgrade")}
        if is_upgrade
        else {"operation": "DELETE", "oldObject": deleted}
    )
    return json.dumps({"request": request | {"uid": "1"}}).encode()


def scan_figures():
    with cluster() as rig:

        def scan():
            assert json.loads(rig.run_cli("scan", "-o", "json").stdout)["releases"] == size

        def helm_list():
            listed = rig.sandbox.run(rig.sandbox.binaries.helm(), "list", "-A", "--max", "0", "-o", "json")
            assert len(json.loads(listed.stdout)) == size

        for start, size in ((0, 100), (100, 1000)):
            add_releases(rig, range(start, size), revisions=5)
            ours, theirs = side_by_side(scan, helm_list, 5)
            target = ("at most 0.5x", ours / theirs <= 0.5) if size == 1000 else ()
            result = f"{ours / theirs:.2f}x ({ours:.2f} s, {theirs:.2f} s)"
            yield Figure(f"`scan` over `helm list -A`, {size:,} releases of 5 revisions", result, *target)


def memory_figures():
    for sizes, noise in (((500, 5000), 4000), ((500,), 200_000)):
        with cluster() as rig, Emulator(rig.sandbox.folder) as pubsub:
            pubsub.add_cluster("bench")
            for start, size in zip((0, *sizes), sizes, strict=False):
                add_releases(rig, range(start, size), noise=noise)
                took = seconds(lambda size=size: _announce_all(rig, pubsub, size))
                megabytes = _memory(rig.process.pid)
                rig.kill()
                measure = f"Agent memory, {size:,} releases with {noise // 1000} KB records"
                yield Figure(
                    measure, f"{megabytes:.0f} MB; all forwarded in {took:.0f} s", "under 150 MB", megabytes < 150
                )


def _announce_all(rig, pubsub, size):
    rig.start("--cluster", "bench", command="agent", env=pubsub.env | DEFAULT_TICK)
    seen = set()

    def all_seen():
        seen.update(key for key, _ in pubsub.take(NAMES.subscription(Topic.EVENTS, "bench")))
        return len(seen) >= size

    wait_for(all_seen, "an event for every release", 600)


def _memory(pid):
    """Of gunicorn's master and its worker together, counting the pages that they share once."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    rollups = (Path(f"/proc/{each}/smaps_rollup").read_text() for each in (pid, *children))
    return sum(int(re.search(r"^Pss:\s+(\d+)", text, re.MULTILINE)[1]) for text in rollups) / 1024
