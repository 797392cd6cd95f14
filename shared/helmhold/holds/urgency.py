"""Whether a Hold that waits is worth waking a person. Nothing is lost while it waits, so most are not."""

from datetime import datetime, timedelta

from helmhold.managers import MANAGERS
from helmhold.managers.retries import is_controller, is_written_by_controller
from helmhold.managers.roles import Reinstalling
from helmhold.model.case import Operation, Release, Rule
from helmhold.model.gitops import is_gitops_account
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.names import CLEANERS, NAMESPACE_CONTROLLER, SERVICE_ACCOUNT, UNKNOWN_REQUESTER
from helmhold.model.text import span_of

# Whoever made such a change, it was stored and not refused. It is the controller that waits to carry it out.
_CONTROLLERS_WORK = (
    Rule.STORAGE_NAMESPACE_CHANGED,
    Rule.RELEASE_NAMESPACE_CHANGED,
    Rule.RELEASE_NAME_CHANGED,
    Rule.CHART_NAME_CHANGED,
    Rule.CHART_REMOVED,
    Rule.SYNC_DROPS_DATA,
)
# Three times the timeout that Helm and Flux have by default.
_A_PHASE_TAKES = timedelta(minutes=15)


def why_it_pages(hold: Hold, now: datetime) -> str | None:
    """For a Hold that waits for a person. `now` is by its API server's clock."""
    status = hold.status
    if status.page_after_seconds is None:
        return "Remediate has not taken this Hold up, or is too old to know pageAfter."
    if not status.page_after_seconds:
        return "The policy pages every Hold at once."
    if status.has_lost_data:
        return "Something has been deleted that nobody approved."
    patience = span_of(status.page_after_seconds)
    if now - hold.opened_at < patience:
        return None
    if is_a_controllers_attempt(hold) or hold.spec.rule in _CONTROLLERS_WORK or hold.commits:
        return "A controller's change has waited for as long as pageAfter allows."
    if hold.spec.requester == UNKNOWN_REQUESTER:
        return "The gate did not see this request, so nobody has been told that it is held."
    # A pipeline and an operator that we do not know both have a ServiceAccount, but only the operator goes on trying.
    last = hold.spec.last_refusal
    if last and hold.spec.operation == Operation.DELETE and is_controller(last.by):
        return "A ServiceAccount is still trying this delete." if last.at - hold.opened_at >= patience else None
    return None


def why_its_migration_pages(hold: Hold, now: datetime) -> str | None:
    """Nobody watches a migration that an Intent began, and its workload can be down for as long as it is stuck."""
    migration = hold.status.migration
    if hold.state(now) != State.MIGRATING or not migration or not hold.is_migrating:
        return None
    patience = max(_A_PHASE_TAKES, span_of(hold.status.page_after_seconds or 0))
    return f"The migration is stuck in its phase {migration.phase}." if now - migration.since >= patience else None


def is_a_controllers_attempt(hold: Hold) -> bool:
    """Of a controller that we know. A ServiceAccount alone proves nothing, because pipelines have them too."""
    spec, last = hold.spec, hold.spec.last_refusal
    if last and is_written_by_controller(last):
        return True
    users = {spec.requester, last.by if last else spec.requester}
    return any(_is_known_controller(user) or any(_deploys(each, user) for each in spec.releases) for user in users)


def _is_known_controller(user: str) -> bool:
    if not user.startswith(SERVICE_ACCOUNT):
        return is_controller(user)
    # Argo CD's server acts for a person in its UI or CLI, and shows them the refusal.
    return user in (*CLEANERS, NAMESPACE_CONTROLLER) or (is_gitops_account(user) and "argocd-server" not in user)


def _deploys(release: Release, user: str) -> bool:
    if release.deployment:
        # Its agent can act as any ServiceAccount.
        return is_controller(user)
    if not release.manager or not isinstance(manager := MANAGERS.get(release.manager.group_kind), Reinstalling):
        return False
    named = {"metadata": {"name": release.manager.name, "namespace": release.manager.namespace}}
    return manager.is_acting(named, user, "")
