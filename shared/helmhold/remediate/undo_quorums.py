"""Whose word an undo takes: that of everybody who guards what it brings back, or what it pushes aside."""

from collections.abc import Iterator, Sequence

from helmhold.gate.attempts.requests import replacement_case
from helmhold.model.base import Json, labels_of
from helmhold.model.keys import NAMESPACE, SECRET, Kind, ObjectKey
from helmhold.model.policy import Protection
from helmhold.model.quorum import Quorum, combined
from helmhold.model.undoing import UndoRequest
from helmhold.releases.locating import releases_in
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import merge
from helmhold.undo.gather import Undo
from helmhold.undo.installed import secret_users
from helmhold.volumes.kept import KeptVolumes
from helmhold.volumes.purges import purge_protection
from helmhold.writing.plan import Plan


def undo_quorums(
    reader: ClusterReader, request: UndoRequest, undos: Sequence[Undo], plans: Sequence[Plan], user: str
) -> tuple[Quorum, ...]:
    policy, cluster = reader.policy, reader.cluster.name
    if not policy.has_quorums(cluster):
        return ()
    volumes = {name for undo in undos for name in undo.volumes}
    kept = [each for each, _ in KeptVolumes(reader.kube).all() if each.volume in volumes]
    installed = releases_in(reader, request.namespace) if request.namespace else ()
    protections = [
        purge_protection(reader, kept),
        *(reader.state(each).protection(policy, cluster) for each in installed if each.ref.name == request.name),
        *(protection for undo in undos for protection in _before_the_loss(reader, undo)),
        *_of_secret_users(reader, [obj for plan in plans for obj in plan.written if Kind.of(obj) == SECRET]),
    ]
    replacements = (
        replacement_case(reader, undo.snapshot.release if undo.snapshot else None, plan.deleted, user)
        for undo, plan in zip(undos, plans, strict=True)
        if plan.deleted
    )
    return combined(*(merge([each]).quorums for each in protections), *(case.quorums for case in replacements))


def _of_secret_users(reader: ClusterReader, secrets: Sequence[Json]) -> Iterator[Protection]:
    """A Secret can be another release's too, whichever name the request gives."""
    for namespace in {ObjectKey.of(secret).namespace for secret in secrets}:
        for history in releases_in(reader, namespace):
            users = secret_users(reader, history.ref.name, namespace, [history.ref])
            if any(map(users.include, secrets)):
                yield reader.state(history).protection(reader.policy, reader.cluster.name)


def _before_the_loss(reader: ClusterReader, undo: Undo) -> Iterator[Protection]:
    """The labels that selected a rule have gone with the release, and only its Hold and its snapshot have them."""
    policy, cluster, snapshot = reader.policy, reader.cluster.name, undo.snapshot
    if undo.loss.hold:
        yield from policy.looked_up_again(cluster, undo.loss.hold.spec.quorums)
    saved = {each.key: each.saved for each in undo.wanted if each.saved}
    labelled = [*snapshot.managers, *snapshot.records[-1:]] if snapshot else list(saved.values())
    homes = {undo.loss.snapshot.namespace} if undo.loss.snapshot else {key.namespace for key in saved}
    for home in homes - {""}:
        namespace = reader.namespace(home) or saved.get(ObjectKey.at(NAMESPACE, home)) or {}
        release = snapshot.release.name if snapshot else None
        yield from policy.protections(cluster, home, [*map(labels_of, labelled), labels_of(namespace)], release)
