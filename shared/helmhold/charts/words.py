"""Describes in sentences what enabling or disabling a subchart does.

The only values quoted are those that enable it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from helmhold.charts.contents import Item
from helmhold.model.report import Severity
from helmhold.model.text import listed

_SHOWN = 12
_BACK_UP = "If it is meant to go, back up its data first."


@dataclass(frozen=True)
class Effects:
    """What comes or goes with a subchart and those nested in it."""

    # These are the CRDs in the charts' crds/ folders.
    crds: Sequence[str] = ()
    items: Sequence[Item] = ()
    # This is True if the items are objects of a rendered manifest, and False if they are templates.
    exact: bool = False
    unvendored: Sequence[str] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.crds or self.items or self.unvendored)

    @property
    def lost_data(self) -> list[str]:
        return [item.label for item in self.items if item.is_data and not item.kept]

    def severity(self, on: bool) -> Severity:
        return Severity.CRITICAL if not on and self.lost_data else Severity.WARNING


def names(labels: Sequence[str]) -> str:
    return listed(list(dict.fromkeys(labels)), _SHOWN)


def arrival(effects: Effects, policy: str, applied_anyway: bool) -> list[str]:
    """`policy` is the value of the `crds` setting that applies."""
    sentences = []
    crds = names(effects.crds)
    if crds and policy == "Skip":
        sentences.append(f"The crds policy is Skip, so its CRDs are not installed and must already exist: {crds}.")
    elif crds:
        replacing = ", replacing any that exist" if policy == "CreateReplace" else ""
        sentences.append(f"Flux will install its CRDs{replacing}: {crds}.")
        if applied_anyway:
            sentences.append("Flux before 2.5 applied them even while the subchart was off.")
    if templated := [item.label for item in effects.items if item.is_crd]:
        sentences.append(f"It has CRDs as templates, which no crds policy stops: {names(templated)}.")
    if others := [item.label for item in effects.items if not item.is_crd]:
        sentences.append(f"It adds {names(others)}.")
    return sentences + _caveats(effects)


def departure(effects: Effects, applied_anyway: bool) -> list[str]:
    sentences = []
    going = [item for item in effects.items if not item.kept]
    if effects.lost_data:
        sentences.append(f"Helm will delete data: {names(effects.lost_data)}.")
    if any(item.is_crd for item in going):
        sentences.append("A deleted CRD takes all of its custom resources with it.")
    if others := [item.label for item in going if not item.is_data]:
        sentences.append(f"Helm will delete {names(others)}.")
    if kept := [item.label for item in effects.items if item.kept]:
        sentences.append(f"Kept by their resource policy: {names(kept)}.")
    if effects.crds:
        sentences.append(f"Its CRDs stay behind, with their custom resources: {names(effects.crds)}.")
        if applied_anyway:
            sentences.append("Flux before 2.5 goes on applying a disabled subchart's CRDs.")
    return sentences + _caveats(effects)


def _caveats(effects: Effects) -> list[str]:
    sentences = []
    if effects.items and not effects.exact:
        sentences.append("The templates were not rendered, and some may be conditional.")
    if effects.unvendored:
        sentences.append(f"The contents of {names(effects.unvendored)} are unknown: it is not vendored.")
    return sentences


def toggle_fix(on: bool, switch: str, effects: Effects) -> str:
    state, setting = ("off", "false") if on else ("on", "true")
    fix = f"To keep it {state}, set {switch}: {setting}." if switch else "To avoid it, stay on the earlier chart."
    return f"{fix} {_BACK_UP}" if not on and effects.lost_data else fix
