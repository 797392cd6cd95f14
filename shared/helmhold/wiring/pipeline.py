"""The stages that handle the gate's events in a long-running process."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable

from helmhold.model.events import Event
from helmhold.settings import Settings
from helmhold.wiring import parts


class Pipeline(ABC):
    """Nothing runs until `start`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.gate = parts.gate(settings, self.publish)

    @classmethod
    @abstractmethod
    def prepare(cls, settings: Settings, say: Callable[[str], None]) -> str:
        """Check the settings, starting no thread. Returns a sentence that says where the output goes."""

    @abstractmethod
    def start(self) -> None:
        """Start what every replica needs to serve the gate."""

    @abstractmethod
    def lead(self, stop: threading.Event) -> None:
        """Start what only one replica may run, until `stop` is set. Returns at once, and can be called again."""

    @abstractmethod
    def publish(self, event: Event) -> None:
        """Never blocks: the gate calls it."""
