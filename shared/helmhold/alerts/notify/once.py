"""Avoids repeats where a message cannot be edited later: on the console, at the webhook, and in a reply to a click."""

import contextlib
import logging
import threading
from collections.abc import Callable
from datetime import timedelta

from cachetools import LRUCache

from helmhold.adapters.store import StateStore, StoreError
from helmhold.alerts.notify import state
from helmhold.alerts.notify.locks import take_lock
from helmhold.alerts.paging import with_urgency
from helmhold.alerts.updates import AlertUpdate, reminders_due
from helmhold.model.base import Model, digest, utc_now
from helmhold.model.errors import HelmholdError

log = logging.getLogger(__name__)


class Said(Model):
    rank: tuple[int, ...] = ()
    gist: str = ""
    reminder: int = 0

    def covers(self, other: "Said") -> bool:
        return other.rank < self.rank or (other.gist == self.gist and other.reminder <= self.reminder)


class Once:
    def __init__(self, store: StateStore, contended: bool = False) -> None:
        """`contended` says that another process may be handed an event about the same thing at the same moment."""
        self._store = store
        self._contended = contended
        # This remembers what could not be written to the store, or an outage would repeat the alert at every tick.
        self._unrecorded: LRUCache[str, Said] = LRUCache(20_000)
        # This answers while the store cannot be read, so that alerts from before the outage are not repeated.
        self._last_said: LRUCache[str, Said] = LRUCache(20_000)
        self._guard = threading.Lock()
        # A declined bulk answer comes back as hundreds of concurrent events with one key, and only one may reply.
        self._key_locks = [threading.Lock() for _ in range(64)]

    def say(self, key: str, saying: Said, send: Callable[[], None], is_follow_up: bool = False) -> None:
        """A crash between sending and recording repeats an alert, which is better than losing one."""
        path = f"{state.SAID}/{key}"

        def is_news() -> bool:
            said = self._recall(path)
            return not said.covers(saying) if said else not is_follow_up

        with self._key_locks[hash(key) % len(self._key_locks)], contextlib.ExitStack() as turn:
            if not is_news():
                return
            if self._contended:
                self._take_turn(key, turn)
                if not is_news():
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

    def _take_turn(self, key: str, turn: contextlib.ExitStack) -> None:
        # With no store there is no lock either, and a repeat is better than silence.
        with contextlib.suppress(StoreError):
            if not turn.enter_context(take_lock(self._store, key, utc_now)):
                raise HelmholdError("another process is announcing the same thing")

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
    """An outlet that sends a new message for each change of an alert, and reminders while a Hold goes unanswered."""

    def __init__(
        self,
        name: str,
        store: StateStore,
        send: Callable[[AlertUpdate, int], None],
        clock: state.Clock,
        remind_after: timedelta = timedelta(),
        contended: bool = False,
    ) -> None:
        self._name = name
        self._once = Once(store, contended)
        self._send = send
        self._clock = clock
        self._remind_after = remind_after

    def tell(self, update: AlertUpdate) -> None:
        reminder = 0
        if self._remind_after and update.needs_person and update.question:
            reminder, _ = reminders_due(self._clock() - update.question.opened, self._remind_after)
        saying = Said(rank=update.rank, gist=update.gist, reminder=reminder)
        self._once.say(
            digest(self._name, update.key), saying, lambda: self._send(update, reminder), update.is_follow_up
        )

    def flush(self, eager: bool) -> None:
        """Does nothing, because a feed sends every update at once."""


class PagingFeed(Feed):
    """It also sends a message when a Hold has waited long enough to page."""

    def tell(self, update: AlertUpdate) -> None:
        super().tell(with_urgency(update))
