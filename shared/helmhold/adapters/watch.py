"""Follows one kind of object for as long as the process lives."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from helmhold.adapters.kubernetes import ApiError, Kube, NotServed
from helmhold.model.base import Json, dig
from helmhold.model.errors import HelmholdError
from helmhold.model.keys import Kind

log = logging.getLogger(__name__)

LISTED = "LISTED"
DELETED = "DELETED"

_RESYNC_SECONDS = 3600
_ABSENT_KIND_SECONDS = 2
_MAX_BACKOFF_SECONDS = 10
# How long a change may take to get from etcd into a watch that is keeping up.
_IN_TRANSIT = timedelta(seconds=2)


@dataclass(frozen=True)
class Watched:
    kind: Kind
    # Called with the type of change and the object.
    changed: Callable[[str, Json], None]
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False
    # What to keep of an object, to report its deletion if only a list finds that. None keeps nothing.
    remember: Callable[[Json], Json | None] = lambda obj: obj
    # How long one watch request lasts, which is how often `Watcher.current_at` moves on.
    seconds: int = 120
    # Asked before each watch request. Whenever its answer changes, everything is listed anew.
    epoch: Callable[[], str | None] = lambda: None


class Watcher:
    """Lists, then watches. Whatever was missed, the next list finds."""

    def __init__(
        self, kube: Kube, watched: Watched, stop: threading.Event, pace: Callable[[], None] = lambda: None
    ) -> None:
        """`pace` is called before each listed object, and may wait."""
        self._pace = pace
        self._kube = kube
        self._watched = watched
        self._stop = stop
        self._version: str | None = None
        self._listed_at = 0.0
        # Every change from before this time has been reported.
        self.current_at = datetime.min.replace(tzinfo=UTC)
        # So has every change from before `Watched.epoch` came to answer this.
        self.epoch: str | None = None
        self._thread: threading.Thread | None = None
        # By namespace and name, the UID and what is remembered. JSON text takes a tenth of the memory.
        self._known: dict[str, tuple[str, str]] = {}

    def now(self) -> datetime:
        """By the clock of `current_at`, which is the API server's."""
        return self._kube.now()

    def started(self, name: str) -> Self:
        threading.Thread(target=self.run, name=name, daemon=True).start()
        return self

    def run(self) -> None:
        self._thread, backoff = threading.current_thread(), 0.2
        while not self._stop.is_set():
            began = self.current_at
            try:
                began = self.now()
                is_due = time.monotonic() - self._listed_at > _RESYNC_SECONDS
                if self._version is None or is_due or self._watched.epoch() != self.epoch:
                    self._list()
                self._watch()
                backoff = 0.2
                continue
            except NotServed:
                # A manager's CRD can be installed at any time.
                self._version, self.current_at, backoff = None, began, _ABSENT_KIND_SECONDS
            except HelmholdError as error:
                if self._stop.is_set():
                    return
                # A disconnect keeps our place. An answer such as 410 Gone means that the place is lost.
                if isinstance(error, ApiError):
                    self._version = None
                log.warning("watching %s: %s", self._watched.kind.kind, error)
            except Exception:
                self._version = None
                log.exception("watching %s", self._watched.kind.kind)
            self._stop.wait(backoff)
            backoff = min(backoff * 2, _MAX_BACKOFF_SECONDS)

    def _list(self) -> None:
        self._version, began, epoch = None, self.now(), self._watched.epoch()
        self._version, self._listed_at = self.announce_all(), time.monotonic()
        self.current_at, self.epoch = began, epoch

    def _report(self, change: str, obj: Json) -> None:
        path, uid = _path(obj), dig(obj, "metadata", "uid") or ""
        if path in self._known and self._known[path][0] != uid:
            self._report_gone([path])
        self._known.pop(path, None)
        if change != DELETED and (kept := self._watched.remember(obj)) is not None:
            self._known[path] = uid, json.dumps(kept, separators=(",", ":"))
        self._watched.changed(change, obj)

    def _report_gone(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._pace()
            self._watched.changed(DELETED, json.loads(self._known[path][1]))
            del self._known[path]

    def announce_all(self) -> str | None:
        """Report every object as it is now, and return the list's resource version."""
        # Another thread's list races the watch, and would take an object that has just been made for a deleted one.
        is_own_list = threading.current_thread() is self._thread
        version, missing = None, set(self._known) if is_own_list else set()
        report, watched = self._report if is_own_list else self._watched.changed, self._watched
        try:
            for page in self._kube.pages(watched.kind, "", watched.labels, watched.metadata_only, watched.fields):
                version = dig(page, "metadata", "resourceVersion")
                for obj in page["items"]:
                    self._pace()
                    missing.discard(_path(obj))
                    report(LISTED, obj)
        except NotServed:
            self._report_gone(missing)
            raise
        self._report_gone(missing)
        return version

    def _watch(self) -> None:
        watched, began = self._watched, time.monotonic()
        changes = self._kube.watch(
            watched.kind,
            self._version or "",
            watched.seconds,
            watched.labels,
            watched.metadata_only,
            watched.fields,
        )
        for change, obj in changes:
            if self._stop.is_set():
                return
            if change != "BOOKMARK":
                self._report(change, obj)
            self._version = dig(obj, "metadata", "resourceVersion")
        # A stream that ends early was dropped, and one that ends late had a backlog. Neither shows that we have it all.
        if 0 <= time.monotonic() - began - watched.seconds < 1:
            self.current_at = self.now() - _IN_TRANSIT


def without_managed_fields(obj: Json) -> Json:
    return obj | {"metadata": {name: value for name, value in obj["metadata"].items() if name != "managedFields"}}


def uid_only(obj: Json) -> Json:
    return {"metadata": {"uid": obj["metadata"]["uid"]}}


def _path(obj: Json) -> str:
    return f"{dig(obj, 'metadata', 'namespace')}/{dig(obj, 'metadata', 'name')}"
