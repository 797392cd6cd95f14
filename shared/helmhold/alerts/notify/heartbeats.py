"""Tracks when each cluster was last heard from, and what it said about itself.

Each heartbeat is a file with its time in its name, so one listing covers the whole fleet. What the cluster said is
in a second file, because version 0.1 takes the whole content of the first for the cluster's name.
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from pydantic import AwareDatetime

from helmhold.adapters.store import StateStore
from helmhold.alerts.notify import state
from helmhold.alerts.notify.attempts import attempt_all
from helmhold.alerts.silence import Mark, Sign, is_overdue, review, silence_update
from helmhold.alerts.updates import AlertUpdate
from helmhold.model.base import Model, digest
from helmhold.model.errors import BadInput
from helmhold.model.events import ClusterStatus

_MARK = re.compile(r".*/([0-9a-f]+)\.(\d{1,13})\.(heard|silent|retired)")

_RECORD_EVERY = timedelta(minutes=1)


class ClusterReport(Model):
    cluster: str
    at: AwareDatetime
    # None if the cluster, or the notify that heard it, runs version 0.1.
    status: ClusterStatus | None = None


class Heartbeats:
    def __init__(self, store: StateStore, silent_after: timedelta) -> None:
        self.location = store.location
        self._store = store
        self._silent_after = silent_after
        self._mark_every = (silent_after or timedelta(minutes=10)) / 5
        self._written: dict[str, datetime] = {}
        self._reported: dict[str, ClusterReport] = {}

    def hear(self, cluster: str, at: datetime, status: ClusterStatus | None = None) -> None:
        """Note a heartbeat. Most calls write nothing, because the time need only be right to a fifth of the limit."""
        last = self._written.get(cluster)
        if last is None or at - last >= self._mark_every:
            self._put(cluster, Mark(at, Sign.HEARD))
            self._written[cluster] = at
        known = self._reported.get(cluster)
        if not known or (at >= known.at and (status != known.status or at - known.at >= _RECORD_EVERY)):
            report = ClusterReport(cluster=cluster, at=at, status=status)
            state.write(self._store, _report_path(digest(cluster)), report)
            self._reported[cluster] = report

    def reports(self, now: datetime) -> list[tuple[ClusterReport, bool]]:
        """The last word of each cluster that is not retired, and whether that cluster is silent."""
        newest = [(key, max(marks)) for key, marks in self._marks().items() if max(marks).sign != Sign.RETIRED]
        found = state.for_each(lambda pair: self._report(*pair), newest)
        return [
            (report, is_overdue(report.at, self._silent_after, now) or mark.sign == Sign.SILENT)
            for report, (_, mark) in zip(found, newest, strict=True)
            if report
        ]

    def retire(self, cluster: str, now: datetime) -> None:
        if digest(cluster) not in self._marks():
            raise BadInput(f"the store at {self._store.location} has no heartbeat from a cluster named {cluster}")
        self._put(cluster, Mark(now, Sign.RETIRED))
        self._store.delete(_report_path(digest(cluster)))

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

    def _report(self, key: str, mark: Mark) -> ClusterReport | None:
        if report := state.read(self._store, _report_path(key), ClusterReport):
            return report.model_copy(update={"at": max(report.at, mark.at)})
        name = self._store.get(_path(key, mark))
        return ClusterReport(cluster=name.decode(errors="replace"), at=mark.at) if name else None

    def _marks(self) -> dict[str, list[Mark]]:
        found: dict[str, list[Mark]] = {}
        for match in filter(None, map(_MARK.fullmatch, self._store.paths(state.HEARD))):
            at = datetime.fromtimestamp(int(match[2]) / 1000, UTC)
            found.setdefault(match[1], []).append(Mark(at, Sign[match[3].upper()]))
        return found

    def _put(self, cluster: str, mark: Mark) -> None:
        self._store.put(_path(digest(cluster), mark), cluster.encode())


def _report_path(key: str) -> str:
    return f"{state.CLUSTERS}/{key}"


def _path(key: str, mark: Mark) -> str:
    return f"{state.HEARD}/{key}.{round(mark.at.timestamp() * 1000)}.{mark.sign.name.lower()}"
