"""Keeps an open Hold's quorums as the policy has them now."""

from helmhold.adapters.holds import Holds
from helmhold.holds.subjects import history_of
from helmhold.model.hold import Hold
from helmhold.model.names import UNKNOWN_REQUESTER
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import merge
from helmhold.remediate.hold_facts import protection_of, volumes_to_purge
from helmhold.volumes.purges import purge_protection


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
    requester = None if hold.spec.requester == UNKNOWN_REQUESTER else hold.spec.requester
    protection = protection_of(reader.asked_by(requester), hold, histories)
    # No gate looks at a purge again, so its volumes' own quorums have to be checked here.
    of_volumes = purge_protection(reader, volumes_to_purge(reader, hold))
    wanted = merge([protection, of_volumes, *policy.looked_up_again(cluster, stored)]).quorums
    return hold if wanted == stored else holds.set_quorums(hold, wanted)
