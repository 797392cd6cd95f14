"""The in-cluster half of a fleet on NATS. Only notices leave the cluster, and only answers from Slack come in."""

import threading
from collections.abc import Callable

from helmhold.adapters.bus import Bus
from helmhold.adapters.bus.topics import fleet_name
from helmhold.adapters.nats.bus import NatsBus
from helmhold.adapters.nats.outbox import NatsOutbox
from helmhold.adapters.store import Store
from helmhold.model.errors import BadInput
from helmhold.model.events import Event, Topic
from helmhold.settings import Settings
from helmhold.wiring import parts
from helmhold.wiring.in_process import InProcess
from helmhold.wiring.nats import connect_to_nats, nats_address


class NatsAgent(InProcess):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        nats, cluster = connect_to_nats(settings, "agent"), self.gate.cluster.name
        self._hub: Bus = NatsBus(nats, cluster)
        self._outbox = NatsOutbox(nats, cluster, Store(settings.store_location, create=True), settings.outbox_size)

    @classmethod
    def prepare(cls, settings: Settings, say: Callable[[str], None]) -> str:
        if not settings.cluster:
            raise BadInput("give --cluster: in a fleet, a cluster's name selects its subjects")
        if settings.pubsub_project:
            raise BadInput("give either --nats or --pubsub-project, and not both")
        fleet_name(settings.cluster)
        address = nats_address(settings)
        parts.ensure_key(settings, say)
        parts.snapshot_writer(settings)
        return f"Snapshots go to {settings.store_location}, and alerts to the hub at {address.url}"

    def start(self) -> None:
        super().start()
        self._outbox.start()

    def lead(self, stop: threading.Event) -> None:
        super().lead(stop)
        self._hub.read(Topic.DECISIONS, self._decide, stop)
        threading.Thread(target=self._outbox.keep_resending, args=(stop,), name="resend", daemon=True).start()

    def _publish_notice(self, event: Event) -> None:
        # What the outbox had no room for is found again by listing the cluster.
        if self._outbox.take_losses():
            self._backlog.note_losses()
        self._outbox.put(event)

    def _decide(self, event: Event) -> None:
        # This bypasses the outbox, so that NATS keeps the answer until it also has the reply to it.
        for produced in self._remediator.handle(event):
            self._hub.send([produced])
