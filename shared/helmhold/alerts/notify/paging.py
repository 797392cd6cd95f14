"""Pages through PagerDuty and Alertmanager, and resolves each page when nobody is needed any more.

Alerts are folded as they are for Slack, so one bad commit is one incident however many clusters it reaches.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from helmhold.adapters.pagers import PagerEndpoint, PagerError
from helmhold.adapters.store import StateStore
from helmhold.alerts.notify import state
from helmhold.alerts.notify.attempts import attempt_all
from helmhold.alerts.notify.folding import Folded, Folding
from helmhold.alerts.page_text import PageText
from helmhold.alerts.pages import Page, Posted
from helmhold.alerts.paging import (
    alertmanager_alert,
    awaits_answer,
    for_pagers,
    incident_key,
    pagerduty_links,
    pagerduty_payload,
)
from helmhold.alerts.updates import AlertUpdate
from helmhold.model.base import Json, digest

log = logging.getLogger(__name__)

# Alertmanager keeps its alerts in memory alone, so after a restart it knows only those that are repeated.
_REPEAT_EVERY = timedelta(minutes=5)


class Pager(ABC):
    def __init__(self, endpoint: PagerEndpoint) -> None:
        self._endpoint = endpoint
        self.name = digest(endpoint.identity)

    def channel_for(self, update: AlertUpdate) -> str:
        return self.name

    def prepare(self, page: Page) -> bool:
        """The key is saved before it is used, because a request can take effect even if we never get its answer."""
        if page.posted or not _paging(page):
            return False
        page.posted = Posted(self.name, incident_key(list(page.rows.values())))
        return True

    def show(self, page: Page) -> bool:
        if page.posted and page.shown != (gist := self._gist(page)):
            self._send(page.posted.ts, page, list(page.rows.values()))
            page.shown = gist
        return False

    @abstractmethod
    def _gist(self, page: Page) -> str:
        """This changes whenever the pager has to be told."""

    @abstractmethod
    def _send(self, key: str, page: Page, rows: Sequence[AlertUpdate]) -> None: ...


class PagerDuty(Pager):
    def __init__(self, endpoint: PagerEndpoint, routing_key: str, remind_after: timedelta) -> None:
        super().__init__(endpoint)
        self._routing_key = routing_key
        self._remind_after = remind_after

    def remind(self, page: Page, now: datetime) -> bool:
        """For an open incident this only adds a log entry. It pages again if somebody resolved it without answering."""
        due, _ = page.reminders(self._remind_after, now)
        if page.posted and due > page.reminded and any(map(awaits_answer, page.rows.values())):
            self._send(page.posted.ts, page, _paging(page))
            page.reminded = due
        return False

    def next_look(self, page: Page, now: datetime) -> datetime:
        return page.reminders(self._remind_after, now)[1]

    def _gist(self, page: Page) -> str:
        # An answer to one of several Holds sends nothing, because a trigger would reopen an incident that was resolved.
        return f"{len(page.rows)} alerts" if _paging(page) else "resolved"

    def _send(self, key: str, page: Page, rows: Sequence[AlertUpdate]) -> None:
        event: Json = {"routing_key": self._routing_key, "dedup_key": key, "event_action": "resolve"}
        if paging := [row for row in rows if row.needs_person]:
            event |= {"event_action": "trigger", "client": "helmhold", "payload": pagerduty_payload(paging)}
            event |= pagerduty_links(paging)
        self._endpoint.post(key, event)


class Alertmanager(Pager):
    """One replica of it. Replicas do not pass alerts to each other, so each has to be told."""

    def __init__(self, endpoint: PagerEndpoint, clock: state.Clock) -> None:
        super().__init__(endpoint)
        self._clock = clock

    def remind(self, page: Page, now: datetime) -> bool:
        due = (now - page.started) // _REPEAT_EVERY
        if page.posted and due > page.reminded and (paging := _paging(page)):
            self._send(page.posted.ts, page, paging)
            page.reminded = due
        return False

    def next_look(self, page: Page, now: datetime) -> datetime:
        return now + _REPEAT_EVERY - (now - page.started) % _REPEAT_EVERY

    def _gist(self, page: Page) -> str:
        return digest([(row.gist, row.needs_person) for row in page.rows.values()])

    def _send(self, key: str, page: Page, rows: Sequence[AlertUpdate]) -> None:
        self._endpoint.post(key, [alertmanager_alert(row, page.started, self._clock()) for row in rows])


class _PagerSync(Folding):
    def tell(self, update: AlertUpdate) -> None:
        try:
            super().tell(update)
        except PagerError as error:
            # The update waits in the inbox for a tick. Failing its event would keep the release's next alert waiting.
            log.warning("notify: %s", error)


class PagerOutlet(Folded):
    def __init__(
        self, pager: PagerDuty | Alertmanager, text: PageText, store: StateStore, spare: StateStore, clock: state.Clock
    ) -> None:
        self._text = text
        inbox = f"{state.PAGERS}/{pager.name}"
        super().__init__(_PagerSync(store, pager, clock, inbox), _PagerSync(spare, pager, clock, inbox))

    def tell(self, update: AlertUpdate) -> None:
        attempt_all(partial(self._tell, each) for each in for_pagers(self._text.completed(update)))

    def _tell(self, update: AlertUpdate) -> None:
        error = self._tell_with_spare(update)
        # Only the store may know of the incident that this update resolves, so its event has to be tried again.
        if error and not (update.needs_person or update.is_quiet):
            raise error
        if error:
            log.warning("%s", error)


def _paging(page: Page) -> list[AlertUpdate]:
    return [row for row in page.rows.values() if row.needs_person]
