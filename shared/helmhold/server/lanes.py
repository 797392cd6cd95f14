"""Threads for the gate, with a limit on how long and how many requests wait for one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

MAX_REQUESTS = 2048


class Lane:
    """It is used from the event loop only."""

    def __init__(self, name: str, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._taken = 0

    async def run(self, work: Callable[[], T], instead: Callable[[], T], patience: float) -> T:
        """`instead` answers for work that could not be started within `patience` seconds. It must not block."""
        if self._taken >= MAX_REQUESTS:
            return instead()
        self._taken += 1
        try:
            job = self._pool.submit(work)
            result = asyncio.wrap_future(job)
            await asyncio.wait([result], timeout=patience)
            # Only work that has not started can be cancelled.
            return instead() if job.cancel() else await result
        finally:
            self._taken -= 1
