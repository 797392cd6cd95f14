"""Describes a purge, with the approvers that the policy now names for its volumes."""

from collections.abc import Sequence

from helmhold.model.base import labels_of
from helmhold.model.case import Case
from helmhold.model.kept import KeptVolume
from helmhold.model.policy import NO_RELEASE, Protection
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import merge
from helmhold.volumes.purge_case import purge_case


def purge_request(reader: ClusterReader, volumes: Sequence[KeptVolume], user: str) -> Case:
    return purge_case(reader.cluster.name, volumes, purge_protection(reader, volumes).quorums, user)


def purge_protection(reader: ClusterReader, volumes: Sequence[KeptVolume]) -> Protection:
    """A volume that was kept before its rule existed has no quorums of its own, and goes by its namespace."""
    policy, cluster = reader.policy, reader.cluster.name
    protections = [each for kept in volumes for each in policy.looked_up_again(cluster, kept.quorums)]
    if policy.has_quorums(cluster):
        for kept in (each for each in volumes if not each.quorums):
            home, release = kept.release_namespace or kept.claim.namespace, kept.release
            labels = [labels_of(reader.namespace(home))]
            protections += policy.protections(cluster, home, labels, release.name if release else NO_RELEASE)
    return merge(protections)
