"""The notify stage, which sends each alert once. Any number of processes can share its state in one store."""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Protocol

from helmhold.adapters.store import StateStore
from helmhold.alerts.last_copy import last_copy_update
from helmhold.alerts.modes import mode_update
from helmhold.alerts.notify import state
from helmhold.alerts.notify.attempts import attempt_all
from helmhold.alerts.notify.heartbeats import Heartbeats
from helmhold.alerts.set_aside import set_aside_update
from helmhold.alerts.updates import AlertUpdate, hold_update, notice_update, observed_update, pending_claim_update
from helmhold.model.base import utc_now
from helmhold.model.errors import HelmholdError
from helmhold.model.events import (
    AnswerDeclined,
    ClaimPending,
    Event,
    HoldReport,
    ModeChanged,
    Notice,
    Passed,
    SetAside,
    Tick,
)

log = logging.getLogger(__name__)

# Each cluster sends a periodic tick event, so a large fleet sends many a second. These intervals limit the work.
_FLUSH_EVERY = timedelta(seconds=1)
_CHECK_EVERY = timedelta(minutes=1)
_PRUNE_EVERY = timedelta(hours=6)


class Outlet(Protocol):
    def tell(self, update: AlertUpdate) -> None:
        """Send the update if it is new. Callers may pass repeated and outdated updates."""

    def flush(self, eager: bool) -> None:
        """Send the updates that were deferred."""


class _Interval:
    def __init__(self, length: timedelta, first: datetime) -> None:
        self._length = length
        self._next = first

    def has_passed(self, now: datetime) -> bool:
        if passed := now >= self._next:
            self._next = now + self._length
        return passed


class Notifier:
    def __init__(
        self,
        store: StateStore,
        outlets: Sequence[Outlet],
        decline: Callable[[str, AnswerDeclined], None] | None,
        silent_after: timedelta,
        clock: state.Clock = utc_now,
    ) -> None:
        self._store = store
        self._outlets = outlets
        self._decline = decline
        self._heartbeats = Heartbeats(store, silent_after)
        self._clock = clock
        self._flushing = _Interval(_FLUSH_EVERY, clock())
        self._pruning = _Interval(_PRUNE_EVERY, clock())
        self.await_heartbeats()

    def await_heartbeats(self) -> None:
        """Put off the next check. After an outage of our own, every cluster looks silent until its tick arrives."""
        self._checking = _Interval(_CHECK_EVERY, self._clock() + _CHECK_EVERY)

    def handle(self, event: Event) -> list[Event]:
        cluster, now = event.cluster, self._clock()
        match event.payload:
            case HoldReport(hold=hold):
                # A Hold's deadlines are by its cluster's clock, which only the event can tell us.
                if update := hold_update(cluster, hold, event.time):
                    self._tell(update)
            case Notice() as notice:
                self._tell(notice_update(cluster, notice))
            case ClaimPending() as pending:
                self._tell(pending_claim_update(cluster, pending))
            case SetAside() as aside:
                self._tell(set_aside_update(cluster, aside, event.time))
            case ModeChanged() as change:
                if update := mode_update(cluster, change, event.time):
                    self._tell(update)
            case Passed(would_hold=True) as passed:
                self._tell(observed_update(cluster, passed, event.time))
            case Passed(case=case, reason=reason) as passed:
                log.info("allowed %s of %s by %s: %s", case.rule, case.subject, case.requester, reason)
                if update := last_copy_update(cluster, passed):
                    self._tell(update)
            case AnswerDeclined() as declined:
                log.info("an answer by %s changed nothing: %s", declined.answered.by, declined.reason)
                if self._decline:
                    self._decline(cluster, declined)
            case Tick() as tick:
                self._tick(cluster, tick, now)
        return []

    def sweep(self) -> None:
        """Do the periodic work. Ticks trigger it too, but a fleet that has gone silent sends no ticks."""
        attempt_all((self._check_heartbeats, partial(self._flush, eager=True), self._prune))

    def catch_up(self) -> None:
        """Like `sweep`, for a process that calls it every few seconds: the heartbeats are checked only when due."""
        attempt_all((*self._due_checks(self._clock()), partial(self._flush, eager=True)))

    def _due_checks(self, now: datetime) -> list[Callable[[], None]]:
        return [self._check_heartbeats, self._prune] if self._checking.has_passed(now) else []

    def _tick(self, cluster: str, tick: Tick, now: datetime) -> None:
        steps: list[Callable[[], None]] = [partial(self._heartbeats.hear, cluster, min(tick.at, now), tick.status)]
        steps += self._due_checks(now)
        if self._flushing.has_passed(now):
            steps.append(partial(self._flush, eager=False))
        try:
            attempt_all(steps)
        except HelmholdError as error:
            # The next tick is the retry.
            log.warning("notify: %s", error)

    def _tell(self, update: AlertUpdate) -> None:
        attempt_all(partial(outlet.tell, update) for outlet in self._outlets)

    def _flush(self, eager: bool) -> None:
        attempt_all(partial(outlet.flush, eager) for outlet in self._outlets)

    def _check_heartbeats(self) -> None:
        self._heartbeats.check(self._tell, self._clock())

    def _prune(self) -> None:
        if self._pruning.has_passed(self._clock()):
            state.prune(self._store, self._clock())
