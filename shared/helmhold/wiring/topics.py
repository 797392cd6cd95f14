"""Pub/Sub, from settings. The functions import this, so it loads nothing that they do not need."""

from helmhold.adapters.bus.publisher import Publisher
from helmhold.adapters.bus.topics import TopicNames
from helmhold.model.errors import BadInput
from helmhold.settings import Settings


def topic_names(settings: Settings) -> TopicNames:
    if not settings.pubsub_project:
        raise BadInput("set HELMHOLD_PUBSUB_PROJECT to the Google Cloud project that has the topics")
    return TopicNames(settings.pubsub_project, settings.topic_prefix)


def publisher(settings: Settings) -> Publisher:
    return Publisher(topic_names(settings), timeout=10)
