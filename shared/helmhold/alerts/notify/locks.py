"""A lock between processes that share a store.

The store's only atomic operation is create-if-absent, so a process takes the lock by creating the file with the next
number.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from helmhold.adapters.store import StateStore
from helmhold.alerts.notify import state
from helmhold.model.base import Model
from helmhold.model.errors import HelmholdError

# The lock expires after this long, so that a process that died does not keep the others out for ever.
_LEASE = timedelta(seconds=90)
# The holder stops this long before the lock expires, which is enough for one call to Slack with its retries.
_MARGIN = timedelta(seconds=30)


class _Claim(Model):
    until: datetime
    resting: bool = False


@dataclass
class Lock:
    clock: state.Clock
    until: datetime
    # The next holder should wait this long after the lock is released.
    rest: timedelta = timedelta()

    def check(self) -> None:
        """Call before an effect, so that a process that stalled does not undo its successor's work."""
        if self.clock() > self.until - _MARGIN:
            raise HelmholdError("ran out of time; the rest is left for the next try")


@contextlib.contextmanager
def take_lock(store: StateStore, name: str, clock: state.Clock, eager: bool = False) -> Iterator[Lock | None]:
    """Yields None if another process has the lock or, unless `eager`, if the last holder's `rest` has not passed."""
    until = clock() + _LEASE
    if not (path := _claim(store, name, clock(), until, eager)):
        yield None
        return
    lock = Lock(clock, until)
    try:
        yield lock
    finally:
        state.write(store, path, _Claim(until=clock() + lock.rest, resting=True))


def _claim(store: StateStore, name: str, now: datetime, until: datetime, eager: bool) -> str | None:
    number = 0
    if earlier := _locks(store, name):
        last = state.read(store, earlier[-1], _Claim)
        if last and now < last.until and not (eager and last.resting):
            return None
        number = int(earlier[-1].rpartition(".")[2]) + 1
    path = f"{state.shard(state.LOCKS, name)}.{number:012}"
    # A slow process can create a number that was already used and deleted, so its file must also be the newest.
    if not store.create(path, _Claim(until=until).model_dump_json().encode()) or _locks(store, name)[-1:] != [path]:
        return None
    for old in earlier:
        store.delete(old)
    return path


def _locks(store: StateStore, name: str) -> list[str]:
    return [path for path in state.paths_of(store, state.LOCKS, name) if path.rpartition(".")[2].isdecimal()]
