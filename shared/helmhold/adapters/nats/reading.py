"""Takes messages from a stream, one at a time. A message leaves its stream only once it is handled or set aside."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Sequence
from urllib.parse import quote, unquote

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.errors import ServiceUnavailableError

from helmhold.adapters import metrics
from helmhold.adapters.bus import Deliver
from helmhold.adapters.bus.topics import event_on, fleet_name
from helmhold.adapters.nats.connection import Nats
from helmhold.adapters.nats.streams import PROGRESS_SECONDS, SET_ASIDE, Stream
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Event, SetAside, Topic

log = logging.getLogger(__name__)

# In seconds. As with Pub/Sub, a message gets 20 tries in about a quarter of an hour.
RETRY_DELAYS = (0.2, 1, 2, 5, 15, *[60] * 14)

_PULL_SECONDS = 2
_PAUSE_SECONDS = 1
_TOPIC_HEADER, _REASON_HEADER = "Helmhold-Topic", "Helmhold-Reason"
_MAX_REASON = 300
_STAGES = {Topic.NOTICES: "notify", Topic.DECISIONS: "decide"}


async def set_aside(client: Client, topic: Topic, cluster: str, body: bytes, reason: str) -> None:
    """JetStream has no dead letters of its own. The copy is also the report, because the hub reads its stream."""
    headers = {_TOPIC_HEADER: str(topic), _REASON_HEADER: quote(reason[:_MAX_REASON], safe=" :,()")}
    # The headers count towards the limit, which the message may have reached without them.
    fitting = body[: client.max_payload - 16 * _MAX_REASON]
    await client.jetstream().publish(SET_ASIDE.subjects.replace("*", cluster), fitting, headers=headers)


class StreamReader:
    def __init__(
        self, nats: Nats, topic: Topic, stream: Stream, consumer: str, deliver: Deliver, retry_delays: Sequence[float]
    ) -> None:
        self._nats = nats
        self._topic = topic
        self._stream = stream
        self._consumer = consumer
        self._deliver = deliver
        self._retry_delays = retry_delays
        # Where to acknowledge the last message, and how. That goes out with the request for the next one.
        self._owed: tuple[str, bytes] | None = None
        self._in_hand: Msg | None = None
        self._bound: tuple[Client, JetStreamContext.PullSubscription] | None = None

    def run(self, stop: threading.Event) -> None:
        reporting = self._nats.spawn(self._report_progress())
        while not stop.is_set():
            try:
                message = self._nats.call(f"read {self._stream.name}", self._next)
                if message and stop.is_set():
                    self._owed = message.reply, Msg.Ack.Nak
                elif message:
                    self._owed = message.reply, self._take(message)
            except HelmholdError as error:
                # The connection logs its own loss, once.
                log.log(logging.WARNING if self._nats.is_connected else logging.DEBUG, "%s", error)
                stop.wait(_PAUSE_SECONDS)
            except Exception:
                # Nothing would notice that this thread is gone.
                log.exception("reading %s", self._stream.name)
                stop.wait(_PAUSE_SECONDS)
        reporting.cancel()
        if self._nats.is_connected:
            with contextlib.suppress(HelmholdError):
                self._nats.call(f"leave {self._stream.name}", self._leave)

    async def _leave(self, client: Client) -> None:
        await self._settle(client)
        if self._bound:
            await self._bound[1].unsubscribe()

    async def _settle(self, client: Client) -> None:
        # The message's own methods would use the connection that it came on, which may have been replaced since.
        if owed := self._owed:
            self._owed = None
            await client.publish(*owed)

    async def _next(self, client: Client) -> Msg | None:
        await self._settle(client)
        if not self._bound or self._bound[0] is not client:
            self._bound = client, await client.jetstream().pull_subscribe_bind(self._consumer, self._stream.name)
        try:
            return (await self._bound[1].fetch(1, _PULL_SECONDS))[0]
        except TimeoutError:
            return None
        except ServiceUnavailableError:
            # The hub creates a cluster's consumer with the first answer for it.
            await asyncio.sleep(_PAUSE_SECONDS)
            return None

    def _take(self, message: Msg) -> bytes:
        """Returns the acknowledgement."""
        stage, failure = _STAGES[self._topic], self._failure_of(message)
        tries = message.metadata.num_delivered
        is_hopeless = isinstance(failure, BadInput) or tries > len(self._retry_delays)
        # The report about a message that was set aside has nowhere else to go, so it is tried until it expires.
        if failure and is_hopeless and self._stream is not SET_ASIDE:
            self._set_aside(message, failure)
            metrics.EVENTS.labels(stage, "dropped").inc()
        elif failure:
            log.warning("%s: %s: %s", stage, message.subject, failure)
            metrics.EVENTS.labels(stage, "retried").inc()
            delay = self._retry_delays[min(tries, len(self._retry_delays)) - 1]
            return b'%s {"delay": %d}' % (Msg.Ack.Nak, delay * 10**9)
        else:
            metrics.EVENTS.labels(stage, "handled").inc()
        return Msg.Ack.Ack

    def _failure_of(self, message: Msg) -> HelmholdError | None:
        self._in_hand = message
        try:
            self._deliver(self._event_in(message))
        except HelmholdError as error:
            return error
        except Exception as error:
            log.exception("%s: %s", _STAGES[self._topic], message.subject)
            # Its text could quote anything, and the reason goes into an alert.
            return HelmholdError(f"an unexpected {type(error).__name__}, which the log has in full")
        finally:
            self._in_hand = None
        return None

    def _event_in(self, message: Msg) -> Event:
        cluster = self._stream.cluster_of(message.subject)
        if self._stream is not SET_ASIDE:
            return event_on(self._topic, fleet_name(cluster), message.data)
        headers, stored = message.headers or {}, message.metadata
        aside = SetAside(
            came_on=headers.get(_TOPIC_HEADER, "")[:_MAX_REASON],
            reason=unquote(headers.get(_REASON_HEADER, ""))[:_MAX_REASON],
            stream=SET_ASIDE.name,
            sequence=stored.sequence.stream,
        )
        return Event(cluster, aside, time=stored.timestamp)

    def _set_aside(self, message: Msg, failure: HelmholdError) -> None:
        log.error("%s: setting aside a message of %s: %s", _STAGES[self._topic], message.subject, failure)
        cluster = self._stream.cluster_of(message.subject)
        self._nats.call(
            f"publish to {SET_ASIDE.name}",
            lambda client: set_aside(client, self._topic, cluster, message.data, str(failure)),
        )

    async def _report_progress(self) -> None:
        """Keeps NATS from giving a slow message to another reader."""
        while True:
            await asyncio.sleep(PROGRESS_SECONDS)
            if message := self._in_hand:
                with contextlib.suppress(errors.Error):
                    await message.in_progress()
