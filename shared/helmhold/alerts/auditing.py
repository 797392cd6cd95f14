"""What an event adds to the audit log."""

from collections.abc import Iterator
from datetime import datetime

from helmhold.model.audit import Action, AuditEntry
from helmhold.model.base import digest, hour_of
from helmhold.model.case import Case
from helmhold.model.events import AnswerDeclined, Event, HoldReport, ModeChanged, Passed, SwitchChanged, VolumeReport
from helmhold.model.hold import Hold
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import NAMESPACE
from helmhold.model.names import BYPASS
from helmhold.model.text import rough_duration, span_of


def audit_entries(event: Event) -> list[AuditEntry]:
    match event.payload:
        case HoldReport(hold=hold):
            return list(_of_hold(hold))
        case Passed(case=case, reason=reason, would_hold=would_hold):
            action = Action.OBSERVED if would_hold else Action.ALLOWED
            identity = (case.fingerprint, case.requester, reason, hour_of(event.time))
            return [_of_case(case, action, identity, event.time, case.requester, f"{case.message} Passed: {reason}.")]
        case AnswerDeclined(answered=answered, reason=reason):
            entry = AuditEntry(
                id=digest(answered.to_json()),
                at=answered.at,
                cluster=event.cluster,
                action=Action.DECLINED,
                message=f"{answered.answer} changed nothing: {reason}",
                by=answered.by,
                hold=answered.hold,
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
        happenings.append((Action.KEEP, kept.kept_at, kept.by, f"{what} is kept for {span}"))
    if kept.ending:
        happenings.append((kept.ending.action, kept.ending.at, kept.ending.by, f"{what} is freed"))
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


def _of_hold(hold: Hold) -> Iterator[AuditEntry]:
    spec, ended = hold.spec, hold.status.outcome
    if attempt := spec.last_refusal:
        identity = (hold.uid, spec.round, attempt.by, hour_of(attempt.at))
        yield _of_case(spec, Action.ATTEMPT, identity, attempt.at, attempt.by, spec.message, hold.id)
    answers = [(Action.AGREEMENT, each) for each in spec.agreements or ()]
    if spec.decision:
        answers.append((Action.OVERRIDE if spec.decision.without_snapshot else Action.DECISION, spec.decision))
    for action, given in answers:
        where = f" in cluster {given.cluster}" if given.cluster else ""
        message = f"{given.answer} via {given.via}{where}" + (f": {given.reason}" if given.reason else "")
        yield _of_case(spec, action, (hold.uid, given.to_json()), given.at, given.by, message, hold.id)
    if ended:
        action, message = Action.BYPASS if ended.unapproved else Action.OUTCOME, f"{ended.state}: {ended.reason}"
        yield _of_case(spec, action, (hold.uid, spec.round), ended.at, None, message, hold.id)


def _of_case(
    case: Case, action: Action, identity: object, at: datetime, by: str | None, message: str, hold: str | None = None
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
        action=Action.BYPASS if is_bypass else Action.PROTECT_NEVER,
        message=f"{setting} was {'set on' if change.on else 'taken off'} {about}",
        by=f"field manager {change.writer}" if change.writer else None,
        namespace=about.name if about.group_kind == NAMESPACE else about.namespace or None,
    )


def _of_mode(cluster: str, change: ModeChanged) -> AuditEntry:
    message = f"the mode was changed to {change.mode}, by the gate at {change.gate}"
    return AuditEntry(
        id=digest(change.to_json()), at=change.at, cluster=cluster, action=Action.MODE, message=message, by=change.by
    )
