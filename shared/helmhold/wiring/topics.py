"""Pub/Sub, from settings. The functions import this, so it loads nothing that they do not need."""

from typing import TYPE_CHECKING

from helmhold.model.errors import BadInput
from helmhold.model.topics import TopicNames
from helmhold.settings import Settings

if TYPE_CHECKING:
    from helmhold.adapters.pubsub import Publisher


def topic_names(settings: Settings) -> TopicNames:
    if not settings.pubsub_project:
        raise BadInput("set HELMHOLD_PUBSUB_PROJECT to the Google Cloud project that has the topics")
    return TopicNames(settings.pubsub_project, settings.topic_prefix)


def publisher(settings: Settings, timeout: float = 10) -> "Publisher":
    from helmhold.adapters.pubsub import Publisher

    return Publisher(topic_names(settings), timeout)
