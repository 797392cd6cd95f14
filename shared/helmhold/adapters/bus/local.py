"""The bus inside one process."""

import threading
from collections.abc import Sequence
from functools import partial

from helmhold.adapters.bus import Deliver
from helmhold.adapters.bus.queues import WorkQueue
from helmhold.model.events import Event, Topic

# For each topic: the stage's name in logs and metrics, its threads, and whether it retries until it succeeds.
_READERS = {
    Topic.FINDINGS: ("remediate", 4, False),
    # No resync could bring a lost click back.
    Topic.DECISIONS: ("decide", 1, True),
    Topic.NOTICES: ("notify", 1, False),
}


class LocalBus:
    """Sending never blocks or fails. A queue that is full drops the event, and says so in `take_losses`."""

    def __init__(self) -> None:
        self._readers: dict[Topic, Deliver] = {}
        self.queues = {
            topic: WorkQueue(name, partial(self._deliver, topic), lambda _: None, workers, patient=patient)
            for topic, (name, workers, patient) in _READERS.items()
        }

    def send(self, events: Sequence[Event]) -> None:
        for event in events:
            self.queues[event.payload.topic].put(event)

    def read(self, topic: Topic, deliver: Deliver, stop: threading.Event) -> None:
        self._readers[topic] = deliver
        self.queues[topic].start(stop)

    def _deliver(self, topic: Topic, event: Event) -> list[Event]:
        self._readers[topic](event)
        return []
