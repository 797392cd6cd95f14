"""How events travel between the stages: in one process, over Pub/Sub, or over NATS."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from helmhold.model.events import Event, Topic

Deliver = Callable[[Event], object]


class Bus(Protocol):
    """An event can arrive twice, and out of order. Every stage tolerates both."""

    def send(self, events: Sequence[Event]) -> None:
        """Returns once the bus has them. They wait there until their topic is read."""

    def read(self, topic: Topic, deliver: Deliver, stop: threading.Event) -> None:
        """Deliver the topic's events in the background until `stop` is set.

        If `deliver` raises, the event comes again later, unless the error is `BadInput`. Either way, the events of
        other subjects do not wait for it.
        """
