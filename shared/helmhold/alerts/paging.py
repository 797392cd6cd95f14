"""What wakes a person, and how it is put to PagerDuty and to Alertmanager."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from helmhold.alerts.alert import Alert
from helmhold.alerts.message import clip
from helmhold.alerts.modes import MODE_CHANGED
from helmhold.alerts.page_text import runbook_link
from helmhold.alerts.pages import FEW
from helmhold.alerts.silence import SILENCE
from helmhold.alerts.updates import BAD_ENDINGS, LOST, AlertUpdate
from helmhold.model.base import Json, digest
from helmhold.model.hold_status import State
from helmhold.model.policy import Mode

# Alertmanager ends an alert that is not repeated for this long. helmhold resolves its alerts itself, so this is long:
# an outage of ours should not look like an answer.
ALERT_LIFETIME = timedelta(days=1)
# Alertmanager ignores an end that lies ahead on its own clock, if it already has a later one.
_CLOCK_SKEW = timedelta(minutes=5)
_MAX_SUMMARY = 1024
# With these limits, an incident stays well below the 512 KB that PagerDuty takes, even if JSON escapes every character.
_MAX_ALERT_TEXT, _MAX_LINE = 4000, 300
_MAX_LISTED = 50
_ENDING_NAMES = {LOST: "HelmholdUnapprovedLoss", State.FAILED.value: "HelmholdMigrationFailed"}


def with_urgency(update: AlertUpdate) -> AlertUpdate:
    """The update as anything that pages has to order it and tell it from others."""
    changes: dict[str, object] = {}
    if update.rule == MODE_CHANGED:
        # The change back to enforce mode has to find the page that it resolves.
        is_off = update.status == Mode.OBSERVE
        changes = {"key": digest(MODE_CHANGED, update.cluster), "cause": MODE_CHANGED, "gist": update.key}
        changes |= {"needs_person": is_off, "old": not is_off}
    elif update.is_quiet:
        changes = {"gist": digest(update.gist, "quiet")}
    elif update.question and update.needs_person:
        # Time alone makes a Hold urgent, with no write that would raise its rank.
        changes = {"rank": (*update.rank, 1)}
    return update.model_copy(update=changes)


def for_pagers(update: AlertUpdate) -> list[AlertUpdate]:
    """The updates that a pager should get. Each pages for as long as it `needs_person`."""
    update = with_urgency(update)
    if not update.question:
        return [update] if update.cause in (SILENCE, MODE_CHANGED) else []
    if update.is_quiet:
        # It opens no page, but it ends one that the Hold had earned before.
        return [update.model_copy(update={"needs_person": False, "old": True})]
    if update.status not in BAD_ENDINGS or update.old:
        return [update]
    # A bad ending gets an incident of its own, because an incident that somebody has acknowledged notifies nobody.
    ending = {"key": digest(_episode(update), update.status), "cause": digest(update.cause, update.status)}
    return [update.model_copy(update=ending | {"needs_person": True}), update]


def wakes_somebody(update: AlertUpdate) -> bool:
    return (update.needs_person and not update.is_quiet) or update.status in BAD_ENDINGS


def incident_key(rows: Sequence[AlertUpdate]) -> str:
    """This follows from the first alert, so a process that cannot read the store arrives at the same key."""
    return f"helmhold-{_episode(rows[0])}"


def awaits_answer(row: AlertUpdate) -> bool:
    return row.needs_person and row.question is not None and row.status not in BAD_ENDINGS


def pagerduty_payload(paging: Sequence[AlertUpdate]) -> Json:
    first = paging[0]
    more = f" (and {len(paging) - 1} more with the same cause)" if len(paging) > 1 else ""
    in_full = enumerate(paging[:FEW], start=1)
    details = {f"{number}. {clip(row.alert.title, _MAX_LINE)}": _text(row.alert) for number, row in in_full}
    if others := paging[FEW:]:
        listed = (f"{row.cluster} {row.question.hold if row.question else ''}" for row in others[:_MAX_LISTED])
        details[f"{len(others)} more"] = "\n".join(clip(line.strip(), _MAX_LINE) for line in listed)
    place = {"source": first.cluster or "helmhold", "group": first.namespace, "component": first.subject}
    return {
        "summary": clip(_summary(first), _MAX_SUMMARY - len(more)) + more,
        "severity": _severity(first),
        "class": first.rule,
        "custom_details": details,
    } | {name: clip(value, _MAX_LINE) for name, value in place.items() if value}


def pagerduty_links(paging: Sequence[AlertUpdate]) -> Json:
    link = runbook_link(paging[0])
    return {"links": [{"href": link, "text": "Runbook"}]} if link else {}


def alertmanager_alert(row: AlertUpdate, since: datetime, now: datetime) -> Json:
    """Alertmanager knows an alert by its labels, so none of them may change while it fires."""
    of_cluster = "HelmholdProtectionOff" if row.rule == MODE_CHANGED else "HelmholdClusterSilent"
    name = "HelmholdHoldWaiting" if row.question else of_cluster
    labels = {
        "alertname": _ENDING_NAMES.get(row.status, name) if row.needs_person else name,
        "severity": _severity(row),
        "cluster": row.cluster,
        "namespace": row.namespace,
        "rule": row.rule,
        "hold": row.question.hold if row.question else "",
        "cause": row.cause,
        "episode": _episode(row),
    }
    ends = now + ALERT_LIFETIME if row.needs_person else now - _CLOCK_SKEW
    annotations = {"summary": clip(_summary(row), _MAX_SUMMARY), "description": _text(row.alert)}
    link = runbook_link(row)
    return {
        "labels": {label: value for label, value in labels.items() if value},
        "annotations": annotations | ({"runbook_url": link} if link else {}),
        "startsAt": min(since, ends).isoformat(timespec="milliseconds"),
        "endsAt": ends.isoformat(timespec="milliseconds"),
    }


def _episode(row: AlertUpdate) -> str:
    """A Hold that a new attempt reopens pages anew."""
    return digest(row.key, row.question.round if row.question else 0)


def _severity(row: AlertUpdate) -> str:
    return "warning" if row.cause == SILENCE else "critical"


def _summary(row: AlertUpdate) -> str:
    return f"{row.alert.title}. {row.alert.headline}"


def _text(alert: Alert) -> str:
    """The commands come before the facts, so that they are never cut off."""
    commands = (f"{choice.command}  # {choice.consequence}" for choice in alert.choices)
    lines = [alert.headline, *commands, *(f"{label}: {text}" for label, text in alert.facts)]
    text = "\n".join(clip(line, 2 * _MAX_LINE) for line in lines)
    return text if len(text) <= _MAX_ALERT_TEXT else f"{text[: _MAX_ALERT_TEXT - 1]}…"
