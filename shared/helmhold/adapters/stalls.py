"""Keeps a server that has stopped answering from costing every caller a whole timeout."""

import threading
import time
from collections.abc import Callable

PROBE_SECONDS = 2
_BETWEEN_PROBES = 5


class Stalls:
    """A failure that comes quickly holds nobody up, so only a slow one counts."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._lock = threading.Lock()
        self._next_probe: float | None = None

    def note_failure(self, started: float) -> None:
        with self._lock:
            if self._next_probe is None and self.clock() - started >= PROBE_SECONDS:
                self._next_probe = self.clock()

    def is_stalled(self, probe: Callable[[], object]) -> bool:
        """`probe` returns once the server says anything, or else after `PROBE_SECONDS`."""
        with self._lock:
            started = self.clock()
            if self._next_probe is None or started < self._next_probe:
                return self._next_probe is not None
            self._next_probe = started + PROBE_SECONDS + _BETWEEN_PROBES
        probe()
        with self._lock:
            if self.clock() - started < PROBE_SECONDS:
                self._next_probe = None
            return self._next_probe is not None
