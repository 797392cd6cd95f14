"""An attempt to destroy something, and the verdict on it.

The gate asks for the verdict when a request makes the attempt. Remediate asks for it too, about what happened while
the gate was away. `attempts/` works out what an attempt would destroy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from helmhold.gate.routine import Circumstances, Occasion, why_routine
from helmhold.holds.approvals import approvals_for
from helmhold.holds.reversibility import irreversible
from helmhold.managers import MANAGERS
from helmhold.managers.roles import Reinstalling
from helmhold.model.case import Case
from helmhold.model.hold import Hold
from helmhold.model.policy import Mode, Protect, Protection


@dataclass(frozen=True)
class Attempt:
    case: Case
    protection: Protection
    # Nobody asked for a removal: it follows from a change or a failure.
    side_effect: bool = False
    # The gate has already admitted the start of this uninstall.
    under_way: bool = False
    # The namespace that has the release's records or its manager is terminating.
    namespace_terminating: bool = False
    # All that it takes was created minutes ago, by an install or upgrade that failed.
    takes_only_fresh_leftovers: bool = False
    # How the delete of one piece of data comes about, where it may be everyday work.
    circumstances: Circumstances | None = None

    def __post_init__(self) -> None:
        # Every Hold is opened from an attempt's case, so this is the one place where none can miss its quorums.
        quorums = self.protection.quorums or None
        if quorums != self.case.quorums:
            object.__setattr__(self, "case", self.case.model_copy(update={"quorums": quorums}))


class Action(StrEnum):
    ADMIT = "admit"
    HOLD = "hold"
    # Admit it, and say that it would have been held.
    REPORT = "report"


@dataclass(frozen=True)
class Verdict:
    action: Action
    reason: str
    # The ids of the Holds that approve it.
    approvals: tuple[str, ...] = ()
    # It passes only because its volume outlives it.
    is_routine: bool = False
    # The name of the rule that decided.
    rule: str = field(default="", compare=False)


class KnownHolds(Protocol):
    @property
    def now(self) -> datetime: ...

    def holds_related_to(self, case: Case) -> Sequence[Hold]: ...


def judge(known: KnownHolds, attempt: Attempt) -> Verdict:
    """The same as `verdict`, but it reads the Holds only if they matter, because the gate's caller is waiting."""
    return _needs_no_approval(attempt) or verdict(attempt, known.holds_related_to(attempt.case), known.now)


def verdict(attempt: Attempt, holds: Sequence[Hold], now: datetime) -> Verdict:
    if found := _needs_no_approval(attempt):
        return found
    if approvals := approvals_for(attempt.case, holds, now):
        ids = tuple(hold.id for hold in approvals)
        return Verdict(Action.ADMIT, f"approved in Hold {', '.join(ids)}", approvals=ids, rule="approved")
    # This comes after the approvals, so that the volume of an approved delete is kept in its Hold's name.
    if why := _why_routine(attempt, holds):
        return Verdict(Action.ADMIT, why, is_routine=True, rule="routine")
    if attempt.protection.mode == Mode.OBSERVE:
        return Verdict(Action.REPORT, "observe mode", rule="observe-mode")
    if is_undoable(attempt):
        return Verdict(Action.HOLD, attempt.case.message, rule="undoable")
    return Verdict(Action.HOLD, attempt.case.message, rule="needs-approval")


def _why_routine(attempt: Attempt, holds: Sequence[Hold]) -> str | None:
    if not (found := attempt.circumstances):
        return None
    # Once people have been asked about this very delete, repeating it is no way round their answer.
    was_asked = any(attempt.case.deleted in hold.spec.deletions and not hold.closed for hold in holds)
    if was_asked and found.occasion == Occasion.DIRECT:
        return None
    return why_routine(found, attempt.protection, attempt.case.stakes)


def _needs_no_approval(attempt: Attempt) -> Verdict | None:
    if found := exempt(attempt):
        return found
    case = attempt.case
    # What a release in another cluster holds cannot be read from here, and what cannot be read counts as protected.
    may_lose_data = case.stakes.keys or any(release.remote for release in case.releases)
    if may_lose_data or attempt.side_effect or attempt.protection.protect == Protect.ALWAYS:
        return None
    return Verdict(Action.ADMIT, "a deliberate removal with no data objects", rule="nothing-at-stake")


def exempt(attempt: Attempt) -> Verdict | None:
    """The reasons to admit an attempt whatever is at stake."""
    # A refusal cannot save the release in these two cases. It would only leave the removal stuck halfway.
    if attempt.under_way:
        return Verdict(Action.ADMIT, "its uninstall was already let through", rule="uninstall-under-way")
    if attempt.namespace_terminating:
        return Verdict(Action.ADMIT, "its namespace is already being deleted", rule="namespace-terminating")
    if attempt.takes_only_fresh_leftovers:
        reason = "clean-up of what a failed install or upgrade created minutes ago"
        return Verdict(Action.ADMIT, reason, rule="clean-up-of-failed-attempt")
    if attempt.protection.protect == Protect.NEVER:
        return Verdict(Action.ADMIT, f"not protected, by {attempt.protection.source}", rule="not-protected")
    return None


def is_undoable(attempt: Attempt) -> bool:
    """Whether the policy asks only about what cannot be undone, and `undo` could bring all of this back."""
    case, protection = attempt.case, attempt.protection
    if protection.protect != Protect.UNDO:
        return False
    return not irreversible(case.model_copy(update={"automatic": True}), case.stakes, protection.keep_volumes_for)


def case_to_hold(attempt: Attempt) -> Case:
    """What can be undone gets a Hold too, for the sake of its snapshot, but one that helmhold approves itself."""
    if is_undoable(attempt):
        return attempt.case.model_copy(update={"automatic": True})
    return attempt.case


def reaches_its_purge(refused: Case) -> bool:
    """Helm goes on to purge a release's records only if none of its deletes was refused."""
    managers = (MANAGERS.get(ref.group_kind) for ref in refused.managers)
    reinstalling = (manager for manager in managers if isinstance(manager, Reinstalling))
    misdirected = any(refused.rule in manager.misdirected_uninstalls for manager in reinstalling)
    return misdirected or not (refused.stakes.data or refused.stakes.other_objects)
