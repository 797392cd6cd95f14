"""Delivers events inside one process: in order for each subject, in parallel across subjects."""

import heapq
import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

from helmhold.adapters import metrics
from helmhold.model.base import digest, hour_of
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Event

log = logging.getLogger(__name__)

Handler = Callable[[Event], Iterable[Event]]
Publish = Callable[[Event], object]

_AT_ONCE = 0.0
_RETRY_DELAYS = (0.1, 0.5, 2.0, 5.0)


class WorkQueue:
    """A queue in front of one stage. What the stage returns goes to `publish`."""

    def __init__(
        self,
        name: str,
        handler: Handler,
        publish: Publish,
        workers: int,
        capacity: int = 20_000,
        patient: bool = False,
        ordered: bool = True,
    ) -> None:
        """A `patient` queue retries an event until it succeeds, so it keeps its events through an outage.

        If the queue is not `ordered`, an event that keeps failing delays only its own repeats, and not the other events
        of its subject.
        """
        self._patient = patient
        self._ordered = ordered
        self._has_losses = False
        self._name = name
        self._handler = handler
        self._publish = publish
        self._workers = workers
        self._capacity = capacity
        self._size = 0
        self._queues: dict[str, deque[Event]] = {}
        # This heap has an entry for each subject that waits for a worker, with its due time and its failures.
        self._due: list[tuple[float, int, str, int]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()

    def start(self, stop: threading.Event | None = None) -> None:
        """Once `stop` is set, events wait for the next start."""
        metrics.QUEUED.labels(self._name).set_function(lambda: self._size)
        for number in range(self._workers):
            arguments = (stop or threading.Event(),)
            threading.Thread(target=self._work, args=arguments, name=f"{self._name}-{number}", daemon=True).start()

    def note_losses(self) -> None:
        """A later queue has dropped events that followed from those of this one."""
        with self._changed:
            self._has_losses = True

    def take_losses(self) -> bool:
        """Returns True once after events were dropped, as soon as there is room for the caller to send them again."""
        with self._changed:
            due = self._has_losses and self._size <= self._capacity // 10
            self._has_losses &= not due
            return due

    def await_room(self) -> None:
        """Block until the queue is nearly empty. A relist can wait like this, which leaves room for live events."""
        while self._size > self._capacity // 20:
            time.sleep(0.02)

    def put(self, event: Event) -> None:
        key = event.ordering_key if self._ordered else with_its_repeats(event)
        with self._changed:
            queue = self._queues.get(key)
            # A duplicate is dropped, unless its twin is first in the queue: that one may already be running, and have
            # read the cluster before this change.
            if queue and any(waiting.payload == event.payload for waiting in itertools.islice(queue, 1, None)):
                return
            if self._size >= self._capacity:
                if not self._has_losses:
                    log.warning("%s is too far behind, and drops events until it has room again", self._name)
                self._has_losses = True
                metrics.EVENTS.labels(self._name, "dropped").inc()
                return
            self._size += 1
            if queue is None:
                self._queues[key] = deque([event])
                self._schedule(key, 0, 0)
            else:
                queue.append(event)
                if not event.payload.can_wait:
                    self._hurry(key)

    def _hurry(self, key: str) -> None:
        for index, (_, order, waiting, failures) in enumerate(self._due):
            if waiting == key and not failures:
                self._due[index] = (_AT_ONCE, order, key, 0)
                heapq.heapify(self._due)
                return

    def _schedule(self, key: str, delay: float, failures: int) -> None:
        urgent = not delay and not all(event.payload.can_wait for event in self._queues[key])
        heapq.heappush(self._due, (_AT_ONCE if urgent else time.monotonic() + delay, next(self._order), key, failures))
        self._changed.notify()

    def _work(self, stop: threading.Event) -> None:
        while True:
            with self._changed:
                while not self._due or self._due[0][0] > time.monotonic():
                    self._changed.wait(self._due[0][0] - time.monotonic() if self._due else None)
                if stop.is_set():
                    # The wake-up may have been meant for the worker of a later start.
                    self._changed.notify()
                    return
                _, _, key, failures = heapq.heappop(self._due)
                queue = self._queues[key]
                event = queue[0]
            settled = self._deliver(event)
            metrics.EVENTS.labels(self._name, "handled" if settled else "retried").inc()
            with self._changed:
                # Handlers read the cluster afresh, so the next tick or resync makes up for an event that we give up on.
                if not settled and (self._patient or failures < len(_RETRY_DELAYS)):
                    self._schedule(key, _RETRY_DELAYS[min(failures, len(_RETRY_DELAYS) - 1)], failures + 1)
                    continue
                self._has_losses |= not settled
                queue.popleft()
                self._size -= 1
                if queue:
                    self._schedule(key, 0, 0)
                else:
                    del self._queues[key]

    def _deliver(self, event: Event) -> bool:
        """False if the event is worth another try."""
        try:
            for produced in self._handler(event):
                self._publish(produced)
        except HelmholdError as error:
            log.warning("%s: %s: %s", self._name, event.payload.subject, error)
            return isinstance(error, BadInput)
        except Exception:
            log.exception("%s: %s", self._name, event.payload.subject)
            return False
        return True


def with_its_repeats(event: Event) -> str:
    """A key that an event shares with its repeats. It includes the hour, because each hour gets its own audit entry."""
    return digest(event.cluster, event.payload.to_json(), hour_of(event.time))
