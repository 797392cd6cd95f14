"""What a change does to the release of a Flux HelmRelease."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from helmhold.check.changes import removal
from helmhold.check.changes.outcomes import (
    MOVE,
    Concern,
    Impact,
    Judged,
    changed_at,
    gravest,
    installs,
    loss,
    unchanged,
    unchecked,
    unknown,
    warned,
)
from helmhold.check.changes.rendering import Rendering
from helmhold.check.changes.rules import ChangeRules
from helmhold.check.changes.sides import Comparison, Pair, Side
from helmhold.check.changes.switches import by_convention
from helmhold.check.managers.flux.sources import ChartOrigin, chart_changed_at, chart_origin
from helmhold.check.managers.flux.targets import FLUX, TARGET_FIELDS, as_installed, can_migrate, retargeted
from helmhold.check.managers.flux.values import rendering_of, subchart_outcomes, values_outcomes
from helmhold.check.model.forecast import Outlook
from helmhold.check.model.placed import Location, Placed
from helmhold.check.model.shapes import REFERENCE, strings
from helmhold.managers.base import Installed
from helmhold.managers.flux import HELM_RELEASE, SOURCE_GROUP
from helmhold.managers.flux.target import spec_target
from helmhold.model.base import annotations_of, dig, dig_as, digest
from helmhold.model.case import Rule
from helmhold.model.keys import Kind, ReleaseRef
from helmhold.model.names import REPLACES
from helmhold.model.report import Severity

_HAND_OVER = "To keep the release running, first merge spec.suspend: true, or use `helmhold hand-over`."


def judge(pair: Pair, change: Comparison) -> Iterator[Judged]:
    old, new = pair.old, pair.new
    subject = new or old
    assert subject
    target = spec_target((old or subject).obj)
    namespace, name = target.namespace, target.name
    if any(placed and _is_partial(placed) for placed in (old, new)):
        outcome = _partial(old, new, change)
    elif not (installed := _installed(old, subject, change)):
        extras = subchart_outcomes(None, subject, None, chart_origin(subject, change.after), change) if new else ()
        outcome = installs(subject).also(*(concern for extra in extras for concern in extra.concerns))
    else:
        namespace, name = installed.namespace or namespace, installed.ref.name
        was = old or subject
        homes = (was.key.namespace, *(() if installed.remote else (namespace, installed.ref.storage_namespace)))
        outcome = _edited(Pair(was, new), installed, change) if new else _deleted(was, change)
        if outcome.verdict not in (Outlook.UNINSTALL, Outlook.REINSTALL):
            outcome = gravest((removal.namespace_deleted(was, homes, change), outcome))
    yield Judged(subject, namespace, name, outcome)


def _installed(old: Placed | None, subject: Placed, change: Comparison) -> Installed | None:
    if not change.cluster:
        return FLUX.installed(as_installed(old.obj))[0] if old else None
    if old and (found := change.cluster.installed(old.obj)):
        return found[0]
    # Flux adopts the records that it finds under its name, and then compares its spec with them.
    recorded = (change.cluster.recorded(ref) for ref in FLUX.claims(subject.obj))
    return next((each[0] for each in recorded if each), None)


def _edited(pair: Pair, installed: Installed, change: Comparison) -> Impact:
    old, new = pair.old, pair.new
    assert old and new
    was, now = chart_origin(old, change.before), chart_origin(new, change.after)
    if old.spec.get("kubeConfig") != new.spec.get("kubeConfig"):
        message = (
            f"{new.key} changes spec.kubeConfig. If that is another cluster, Flux installs there and leaves "
            "the old release running with no manager."
        )
        at = changed_at(old, new, ("spec", "kubeConfig"))
        elsewhere = warned(Outlook.UNKNOWN, Rule.RELEASE_ORPHANED, message, "Uninstall the old one yourself.", at)
    else:
        elsewhere = None
    outcome = gravest(
        (
            retargeted(old, new, installed, was, now, change),
            removal.moved(pair, change) if FLUX.uninstalls_when_deleted(old.obj, {}) else None,
            elsewhere,
            _new_chart(was, now),
            *values_outcomes(old, new, was, now, change),
            _new_rendering(old, new),
            Impact(Outlook.UPGRADE, f"{new.key} adopts a release that is there.", new.at()) if old is new else None,
            unchanged(new),
        )
    )
    outcome = replace(outcome, paths=outcome.paths | was.paths | now.paths, has_chart=bool(now.seen))
    if outcome.verdict == Outlook.UPGRADE and FLUX.pause.is_set(new.obj):
        outcome = replace(outcome, reason=f"{outcome.reason} It is suspended, so that waits until it is resumed.")
    return outcome.also(*_fragile(old, new, outcome.verdict))


def _new_chart(was: ChartOrigin, now: ChartOrigin) -> Impact | None:
    if was.address != now.address:
        reason = "The chart comes from another place."
    elif was.revision != now.revision:
        reason = "The chart's version changes."
    elif was.seen and now.seen and not was.seen.is_same(now.seen):
        reason = "The chart changes."
    elif was.seen and was.seen.path and not now.seen:
        message = f"The chart at {was.seen.path} is gone, and {now.objects[0].key} still names it."
        return unchecked(message, "Point it at the chart's new place.", chart_changed_at(was, now))
    else:
        return None
    return Impact(Outlook.UPGRADE, reason, chart_changed_at(was, now))


def _new_rendering(old: Placed, new: Placed) -> Impact | None:
    for field in ("postRenderers", "commonMetadata"):
        if (old.spec.get(field) or None) != (new.spec.get(field) or None):
            return Impact(Outlook.UPGRADE, f"spec.{field} changes.", changed_at(old, new, ("spec", field)))
    return None


def _fragile(old: Placed, new: Placed, verdict: Outlook) -> Iterator[Concern]:
    """Report that the coming upgrade uninstalls if it fails, or that the change makes later upgrades do so."""
    path = ("upgrade", "remediation", "strategy")
    if dig(new.spec, *path) != "uninstall" or verdict in (Outlook.REINSTALL, Outlook.UNINSTALL):
        return
    known = list(FLUX.weaknesses(old.obj, {})) if verdict == Outlook.NO_CHANGE else []
    for weakness in FLUX.weaknesses(new.obj | {"spec": {"upgrade": new.spec["upgrade"]}}, {}):
        if weakness not in known:
            yield Concern(weakness.rule, Severity.WARNING, weakness.message, weakness.fix, new.at("spec", *path))


def _deleted(old: Placed, change: Comparison) -> Impact:
    if outcome := removal.not_deleted(old, change):
        return outcome
    heir = change.added_like(old, _release_of)
    if not FLUX.uninstalls_when_deleted(old.obj, {}):
        if heir and spec_target(heir.obj) == spec_target(old.obj):
            return Impact(Outlook.NO_CHANGE, f"{old.key} is suspended, and {heir.key} adopts its release.", heir.at())
        message = f"{old.key} is deleted while suspended, so Flux leaves its release running with no manager."
        fix = "To remove the release too, resume it first."
        return warned(Outlook.NO_CHANGE, Rule.RELEASE_ORPHANED, message, fix, old.at())
    if heir:
        message = (
            f"{old.key} is renamed to {heir.key}. Deleting the old one uninstalls the release that they share, "
            "and the new one installs it afresh."
        )
        fix = "First merge spec.suspend: true on the old one, then rename it."
        return loss(Outlook.REINSTALL, Rule.MANAGER_DELETED, message, fix, _renamed_at(old, heir), None)
    message = f"{old.key} is deleted, so Flux uninstalls its release."
    if like := change.added_like(old, _replaced) or change.added_like(old) or change.added_like(old, _chart_and_values):
        message += f" It looks like a rename to {like.key}, which installs another release from nothing."
        target = spec_target(old.obj)
        fix = (
            f"First merge spec.suspend: true on the old one. Then give the new one releaseName: {target.name}, "
            f"targetNamespace: {target.namespace} and storageNamespace: {target.storage_namespace}."
        )
        if not (
            chart_origin(old, change.before).hint == chart_origin(like, change.after).hint
            and can_migrate(old, like, change)
        ):
            return loss(Outlook.UNINSTALL, Rule.MANAGER_DELETED, message, fix, _renamed_at(old, like))
        is_elsewhere = (like.key.namespace, spec_target(like.obj).namespace) != (old.key.namespace, target.namespace)
        if is_elsewhere and REPLACES not in annotations_of(like.obj):
            message += f" An Intent moves data to another namespace unasked only if the new one has {REPLACES}."
        fix += f" Or annotate the new one {REPLACES}: {old.key.path}, and let `helmhold migrate` move the data."
        return loss(Outlook.UNINSTALL, Rule.MANAGER_DELETED, message, fix, _renamed_at(old, like), MOVE)
    return loss(Outlook.UNINSTALL, Rule.MANAGER_DELETED, message, _HAND_OVER, old.at())


def _release_of(placed: Placed) -> ReleaseRef | None:
    return spec_target(placed.obj).ref if placed.key.group_kind == HELM_RELEASE else None


def _replaced(placed: Placed) -> str | None:
    """The HelmRelease that this one says it replaces, or else itself."""
    if placed.key.group_kind != HELM_RELEASE:
        return None
    named = str(annotations_of(placed.obj).get(REPLACES) or placed.key.name)
    return named if "/" in named else f"{placed.key.namespace}/{named}"


def _chart_and_values(placed: Placed) -> str | None:
    """Two releases with no values have too little in common to be one."""
    parts = [placed.spec.get(field) for field in ("chart", "chartRef", "values")]
    return digest(parts if parts[-1] else placed.key.path) if placed.key.group_kind == HELM_RELEASE else None


def _renamed_at(old: Placed, new: Placed) -> Location:
    return changed_at(old, new, ("metadata", "name"), ("metadata", "namespace"))


def _is_partial(placed: Placed) -> bool:
    return not (dig(placed.spec, "chart", "spec", "sourceRef") or placed.spec.get("chartRef"))


def _partial(old: Placed | None, new: Placed | None, change: Comparison) -> Impact:
    """A HelmRelease with no chart source is a patch, for a base that we were not shown."""
    subject = new or old
    assert subject
    before, after = (old.spec if old else {}), (new.spec if new else {})
    if before == after:
        return unchanged(subject)
    paths = (*((field,) for field in TARGET_FIELDS), ("chart", "spec", "chart"), ("chart", "spec", "sourceRef"))
    differing = [path for path in (*paths, ("chartRef",)) if dig(before, *path) != dig(after, *path)]
    if old and new and not differing:
        at, name = changed_at(old, new, ("spec",)), spec_target(new.obj).name
        hints = by_convention(before.get("values"), after.get("values"), new, name, lambda _: at)
        return gravest((Impact(Outlook.UPGRADE, f"A patch of {new.key} changes.", at), *hints))
    if old and new and not change.cluster and all(dig(before, *path) and dig(after, *path) for path in differing):
        was, now = chart_origin(old, change.before), chart_origin(new, change.after)
        outcome = retargeted(old, new, FLUX.installed(as_installed(old.obj))[0], was, now, change)
        if outcome and outcome.verdict == Outlook.REINSTALL:
            return outcome
    message = f"{subject.key} names no chart source, so it is a patch, and what it is applied to is not here."
    at = subject.at("spec", *differing[0]) if differing else subject.at()
    return (unknown if differing or not new else unchecked)(message, removal.RENDER, at)


class _ChartUse:
    def release_names(self, release: Placed) -> Collection[str]:
        target = spec_target(release.obj)
        return release.key.name, release.key.path, target.name, f"{target.namespace}/{target.name}"

    def path(self, release: Placed) -> str | None:
        return dig_as(str, release.spec, "chart", "spec", "chart")

    def likely_name(self, release: Placed, side: Side) -> str:
        return chart_origin(release, side).hint

    def rendering(self, release: Placed, side: Side, change: Comparison) -> Rendering | None:
        return None if _is_partial(release) else rendering_of(release, side, change)


def _kinds_to_list(in_manifests: Collection[Kind]) -> list[Kind]:
    """A ConfigMap, a Secret or a source can change a HelmRelease that is not in the manifests."""
    reaches = any(kind.group == "" or kind.group.endswith(".fluxcd.io") for kind in in_manifests)
    return [HELM_RELEASE] if reaches else []


_CHART = strings("chart") | {"sourceRef": REFERENCE, "valuesFiles": [str]}
_ACTION = {"remediation": {"retries": (int, str)}, "strategy": dict}
_SPEC = strings(*TARGET_FIELDS) | {
    "chart": {"spec": _CHART},
    "chartRef": REFERENCE,
    "values": (dict, str),
    "valuesFrom": [strings("kind", "name", "valuesKey", "targetPath")],
    "kubeConfig": {"secretRef": REFERENCE, "configMapRef": REFERENCE},
    "install": _ACTION,
    "upgrade": _ACTION,
}
_SOURCES = ("HelmRepository", "OCIRepository", "GitRepository", "Bucket")

RULES = ChangeRules(
    judges={HELM_RELEASE: judge},
    release_kinds=(HELM_RELEASE,),
    specs={
        HELM_RELEASE: _SPEC,
        Kind(SOURCE_GROUP, "HelmChart"): _CHART,
        **{Kind(SOURCE_GROUP, kind): strings("url") for kind in _SOURCES},
    },
    kinds_to_list=_kinds_to_list,
    charts={HELM_RELEASE: _ChartUse()},
)
