"""The stages that talk to people."""

import threading

from helmhold.adapters.bus import Publish
from helmhold.adapters.console import Console
from helmhold.adapters.store import Store
from helmhold.settings import Settings
from helmhold.stages.notify import Notifier


def notifier(settings: Settings) -> Notifier:
    return Notifier(Store(settings.store_location, create=True), Console())


def listen_for_answers(settings: Settings, publish: Publish, stop: threading.Event) -> None:
    """In embedded mode, take answers from Slack until `stop` is set. Returns at once."""
