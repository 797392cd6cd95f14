"""What Helm is given for one release."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from helmhold.charts.chart import Chart
from helmhold.charts.values import Values
from helmhold.model.base import Json


@dataclass(frozen=True)
class Rendering:
    name: str
    namespace: str
    values: Values
    # None if the chart is not at hand.
    chart: Chart | None = None
    # This is equal on both sides if they name the same chart.
    version: object = None
    # The patches of each post-renderer, as a kustomization.yaml lists them.
    post_renderers: Sequence[Json] = field(default=(), repr=False)
