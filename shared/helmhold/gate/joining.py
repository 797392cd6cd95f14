"""Writes the deletes of a long burst into their Hold in batches, just after each has been refused.

No refusal waits for this or depends on it. If the process dies first, the Hold lists fewer deletes, so a yes to it
covers fewer, and the others are asked about when they are tried again.
"""

import logging
import threading
import time
from collections import defaultdict
from datetime import timedelta

from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.holds import Holds
from helmhold.model.case import Case
from helmhold.model.errors import HelmholdError
from helmhold.model.hold import Hold, Refusal

log = logging.getLogger(__name__)

# A batch is written when no delete has come for a moment, and well before remediate takes the burst to be over.
_PAUSE_SECONDS = 0.2
_LONGEST_SECONDS = 2
_MOST = 50


class Joiner:
    def __init__(self, holds: Holds, approval_lasts: timedelta) -> None:
        self._holds = holds
        self._approval_lasts = approval_lasts
        self._added = threading.Condition()
        self._waiting: list[tuple[str, Case, Refusal]] = []
        self._is_writing = False

    def add(self, hold: Hold, case: Case, refusal: Refusal) -> bool:
        """False if too many wait already. The caller then has to write it."""
        with self._added:
            if len(self._waiting) >= _MOST:
                return False
            self._waiting.append((hold.id, case, refusal))
            self._added.notify()
            if not self._is_writing:
                self._is_writing = True
                # It is no daemon, so a process that is asked to stop finishes it.
                threading.Thread(target=self._write, name="gate-joins", daemon=False).start()
        return True

    def _write(self) -> None:
        while batch := self._next_batch():
            for hold_id, deletes in batch.items():
                try:
                    HoldOpener(self._holds).join_all(hold_id, deletes, self._approval_lasts)
                except Exception as error:
                    why = error if isinstance(error, HelmholdError) else type(error).__name__
                    log.warning("gate: Hold %s may lack %d refused deletes: %s", hold_id, len(deletes), why)

    def _next_batch(self) -> dict[str, list[tuple[Case, Refusal]]]:
        batch, latest = defaultdict(list), time.monotonic() + _LONGEST_SECONDS
        with self._added:
            while 0 < len(self._waiting) < _MOST and time.monotonic() < latest:
                if not self._added.wait(_PAUSE_SECONDS):
                    break
            for hold_id, case, refusal in self._waiting:
                batch[hold_id].append((case, refusal))
            self._waiting, self._is_writing = [], bool(batch)
        return batch
