"""Describes what Helm or a manager is about to do to a release."""

from collections.abc import Sequence

from helmhold.guard.pure.attempt import Attempt
from helmhold.guard.pure.causes import Cause, cause_of_uninstall
from helmhold.guard.pure.cleanup import is_failed_install_cleanup, made_by_fresh_attempt
from helmhold.managers.base import Installed, Managed
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.case import Case, ManagerNotes, Operation, Release, Rule
from helmhold.model.contents import Contents
from helmhold.model.history import History
from helmhold.model.keys import ObjectKey
from helmhold.model.policy import Mode, Protect, Protection
from helmhold.model.record import Record, RecordHead, Status
from helmhold.model.stakes import DataObject, Stakes
from helmhold.releases import stakes
from helmhold.releases.pure.losses import dropped_data, survives_upgrade, wanted_replicas
from helmhold.releases.pure.state import ReleaseState
from helmhold.releases.reader import ClusterReader

UNKNOWN_REQUESTER = "unknown (the gate did not see the request)"


def uninstall_attempt(reader: ClusterReader, history: History, user: str, record_writer: str) -> Attempt:
    state = reader.state(history)
    return attempt_with_cause(reader, state, cause_of_uninstall(state, user, record_writer), user)


def attempt_with_cause(reader: ClusterReader, state: ReleaseState, cause: Cause, user: str) -> Attempt:
    managed = cause.managed or next(iter(state.managers), None)
    # Nothing else shows the end of a chart rename that no source reports.
    ends_with_edit = managed and cause.rule == Rule.CHART_NAME_CHANGED and not cause.target
    case = Case(
        cluster=reader.cluster.name,
        rule=cause.rule,
        operation=Operation.UNINSTALL,
        message=cause.message,
        requester=user,
        release=state.release(managed),
        target=cause.target,
        stakes=stakes.uninstall_stakes(reader, state.newest),
        fix=cause.fix,
        manager_notes=manager_notes(managed),
        manager_spec=managed.manager.spec_hash(managed.obj) if managed and ends_with_edit else None,
    )
    data = stakes.data_lost_by_uninstall(reader, state.newest)
    return Attempt(
        case,
        state.protection(reader.policy, reader.cluster.name),
        side_effect=cause.side_effect and state.ever_ran,
        under_way=state.history.being_removed,
        namespace_terminating=state.going_with_namespace,
        takes_only_fresh_leftovers=is_failed_install_cleanup(
            state, cause.rule, data, reader.now, reader.policy.cleanup_window
        ),
    )


def risk_attempts(reader: ClusterReader, managed: Managed, user: str) -> list[Attempt]:
    """The uninstalls that a manager will start when it next runs."""
    if is_terminating(managed.obj):
        return []
    attempts = []
    for risk in managed.risks:
        cause = Cause.of_risk(risk, managed)
        if risk.certain and risk.release.remote:
            attempts.append(remote_attempt(reader, managed, risk.release, cause, user))
        elif risk.certain and (history := reader.records.history(risk.release.ref)) and history.installed:
            attempts.append(attempt_with_cause(reader, reader.state(history, managed), cause, user))
    return attempts


def remote_attempt(reader: ClusterReader, managed: Managed, installed: Installed, cause: Cause, user: str) -> Attempt:
    release = remote_release(managed, installed)
    case = Case(
        cluster=reader.cluster.name,
        rule=cause.rule,
        operation=Operation.UNINSTALL,
        message=cause.message,
        requester=user,
        release=release,
        target=cause.target,
        fix=cause.fix,
        manager_notes=manager_notes(managed),
    )
    going = is_terminating(reader.namespace(managed.ref.namespace))
    protection = reader.remote_protection(managed, release.namespace)
    return Attempt(case, protection, cause.side_effect, namespace_terminating=going)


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


def upgrade_attempt(
    reader: ClusterReader, history: History, head: RecordHead, new: Record, user: str
) -> Attempt | None:
    """None for an upgrade or rollback that drops no data, which is nearly all of them."""
    rolling_back = head.status == Status.PENDING_ROLLBACK
    # Helm deletes what is in this record's manifest and not in the new one.
    base = history.newest if rolling_back else history.running
    old = reader.records.read(base)
    candidates = dropped_data(old.manifest, new.manifest, reader.policy.all_data_kinds)
    dropped = [obj for obj in stakes.live_objects(reader, candidates) if not survives_upgrade(obj)]
    dropped = [obj for obj in dropped if not is_fresh_leftover(reader, history, base, obj)]
    data = (*stakes.describe(reader, stakes.with_contents(reader, dropped)), *_scaled_down(reader, old, new))
    if not data:
        return None
    state = reader.state(history)
    managed = next(iter(state.managers), None)
    action = "rollback" if rolling_back else "upgrade"
    case = Case(
        cluster=reader.cluster.name,
        rule=Rule.UPGRADE_DROPS_DATA,
        operation=Operation.UPGRADE,
        message=f"The {action} to {new.chart} {new.chart_version} deletes data objects.",
        requester=user,
        release=state.release(),
        stakes=Stakes(data=data),
        fix="Put back the value or subchart that rendered them, or annotate the live objects "
        "helm.sh/resource-policy=keep and try again.",
        manager_notes=manager_notes(managed),
        manager_spec=managed.manager.spec_hash(managed.obj) if managed else None,
    )
    protection = state.protection(reader.policy, reader.cluster.name)
    return Attempt(case, protection, namespace_terminating=state.going_with_namespace)


def is_fresh_leftover(reader: ClusterReader, history: History, head: RecordHead, obj: Json) -> bool:
    """Whether the object exists only because of this record's attempt, which failed minutes ago."""
    if not (head.status == Status.FAILED or head.status.pending):
        return False
    good, record = history.last_good_before(head.revision), reader.records.read(head)
    if good and not record.is_install and reader.records.read(good).manifest.find(ObjectKey.of(obj)):
        return False
    contents = stakes.with_contents(reader, [obj])
    return made_by_fresh_attempt(contents, head, record, reader.now, reader.policy.cleanup_window)


def _scaled_down(reader: ClusterReader, old: Contents, new: Contents) -> list[DataObject]:
    data: list[DataObject] = []
    for key, replicas in wanted_replicas(old.manifest, new.manifest).items():
        if (live := reader.get(key)) and replicas < (dig(live, "spec", "replicas") or 0):
            data.append(DataObject(key=key, scaled_to=replicas))
            data += stakes.describe(reader, stakes.claims_of_set(reader, live, replicas))
    return data


def strongest(protections: Sequence[Protection]) -> Protection:
    """For an operation that takes several releases at once."""
    rank = {Protect.NEVER: 0, Protect.DEFAULT: 1, Protect.ALWAYS: 2}
    return max(protections, key=lambda p: (p.protect != Protect.NEVER, p.mode == Mode.ENFORCE, rank[p.protect]))
