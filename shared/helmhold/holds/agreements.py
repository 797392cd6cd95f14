"""A yes that needs more than one person. Each but the last is an agreement, and the last is the decision."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from helmhold.model.case import Case
from helmhold.model.decision import Answer, Decision
from helmhold.model.hold import Hold
from helmhold.model.quorum import Quorum, are_met
from helmhold.model.text import listed

_MAX_NAMES = 20


@dataclass(frozen=True)
class Tally:
    """What to store after one more answer. Without a decision the Hold goes on waiting."""

    agreements: tuple[Decision, ...]
    decision: Decision | None


def pending_agreements(hold: Hold, now: datetime, answer: Answer | None = None) -> list[Decision]:
    """Those that still wait for somebody else, one for each person and answer."""
    spec, distinct = hold.spec, {}
    for each in () if hold.closed else spec.agreements or ():
        is_current = (each.round, each.follows) == (spec.round, standing_since(hold))
        if is_current and now < lapses_at(hold, each) and answer in (None, each.answer):
            distinct[each.answer, *(quorum.person(each) for quorum in spec.quorums or ())] = each
    return list(distinct.values())


def lapses_at(hold: Hold, agreement: Decision) -> datetime:
    usual = agreement.at + timedelta(seconds=hold.spec.approval_seconds)
    return min(usual, agreement.until or usual)


def is_same_request(hold: Hold, case: Case, now: datetime) -> bool:
    """Whether somebody has already asked for this, with no less at stake, and is waiting for a second yes."""
    same = (hold.spec.operation, hold.spec.releases) == (case.operation, case.releases)
    return same and hold.spec.stakes.covers(case.stakes) and bool(pending_agreements(hold, now))


def naming_groups(hold: Hold, groups: Collection[str]) -> tuple[str, ...] | None:
    """A person can be in hundreds of groups, and only these need to be on record."""
    named = {name for quorum in hold.spec.quorums or () for name in quorum.approvers}
    return tuple(sorted(named.intersection(groups))) or None


def why_not_counted(hold: Hold, yes: Decision, now: datetime) -> str | None:
    quorums = hold.spec.quorums_for(yes.answer)
    if not quorums:
        return None
    if not any(quorum.admits(yes) for quorum in quorums):
        return f"{yes.by} may not {yes.answer} Hold {hold.id}, which takes {who_may(quorums)}"
    earlier = pending_agreements(hold, now, yes.answer)
    same = next((each for each in earlier if any(q.person(each) == q.person(yes) for q in quorums)), None)
    # After the policy has come to ask for fewer people, an earlier yes can be enough by itself.
    if same and not are_met(quorums, earlier):
        return f"you have already agreed to Hold {hold.id}, as {same.by}; it takes {who_may(quorums)}"
    return None


def tally(hold: Hold, given: Decision, now: datetime) -> Tally:
    if not (quorums := hold.spec.quorums_for(given.answer)):
        return Tally((), given)
    pending = pending_agreements(hold, now)
    others = [each for each in pending if each.answer != given.answer]
    earlier = [e for e in pending if e not in others and all(q.person(e) != q.person(given) for q in quorums)]
    if not are_met(quorums, [*earlier, given]):
        return Tally((*others, *earlier, given.model_copy(update={"follows": standing_since(hold)})), None)
    # Nobody has agreed to a longer allowance than the one that they asked for.
    ends = [each.until for each in (*earlier, given) if each.until]
    return Tally(tuple(earlier), given.model_copy(update={"until": min(ends, default=None)}))


def who_may(quorums: Sequence[Quorum]) -> str:
    def phrase(quorum: Quorum) -> str:
        many = "one person" if quorum.approvals == 1 else f"{quorum.approvals} different people"
        return f"{many} from {listed(quorum.approvers, _MAX_NAMES)}" if quorum.approvers else many

    return "; and ".join(dict.fromkeys(map(phrase, quorums)))


def still_needed(hold: Hold, answer: Answer, now: datetime) -> int:
    """At least this many more people."""
    agreed = pending_agreements(hold, now, answer)
    return max([1, *(quorum.approvals - quorum.count(agreed) for quorum in hold.spec.quorums or ())])


def may_be_one_person(hold: Hold, answer: Answer, now: datetime) -> bool:
    agreed = pending_agreements(hold, now, answer)
    return any(quorum.count(agreed) < len(quorum.persons(agreed)) for quorum in hold.spec.quorums or ())


def standing_since(hold: Hold) -> datetime | None:
    standing = hold.spec.decision
    return standing.at if standing and standing.round == hold.spec.round else None
