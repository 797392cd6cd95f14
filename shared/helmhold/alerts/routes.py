"""Which Slack channel hears about what."""

from collections.abc import Sequence

from pydantic import ConfigDict, Field, field_validator

from helmhold.model.base import Model
from helmhold.model.patterns import first_dead, matches_any, why_no_namespace


class Route(Model):
    # Unknown keys are refused, because a route with a misspelt selector would match everything.
    model_config = ConfigDict(extra="forbid")

    clusters: tuple[str, ...] = ("*",)
    namespaces: tuple[str, ...] = ("*",)
    channel: str = Field(min_length=1)

    @field_validator("namespaces")
    @classmethod
    def _can_match(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        # An alert about a whole cluster has an empty namespace.
        if reason := first_dead([each or "*" for each in patterns], why_no_namespace):
            raise ValueError(reason)
        return patterns

    def matches(self, cluster: str, namespace: str) -> bool:
        return matches_any(cluster, self.clusters) and matches_any(namespace, self.namespaces)


def channel_for(routes: Sequence[Route], default: str, cluster: str, namespace: str) -> str:
    return next((route.channel for route in routes if route.matches(cluster, namespace)), default)
