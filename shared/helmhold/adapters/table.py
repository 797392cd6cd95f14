"""What a watch has reported, filed for look-up from other threads."""

import threading
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Table(Generic[T]):
    """Each source, such as one record, files one value under any number of keys."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keys: dict[str, tuple[Hashable, ...]] = {}
        self._values: dict[Hashable, dict[str, T]] = {}

    def __contains__(self, source: str) -> bool:
        return source in self._keys

    def __len__(self) -> int:
        return len(self._keys)

    def get(self, key: Hashable) -> list[T]:
        with self._lock:
            return list(self._values.get(key, {}).values())

    def put(self, source: str, entries: Iterable[tuple[Hashable, T]] = ()) -> None:
        """Replaces all that the source has filed."""
        filed = dict(entries)
        with self._lock:
            for key in self._keys.pop(source, ()):
                del self._values[key][source]
                if not self._values[key]:
                    del self._values[key]
            for key, value in filed.items():
                self._values.setdefault(key, {})[source] = value
            if filed:
                self._keys[source] = tuple(filed)
