"""Opens the snapshot that a loss is taken back from, and finds another where that one will not do."""

import contextlib
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from pyrage.x25519 import Identity

from helmhold.adapters.kubernetes import Forbidden
from helmhold.adapters.registration import registered_as
from helmhold.model.base import Json, annotations_of, created_at, dig, is_terminating, lazy
from helmhold.model.errors import BadInput, HelmholdError, Refused
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import NAMESPACE, VOLUME, ObjectKey, ReleaseRef
from helmhold.model.names import RESTORING
from helmhold.model.text import listed
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.snapshot import IDENTIFYING_NAMESPACE, DamagedSnapshot, Snapshot, SnapshotName, namespace_ref
from helmhold.undo import origins
from helmhold.undo.losses import Loss
from helmhold.writing.records import plan_restore


@dataclass
class Basis:
    loss: Loss
    snapshot: Snapshot | None
    # What the plan has to say because of where it comes from.
    notes: list[str] = field(default_factory=list)
    lost: dict[str, str] = field(default_factory=dict)


class Sources:
    def __init__(
        self,
        cluster: GuardedCluster,
        snapshots: Snapshots,
        identities: Callable[[], Sequence[Identity]],
        is_declared_lost: bool = False,
    ) -> None:
        """`is_declared_lost` says that a person has named the cluster, and so vouches that it is not alive."""
        self._is_declared_lost = is_declared_lost
        self._cluster, self._snapshots, self._identities = cluster, snapshots, identities
        self._reader = ClusterReader(cluster)

    @lazy
    def own_name(self) -> str:
        """`--cluster` can name another cluster, whose snapshots are to be used here."""
        with contextlib.suppress(HelmholdError):
            return registered_as(self._cluster.kube)[0]
        return self._cluster.name

    def open(self, loss: Loss, kept: Sequence[KeptVolume]) -> Basis:
        """`kept` has the volumes that are booked to the release."""
        if not loss.snapshot:
            return Basis(loss, None)
        taken = [each for each in kept if loss.took(each)]
        try:
            source = Basis(loss, self._read(loss.snapshot))
        except DamagedSnapshot as error:
            if loss.is_chosen:
                raise
            source = self._despite_damage(loss, loss.snapshot, taken, str(error))
        if not loss.is_chosen:
            source = self._with_the_right_keys(source, taken)
        return self._for_this_cluster(source)

    def own_if_any(self, names: Sequence[SnapshotName]) -> list[SnapshotName]:
        """Two clusters of one name write to one folder, and the other's keys do not open this one's volumes."""
        usable = [name for name in names if not name.is_set_aside]
        foreign = {name for name, snapshot in self._those_that_open(usable).items() if self._is_foreign(snapshot)}
        return [name for name in usable if name not in foreign] or usable

    def is_of_a_lost_cluster(self, names: Sequence[SnapshotName]) -> bool:
        """Whether the newest of these that opens was taken elsewhere."""
        for name in reversed(names):
            for snapshot in self._those_that_open([name]).values():
                return self._is_foreign(snapshot)
        return bool(names) and self._predates_the_cluster(names[-1])

    def left_behind(self, names: Sequence[SnapshotName]) -> SnapshotName | None:
        """The last snapshot of the cluster that this one replaced, if its volumes have never been here."""
        earlier = [name for name in names if self._predates_the_cluster(name) and not name.is_set_aside]
        for name, snapshot in self._those_that_open(earlier[-1:]).items():
            here = {ObjectKey.of(volume) for each in self._taken_here(name.ref) for volume in each.volumes}
            volumes = [ObjectKey.at(VOLUME, each) for each in origins.bindings(snapshot).values()]
            if self._is_foreign(snapshot) and any(key not in here and not self._reader.get(key) for key in volumes):
                return name
        return None

    def keys_of(self, kept: KeptVolume) -> list[Json]:
        """The Secrets that one volume was last used with, unless they have stayed in the cluster ever since."""
        names = self._snapshots.names(self._cluster.name, kept.release) if kept.release else []
        opened = self._those_that_open(name for name in names if not name.is_set_aside)
        used = origins.last_use({kept.volume, kept.copy_of or kept.volume}, opened)
        found = []
        for key, secret in origins.secrets_of(opened[used]).items() if used else ():
            live = self._reader.get(key)
            if not live or created_at(live) >= kept.kept_at.replace(microsecond=0):
                found += [] if dig(live, "metadata", "uid") == secret["metadata"]["uid"] else [secret]
        return found

    def rest_of_namespace(self, namespace: str, source: Basis) -> Snapshot | None:
        """What it had beside its releases, if it was deleted after the loss. What is there again is left alone."""
        loss, live = source.loss, self._reader.get(ObjectKey.at(NAMESPACE, namespace))
        since = min(loss.since or loss.at, loss.hold.created if loss.hold else loss.at)
        names = self._snapshots.names(self._cluster.name, namespace_ref(namespace))
        later = [name for name in names if name.taken_at >= since]
        saved = {ObjectKey.of(obj): obj for obj in (source.snapshot.objects if source.snapshot else ())}
        uid = dig(saved.get(ObjectKey.at(NAMESPACE, namespace)), "metadata", "uid")
        surviving = dig(live, "metadata", "uid") if live and not is_terminating(live) else None
        for name in () if uid and uid == surviving else reversed(later):
            try:
                found = self._read(name)
            except BadInput as error:
                source.lost[name.id] = f"The latest contents of namespace {namespace}: {error}."
                continue
            its_uid = found.managers[0]["metadata"]["uid"]
            if its_uid != surviving and uid in (None, its_uid):
                wanted = [obj for obj in found.objects if ObjectKey.of(obj) not in saved]
                missing = [obj for obj in wanted if not surviving or self._has_yet_to_come_back(ObjectKey.of(obj))]
                return found.model_copy(update={"objects": missing})
        return None

    def _has_yet_to_come_back(self, key: ObjectKey) -> bool:
        with contextlib.suppress(Forbidden):
            return not (live := self._reader.get(key)) or RESTORING in annotations_of(live)
        return True

    def _despite_damage(self, loss: Loss, damaged: SnapshotName, taken: Sequence[KeptVolume], why: str) -> Basis:
        # The volumes of the loss are the same, whichever snapshot has the rest.
        loss = replace(loss, began=damaged.taken_at)
        for name in origins.stand_ins(damaged, self._snapshots.names(self._cluster.name, damaged.ref)):
            snapshot = self._those_that_open([name]).get(name)
            if not snapshot or not origins.may_stand_in(snapshot, loss.hold, taken):
                continue
            source = Basis(replace(loss, snapshot=name), snapshot)
            if name.state == damaged.state:
                source.notes.append(f"Snapshot {name.id} has the same objects, and is used because {why}.")
            else:
                source.lost[damaged.id] = (
                    f"Whatever changed in {damaged.ref} after snapshot {name.id} of revision {name.revision}, which is "
                    f"used because {why}. Upgrade to the chart and values that were running."
                )
            return source
        lacking = (
            f"The objects, Secrets and history of {damaged.ref}: {why}, and no older one can stand in. "
            "Install the release again on its claims, with its old passwords (`helmhold snapshots --secrets`)."
        )
        return Basis(replace(loss, snapshot=None), None, lost={damaged.id: lacking})

    def _with_the_right_keys(self, source: Basis, taken: Sequence[KeptVolume]) -> Basis:
        """The latest removal can be that of a reinstall, whose keys never opened the volumes."""
        name, snapshot = source.loss.snapshot, source.snapshot
        if not name or not snapshot or self._is_installed(snapshot):
            return source
        volumes = {*origins.bindings(snapshot).values(), *(each.copy_of or each.volume for each in taken)}
        names = self._snapshots.names(self._cluster.name, name.ref) if volumes else []
        opened = self._those_that_open(each for each in names if each <= name and not each.is_set_aside)
        uses = {volume: origins.last_use([volume], opened) or name for volume in volumes}
        earlier = {volume: use for volume, use in uses.items() if not origins.is_same_install(opened[use], snapshot)}
        stale = {volume: use for volume, use in earlier.items() if origins.differing_secrets(snapshot, opened[use])}
        if not stale:
            source.notes += self._older_keys(name, volumes, opened)
            return source
        used = max(stale.values())
        secrets = listed([str(key) for key in origins.differing_secrets(snapshot, opened[used])])
        if stale.keys() != volumes:
            source.lost[used.id] = (
                f"The keys of volume {listed(sorted(stale))}, which an earlier install used with other values of "
                f"{secrets}. For that install: {command_for(used)}"
            )
            return source
        note = (
            f"{name.ref} was installed again with other values of {secrets}, and no Pod was seen Ready on these "
            f"volumes with those. So the earlier install comes back. For the later one: {command_for(name)}"
        )
        loss = replace(source.loss, snapshot=used, began=source.loss.since)
        return replace(source, loss=loss, snapshot=opened[used], notes=[*source.notes, note])

    def _older_keys(self, name: SnapshotName, volumes: set[str], opened: dict[SnapshotName, Snapshot]) -> list[str]:
        """A readiness probe need not log in, so a Ready Pod is no proof of the password."""
        others = (each for each in sorted(opened, reverse=True) if volumes & {*origins.bindings(opened[each]).values()})
        last = next((each for each in others if not origins.is_same_install(opened[each], opened[name])), None)
        if not last or not origins.differing_secrets(opened[name], opened[last]):
            return []
        return [f"Another install had these volumes with other keys. If these do not open them: {command_for(last)}"]

    def _is_installed(self, snapshot: Snapshot) -> bool:
        history = self._reader.history(snapshot.release)
        if not history or not history.installed:
            return False
        return not snapshot.records or not plan_restore(snapshot.records, self._cluster.records.raw(history.ref)).remove

    def _for_this_cluster(self, source: Basis) -> Basis:
        if not source.snapshot or not self._is_foreign(source.snapshot):
            return source
        if not self._is_declared_lost:
            raise Refused(
                f"the snapshot of {source.snapshot.release} was taken in another cluster that is also named "
                f"{source.snapshot.cluster}, which may be alive and using its disks. Nothing was changed. Check "
                f"--context. If that cluster is lost, say so with --cluster {source.snapshot.cluster}"
            )
        snapshot = origins.for_this_cluster(source.snapshot, self._taken_here(source.snapshot.release))
        return replace(source, loss=replace(source.loss, lost_cluster=snapshot.cluster), snapshot=snapshot)

    def _taken_here(self, ref: ReleaseRef) -> list[Snapshot]:
        names = sorted(
            name for each in {self.own_name, self._cluster.name} for name in self._snapshots.names(each, ref)
        )
        return [each for each in self._those_that_open(names).values() if not self._is_foreign(each)]

    def _is_foreign(self, snapshot: Snapshot) -> bool:
        return origins.is_from_another_cluster(snapshot, self._reader.metadata_if_allowed(IDENTIFYING_NAMESPACE))

    def _predates_the_cluster(self, name: SnapshotName) -> bool:
        kube_system = self._reader.metadata_if_allowed(IDENTIFYING_NAMESPACE)
        return kube_system is not None and name.taken_at < created_at(kube_system)

    def _read(self, name: SnapshotName) -> Snapshot:
        return self._reader.once(name, lambda: self._snapshots.read(name, self._identities()))

    def _those_that_open(self, names: Iterable[SnapshotName]) -> dict[SnapshotName, Snapshot]:
        opened = {}
        for name in names:
            with contextlib.suppress(BadInput):
                opened[name] = self._read(name)
        return opened


def command_for(name: SnapshotName) -> str:
    return f"helmhold undo {name.release} -n {name.ref.home} --snapshot {name.id} --replace"


def lost_cluster_command(name: SnapshotName) -> str:
    return f"{command_for(name)} --cluster {shlex.quote(name.cluster)}"
