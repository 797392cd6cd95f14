"""The bus over NATS JetStream. It carries notices from each cluster to the hub, and decisions back."""

import asyncio
import logging
import threading
import time
from collections.abc import Sequence

from nats.aio.client import Client

from helmhold.adapters import metrics
from helmhold.adapters.bus import Deliver
from helmhold.adapters.bus.cloudevent import encode_event
from helmhold.adapters.nats import streams
from helmhold.adapters.nats.connection import Nats
from helmhold.adapters.nats.reading import RETRY_DELAYS, StreamReader, set_aside
from helmhold.model.events import Event, Tick, Topic

log = logging.getLogger(__name__)

_NOTICE_THREADS = 8
# Of a message that is too large, this much is set aside. An open Hold's report comes again at every tick.
_EXCERPT_BYTES = 2**14


class NatsBus:
    def __init__(self, nats: Nats, cluster: str | None = None, retry_delays: Sequence[float] = RETRY_DELAYS) -> None:
        """An agent names its `cluster`, whose decisions it reads. The hub names none, and reads everybody's notices."""
        self._nats = nats
        self._cluster = cluster
        self._retry_delays = retry_delays
        self._threads: list[threading.Thread] = []

    def send(self, events: Sequence[Event]) -> None:
        messages = [(event, _stream_of(event).subject(event.cluster), encode_event(event)) for event in events]
        answered = {event.cluster for event in events if event.payload.topic == Topic.DECISIONS}

        async def publish(client: Client) -> None:
            await asyncio.gather(*(streams.create_decision_reader(client, cluster) for cluster in answered))
            await asyncio.gather(*(_publish(client, *message) for message in messages))

        if messages:
            self._nats.call(f"publish to {messages[0][1]}", publish)

    def read(self, topic: Topic, deliver: Deliver, stop: threading.Event) -> None:
        if topic == Topic.DECISIONS and self._cluster:
            # One thread keeps two people's answers in the order of their clicks.
            sources = [(streams.DECISIONS, self._cluster, 1)]
        elif topic == Topic.NOTICES and not self._cluster:
            threads = {streams.NOTICES.name: _NOTICE_THREADS, streams.TICKS.name: 2}
            sources = [(stream, streams.HUB_CONSUMER, threads.get(stream.name, 1)) for stream in streams.READ_BY_HUB]
        else:
            raise ValueError(f"NATS does not carry {topic} to {self._cluster or 'the hub'}")
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        for stream, consumer, count in sources:
            for _ in range(count):
                reader = StreamReader(self._nats, topic, stream, consumer, deliver, self._retry_delays)
                self._threads.append(threading.Thread(target=reader.run, args=(stop,), name=stream.name, daemon=True))
                self._threads[-1].start()

    def await_readers(self, seconds: float) -> None:
        """After their `stop`, wait until they have finished with the messages that they had."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))


async def _publish(client: Client, event: Event, subject: str, body: bytes) -> None:
    if len(body) <= client.max_payload:
        await client.jetstream().publish(subject, body)
        return
    reason = f"it has {len(body)} bytes, and NATS's max_payload is {client.max_payload}: {event.payload.subject}"
    log.error("publish: setting aside a message of %s: %s", subject, reason)
    await set_aside(client, event.payload.topic, event.cluster, body[:_EXCERPT_BYTES], reason)
    metrics.EVENTS.labels("publish", "dropped").inc()


def _stream_of(event: Event) -> streams.Stream:
    if isinstance(event.payload, Tick):
        return streams.TICKS
    return {Topic.NOTICES: streams.NOTICES, Topic.DECISIONS: streams.DECISIONS}[event.payload.topic]
