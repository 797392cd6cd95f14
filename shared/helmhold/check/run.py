"""`check`: reads the two sides of a change, and asks the rules what it does."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from helmhold.check.changes.sides import Cluster, Comparison, Pair, Side, paired
from helmhold.check.inputs.charts import ChartShelf, GivenCharts
from helmhold.check.inputs.sources import Source
from helmhold.check.inputs.tools import Tools
from helmhold.check.judging.releases import forecast
from helmhold.check.managers.argocd.app_of_apps import AppsInCharts
from helmhold.check.managers.kinds import APPLYING, JUDGES, MANAGER_KINDS, kinds_to_list
from helmhold.check.manifests.files import Files, Parsed
from helmhold.check.model.forecast import Forecast
from helmhold.check.model.placed import UNSET_NAMESPACE, Placed
from helmhold.check.model.variables import unresolved
from helmhold.check.repository.counterparts import left_out, plain_counterparts
from helmhold.check.repository.layout import Layout
from helmhold.check.repository.unseen import changed_manifests, changed_unread
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.patches import merged


@dataclass(frozen=True)
class Options:
    charts: GivenCharts = field(default_factory=GivenCharts)
    flux_version: tuple[int, int] | None = None
    tools: Tools = field(default_factory=Tools)
    # The kinds that the policy counts as data.
    added_kinds: Collection[Kind] = ()
    # This only decides whether an Intent has expired. The gate goes by the API server's clock.
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


def check_files(before: Source, after: Source, options: Options, within: Collection[str] = ()) -> Forecast:
    """With `within`, everything is still read, but only the releases that those paths affect are reported."""
    parsed: Parsed = {}
    old, new = (_layout(source, options, within, parsed) for source in (before, after))
    old_objects, new_objects = old.objects(), new.objects(old.included, old.bootstrapped)
    shelf = ChartShelf(options.charts, new_objects)
    sides = (
        Side(old_objects, shelf.finder(before.tree, is_before=True), tree=before.tree),
        Side(new_objects, shelf.finder(after.tree), tree=after.tree),
    )
    dark = {each.path for each in new.files.unread.values() if each.hides_all}
    # A path that was already missing is not reported, because a submodule or a pipeline may supply it.
    broken = {path for path, _ in new.files.missing - old.files.missing}
    change = Comparison(
        *sides, paired(*sides), options.flux_version, dark, broken, new.folderless, APPLYING, options.added_kinds
    )
    has_releases = any(side.of_kinds(*MANAGER_KINDS, *JUDGES) for side in sides)
    touched = None if has_releases else changed_manifests(old.files, new.files)
    unread = changed_unread(old.files, new.files)
    result = forecast(change, unread, within, options.tools.renderer, options.now, touched)
    shelf.excuse((pair.old for pair in change.pairs if pair.old and not pair.new), change.before)
    shelf.require_used()
    return result


def check_live(cluster: Cluster, after: Source, options: Options) -> Forecast:
    layout = _layout(after, options)
    objects = layout.objects()
    kinds = kinds_to_list({placed.key.group_kind for placed in objects})
    live = {ObjectKey.of(obj): Placed(obj) for kind in kinds for obj in cluster.all_of(kind)}
    live |= plain_counterparts(objects, cluster)
    objects = [_located(placed, live) for placed in objects]
    unread = layout.files.unread.values()
    left = list(left_out(objects, unread, cluster, layout.folders_of))
    live |= {placed.key: placed for placed in left}
    declared = {placed.key for placed in objects}
    pruned = [placed for placed in left if placed.key not in declared]
    shelf = ChartShelf(options.charts, objects)
    before = Side(list(live.values()), shelf.finder(None, is_before=True), cluster)
    pairs = [*(_with_live(placed, live) for placed in objects), *(Pair(placed, None) for placed in pruned)]
    manifests = Side(objects, shelf.finder(after.tree), cluster, after.tree)
    change = Comparison(
        before, manifests, pairs, options.flux_version, applying=APPLYING, added_kinds=options.added_kinds
    )
    # A release that is not in the manifests can still be changed by them, through its source or its values.
    bystanders = [Pair(placed, replace(placed)) for placed in live.values() if change.successor(placed) is placed]
    result = forecast(replace(change, pairs=[*pairs, *bystanders]), unread, (), options.tools.renderer, options.now)
    shelf.require_used()
    return result


def _layout(source: Source, options: Options, within: Collection[str] = (), parsed: Parsed | None = None) -> Layout:
    in_tree = Side([], ChartShelf(GivenCharts(), ()).finder(source.tree), tree=source.tree)
    nested = AppsInCharts(in_tree, options.tools.renderer.objects)
    return Layout(Files(source.tree, source.starts, within, parsed, nested), options.tools.kustomize)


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
