"""One process at a time, with nothing but create-if-absent: each turn is a file with the next number."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from helmhold.adapters.store import Store
from helmhold.alerts.notify import state
from helmhold.model.base import Model
from helmhold.model.errors import HelmholdError

# How long a process that died keeps the others out.
_LEASE = timedelta(seconds=90)
# Enough for one call to Slack with its retries.
_MARGIN = timedelta(seconds=30)


class _Claim(Model):
    until: datetime
    resting: bool = False


@dataclass
class Lock:
    clock: state.Clock
    until: datetime
    # How long the next turn should wait after this one.
    rest: timedelta = timedelta()

    def check(self) -> None:
        """Call before an effect, so that a process that stalled does not undo its successor's work."""
        if self.clock() > self.until - _MARGIN:
            raise HelmholdError("ran out of time; the rest is left for the next try")


@contextlib.contextmanager
def take_lock(store: Store, name: str, clock: state.Clock, eager: bool = False) -> Iterator[Lock | None]:
    """None if it is someone else's turn or, unless `eager`, too soon after the last."""
    until = clock() + _LEASE
    if not (path := _claim(store, name, clock(), until, eager)):
        yield None
        return
    lock = Lock(clock, until)
    try:
        yield lock
    finally:
        state.write(store, path, _Claim(until=clock() + lock.rest, resting=True))


def _claim(store: Store, name: str, now: datetime, until: datetime, eager: bool) -> str | None:
    number = 0
    if earlier := _locks(store, name):
        last = state.read(store, earlier[-1], _Claim)
        if last and now < last.until and not (eager and last.resting):
            return None
        number = int(earlier[-1].rpartition(".")[2]) + 1
    path = f"{state.shard(state.LOCKS, name)}.{number:012}"
    # A slow process can create a number that was used and cleared away, so it has to be the newest too.
    if not store.create(path, _Claim(until=until).model_dump_json().encode()) or _locks(store, name)[-1:] != [path]:
        return None
    for old in earlier:
        store.delete(old)
    return path


def _locks(store: Store, name: str) -> list[str]:
    return [path for path in state.paths_of(store, state.LOCKS, name) if path.rpartition(".")[2].isdecimal()]
