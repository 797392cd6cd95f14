"""What a manager tells `check`: which kinds to read, and how to judge a change to them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from helmhold.check.changes.applying import Applying
from helmhold.check.changes.outcomes import Judged
from helmhold.check.changes.rendering import Rendering
from helmhold.check.changes.sides import Comparison, Pair, Side
from helmhold.check.model.placed import Placed
from helmhold.check.model.tree import Tree
from helmhold.model.base import Json
from helmhold.model.keys import Kind

Judge = Callable[[Pair, Comparison], Iterator[Judged]]


@dataclass(frozen=True)
class Expansion:
    """The managers that a controller makes from one object."""

    objects: Sequence[Json] = ()
    # If there may be others, this is all that they depend on.
    unknown_inputs: object = None
    # None of those others goes while each of these is still there.
    marks: Collection[str] = ()


class ChartUse(Protocol):
    """How a manager's objects name their charts, so that a chart given with --chart finds its release."""

    def release_names(self, release: Placed) -> Collection[str]:
        """The names that a user may call the release by."""

    def path(self, release: Placed) -> str | None:
        """Where the chart is inside its source."""

    def likely_name(self, release: Placed, side: Side) -> str: ...

    def rendering(self, release: Placed, side: Side, change: Comparison) -> Rendering | None:
        """What Helm is given. None for an object that has no chart."""


@dataclass(frozen=True)
class ChangeRules:
    judges: Mapping[Kind, Judge]
    # The kinds that declare releases.
    release_kinds: tuple[Kind, ...]
    # Every kind that its judges read, with the types of the fields in its spec.
    specs: Mapping[Kind, Json]
    # Given the kinds in the manifests, the kinds to list in a live cluster. Listing others would need more permissions.
    kinds_to_list: Callable[[Collection[Kind]], Sequence[Kind]]
    cluster_scoped: tuple[Kind, ...] = ()
    charts: Mapping[Kind, ChartUse] = field(default_factory=dict)
    applying: Mapping[Kind, Applying] = field(default_factory=dict)
    expanders: Mapping[Kind, Callable[[Json, Tree], Expansion]] = field(default_factory=dict)
