"""Keeps an open Hold's quorums as the policy has them now."""

from helmhold.adapters.holds import Holds
from helmhold.guard.attempts.purges import purge_quorums
from helmhold.guard.remediate.hold_facts import history_of, managers_of, protections_of, volumes_to_purge
from helmhold.model.hold import Hold
from helmhold.model.quorum import combined
from helmhold.releases.reader import ClusterReader


def with_current_quorums(reader: ClusterReader, holds: Holds, hold: Hold) -> Hold:
    """A Hold can be older than its rule, or be written by an older version or by hand.

    A yes that falls short of the new quorums stops counting, unless its operation has already begun.
    """
    policy, cluster, stored = reader.policy, reader.cluster.name, hold.spec.quorums or ()
    if hold.closed or hold.unrecognised or hold.is_migrating or not (stored or policy.has_quorums(cluster)):
        return hold
    histories = [history_of(reader, release) for release in hold.spec.local_releases]
    if any(history and history.being_removed for history in histories):
        return hold
    protections = protections_of(reader, hold, histories, managers_of(reader, hold))
    # No gate looks at a purge again, so its volumes' own quorums have to be checked here.
    of_volumes = purge_quorums(reader, volumes_to_purge(reader, hold))
    wanted = combined(policy.looked_up_again(cluster, stored), of_volumes, *(each.quorums for each in protections))
    return hold if wanted == stored else holds.set_quorums(hold, wanted)
