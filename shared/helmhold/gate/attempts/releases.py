"""Describes what Helm or a manager is about to do to a release."""

from collections.abc import Iterator
from dataclasses import replace

from helmhold.adapters.intents import intents_naming
from helmhold.gate.attempts.causes import Cause, cause_already_held, cause_of_deployer, cause_of_uninstall
from helmhold.gate.attempts.severing import addresses_lost_in, services_with_addresses
from helmhold.gate.attempts.syncs import sync_attempt
from helmhold.gate.verdict import Attempt
from helmhold.holds.answers import only_abandons
from helmhold.holds.intents import awaits_move
from helmhold.managers.base import Installed, Managed, Risk
from helmhold.model.base import Json, is_terminating
from helmhold.model.case import Case, ManagerNotes, Operation, Release, Rule
from helmhold.model.history import History
from helmhold.model.keys import ReleaseRef
from helmhold.model.policy import Protect, Protection
from helmhold.model.record import Record, RecordHead, UnreadableRecord
from helmhold.model.stakes import Fate, Stakes
from helmhold.model.text import printable
from helmhold.releases import stakes
from helmhold.releases.cleanup import is_failed_install_cleanup
from helmhold.releases.deployments import predecessor_of, successor_of
from helmhold.releases.fates import Removal
from helmhold.releases.guardians import removal_protection
from helmhold.releases.reader import ClusterReader
from helmhold.releases.state import ReleaseState, deployer_of


def uninstall_attempt(reader: ClusterReader, history: History, user: str, record_writer: str) -> Attempt:
    state = reader.state(history)
    cause = cause_of_uninstall(state, user, record_writer, lambda: successor_of(reader, state))
    deployer = deployer_of(state.newest)
    if deployer and not cause.managed and deployer.is_acting(state.newest.annotations, user, record_writer):
        cause = _cause_already_held(reader, state) or cause
    return attempt_with_cause(reader, state, cause, user)


def _cause_already_held(reader: ClusterReader, state: ReleaseState) -> Cause | None:
    return cause_already_held(state.history.ref, reader.holds_with_data_in(state.newest.namespace))


def replacement_attempt(reader: ClusterReader, head: RecordHead, stored: Json, user: str) -> Attempt | None:
    """After a rename, a deployer installs the new release first, and uninstalls the old one much later."""
    try:
        record = reader.incoming(stored)
    except UnreadableRecord:
        return None
    deployer = deployer_of(record)
    if not deployer or not deployer.is_acting(record.annotations, user, head.writer):
        return None
    if not (old := predecessor_of(reader, record, head.ref)):
        return None
    state = reader.state(old)
    cause = _cause_already_held(reader, state) or cause_of_deployer(deployer, state, head.ref)
    return attempt_with_cause(reader, state, cause, user)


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
        stakes=uninstall_stakes(reader, state),
        fix=cause.fix,
        manager_notes=manager_notes(managed, state),
        manager_spec=managed.manager.spec_hash(managed.obj) if managed and ends_with_edit else None,
    )
    if only_abandons(case):
        left = tuple(item.model_copy(update={"fate": Fate.CUT_OFF}) for item in case.stakes.data if item.volume)
        case = case.model_copy(update={"stakes": Stakes(data=left)})
    destroyed = _destroyed_later(reader, state.newest)
    return Attempt(
        case,
        _heeding_a_move(reader, case, removal_protection(reader, state, case.stakes)),
        side_effect=cause.side_effect and state.ever_ran,
        under_way=state.history.being_removed,
        namespace_terminating=state.going_with_namespace,
        takes_only_fresh_leftovers=not case.stakes.unreadable
        and is_failed_install_cleanup(state, cause.rule, destroyed, reader.now, reader.policy.cleanup_window),
    )


def _heeding_a_move(reader: ClusterReader, case: Case, protection: Protection) -> Protection:
    """`protect: undo` would let the release go and an empty one take its place, where an Intent wants it moved."""
    if protection.protect == Protect.UNDO and awaits_move(case, intents_naming(reader.kube, case.releases), reader.now):
        return protection.model_copy(update={"protect": Protect.DEFAULT})
    return protection


def _destroyed_later(reader: ClusterReader, contents: Record) -> Iterator[Json]:
    """Only a failed first install needs these, so they are worked out when they are asked for."""
    yield from stakes.data_lost_by_uninstall(reader, contents)
    yield from services_with_addresses(reader, contents)


def uninstall_stakes(reader: ClusterReader, state: ReleaseState) -> Stakes:
    found = stakes.uninstall_stakes(reader, state.newest, by_helm=not state.history.ref.listed_in)
    # Nothing can save what is in a namespace that is being deleted, and a snapshot taken now would be half of one.
    going = {name for name, namespace in state.namespaces.items() if is_terminating(namespace)}
    addresses = tuple(addresses_lost_in(reader, state.newest, Removal.uninstall(state.newest)))
    left = tuple(item for item in (*found.data, *addresses) if item.key.namespace not in going)
    found = found.model_copy(update={"data": left, "other_objects": max(found.other_objects - len(addresses), 0)})
    return noting_unreadable(reader, state.history.ref, found)


def noting_unreadable(reader: ClusterReader, ref: ReleaseRef, found: Stakes) -> Stakes:
    return found.model_copy(update={"unreadable": (str(ref),)}) if ref in reader.unreadable else found


def risk_attempts(reader: ClusterReader, managed: Managed, user: str) -> list[Attempt]:
    """The uninstalls that a manager will start when it next runs."""
    if is_terminating(managed.obj):
        return []
    attempts = (attempt_of_risk(reader, managed, risk, user) for risk in managed.risks if risk.certain)
    return [attempt for attempt in attempts if attempt]


def attempt_of_risk(reader: ClusterReader, managed: Managed, risk: Risk, user: str) -> Attempt | None:
    cause = Cause.of_risk(risk, managed)
    if risk.release.remote:
        attempt = remote_attempt(reader, managed, risk.release, cause, risk.requester or user)
        operation = Operation.UPGRADE if risk.prunes else Operation.UNINSTALL
        return replace(attempt, case=attempt.case.model_copy(update={"operation": operation}))
    if risk.prunes:
        return sync_attempt(reader, managed, risk, manager_notes(managed))
    history = reader.history(risk.release.ref)
    if not history or not history.installed:
        return None
    return attempt_with_cause(reader, reader.state(history, managed), cause, user)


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
    protection = reader.remote_protection(managed, release)
    return Attempt(case, protection, cause.side_effect, namespace_terminating=going)


def manager_notes(managed: Managed | None, state: ReleaseState | None = None) -> ManagerNotes:
    if not managed:
        deployer = deployer_of(state.newest) if state else None
        return ManagerNotes(hand_over=deployer.hand_over_note(state.newest.annotations) if state and deployer else "")
    manager, obj = managed.manager, managed.obj
    return ManagerNotes(pause=manager.pause.reach(obj), hand_over=manager.hand_over.note(obj))


def remote_release(managed: Managed, installed: Installed) -> Release:
    return Release(
        # No Helm has checked this name, and `kubectl get holds` prints it.
        name=printable(installed.ref.name),
        namespace=installed.namespace or installed.ref.storage_namespace,
        storage_namespace=installed.ref.storage_namespace,
        chart=installed.chart,
        manager=managed.ref,
        remote=installed.remote,
    )
