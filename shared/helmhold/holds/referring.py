"""One answer for a release whose manager is in one cluster, and whose data is in another.

The question is asked beside the data, because only there can it show the loss, have a snapshot, and be put to that
cluster's approvers. The Hold beside the manager keeps the pause, and follows the answer.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from helmhold.holds.agreements import Tally, standing_since
from helmhold.holds.answers import was_acted_on
from helmhold.managers import PRUNERS
from helmhold.model.case import Case, Operation, Release, Rule
from helmhold.model.decision import Answer, Decision
from helmhold.model.hold import Hold
from helmhold.model.hold_status import ReferredHold, State
from helmhold.model.quorum import are_met, behind
from helmhold.model.text import listed

_TAKEN_UP_WITHIN = timedelta(minutes=1)


def can_be_referred(hold: Hold) -> bool:
    """Not if anything is at stake here too, as when a namespace goes."""
    spec = hold.spec
    only_uninstalls = all(
        each.operation == Operation.UNINSTALL or each.rule == Rule.MANAGER_DELETED for each in spec.cases
    )
    # A pruner's delete takes more than releases, and no manager that could ask is part of its Hold.
    if any(ref.group_kind in PRUNERS for ref in spec.deletions):
        return False
    return only_uninstalls and bool(spec.releases) and all(release.remote for release in spec.releases)


def follows_referral(hold: Hold) -> bool:
    """Until somebody answers it here."""
    is_free = not hold.decision or hold.decision.cluster is not None
    return is_free and not hold.closed and can_be_referred(hold)


def has_referral_work(hold: Hold) -> bool:
    referral = hold.status.referral
    if not referral:
        return follows_referral(hold)
    # An approval that was given here leaves the question there to be answered too.
    return bool(referral.holds) and (hold.closed or hold.answer != Answer.APPROVE or follows_referral(hold))


def awaited_elsewhere(hold: Hold) -> list[ReferredHold]:
    """The unanswered Holds that this one will follow. While there are any, it needs nobody itself."""
    referral = hold.status.referral
    if not referral or referral.problem or not follows_referral(hold):
        return []
    return [each for each in referral.holds if not each.is_answered]


def question_text(hold: Hold) -> str:
    """It names all that a yes sets off, because the releases that have no data get no Hold of their own."""
    spec = hold.spec
    releases = [f"{each} in {each.remote}" for each in spec.releases]
    more = f" A yes also counts towards all of these: {listed(releases, 10)}." if len(releases) > 1 else ""
    return f"In cluster {spec.cluster}: {spec.message}{more}"


def referred_case(hold: Hold, uninstall: Case) -> Case:
    """The uninstall as the other cluster's gate will see it, with the cause that only this cluster knows."""
    spec = hold.spec
    ways_out = f"To fix forward or hand over, use Hold {hold.id} in cluster {spec.cluster}."
    changes = {
        "rule": spec.rule,
        "message": question_text(hold),
        "fix": f"{spec.fix} {ways_out}".strip(),
        "release": uninstall.release and uninstall.release.model_copy(update={"manager": None}),
        "target": "",
        "referred_by": referrer(hold),
        "referred_commits": hold.commits or None,
    }
    return uninstall.model_copy(update=changes)


def referrer(hold: Hold) -> str:
    return f"{hold.spec.cluster}/{hold.id}"


def still_asks(there: Hold, hold: Hold, release: Release) -> bool:
    """Not once a delete has joined our Hold, because a yes would then set off more than it showed."""
    is_ours = (there.spec.referred_by, there.spec.message) == (referrer(hold), question_text(hold))
    ended = there.status.outcome
    return is_ours and there.spec.subject == str(release.ref) and (not ended or ended.state == State.DONE)


def is_neglected(there: Hold, now: datetime) -> bool:
    since = there.given.at if there.given else there.opened_at
    return there.state(now) == State.SECURING and now - since > _TAKEN_UP_WITHIN


def is_answered(there: Hold, now: datetime) -> bool:
    """A yes is not followed before the last snapshot there. Until then our Hold must not ask for a person itself."""
    if not there.decision:
        return False
    is_taken_up = there.answer != Answer.APPROVE or there.closed or was_acted_on(there, now)
    return is_taken_up or now - there.decision.at > _TAKEN_UP_WITHIN


def answer_to_follow(hold: Hold, others: Sequence[Hold], now: datetime) -> Tally | None:
    """One no is enough. A yes takes every one of them, from people who could have given it here too."""
    if rejected := next((each for each in others if each.answer == Answer.REJECT), None):
        return None if hold.answer == Answer.REJECT else _copied(hold, rejected)
    # Remediate takes the last snapshot there before it writes the state.
    if hold.answer == Answer.APPROVE or not others or not all(_lets_go(each, now) for each in others):
        return None
    copies = [_copied(hold, each) for each in others]
    lasts = timedelta(seconds=hold.spec.approval_seconds)
    if not all(c.decision and are_met(hold.spec.quorums, behind(c.decision, c.agreements, lasts)) for c in copies):
        return None
    first_to_end = min(others, key=lambda each: each.approved_until or now)
    return copies[others.index(first_to_end)]


def _lets_go(there: Hold, now: datetime) -> bool:
    return there.answer == Answer.APPROVE and (there.closed or (there.approves(now) and was_acted_on(there, now)))


def _copied(hold: Hold, there: Hold) -> Tally:
    here = {"cluster": there.spec.cluster, "round": hold.spec.round}
    persons: dict[object, Decision] = {}
    for yes in reversed(there.yeses):
        persons.setdefault(tuple(quorum.person(yes) for quorum in hold.spec.quorums or ()) or yes.by, yes)
    last, *earlier = persons.values()
    agreements = tuple(each.model_copy(update=here | {"follows": standing_since(hold)}) for each in reversed(earlier))
    return Tally(agreements, last.model_copy(update=here | {"until": there.approved_until}))


def is_needless(there: Hold, hold: Hold, now: datetime) -> bool:
    """For a Hold that ours has stopped following. If both are approved, the uninstall still has to pass there."""
    both_approve = hold.answer == there.answer == Answer.APPROVE and hold.state(now) != State.WITHDRAWN
    return there.spec.referred_by == referrer(hold) and not there.closed and not both_approve
