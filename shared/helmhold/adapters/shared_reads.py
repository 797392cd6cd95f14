"""Lets concurrent callers share a read. A caller joins only a read that has not begun, so it never gets stale data."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from helmhold.adapters.deadlines import OutOfTime, seconds_left

T = TypeVar("T")


@dataclass
class _Batch:
    items: set[str] = field(default_factory=set)
    result: Future[Any] = field(default_factory=Future)


@dataclass
class _Queue:
    reading: threading.Lock = field(default_factory=threading.Lock)
    # The read that has not begun yet, which new callers may still join.
    next: _Batch | None = None
    callers: int = 0


class _ReaderOutOfTime(Exception):
    pass


class SharedReads:
    """Helm deletes the objects of one kind in parallel, and each delete asks the gate the same things."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[Hashable, _Queue] = {}

    def read(self, key: Hashable, fetch: Callable[[], T]) -> T:
        """The result is shared, so it must not be changed."""
        return self.read_together(key, "", lambda _: fetch())

    def read_together(self, key: Hashable, item: str, fetch: Callable[[set[str]], T]) -> T:
        """Share one read between callers that ask about different items. `fetch` is called once with all the items."""
        while True:
            try:
                return self._join(key, item, fetch)
            except _ReaderOutOfTime:
                # A read runs under the deadline of the caller that makes it, which can be nearer than this one's.
                seconds_left()

    def _join(self, key: Hashable, item: str, fetch: Callable[[set[str]], T]) -> T:
        with self._lock:
            queue = self._queues.setdefault(key, _Queue())
            queue.callers += 1
            is_reader = queue.next is None
            batch = queue.next = queue.next or _Batch()
            batch.items.add(item)
        try:
            if is_reader:
                self._fetch(queue, batch, fetch)
            return cast(T, batch.result.result(None if is_reader else seconds_left()))
        except TimeoutError:
            raise OutOfTime from None
        except OutOfTime:
            if is_reader:
                raise
            raise _ReaderOutOfTime from None
        finally:
            with self._lock:
                queue.callers -= 1
                if not queue.callers:
                    del self._queues[key]

    def _fetch(self, queue: _Queue, batch: _Batch, fetch: Callable[[set[str]], T]) -> None:
        has_turn = False
        try:
            try:
                has_turn = queue.reading.acquire(timeout=seconds_left() or -1)
            finally:
                with self._lock:
                    queue.next = None
            if not has_turn:
                raise OutOfTime
            batch.result.set_result(fetch(batch.items))
        except Exception as error:
            batch.result.set_exception(error)
        finally:
            if has_turn:
                queue.reading.release()
