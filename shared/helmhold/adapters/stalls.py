"""Keeps a server that has stopped answering from costing every caller a whole timeout."""

import threading
import time
from collections.abc import Callable


class Stalls:
    """A circuit breaker that only slow failures open, because a quick failure delays nobody."""

    def __init__(self, patience: float = 2.0) -> None:
        self._patience = patience
        self._lock = threading.Lock()
        self._is_suspect = False
        self._probe: threading.Thread | None = None
        self._wait_until = 0.0

    def note_failure(self, seconds: float) -> None:
        if seconds >= self._patience:
            self._is_suspect = True

    def is_stalled(self, answers: Callable[[], bool]) -> bool:
        """After a slow failure, probe the server by calling `answers` in one background thread.

        Callers wait for the probe only during its first `patience` seconds. A later success still clears the stall.
        """
        with self._lock:
            if not self._is_suspect:
                return False
            if not (self._probe and self._probe.is_alive()):
                self._probe = threading.Thread(target=self._ask, args=(answers,), name="probe", daemon=True)
                self._wait_until = time.monotonic() + self._patience
                self._probe.start()
            probe, wait_until = self._probe, self._wait_until
        probe.join(max(0.0, wait_until - time.monotonic()))
        return self._is_suspect

    def _ask(self, answers: Callable[[], bool]) -> None:
        started = time.monotonic()
        if answers() or time.monotonic() - started < self._patience:
            self._is_suspect = False
