"""What a change does to the release of a k3s HelmChart."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import replace

from helmhold.charts.set_syntax import assign, assignments
from helmhold.charts.values import Table
from helmhold.check.changes import removal
from helmhold.check.changes.inputs import differing, find_input, input_outcomes
from helmhold.check.changes.outcomes import (
    Concern,
    Impact,
    Judged,
    changed_at,
    described,
    doubts,
    gravest,
    installs,
    loss,
    unchanged,
    unchecked,
    unknown,
    warned,
)
from helmhold.check.changes.rules import ChangeRules
from helmhold.check.changes.sides import Comparison, Pair, Side
from helmhold.check.changes.switches import by_convention, new_major, values_in
from helmhold.check.model.forecast import Outlook
from helmhold.check.model.placed import Placed
from helmhold.check.model.shapes import REFERENCE, strings
from helmhold.check.model.variables import variable_names
from helmhold.managers.k3s import CONFIG, K3S_CHART, K3s, failure_policy
from helmhold.model.base import dig_as
from helmhold.model.case import Rule
from helmhold.model.keys import SECRET, ObjectKey, Related
from helmhold.model.record import Status
from helmhold.model.report import Severity

K3S = K3s()

# The Job upgrades a release that has one of these statuses. With any other, the policy `reinstall` uninstalls it first.
_UPGRADABLE = (Status.DEPLOYED, Status.PENDING_UPGRADE, Status.SUPERSEDED)
# The CRD fills in these defaults.
_DEFAULTS = {"failurePolicy": "reinstall", "driver": "secret"}


def judge(pair: Pair, change: Comparison) -> Iterator[Judged]:
    old, new = pair.old, pair.new
    subject = new or old
    assert subject
    ref = K3S.installed((old or subject).obj)[0].ref
    if not old:
        outcome = installs(subject)
    else:
        outcome = _edited(pair, change) if new else _deleted(old, change)
        if outcome.verdict not in (Outlook.UNINSTALL, Outlook.REINSTALL):
            outcome = gravest((removal.namespace_deleted(old, [ref.storage_namespace], change), outcome))
    yield Judged(subject, ref.storage_namespace, ref.name, outcome)
    if old and new and K3S.orphans(old.obj, new.obj) and outcome.verdict != Outlook.UNKNOWN:
        second = Impact(Outlook.INSTALL, f"{new.key} has a new target.", new.at("spec", "targetNamespace"))
        yield Judged(new, K3S.installed(new.obj)[0].ref.storage_namespace, ref.name, second)


def judge_config(pair: Pair, change: Comparison) -> Iterator[Judged]:
    """Judge a HelmChartConfig by itself, because the HelmCharts that k3s ships are in no repository."""
    subject = pair.new or pair.old
    assert subject
    key = ObjectKey.at(K3S.kind, subject.key.name, subject.key.namespace)
    if not any(side.find(key, subject) for side in (change.before, change.after)):
        was, now = _values(None, pair.old, change.before), _values(None, pair.new, change.after)
        hints = by_convention(was, now, subject, key.name, lambda _: subject.at("spec"))
        yield Judged(
            subject, key.namespace, key.name, gravest((_new_spec(pair.old, pair.new), *hints, unchanged(subject)))
        )


def _deleted(old: Placed, change: Comparison) -> Impact:
    if outcome := removal.not_deleted(old, change):
        return outcome
    if not K3S.uninstalls_when_deleted(old.obj, {}):
        message = f"{old.key} is deleted while unmanaged. Its release stays, until the annotation is removed."
        return warned(Outlook.NO_CHANGE, Rule.RELEASE_ORPHANED, message, "Use `helmhold hand-over`.", old.at())
    message = f"{old.key} is deleted, so its Job uninstalls the release."
    if like := change.added_like(old):
        message += f" It looks like a rename to {like.key}, which installs from nothing."
    fix = "Put it back or, to keep the release running without it, use `helmhold hand-over`."
    return loss(Outlook.UNINSTALL, Rule.MANAGER_DELETED, message, fix, old.at())


def _edited(pair: Pair, change: Comparison) -> Impact:
    old, new = pair.old, pair.new
    assert old and new
    target_at = new.at("spec", "targetNamespace")
    (was,), (now,) = K3S.installed(old.obj), K3S.installed(new.obj)
    if doubted := doubts(was.namespace, now.namespace, old, new):
        return unknown(f"Which namespace {new.key} targets depends on {described(doubted)}.", removal.RENDER, target_at)
    for orphan in K3S.orphans(old.obj, new.obj):
        fix = "Revert the change, or merge it and answer its Hold with `helmhold migrate`."
        left = warned(Outlook.NO_CHANGE, Rule.RELEASE_ORPHANED, orphan.message, fix, target_at)
        return gravest((removal.moved(pair, change), left))
    configs = _config(old, change.before), _config(new, change.after)
    values = _values(old, configs[0], change.before), _values(new, configs[1], change.after)
    outcome = gravest(
        (
            removal.moved(pair, change),
            _new_spec(old, new),
            _new_spec(*configs),
            *by_convention(*values, new, now.ref.name, lambda _: new.at("spec")),
            *new_major((each.spec.get("version") for each in (old, new)), values[0], new, now.ref.name, new.at("spec")),
            *input_outcomes(_value_secrets(new, configs[1]), old, new, change),
            unchanged(new),
        )
    )
    outcome = replace(outcome, paths=outcome.paths.union(*(config.trail for config in configs if config)))
    return _with_failure_policy(outcome, old, new, configs, change)


def _with_failure_policy(
    outcome: Impact, old: Placed, new: Placed, configs: tuple[Placed | None, Placed | None], change: Comparison
) -> Impact:
    related = _related(new, configs[1])
    weakness = next((each for each in K3S.weaknesses(new.obj, related) if each.rule == Rule.UNINSTALL_ON_FAILURE), None)
    if not weakness or outcome.verdict not in (Outlook.UPGRADE, Outlook.UNKNOWN):
        return outcome
    recorded = change.cluster.recorded(K3S.installed(old.obj)[0].ref) if change.cluster else None
    if recorded and recorded[1] not in _UPGRADABLE:
        message = f"The release is {recorded[1]}, and this runs its Job again. {weakness.message}"
        return loss(Outlook.REINSTALL, weakness.rule, message, weakness.fix, outcome.at)
    # `reinstall` is the default, so we report it only when it is new, or when the upgrade is to another chart and
    # therefore likely to fail.
    was_safe = failure_policy(old.obj, _related(old, configs[0]))[0] != "reinstall"
    if (
        was_safe
        or len({(placed.spec.get("chart") or "").rpartition("/")[2].split("-")[0] for placed in (old, new)}) > 1
    ):
        at = (configs[1] or new).at("spec", "failurePolicy") if was_safe else outcome.at
        return outcome.also(Concern(weakness.rule, Severity.WARNING, weakness.message, weakness.fix, at))
    return replace(outcome, reason=f"{outcome.reason} If the upgrade fails, failurePolicy: reinstall uninstalls.")


def _new_spec(old: Placed | None, new: Placed | None) -> Impact | None:
    before, after = (_DEFAULTS | placed.spec if placed else {} for placed in (old, new))
    fields = [field for field in differing(before, after, after | before) if field != "targetNamespace"]
    if old and new:
        if fields:
            return Impact(Outlook.UPGRADE, f"The spec of {new.key} changes.", changed_at(old, new, ("spec", fields[0])))
        if any(old.hidden.get(name) != new.hidden.get(name) for name in variable_names(after)):
            return unchecked(f"A secret variable in {new.key} may change.", removal.RENDER, new.at("spec"))
        return None
    if not (subject := new or old):
        return None
    return Impact(Outlook.UPGRADE, f"{subject.key} is {'added' if new else 'removed'}.", subject.at())


def _values(chart: Placed | None, config: Placed | None, side: Side) -> Table:
    table = copy.deepcopy(values_in(*(text for placed in (chart, config) if placed for text in _texts(placed, side))))
    for name, value in (dig_as(dict, chart and chart.spec, "set") or {}).items():
        with contextlib.suppress(ValueError):
            for path, typed in assignments(
                f"{name}={str(value).lower() if isinstance(value, bool) else value}", typed=True
            ):
                assign(table, path, typed)
    return table


def _texts(placed: Placed, side: Side) -> Iterator[object]:
    yield from map(placed.spec.get, ("valuesContent", "values"))
    for entry in placed.spec.get("valuesSecrets") or ():
        found = find_input(ObjectKey.at(SECRET, entry.get("name") or "", placed.key.namespace), placed, side)
        if found.is_readable:
            yield from (found.content(str(key))[0] for key in dig_as(list, entry, "keys") or ())


def _config(chart: Placed, side: Side) -> Placed | None:
    return side.find(K3S.related(chart.obj)[0], chart)


def _related(chart: Placed, config: Placed | None) -> Related:
    return {K3S.related(chart.obj)[0]: config.obj | {"spec": _DEFAULTS | config.spec}} if config else {}


def _value_secrets(chart: Placed, config: Placed | None) -> list[tuple[ObjectKey, None]]:
    entries = (entry for placed in (chart, config) if placed for entry in placed.spec.get("valuesSecrets") or ())
    return [(ObjectKey.at(SECRET, entry.get("name") or "", chart.key.namespace), None) for entry in entries]


RULES = ChangeRules(
    judges={K3S_CHART: judge, CONFIG: judge_config},
    release_kinds=(K3S_CHART,),
    specs=dict.fromkeys((K3S_CHART, CONFIG), strings("targetNamespace", "chart") | {"valuesSecrets": [REFERENCE]}),
    kinds_to_list=lambda kinds: [K3S_CHART] if any(kind.group == K3S_CHART.group for kind in kinds) else [],
)
