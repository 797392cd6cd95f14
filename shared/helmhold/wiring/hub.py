"""The central half of a fleet on NATS: notify and approve. It has no cluster's credentials, and any number can run."""

import logging
import threading
import time
from collections.abc import Callable

from helmhold.adapters.nats.bus import NatsBus
from helmhold.adapters.nats.connection import NatsError
from helmhold.adapters.nats.store import NatsStore
from helmhold.adapters.nats.streams import create_streams
from helmhold.adapters.store import StateStore, Store
from helmhold.holds.answering import ANSWER_TRAVELS_FOR
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Event, Topic
from helmhold.settings import Settings
from helmhold.wiring import alerts
from helmhold.wiring.nats import connect_to_nats
from helmhold.wiring.notices import Notices

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 2
_LOOK_SECONDS = 0.2
_CHECK_STREAMS_SECONDS = 60
_RETRY_SECONDS = 1
# Less than the chart's grace period.
_FINISH_SECONDS = 10


class Hub:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._nats = connect_to_nats(settings, "hub")
        self._bus = NatsBus(self._nats)
        store: StateStore = (
            Store(settings.store, create=True) if settings.store else NatsStore(self._nats, patient=True)
        )
        self._notices = Notices(settings, hub_store=store)
        self.description = f"Hub of the fleet at {self._nats.address.url}. The audit log goes to {store.location}"
        self._streams_seen_on = 0
        self._catching_up: threading.Thread | None = None

    @property
    def is_ready(self) -> bool:
        return self._nats.is_connected and self._streams_seen_on == self._nats.connections

    def start(self, stop: threading.Event) -> None:
        """Returns at once, also while NATS is down."""
        alerts.listen_for_answers(self._settings, self._pass_on, stop)
        self._bus.read(Topic.NOTICES, self._notices.handle, stop)
        threading.Thread(target=self._keep_streams, args=(stop,), name="streams", daemon=True).start()
        self._catching_up = threading.Thread(target=self._catch_up, args=(stop,), name="catch-up", daemon=True)
        self._catching_up.start()

    def finish(self) -> None:
        """After `stop`. A hub that left in the middle of an alert would keep that alert locked for a while."""
        deadline = time.monotonic() + _FINISH_SECONDS
        self._bus.await_readers(_FINISH_SECONDS)
        if self._catching_up:
            self._catching_up.join(max(0, deadline - time.monotonic()))
        self._nats.close()

    def _pass_on(self, decisions: list[Event]) -> None:
        """Waits for NATS for as long as the answer would count. Meanwhile the person is told that it takes a while."""
        deadline = time.monotonic() + ANSWER_TRAVELS_FOR.total_seconds()
        while True:
            try:
                return self._bus.send(decisions)
            except NatsError as error:
                if time.monotonic() > deadline:
                    raise
                log.warning("approve: %s", error)
            time.sleep(_RETRY_SECONDS)

    def _keep_streams(self, stop: threading.Event) -> None:
        checked_at = 0.0
        while not stop.wait(_LOOK_SECONDS):
            if not self.is_ready:
                self._notices.notifier.await_heartbeats()
            is_due = not self.is_ready or time.monotonic() - checked_at > _CHECK_STREAMS_SECONDS
            if not (is_due and self._nats.is_connected):
                continue
            connection = self._nats.connections
            if _attempt(lambda: self._nats.call("create the streams", create_streams)):
                if connection != self._streams_seen_on:
                    log.info("the streams are ready")
                self._streams_seen_on, checked_at = connection, time.monotonic()
            else:
                self._streams_seen_on = 0
                stop.wait(_RETRY_SECONDS)

    def _catch_up(self, stop: threading.Event) -> None:
        """Shows the last alerts of a burst, and notices when every cluster has gone silent."""
        while not stop.wait(_CATCH_UP_SECONDS):
            if self.is_ready:
                _attempt(self._notices.notifier.catch_up)


def _attempt(work: Callable[[], object]) -> bool:
    try:
        work()
    except Exception as error:
        log.warning("hub: %s", error, exc_info=not isinstance(error, HelmholdError))
        return False
    return True
