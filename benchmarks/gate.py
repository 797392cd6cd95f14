"""The gate under load, at full size and at a tenth of it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import urllib3

from benchmarks.harness import DEFAULT_TICK, Figure, add_releases, cluster, generated_record, percentile, place
from helmhold.sandbox.processes import wait_for
from tests.support import objects


def figures():
    with cluster() as rig:
        rig.start(env=DEFAULT_TICK)
        for start, size in ((0, 100), (100, 1000)):
            add_releases(rig, range(start, size))
            wait_for(lambda size=size: len(list(rig.state_dir.rglob("*.age"))) >= size, "the first snapshots", 600)
            for what, request, clients, count in (
                ("Helm's traffic", _helms_traffic, 1, 400),
                ("Helm's traffic", _helms_traffic, 10, 2000),
                ("Helm's traffic", _helms_traffic, 50, 2000),
                ("deletes of claims", _claim_delete, 1, 200),
                ("requests that need no work", _no_work, 50, 2000),
            ):
                p50, p99, rate = _load(rig, [request(number, number * 7 % size) for number in range(count)], clients)
                result = f"p99 {p99 * 1000:.0f} ms, p50 {p50 * 1000:.0f} ms, {rate:.0f} requests/s"
                target = ("under 100 ms", p99 < 0.1) if (request, clients) == (_helms_traffic, 50) else ()
                yield Figure(f"Gate, {what}, {clients} concurrent, {size:,} releases", result, *target)


def _load(rig, requests, clients):
    """Each client sends its next request as soon as it has an answer."""
    bodies = [json.dumps({"request": request | {"uid": "1"}}).encode() for request in requests]
    with urllib3.PoolManager(ca_certs=str(next(rig.state_dir.glob("gate-*.pem"))), maxsize=clients) as http:

        def ask(body):
            start = time.perf_counter()
            assert http.request("POST", rig.gate_url, body=body).json()["response"]["allowed"]
            return time.perf_counter() - start

        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(ask, bodies[: clients * 4]))
            start = time.perf_counter()
            times = list(pool.map(ask, bodies))
    return percentile(times, 0.5), percentile(times, 0.99), len(bodies) / (time.perf_counter() - start)


def _helms_traffic(number, release):
    """Three deletes of stateless objects to one upgrade."""
    if number % 4 == 0:
        return {"operation": "CREATE", "object": generated_record(release, 2, "pending-upgrade")}
    namespace, name = place(release)
    owned = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
    deleted = objects.within(namespace, objects.obj("apps/v1", "Deployment", f"{name}-0", owned))
    return {"operation": "DELETE", "oldObject": deleted}


def _claim_delete(_number, release):
    """The claim is no release's, which takes the longest to find out."""
    return {"operation": "DELETE", "oldObject": objects.within(place(release)[0], objects.claim("scratch"))}


def _no_work(_number, _release):
    """What the HTTP server and the load itself cost."""
    return {"operation": "UPDATE", "object": objects.config()}
