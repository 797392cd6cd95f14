"""What a change does to the releases of a Sveltos profile or ClusterSummary.

A profile is judged as the summary that Sveltos makes of it for each cluster.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from helmhold.check.changes import removal
from helmhold.check.changes.inputs import differing, input_outcomes
from helmhold.check.changes.outcomes import (
    Impact,
    Judged,
    changed_at,
    described,
    doubts,
    gravest,
    installs,
    loss,
    unchanged,
    unknown,
    warned,
)
from helmhold.check.changes.rules import ChangeRules
from helmhold.check.changes.sides import Comparison, Pair
from helmhold.check.changes.switches import by_convention, new_major, values_in
from helmhold.check.model.forecast import Outlook
from helmhold.check.model.placed import Location, Placed
from helmhold.check.model.shapes import REFERENCE, strings
from helmhold.check.model.variables import unresolved
from helmhold.managers.base import Installed
from helmhold.managers.sveltos import SUMMARY, Sveltos, entry_ref
from helmhold.model.base import Json, dig, labels_of
from helmhold.model.case import Rule
from helmhold.model.keys import Kind, ObjectKey, ReleaseRef
from helmhold.model.selectors import requirements, selects
from helmhold.model.text import listed

SVELTOS = Sveltos()
PROFILES = (Kind(SUMMARY.group, "ClusterProfile"), Kind(SUMMARY.group, "Profile"))
CLUSTERS = (Kind("lib.projectsveltos.io", "SveltosCluster"), Kind("cluster.x-k8s.io", "Cluster"))

_LEAVE = "To keep the releases, first merge stopMatchingBehavior: LeavePolicies."
_CHART_FIELDS = ("repositoryURL", "chartName", "chartVersion", "values", "valuesFrom")
_SELECTION = (("spec", "clusterSelector"), ("spec", "clusterRefs"), ("spec", "setRefs"))


def judge(pair: Pair, change: Comparison) -> Iterator[Judged]:
    old, new = pair.old, pair.new
    refs = _installed(old, change) if old else []
    if old and refs:
        whole = gravest((removal.moved(pair, change), _deselected(old, new, change), unchanged(new))) if new else None
        for ref in refs:
            outcome = gravest((_edited(ref, old, new, change), whole)) if new else _deleted(ref, old, change)
            yield Judged(new or old, ref.storage_namespace, ref.name, outcome)
    for ref in _entries(new) if new else ():
        if new and ref not in refs and not (old and ref in _entries(old)):
            outcome = Impact(Outlook.INSTALL, f"{new.key} lists it.", _entry_at(new, ref)) if old else installs(new)
            yield Judged(new, ref.storage_namespace, ref.name, outcome)


def _installed(old: Placed, change: Comparison) -> list[ReleaseRef]:
    if change.cluster and old.key.group_kind == SUMMARY:
        return [release.ref for release in change.cluster.installed(old.obj)]
    return list(_entries(old))


def _deleted(ref: ReleaseRef, old: Placed, change: Comparison) -> Impact:
    if outcome := removal.not_deleted(old, change):
        return outcome
    if not SVELTOS.uninstalls_when_deleted(_summary(old), {}):
        message = f"{old.key} is deleted, and Sveltos leaves its releases running with no manager."
        return warned(Outlook.NO_CHANGE, Rule.RELEASE_ORPHANED, message, "Adopt or uninstall them.", old.at())
    message = f"{old.key} is deleted, so Sveltos uninstalls release {ref} from its clusters."
    return _taken_over(ref, old, change) or loss(Outlook.UNINSTALL, Rule.MANAGER_DELETED, message, _LEAVE, old.at())


def _edited(ref: ReleaseRef, old: Placed, new: Placed, change: Comparison) -> Impact | None:
    before, after = _entries(old), _entries(new)
    if _profile_spec(new).get("syncMode") == "DryRun":
        if ref in after or ref not in before:
            return None
        message = f"{new.key} no longer lists release {ref}. Sveltos uninstalls it once syncMode leaves DryRun."
        return warned(Outlook.NO_CHANGE, Rule.CHART_REMOVED, message, "Put the entry back.", _entry_at(new, ref))
    if ref in after:
        return _new_entry(ref, old, new, change)
    for entry in (entry for entry in after if entry not in before or ref not in before):
        shares_a_part = entry.name == ref.name or entry.storage_namespace == ref.storage_namespace
        if (doubted := doubts(str(ref), str(entry), old, new)) and (shares_a_part or unresolved(entry.name)):
            message = f"Whether {new.key} still lists release {ref} depends on {described(doubted)}."
            return unknown(message, "Use syncMode: DryRun to see what Sveltos would do.", _entry_at(new, entry))
    # The gate assumes that a templated name can be any release. We have already ruled out that it is this one, so such
    # names are left out.
    named = (each for each in after if not unresolved(str(each)))
    charts = [{"releaseName": each.name, "releaseNamespace": each.storage_namespace} for each in named]
    summary = _summary(new) | {"spec": {"clusterProfileSpec": {"helmCharts": charts}}}
    for risk in SVELTOS.risks(summary, [Installed(ref)], {}):
        renamed = next((entry for entry in after if entry not in before), ref)
        is_asked_for = any(entry_ref(entry) == ref for entry in _profile_spec(new).get("helmCharts") or ())
        message = f"{new.key} sets helmChartAction: Uninstall for {ref}." if is_asked_for else risk.message
        at = _entry_at(new, ref if is_asked_for else renamed)
        return _taken_over(ref, old, change) or loss(Outlook.UNINSTALL, risk.rule, message, risk.fix, at)
    return None


def _new_entry(ref: ReleaseRef, old: Placed, new: Placed, change: Comparison) -> Impact | None:
    before, after = _entries(old).get(ref, {}), _entries(new)[ref]
    if doubted := doubts(str(ref), str(ref), old, new):
        return unknown(f"The name of {ref} depends on {described(doubted)}.", removal.RENDER, _entry_at(new, ref))
    if fields := differing(before, after, _CHART_FIELDS):
        at, (was, now) = _entry_at(new, ref, fields[0]), (values_in(each.get("values")) for each in (before, after))
        upgrade = Impact(Outlook.UPGRADE, f"Its entry in {new.key} changes {fields[0]}.", at)
        major = new_major((each.get("chartVersion") for each in (before, after)), was, new, ref.name, at)
        return gravest((upgrade, *major, *by_convention(was, now, new, ref.name, lambda _: at)))
    keys = (
        ObjectKey.at(
            Kind("", each.get("kind") or ""), each.get("name") or "", each.get("namespace") or new.key.namespace
        )
        for each in after.get("valuesFrom") or ()
    )
    return gravest((*input_outcomes(((key, None) for key in keys), old, new, change), unchanged(new)))


def _taken_over(ref: ReleaseRef, old: Placed, change: Comparison) -> Impact | None:
    """Sveltos skips the uninstall if another summary has registered the release by then."""
    for other in change.after.of_kinds(*PROFILES):
        selects_the_same = all(dig(other.obj, *path) == dig(old.obj, *path) for path in _SELECTION)
        if other.key != old.key and other.scope == old.scope and selects_the_same and ref in _entries(other):
            message = f"Release {ref} passes from {old.key} to {other.key}. It is uninstalled if the first acts first."
            fix = "Merge the new entry first, and wait until its summaries list the release as a conflict."
            return unknown(message, fix, _entry_at(other, ref))
    return None


def _deselected(old: Placed, new: Placed, change: Comparison) -> Impact | None:
    """Clusters stop matching through an edit of the profile, or of their own labels."""
    if old.key.group_kind == SUMMARY:
        return None
    at, paths = changed_at(old, new, *_SELECTION), set[str]()
    dropped = [_key(each).path for each in _refs(old) if each not in _refs(new)]
    for cluster in change.before.of_kinds(*CLUSTERS):
        now = change.successor(cluster)
        if now and _matches(new, now) and cluster.key.path in dropped:
            dropped.remove(cluster.key.path)
        elif now and _matches(old, cluster) and not _matches(new, now) and cluster.key.path not in dropped:
            dropped.append(cluster.key.path)
            paths |= now.trail
            at = now.at("metadata", "labels") if _matches(new, cluster) else at
    selectors = [placed.spec.get("clusterSelector") for placed in (old, new)]
    doubted = doubts(_spelled(selectors[0]), _spelled(selectors[1]), old, new)
    # In a live cluster we have seen every cluster that there is.
    may_drop = bool(doubted) or (not change.cluster and _narrows(*selectors))
    may_drop = may_drop or not set(old.spec.get("setRefs") or ()) <= set(new.spec.get("setRefs") or ())
    if not dropped and not may_drop:
        return None
    which = f"no longer matches {listed(dropped)}" if dropped else "may stop matching some clusters"
    uninstalls = [SVELTOS.uninstalls_when_deleted(_summary(placed), {}) for placed in (old, new)]
    if not any(uninstalls):
        message = f"{new.key} {which}. Its releases stay there, with no manager."
        return warned(Outlook.NO_CHANGE, Rule.RELEASE_ORPHANED, message, "Adopt or uninstall them.", at)
    message = f"{new.key} {which}, and Sveltos uninstalls its releases there."
    if dropped and all(uninstalls) and not doubted:
        return replace(loss(Outlook.UNINSTALL, Rule.MANAGER_DELETED, message, _LEAVE, at), paths=frozenset(paths))
    return replace(unknown(message, f"{_LEAVE} With --live, check sees the clusters.", at), paths=frozenset(paths))


def _spelled(selector: Json | str | None) -> str:
    return " ".join(sorted(f"{each.key}={sorted(each.values or ())}" for each in requirements(selector)))


def _narrows(before: Json | str | None, after: Json | str | None) -> bool:
    had, has = requirements(before), requirements(after)
    # An empty selector matches no cluster.
    return bool(had) and not (has and all(any(each.implies(need) for each in had) for need in has))


def _matches(profile: Placed, cluster: Placed) -> bool:
    if profile.key.namespace and profile.key.namespace != cluster.key.namespace:
        return False
    selector = profile.spec.get("clusterSelector")
    is_named = any(_key(each).path == cluster.key.path for each in _refs(profile))
    return is_named or (bool(requirements(selector)) and selects(selector, labels_of(cluster.obj)))


def _refs(profile: Placed) -> list[tuple[str, str]]:
    named = profile.spec.get("clusterRefs") or ()
    return [(each.get("name") or "", each.get("namespace") or profile.key.namespace) for each in named]


def _key(cluster: tuple[str, str]) -> ObjectKey:
    return ObjectKey.at(CLUSTERS[0], *cluster)


def _summary(placed: Placed) -> Json:
    identity = {field: placed.obj[field] for field in ("apiVersion", "kind", "metadata")}
    return identity | {"spec": {"clusterProfileSpec": _profile_spec(placed)}}


def _profile_spec(placed: Placed) -> Json:
    return (placed.spec.get("clusterProfileSpec") or {}) if placed.key.group_kind == SUMMARY else placed.spec


def _entries(placed: Placed) -> dict[ReleaseRef, Json]:
    charts = _profile_spec(placed).get("helmCharts") or ()
    return {entry_ref(entry): entry for entry in charts if entry.get("helmChartAction") != "Uninstall"}


def _entry_at(placed: Placed, ref: ReleaseRef, *field: str) -> Location:
    path = ("spec", *(("clusterProfileSpec",) if placed.key.group_kind == SUMMARY else ()), "helmCharts")
    index = next((i for i, entry in enumerate(dig(placed.obj, *path) or ()) if entry_ref(entry) == ref), None)
    return placed.at(*path) if index is None else placed.at(*path, index, *field)


def _kinds_to_list(in_manifests: Collection[Kind]) -> list[Kind]:
    reaches = {kind.group for kind in in_manifests} & {kind.group for kind in (SUMMARY, *CLUSTERS)}
    return [*([SUMMARY] if SUMMARY in in_manifests else []), *((*PROFILES, *CLUSTERS) if reaches else ())]


_PROFILE = {
    "helmCharts": [strings("releaseName", "releaseNamespace") | {"options": dict, "valuesFrom": [REFERENCE]}],
    "clusterSelector": (
        {"matchLabels": dict, "matchExpressions": [strings("key", "operator") | {"values": list}]},
        str,
    ),
    "clusterRefs": [REFERENCE],
    "setRefs": [str],
}

RULES = ChangeRules(
    judges=dict.fromkeys((SUMMARY, *PROFILES), judge),
    release_kinds=(SUMMARY, *PROFILES),
    specs={
        SUMMARY: strings("clusterName", "clusterNamespace") | {"clusterProfileSpec": _PROFILE},
        **dict.fromkeys(PROFILES, _PROFILE),
        **{kind: {} for kind in CLUSTERS},
    },
    kinds_to_list=_kinds_to_list,
    cluster_scoped=PROFILES[:1],
)
