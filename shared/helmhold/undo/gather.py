"""Reads what the plan of an undo is made from."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from helmhold.adapters.holds import Holds
from helmhold.model.base import Json, annotations_of, dig, lazy
from helmhold.model.case import Release
from helmhold.model.errors import BadInput, Refused
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, VOLUME, Kind, ObjectKey
from helmhold.model.names import HELM_RELEASE_NAME
from helmhold.model.policy import KEEP_VOLUMES_FOR
from helmhold.model.record import Record, UnreadableRecord, decode_record
from helmhold.releases.guardians import protection_of_claim, share_of
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.releases.shares import merge
from helmhold.snapshots.snapshot import Snapshot
from helmhold.undo.claims import why_disk_is_taken
from helmhold.undo.gaps import UndoFacts
from helmhold.undo.losses import Loss, disks_left_for_good, was_used_by
from helmhold.undo.objects import Wanted, former_owners, wanted_objects, with_objects
from helmhold.undo.plan import plan_undo
from helmhold.undo.running import dependants
from helmhold.undo.standing import running_record
from helmhold.undo.stopping import workload_keys
from helmhold.undo.volume_snapshots import content_keys
from helmhold.volumes.kept import KeptVolumes
from helmhold.volumes.life import Keeper
from helmhold.writing.executor import Executor
from helmhold.writing.plan import Plan


class Undo:
    def __init__(
        self, cluster: GuardedCluster, loss: Loss, snapshot: Snapshot | None, is_its_own: Callable[[KeptVolume], bool]
    ) -> None:
        self.loss = loss
        self.snapshot = snapshot
        self._cluster = cluster
        self._kube = cluster.kube
        self._is_its_own = is_its_own
        # For a loss of Secrets alone: where their values come from, and what its plan has to say besides.
        self.source: str | None = None
        self.old_secrets: set[str] = set()
        self.notes: list[str] = []
        self.lost: dict[str, str] = {}
        # They are remembered, because nothing leads to a workload between the end of one Pod and the next.
        self.dependants: set[ObjectKey] = set()
        # For a rewind: the volumes that are still to be made.
        self.promised: dict[ObjectKey, Json] = {}

    def add_objects(self, objects: Sequence[Json]) -> None:
        self.wanted[:] = with_objects(self.wanted, objects)

    def plan(self, refused: Collection[ObjectKey] = ()) -> Plan:
        """It only reads. It refuses where the plan would give a disk a second writer."""
        snapshot, read = self.snapshot, Executor(self._kube).read
        # Volumes come first. Read after its claim, one that had just been bound would seem to have lost it.
        volumes = {_volume_of(each.saved) for each in self.wanted if each.key.group_kind == CLAIM}
        live = read(volumes - self.promised.keys()) | self.promised
        records = self._cluster.records.raw(snapshot.release) if snapshot and snapshot.records else []
        live = read([*self._keys(), *(workload_keys(records) if self.loss.swap else ())]) | live
        newer = list(self._claims_on_other_volumes(live))
        live |= read(map(_volume_of, newer))
        # Pods come after Secrets, so that none is missed which has read a value from before the last write.
        pods = self._pods()
        self.dependants |= dependants(self.wanted, live, pods)
        live |= read(self.dependants - live.keys())
        facts = UndoFacts(
            loss=self.loss,
            snapshot=snapshot,
            wanted=self.wanted,
            live=live,
            live_records=records,
            now=self._kube.now(),
            refused=refused,
            copies=self._copies(),
            left_for_good=self._left_for_good,
            pods=pods,
            dependants=self.dependants,
            can_run_pods=self._can_run_pods,
            keepers={ObjectKey.of(claim): self._keeper_of(claim) for claim in newer},
            migrations={hold for hold in map(KeptVolumes(self._kube).migration_of, live.values()) if hold},
        )
        plan = plan_undo(facts)
        if made := [body for body in plan.created if Kind.of(body) == VOLUME]:
            displaced = {_volume_of(claim) for claim in newer}
            others = [each for each in self._kube.list(VOLUME) if ObjectKey.of(each) not in displaced]
            if why := why_disk_is_taken(made, others):
                raise Refused(why)
        plan.notes += self.notes
        plan.lost |= self.lost
        return plan

    @lazy
    def wanted(self) -> list[Wanted]:
        """It is worked out once, because a volume is no longer listed as kept when its claim is back."""
        kept = sorted(KeptVolumes(self._kube).all(), key=lambda pair: pair[0].kept_at)
        record = self._record()
        # Whoever names a snapshot wants the volumes that it names, and no later ones.
        manifest = record.manifest if record and not self.loss.is_chosen else None
        taken = [
            volume
            for each, volume in kept
            if self._is_its_own(each) or (manifest is not None and was_used_by(each, manifest))
            if self.loss.took(each) and dig(volume, "spec", "claimRef") and each.copy_of not in self._charts_volumes
        ]
        return wanted_objects(self.snapshot, record, taken)

    @lazy
    def _charts_volumes(self) -> set[str]:
        """The chart expects these names, so they are made again in place of their kept copies."""
        saved = self.snapshot.volumes if self.snapshot else ()
        return {ObjectKey.of(each).name for each in saved if HELM_RELEASE_NAME in annotations_of(each)}

    @lazy
    def _left_for_good(self) -> set[str]:
        hold = self.loss.hold
        return disks_left_for_good(hold, Holds(self._kube).all()) if hold and self._charts_volumes else set()

    def _copies(self) -> dict[str, Json]:
        kept = KeptVolumes(self._kube).all() if self._charts_volumes else ()
        oldest_first = sorted(kept, key=lambda pair: pair[0].kept_at)
        own = (pair for pair in oldest_first if self.loss.took(pair[0]))
        return {each.copy_of: volume for each, volume in own if each.copy_of and each.copy_of in self._charts_volumes}

    @property
    def volumes(self) -> set[str]:
        """The names of those that it binds again, and of their kept copies."""
        bound = {_volume_of(each.saved).name for each in self.wanted if each.key.group_kind == CLAIM}
        return bound | {ObjectKey.of(copy).name for copy in self._copies().values()}

    @lazy
    def _can_run_pods(self) -> bool:
        return Executor(self._kube).can_run_pods()

    def _pods(self) -> list[Json]:
        return list(Executor(self._kube).pods_in(each.key.namespace for each in self.wanted).values())

    def _keys(self) -> Iterator[ObjectKey]:
        for each in self.wanted:
            yield each.key
            yield from content_keys(each)
            yield from former_owners(each.saved or {})
        if self.snapshot:
            yield from map(ObjectKey.of, self.snapshot.managers)
        elif self.loss.hold:
            yield from (item.key for item in self.loss.hold.spec.all_stakes.data)

    def _claims_on_other_volumes(self, live: Mapping[ObjectKey, Json]) -> Iterator[Json]:
        for each in (each for each in self.wanted if each.key.group_kind == CLAIM and each.key in live):
            if dig(live[each.key], "spec", "volumeName") not in (None, "", dig(each.saved, "spec", "volumeName")):
                yield live[each.key]

    def _keeper_of(self, newer: Json) -> Keeper:
        """`--replace` promises to keep the newer volume, even where the policy keeps none."""
        reader, release = ClusterReader(self._cluster), None
        guarding = [each.protection for each in share_of(reader, newer).keeping]
        protection = merge(guarding or [protection_of_claim(reader, newer)])
        if self.snapshot:
            ref, namespace = self.snapshot.release, ObjectKey.of(newer).namespace
            release = Release(name=ref.name, namespace=namespace, storage_namespace=ref.storage_namespace)
        duration = protection.keep_volumes_for or KEEP_VOLUMES_FOR
        return Keeper(duration, self._kube.whoami(), release, displaced=True, quorums=protection.quorums)

    def _record(self) -> Record | None:
        records = self.snapshot.records if self.snapshot else None
        try:
            return decode_record(running_record(records)) if records else None
        except UnreadableRecord as error:
            raise BadInput(f"{error}; choose an earlier snapshot with --snapshot") from None


def _volume_of(claim: Json | None) -> ObjectKey:
    return ObjectKey.at(VOLUME, dig(claim, "spec", "volumeName") or "")
