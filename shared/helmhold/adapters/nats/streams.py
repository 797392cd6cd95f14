"""The streams of a fleet, and their subjects. Only the hub creates streams and consumers.

A subject has its cluster's name in it. NATS lets each cluster use only its own, so that name can be trusted.
"""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from nats.aio.client import Client
from nats.js.api import AckPolicy, ConsumerConfig, DiscardPolicy, RetentionPolicy, StreamConfig
from nats.js.errors import APIError, NotFoundError

from helmhold.adapters.bus.topics import fleet_name
from helmhold.model.errors import BadInput

# A reader says this often that it is still at work. After three times that, its message goes to another.
PROGRESS_SECONDS = 2
HUB_CONSUMER = "hub"

_REPLICAS = 3
_NOT_CLUSTERED = 10074
_QUEUE = {"retention": RetentionPolicy.WORK_QUEUE}


@dataclass(frozen=True)
class Stream:
    name: str
    # It has one wildcard: for the cluster's name, or for a file's path.
    subjects: str
    limits: dict[str, Any] = field(default_factory=dict)

    def subject(self, cluster: str) -> str:
        return self.subjects.replace("*", fleet_name(cluster))

    def cluster_of(self, subject: str) -> str:
        return subject.split(".")[self.subjects.split(".").index("*")]


def _at_most(per_cluster: int, for_as_long_as: timedelta) -> dict[str, Any]:
    return {"max_msgs_per_subject": per_cluster, "max_age": for_as_long_as.total_seconds()}


# A cluster that has its share waiting is refused more, and keeps them in its own outbox. So none can fill the disk.
_REFUSING = {"discard": DiscardPolicy.NEW, "discard_new_per_subject": True}
NOTICES = Stream("helmhold-notices", "helmhold.from.*.notices", _QUEUE | _REFUSING | _at_most(1000, timedelta(days=7)))
# Heartbeats travel apart and soon expire, so that no alert has to wait behind those of a long outage.
TICKS = Stream("helmhold-ticks", "helmhold.from.*.ticks", _QUEUE | _at_most(10, timedelta(minutes=2)))
SET_ASIDE = Stream("helmhold-set-aside", "helmhold.from.*.set-aside", _at_most(100, timedelta(days=30)))
DECISIONS = Stream("helmhold-decisions", "helmhold.to.*.decisions", _QUEUE | _at_most(10_000, timedelta(days=7)))
READ_BY_HUB = (NOTICES, TICKS, SET_ASIDE)

# The store, by a path's first folder. Listing takes time by the stream's size, and the audit log only ever grows.
FILES = {
    folder: Stream(f"helmhold-{folder}", f"helmhold.files.{folder}.>", {"max_msgs_per_subject": 1})
    for folder in ("notify", "audit")
}


async def create_streams(client: Client) -> None:
    """A stream that exists is left as it is, so an operator can change its limits and replicas."""
    for stream in (*FILES.values(), DECISIONS, *READ_BY_HUB):
        try:
            found = await client.jsm().stream_info(stream.name)
        except NotFoundError:
            await _create_stream(client, stream)
            continue
        if needed := _missing_setting(stream, found.config):
            raise BadInput(f"the stream {stream.name} exists, but needs {needed}: change it, or delete it")
    for stream in READ_BY_HUB:
        await _create_consumer(client, stream, HUB_CONSUMER)


def _missing_setting(stream: Stream, found: StreamConfig) -> str | None:
    """Without these, messages would not arrive, would stay after they were handled, or come back once deleted."""
    retention = stream.limits.get("retention", RetentionPolicy.LIMITS)
    if stream.subjects not in (found.subjects or ()):
        return f"the subject {stream.subjects}"
    if found.retention != retention:
        return f"the retention policy {retention.value}"
    if stream in FILES.values() and found.max_msgs_per_subject != 1:
        return "a limit of one message per subject"
    return None


async def create_decision_reader(client: Client, cluster: str) -> None:
    """An agent that could create consumers could also choose whose decisions they deliver."""
    await _create_consumer(client, DECISIONS, cluster, DECISIONS.subject(cluster))


async def _create_stream(client: Client, stream: Stream) -> None:
    config = StreamConfig(stream.name, subjects=[stream.subjects], **stream.limits)
    try:
        await client.jsm().add_stream(config, num_replicas=_REPLICAS)
    except APIError as error:
        if error.err_code != _NOT_CLUSTERED:
            raise
        await client.jsm().add_stream(config, num_replicas=1)


async def _create_consumer(client: Client, stream: Stream, name: str, subject: str | None = None) -> None:
    try:
        await client.jsm().consumer_info(stream.name, name)
    except NotFoundError:
        config = ConsumerConfig(
            durable_name=name,
            filter_subject=subject,
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=3 * PROGRESS_SECONDS,
            # A message that waits for its next try counts as pending. With a limit, enough of them would stop the rest.
            max_ack_pending=-1,
        )
        await client.jsm().add_consumer(stream.name, config)
