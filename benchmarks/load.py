"""Deletes that are sent to the API server at a fixed rate, however long the earlier ones take.

They are dry runs, so that one object serves many times. The API server asks the webhooks all the same.
"""

import asyncio
import itertools
import ssl
import time
from dataclasses import dataclass

import aiohttp
import uvloop
import yaml

from benchmarks.harness import percentile


@dataclass(frozen=True)
class Run:
    # The seconds from when each delete was due until its answer.
    times: list[float]
    failed: int

    @property
    def p50(self):
        return percentile(self.times, 0.5)

    @property
    def p99(self):
        return percentile(self.times, 0.99)


def deletes_at(rig, paths, rate, seconds):
    """The first second opens the connections, and is not counted."""
    results = uvloop.run(_send(rig, itertools.islice(itertools.cycle(paths), rate * (seconds + 1)), rate))[rate:]
    return Run([took for took, _ in results], sum(status != 200 for _, status in results))


def deletes_in_turn(rig, paths):
    """Each is sent when the one before it has its answer."""

    async def send():
        async with _session(rig) as http:
            return [await _delete(http, path, time.perf_counter()) for path in paths]

    results = uvloop.run(send())
    return Run([took for took, _ in results], sum(status != 200 for _, status in results))


async def _send(rig, paths, rate):
    async with _session(rig) as http:
        start, sent = time.perf_counter(), []
        for number, path in enumerate(paths):
            due = start + number / rate
            await asyncio.sleep(due - time.perf_counter())
            sent.append(asyncio.create_task(_delete(http, path, due)))
        return await asyncio.gather(*sent)


async def _delete(http, path, due):
    async with http.delete(path, params={"dryRun": "All"}) as response:
        await response.read()
    return time.perf_counter() - due, response.status


def _session(rig):
    config = yaml.safe_load(rig.sandbox.kubeconfig.read_text())
    context = ssl.create_default_context(cafile=rig.sandbox.folder / "apiserver.crt")
    return aiohttp.ClientSession(
        rig.sandbox.url,
        connector=aiohttp.TCPConnector(ssl=context),
        headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
    )
