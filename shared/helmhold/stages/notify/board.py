"""Keeps Slack's messages in step with the news, from any number of processes.

Whoever has news drops it in its group's inbox. Whoever gets the group's turn moves the inbox into the pages
and edits the messages. So a message has one writer at a time, and a storm becomes a few edits.
"""

import threading
from datetime import datetime
from functools import partial

from cachetools import LRUCache

from helmhold.adapters.store import Store
from helmhold.model.base import Model, digest
from helmhold.rules.news import News
from helmhold.rules.pages import Group, Page
from helmhold.stages.notify import state
from helmhold.stages.notify.attempts import attempt_all
from helmhold.stages.notify.poster import Poster
from helmhold.stages.notify.turns import Turn, take_turn

# News that arrives during a turn is taken in the next. After this many, it is left for a tick.
_TURNS_IN_A_ROW = 4


class _Seen(Model):
    """What Slack shows of one thing, so that a repeated report costs no look at its group."""

    rank: tuple[int, ...]
    # When a repeat is worth passing on even so: for a reminder, or to keep its page from being forgotten.
    due: datetime | None = None

    def covers(self, news: News, now: datetime) -> bool:
        return news.rank < self.rank or (news.rank == self.rank and not (self.due and self.due <= now))


class Board:
    def __init__(self, store: Store, poster: Poster, clock: state.Clock) -> None:
        self._store = store
        self._poster = poster
        self._clock = clock
        # Ranks only rise, so an entry that is out of date errs towards looking again.
        self._seen: LRUCache[str, _Seen] = LRUCache(20_000)
        self._guard = threading.Lock()

    def knows(self, news: News) -> bool:
        return self._store.get(_seen_path(self._group_of(news), news.key)) is not None

    def tell(self, news: News) -> None:
        group = self._group_of(news)
        if self._is_worth_telling(_seen_path(group, news.key), news):
            state.write(self._store, f"{state.shard(state.INBOX, group)}.{digest(news.key, news.rank)}", news)
            self._flush_group(group, eager=False)

    def flush(self, eager: bool) -> None:
        """Show what is waiting in any inbox. `eager` cuts short the rest between a big group's edits."""
        groups = {path.rpartition("/")[2].partition(".")[0] for path in self._store.paths(state.INBOX)}
        attempt_all(partial(self._flush_group, group, eager) for group in sorted(groups))

    def _group_of(self, news: News) -> str:
        return digest(self._poster.channel_for(news), news.cause)

    def _is_worth_telling(self, path: str, news: News) -> bool:
        with self._guard:
            seen = self._seen.get(path)
        if seen and seen.covers(news, self._clock()):
            return False
        if not (seen := state.read(self._store, path, _Seen)):
            return True
        self._remember(path, seen)
        return not seen.covers(news, self._clock())

    def _remember(self, path: str, seen: _Seen) -> None:
        with self._guard:
            self._seen[path] = seen

    def _flush_group(self, name: str, eager: bool) -> None:
        for count in range(_TURNS_IN_A_ROW):
            with take_turn(self._store, name, self._clock, eager and not count) as turn:
                if not turn:
                    return
                self._empty_inbox(name, turn)
            # Whoever found the turn taken has left their news to us.
            if not state.paths_of(self._store, state.INBOX, name):
                return

    def _empty_inbox(self, name: str, turn: Turn) -> None:
        """The inbox is cleared last, so whatever fails, the next turn does the same again."""
        if not (paths := state.paths_of(self._store, state.INBOX, name)):
            return
        found = state.for_each(lambda path: state.read(self._store, path, News), paths)
        arrived = sorted((news for news in found if news), key=lambda news: (news.cluster, news.subject, news.rank))
        now, group = self._clock(), state.read(self._store, _group_path(name), Group) or Group()
        for news in arrived:
            group.take(news, now)
        group.forget_old_pages(now)
        changed = [page for page in group.pages if page.touched == now]
        turn.rest = group.rest(changed)
        for page in changed:
            turn.check()
            # Saved page by page, because a post that is forgotten is made again.
            if self._poster.show(page):
                state.write(self._store, _group_path(name), group)
            if self._poster.remind(page, now):
                state.write(self._store, _group_path(name), group)
        turn.check()
        state.write(self._store, _group_path(name), group)
        latest = {news.key: news for news in arrived}
        state.for_each(lambda news: self._mark(name, news, group.page_of(news.key), now), list(latest.values()))
        state.for_each(self._store.delete, paths)

    def _mark(self, name: str, news: News, page: Page | None, now: datetime) -> None:
        row = page.rows[news.key] if page else news
        seen = _Seen(rank=row.rank, due=self._poster.next_look(page, now) if page and row.needs_person else None)
        state.write(self._store, _seen_path(name, news.key), seen)
        self._remember(_seen_path(name, news.key), seen)


def _group_path(name: str) -> str:
    return f"{state.GROUPS}/{name}"


def _seen_path(group: str, key: str) -> str:
    return f"{state.SEEN}/{group}.{key}"
