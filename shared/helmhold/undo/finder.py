"""Finds what there is to undo, from the Holds, the kept volumes and the snapshots."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from helmhold.adapters.holds import Holds
from helmhold.adapters.store import StoreError
from helmhold.model.errors import BadInput, Refused
from helmhold.model.hold import Hold
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import NAMESPACE, ObjectKey, ReleaseRef
from helmhold.model.names import NAMESPACE_CONTROLLER
from helmhold.model.text import listed
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.snapshot import Snapshot, SnapshotName
from helmhold.undo.gather import Undo
from helmhold.undo.losses import Loss, Swap, latest_loss, missing_snapshot, swapped_out
from helmhold.undo.origins import bindings
from helmhold.undo.sources import Basis, Sources, lost_cluster_command
from helmhold.volumes.kept import KeptVolumes


class LossFinder:
    def __init__(self, cluster: GuardedCluster, snapshots: Snapshots, sources: Sources) -> None:
        self._cluster = cluster
        self._snapshots = snapshots
        self._sources = sources
        self._kept = [kept for kept, _ in KeptVolumes(cluster.kube).all()]

    def of_name(self, name: str, namespace: str, snapshot_id: str | None = None) -> list[Undo]:
        """The name is a release's, a claim's or a kept volume's. A release is often named like its claim."""
        volumes = [each for each in self._kept if each.goes_by(name, namespace)]
        if snapshot_id or not volumes:
            return self.of_release(name, namespace, snapshot_id)
        is_a_release = self._snapshots_of(name, namespace) or any(each.is_of(name, namespace) for each in self._kept)
        if is_a_release and (undos := self.of_release(name, namespace)):
            return undos
        newest = max(volumes, key=lambda each: (not each.displaced, not each.leftover, each.kept_at))
        undo = self._undo(Loss(newest.kept_at, None, volume=newest.volume), lambda each: each.goes_by(name, namespace))
        undo.add_objects(self._sources.keys_of(newest))
        return [undo]

    def of_rewind(self, name: str, namespace: str) -> Undo | None:
        """The way back to what a rewind swapped out, if that is the last thing that happened to the release."""
        names = self._snapshots_of(name, namespace)
        records = self._cluster.records.raw(names[-1].ref) if any(each.is_set_aside for each in names) else []
        kept = [each for each in self._kept if each.is_of(name, namespace)]
        if not (found := swapped_out(records, names, kept)):
            return None
        undo = self._undo(Loss(found.taken_at, found, is_chosen=True, swap=Swap.BACK), lambda _: False)
        undo.source = f"{namespace}/{name} as it was before its rewind"
        undo.notes.append("What was written since the rewind is left on the present volumes, which are kept.")
        return undo if undo.volumes & {each.volume for each in kept} else None

    def passed_over(self, name: str, namespace: str, undos: Sequence[Undo]) -> list[KeptVolume]:
        """The kept volumes of that name which these undos leave where they are."""
        taken = {volume for each in undos for volume in each.volumes}
        named = (each for each in self._kept if each.is_of(name, namespace) or each.goes_by(name, namespace))
        return [each for each in named if each.volume not in taken]

    def _snapshots_of(self, name: str, namespace: str) -> list[SnapshotName]:
        names = self._snapshots.names_of(self._cluster.name, name, namespace)
        # Helm's old records can be there too, under the same name, after a manager that writes none has taken over.
        newest = names[-1].ref if names and names[-1].ref.listed_in else None
        return [n for n in names if (n.ref == newest if newest else n.storage_namespace == namespace)] or names

    def of_release(self, name: str, namespace: str, snapshot_id: str | None = None) -> list[Undo]:
        """Empty for a release that is installed and has lost nothing."""
        names = self._snapshots_of(name, namespace)
        kept = [each for each in self._kept if each.is_of(name, namespace)]
        if not names and not kept:
            raise BadInput(self._nothing_known(name, namespace))
        if snapshot_id:
            chosen = next((each for each in names if each.id == snapshot_id), None)
            if not chosen:
                raise BadInput(f"there is no snapshot {snapshot_id} of {namespace}/{name}")
            source = self._sources.open(Loss(chosen.taken_at, chosen, is_chosen=True), kept)
            bound = bindings(source.snapshot) if source.snapshot else {}
            return [self._from(source, lambda each: each.is_of(name, namespace) and each.claim.key not in bound)]
        of_any_cluster, names = names, self._sources.own_if_any(names)
        refs = {each.ref for each in names} or {each.release for each in kept if each.release}
        about = Holds(self._cluster.kube).about(refs)
        holds = [hold for hold in about if refs & {release.ref for release in hold.spec.releases}]
        loss = latest_loss(holds, kept, names)
        # What was lost here has nothing to do with the cluster that `--cluster` names.
        is_asked_for = self._cluster.name != self._sources.own_name
        if (is_asked_for or not loss) and self._sources.is_of_a_lost_cluster(names):
            return [self._undo(Loss(names[-1].taken_at, names[-1]), lambda _: False)]
        ref = names[-1].ref if names else next(iter(refs), None)
        is_gone = bool(ref and self._is_gone(ref))
        if loss and ref:
            self._refuse_a_wrong_store(loss, ref, names, kept)
        # An interrupted `undo --replace` can have removed the newer release's records itself.
        is_resumed = any(each.undoing_since for each in kept)
        # A removal that needed no approval leaves neither a Hold nor a volume.
        if names and is_gone and (not loss or (loss.at < names[-1].taken_at and not is_resumed)):
            loss = Loss(names[-1].taken_at, names[-1], is_clean_up=bool(loss and loss.is_clean_up))
        if not loss:
            return []
        undo = self._undo(loss, lambda each: each.is_of(name, namespace))
        if is_gone and not loss.snapshot and not loss.is_clean_up:
            undo.lost[str(ref)] = f"The objects and history of {ref}: no snapshot was taken of it."
        if not undo.loss.lost_cluster and (earlier := self._sources.left_behind(of_any_cluster)):
            command = lost_cluster_command(earlier)
            undo.notes.append(f"The volumes that it had in an earlier cluster are not here. If that is lost: {command}")
        return [undo]

    def of_hold(self, hold: Hold) -> list[Undo]:
        kept = [each for each in self._kept if each.hold == hold.id]
        undos = []
        for ref in dict.fromkeys(release.ref for release in hold.spec.releases if not release.remote):
            own = [each for each in kept if each.release == ref]
            names = self._sources.own_if_any(self._snapshots.names(self._cluster.name, ref))
            if loss := latest_loss([hold], own, names):
                self._refuse_a_wrong_store(loss, ref, names, own)
                undos.append(self._undo(loss, partial(_is_of_release, ref)))
        # A snapshot that was taken for a namespace's deletion has the claims of no release too.
        taken = {volume for each in undos for volume in each.volumes}
        has_more = any(not each.release and each.volume not in taken for each in kept)
        if (not undos or has_more) and (loss := latest_loss([hold], kept, [])):
            undos.append(self._undo(loss, lambda each: each.hold == hold.id))
        if not undos:
            state = hold.state(self._cluster.kube.now())
            raise Refused(f"Hold {hold.id} is {state}, and nothing went ahead that could be undone")
        return undos

    def _is_gone(self, ref: ReleaseRef) -> bool:
        history = ClusterReader(self._cluster).history(ref)
        return not (history and history.installed)

    def _nothing_known(self, name: str, namespace: str) -> str:
        """Another cluster's snapshot is never taken unasked, because that cluster may be alive and using the disks."""
        said = (
            f"cluster {self._cluster.name} has no snapshot and no kept volume of {namespace}/{name}, "
            f"with the store {self._snapshots.store.location}"
        )
        try:
            elsewhere = self._snapshots.names_elsewhere(self._cluster.name, name, namespace)
        except StoreError:
            # A bucket may let an agent list only its own cluster's folder.
            return said
        others = sorted({each.cluster for each in elsewhere})
        return f"{said}. If this cluster replaces {listed(others)}, name that with --cluster" if others else said

    def _refuse_a_wrong_store(
        self, loss: Loss, ref: ReleaseRef, names: Sequence[SnapshotName], kept: Sequence[KeptVolume]
    ) -> None:
        taken = [each for each in kept if loss.took(each)]
        # Retention removes the snapshot of a loss that was made good long ago.
        if not (taken or self._is_gone(ref)):
            return
        knows_cluster = self._snapshots.has_any_of(self._cluster.name)
        if not (missing := missing_snapshot(loss, ref, names, knows_cluster)):
            return
        older = [each for each in names if each.taken_at <= loss.at and not each.is_set_aside]
        otherwise = [f"--snapshot {each.id} uses an older one" for each in older[-1:]] or [
            f"`helmhold undo {each.volume} -n {each.claim.namespace}` brings back one claim alone" for each in taken[:1]
        ]
        raise Refused(
            f"{self._snapshots.store.location} does not have {missing}, and nothing was changed. Give --store the "
            f"store that helmhold writes to, which `helmhold doctor` names"
            + "".join(f". If the snapshot is lost for good, {way}" for way in otherwise)
        )

    def _undo(self, loss: Loss, is_its_own: Callable[[KeptVolume], bool]) -> Undo:
        return self._from(self._sources.open(loss, [each for each in self._kept if is_its_own(each)]), is_its_own)

    def _from(self, source: Basis, is_its_own: Callable[[KeptVolume], bool]) -> Undo:
        rest = self._rest_of_namespaces(source)
        loss, snapshot = replace(source.loss, namespaces=frozenset(rest)), source.snapshot
        objects = [obj for each in rest.values() for obj in each.objects]
        if snapshot:
            unsaved = {kind for each in (snapshot, *rest.values()) for kind in each.unsaved}
            whole = {"objects": [*snapshot.objects, *objects], "unsaved": tuple(sorted(unsaved))}
            snapshot = snapshot.model_copy(update=whole)

        def comes_back(kept: KeptVolume) -> bool:
            # The namespace controller has no name of its own without --use-service-account-credentials.
            was_shown = loss.hold is not None and kept.hold == loss.hold.id
            went_with_its_namespace = kept.claim.namespace in rest and (was_shown or kept.by == NAMESPACE_CONTROLLER)
            return is_its_own(kept) or (went_with_its_namespace and not kept.release)

        undo = Undo(self._cluster, loss, snapshot, comes_back)
        if not snapshot and objects:
            undo.add_objects([obj for obj in objects if ObjectKey.of(obj).namespace])
        undo.notes += source.notes
        undo.lost |= source.lost
        return undo

    def _rest_of_namespaces(self, source: Basis) -> dict[str, Snapshot]:
        name, hold = source.loss.snapshot, source.loss.hold
        # Whoever names a snapshot wants what it has, and nothing else.
        if source.loss.is_chosen:
            return {}
        deleted = [each.name for each in hold.spec.deletions if each.group_kind == NAMESPACE] if hold else []
        namespaces = dict.fromkeys([name.namespace, *deleted] if name else deleted)
        return {each: found for each in namespaces if (found := self._sources.rest_of_namespace(each, source))}


def _is_of_release(ref: ReleaseRef, kept: KeptVolume) -> bool:
    return kept.release == ref
