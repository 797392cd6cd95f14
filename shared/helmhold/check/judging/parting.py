"""The claims that stay, and that a workload or an operator no longer sees. The rules are the gate's."""

import re
from collections.abc import Iterable, Iterator

from helmhold.check.changes.outcomes import Concern, Impact, Loses, described, doubts, dropping, unknown
from helmhold.check.changes.removal import RENDER, why_not_pruned
from helmhold.check.changes.sides import Comparison, Pair, together
from helmhold.check.model.forecast import Outlook
from helmhold.check.model.placed import Placed
from helmhold.check.model.shapes import WORKLOADS
from helmhold.model.base import Json
from helmhold.model.case import Rule
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.intent import IntentAction
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.manifest import Manifest, ManifestObject
from helmhold.model.report import Severity
from helmhold.upgrades.change import Upgrade
from helmhold.upgrades.mounts import lost_mounts
from helmhold.upgrades.templates import lost_templates, resources_with_templates

KEEP_MOUNT = "Keep the claim, its template's name, its mount path and its subPath as they are, or copy the data first."
KEEP_ADDRESS = "Keep the Service's name and type, or first reserve the address and ask for it, as with loadBalancerIP."
_STATES_SIZE = re.compile(r"'(?:size|storage|storageSize)': '?[\d$]|olumeClaimTemplate")
# Policies, schemas, pipelines and schedulers speak of the storage of other objects, or of scratch space.
_DESCRIBING = re.compile(
    r"apiextensions\.crossplane\.io/|kyverno\.io/|gatekeeper\.sh/|kro\.run/ResourceGraph|tekton\.dev/|controlplane\.io/"
    r"|argoproj\.io/\w*Workflow|secrets-store\.csi\.|kueue\.|scheduling\.volcano\.sh/"
)


def as_manifest(bodies: Iterable[Json], namespace: str) -> Manifest:
    return Manifest.of_parsed(((body, ManifestObject.of(body, namespace)) for body in bodies), namespace)


def asks_for_claims(placed: Placed) -> bool:
    """Whether it is a custom resource for which an operator makes claims."""
    if placed.key.group_kind in DATABASE_KINDS:
        return True
    # One that states no size only refers to a claim, as a backup's schedule does.
    is_candidate = _STATES_SIZE.search(str(placed.spec)) and not only_describes(placed)
    return bool(is_candidate and resources_with_templates(as_manifest([placed.obj], "")))


def only_describes(placed: Placed) -> bool:
    return bool(_DESCRIBING.search(f"{placed.key.group}/{placed.key.kind}"))


def parted(pair: Pair, change: Comparison) -> Impact | None:
    """For an object in plain manifests."""
    old, new = pair.old, pair.new
    assert old
    if new and (new.obj, new.hidden) == (old.obj, old.hidden):
        return None
    at, claims = new.at("spec") if new else old.at(), mounted_claims(old)
    if new and claims and (doubted := doubts(claims, mounted_claims(new), old, new)):
        return unknown(f"Which claim {new.key} mounts depends on {described(doubted)}.", RENDER, at)
    if not (found := list(_lost(old, new, change))):
        return None
    concerns = tuple(Concern(Rule.DATA_DELETED, Severity.CRITICAL, how, KEEP_MOUNT, at, loses) for how, loses in found)
    return Impact(Outlook.NO_CHANGE, concerns[0].message, at, concerns)


def mounted_claims(placed: Placed) -> list[str]:
    return sorted(ManifestObject.of(placed.obj).mounts) if placed.key.group_kind in WORKLOADS else []


def _lost(old: Placed, new: Placed | None, change: Comparison) -> Iterator[tuple[str, Loses]]:
    if only_describes(old) or (not new and (old.key.group_kind not in WORKLOADS or why_not_pruned(old, change))):
        return
    added = (each for each in change.added_with(_workload_in, old.key.namespace) if together(each, old))
    heirs = [each.obj for each in (new, *added) if each]
    upgrade = Upgrade(as_manifest([old.obj], ""), as_manifest(heirs, ""))
    for mount in lost_mounts(upgrade):
        name = mount.source.name if mount.source.includes(mount.source.name) else f"{mount.source.name}-0"
        claim = change.before.find(key := ObjectKey.at(CLAIM, name, old.key.namespace), old)
        # A claim that is pruned reports its own loss.
        if not claim or change.successor(claim) or why_not_pruned(claim, change):
            yield f"A workload starts without its data on {key}: {mount.how}.", dropping([key])
    for each in lost_templates(upgrade) if asks_for_claims(old) else ():
        yield f"A claim is left behind with its data: {each.how}.", left_by(each.resource)


def left_by(resource: ObjectKey) -> Loses:
    """Only the operator knows the claim's name."""
    return Loses(IntentAction.DROP, (f"{CLAIM.kind}/{resource.name}",), is_guess=True)


def _workload_in(placed: Placed) -> str | None:
    return placed.key.namespace if placed.key.group_kind in WORKLOADS else None
