"""Keeps Slack's messages, or a pager's incidents, in step with the alerts, from any number of processes.

Alerts with the same cause and channel form a group. A process writes each update to its group's inbox in the store. The
process that gets the group's lock then applies the whole inbox and edits the messages. That way a message has one
writer at a time, and a burst of alerts becomes a few edits.
"""

import logging
import threading
from datetime import datetime
from functools import partial
from typing import Protocol

from cachetools import LRUCache

from helmhold.adapters.store import StateStore, StoreError
from helmhold.alerts.notify import state
from helmhold.alerts.notify.attempts import attempt_all
from helmhold.alerts.notify.locks import Lock, take_lock
from helmhold.alerts.pages import Group, Page
from helmhold.alerts.updates import AlertUpdate
from helmhold.model.base import Model, digest

log = logging.getLogger(__name__)

# Updates that arrive while the lock is held need another pass. After this many, the rest waits for the next tick.
_PASSES_IN_A_ROW = 4


class Display(Protocol):
    """Where pages are shown. A method that returns True has noted something in the page that must be saved at once."""

    def channel_for(self, update: AlertUpdate) -> str: ...

    def prepare(self, page: Page) -> bool: ...

    def show(self, page: Page) -> bool: ...

    def remind(self, page: Page, now: datetime) -> bool: ...

    def next_look(self, page: Page, now: datetime) -> datetime:
        """When `remind` may next have something to do."""


class _Seen(Model):
    """The version of one alert that is shown. It lets us drop a repeated update without reading its group."""

    rank: tuple[int, ...]
    # From this time a repeat is passed on anyway, to send a reminder or to keep its message from being forgotten.
    due: datetime | None = None

    def covers(self, update: AlertUpdate, now: datetime) -> bool:
        return update.rank < self.rank or (update.rank == self.rank and not (self.due and self.due <= now))


class Folding:
    def __init__(self, store: StateStore, poster: Display, clock: state.Clock, inbox: str = state.INBOX) -> None:
        self._inbox = inbox
        self._store = store
        self._poster = poster
        self._clock = clock
        # An alert's rank only ever rises, so a stale entry in this cache costs an extra read and loses no update.
        self._seen: LRUCache[str, _Seen] = LRUCache(20_000)
        # Until when a group's lock is ours, or rests after our turn. In a storm, this saves asking the store.
        self._busy_until: LRUCache[str, datetime | None] = LRUCache(1000)
        self._guard = threading.Lock()

    def knows(self, update: AlertUpdate) -> bool:
        return self._store.get(_seen_path(self._group_of(update), update.key)) is not None

    def tell(self, update: AlertUpdate) -> None:
        group = self._group_of(update)
        if self._is_worth_telling(_seen_path(group, update.key), update):
            state.write(self._store, f"{state.shard(self._inbox, group)}.{digest(update.key, update.rank)}", update)
            with self._guard:
                busy_until = self._busy_until.get(group)
            if not busy_until or busy_until <= self._clock():
                self._flush_group(group, eager=False)

    def flush(self, eager: bool) -> None:
        """Show the updates that wait in any inbox. `eager` skips the delay between the edits of a big group."""
        groups = {path.rpartition("/")[2].partition(".")[0] for path in self._store.paths(self._inbox)}
        attempt_all(partial(self._flush_group, group, eager) for group in sorted(groups))

    def _group_of(self, update: AlertUpdate) -> str:
        return digest(self._poster.channel_for(update), update.cause)

    def _is_worth_telling(self, path: str, update: AlertUpdate) -> bool:
        with self._guard:
            seen = self._seen.get(path)
        if seen and seen.covers(update, self._clock()):
            return False
        if not (seen := state.read(self._store, path, _Seen)):
            return True
        self._remember(path, seen)
        return not seen.covers(update, self._clock())

    def _remember(self, path: str, seen: _Seen) -> None:
        with self._guard:
            self._seen[path] = seen

    def _flush_group(self, name: str, eager: bool) -> None:
        for count in range(_PASSES_IN_A_ROW):
            with take_lock(self._store, name, self._clock, eager and not count) as lock:
                if not lock:
                    return
                self._note_busy(name, lock.until)
                try:
                    self._empty_inbox(name, lock)
                finally:
                    self._note_busy(name, self._clock() + lock.rest if lock.rest else None)
            # A process that found the lock taken has left its update in the inbox, and relies on us to show it.
            if not state.paths_of(self._store, self._inbox, name):
                return

    def _note_busy(self, name: str, until: datetime | None) -> None:
        with self._guard:
            self._busy_until[name] = until

    def _empty_inbox(self, name: str, lock: Lock) -> None:
        """The inbox is cleared last, so that after any failure the lock's next holder repeats the work."""
        if not (paths := state.paths_of(self._store, self._inbox, name)):
            return
        found = state.for_each(lambda path: state.read(self._store, path, AlertUpdate), paths)
        arrived = sorted(
            (update for update in found if update), key=lambda update: (update.cluster, update.subject, update.rank)
        )
        now, group = self._clock(), state.read(self._store, _group_path(name), Group) or Group()
        for update in arrived:
            group.take(update, now)
        group.forget_old_pages(now)
        changed = [page for page in group.pages if page.touched == now]
        lock.rest, saved = group.rest(changed), ""

        def save() -> None:
            nonlocal saved
            if (content := group.model_dump_json()) != saved:
                self._store.put(_group_path(name), content.encode())
                saved = content

        for page in changed:
            lock.check()
            # The group is saved after each post, because a post that we fail to record would be made again.
            for step in (self._poster.prepare, self._poster.show, partial(self._poster.remind, now=now)):
                if step(page):
                    save()
        lock.check()
        save()
        latest = {update.key: update for update in arrived}
        state.for_each(lambda update: self._mark(name, update, group.page_of(update.key), now), list(latest.values()))
        state.for_each(self._store.delete, paths)

    def _mark(self, name: str, update: AlertUpdate, page: Page | None, now: datetime) -> None:
        row = page.rows[update.key] if page else update
        seen = _Seen(rank=row.rank, due=self._poster.next_look(page, now) if page and row.needs_person else None)
        state.write(self._store, _seen_path(name, update.key), seen)
        self._remember(_seen_path(name, update.key), seen)


class Folded:
    """An outlet that folds alerts into pages, and goes on doing so in memory while the store is down."""

    def __init__(self, sync: Folding, spare_sync: Folding) -> None:
        self._sync, self._spare_sync = sync, spare_sync
        # These are the alerts that were given to the spare, shown or not. If the display is down too, they still wait
        # in the spare's inbox.
        self._told_to_spare: set[tuple[str, str]] = set()

    def tell(self, update: AlertUpdate) -> None:
        if error := self._tell_with_spare(update):
            log.warning("%s", error)

    def flush(self, eager: bool) -> None:
        attempt_all(partial(sync.flush, eager) for sync in (self._spare_sync, self._sync))

    def _tell_with_spare(self, update: AlertUpdate) -> StoreError | None:
        """Returns the store's error, if only the spare has the update."""
        # A message that was posted during an outage is kept up to date after it, and not posted again.
        if on_spare := (update.cause, update.key) in self._told_to_spare:
            self._spare_sync.tell(update)
        try:
            if not on_spare or self._sync.knows(update):
                self._sync.tell(update)
        except StoreError as error:
            if not on_spare:
                self._told_to_spare.add((update.cause, update.key))
                self._spare_sync.tell(update)
            return error
        return None


def _group_path(name: str) -> str:
    return f"{state.GROUPS}/{name}"


def _seen_path(group: str, key: str) -> str:
    return f"{state.SEEN}/{group}.{key}"
