"""How far an approval reaches."""

from collections.abc import Sequence
from datetime import datetime

from helmhold.guard.pure.answers import cause_persists, pauses_manager
from helmhold.model.case import Case, Operation, Release, Rule
from helmhold.model.hold import Answer, Hold

# Approving one of these deletions approves the uninstalls that a controller then runs.
LEADS_TO_UNINSTALL = (Rule.MANAGER_DELETED, Rule.NAMESPACE_DELETED, Rule.CRD_DELETED)


def approvals_for(case: Case, holds: Sequence[Hold], now: datetime) -> list[Hold]:
    """The approvals that together cover the case; none if they do not cover all of it."""
    approved = [hold for hold in holds if hold.approves(now)]
    if covering := next((hold for hold in approved if covers(hold.spec, case)), None):
        return [covering]
    planned = [hold for hold in approved if hold.spec.operation == Operation.PLANNED]
    found = [next((hold for hold in planned if _includes(hold.spec, release)), None) for release in case.releases]
    allowances = [hold for hold in found if hold] if all(found) else []
    # Planned work does not set off a change that somebody has rejected and that is still in the spec.
    rejected = (hold for hold in holds if hold.answer == Answer.REJECT and not hold.closed)
    if any(pauses_manager(hold) and cause_persists(hold) and covers(hold.spec, case) for hold in rejected):
        return []
    # A namespace can hold claims that are none of these releases'.
    shown = {key for hold in allowances for key in hold.spec.stakes.keys}
    return [] if case.rule == Rule.NAMESPACE_DELETED and not case.stakes.keys <= shown else allowances


def covers(approved: Case, case: Case) -> bool:
    """Whether a case is the approved operation itself, a retry of it, or a later step of it."""
    if approved.operation in (Operation.PLANNED, Operation.HAND_OVER):
        return False
    # Stakes shrink as an operation goes on. If they have grown, nobody has agreed to the rest.
    if not case.stakes.keys <= approved.stakes.keys:
        return False
    if approved.deleted and case.deleted and approved.deleted.key == case.deleted.key:
        same = (approved.deleted, approved.target) == (case.deleted, case.target)
        return same and all(_includes(approved, release) for release in case.releases)
    if case.deleted and any(item.key == case.deleted.key for item in approved.stakes.data):
        # One object of an approved uninstall or upgrade. A deleted record only loses track of its objects.
        return approved.rule != Rule.RECORD_DELETED and all(_includes(approved, release) for release in case.releases)
    if case.deleted or not case.releases or not all(_includes(approved, release) for release in case.releases):
        return False
    if approved.operation == Operation.DELETE:
        return case.operation == Operation.UNINSTALL and approved.rule in LEADS_TO_UNINSTALL
    return approved.operation == case.operation and case.target in ("", approved.target)


def _includes(approved: Case, release: Release) -> bool:
    for agreed in approved.releases:
        if (agreed.ref, agreed.remote) != (release.ref, release.remote):
            continue
        if release.remote:
            return agreed.manager == release.manager
        if release.records[0] in agreed.records:
            return True
        # An approved uninstall or upgrade is of one revision. No approval reaches a later release of that name.
        pinned = approved.operation in (Operation.UNINSTALL, Operation.UPGRADE)
        return not pinned and agreed.installed_at == release.installed_at
    return False
