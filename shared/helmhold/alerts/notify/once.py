"""For outlets that cannot take back what they said: the console, the webhook, a reply to a click."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta

from cachetools import LRUCache

from helmhold.adapters.store import Store, StoreError
from helmhold.alerts.notify import state
from helmhold.alerts.pure.updates import AlertUpdate, reminders_due
from helmhold.model.base import Model, digest

log = logging.getLogger(__name__)


class Said(Model):
    rank: tuple[int, ...] = ()
    gist: str = ""
    reminder: int = 0

    def covers(self, other: "Said") -> bool:
        return other.rank < self.rank or (other.gist == self.gist and other.reminder <= self.reminder)


class Once:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Keeps a broken store from turning every tick into another alert.
        self._unrecorded: LRUCache[str, Said] = LRUCache(20_000)
        # Keeps a store that breaks from repeating what it had recorded.
        self._last_said: LRUCache[str, Said] = LRUCache(20_000)
        self._guard = threading.Lock()
        # A bulk answer that is declined comes back as hundreds of events at once, with one key.
        self._key_locks = [threading.Lock() for _ in range(64)]

    def say(self, key: str, saying: Said, send: Callable[[], None]) -> None:
        """A crash between sending and recording repeats an alert, which is better than losing one."""
        path = f"{state.SAID}/{key}"
        with self._key_locks[hash(key) % len(self._key_locks)]:
            if (said := self._recall(path)) and said.covers(saying):
                return
            send()
            with self._guard:
                self._last_said[path] = saying
            try:
                state.write(self._store, path, saying)
                with self._guard:
                    self._unrecorded.pop(path, None)
            except StoreError as error:
                log.warning("%s", error)
                with self._guard:
                    self._unrecorded[path] = saying

    def _recall(self, path: str) -> Said | None:
        with self._guard:
            if path in self._unrecorded:
                return self._unrecorded[path]
        try:
            return state.read(self._store, path, Said)
        except StoreError as error:
            log.warning("%s", error)
            with self._guard:
                return self._last_said.get(path)


class Feed:
    """An outlet that is sent each new state of a thing, and a reminder while a Hold goes unanswered."""

    def __init__(
        self,
        name: str,
        store: Store,
        send: Callable[[AlertUpdate, int], None],
        clock: state.Clock,
        remind_after: timedelta = timedelta(),
    ) -> None:
        self._name = name
        self._once = Once(store)
        self._send = send
        self._clock = clock
        self._remind_after = remind_after

    def tell(self, update: AlertUpdate) -> None:
        reminder = 0
        if self._remind_after and update.needs_person and update.question:
            reminder, _ = reminders_due(self._clock() - update.question.opened, self._remind_after)
        saying = Said(rank=update.rank, gist=update.gist, reminder=reminder)
        self._once.say(digest(self._name, update.key), saying, lambda: self._send(update, reminder))

    def flush(self, eager: bool) -> None:
        """Nothing is ever kept back."""
