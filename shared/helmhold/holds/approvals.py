"""How far an approval reaches."""

from collections.abc import Sequence
from datetime import datetime

from helmhold.guard.pure.answers import cause_persists, pauses_manager
from helmhold.guard.pure.causes import only_abandons
from helmhold.model.case import ASKED_FOR, Case, Operation, Release, Rule
from helmhold.model.hold import Answer, Hold, State
from helmhold.model.quorum import are_met
from helmhold.model.stakes import DataObject, Tie

# Approving one of these deletions approves the uninstalls that a controller then runs.
LEADS_TO_UNINSTALL = (Rule.MANAGER_DELETED, Rule.NAMESPACE_DELETED, Rule.CRD_DELETED)


_TAKE_ONLY_THEIR_STAKES = (Rule.DATA_DELETED, Rule.NAMESPACE_DELETED)


def approvals_for(case: Case, holds: Sequence[Hold], now: datetime) -> list[Hold]:
    """The approvals that together cover the case; none if they do not cover all of it."""
    heard = [hold for hold in holds if meets_quorums_of(case, hold)]
    approved = [hold for hold in heard if hold.approves(now)]
    if covering := next((hold for hold in approved if any(covers(each, case) for each in hold.spec.cases)), None):
        return [covering]
    if consenting := next((hold for hold in heard if consents_to_loss(hold, case, now)), None):
        return [consenting]
    planned = [hold for hold in approved if hold.spec.operation == Operation.PLANNED]
    found = [next((hold for hold in planned if _includes(hold.spec, release)), None) for release in case.releases]
    allowances = [hold for hold in found if hold] if all(found) else []
    # Planned work does not set off a change that somebody has rejected and that is still in the spec.
    rejected = (hold for hold in holds if hold.answer == Answer.REJECT and not hold.closed)
    if any(pauses_manager(hold) and cause_persists(hold) and covers(hold.spec, case) for hold in rejected):
        return []
    # A namespace can hold claims that are none of these releases'.
    shown = {item.key for hold in allowances for item in hold.spec.stakes.data}
    others = [item for item in case.stakes.data if item.key not in shown and not item.tie]
    return [] if case.rule == Rule.NAMESPACE_DELETED and others else allowances


def meets_quorums_of(case: Case, hold: Hold) -> bool:
    """The gate does not take a Hold's word for who may approve: the Hold can be older than the rule, or hand-made."""
    # What an uninstall leaves can match another rule than its release did. The snapshot shows that remediate has
    # checked the Hold against the release's rule.
    is_left_over = case.releases and all(release.uninstalled for release in case.releases)
    return bool(is_left_over and hold.status.snapshot) or are_met(case.quorums, hold.yeses)


def consents_to_loss(hold: Hold, case: Case, now: datetime) -> bool:
    """Whether a delete takes only objects that an approval showed as lost, whichever release they belong to.

    The garbage collector and operators delete them later, often after the approved operation has ended.
    """
    spec, until, ended = hold.spec, hold.approved_until, hold.status.outcome
    in_force = until is not None and now < until and (ended is None or ended.state == State.DONE)
    if not in_force or spec.rule == Rule.RECORD_DELETED or case.rule not in _TAKE_ONLY_THEIR_STAKES:
        return False
    if any(_is_reinstalled(spec, release) for release in case.local_releases):
        return False
    is_planned = spec.operation == Operation.PLANNED
    # Planned work on a release says nothing about a claim that it only mounts, which may be another's.
    shown = [each for each in spec.all_stakes.data if not (is_planned and each.tie == Tie.MOUNTED)]

    def was_shown(item: DataObject) -> bool:
        return any(each.uid and each.is_same_object(item) and (is_planned or each.harm >= item.harm) for each in shown)

    # A namespace's other releases would go too, and only the ordinary rule knows whether they were approved.
    takes_releases = case.rule == Rule.NAMESPACE_DELETED and (case.local_releases or not is_planned)
    return bool(case.stakes.data) and not takes_releases and all(map(was_shown, case.stakes.data))


def still_refusing(holds: Sequence[Hold], now: datetime) -> list[Hold]:
    """Of the Holds for refused marks, those that no approval of the same release and as large a loss outweighs."""
    approved = [hold for hold in holds if hold.approves(now)]
    return [
        hold
        for hold in holds
        if hold.refuses(now)
        and not any(
            each.spec.subject == hold.spec.subject
            and each.spec.stakes.covers(hold.spec.stakes)
            and meets_quorums_of(hold.spec, each)
            for each in approved
        )
    ]


def covers(approved: Case, case: Case) -> bool:
    """Whether a case is the approved operation itself, a retry of it, or a later step of it."""
    if approved.operation in ASKED_FOR:
        return False
    if not approved.stakes.covers(case.stakes):
        return False
    if approved.deleted and case.deleted and approved.deleted.key == case.deleted.key:
        same = (approved.deleted, approved.target, approved.operation) == (case.deleted, case.target, case.operation)
        return same and all(_includes(approved, release) for release in case.releases)
    if case.deleted and any(item.key == case.deleted.key for item in approved.stakes.data):
        # One object of an approved uninstall or upgrade. A deleted record only loses track of its objects.
        return approved.rule != Rule.RECORD_DELETED and all(_includes(approved, release) for release in case.releases)
    if case.deleted and case.rule == Rule.MANAGER_DELETED and approved.rule in LEADS_TO_UNINSTALL:
        # The deletion of a manager whose own objects are managers, as in an app of apps, goes on to delete those.
        is_shown = any(release.manager == case.deleted and release.ref.listed_in for release in approved.releases)
        return is_shown and all(_includes(approved, release) for release in case.releases)
    if case.deleted or not case.releases or not all(_includes(approved, release) for release in case.releases):
        return False
    if approved.operation == Operation.DELETE:
        return case.operation == Operation.UNINSTALL and approved.rule in LEADS_TO_UNINSTALL
    targets = (approved.target,) if only_abandons(approved) else ("", approved.target)
    return approved.operation == case.operation and case.target in targets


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


def _is_reinstalled(approved: Case, release: Release) -> bool:
    return any(
        agreed.ref == release.ref and not agreed.uninstalled and agreed.installed_at != release.installed_at
        for agreed in approved.releases
    )
