"""What can be said of an upgrade from the text of its chart, without Helm."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from helmhold.charts.chart import Chart
from helmhold.charts.values import Table, overlaid
from helmhold.check.changes.outcomes import Impact, Loses, unchecked, unknown
from helmhold.check.changes.rendering import Rendering
from helmhold.check.changes.switches import by_convention, is_stateless_rewrite, new_major
from helmhold.check.kustomize.builds import ToolFailed
from helmhold.check.managers.kinds import CARRIERS
from helmhold.check.model.placed import Location, Placed
from helmhold.check.model.shapes import stands_for_data
from helmhold.check.model.versions import gist_of
from helmhold.model.intent import IntentAction
from helmhold.model.keys import CLAIM, Kind
from helmhold.model.outside import mentions_a_family
from helmhold.model.policy import Policy
from helmhold.model.text import listed

DATA_KINDS = Policy().all_data_kinds
# A chart that has none of these words makes nothing that could hold data. `tpl` can render objects from the values.
_DATA_WORDS = (
    *(kind.group if kind.is_custom else f"kind: {kind.kind}" for kind in DATA_KINDS),
    "Claim",
    "claimName",
    "LoadBalancer",
)
_CARRIER_WORDS = tuple(f"kind: {kind.kind}" for kind in CARRIERS)
_OPEN_ENDED = ("tpl ", "toYaml .", "kind: {{", 'kind: "')
# `helm template` gives these other answers than an upgrade in a cluster gets.
_ASKS_THE_CLUSTER = re.compile(r"\blookup\s+[\"$.(]|\.APIVersions\b|Release\.(?:IsInstall|IsUpgrade|Revision)")
_TYPE_FIELD = re.compile(r"^(apiVersion|kind): *[\"']?([\w./-]+)", re.MULTILINE)


class NotInstalled(ToolFailed):
    pass


def unrendered(error: ToolFailed, was: Rendering, now: Rendering, new: Placed, at: Location) -> Iterator[Impact]:
    """What can be said from the values and the chart's text."""
    assert was.chart and now.chart
    first, second = (overlaid(each.chart.values, given(each)) for each in (was, now) if each.chart)
    subcharts = [each.key for each in was.chart.dependencies or ()]
    yield from by_convention(first, second, new, now.name, lambda _: at, subcharts)
    versions = {each.key: each.version for each in now.chart.dependencies or ()}
    for each in was.chart.dependencies or ():
        yield from new_major((each.version, versions.get(each.key)), first.get(each.key), new, now.name, at)
    rewritten = [name for name in subcharts if name not in versions and is_stateless_rewrite(name, first, second)]
    message = f"Cannot tell whether the upgrade of {new.key} drops data: {error}."
    cure = "Install it, and check again." if isinstance(error, NotInstalled) else "Run `helm template` to see why."
    if not unvendored(now.chart):
        is_routine = _chart_gist(was) == _chart_gist(now)
        yield (unchecked if is_routine else unknown)(message, cure, at)
    elif gone := list((_parts_with_data(was.chart, rewritten) - _parts_with_data(now.chart)).elements()):
        loses = Loses(IntentAction.DROP, (f"{CLAIM.kind}/{now.name}",), is_guess=True)
        yield unknown(f"{message} It no longer has {listed(gone)}.", cure, at, loses)
    else:
        # Few repositories commit their dependencies, so this is no worse than an upgrade with no chart at hand.
        yield unchecked(message, cure, at)


def given(release: Rendering) -> Table:
    return release.values.table if release.values.readable is None else release.values.readable


def _chart_gist(release: Rendering) -> str:
    assert release.chart
    files = (part for file in sorted(release.chart.files.items()) for part in file)
    return gist_of(release.name, given(release), release.post_renderers, *files)


def _parts_with_data(chart: Chart, stateless: Collection[str] = ()) -> Counter[str]:
    """The subcharts, and the objects with data that its own templates spell out."""
    kinds = (kind for text in chart.templates.values() for kind in _kinds_in(text))
    objects = [f"a {kind.kind}" for kind in kinds if stands_for_data(kind) or kind in (*DATA_KINDS, *CARRIERS)]
    subcharts = (f"the subchart {each.key}" for each in chart.dependencies or () if each.key not in stateless)
    return Counter([*subcharts, *objects])


def _kinds_in(template: str) -> Iterator[Kind]:
    return (Kind.of(dict(_TYPE_FIELD.findall(piece))) for piece in template.split("\n---"))


def may_have_data(release: Rendering) -> bool:
    def has_words(chart: Chart) -> bool:
        texts = chart.templates.values()
        found = any(word in text for text in texts for word in (*_DATA_WORDS, *_CARRIER_WORDS, *_OPEN_ENDED))
        found = found or any(map(mentions_a_family, texts))
        return bool(found or unvendored(chart)) or any(map(has_words, chart.subcharts))

    return bool(release.chart and has_words(release.chart))


def asks_the_cluster(chart: Chart | None) -> bool:
    """Whether a template that may make data can render otherwise in the cluster."""
    texts = (text for text in (templates_of(chart) if chart else ()) if any(word in text for word in _DATA_WORDS))
    return any(map(_ASKS_THE_CLUSTER.search, texts))


def looks_up(chart: Chart) -> bool:
    """Such a chart may keep a key in the cluster that `helm template` draws anew."""
    return any(map(_ASKS_THE_CLUSTER.search, templates_of(chart)))


def templates_of(chart: Chart) -> list[str]:
    return [*chart.templates.values(), *(text for each in chart.subcharts for text in templates_of(each))]


def unvendored(chart: Chart) -> list[str]:
    vendored = {each.name for each in chart.subcharts}
    return [each.name for each in chart.dependencies or () if each.name not in vendored]
