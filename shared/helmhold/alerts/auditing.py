"""What an event adds to the audit log."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from helmhold.model.audit import AuditAction, AuditEntry
from helmhold.model.base import digest, hour_of
from helmhold.model.case import Case, Rule
from helmhold.model.decision import Answer
from helmhold.model.events import (
    AnswerDeclined,
    Event,
    HoldReport,
    ModeChanged,
    Notice,
    Passed,
    SwitchChanged,
    VolumeReport,
)
from helmhold.model.hold import Hold
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import NAMESPACE
from helmhold.model.names import BYPASS
from helmhold.model.text import rough_duration, span_of
from helmhold.model.undoing import UNDO_INBOX, ShownPlan
from helmhold.rewind.points import RewindOccasion


def audit_entries(event: Event) -> list[AuditEntry]:
    match event.payload:
        case HoldReport(hold=hold) if hold.id == UNDO_INBOX or (hold.spec.undo and hold.spec.undo.dry_run):
            return []
        case HoldReport(hold=hold):
            return [entry.model_copy(update={"commits": hold.commits or None}) for entry in _of_hold(hold)]
        case Passed(case=case, reason=reason, would_hold=would_hold):
            action = AuditAction.OBSERVED if would_hold else AuditAction.ALLOWED
            identity = (case.fingerprint, case.requester, reason, hour_of(event.time))
            return [_of_case(case, action, identity, event.time, case.requester, f"{case.message} Passed: {reason}.")]
        case AnswerDeclined(answered=answered, reason=reason):
            entry = AuditEntry(
                id=digest(answered.to_json()),
                at=answered.at,
                cluster=event.cluster,
                action=AuditAction.DECLINED,
                message=f"{answered.answer} changed nothing: {reason}",
                by=answered.by,
                hold=answered.hold,
            )
            return [entry]
        case Notice(rule=Rule.NO_REWIND_POINT) as notice:
            entry = AuditEntry(
                id=digest(AuditAction.NO_REWIND_POINT, notice.fingerprint),
                at=event.time,
                cluster=event.cluster,
                action=AuditAction.NO_REWIND_POINT,
                message=notice.message,
                rule=notice.rule,
                namespace=notice.release.namespace,
                release=notice.release.name,
            )
            return [entry]
        case VolumeReport(kept=kept):
            return volume_entries(event.cluster, kept)
        case SwitchChanged() as change:
            return [_of_switch(event.cluster, change)]
        case ModeChanged() as change:
            return [_of_mode(event.cluster, change)]
    return []


def volume_entries(cluster: str, kept: KeptVolume) -> list[AuditEntry]:
    """The keep is entered once the claim is really gone, because until then its delete may still fail."""
    what = f"volume {kept.volume} ({kept.size}) of claim {kept.claim.path}"
    happenings: list[tuple[str, datetime, str | None, str]] = []
    if kept.until:
        span = rough_duration(span_of(kept.seconds))
        happenings.append((AuditAction.KEEP, kept.kept_at, kept.by, f"{what} is kept for {span}"))
    if kept.ending:
        happenings.append((kept.ending.action, kept.ending.at, kept.ending.by, f"{what} is freed"))
    elif kept.expired_at:
        happenings.append((AuditAction.EXPIRY, kept.expired_at, None, f"the time of {what} is up"))
    return [
        AuditEntry(
            id=digest(action, kept.volume, kept.claim.uid),
            at=at,
            cluster=cluster,
            action=action,
            message=message,
            by=by,
            namespace=kept.release_namespace or kept.claim.namespace,
            release=kept.release.name if kept.release else None,
            hold=kept.hold,
        )
        for action, at, by, message in happenings
    ]


def point_purge_entry(cluster: str, occasion: RewindOccasion, by: str, at: datetime) -> AuditEntry:
    return AuditEntry(
        id=digest(AuditAction.PURGE, occasion.id),
        at=at,
        cluster=cluster,
        action=AuditAction.PURGE,
        message=f"the rewind point of revision {occasion.revision}, from {occasion.when}, is freed",
        by=by,
        namespace=occasion.namespace,
        release=occasion.release.name,
    )


def undo_entry(
    cluster: str, plan: ShownPlan, shortfalls: Sequence[str], by: str, at: datetime, is_rewind: bool = False
) -> AuditEntry:
    action, verb = (AuditAction.REWIND, "rewound") if is_rewind else (AuditAction.UNDO, "brought back")
    return AuditEntry(
        id=digest(action, plan.source, at),
        at=at,
        cluster=cluster,
        action=action,
        message=f"{verb} {'in part ' if shortfalls or plan.lost else ''}{plan.source}",
        by=by,
        namespace=plan.namespace,
        release=plan.release,
        hold=plan.hold,
    )


def _of_hold(hold: Hold) -> Iterator[AuditEntry]:
    spec, ended = hold.spec, hold.status.outcome
    if attempt := spec.last_refusal:
        identity = (hold.uid, spec.round, attempt.by, hour_of(attempt.at))
        yield _of_case(spec, AuditAction.ATTEMPT, identity, attempt.at, attempt.by, spec.message, hold.id)
    answers = [(AuditAction.AGREEMENT, each) for each in spec.agreements or ()]
    if spec.decision:
        answers.append(
            (AuditAction.OVERRIDE if spec.decision.without_snapshot else AuditAction.DECISION, spec.decision)
        )
    for action, given in answers:
        where = f" in cluster {given.cluster}" if given.cluster else ""
        message = f"{given.answer} via {given.via}{where}" + (f": {given.reason}" if given.reason else "")
        yield _of_case(spec, action, (hold.uid, given.to_json()), given.at, given.by, message, hold.id)
    if ended and (undoing := hold.status.undo):
        by = " and ".join(yes.by for yes in hold.yeses if yes.answer == Answer.APPROVE) or spec.requester
        for part in undoing.parts:
            if not (part.plan.steps and (part.memory.taken or part.shortfalls == ())):
                continue
            shortfalls = [ended.reason] if part.shortfalls is None else part.shortfalls
            yield undo_entry(spec.cluster, part.plan, shortfalls, by, ended.at, spec.rule == Rule.REWIND)
    if ended:
        action, message = (
            AuditAction.BYPASS if ended.unapproved else AuditAction.OUTCOME,
            f"{ended.state}: {ended.reason}",
        )
        yield _of_case(spec, action, (hold.uid, spec.round), ended.at, None, message, hold.id)


def _of_case(
    case: Case,
    action: AuditAction,
    identity: object,
    at: datetime,
    by: str | None,
    message: str,
    hold: str | None = None,
) -> AuditEntry:
    return AuditEntry(
        id=digest(action, identity),
        at=at,
        cluster=case.cluster,
        action=action,
        message=message,
        by=by,
        rule=case.rule,
        namespace=case.release.namespace if case.release else None,
        release=case.release.name if case.release else None,
        hold=hold,
    )


def _of_switch(cluster: str, change: SwitchChanged) -> AuditEntry:
    about, is_bypass = change.about, change.switch == BYPASS
    setting = f"{change.switch}={'true' if is_bypass else 'never'}"
    return AuditEntry(
        id=digest(change.to_json()),
        at=change.at,
        cluster=cluster,
        action=AuditAction.BYPASS if is_bypass else AuditAction.PROTECT_NEVER,
        message=f"{setting} was {'set on' if change.on else 'taken off'} {about}",
        by=f"field manager {change.writer}" if change.writer else None,
        namespace=about.name if about.group_kind == NAMESPACE else about.namespace or None,
    )


def _of_mode(cluster: str, change: ModeChanged) -> AuditEntry:
    message = f"the mode was changed to {change.mode}, by the gate at {change.gate}"
    return AuditEntry(
        id=digest(change.to_json()),
        at=change.at,
        cluster=cluster,
        action=AuditAction.MODE,
        message=message,
        by=change.by,
    )
