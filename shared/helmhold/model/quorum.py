"""Who may say yes, and how many of them must.

The admission policy `helmhold-quorums` counts in the same way, so that the API server enforces it too.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta

from helmhold.model.base import Model, digest
from helmhold.model.decision import BY_POLICY, Decision

# Marks a person of whom only the Kubernetes user name is known. Everyone else goes by their Slack id.
_USER = "user:"
# One rule can match hundreds of namespaces, and the API server limits what its check of an answer may cost.
_MOST_ORIGINS = 8


class Quorum(Model):
    """What one policy rule asks of a yes."""

    # Kubernetes users and groups, and Slack ids. Empty means anyone who can answer at all.
    approvers: tuple[str, ...] = ()
    approvals: int = 1
    # The Slack id of each Kubernetes user.
    people: Mapping[str, str] = {}
    # The rule has `protect: undo`, so helmhold's own approval of what can be undone is enough.
    automatic: bool = False
    # What selected the rule. With these it can be looked up again after the release and its labels have gone.
    namespace: str = ""
    labels: Mapping[str, str] = {}
    # These two only where the policy has rules that match on them, and they were known.
    release: str | None = None
    requester: str | None = None

    def __hash__(self) -> int:
        return hash((self.approvers, self.approvals))

    @property
    def terms(self) -> str:
        """The same for two quorums that ask the same, whichever releases they came from."""
        return digest(self.approvers, self.approvals, dict(self.people), self.automatic)

    def person(self, yes: Decision) -> str:
        return yes.slack_id or self.people.get(yes.by) or _USER + yes.by

    def admits(self, yes: Decision) -> bool:
        person = self.person(yes)
        names = {person, *(() if yes.slack_id else (yes.by, *(yes.groups or ())))}
        return not self.approvers or any(name in names or self.people.get(name) == person for name in self.approvers)

    def persons(self, yeses: Iterable[Decision]) -> set[str]:
        return {self.person(yes) for yes in yeses if self.admits(yes)}

    def count(self, yeses: Iterable[Decision]) -> int:
        """How many different people these are for certain.

        A Slack id and a user name that are both missing from `people` may be one person, so they never add up.
        """
        persons, linked = self.persons(yeses), set(self.people.values())
        known_in_slack = sum(not person.startswith(_USER) for person in persons)
        known_in_kubernetes = sum(person.startswith(_USER) or person in linked for person in persons)
        return max(known_in_slack, known_in_kubernetes)


def combined(*groups: Iterable[Quorum] | None) -> tuple[Quorum, ...]:
    """An operation that takes several releases has to meet the quorum of each. Their order does not matter.

    Two that ask the same today both stay, because an edit of the policy can tighten the rule of either.
    """
    by_terms: dict[str, dict[str, Quorum]] = defaultdict(dict)
    for quorum in (quorum for group in groups for quorum in group or ()):
        named = () if quorum.release is quorum.requester is None else (quorum.release, quorum.requester)
        by_terms[quorum.terms][digest(quorum.namespace, sorted(quorum.labels.items()), *named)] = quorum
    return tuple(
        by_terms[terms][origin] for terms in sorted(by_terms) for origin in sorted(by_terms[terms])[:_MOST_ORIGINS]
    )


def beyond(stored: Iterable[Quorum] | None, wanted: Iterable[Quorum] | None) -> tuple[Quorum, ...]:
    """The wanted quorums that ask something which the stored ones do not."""
    asked = {quorum.terms for quorum in stored or ()}
    return tuple(quorum for quorum in wanted or () if quorum.terms not in asked)


def behind(decision: Decision, agreements: Iterable[Decision] | None, lasts: timedelta) -> list[Decision]:
    """The decision, after the agreements that were still good when it was given."""
    same = (each for each in agreements or () if (each.answer, each.round) == (decision.answer, decision.round))
    return [*(each for each in same if each.follows != decision.at and decision.at - each.at < lasts), decision]


def are_met(quorums: Iterable[Quorum] | None, yeses: Sequence[Decision]) -> bool:
    is_automatic = any(yes.via == BY_POLICY for yes in yeses)
    return all(each.automatic if is_automatic else each.count(yeses) >= each.approvals for each in quorums or ())
