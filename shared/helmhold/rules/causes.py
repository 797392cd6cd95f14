"""Why a release is being uninstalled. Helm's mark looks the same whoever writes it."""

from dataclasses import dataclass

from helmhold.managers.base import Managed, Risk
from helmhold.model.base import is_terminating
from helmhold.model.case import Rule
from helmhold.rules.standing import Standing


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


def cause_of_uninstall(standing: Standing, user: str, record_writer: str) -> Cause:
    for managed in standing.managers:
        if is_terminating(managed.obj):
            return cause_of_manager_deletion(standing, managed)
    acting = [m for m in standing.managers if m.manager.is_acting(m.obj, user, record_writer)]
    for managed in standing.managers:
        for risk in managed.risks:
            if risk.release.ref == standing.history.ref and (risk.certain or managed in acting):
                return Cause.of_risk(risk, managed)
    for managed in acting:
        for installed in managed.installed:
            explained = managed.manager.explain_uninstall(managed.obj, installed, managed.related, standing.failed)
            if explained and installed.ref == standing.history.ref:
                return Cause.of_risk(explained, managed)
    if standing.failed and standing.ever_ran:
        # The controller may be in another cluster, so a failure counts as the cause whoever asks.
        return Cause(
            Rule.UNINSTALL_ON_FAILURE,
            "The last upgrade failed, and the release is being uninstalled instead of repaired.",
            side_effect=True,
            fix="Fix the cause and upgrade again, or roll back. The release needs no uninstall for either.",
        )
    return Cause(Rule.UNINSTALL, "The release is being uninstalled.", side_effect=False)


def cause_of_manager_deletion(standing: Standing, managed: Managed) -> Cause:
    successors = [other.ref for other in standing.managers if other.ref.key != managed.ref.key]
    message = f"Deleting {managed.ref} uninstalls the release"
    if successors:
        message += f", which {successors[0]} also manages. This looks like a rename."
        return Cause(Rule.MANAGER_DELETED, message, True, "Hand over: the new object keeps the release.", "", managed)
    # A suspended Flux object would drop its release, and our pause must not be the reason for that.
    would_orphan = managed.paused_by_us
    return Cause(Rule.MANAGER_DELETED, message + ".", would_orphan, managed=managed)
