"""Pulls from Google Pub/Sub. With PUBSUB_EMULATOR_HOST set, the library talks to the emulator without credentials."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from google.cloud.pubsub_v1 import SubscriberClient
from google.cloud.pubsub_v1.subscriber.message import Message
from google.cloud.pubsub_v1.subscriber.scheduler import ThreadScheduler
from google.cloud.pubsub_v1.types import FlowControl

from helmhold.adapters.bus import Deliver
from helmhold.adapters.bus.topics import TopicNames
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Topic

log = logging.getLogger(__name__)

_PULL_THREADS = 4
_RECONNECT_SECONDS = 5
# By default a message that went to a process which then died waits a minute for its next delivery.
_FLOW = FlowControl(max_messages=100, max_duration_per_lease_extension=10)


def pull(names: TopicNames, topic: Topic, cluster: str, deliver: Deliver, stop: threading.Event) -> None:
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
