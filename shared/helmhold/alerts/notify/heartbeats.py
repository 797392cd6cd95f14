"""Tracks when each cluster was last heard from.

Each heartbeat is a file with its time in its name, so one listing covers the whole fleet.
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from helmhold.adapters.store import Store
from helmhold.alerts.notify import state
from helmhold.alerts.notify.attempts import attempt_all
from helmhold.alerts.pure.silence import Mark, Sign, review, silence_update
from helmhold.alerts.pure.updates import AlertUpdate
from helmhold.model.base import digest
from helmhold.model.errors import BadInput

_MARK = re.compile(r".*/([0-9a-f]+)\.(\d{1,13})\.(heard|silent|retired)")


class Heartbeats:
    def __init__(self, store: Store, silent_after: timedelta) -> None:
        self._store = store
        self._silent_after = silent_after
        self._written: dict[str, datetime] = {}

    def hear(self, cluster: str, at: datetime) -> None:
        """Note a heartbeat. Most calls write nothing, because the time need only be right to a fifth of the limit."""
        last = self._written.get(cluster)
        if last is None or at - last >= self._silent_after / 5:
            self._put(cluster, Mark(at, Sign.HEARD))
            self._written[cluster] = at

    def retire(self, cluster: str, now: datetime) -> None:
        if digest(cluster) not in self._marks():
            raise BadInput(f"the store at {self._store.location} has no heartbeat from a cluster named {cluster}")
        self._put(cluster, Mark(now, Sign.RETIRED))

    def check(self, tell: Callable[[AlertUpdate], None], now: datetime) -> None:
        obsolete: list[str] = []
        try:
            attempt_all(partial(self._check, key, marks, tell, now, obsolete) for key, marks in self._marks().items())
        finally:
            state.for_each(self._store.delete, obsolete)

    def _check(
        self, key: str, marks: Sequence[Mark], tell: Callable[[AlertUpdate], None], now: datetime, obsolete: list[str]
    ) -> None:
        verdict, newest = review(marks, self._silent_after, now), max(marks)
        if verdict.ended or verdict.fell_silent or newest.sign == Sign.SILENT:
            if not (name := self._store.get(_path(key, newest))):
                return  # another sweep has just cleared it away
            cluster = name.decode(errors="replace")
            for silence in verdict.ended:
                tell(silence_update(cluster, silence.at, ended_by=newest))
            # A silence is told again for as long as it lasts, because Alertmanager drops an alert that is not repeated.
            if verdict.fell_silent or newest.sign == Sign.SILENT:
                tell(silence_update(cluster, newest.at))
            if verdict.fell_silent:
                self._put(cluster, Mark(newest.at, Sign.SILENT))
        obsolete += [_path(key, mark) for mark in verdict.obsolete]

    def _marks(self) -> dict[str, list[Mark]]:
        found: dict[str, list[Mark]] = {}
        for match in filter(None, map(_MARK.fullmatch, self._store.paths(state.HEARD))):
            at = datetime.fromtimestamp(int(match[2]) / 1000, UTC)
            found.setdefault(match[1], []).append(Mark(at, Sign[match[3].upper()]))
        return found

    def _put(self, cluster: str, mark: Mark) -> None:
        self._store.put(_path(digest(cluster), mark), cluster.encode())


def _path(key: str, mark: Mark) -> str:
    return f"{state.HEARD}/{key}.{round(mark.at.timestamp() * 1000)}.{mark.sign.name.lower()}"
