"""What a change to a release's records calls for: a snapshot, a notice, or a Hold."""

import contextlib
from collections.abc import Iterator

from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Forbidden
from helmhold.gate.attempts.releases import uninstall_attempt
from helmhold.gate.verdict import Action, case_to_hold, verdict
from helmhold.model.base import Json, digest, is_terminating
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Finding, Notice, Passed, Payload
from helmhold.model.history import History
from helmhold.model.hold import Hold, Refusal
from helmhold.model.keys import ObjectKey
from helmhold.model.names import UNKNOWN_REQUESTER
from helmhold.model.policy import Mode, Protect
from helmhold.model.record import Status
from helmhold.releases.guardians import share_of
from helmhold.releases.reader import ClusterReader, GuardedCluster, despite_broken_manifests
from helmhold.releases.reclaiming import claim_named_by
from helmhold.releases.state import ReleaseState
from helmhold.remediate.subcharts import SubchartWatch, is_recent_upgrade
from helmhold.rewind.objections import chosen_point
from helmhold.rewind.points import Point
from helmhold.rewind.risk import why_risky
from helmhold.rewind.storage import RewindPoints
from helmhold.snapshots.outgoing import OutgoingRevision
from helmhold.snapshots.snapshotter import Snapshotter
from helmhold.volumes.disks import is_bound


def settle_release(
    cluster: GuardedCluster, holds: Holds, snapshotter: Snapshotter, subcharts: SubchartWatch, finding: Finding
) -> Iterator[Payload]:
    history = cluster.records.history(finding.release) if finding.release and not finding.release.listed_in else None
    if not history or not history.installed:
        return
    reader = ClusterReader(cluster)
    if history.marked_unseen:
        yield from despite_broken_manifests(lambda: list(_hold_unseen_mark(reader, holds, history)))
        return
    status = history.newest.status
    needs_snapshot = status == Status.DEPLOYED and not snapshotter.has(history.newest)
    # Having the snapshot does not show that the subchart alert, which takes it, was delivered.
    is_worth_a_notice = status == Status.FAILED or (
        status == Status.DEPLOYED and is_recent_upgrade(history, cluster.kube.now())
    )
    if not (needs_snapshot or is_worth_a_notice or finding.rule == Rule.RELEASE_ORPHANED):
        return
    state = reader.state(history) if finding.rule else reader.routine_state(history)
    protection = state.protection(cluster.policy, cluster.name)
    if protection.protect == Protect.NEVER:
        return
    if finding.rule == Rule.RELEASE_ORPHANED and not state.managers and not _is_left_on_purpose(holds, finding):
        fix = "Adopt it with a new manager under the same name, or uninstall it with Helm."
        yield _notice(snapshotter, state, Rule.RELEASE_ORPHANED, finding.message, fix)
    if status == Status.FAILED and state.ever_ran:
        held = "will be held" if protection.mode == Mode.ENFORCE else "will not be stopped in observe mode"
        message = f"An upgrade failed. Nothing was uninstalled, and an uninstall that follows {held}."
        fix = "Fix the cause and upgrade again, or roll back." + _rewind_offer(cluster, history)
        yield _notice(snapshotter, state, Rule.UPGRADE_FAILED, message, fix)
    yield from subcharts.afterwards(state)
    if needs_snapshot:
        # If a newer revision has begun meanwhile, this raises, and the next try finds that revision.
        taken = snapshotter.take(history, state.managers)
        snapshotter.prune(taken, holds, lambda: _rewindable(cluster, history))


def _rewind_points(cluster: GuardedCluster, history: History) -> list[Point]:
    with contextlib.suppress(Forbidden):
        return [each for each in RewindPoints(cluster.kube).usable() if each.occasion.release == history.ref]
    return []


def _rewindable(cluster: GuardedCluster, history: History) -> set[int]:
    return {point.occasion.running for point in _rewind_points(cluster, history)}


def _rewind_offer(cluster: GuardedCluster, history: History) -> str:
    """Only a point from before the attempts that have failed since the last good upgrade."""
    try:
        points = _rewind_points(cluster, history)
    except HelmholdError:
        return ""
    if not points:
        return ""
    point = chosen_point(points, points[-1].occasion.revision, str(history.ref)).occasion
    reader = ClusterReader(cluster)
    later = [head for head in history.heads if head.revision > point.revision]
    if not later or later[0].status != Status.FAILED or why_risky(reader.record(later[0]), reader.record(later[-1])):
        return ""
    return (
        f" If it has harmed the data, this returns the release and its data to {point.when}: "
        f"helmhold rewind {history.ref.name} -n {point.namespace} --to {point.revision}"
    )


def save_new_binding(cluster: GuardedCluster, holds: Holds, snapshotter: Snapshotter, volume: Json) -> None:
    """Most claims are bound after their revision's snapshot. If the cluster is lost, nothing else names their disks."""
    reader, named = ClusterReader(cluster), claim_named_by(volume)
    if not named or not (claim := reader.get(ObjectKey.of(named))) or not is_bound(claim, volume):
        return
    for guardian in despite_broken_manifests(lambda: share_of(reader, claim)).guardians:
        ref = guardian.release.ref if guardian.release and guardian.protection.protect != Protect.NEVER else None
        history = cluster.records.history(ref) if ref and not ref.listed_in else None
        if not history or history.newest.status != Status.DEPLOYED:
            continue
        state = reader.routine_state(history)
        if is_terminating(reader.namespace(ObjectKey.of(claim).namespace)):
            return
        # A Hold takes a fuller snapshot, which must stay the last one before the loss.
        if not any(_is_under_way(each, history) for each in holds.about([history.ref])):
            snapshotter.for_notice(state)


def collect_revision(cluster: GuardedCluster, snapshotter: Snapshotter, parcel: Json) -> Iterator[Notice]:
    """The parcel goes last, so that a kill loses neither the snapshot nor the notice."""
    if not (outgoing := OutgoingRevision.in_parcel(parcel)):
        return
    if not snapshotter.save_outgoing(outgoing):
        yield Notice(
            fingerprint=digest(Rule.NO_REWIND_POINT, outgoing.head.uid),
            rule=Rule.NO_REWIND_POINT,
            release=outgoing.release,
            message=f"Helm removed the record of revision {outgoing.head.revision} before it could be saved.",
            fix="`helmhold rewind` cannot return to that revision. Check that remediate runs and reaches its store.",
        )
    cluster.kube.delete(ObjectKey.of(parcel), parcel["metadata"]["uid"])


def _is_under_way(hold: Hold, history: History) -> bool:
    is_about_it = any(release.ref == history.ref for release in hold.spec.releases)
    return is_about_it and not hold.closed and hold.spec.operation != Operation.PLANNED


def _hold_unseen_mark(reader: ClusterReader, holds: Holds, history: History) -> Iterator[Passed]:
    attempt = uninstall_attempt(reader, history, UNKNOWN_REQUESTER, history.newest.writer)
    found = verdict(attempt, holds.related_to(attempt.case), reader.now)
    if found.action == Action.HOLD:
        refusal = Refusal(at=reader.now, by=UNKNOWN_REQUESTER, record=history.newest.uid)
        HoldOpener(holds).open(case_to_hold(attempt), refusal, reader.policy.approval_lasts)
    elif attempt.protection.protect == Protect.NEVER:
        yield Passed(case=attempt.case, reason=found.reason)


def _is_left_on_purpose(holds: Holds, finding: Finding) -> bool:
    about = holds.about([finding.release] if finding.release else [])
    return any(
        (h.answer == Answer.HAND_OVER or h.is_migrating) and finding.manager in [m.key for m in h.spec.managers]
        for h in about
    )


def _notice(snapshotter: Snapshotter, state: ReleaseState, rule: Rule, message: str, fix: str) -> Notice:
    history = state.history
    # Retries leave new failed records over the same good one, and belong to the same alert.
    good = history.last_good_before(history.newest.revision + 1) or history.newest
    return Notice(
        fingerprint=digest(rule, good.uid),
        rule=rule,
        release=state.release(),
        message=message,
        fix=fix,
        snapshot=snapshotter.for_notice(state),
    )
