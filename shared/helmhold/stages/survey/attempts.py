"""Describes what Helm or a manager is about to do to a release."""

from collections.abc import Sequence

from helmhold.managers.base import Installed, Managed
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.case import Case, ManagerNotes, Operation, Release, Rule
from helmhold.model.history import History
from helmhold.model.keys import ObjectKey
from helmhold.model.policy import Mode, Protect, Protection
from helmhold.model.record import Record, RecordHead, Status
from helmhold.model.stakes import DataObject, Stakes
from helmhold.rules.causes import Cause, cause_of_uninstall
from helmhold.rules.cleanup import is_failed_install_cleanup, made_by_fresh_attempt
from helmhold.rules.losses import dropped_data, survives_upgrade, wanted_replicas
from helmhold.rules.standing import Standing
from helmhold.rules.verdict import Attempt
from helmhold.stages.survey import stakes
from helmhold.stages.survey.releases import Survey

UNKNOWN_REQUESTER = "unknown (the gate did not see the request)"
FRESH_CLEANUP = "clean-up of what a failed install or upgrade created minutes ago"
NAMESPACE_GOING = "its namespace is already being deleted"


def uninstall_attempt(survey: Survey, history: History, user: str, record_writer: str) -> Attempt:
    standing = survey.standing(history)
    return attempt_with_cause(survey, standing, cause_of_uninstall(standing, user, record_writer), user)


def attempt_with_cause(survey: Survey, standing: Standing, cause: Cause, user: str) -> Attempt:
    managed = cause.managed or next(iter(standing.managers), None)
    # Nothing else shows the end of a chart rename that no source reports.
    ends_with_edit = managed and cause.rule == Rule.CHART_NAME_CHANGED and not cause.target
    case = Case(
        cluster=survey.site.name,
        rule=cause.rule,
        operation=Operation.UNINSTALL,
        message=cause.message,
        requester=user,
        release=standing.release(managed),
        target=cause.target,
        stakes=stakes.uninstall_stakes(survey, standing.newest),
        fix=cause.fix,
        manager_notes=manager_notes(managed),
        manager_spec=managed.manager.spec_hash(managed.obj) if managed and ends_with_edit else None,
    )
    return Attempt(
        case,
        standing.protection(survey.policy, survey.site.name),
        side_effect=cause.side_effect and standing.ever_ran,
        exemption=_uninstall_exemption(survey, standing, cause),
    )


def _uninstall_exemption(survey: Survey, standing: Standing, cause: Cause) -> str | None:
    if standing.history.being_removed:
        return "its uninstall was already let through"
    if standing.going_with_namespace:
        return NAMESPACE_GOING
    data = stakes.data_lost_by_uninstall(survey, standing.newest)
    fresh = is_failed_install_cleanup(standing, cause.rule, data, survey.now, survey.policy.cleanup_window)
    return FRESH_CLEANUP if fresh else None


def risk_attempts(survey: Survey, managed: Managed, user: str) -> list[Attempt]:
    """The uninstalls that a manager will start when it next runs."""
    if is_terminating(managed.obj):
        return []
    attempts = []
    for risk in managed.risks:
        cause = Cause.of_risk(risk, managed)
        if risk.certain and risk.release.remote:
            attempts.append(remote_attempt(survey, managed, risk.release, cause, user))
        elif risk.certain and (history := survey.records.history(risk.release.ref)) and history.installed:
            attempts.append(attempt_with_cause(survey, survey.standing(history, managed), cause, user))
    return attempts


def remote_attempt(survey: Survey, managed: Managed, installed: Installed, cause: Cause, user: str) -> Attempt:
    release = remote_release(managed, installed)
    case = Case(
        cluster=survey.site.name,
        rule=cause.rule,
        operation=Operation.UNINSTALL,
        message=cause.message,
        requester=user,
        release=release,
        target=cause.target,
        fix=cause.fix,
        manager_notes=manager_notes(managed),
    )
    going = is_terminating(survey.namespace(managed.ref.namespace))
    protection = survey.remote_protection(managed, release.namespace)
    return Attempt(case, protection, cause.side_effect, NAMESPACE_GOING if going else None)


def manager_notes(managed: Managed | None) -> ManagerNotes:
    if not managed:
        return ManagerNotes()
    manager, obj = managed.manager, managed.obj
    return ManagerNotes(pause=manager.pause_reach(obj), hand_over=manager.hand_over_note(obj))


def remote_release(managed: Managed, installed: Installed) -> Release:
    return Release(
        name=installed.ref.name,
        namespace=installed.namespace or installed.ref.storage_namespace,
        storage_namespace=installed.ref.storage_namespace,
        chart=installed.chart,
        manager=managed.ref,
        remote=installed.remote,
    )


def upgrade_attempt(survey: Survey, history: History, head: RecordHead, new: Record, user: str) -> Attempt | None:
    """None for an upgrade or rollback that drops no data, which is nearly all of them."""
    rolling_back = head.status == Status.PENDING_ROLLBACK
    # Helm deletes what is in this record's manifest and not in the new one.
    base = history.newest if rolling_back else history.running
    old = survey.records.read(base)
    candidates = dropped_data(old.manifest, new.manifest, survey.policy.all_data_kinds)
    dropped = [obj for obj in stakes.live_objects(survey, candidates) if not survives_upgrade(obj)]
    dropped = [obj for obj in dropped if not is_fresh_leftover(survey, history, base, obj)]
    data = (*stakes.describe(survey, stakes.with_contents(survey, dropped)), *_scaled_down(survey, old, new))
    if not data:
        return None
    standing = survey.standing(history)
    managed = next(iter(standing.managers), None)
    action = "rollback" if rolling_back else "upgrade"
    case = Case(
        cluster=survey.site.name,
        rule=Rule.UPGRADE_DROPS_DATA,
        operation=Operation.UPGRADE,
        message=f"The {action} to {new.chart} {new.chart_version} deletes data objects.",
        requester=user,
        release=standing.release(),
        stakes=Stakes(data=data),
        fix="Put back the value or subchart that rendered them, or annotate the live objects "
        "helm.sh/resource-policy=keep and try again.",
        manager_notes=manager_notes(managed),
        manager_spec=managed.manager.spec_hash(managed.obj) if managed else None,
    )
    exemption = NAMESPACE_GOING if standing.going_with_namespace else None
    return Attempt(case, standing.protection(survey.policy, survey.site.name), exemption=exemption)


def is_fresh_leftover(survey: Survey, history: History, head: RecordHead, obj: Json) -> bool:
    """Whether the object exists only because of this record's attempt, which failed minutes ago."""
    if not (head.status == Status.FAILED or head.status.pending):
        return False
    good, record = history.last_good_before(head.revision), survey.records.read(head)
    if good and not record.is_install and survey.records.read(good).manifest.find(ObjectKey.of(obj)):
        return False
    contents = stakes.with_contents(survey, [obj])
    return made_by_fresh_attempt(contents, head, record, survey.now, survey.policy.cleanup_window)


def _scaled_down(survey: Survey, old: Record, new: Record) -> list[DataObject]:
    data: list[DataObject] = []
    for key, replicas in wanted_replicas(old.manifest, new.manifest).items():
        if (live := survey.get(key)) and replicas < (dig(live, "spec", "replicas") or 0):
            data.append(DataObject(key=key, scaled_to=replicas))
            data += stakes.describe(survey, stakes.claims_of_set(survey, live, replicas))
    return data


def strongest(protections: Sequence[Protection]) -> Protection:
    """For an operation that takes several releases at once."""
    rank = {Protect.NEVER: 0, Protect.DEFAULT: 1, Protect.ALWAYS: 2}
    return max(protections, key=lambda p: (p.protect != Protect.NEVER, p.mode == Mode.ENFORCE, rank[p.protect]))
