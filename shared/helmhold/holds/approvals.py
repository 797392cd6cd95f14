"""How far an approval reaches."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from helmhold.holds.answers import cause_persists, is_held_without_pause, only_abandons, pauses_manager
from helmhold.model.base import Json, dig
from helmhold.model.case import ASKED_FOR, Case, Operation, Release, Rule
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold
from helmhold.model.hold_status import Pause, State
from helmhold.model.quorum import Quorum, are_met
from helmhold.model.stakes import DataObject, Tie

# Approving one of these deletions approves the uninstalls that a controller then runs.
LEADS_TO_UNINSTALL = (Rule.MANAGER_DELETED, Rule.NAMESPACE_DELETED, Rule.CRD_DELETED)


_TAKE_ONLY_THEIR_STAKES = (Rule.DATA_DELETED, Rule.NAMESPACE_DELETED)
# The garbage collector and operators get at least this long for the claims of an operation that has ended.
_CLAIMS_FOLLOW = timedelta(minutes=10)


def approvals_for(case: Case, holds: Sequence[Hold], now: datetime) -> list[Hold]:
    """The approvals that together cover the case; none if they do not cover all of it."""
    heard = [hold for hold in holds if meets_quorums_of(case, hold)]
    approved = [hold for hold in heard if hold.approves(now)]
    if covering := next((hold for hold in approved if any(covers(each, case) for each in hold.spec.cases)), None):
        return [covering]
    if consenting := next((hold for hold in heard if consents_to_loss(hold, case, now)), None):
        return [consenting]
    planned = [hold for hold in approved if _allows(hold, case, now)]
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


def _allows(hold: Hold, case: Case, now: datetime) -> bool:
    """Planned work covers any number of operations, so once its time is up it must let no further one start."""
    can_be_a_later_step = case.operation == Operation.DELETE or case.rule == Rule.MANAGER_DELETED
    return hold.spec.operation == Operation.PLANNED and (can_be_a_later_step or not hold.is_only_finishing(now))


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
    spec, in_force = hold.spec, hold.approves(now) or _is_clearing_up(hold, now)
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


def _is_clearing_up(hold: Hold, now: datetime) -> bool:
    until, ended = hold.approved_until, hold.status.outcome
    if not until or not ended or ended.state != State.DONE:
        return False
    return now < until or (hold.has_begun and now < ended.at + _CLAIMS_FOLLOW)


def is_replaced_with_consent(hold: Hold, obj: Json, quorums: Iterable[Quorum] | None, now: datetime) -> bool:
    """Whether the people whom the policy asks for have agreed to push this very object aside."""
    if hold.spec.undo and hold.status.undo:
        shown = {each.uid for plan in hold.status.undo.plans for each in plan.displaced}
        is_approved = hold.is_undoing and hold.answer == Answer.APPROVE and are_met(quorums, hold.yeses)
        return is_approved and dig(obj, "metadata", "uid") in shown
    was_shown = any(item.uid == dig(obj, "metadata", "uid") for item in hold.spec.stakes.data)
    is_approved = hold.approves(now) and are_met(quorums, hold.yeses)
    return hold.spec.operation == Operation.REPLACE and was_shown and is_approved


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
    if case.deleted and case.deleted.key in (approved.stakes.cascade or ()):
        return all(_includes(approved, release) for release in case.releases)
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


def wants_pause(hold: Hold, others: list[Hold], now: datetime) -> bool:
    if hold.unrecognised:
        return not hold.closed and hold.status.pause == Pause.OURS
    if hold.closed or hold.asks_nobody or hold.is_migrating or not pauses_manager(hold):
        return False
    if hold.answer == Answer.HAND_OVER:
        return True
    if (
        is_held_without_pause(hold)
        or hold.spec.operation == Operation.HAND_OVER
        or approvals_for(hold.spec, others, now)
    ):
        return False
    return hold.answer is None or (hold.answer == Answer.REJECT and cause_persists(hold))
