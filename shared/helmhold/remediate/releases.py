"""What a change to a release's records calls for: a snapshot, a notice, or a Hold."""

from collections.abc import Iterator

from helmhold.adapters.holds import Holds
from helmhold.guard.attempts.releases import UNKNOWN_REQUESTER, uninstall_attempt
from helmhold.guard.pure.attempt import Action
from helmhold.guard.pure.rules import verdict
from helmhold.guard.remediate.subcharts import SubchartWatch, is_recent_upgrade
from helmhold.model.base import digest
from helmhold.model.case import Rule
from helmhold.model.events import Finding, Notice, Passed, Payload
from helmhold.model.history import History
from helmhold.model.hold import Answer, Refusal
from helmhold.model.policy import Mode, Protect
from helmhold.model.record import Status
from helmhold.recovery.snapshotting import Snapshotter
from helmhold.releases.pure.state import ReleaseState
from helmhold.releases.reader import ClusterReader, GuardedCluster, despite_broken_manifests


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
    needs_snapshot = status == Status.DEPLOYED and not snapshotter.has(history)
    # Having the snapshot does not show that the subchart alert, which takes it, was delivered.
    is_worth_a_notice = status == Status.FAILED or (status == Status.DEPLOYED and is_recent_upgrade(history))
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
        fix = "Fix the cause and upgrade again, or roll back."
        yield _notice(snapshotter, state, Rule.UPGRADE_FAILED, message, fix)
    yield from subcharts.afterwards(state)
    if needs_snapshot:
        taken = snapshotter.take(history, state.managers)
        # A newer revision may have begun between the two reads, and that one is not known to be good.
        if taken.revision == history.newest.revision:
            snapshotter.prune(taken, holds)


def _hold_unseen_mark(reader: ClusterReader, holds: Holds, history: History) -> Iterator[Passed]:
    attempt = uninstall_attempt(reader, history, UNKNOWN_REQUESTER, history.newest.writer)
    found = verdict(attempt, holds.related_to(attempt.case), reader.now)
    if found.action == Action.HOLD:
        refusal = Refusal(at=reader.now, by=UNKNOWN_REQUESTER, record=history.newest.uid)
        holds.open(attempt.case, refusal, reader.policy.approval_lasts)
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
