"""The StatefulSets, databases and volumes among an Application's plain manifests, and what becomes of their data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from helmhold.check.pure.files import Files
from helmhold.check.pure.staging import LISTS
from helmhold.managers.changes.outcomes import Concern, Outcome, unknown
from helmhold.managers.changes.sides import Comparison
from helmhold.model.base import dig, dig_as
from helmhold.model.case import Rule
from helmhold.model.forecast import Verdict
from helmhold.model.keys import STATEFUL_SET, Kind
from helmhold.model.placed import Origin, Placed
from helmhold.model.report import Severity
from helmhold.model.tree import joined


@dataclass(frozen=True)
class Holder:
    """An object is matched by its name alone, because a namespace is often set somewhere else."""

    kind: Kind
    name: str
    # For a StatefulSet, one of its claim templates.
    template: str | None = None

    def __str__(self) -> str:
        subject = f"{self.kind.kind} {self.name}"
        return subject if self.template is None else f"The claim template {self.template} of {subject}"


@dataclass(frozen=True)
class Written:
    origin: Origin
    # An overlay may rename it, patch it or delete it.
    is_kustomized: bool


# What each applier has in the folders that were found.
Holders = dict[Placed, dict[Holder, Written]]


def holders_in(files: Files, member: str) -> Iterator[tuple[Holder, Written]]:
    """`member` is a file, or a folder with a kustomization.yaml."""
    pending, seen = [member], {member}
    while pending:
        if overlay := files.kustomization(path := pending.pop()):
            listed = {joined(path, name) for field in LISTS for name in overlay.document.body.get(field) or ()}
            pending += sorted(listed - seen)
            seen |= listed
            continue
        for origin in files.holders(path):
            body = origin.document.body
            holder, written = Holder(Kind.of(body), body["metadata"]["name"]), Written(origin, path != member)
            if holder.kind != STATEFUL_SET:
                yield holder, written
            for template in dig_as(list, body, "spec", "volumeClaimTemplates") or ():
                yield replace(holder, template=str(dig(template, "metadata", "name"))), written


def dropped(before: Holders, after: Holders, change: Comparison) -> Mapping[Placed, list[Outcome]]:
    """For each applier that stays, by its side before. One whose folder is gone fails to sync, and prunes nothing."""
    stayed = ((old, new) for old in before if (new := change.successor(old)) and new in after)
    gained = {
        each for new, has in after.items() for each in has.keys() - before.get(change.predecessor(new) or new, {})
    }
    return {
        old: [
            replace(outcome, paths=frozenset({written.origin.path}))
            for holder, written in before[old].items()
            if holder not in after[new] and (outcome := _lost(holder, written, old, new, holder in gained, change))
        ]
        for old, new in stayed
    }


def _lost(
    holder: Holder, written: Written, old: Placed, new: Placed, has_moved: bool, change: Comparison
) -> Outcome | None:
    applying, at = change.applying[old.key.group_kind], written.origin.at()
    if written.origin.path in change.gone_dark or applying.why_kept(written.origin.document.body, old.obj, new.obj):
        return None
    message = f"{holder} leaves the manifests of {new.key}."
    fix = "Put it back, or first merge the annotation argocd.argoproj.io/sync-options: Prune=false on it."
    if has_moved or written.is_kustomized:
        return unknown(f"{message} If that prunes it, its data is deleted or left with no workload.", fix, at)
    message += " Its claims are left with no workload." if holder.template else " It is pruned with its data."
    severity = Severity.CRITICAL
    if later := applying.why_later(new.obj):
        message, severity = f"{message} That waits for a sync that prunes, because {later}.", Severity.WARNING
    return Outcome(Verdict.NO_CHANGE, message, at, (Concern(Rule.SYNC_DROPS_DATA, severity, message, fix, at),))
