"""Who may free a rewind point early."""

from collections.abc import Collection

from helmhold.model.base import labels_of
from helmhold.releases.reader import ClusterReader
from helmhold.rewind.points import RewindOccasion


def why_point_stays(reader: ClusterReader | None, occasion: RewindOccasion, in_use: Collection[str]) -> str | None:
    """There is no reader once helmhold has been removed, and then nobody has to agree."""
    if occasion.id in in_use:
        return "a rewind to it has not finished"
    if reader and (occasion.has_approvers or _has_approvers_now(reader, occasion)):
        return f"the release has approvers, so it stays until {occasion.until:%Y-%m-%d %H:%M} UTC"
    return None


def _has_approvers_now(reader: ClusterReader, occasion: RewindOccasion) -> bool:
    policy, cluster = reader.policy, reader.cluster.name
    if not policy.has_quorums(cluster):
        return False
    if history := reader.history(occasion.release):
        return bool(reader.state(history).protection(policy, cluster).quorums)
    labels = [labels_of(reader.namespace(occasion.namespace))]
    return any(each.quorums for each in policy.protections(cluster, occasion.namespace, labels, occasion.release.name))
