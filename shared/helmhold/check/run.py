"""`check`: reads the two sides of a change, and asks the rules what it does."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from helmhold.check.charts import ChartShelf, GivenCharts
from helmhold.check.pure.files import Files, Parsed, Unread
from helmhold.check.pure.forecast import forecast
from helmhold.check.pure.holders import dropped
from helmhold.check.pure.kinds import APPLYING, kinds_to_list
from helmhold.check.pure.layout import Layout
from helmhold.check.sources import Source
from helmhold.check.tools import Tools
from helmhold.managers.changes.sides import Cluster, Comparison, Pair, Side, paired
from helmhold.model.forecast import Forecast
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merged
from helmhold.model.placed import UNSET_NAMESPACE, Placed
from helmhold.model.variables import unresolved


@dataclass(frozen=True)
class Options:
    charts: GivenCharts = field(default_factory=GivenCharts)
    flux_version: tuple[int, int] | None = None
    tools: Tools = field(default_factory=Tools)


def check_files(before: Source, after: Source, options: Options, within: Collection[str] = ()) -> Forecast:
    """With `within`, everything is still read, but only the releases that those paths affect are reported."""
    parsed: Parsed = {}
    old, new = (
        Layout(Files(source.tree, source.starts, within, parsed), options.tools.kustomize) for source in (before, after)
    )
    old_objects, new_objects = old.objects(), new.objects(old.included, old.bootstrapped)
    shelf = ChartShelf(options.charts, new_objects)
    sides = (
        Side(old_objects, shelf.finder(before.tree, is_before=True), tree=before.tree),
        Side(new_objects, shelf.finder(after.tree), tree=after.tree),
    )
    dark = {each.path for each in new.files.unread.values() if each.hides_all}
    # A path that was already missing is not reported, because a submodule or a pipeline may supply it.
    broken = {path for path, _ in new.files.missing - old.files.missing}
    change = Comparison(*sides, paired(*sides), options.flux_version, dark, broken, new.folderless, APPLYING)
    lost = dropped(old.holders, new.holders, change)
    result = forecast(change, _changed(old, new), within, options.tools.renderer, lost)
    shelf.excuse((pair.old for pair in change.pairs if pair.old and not pair.new), change.before)
    shelf.require_used()
    return result


def check_live(cluster: Cluster, after: Source, options: Options) -> Forecast:
    layout = Layout(Files(after.tree, after.starts), options.tools.kustomize)
    objects = layout.objects()
    kinds = kinds_to_list({placed.key.group_kind for placed in objects})
    live = {ObjectKey.of(obj): Placed(obj) for kind in kinds for obj in cluster.all_of(kind)}
    objects = [_located(placed, live) for placed in objects]
    shelf = ChartShelf(options.charts, objects)
    before = Side(list(live.values()), shelf.finder(None, is_before=True), cluster)
    pairs = [_with_live(placed, live) for placed in objects]
    change = Comparison(
        before, Side(objects, shelf.finder(after.tree), cluster, after.tree), pairs, options.flux_version
    )
    # A release that is not in the manifests can still be changed by them, through its source or its values.
    bystanders = [Pair(placed, replace(placed)) for placed in live.values() if change.successor(placed) is placed]
    unread = layout.files.unread.values()
    result = forecast(replace(change, pairs=[*pairs, *bystanders]), unread, (), options.tools.renderer)
    shelf.require_used()
    return result


def _changed(old: Layout, new: Layout) -> Iterator[Unread]:
    """What we could not read, unless it is the same on the other side, in whichever file."""
    before, after = (list(layout.files.unread.values()) for layout in (old, new))
    had, has = ({each.content for each in side} for side in (before, after))
    changed = {(each.path, each.why): each for each in before if each.content not in has and not each.fails_build}
    changed |= {(each.path, each.why): each for each in after if each.content not in had}
    return iter(changed.values())


def _located(placed: Placed, live: dict[ObjectKey, Placed]) -> Placed:
    """An object with no namespace is matched to the live object of the same name, if there is exactly one."""
    if placed.key.namespace != UNSET_NAMESPACE:
        return placed
    found = _namesakes(placed, live)
    if len(found) != 1:
        return placed
    return replace(placed, obj=merged(placed.obj, {"metadata": {"namespace": found[0].key.namespace}}))


def _with_live(placed: Placed, live: dict[ObjectKey, Placed]) -> Pair:
    candidates = _namesakes(placed, live) if unresolved(placed.key.namespace) else []
    return Pair(live.get(placed.key) or next(iter(candidates), None), placed)


def _namesakes(placed: Placed, live: dict[ObjectKey, Placed]) -> list[Placed]:
    return [each for key, each in live.items() if (key.name, key.kind) == (placed.key.name, placed.key.kind)]
