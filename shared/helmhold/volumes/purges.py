"""Describes a purge, with the approvers that the policy now names for its volumes."""

from collections.abc import Sequence

from helmhold.guard.pure.purging import purge_case
from helmhold.model.base import labels_of
from helmhold.model.case import Case
from helmhold.model.kept import KeptVolume
from helmhold.model.quorum import Quorum, combined
from helmhold.releases.reader import ClusterReader


def purge_request(reader: ClusterReader, volumes: Sequence[KeptVolume], user: str) -> Case:
    return purge_case(reader.cluster.name, volumes, purge_quorums(reader, volumes), user)


def purge_quorums(reader: ClusterReader, volumes: Sequence[KeptVolume]) -> tuple[Quorum, ...]:
    """A volume that was kept before its rule existed has no quorums of its own, and goes by its namespace."""
    policy, cluster = reader.policy, reader.cluster.name
    quorums = [policy.looked_up_again(cluster, kept.quorums) for kept in volumes]
    namespaces = {kept.release_namespace or kept.claim.namespace for kept in volumes if not kept.quorums}
    if policy.has_quorums(cluster):
        quorums += [
            policy.protection(cluster, each, [labels_of(reader.namespace(each))]).quorums for each in namespaces
        ]
    return combined(*quorums)
