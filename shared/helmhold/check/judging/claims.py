"""Claims that the manifests declare beside a release, and that a change deletes."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from helmhold.charts.values import REST, Unknown
from helmhold.check.pure.builds import ToolFailed
from helmhold.check.pure.kinds import CHART_USES, MANAGER_KINDS
from helmhold.check.pure.rendered import Renderer
from helmhold.managers.changes import removal
from helmhold.managers.changes.outcomes import Concern, Outcome, unknown, warned
from helmhold.managers.changes.rendering import Rendering
from helmhold.managers.changes.sides import Comparison, Pair
from helmhold.model.base import annotations_of, labels_of
from helmhold.model.case import Rule
from helmhold.model.forecast import Verdict
from helmhold.model.keys import CLAIM, NAMESPACE, ObjectKey
from helmhold.model.names import PROTECT
from helmhold.model.placed import UNSET_NAMESPACE, Placed
from helmhold.model.report import Severity
from helmhold.model.variables import unresolved
from helmhold.releases.pure.ties import ClaimTies

_CLAIM_KEY = re.compile(r"claim|pvc", re.IGNORECASE)
_STORAGE_KEY = re.compile(r"claim|pvc|existingVolume", re.IGNORECASE)
# k3s and Sveltos take values as text.
_CLAIM_IN_TEXT = re.compile(r"""(?:claim|pvc)\w{0,20}["']?[ \t]*[:=][ \t]*["']?([\w.-]+)""", re.IGNORECASE)
_RELEASE_NAME = re.compile(r"\{\{-?\s*\$?\.Release\.Name\s*-?\}\}")
_IMMUTABLE = ("storageClassName", "accessModes", "volumeMode", "volumeName", "selector", "dataSource", "dataSourceRef")
_FORCE = "kustomize.toolkit.fluxcd.io/force"


class LostClaims:
    def __init__(self, change: Comparison, renderer: Renderer) -> None:
        self._change, self._renderer = change, renderer
        self._by_namespace: dict[str, dict[Placed, Outcome]] = defaultdict(dict)
        self._by_applier: dict[Placed | None, list[Placed]] = defaultdict(list)
        self._reported: set[Placed] = set()
        for pair in change.pairs:
            if not pair.old or pair.old.key.group_kind != CLAIM:
                continue
            if outcome := _lost(pair, change) or _lost_with_namespace(pair.old, change):
                paths = pair.old.trail | (pair.new.trail if pair.new else set()) | outcome.paths
                self._by_namespace[pair.old.key.namespace][pair.old] = replace(outcome, paths=frozenset(paths))
                self._by_applier[pair.old.applier].append(pair.old)

    def of_release(self, manager: Placed, namespace: str, name: str) -> Iterator[Outcome]:
        """For each lost claim that the release mounts, or that its manager applies itself."""
        if manager.key.group_kind not in MANAGER_KINDS:
            return
        for claim in self._by_applier.get(manager, ()):
            self._reported.add(claim)
            yield self._by_namespace[claim.key.namespace][claim]
        near = self._by_namespace.get(namespace, {}) | self._by_namespace.get(UNSET_NAMESPACE, {})
        if not (near := {claim: outcome for claim, outcome in near.items() if _together(claim, manager)}):
            return
        use = CHART_USES.get(manager.key.group_kind)
        rendering = use.rendering(manager, self._change.before, self._change) if use else None
        ties = self._ties(rendering)
        settings = [manager.spec, rendering.values.table if rendering else None]
        named, hinted = list(_claims_named(settings, name)), set() if ties else set(_storage_words(settings))
        for claim, outcome in near.items():
            key = ObjectKey.at(CLAIM, claim.key.name, namespace if not unresolved(namespace) else "unknown")
            if (ties and ties.workloads(key)) or claim.key.name in named:
                self._reported.add(claim)
                yield _worded(outcome, f" The release of {manager.key} mounts it.")
            elif claim.key.name in hinted or _may_mount(claim, manager, name, named, is_rendered=ties is not None):
                message = f"{outcome.reason} Cannot tell whether the release of {manager.key} mounts it."
                yield replace(unknown(message, "Check which Pods use the claim.", outcome.at), paths=outcome.paths)

    def protected(self) -> Iterator[tuple[Placed, Outcome]]:
        """The lost claims of no release that are protected all the same. Ask after the releases."""
        for claim, outcome in (each for claims in self._by_namespace.values() for each in claims.items()):
            namespace = self._change.before.find(ObjectKey.at(NAMESPACE, claim.key.namespace), claim)
            labels = (labels_of(placed.obj).get(PROTECT) for placed in (claim, namespace) if placed)
            if claim not in self._reported and "always" in labels:
                yield claim, outcome

    def _ties(self, rendering: Rendering | None) -> ClaimTies | None:
        with contextlib.suppress(ToolFailed):
            return ClaimTies(self._renderer.render(rendering).manifest) if rendering and rendering.chart else None
        return None


def _lost(pair: Pair, change: Comparison) -> Outcome | None:
    old, new = pair.old, pair.new
    assert old
    if not new:
        fix = f"Put it back, or {removal.sparing(old)}."
        if not (outcome := removal.not_deleted(old, change)):
            return _deleted(f"{old.key} leaves the manifests, so it is pruned with its data.", fix, old)
        if outcome.verdict == Verdict.UNKNOWN:
            return outcome
        if later := _why_pruned_later(old, change):
            message = f"{old.key} leaves the manifests. It goes with its data at a sync that prunes, because {later}."
            return warned(Verdict.NO_CHANGE, Rule.DATA_DELETED, message, fix, old.at())
        return None
    if field := _recreated_for(old, new):
        message = f"spec.{field} of {new.key} cannot be changed, so Flux, which is told to force it, deletes the claim."
        return _deleted(
            message, "Revert the change, and copy the data to a claim with another name.", new, "spec", field
        )
    if not (outcome := removal.moved(pair, change)):
        return None
    if outcome.verdict == Verdict.UNKNOWN:
        return outcome
    return replace(_deleted(outcome.reason, outcome.concerns[0].fix, new.applier or new), at=outcome.at)


def _lost_with_namespace(claim: Placed, change: Comparison) -> Outcome | None:
    gone = removal.namespace_deleted(claim, [claim.key.namespace], change)
    if not gone or gone.verdict != Verdict.UNINSTALL:
        return None
    message = f"Namespace {claim.key.namespace} is deleted, and takes {claim.key} and its data with it."
    return replace(_deleted(message, gone.concerns[0].fix, claim), paths=gone.paths)


def _why_pruned_later(old: Placed, change: Comparison) -> str | None:
    if not (old.applier and (applying := change.applying.get(old.applier.key.group_kind))):
        return None
    current = change.successor(old.applier)
    is_due = current and not applying.why_kept(old.obj, old.applier.obj, current.obj)
    return applying.why_later(current.obj) if current and is_due else None


def _deleted(message: str, fix: str, placed: Placed, *path: str) -> Outcome:
    at = placed.at(*path)
    return Outcome(Verdict.NO_CHANGE, message, at, (Concern(Rule.DATA_DELETED, Severity.CRITICAL, message, fix, at),))


def _worded(outcome: Outcome, more: str) -> Outcome:
    concerns = tuple(replace(each, message=each.message + more) for each in outcome.concerns)
    return replace(outcome, reason=outcome.reason + more, concerns=concerns)


def _recreated_for(old: Placed, new: Placed) -> str | None:
    is_marked = str((labels_of(new.obj) | annotations_of(new.obj)).get(_FORCE)).lower() == "enabled"
    if not (is_marked or (new.applier and new.applier.spec.get("force") is True)):
        return None
    # A field that one side leaves out may have a default that equals the other side's value.
    changed = (name for name in _IMMUTABLE if None is not old.spec.get(name) != new.spec.get(name) is not None)
    return next(changed, None)


def _together(claim: Placed, manager: Placed) -> bool:
    return (
        claim.scope == manager.scope or not (claim.scope and manager.scope) or not (claim.applier and manager.applier)
    )


def _may_mount(claim: Placed, manager: Placed, release: str, named: list[str | None], is_rendered: bool) -> bool:
    """Whether something that we cannot read may name a claim that is applied along with the release."""
    if claim.applier is not manager.applier:
        return False
    is_from_template = claim.key.name.rpartition("-")[2].isdecimal() and f"-{release}-" in claim.key.name
    return None in named or (is_from_template and not is_rendered)


def _storage_words(value: Any, is_about_storage: bool = False) -> Iterator[str]:
    """The strings that a chart may take for a claim's name, as in `pvc: {existing: media}`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _storage_words(item, is_about_storage or bool(_STORAGE_KEY.search(str(key))))
    elif isinstance(value, list):
        for item in value:
            yield from _storage_words(item, is_about_storage)
    elif is_about_storage and isinstance(value, str):
        yield value


def _claims_named(value: Any, release: str, key: object = "") -> Iterator[str | None]:
    """The strings under keys such as `existingClaim`. None stands for one that cannot be read."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _claims_named(item, release, key if inner == "name" else inner)
    elif isinstance(value, list):
        for item in value:
            yield from _claims_named(item, release, key)
    elif key is REST:
        yield None
    elif _CLAIM_KEY.search(str(key)) and isinstance(value, str | Unknown):
        name = _RELEASE_NAME.sub(lambda _: release, value) if isinstance(value, str) else None
        yield name
        yield from [None] if name and unresolved(name) else ()
    elif isinstance(value, str):
        yield from _CLAIM_IN_TEXT.findall(value)
