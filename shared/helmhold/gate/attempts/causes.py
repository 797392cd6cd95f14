"""Why a release is being uninstalled. Helm's mark looks the same whoever writes it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from helmhold.managers.base import Managed, Risk
from helmhold.managers.deployer import Deployer
from helmhold.managers.roles import Reinstalling
from helmhold.model.base import is_terminating
from helmhold.model.case import Rule
from helmhold.model.hold import Hold
from helmhold.model.keys import ReleaseRef
from helmhold.releases.state import ReleaseState, deployer_of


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
    state: ReleaseState, user: str, record_writer: str, successor: Callable[[], ReleaseRef | None]
) -> Cause:
    """`successor` finds the release that a deployer has installed in this one's place."""
    for managed in state.managers:
        if is_terminating(managed.obj):
            return cause_of_manager_deletion(state, managed)
    acting = [managed for managed in state.managers if _is_acting(managed, user, record_writer)]
    for managed in state.managers:
        for risk in managed.risks:
            if risk.release.ref == state.history.ref and (risk.certain or managed in acting):
                return Cause.of_risk(risk, managed)
    for managed in acting:
        assert isinstance(managed.manager, Reinstalling)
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
        return cause_of_deployer(deployer, state, successor())
    return Cause(Rule.UNINSTALL, "The release is being uninstalled.", side_effect=False)


def cause_of_deployer(deployer: Deployer, state: ReleaseState, successor: ReleaseRef | None) -> Cause:
    message, fix = deployer.explain_uninstall(state.newest.annotations, str(successor) if successor else None)
    # Holding a release with no data would only keep the agent from its other work.
    return Cause(_rule_of_replacement(state.history.ref, successor), message, side_effect=False, fix=fix)


def cause_already_held(ref: ReleaseRef, holds: Iterable[Hold]) -> Cause | None:
    """A deployer's install and its clean-up come in either order, and the later one joins the Hold of the first."""
    rules = (Rule.CHART_REMOVED, Rule.RELEASE_NAME_CHANGED, Rule.RELEASE_NAMESPACE_CHANGED)
    for spec in (hold.spec for hold in holds if not hold.closed):
        if spec.release and spec.release.ref == ref and not spec.managers and spec.rule in rules:
            return Cause(spec.rule, spec.message, side_effect=False, fix=spec.fix)
    return None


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


def _is_acting(managed: Managed, user: str, record_writer: str) -> bool:
    return isinstance(managed.manager, Reinstalling) and managed.manager.is_acting(managed.obj, user, record_writer)
