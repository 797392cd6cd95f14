"""Lets concurrent callers share a read without any of them getting an answer that is older than its question."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class _Queue:
    reading: threading.Lock = field(default_factory=threading.Lock)
    # The read that has not begun yet, which new callers may still join.
    next: Future[Any] | None = None
    callers: int = 0


class SharedReads:
    """Helm deletes the objects of one kind in parallel, and each delete asks the gate the same things."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[Hashable, _Queue] = {}

    def read(self, key: Hashable, fetch: Callable[[], T]) -> T:
        """The result is shared, so it must not be changed."""
        with self._lock:
            queue = self._queues.setdefault(key, _Queue())
            queue.callers += 1
            is_reader = queue.next is None
            future: Future[T] = queue.next or Future()
            queue.next = future
        try:
            if is_reader:
                self._fetch(queue, future, fetch)
            return future.result()
        finally:
            with self._lock:
                queue.callers -= 1
                if not queue.callers:
                    del self._queues[key]

    def _fetch(self, queue: _Queue, future: Future[T], fetch: Callable[[], T]) -> None:
        with queue.reading:
            with self._lock:
                queue.next = None
            try:
                future.set_result(fetch())
            except Exception as error:
                future.set_exception(error)
