"""Google Pub/Sub. With PUBSUB_EMULATOR_HOST set, the library talks to the emulator without credentials."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from google.api_core.exceptions import GoogleAPIError, NotFound
from google.auth.exceptions import GoogleAuthError
from google.cloud.pubsub_v1 import PublisherClient, SubscriberClient
from google.cloud.pubsub_v1.subscriber.message import Message
from google.cloud.pubsub_v1.subscriber.scheduler import ThreadScheduler
from google.cloud.pubsub_v1.types import FlowControl
from google.pubsub_v1 import PubsubMessage
from google.pubsub_v1.services.publisher import PublisherClient as PlainPublisherClient

from helmhold.model.cloudevent import CONTENT_TYPE, encode_event
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Event, Topic
from helmhold.model.topics import TopicNames

log = logging.getLogger(__name__)

_PULL_THREADS = 4
_RECONNECT_SECONDS = 5
# By default a message that went to a process which then died waits a minute for its next delivery.
_FLOW = FlowControl(max_messages=100, max_duration_per_lease_extension=10)


class PubSubError(HelmholdError):
    pass


class Publisher:
    """Publishes and waits. The library's batching client would queue without bound and retry for ten minutes."""

    def __init__(self, names: TopicNames, timeout: float) -> None:
        self._names = names
        self._timeout = timeout

    @cached_property
    def _client(self) -> PublisherClient:
        # Not before first use: a function's server forks after it has loaded us, and gRPC does not survive that.
        return PublisherClient()

    def send(self, events: Sequence[Event]) -> None:
        """Events with one ordering key go out in order, and different keys in parallel."""
        batches: dict[tuple[str, str], list[Event]] = {}
        for event in events:
            topic = self._names.topic(event.payload.topic, event.cluster)
            batches.setdefault((topic, event.ordering_key), []).append(event)
        if len(batches) == 1:
            self._send_batch(*batches.popitem())
        elif batches:
            with ThreadPoolExecutor(min(len(batches), 32)) as pool:
                list(pool.map(self._send_batch, batches, batches.values()))

    def _send_batch(self, destination: tuple[str, str], events: list[Event]) -> None:
        topic, key = destination
        attributes = {"content-type": CONTENT_TYPE}
        messages = [
            PubsubMessage(data=encode_event(event), attributes=attributes, ordering_key=key) for event in events
        ]
        try:
            # The base class's method is the plain request, without the batching.
            PlainPublisherClient.publish(
                self._client, topic=topic, messages=messages, retry=None, timeout=self._timeout
            )
        except NotFound:
            raise PubSubError(f"there is no topic {topic}") from None
        except (GoogleAPIError, GoogleAuthError) as error:
            raise PubSubError(f"cannot publish to {topic}: {str(error)[:200]}") from None


def pull(
    names: TopicNames, topic: Topic, cluster: str, deliver: Callable[[Event], None], stop: threading.Event
) -> None:
    """Deliver a subscription's events until `stop` is set."""
    subscription = names.subscription(topic, cluster)

    def received(message: Message) -> None:
        try:
            deliver(names.event_from(subscription, message.data))
        except BadInput as error:
            log.error("dropped message %s of %s: %s", message.message_id, subscription, error)
        except HelmholdError as error:
            log.warning("%s: %s", subscription, error)
            message.nack()
            return
        message.ack()

    while not stop.is_set():
        with SubscriberClient() as client:
            scheduler = ThreadScheduler(ThreadPoolExecutor(_PULL_THREADS))
            stream = client.subscribe(subscription, received, _FLOW, scheduler)
            while not stream.done() and not stop.wait(0.5):
                pass
            if stream.done():
                log.warning("pulling from %s: %s", subscription, stream.exception())
            stream.cancel()
        stop.wait(_RECONNECT_SECONDS)
