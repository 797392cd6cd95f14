"""What helmhold knows of a tool that drives Helm with no object beside the release, so that nothing can be paused.

Its agent is known only by what it writes into the release's records.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from helmhold.model.case import Deployment


class Deployer(ABC):
    @abstractmethod
    def deployment(self, annotations: Mapping[str, str]) -> Deployment | None:
        """From the annotations of the chart in a record. None if this tool did not write that record."""

    @abstractmethod
    def identity(self, annotations: Mapping[str, str]) -> tuple[str, ...]:
        """The same for two releases only if the agent keeps just one of them."""

    @abstractmethod
    def is_acting(self, annotations: Mapping[str, str], user: str, record_writer: str) -> bool:
        """Whether a write to the record comes from its agent."""

    @abstractmethod
    def explain_uninstall(self, annotations: Mapping[str, str], successor: str | None) -> tuple[str, str]:
        """The message and the fix. `successor` is another release of the same deployment."""

    @abstractmethod
    def disowned(self, annotations: Mapping[str, str]) -> dict[str, str]:
        """The annotations with which the agent no longer counts the release as its own."""

    @abstractmethod
    def hand_over_note(self, annotations: Mapping[str, str]) -> str: ...
