"""The bus over Google Pub/Sub, as one cluster's agent has it. The functions get their events pushed instead."""

import threading
from collections.abc import Sequence

from helmhold.adapters.bus import Deliver
from helmhold.adapters.bus.publisher import Publisher
from helmhold.adapters.bus.topics import TopicNames
from helmhold.model.events import Event, Topic


class PubSubBus:
    def __init__(self, names: TopicNames, publisher: Publisher, cluster: str) -> None:
        self._names = names
        self._publisher = publisher
        self._cluster = cluster

    def send(self, events: Sequence[Event]) -> None:
        self._publisher.send(events)

    def read(self, topic: Topic, deliver: Deliver, stop: threading.Event) -> None:
        # This is imported late, so that an agent that does not pull never loads gRPC into memory.
        from helmhold.adapters.bus.pulling import pull

        arguments = (self._names, topic, self._cluster, deliver, stop)
        threading.Thread(target=pull, args=arguments, name=f"pull-{topic}", daemon=True).start()
