"""What an alert says, whatever shows it. The text is plain; each medium escapes it in its own way."""

from dataclasses import dataclass
from datetime import datetime

from helmhold.alerts.consequences import consequence, named_deletions, resume_warning, undo_command, undo_outlook
from helmhold.alerts.in_use import in_use_lines, way_out
from helmhold.alerts.migration import migration_lines, progress, rename_line
from helmhold.alerts.quorums import quorum_facts
from helmhold.alerts.referrals import referral_line
from helmhold.alerts.stakes import has_helm_records, stakes_lines
from helmhold.alerts.undoing import undo_facts
from helmhold.holds.answers import (
    available_answers,
    why_unrecognised,
)
from helmhold.holds.referring import awaited_elsewhere
from helmhold.managers.retries import is_controller
from helmhold.model.case import ASKED_FOR, Case, Operation, Release, Rule
from helmhold.model.decision import BY_INTENT, Answer
from helmhold.model.events import Notice, Passed
from helmhold.model.hold import Hold, HoldSpec
from helmhold.model.hold_status import Pause, State
from helmhold.model.stakes import EVERY
from helmhold.model.text import listed

NO_VOLUME_DATA = "Volume data is not backed up."
_KEEPS_CLAIMS = (Answer.MIGRATE, Answer.HAND_OVER)


@dataclass(frozen=True)
class Choice:
    answer: Answer
    consequence: str
    command: str


@dataclass(frozen=True)
class Alert:
    title: str
    headline: str
    # Labelled facts, in reading order. A label can repeat.
    facts: tuple[tuple[str, str], ...] = ()
    choices: tuple[Choice, ...] = ()


def hold_alert(hold: Hold, now: datetime) -> Alert:
    spec, status = hold.spec, hold.status
    is_meant = hold.given is not None and hold.given.via == BY_INTENT
    answers = available_answers(hold, now)
    facts = [
        ("What", spec.message),
        ("Rename", rename_line(hold)),
        ("Also", _joined_line(spec)),
        ("Who", spec.last_refusal.by if spec.last_refusal else spec.requester),
        ("Tell them", _untold_line(hold) if hold.is_open(now) else ""),
        *(("Commit", str(commit)) for commit in hold.commits),
        *(() if spec.operation in (Operation.PURGE, Operation.REPLACE) else _release_facts(spec.releases)),
        *undo_facts(hold),
        ("Not held", spec.manager_notes.unseen or ""),
        *(("At stake", line) for line in stakes_lines(spec) if hold.answer != Answer.MIGRATE),
        *(("In use", line) for line in in_use_lines(hold) if hold.answer not in _KEEPS_CLAIMS),
        ("Gone", listed(status.gone, 10) if hold.answer != Answer.APPROVE and not hold.closed else ""),
        ("Checked", _checked_line(hold)),
        ("Unchecked", _unchecked_line(hold)),
        ("Pause", _pause_line(hold)),
        ("Snapshot", "" if spec.operation == Operation.REPLACE or spec.undo else _snapshot_line(hold)),
        ("Undo", undo_outlook(hold) if Answer.APPROVE in answers else undo_command(hold)),
        *(("Migration", line) for line in migration_lines(hold)),
        *(("Repaired", repair) for repair in status.repairs),
        ("Blocked", why_unrecognised(hold) if hold.unrecognised else status.blocked or ""),
        ("Fix", spec.fix if hold.is_open(now) and not (hold.is_unstoppable or is_meant) else ""),
        ("Hand-over", spec.manager_notes.hand_over if hold.answer == Answer.HAND_OVER else ""),
        ("Remote", referral_line(hold)),
        ("Intent", status.intent.text if status.intent and not (hold.given or hold.closed) else ""),
        *quorum_facts(hold, now),
        ("Answer", _decision_line(hold)),
    ]
    choices = tuple(
        Choice(answer, consequence(hold, answer), f"helmhold {answer} {hold.id}")
        for answer in answers
        if answer != Answer.APPROVE or not awaited_elsewhere(hold)
    )
    title = f"{subject_line(spec)}: {spec.rule} ({hold.state(now)})"
    return Alert(title, headline(hold, now), _filled(facts), choices)


def notice_alert(cluster: str, notice: Notice) -> Alert:
    snapshot = f"{notice.snapshot}, verified. {NO_VOLUME_DATA}" if notice.snapshot else f"None. {NO_VOLUME_DATA}"
    facts = [*_release_facts((notice.release,)), ("Snapshot", snapshot), ("Fix", notice.fix)]
    return Alert(f"{cluster} {notice.release}: {notice.rule}", notice.message, _filled(facts))


def observed_alert(passed: Passed) -> Alert:
    case = passed.case
    facts = [
        ("What", case.message),
        ("Who", case.requester),
        *_release_facts(case.releases),
        *(("At stake", line) for line in stakes_lines(case)),
        ("Note", NO_VOLUME_DATA),
    ]
    summary = "Observe mode: this was not stopped. In enforce mode it would have been held."
    return Alert(f"{subject_line(case)}: {case.rule} (would have held)", summary, _filled(facts))


def subject_line(case: Case) -> str:
    return f"{case.cluster} {subject_name(case)}"


def subject_name(case: Case) -> str:
    more = f" and {len(case.releases) - 1} more" if case.release and len(case.releases) > 1 else ""
    return f"{case.release or case.deleted or case.undo}{more}"


def headline(hold: Hold, now: datetime) -> str:
    spec, state, ended = hold.spec, hold.state(now), hold.status.outcome
    if ended and ended.unapproved:
        return f"This went ahead without approval: {ended.reason}."
    if ended:
        return f"{ended.state.capitalize()}: {ended.reason}."
    if state == State.MIGRATING:
        return progress(hold)
    if (deletion := hold.status.deletion) and deletion.terminating and hold.answer != Answer.HAND_OVER:
        begun = f"Kubernetes is deleting {listed(deletion.terminating, 3)}, and that cannot be called back."
        answered = f"{state.capitalize()}." if hold.answer else "Nobody has approved this."
        return f"{answered} {begun} {way_out(hold)}".strip()
    if hold.goes_ahead_by_itself and not hold.answer:
        return "This needs no approval. It goes ahead once its snapshot is taken."
    if hold.is_only_finishing(now):
        return "The approval has run out. What had begun may still finish."
    if state == State.APPROVED:
        return _approved_headline(hold)
    if spec.operation in ASKED_FOR and not hold.answer:
        return "Nothing has changed yet."
    if state == State.EXPIRED:
        return "What had begun did not finish in time." if hold.has_begun else "The approval was not used in time."
    following = {
        State.REJECTED: "The release is kept.",
        State.RESUMED: resume_warning(hold) or "Fix forward; an uninstall is still refused.",
    }
    return f"{_what_is_gone(hold)} {following.get(state, 'It stays held until someone answers.')}"


def _approved_headline(hold: Hold) -> str:
    spec, until = hold.spec, hold.approved_until
    if until is None:
        return "Handing over: the manager is being removed, and the release stays."
    if spec.undo:
        return f"Approved. helmhold is {'rewinding it' if spec.undo.rewind else 'bringing it back'}."
    if spec.operation == Operation.PURGE:
        return "Approved. helmhold is freeing the volumes."
    if spec.operation == Operation.REPLACE:
        return "Approved. The command that asked for this can now replace them."
    if spec.deleted and spec.operation == Operation.DELETE:
        return f"Approved. helmhold is deleting {named_deletions(spec)}."
    by_hand = spec.operation == Operation.PLANNED or not (spec.target or is_controller(spec.requester))
    return f"Approved until {until:%Y-%m-%d %H:%M} UTC. " + (
        "Run the operation now; it will not be held again." if by_hand else "Its next try goes through."
    )


def _release_facts(releases: tuple[Release, ...]) -> list[tuple[str, str]]:
    if len(releases) == 1 and releases[0].uninstalled:
        return [("Release", f"{releases[0]} was uninstalled earlier, and left this data.")]
    if len(releases) != 1:
        return [("Releases", listed([str(release) for release in releases], limit=10))]
    release = releases[0]
    running = (
        f"{release.chart} {release.chart_version}, revision {release.revision}"
        if release.revision and release.chart
        else ""
    )
    attempted = f" (the upgrade to {release.attempted_version} failed)" if release.attempted_version else ""
    upstream = (
        f"{release.deployment.name}. helmhold cannot pause it, so the fix is upstream." if release.deployment else ""
    )
    return [("Running", running + attempted), ("From", upstream)]


def _untold_line(hold: Hold) -> str:
    """Helm drops the reason for a refused delete, and Terraform's Helm provider only logs the warnings."""
    refused = hold.spec.last_refusal
    if not refused or not (refused.writer or "").startswith("terraform-provider-helm"):
        return ""
    return f'Terraform or OpenTofu printed only "failed to delete release". Give whoever ran it this id: {hold.id}'


def _pause_line(hold: Hold) -> str:
    if not hold.spec.managers:
        return ""
    manager, reach = hold.spec.managers[0], hold.spec.manager_notes.pause
    lines = {
        Pause.OURS: f"helmhold paused {manager}. {reach}".strip(),
        Pause.ALREADY: f"{manager} was already paused by its owner, and helmhold leaves that as it is.",
        Pause.LIFTED: f"helmhold lifted its pause of {manager}.",
        Pause.FAILED: f"{manager} could not be paused. Its attempts are refused all the same.",
    }
    return lines.get(hold.status.pause or Pause.NOT_NEEDED, "")


def _snapshot_line(hold: Hold) -> str:
    status = hold.status
    if status.snapshot:
        first = "Helm history" if has_helm_records(hold.spec) else "the manager"
        found = f"{listed([status.snapshot, *status.other_snapshots])}, verified: {first}, Secrets and objects."
    elif status.snapshot_error:
        waits = " Approval waits for it, or needs --without-snapshot." if hold.needs_snapshot else ""
        found = f"FAILED ({status.snapshot_error}).{waits}"
    elif hold.needs_snapshot:
        found = "Not taken yet."
    else:
        found = "None: no Helm records for this are in this cluster."
    return f"{found} {NO_VOLUME_DATA}"


def _decision_line(hold: Hold) -> str:
    if not (decision := hold.given):
        return ""
    where = f" in cluster {decision.cluster}" if decision.cluster else ""
    override = ", without a snapshot" if decision.without_snapshot else ""
    reason = f": {decision.reason}" if decision.reason else ""
    waits = " (it takes effect once a snapshot is verified)" if hold.awaits_snapshot else ""
    return f"{decision.answer} by {decision.by} via {decision.via}{where}{override}{reason}{waits}"


def _filled(facts: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple((label, text) for label, text in facts if text)


def _what_is_gone(hold: Hold) -> str:
    """Remediate checks before it first records the pause, so until then there is nothing to claim."""
    status, release = hold.status, hold.spec.release
    if status.gone:
        return f"Already gone: {listed(status.gone, 3)}."
    if status.had_begun:
        return "The uninstall had begun, so some objects may be gone; `helmhold undo` brings them back."
    if hold.spec.manager_notes.unseen:
        return "This delete was stopped, but other objects may be gone."
    if status.pause is None or EVERY in status.unchecked:
        return "helmhold has not been able to check yet whether anything is gone."
    if release and release.remote and not hold.spec.local_releases:
        elsewhere = "objects" if release.ref.listed_in else "records"
        return f"Nothing was deleted from here. The {elsewhere} are in {release.remote}."
    if status.unchecked:
        kinds = listed(status.unchecked, 3)
        return f"helmhold could not check whether any {kinds} is gone. Everything else that it checked is still there."
    if hold.spec.rule == Rule.DATA_DELETED and is_controller(hold.spec.requester):
        # A controller deletes one object after another, and one with no release and no volume leaves no trace.
        return "This delete was stopped. Nothing that helmhold checked is gone."
    return "Nothing is lost." if status.repairs else "Nothing was deleted."


def _checked_line(hold: Hold) -> str:
    """Somebody who deletes objects one by one may have deleted others, which helmhold was not asked about."""
    status = hold.status
    is_checked = status.pause is not None and EVERY not in status.unchecked
    if hold.spec.rule != Rule.DATA_DELETED or not is_checked or hold.closed or hold.answer:
        return ""
    own = "The release's objects, and the" if hold.spec.local_releases else "The"
    return f"{own} claims in the same namespace. Other objects were not checked."


def _unchecked_line(hold: Hold) -> str:
    kinds = [kind for kind in hold.status.unchecked if kind != EVERY]
    return f"helmhold may not read these kinds: {listed(kinds, 10)}" if kinds and not hold.closed else ""


def _joined_line(spec: HoldSpec) -> str:
    others = [str(ref) for ref in spec.deletions[1:]]
    return f"The same change deletes {listed(others)}." if others else ""
