"""An event in, findings out. It is pure, and needs no credentials."""

from collections.abc import Iterator
from dataclasses import replace

from helmhold.managers import MANAGERS
from helmhold.managers.applier import Applier
from helmhold.managers.roles import Orphaning, Previewing
from helmhold.model.base import annotations_of, dig
from helmhold.model.case import Rule
from helmhold.model.errors import BadInput
from helmhold.model.events import (
    Event,
    Finding,
    HoldChanged,
    IntentChanged,
    ManagerChanged,
    ParcelWaiting,
    RecordChanged,
    VolumeChanged,
    WarningSeen,
)
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.names import PAUSED
from helmhold.model.record import Status


def classify(event: Event) -> list[Event]:
    match event.payload:
        case ManagerChanged() as change:
            try:
                findings = list(_manager_findings(change))
            except (TypeError, AttributeError, ValueError):
                # The object is raw JSON. Delivering it again would not change its shape.
                raise BadInput("the event's manager object does not fit its kind") from None
        case RecordChanged() as change:
            findings = list(_record_findings(change))
        case HoldChanged(hold=hold, written=written):
            release = hold.spec.release.ref if hold.spec.release else None
            manager = next((ref.key for ref in hold.spec.managers), None)
            findings = [
                Finding(
                    message="the Hold changed", hold=hold.id, hold_written=written, release=release, manager=manager
                )
            ]
        case VolumeChanged(volume=volume):
            findings = [Finding(message="a volume changed", volume=volume)]
        case ParcelWaiting(parcel=parcel):
            findings = [Finding(message="a Secret's old values are waiting", parcel=parcel)]
        case IntentChanged(intent=intent):
            findings = [Finding(message="an Intent changed", intent=intent)]
        case WarningSeen(about=about, reason=reason) if about.group_kind in MANAGERS:
            findings = [Finding(message=f"{about} reports {reason}", manager=about)]
        case _:
            findings = []
    # An id that follows from the input makes a redelivery recognisable downstream.
    return [replace(event, payload=found, id=f"{event.id}.{number}") for number, found in enumerate(findings)]


def _manager_findings(change: ManagerChanged) -> Iterator[Finding]:
    obj, key = change.manager, ObjectKey.of(change.manager)
    if not (manager := MANAGERS.get(Kind.of(obj))):
        return
    before, after = (obj, None) if change.deleted else (change.previous, obj)
    orphans = manager.orphans(before, after) if before and isinstance(manager, Orphaning) else ()
    for orphan in orphans:
        yield Finding(rule=Rule.RELEASE_ORPHANED, message=orphan.message, release=orphan.ref, manager=key)
    installed = manager.installed(obj)
    release = installed[0].ref if installed else None
    if change.deleted:
        yield Finding(message=f"{key} is gone", release=release, manager=key)
    elif isinstance(manager, Applier) and any(manager.needs_a_look(view) for view in (obj, change.previous) if view):
        yield Finding(message=f"{key} has or had something to prune", release=release, manager=key)
    elif risks := manager.risks(obj, installed, {}):
        yield from (Finding(rule=r.rule, message=r.message, release=r.release.ref, manager=key) for r in risks)
    elif PAUSED in annotations_of(obj) or (change.previous and manager.pause.is_set(change.previous)):
        yield Finding(message=f"{key} is or was paused", release=release, manager=key)
    elif any(each.namespace is None for each in installed):
        yield Finding(message=f"only Helm's record shows what {key} has installed", release=release, manager=key)
    if (
        installed
        and before
        and after
        and isinstance(manager, Previewing)
        and any(dig(before, *path) != dig(after, *path) for path in manager.upgrade_signs)
    ):
        # With no release, so that fetching a chart does not queue ahead of the release's Holds.
        yield Finding(rule=Rule.SUBCHART_TOGGLED, message=f"{key} may switch a subchart", manager=key)


def _record_findings(change: RecordChanged) -> Iterator[Finding]:
    record = change.record
    revision = f"revision {record.revision} of {record.ref}"
    if change.deleted:
        yield Finding(message=f"{revision} is gone", release=record.ref)
    elif record.status == Status.FAILED:
        yield Finding(rule=Rule.UPGRADE_FAILED, message=f"{revision} failed", release=record.ref)
    elif record.status == Status.UNINSTALLING and not record.admitted:
        yield Finding(rule=Rule.UNINSTALL, message=f"{revision} was marked without the gate", release=record.ref)
    elif record.status in (Status.DEPLOYED, Status.UNINSTALLED):
        yield Finding(message=f"{revision} is {record.status}", release=record.ref)
