"""The StatefulSets, databases and volumes among an Application's plain manifests, and what becomes of their data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from helmhold.check.pure.files import Files
from helmhold.check.pure.kustomize import Builder
from helmhold.check.pure.staging import LISTS
from helmhold.managers.changes.applying import AppliedFolder
from helmhold.managers.changes.outcomes import Concern, Outcome, unknown
from helmhold.managers.changes.sides import Comparison
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.case import Rule
from helmhold.model.forecast import Verdict
from helmhold.model.keys import STATEFUL_SET, VOLUME, Kind
from helmhold.model.placed import Origin, Placed
from helmhold.model.report import Severity
from helmhold.model.tree import joined

_DELETES = re.compile(r"""^["']?\$patch["']?: *["']?delete""", re.MULTILINE)


@dataclass(frozen=True)
class Holder:
    kind: Kind
    name: str
    namespace: str | None
    # For a StatefulSet, one of its claim templates.
    template: str | None = None

    def __str__(self) -> str:
        subject = f"{self.kind.kind} {self.name}"
        return subject if self.template is None else f"The claim template {self.template} of {subject}"


@dataclass(frozen=True)
class Written:
    origin: Origin
    # What overlays do to it is followed only roughly.
    is_kustomized: bool


@dataclass(frozen=True)
class _Overlaid:
    """What the overlays above an object do to it."""

    namespace: str | None = None
    prefix: str = ""
    suffix: str = ""
    # The text of each patch that deletes an object, with its target.
    deletions: frozenset[str] = frozenset()

    def inside(self, fields: Json, folder: str, files: Files) -> "_Overlaid":
        entries = (each for field in ("patches", "patchesStrategicMerge") for each in fields.get(field) or ())
        named = ((each, each if isinstance(each, str) else dig_as(str, each, "path")) for each in entries)
        texts = ((each, files.text(joined(folder, name)) if name else dig(each, "patch")) for each, name in named)
        return _Overlaid(
            self.namespace or fields.get("namespace"),
            self.prefix + (fields.get("namePrefix") or ""),
            (fields.get("nameSuffix") or "") + self.suffix,
            self.deletions | {f"{each} {text}" for each, text in texts if _DELETES.search(str(text or each))},
        )


# What each applier has in the folders that were found.
Holders = dict[Placed, dict[Holder, Written]]


def holders_in(builder: Builder, member: str, source: AppliedFolder) -> Iterator[tuple[Holder, Written]]:
    """`member` is a file, or a folder with a kustomization.yaml."""
    files = builder.files
    is_kustomized = files.kustomization(member) is not None
    start = _Overlaid().inside(source.fields if is_kustomized else {}, member, files)
    pending, seen = [(member, start)], set()
    while pending:
        path, over = step = pending.pop()
        if step in seen:
            continue
        seen.add(step)
        builder.spend(1 + len(over.deletions) + len(over.prefix + over.suffix) // 100)
        if overlay := files.kustomization(path):
            body = overlay.document.body
            inner = over.inside(body, path, files)
            pending += [(joined(path, name), inner) for field in LISTS for name in body.get(field) or ()]
            continue
        for origin in files.holders(path):
            builder.spend(1)
            body, written = origin.document.body, Written(origin, is_kustomized)
            kind, name = Kind.of(body), body["metadata"]["name"]
            if any(kind.kind in patch and name in patch for patch in over.deletions):
                continue
            namespace = over.namespace or dig_as(str, body, "metadata", "namespace") or source.namespace
            holder = Holder(kind, over.prefix + name + over.suffix, None if kind == VOLUME else namespace)
            if kind != STATEFUL_SET:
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
