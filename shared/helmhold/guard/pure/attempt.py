"""An attempt to destroy something, and the verdict on it."""

from dataclasses import dataclass, field
from enum import StrEnum

from helmhold.model.case import Case
from helmhold.model.policy import Protection


@dataclass(frozen=True)
class Attempt:
    case: Case
    protection: Protection
    # Nobody asked for a removal: it follows from a change or a failure.
    side_effect: bool = False
    # A caller's own reason to let it pass, whatever is at stake.
    exemption: str | None = None
    # The gate has already admitted the start of this uninstall.
    under_way: bool = False
    # The namespace that has the release's records or its manager is terminating.
    namespace_terminating: bool = False
    # All that it takes was created minutes ago, by an install or upgrade that failed.
    takes_only_fresh_leftovers: bool = False
    # A service account deletes a claim whose controlling owner is alive, as when an operator replaces a replica.
    by_its_operator: bool = False

    def __post_init__(self) -> None:
        # Every Hold is opened from an attempt's case, so this is the one place where none can miss its quorums.
        if (quorums := self.protection.quorums or None) != self.case.quorums:
            object.__setattr__(self, "case", self.case.model_copy(update={"quorums": quorums}))


class Action(StrEnum):
    ADMIT = "admit"
    HOLD = "hold"
    REPORT = "report"


@dataclass(frozen=True)
class Verdict:
    action: Action
    reason: str
    # The ids of the Holds that approve it.
    approvals: tuple[str, ...] = ()
    # The name of the rule that decided.
    rule: str = field(default="", compare=False)
