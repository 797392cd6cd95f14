"""What follows, for any manager, when it leaves the manifests, moves within them, or loses its namespace."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from helmhold.managers.changes.outcomes import Outcome, described, doubts, loss, unknown, warned
from helmhold.managers.changes.sides import Comparison, Pair
from helmhold.model.base import annotations_of, labels_of
from helmhold.model.case import Rule
from helmhold.model.forecast import Verdict
from helmhold.model.keys import NAMESPACE, ObjectKey
from helmhold.model.placed import Placed
from helmhold.model.variables import unresolved

RENDER = "Check the output of `kustomize build` or `flux build` instead."

# Comparing every deleted object with every new one in a large file would take quadratic time.
_MAX_RIVALS = 20
_PRUNE = "kustomize.toolkit.fluxcd.io/prune"
_SPARING = {
    (_PRUNE, "disabled"),
    ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ("kustomize.toolkit.fluxcd.io/ssa", "ignore"),
    ("objectset.rio.cattle.io/prune", "false"),
}


def why_not_pruned(old: Placed, change: Comparison) -> str | None:
    """Why an object stays in the cluster when it leaves the manifests.

    If nothing is known to apply it, we assume that it is deleted.
    """
    for name, value in (labels_of(old.obj) | annotations_of(old.obj)).items():
        if (name, str(value).lower()) in _SPARING:
            return f"{old.key} has {name}: {value}"
    if not (applier := old.applier):
        return None
    if current := change.successor(applier):
        return f"{applier.key} does not prune" if current.spec.get("prune") is False else None
    policy = applier.spec.get("deletionPolicy") or "MirrorPrune"
    if policy == "Orphan" or (policy == "MirrorPrune" and applier.spec.get("prune") is False):
        return f"{applier.key} does not prune"
    return f"{applier.key} is suspended" if applier.spec.get("suspend") is True else why_not_pruned(applier, change)


def not_deleted(old: Placed, change: Comparison) -> Outcome | None:
    """The outcome for a manager that is missing after the change, if that need not mean that it is deleted."""
    if old.trail & change.gone_dark:
        return unknown(f"{old.key} came from a file that can no longer be read.", RENDER, old.at())
    if why := _why_not_built(old, change):
        message = f"{old.key} is no longer built, but {why}. Flux prunes nothing while a build fails."
        return unknown(message, "Correct the path, or remove what names it, and check again.", old.at())
    if why := why_not_pruned(old, change):
        message = f"{old.key} leaves the manifests and stays in the cluster, because {why}."
        fix = "Nothing is lost. Deleting it from the cluster later uninstalls the release."
        return warned(Verdict.NO_CHANGE, Rule.RELEASE_ORPHANED, message, fix, old.at())
    for new in _same_place_other_variables(old, change):
        if doubted := doubts(old.key.path, new.key.path, old, new):
            message = f"{old.key} becomes {new.key}. Whether that is the same object depends on {described(doubted)}."
            return unknown(message, RENDER, new.at("metadata", "name"))
    return None


def _place(placed: Placed) -> Hashable:
    return placed.key.group_kind, placed.path, placed.scope


def _place_if_unresolved(placed: Placed) -> Hashable:
    return _place(placed) if unresolved(placed.key.path) else None


def _same_place_other_variables(old: Placed, change: Comparison) -> list[Placed]:
    """The new objects in the same file, if their name or the old one's has something unresolved in it."""
    return change.added_with(_place if unresolved(old.key.path) else _place_if_unresolved, _place(old))[:_MAX_RIVALS]


def _why_not_built(old: Placed, change: Comparison) -> str | None:
    if broken := old.trail & change.broken:
        return f"{min(broken)} lists a path that is not here"
    for applier in _appliers(old):
        if (current := change.successor(applier)) and (current.key, current.path) in change.folderless:
            return f"{current.key} applies a folder that is not here"
    return None


def _appliers(placed: Placed) -> Iterator[Placed]:
    """The Kustomizations that apply the object, directly or through others, with the nearest first."""
    while placed.applier:
        yield (placed := placed.applier)


def moved(pair: Pair, change: Comparison) -> Outcome | None:
    """Check whether a manager that is on both sides is deleted in passing, which would uninstall its release."""
    old, new = pair.old, pair.new
    assert old and new
    if doubted := doubts(old.key.path, new.key.path, old, new):
        message = f"Whether {new.key.kind} {new.key.name} is still the same object depends on {described(doubted)}."
        return unknown(message, RENDER, new.at("metadata", "namespace"))
    if pair.crossed and not why_not_pruned(old, change):
        message = (
            f"{new.key} moves from {old.scope} to {new.scope or new.path}. It is uninstalled if that is not "
            "applied to the same cluster, or if the old place is pruned first."
        )
        return unknown(message, _label_first(new), new.at())
    if outcome := _handed_over(old, new, change) or _redirected(old, new):
        return outcome
    if old.applier and new.applier and change.successor(old.applier) is not new.applier:
        return None
    # Build steps and variables share these keys, and only the name of a build step has a space in it.
    steps = (step for step in (*old.hidden, *new.hidden) if " " in step)
    if step := next((step for step in steps if old.hidden.get(step) != new.hidden.get(step)), None):
        return unknown(f"{new.key} goes through {step}, which check cannot follow.", RENDER, new.at())
    return None


def _label_first(placed: Placed) -> str:
    return f"First merge the label {_PRUNE}: disabled on the {placed.key.kind}, then move it."


def _redirected(old: Placed, new: Placed) -> Outcome | None:
    """Detect that a Kustomization above the manager now reads from another source, or applies to another cluster."""
    for was, now in zip(_appliers(old), _appliers(new), strict=False):
        if (was.spec.get("kubeConfig") or None) != (now.spec.get("kubeConfig") or None):
            message = f"{now.key} gets another spec.kubeConfig, so {new.key} may be applied to another cluster."
            fix = "If it is another cluster, uninstall the old release yourself."
            return unknown(message, fix, now.at("spec", "kubeConfig"))
        if _source_of(was) != _source_of(now):
            message = f"{now.key} gets another spec.sourceRef, which may have another {new.key}, or none."
            fix = "Compare what the two sources hold, with --before and --after."
            return unknown(message, fix, now.at("spec", "sourceRef"))
        if was.key != now.key:
            break
    return None


def _source_of(applier: Placed) -> tuple[str | None, ...]:
    reference = applier.spec.get("sourceRef") or {}
    return reference.get("kind"), reference.get("name"), reference.get("namespace") or applier.key.namespace


def _handed_over(old: Placed, new: Placed, change: Comparison) -> Outcome | None:
    """Detect that a manager, or its Namespace, moves from a Kustomization that prunes it to another one."""
    was, now = old.applier, new.applier
    if not was or not now or change.successor(was) is now or was.key == now.key or why_not_pruned(old, change):
        return None
    at = now.at("metadata", "name")
    if change.successor(was) or doubts(was.key.path, now.key.path, was, now):
        message = (
            f"{new.key} moves from {was.key} to {now.key}. The release is uninstalled if the first one prunes first."
        )
        return unknown(message, _label_first(new), at)
    message = (
        f"{was.key} is replaced by {now.key}. Deleting it prunes {new.key}, which uninstalls the release, "
        "unless the new one happens to take it over first."
    )
    return loss(Verdict.REINSTALL, Rule.MANAGER_DELETED, message, f"First merge spec.prune: false on {was.key}.", at)


def namespace_deleted(old: Placed, names: Iterable[str], change: Comparison) -> Outcome | None:
    race = None
    for name in dict.fromkeys(names) if not change.cluster else ():
        key = ObjectKey.at(NAMESPACE, name)
        namespace = change.before.find(key, old)
        if not namespace:
            continue
        if kept := change.successor(namespace):
            if not race and (race := _handed_over(namespace, kept, change)):
                race = replace(race, paths=frozenset(namespace.trail | kept.trail))
            continue
        if why_not_pruned(namespace, change) or _why_not_built(namespace, change):
            continue
        # Another file may declare it too.
        if change.after.find(key, change.successor(old) or old) or namespace.trail & change.gone_dark:
            continue
        message = f"Namespace {name} is deleted, and takes the release of {old.key} with it."
        fix = f"Keep the Namespace, or first merge the label {_PRUNE}: disabled on it."
        outcome = loss(Verdict.UNINSTALL, Rule.NAMESPACE_DELETED, message, fix, namespace.at())
        return replace(outcome, paths=frozenset(namespace.trail))
    return race
