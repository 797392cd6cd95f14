"""The gate under load, at full size and at a tenth of it."""

import asyncio
import json
import ssl
import time

import aiohttp
import uvloop

from benchmarks import bulk
from benchmarks.harness import DEFAULT_TICK, Figure, add_releases, cluster, generated_record, percentile, place
from helmhold.model.record import Status, with_status
from helmhold.sandbox.processes import wait_for
from tests.support import objects
from tests.support.reviews import registered_path

_SIZES = (500, 5000)
_BULK_ROUNDS = 3
_REFUSALS = (7, 70)
# The gate's index vouches for an object only some seconds after it was made, and these stand for older ones.
_LONG_AGO = {"creationTimestamp": "2020-01-01T00:00:00Z"}


def figures():
    with cluster() as rig:
        for start, size in zip((0, *_SIZES), _SIZES, strict=False):
            add_releases(rig, range(start, size))
            bare = bulk.measure(rig, _BULK_ROUNDS)
            start_and_settle(rig, size)
            yield from bulk.compared(bulk.measure(rig, _BULK_ROUNDS), bare, size)
            yield from latencies(rig, size)
            if size == _SIZES[-1]:
                yield from with_refusals_standing(rig, size)
            rig.kill()
            rig.cli("teardown", "--yes")


def start_and_settle(rig, size):
    rig.start(env=DEFAULT_TICK)
    last = [f"snapshots/*/{place(number)[0]}/*/*.age" for number in range(size - 1, -1, -size // 20)]
    wait_for(lambda: all(any((rig.state_dir / "store").glob(each)) for each in last), "the first snapshots", 600)
    wait_for(lambda: _is_idle(rig), "helmhold to have nothing left to do", 600)


def _is_idle(rig):
    before = _cpu_seconds(rig)
    time.sleep(2)
    return _cpu_seconds(rig) - before < 0.2


def _cpu_seconds(rig):
    return rig.metric("process_cpu_seconds_total")


def latencies(rig, size):
    for what, request, clients, count in (
        ("Helm's traffic", _helms_traffic, 1, 400),
        ("Helm's traffic", _helms_traffic, 10, 2000),
        ("Helm's traffic", _helms_traffic, 50, 4000),
        ("deletes of claims", _claim_delete, 1, 200),
        ("requests that need no work", _no_work, 50, 4000),
    ):
        result, p99 = _load(rig, request, clients, count, size)
        target = ("under 100 ms", p99 < 0.1) if (request, clients) == (_helms_traffic, 50) else ()
        yield Figure(f"Gate, {what}, {clients} concurrent, {size:,} releases", result, *target)


def with_refusals_standing(rig, size):
    for start, count in zip((0, *_REFUSALS), _REFUSALS, strict=False):
        for number in range(size + start, size + count):
            add_releases(rig, [number])
            namespace, name = place(number)
            rig.apply(objects.within(namespace, objects.claim(name)))
            mark = with_status(generated_record(number, 1, "deployed"), Status.UNINSTALLING, "")
            assert rig.sandbox.kubectl("replace", "-f", "-", stdin=json.dumps(mark), check=False).returncode
        wait_for(lambda: _is_idle(rig), "the Holds to be secured", 600)
        for clients, requests in ((1, 400), (50, 4000)):
            result, _ = _load(rig, _helms_traffic, clients, requests, size)
            yield Figure(f"Gate, Helm's traffic, {clients} concurrent, {count} refusals standing", result)


def _load(rig, request, clients, count, size):
    """Each client sends its next request as soon as it has an answer."""
    requests = (request(number, number * 7 % size) | {"uid": "1"} for number in range(count + clients * 4))
    bodies = [json.dumps({"request": each}).encode() for each in requests]
    uvloop.run(_send(rig, bodies[count:], clients))
    start, reads = time.perf_counter(), rig.metric("helmhold_gate_reads_total")
    times = uvloop.run(_send(rig, bodies[:count], clients))
    rate, reads = count / (time.perf_counter() - start), (rig.metric("helmhold_gate_reads_total") - reads) / count
    p50, p99 = percentile(times, 0.5), percentile(times, 0.99)
    return f"p99 {p99 * 1000:.0f} ms, p50 {p50 * 1000:.0f} ms, {rate:.0f} requests/s, {reads:.1f} reads each", p99


async def _send(rig, bodies, clients):
    waiting, times, url = iter(bodies), [], rig.gate_url + registered_path(rig.kube)
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=rig.gate_certificate))

    async def client():
        async with http.get(f"{rig.gate_url}/healthz"):
            pass
        for body in waiting:
            start = time.perf_counter()
            async with http.post(url, data=body) as response:
                assert (await response.json())["response"]["allowed"]
            times.append(time.perf_counter() - start)

    async with aiohttp.ClientSession(connector=connector) as http:
        await asyncio.gather(*(client() for _ in range(clients)))
    return times


def _helms_traffic(number, release):
    """Three deletes of stateless objects to one upgrade."""
    if number % 4 == 0:
        return {"operation": "CREATE", "object": generated_record(release, 2, "pending-upgrade")}
    namespace, name = place(release)
    owned = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
    return _delete(namespace, objects.obj("apps/v1", "Deployment", f"{name}-0", owned))


def _claim_delete(_number, release):
    """The claim is no release's, which takes the longest to find out."""
    return _delete(place(release)[0], objects.claim("scratch"))


def _delete(namespace, obj):
    obj = objects.within(namespace, obj)
    return {"operation": "DELETE", "oldObject": obj | {"metadata": obj["metadata"] | _LONG_AGO}}


def _no_work(_number, _release):
    """What the HTTP server and the load itself cost."""
    return {"operation": "UPDATE", "object": objects.config()}
