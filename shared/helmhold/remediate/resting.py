"""Remediate's own writes to a Hold come back to it as events, which the pass that made them has already dealt with."""

import threading

from cachetools import LRUCache

from helmhold.adapters.holds import Holds
from helmhold.model.hold import Hold

_MOST_REMEMBERED = 1024


class RestingHolds:
    """The version at which each Hold last had nothing left to do. To forget one only costs a pass."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._versions: LRUCache[str, str] = LRUCache(_MOST_REMEMBERED)

    def note(self, hold: Hold) -> None:
        with self._lock:
            self._versions[hold.id] = hold.resource_version

    def unchanged(self, holds: Holds, hold_id: str) -> Hold | None:
        """The Hold, read live, if nobody has written it since it came to rest."""
        with self._lock:
            version = self._versions.get(hold_id)
        hold = holds.get(hold_id) if version else None
        return hold if hold and hold.resource_version == version else None
