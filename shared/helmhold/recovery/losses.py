"""Finds what there is to undo, from the Holds, the kept volumes and the snapshots."""

from collections.abc import Callable, Sequence
from functools import partial

from pyrage.x25519 import Identity

from helmhold.adapters.holds import Holds
from helmhold.model.base import dig, utc_now
from helmhold.model.errors import BadInput, Refused
from helmhold.model.hold import Hold
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.recovery.pure.undo_source import Loss, latest_loss
from helmhold.recovery.snapshots import Snapshots
from helmhold.recovery.undo import Undo
from helmhold.recovery.volumes import KeptVolumes
from helmhold.releases.reader import ClusterReader, GuardedCluster


class LossFinder:
    def __init__(
        self, cluster: GuardedCluster, snapshots: Snapshots, identities: Callable[[], Sequence[Identity]]
    ) -> None:
        self._cluster = cluster
        self._snapshots = snapshots
        self._identities = identities
        self._kept = [kept for kept, _ in KeptVolumes(cluster.kube).all()]

    def of_release(self, name: str, namespace: str, snapshot_id: str | None = None) -> list[Undo]:
        """Empty for a release that is installed and has lost nothing."""
        named = [each for each in self._snapshots.names(self._cluster.name) if each.release == name]
        names = [n for n in named if namespace in (n.storage_namespace, n.namespace, n.ref.home)]
        # Helm's old records can be there too, under the same name, after a manager that writes none has taken over.
        newest = names[-1].ref if names and names[-1].ref.listed_in else None
        names = [n for n in names if (n.ref == newest if newest else n.storage_namespace == namespace)] or names
        kept = [each for each in self._kept if each.is_of(name, namespace)]
        if not names and not kept:
            raise BadInput(f"cluster {self._cluster.name} has no snapshot and no kept volume of {namespace}/{name}")
        if snapshot_id:
            chosen = next((each for each in names if each.id == snapshot_id), None)
            if not chosen:
                raise BadInput(f"there is no snapshot {snapshot_id} of {namespace}/{name}")
            snapshot = self._snapshots.read(chosen, self._identities())
            bound = {ObjectKey.of(obj) for obj in snapshot.objects if dig(obj, "spec", "volumeName")}
            then = Loss(chosen.taken_at, chosen)
            return [Undo(self._cluster, then, snapshot, lambda each: each in kept and each.claim.key not in bound)]
        refs = {each.ref for each in names}
        holds = Holds(self._cluster.kube).about(refs)
        loss = latest_loss([hold for hold in holds if refs & {r.ref for r in hold.spec.releases}], kept, names)
        history = ClusterReader(self._cluster).history(names[-1].ref) if names else None
        # A removal that needed no approval leaves neither a Hold nor a volume.
        is_gone = names and not (history and history.installed)
        # An interrupted `undo --replace` can have removed the newer release's records itself.
        is_resumed = any(each.undoing_since for each in kept)
        if is_gone and (not loss or (loss.at < names[-1].taken_at and not is_resumed)):
            loss = Loss(names[-1].taken_at, names[-1])
        return [self._undo(loss, lambda each: each.is_of(name, namespace))] if loss else []

    def of_hold(self, hold: Hold) -> list[Undo]:
        kept = [each for each in self._kept if each.hold == hold.id]
        undos = []
        for ref in dict.fromkeys(release.ref for release in hold.spec.releases if not release.remote):
            own = [each for each in kept if each.release == ref]
            if loss := latest_loss([hold], own, self._snapshots.names(self._cluster.name, ref)):
                undos.append(self._undo(loss, partial(_is_of_release, ref)))
        if (not undos or any(not each.release for each in kept)) and (loss := latest_loss([hold], kept, [])):
            undos.append(self._undo(loss, lambda each: each.hold == hold.id))
        if not undos:
            raise Refused(f"Hold {hold.id} is {hold.state(utc_now())}, and nothing went ahead that could be undone")
        return undos

    def _undo(self, loss: Loss, is_its_own: Callable[[KeptVolume], bool]) -> Undo:
        snapshot = self._snapshots.read(loss.snapshot, self._identities()) if loss.snapshot else None
        return Undo(self._cluster, loss, snapshot, is_its_own)


def _is_of_release(ref: ReleaseRef, kept: KeptVolume) -> bool:
    return kept.release == ref
