"""Why a release is being uninstalled. Helm's mark looks the same whoever writes it."""

from collections.abc import Callable
from dataclasses import dataclass

from helmhold.managers import MANAGERS
from helmhold.managers.base import Managed, Risk
from helmhold.model.base import is_terminating
from helmhold.model.case import Case, Rule
from helmhold.model.keys import ReleaseRef
from helmhold.releases.pure.state import ReleaseState, deployer_of


@dataclass(frozen=True)
class Cause:
    rule: Rule
    message: str
    side_effect: bool
    fix: str = ""
    target: str = ""
    managed: Managed | None = None

    @classmethod
    def of_risk(cls, risk: Risk, managed: Managed) -> "Cause":
        return cls(risk.rule, risk.message, True, risk.fix, risk.target, managed)


def cause_of_uninstall(
    state: ReleaseState, user: str, record_writer: str, successor: Callable[[], ReleaseRef | None] = lambda: None
) -> Cause:
    """`successor` finds the release that a deployer has installed in this one's place."""
    for managed in state.managers:
        if is_terminating(managed.obj):
            return cause_of_manager_deletion(state, managed)
    acting = [m for m in state.managers if m.manager.is_acting(m.obj, user, record_writer)]
    for managed in state.managers:
        for risk in managed.risks:
            if risk.release.ref == state.history.ref and (risk.certain or managed in acting):
                return Cause.of_risk(risk, managed)
    for managed in acting:
        for installed in managed.installed:
            explained = managed.manager.explain_uninstall(managed.obj, installed, managed.related, state.failed)
            if explained and installed.ref == state.history.ref:
                return Cause.of_risk(explained, managed)
    if state.failed and state.ever_ran:
        # The controller may be in another cluster, so a failure counts as the cause whoever asks.
        return Cause(
            Rule.UNINSTALL_ON_FAILURE,
            "The last upgrade failed, and the release is being uninstalled instead of repaired.",
            side_effect=True,
            fix="Fix the cause and upgrade again, or roll back. The release needs no uninstall for either.",
        )
    deployer, annotations = deployer_of(state.newest), state.newest.annotations
    if deployer and not state.failed and deployer.is_acting(annotations, user, record_writer):
        other = successor()
        message, fix = deployer.explain_uninstall(annotations, str(other) if other else None)
        # Holding a release with no data would only keep the agent from its other work.
        return Cause(_rule_of_replacement(state.history.ref, other), message, side_effect=False, fix=fix)
    return Cause(Rule.UNINSTALL, "The release is being uninstalled.", side_effect=False)


def _rule_of_replacement(old: ReleaseRef, new: ReleaseRef | None) -> Rule:
    if not new:
        return Rule.CHART_REMOVED
    return Rule.RELEASE_NAMESPACE_CHANGED if new.name == old.name else Rule.RELEASE_NAME_CHANGED


def cause_of_manager_deletion(state: ReleaseState, managed: Managed) -> Cause:
    successor = next((other.ref for other in state.managers if other.ref.key != managed.ref.key), None)
    if not successor:
        return plain_manager_deletion(managed)
    message = f"Deleting {managed.ref} uninstalls a release that {successor} also manages. This looks like a rename."
    return Cause(Rule.MANAGER_DELETED, message, True, "Hand over: the new object keeps the release.", managed=managed)


def plain_manager_deletion(managed: Managed) -> Cause:
    why, fix = managed.manager.deletion_hint(managed.obj)
    message = f"Deleting {managed.ref} uninstalls what it manages. {why}".strip()
    # Under our pause the deletion would orphan the release or hang, so it needs us even with no data at stake.
    return Cause(Rule.MANAGER_DELETED, message, managed.paused_by_us, fix, managed=managed)


def reaches_its_purge(refused: Case) -> bool:
    """Helm goes on to purge a release's records only if none of its deletes was refused."""
    managers = (MANAGERS[ref.group_kind] for ref in refused.managers if ref.group_kind in MANAGERS)
    misdirected = any(refused.rule in manager.misdirected_uninstalls for manager in managers)
    return misdirected or not (refused.stakes.data or refused.stakes.other_objects)


def only_abandons(case: Case) -> bool:
    """Whether the manager would install a new release beside the old one, and uninstall nothing."""
    managers = [MANAGERS[ref.group_kind] for ref in case.managers if ref.group_kind in MANAGERS]
    return bool(case.target and not case.deleted and managers) and not managers[0].retarget_uninstalls
