"""An agent's notices on their way to NATS.

Holds and kept volumes are reported again from the cluster, so their reports can wait in memory. Nothing in the cluster
remembers the other notices, such as a delete that was let through. Those wait in the store, which outlives the Pod.
"""

import logging
import threading

from helmhold.adapters.bus.cloudevent import encode_event
from helmhold.adapters.bus.queues import WorkQueue, with_its_repeats
from helmhold.adapters.bus.topics import event_on
from helmhold.adapters.nats.bus import NatsBus
from helmhold.adapters.nats.connection import Nats, NatsError
from helmhold.adapters.store import Store
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Event, HoldReport, Tick, Topic, VolumeReport

log = logging.getLogger(__name__)

_PUBLISHERS = 8
_RESEND_SECONDS = 30


class NatsOutbox:
    def __init__(self, nats: Nats, cluster: str, store: Store, size: int) -> None:
        self._nats = nats
        self._bus = NatsBus(nats, cluster)
        self._cluster = cluster
        self._store = store
        # A cluster's credentials may reach no other part of the bucket.
        self._folder = f"snapshots/{cluster}/_unsent"
        self._reports = WorkQueue("publish", self._send, self.put, _PUBLISHERS, size, patient=True)
        self._others = WorkQueue("publish-or-save", self._send_or_save, self.put, _PUBLISHERS, size, patient=True)

    def start(self, stop: threading.Event | None = None) -> None:
        self._reports.start(stop)
        self._others.start(stop)

    def put(self, event: Event) -> None:
        """Never blocks."""
        if not isinstance(event.payload, HoldReport | VolumeReport | Tick):
            self._others.put(event)
        # A day of heartbeats would leave no room for alerts.
        elif self._nats.is_connected or not isinstance(event.payload, Tick):
            self._reports.put(event)

    def take_losses(self) -> bool:
        return self._reports.take_losses() | self._others.take_losses()

    def keep_resending(self, stop: threading.Event, seconds: float = _RESEND_SECONDS) -> None:
        """Sends what this replica or any other has saved, until `stop` is set."""
        while not stop.wait(seconds):
            try:
                for path in self._store.paths(self._folder) if self._nats.is_connected else ():
                    self._resend(path)
            except Exception as error:
                log.warning("publish: %s", error, exc_info=not isinstance(error, HelmholdError))

    def _resend(self, path: str) -> None:
        if (content := self._store.get(path)) is None:
            return
        try:
            self._bus.send([event_on(Topic.NOTICES, self._cluster, content)])
        except BadInput as error:
            # It is left for a later version, which may be the one that wrote it.
            log.warning("publish: skipping %s in the store: %s", path, error)
        else:
            self._store.delete(path)

    def _send(self, event: Event) -> list[Event]:
        try:
            self._bus.send([event])
        except NatsError as error:
            if not isinstance(event.payload, Tick):
                raise
            # The next tick is the retry.
            log.warning("publish: %s", error)
        return []

    def _send_or_save(self, event: Event) -> list[Event]:
        # A send waits some seconds for a connection, and a restart in that time would lose the event.
        is_known_to_be_down = self._nats.problem and not self._nats.is_connected
        if not is_known_to_be_down:
            try:
                return self._send(event)
            except NatsError as error:
                log.warning("publish: %s", error)
        self._store.put(f"{self._folder}/{with_its_repeats(event)}.json", encode_event(event))
        return []
