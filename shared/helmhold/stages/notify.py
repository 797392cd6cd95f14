"""Tells people, once for each thing worth telling."""

import logging
from typing import Protocol

from helmhold.adapters.store import Store, StoreError
from helmhold.model.base import digest, utc_now
from helmhold.model.case import Operation
from helmhold.model.events import Event, HoldReport, Notice, Passed
from helmhold.model.hold import State
from helmhold.rules.alert import Alert, hold_alert, notice_alert, observed_alert

log = logging.getLogger(__name__)


class Channel(Protocol):
    def send(self, alert: Alert) -> None: ...


class Notifier:
    def __init__(self, store: Store, channel: Channel) -> None:
        self._store = store
        self._channel = channel
        # Keeps a broken store from turning every tick into another alert.
        self._unrecorded: set[str] = set()

    def handle(self, event: Event) -> list[Event]:
        now = utc_now()
        match event.payload:
            case HoldReport(hold=hold):
                state = hold.state(now)
                asked_for = hold.spec.operation in (Operation.PLANNED, Operation.HAND_OVER)
                if state != State.SECURING and not (asked_for and hold.answer is None):
                    news = (hold.uid, hold.spec.round, state, hold.closed, bool(hold.status.snapshot))
                    self._say_once(digest(*news), hold_alert(hold, now))
            case Notice() as notice:
                self._say_once(digest(event.cluster, notice.fingerprint), notice_alert(event.cluster, notice))
            case Passed(would_hold=True, case=case) as passed:
                # A manager's deletion and the mark that follows it are one operation.
                about = [release.records or release.manager for release in case.releases] or case.deleted
                self._say_once(digest(event.cluster, case.rule, case.target, about), observed_alert(passed))
            case Passed(case=case, reason=reason):
                log.info("allowed %s of %s by %s: %s", case.rule, case.subject, case.requester, reason)
        return []

    def _say_once(self, key: str, alert: Alert) -> None:
        """A crash between sending and recording repeats an alert, which is better than losing one."""
        path = f"alerts/{key}"
        try:
            if key in self._unrecorded or self._store.get(path) is not None:
                return
        except StoreError as error:
            log.warning("%s", error)
        self._channel.send(alert)
        try:
            self._store.put(path, b"")
        except StoreError as error:
            log.warning("%s", error)
            self._unrecorded.add(key)
