"""Whose loss it is when a change deletes data that the manifests declare beside the releases."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from helmhold.charts.values import REST, Unknown
from helmhold.check.changes.outcomes import Impact
from helmhold.check.changes.rendering import Rendering
from helmhold.check.changes.sides import Comparison, together
from helmhold.check.changes.storage_values import RELEASE_NAME
from helmhold.check.judging.plain import keeps_its_bytes, lost
from helmhold.check.judging.rendered import Renderer
from helmhold.check.judging.secrets import LostSecrets
from helmhold.check.kustomize.builds import ToolFailed
from helmhold.check.managers.kinds import CHART_USES, MANAGER_KINDS
from helmhold.check.model.placed import UNSET_NAMESPACE, Placed
from helmhold.check.model.variables import unresolved
from helmhold.model.base import labels_of
from helmhold.model.keys import CLAIM, NAMESPACE, ObjectKey
from helmhold.model.names import PROTECT
from helmhold.model.policy import Protect
from helmhold.releases.ties import ClaimTies

_CLAIM_KEY = re.compile(r"claim|pvc", re.IGNORECASE)
_STORAGE_KEY = re.compile(r"claim|pvc|existingVolume", re.IGNORECASE)
# k3s and Sveltos take values as text.
_CLAIM_IN_TEXT = re.compile(r"""(?:claim|pvc)\w{0,20}["']?[ \t]*[:=][ \t]*["']?([\w.-]+)""", re.IGNORECASE)


class LostData:
    def __init__(self, change: Comparison, renderer: Renderer) -> None:
        self._change, self._renderer = change, renderer
        self._lost = {pair.old: outcome for pair in change.pairs if pair.old and (outcome := lost(pair, change))}
        self._lost |= LostSecrets(change, renderer).all()
        self._by_namespace: dict[str, dict[Placed, Impact]] = defaultdict(dict)
        self._by_applier: dict[Placed | None, list[Placed]] = defaultdict(list)
        self._reported: set[Placed] = set()
        for placed, outcome in self._lost.items():
            self._by_applier[placed.applier].append(placed)
            if placed.key.group_kind == CLAIM:
                self._by_namespace[placed.key.namespace][placed] = outcome

    def of_release(self, manager: Placed, namespace: str, name: str) -> Iterator[Impact]:
        """For each lost claim that the release mounts, and whatever its manager applies itself."""
        if manager.key.group_kind not in MANAGER_KINDS:
            return
        for placed in self._by_applier.get(manager, ()):
            self._reported.add(placed)
            yield self._lost[placed]
        near = self._by_namespace.get(namespace, {}) | self._by_namespace.get(UNSET_NAMESPACE, {})
        if not (near := {claim: outcome for claim, outcome in near.items() if together(claim, manager)}):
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
                self._reported.add(claim)
                yield _worded(outcome, f" The release of {manager.key} may mount it.")

    def of_no_release(self) -> Iterator[tuple[Placed, Impact]]:
        """Ask after the releases."""
        for placed, outcome in self._lost.items():
            if placed in self._reported:
                continue
            namespace = self._change.before.find(ObjectKey.at(NAMESPACE, placed.key.namespace), placed)
            labels = (labels_of(namespace.obj) if namespace else {}) | labels_of(placed.obj)
            if labels.get(PROTECT) == Protect.NEVER:
                yield placed, outcome.as_warning()
            elif keeps_its_bytes(placed, self._change) and labels.get(PROTECT) != Protect.ALWAYS:
                yield placed, _worded(outcome, " The volume is retained, so its bytes stay.").as_warning()
            else:
                yield placed, outcome

    def _ties(self, rendering: Rendering | None) -> ClaimTies | None:
        with contextlib.suppress(ToolFailed):
            return ClaimTies(self._renderer.render(rendering).manifest) if rendering and rendering.chart else None
        return None


def _worded(outcome: Impact, more: str) -> Impact:
    concerns = tuple(replace(each, message=each.message + more) for each in outcome.concerns)
    return replace(outcome, reason=outcome.reason + more, concerns=concerns)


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
        name = RELEASE_NAME.sub(lambda _: release, value) if isinstance(value, str) else None
        yield name
        yield from [None] if name and unresolved(name) else ()
    elif isinstance(value, str):
        yield from _CLAIM_IN_TEXT.findall(value)
