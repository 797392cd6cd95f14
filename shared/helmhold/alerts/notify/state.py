"""The files that notify keeps in the store. A change of their format needs a new version in `ROOT`."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from helmhold.adapters.store import StateStore

log = logging.getLogger(__name__)

Clock = Callable[[], datetime]
T = TypeVar("T")
R = TypeVar("R")
M = TypeVar("M", bound=BaseModel)

ROOT = "notify/v1"
SAID, SEEN, INBOX, GROUPS, LOCKS = (f"{ROOT}/{name}" for name in ("said", "seen", "inbox", "groups", "turns"))
HEARD, CLUSTERS = f"{ROOT}/heard", f"{ROOT}/clusters"
# Each pager has an inbox of its own in this folder.
PAGERS = f"{ROOT}/pagers"

# This is longer than a cluster keeps a settled Hold, because a resync would otherwise announce that Hold again.
_KEEP = timedelta(days=45)
_PARALLEL = 16


def read(store: StateStore, path: str, model: type[M]) -> M | None:
    """A damaged file counts as missing. That can repeat an alert, whereas an error would block it."""
    content = store.get(path)
    try:
        return None if content is None else model.model_validate_json(content)
    except ValidationError:
        log.warning("ignoring %s in the store, which is damaged", path)
        return None


def write(store: StateStore, path: str, value: BaseModel) -> None:
    store.put(path, value.model_dump_json().encode())


def shard(folder: str, name: str) -> str:
    """A folder store never removes a directory, so names share a fixed number of them."""
    return f"{folder}/{name[:2]}/{name}"


def paths_of(store: StateStore, folder: str, name: str) -> list[str]:
    stem = shard(folder, name)
    return [path for path in store.paths(stem.rpartition("/")[0]) if path.startswith(f"{stem}.")]


def for_each(call: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Run many calls in parallel, because a bucket takes tens of milliseconds a call and a burst needs thousands."""
    if len(items) < _PARALLEL:
        return [call(item) for item in items]
    with ThreadPoolExecutor(_PARALLEL) as pool:
        return list(pool.map(call, items))


def prune(store: StateStore, now: datetime) -> None:
    for folder in (SAID, SEEN, INBOX, GROUPS, LOCKS, PAGERS):
        for_each(store.delete, store.written_before(folder, now - _KEEP))
