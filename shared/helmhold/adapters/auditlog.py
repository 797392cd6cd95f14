"""The audit log: one file for each entry, created and never rewritten."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from cachetools import LRUCache
from pydantic import ValidationError

from helmhold.adapters.store import StateStore
from helmhold.model.audit import AuditEntry
from helmhold.model.text import path_segment


class AuditLog:
    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        # An open Hold is reported at every tick. This only saves the requests that would change nothing.
        self._written: LRUCache[str, bool] = LRUCache(10_000)

    def append(self, entry: AuditEntry) -> None:
        path = f"audit/{_day(entry.at)}/{path_segment(entry.cluster)}/{entry.id}.json"
        with self._lock:
            if path in self._written:
                return
        self._store.create(path, entry.model_dump_json(exclude_none=True).encode() + b"\n")
        with self._lock:
            self._written[path] = True

    def read(self, since: datetime | None = None) -> tuple[list[AuditEntry], list[str]]:
        """The entries, oldest first, and the paths of those that are damaged."""
        paths = [path for path in self._store.paths("audit") if not since or path >= f"audit/{_day(since)}"]
        entries, damaged = [], []
        with ThreadPoolExecutor(16) as pool:
            for path, content in zip(paths, pool.map(self._store.get, paths), strict=True):
                try:
                    entries.append(AuditEntry.model_validate_json(content or b""))
                except ValidationError:
                    damaged.append(path)
        return sorted((entry for entry in entries if not since or entry.at >= since), key=lambda e: e.at), damaged


def _day(time: datetime) -> str:
    return time.astimezone(UTC).date().isoformat()
