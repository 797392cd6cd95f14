"""A fleet's topics: four for each cluster, each with one subscription of the same name.

A message does not say who published it, so a cluster's identity is its topic.
"""

import base64
import re
from dataclasses import dataclass, replace

from pydantic import ValidationError

from helmhold.adapters.bus.cloudevent import decode_event
from helmhold.model.base import Model, first_problem
from helmhold.model.errors import BadInput
from helmhold.model.events import Event, HoldChanged, HoldReport, Passed, Payload, Topic

CLUSTER_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,99}")


@dataclass(frozen=True)
class TopicNames:
    project: str
    prefix: str

    def topic(self, topic: Topic, cluster: str) -> str:
        return f"projects/{self.project}/topics/{self._name(topic, cluster)}"

    def subscription(self, topic: Topic, cluster: str) -> str:
        return f"projects/{self.project}/subscriptions/{self._name(topic, cluster)}"

    def event_from(self, subscription: str, data: bytes) -> Event:
        """The event in a message, as of the cluster whose subscription delivered it."""
        pattern = rf"projects/[^/]+/subscriptions/{re.escape(self.prefix)}-({'|'.join(Topic)})-({CLUSTER_NAME.pattern})"
        if not (match := re.fullmatch(pattern, subscription)):
            raise BadInput(f"{subscription[:200]!r} is not one of helmhold's subscriptions")
        topic, cluster = match.groups()
        return event_on(Topic(topic), cluster, data)

    def event_from_push(self, body: bytes) -> Event:
        try:
            push = _Push.model_validate_json(body)
            data = base64.b64decode(push.message.data)
        except ValidationError as error:
            raise BadInput(f"not a Pub/Sub push request ({first_problem(error)})") from None
        except ValueError:
            raise BadInput("the message's data is not base64") from None
        return self.event_from(push.subscription, data)

    def _name(self, topic: Topic, cluster: str) -> str:
        return f"{self.prefix}-{topic}-{fleet_name(cluster)}"


def fleet_name(cluster: str) -> str:
    if not CLUSTER_NAME.fullmatch(cluster):
        raise BadInput(f"{cluster!r} cannot name a cluster in a fleet: use lower-case letters, digits and dashes")
    return cluster


def event_on(topic: Topic, cluster: str, data: bytes) -> Event:
    """The event in a message on this cluster's topic, whichever cluster it claims to be from."""
    event = decode_event(data)
    if event.payload.topic != topic:
        raise BadInput(f"{event.payload.type} does not belong on the {topic} topic of {cluster}")
    return replace(event, cluster=cluster, payload=_of_cluster(event.payload, cluster))


class _Message(Model):
    data: str = ""


class _Push(Model):
    message: _Message
    subscription: str


def _of_cluster(payload: Payload, cluster: str) -> Payload:
    """Overwrite the cluster's name wherever the payload repeats it."""
    named = {"cluster": cluster}
    match payload:
        case HoldChanged(hold=hold) | HoldReport(hold=hold):
            return payload.model_copy(
                update={"hold": hold.model_copy(update={"spec": hold.spec.model_copy(update=named)})}
            )
        case Passed(case=case):
            return payload.model_copy(update={"case": case.model_copy(update=named)})
    return payload
