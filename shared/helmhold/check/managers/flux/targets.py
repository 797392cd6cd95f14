"""Whether a HelmRelease still points at the release that it installed. The comparison itself is the gate's."""

import re
from dataclasses import replace

from helmhold.check.changes.outcomes import (
    MOVE,
    REMOVAL,
    Impact,
    Loses,
    changed_at,
    described,
    doubts,
    loss,
    unchecked,
    unknown,
    warned,
)
from helmhold.check.changes.removal import RENDER
from helmhold.check.changes.sides import Comparison
from helmhold.check.managers.flux.sources import ChartOrigin, chart_changed_at
from helmhold.check.model.forecast import Outlook
from helmhold.check.model.placed import Location, Placed
from helmhold.check.model.variables import unresolved
from helmhold.managers.base import Installed, Risk
from helmhold.managers.flux import Flux
from helmhold.managers.flux.target import spec_target
from helmhold.model.base import Json, dig
from helmhold.model.case import Rule
from helmhold.model.keys import ReleaseRef
from helmhold.model.patches import apply_merge_patch

FLUX = Flux()
TARGET_FIELDS = ("releaseName", "targetNamespace", "storageNamespace")
GIVE_CHART = "Pass the chart with --chart and, if it is another one, the old chart with --before-chart."

_MIGRATE = (
    "If the change is wanted and helmhold guards the cluster, merge it and answer its Hold with `helmhold migrate`, "
    "which keeps the data."
)
_EXISTING_CLAIM = re.compile(r"'existingClaim': '[^']")
_FIELDS = {
    Rule.STORAGE_NAMESPACE_CHANGED: ("storageNamespace",),
    Rule.RELEASE_NAMESPACE_CHANGED: ("targetNamespace",),
    Rule.RELEASE_NAME_CHANGED: ("releaseName", "targetNamespace"),
}


def as_installed(obj: Json) -> Json:
    """The HelmRelease with the status that Flux gives it on installing its spec."""
    target = spec_target(obj)
    history = [{"name": target.name, "namespace": target.namespace}]
    return obj | {"status": {"storageNamespace": target.storage_namespace, "history": history}}


def retargeted(
    old: Placed, new: Placed, installed: Installed, was: ChartOrigin, now: ChartOrigin, change: Comparison
) -> Impact | None:
    charts, chart_doubt = _chart_names(installed, was, now)
    said = [(p.key.path, dict(p.hidden), *map(p.spec.get, TARGET_FIELDS)) for p in (old, new)]
    # Most releases return here. Without a cluster to ask, we assume that the earlier spec is what is installed.
    if not (change.cluster or chart_doubt) and said[0] == said[1] and charts[0] == charts[1]:
        return None
    wanted = spec_target(new.obj)
    in_place = dig(new.spec, "upgrade", "chartNameChangeStrategy") == "InPlaceUpdate"
    if in_place and not change.flux_is_before(2, 9):
        charts, chart_doubt = (None, None), False
    names = (installed.ref.name if change.cluster else _full_name(old), _full_name(new))
    doubted = {
        "storage namespace": doubts(installed.ref.storage_namespace, wanted.storage_namespace, old, new),
        "namespace": doubts(installed.namespace or wanted.namespace, wanted.namespace, old, new),
        "name": doubts(*names, old, new),
        "chart name": [] if in_place and not charts[1] else doubts(*_chart_texts(charts, was, now), old, new),
    }
    # The gate's comparison skips empty fields, so we fill in only those that we are sure of.
    certain = Installed(
        ReleaseRef(
            storage_namespace="" if doubted["storage namespace"] else installed.ref.storage_namespace,
            name="" if doubted["name"] else installed.ref.name,
        ),
        None if doubted["namespace"] else installed.namespace,
        None if doubted["chart name"] else charts[0],
    )
    obj = _with_chart(new.obj, charts[1]) | {"status": old.obj.get("status") or as_installed(old.obj)["status"]}
    for risk in FLUX.risks(obj, [certain], {}):
        fields = [("spec", name) for name in _FIELDS.get(risk.rule, ())]
        at = changed_at(old, new, *fields) if fields else chart_changed_at(was, now)
        if can_migrate(old, new, change):
            return _reinstall(replace(risk, fix=f"{risk.fix} {_MIGRATE}"), new, at, MOVE, change)
        return _reinstall(risk, new, at, REMOVAL, change)
    for (what, found), field in zip(doubted.items(), (*_FIELDS.values(), ("chart",)), strict=True):
        if found:
            message = f"Whether {new.key} changes the release's {what}, and reinstalls, depends on {described(found)}."
            return unknown(message, RENDER, new.at("spec", field[0]))
    if chart_doubt:
        first, second = charts_guessed = installed.chart or was.name or was.hint, now.name or now.hint
        guess = f"probably changes from {first} to {second}" if first != second else "probably stays the same"
        message = f"{new.key} may get another chart, and Flux reinstalls if the name in Chart.yaml differs. " + (
            f"Going by the address, the name {guess}." if all(charts_guessed) else "The address does not tell."
        )
        return (unchecked if first and first == second else unknown)(message, GIVE_CHART, chart_changed_at(was, now))
    return None


def can_migrate(old: Placed, new: Placed, change: Comparison) -> bool:
    """False where the manifests alone show that `migrate` would decline."""
    if (
        change.flux_is_before(2, 2)
        or FLUX.pause.is_set(new.obj)
        or any(each.spec.get("kubeConfig") for each in (old, new))
    ):
        return False
    # A claim that the release only mounts does not follow it to another namespace.
    is_moving = spec_target(old.obj).namespace != spec_target(new.obj).namespace
    return not (is_moving and _EXISTING_CLAIM.search(str(old.spec.get("values"))))


def _chart_names(
    installed: Installed, was: ChartOrigin, now: ChartOrigin
) -> tuple[tuple[str | None, str | None], bool]:
    """The names before and after where both are known, and whether not knowing them matters."""
    # If the chart's address is unchanged, a name that we only deduced must not contradict one that we read.
    before = installed.chart or (was.name if was.seen or was.address != now.address else None)
    if was.address == now.address and not now.seen:
        # An OCI path need not end in the chart's name, so one that Flux already follows proves nothing.
        # Only source-controller, having read a new Chart.yaml, knows better.
        sources = (dig(placed.obj, "status", "observedChartName") for placed in now.objects[1:])
        in_index = now.hint_is_name and not now.address.startswith("oci://")
        observed = now.hint if in_index else None if now.hint_is_name else next(filter(None, sources), None)
        return (before, observed) if before and observed else (None, None), False
    if before and now.name:
        return (before, now.name), False
    return (None, None), was.address != now.address or (now.name != was.hint and bool(was.hint))


def _chart_texts(charts: tuple[str | None, str | None], was: ChartOrigin, now: ChartOrigin) -> tuple[str, str]:
    if charts[0] and charts[1]:
        return charts[0], charts[1]
    return (was.hint, now.hint) if was.address == now.address else ("", "")


def _full_name(placed: Placed) -> str:
    """The release's name without Flux's shortening, whose hash would hide an unresolved variable."""
    parts = (placed.spec.get("targetNamespace"), placed.key.name)
    name = placed.spec.get("releaseName") or "-".join(filter(None, parts))
    return name if unresolved(name) else spec_target(placed.obj).name


def _with_chart(obj: Json, name: str | None) -> Json:
    """Name the chart as a Helm repository would, because the gate treats such a name as certain."""
    chart = {"spec": {"chart": name, "sourceRef": {"kind": "HelmRepository"}}} if name else None
    return apply_merge_patch(obj, {"spec": {"chart": chart, "chartRef": None, "upgrade": None}})


def _reinstall(risk: Risk, new: Placed, at: Location, loses: Loses, change: Comparison) -> Impact:
    if change.flux_is_before(2, 2):
        message = (
            f"{risk.message} Flux before 2.2 does not: it leaves the old release running or, if the name and "
            "storage are the same, upgrades it and uninstalls once Flux itself is upgraded."
        )
        return warned(Outlook.UPGRADE, risk.rule, message, risk.fix, at)
    later = " It is suspended, so that happens when it is resumed." if FLUX.pause.is_set(new.obj) else ""
    return loss(Outlook.REINSTALL, risk.rule, risk.message + later, risk.fix, at, loses)
