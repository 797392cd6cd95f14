"""Keeps Slack's messages in step with the news, from any number of processes.

Whoever has news drops it in its group's inbox. Whoever gets the group's turn moves the inbox into the pages
and edits the messages. So a message has one writer at a time, and a storm becomes a few edits.
"""

import threading
from datetime import datetime
from functools import partial

from cachetools import LRUCache

from helmhold.adapters.store import Store
from helmhold.alerts.notify import state
from helmhold.alerts.notify.attempts import attempt_all
from helmhold.alerts.notify.locks import Lock, take_lock
from helmhold.alerts.notify.poster import Poster
from helmhold.alerts.pure.pages import Group, Page
from helmhold.alerts.pure.updates import AlertUpdate
from helmhold.model.base import Model, digest

# News that arrives during a turn is taken in the next. After this many, it is left for a tick.
_PASSES_IN_A_ROW = 4


class _Seen(Model):
    """What Slack shows of one thing, so that a repeated report costs no look at its group."""

    rank: tuple[int, ...]
    # When a repeat is worth passing on even so: for a reminder, or to keep its page from being forgotten.
    due: datetime | None = None

    def covers(self, update: AlertUpdate, now: datetime) -> bool:
        return update.rank < self.rank or (update.rank == self.rank and not (self.due and self.due <= now))


class SlackSync:
    def __init__(self, store: Store, poster: Poster, clock: state.Clock) -> None:
        self._store = store
        self._poster = poster
        self._clock = clock
        # Ranks only rise, so an entry that is out of date errs towards looking again.
        self._seen: LRUCache[str, _Seen] = LRUCache(20_000)
        self._guard = threading.Lock()

    def knows(self, update: AlertUpdate) -> bool:
        return self._store.get(_seen_path(self._group_of(update), update.key)) is not None

    def tell(self, update: AlertUpdate) -> None:
        group = self._group_of(update)
        if self._is_worth_telling(_seen_path(group, update.key), update):
            state.write(self._store, f"{state.shard(state.INBOX, group)}.{digest(update.key, update.rank)}", update)
            self._flush_group(group, eager=False)

    def flush(self, eager: bool) -> None:
        """Show what is waiting in any inbox. `eager` cuts short the rest between a big group's edits."""
        groups = {path.rpartition("/")[2].partition(".")[0] for path in self._store.paths(state.INBOX)}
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
                self._empty_inbox(name, lock)
            # Whoever found the turn taken has left their news to us.
            if not state.paths_of(self._store, state.INBOX, name):
                return

    def _empty_inbox(self, name: str, lock: Lock) -> None:
        """The inbox is cleared last, so whatever fails, the next turn does the same again."""
        if not (paths := state.paths_of(self._store, state.INBOX, name)):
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
        lock.rest = group.rest(changed)
        for page in changed:
            lock.check()
            # Saved page by page, because a post that is forgotten is made again.
            if self._poster.show(page):
                state.write(self._store, _group_path(name), group)
            if self._poster.remind(page, now):
                state.write(self._store, _group_path(name), group)
        lock.check()
        state.write(self._store, _group_path(name), group)
        latest = {update.key: update for update in arrived}
        state.for_each(lambda update: self._mark(name, update, group.page_of(update.key), now), list(latest.values()))
        state.for_each(self._store.delete, paths)

    def _mark(self, name: str, update: AlertUpdate, page: Page | None, now: datetime) -> None:
        row = page.rows[update.key] if page else update
        seen = _Seen(rank=row.rank, due=self._poster.next_look(page, now) if page and row.needs_person else None)
        state.write(self._store, _seen_path(name, update.key), seen)
        self._remember(_seen_path(name, update.key), seen)


def _group_path(name: str) -> str:
    return f"{state.GROUPS}/{name}"


def _seen_path(group: str, key: str) -> str:
    return f"{state.SEEN}/{group}.{key}"
