"""Which Slack channel hears about what."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from pydantic import ConfigDict, Field

from helmhold.model.base import Model


class Route(Model):
    # Unknown keys are refused, because a route with a misspelt selector would match everything.
    model_config = ConfigDict(extra="forbid")

    clusters: tuple[str, ...] = ("*",)
    namespaces: tuple[str, ...] = ("*",)
    channel: str = Field(min_length=1)

    def matches(self, cluster: str, namespace: str) -> bool:
        selectors = ((cluster, self.clusters), (namespace, self.namespaces))
        return all(any(fnmatchcase(name, pattern) for pattern in patterns) for name, patterns in selectors)


def channel_for(routes: Sequence[Route], default: str, cluster: str, namespace: str) -> str:
    return next((route.channel for route in routes if route.matches(cluster, namespace)), default)
