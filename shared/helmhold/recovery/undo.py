"""Brings a removed release back with its data: reads the cluster for the plan, and takes the plan's steps."""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from helmhold.adapters.kubernetes import ApiError, Conflict, NotServed
from helmhold.adapters.kubernetes.errors import NotFound
from helmhold.managers import MANAGERS
from helmhold.model.base import Json, annotations_of, dig, utc_now
from helmhold.model.case import Release
from helmhold.model.errors import BadInput, Refused
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, CRD, POD, VOLUME, Kind, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.names import RESTORING
from helmhold.model.policy import KEEP_VOLUMES_FOR
from helmhold.model.record import Record, UnreadableRecord, decode_record
from helmhold.model.snapshot import Snapshot
from helmhold.recovery.confirmed import delete_confirmed
from helmhold.recovery.pure.keeping import Keeper, is_released
from helmhold.recovery.pure.undo_gaps import UndoFacts
from helmhold.recovery.pure.undo_objects import wanted_objects
from helmhold.recovery.pure.undo_plan import plan_undo, running_record
from helmhold.recovery.pure.undo_source import Loss
from helmhold.recovery.pure.undo_steps import (
    AwaitAvailable,
    Change,
    ConfirmBound,
    Create,
    Displace,
    Reattach,
    UndoPlan,
    UndoStep,
    WriteHistory,
)
from helmhold.recovery.restore import Restoration, carry_out_restore
from helmhold.recovery.volumes import KeptVolumes
from helmhold.releases.data import defined_kind
from helmhold.releases.owners import protection_of_claim
from helmhold.releases.pure.volumes import reclaim_policy
from helmhold.releases.reader import ClusterReader, GuardedCluster

_WAIT_SECONDS = 60


class Undo:
    def __init__(
        self, cluster: GuardedCluster, loss: Loss, snapshot: Snapshot | None, is_its_own: Callable[[KeptVolume], bool]
    ) -> None:
        self.loss = loss
        self.snapshot = snapshot
        self._cluster = cluster
        self._kube = cluster.kube
        self._volumes = KeptVolumes(cluster.kube)
        self._is_its_own = is_its_own

    def plan(self) -> UndoPlan:
        """It only reads."""
        snapshot, hold = self.snapshot, self.loss.hold
        kept = sorted(self._volumes.all(), key=lambda pair: pair[0].kept_at)
        taken = [
            volume
            for each, volume in kept
            if self._is_its_own(each) and self.loss.took(each) and dig(volume, "spec", "claimRef")
        ]
        wanted = wanted_objects(snapshot, self._record(), taken)
        keys = [
            *(each.key for each in wanted),
            *(
                ObjectKey.at(VOLUME, dig(each.saved, "spec", "volumeName") or "")
                for each in wanted
                if each.key.group_kind == CLAIM
            ),
            *map(ObjectKey.of, snapshot.managers if snapshot else ()),
            *(item.key for item in (hold.spec.all_stakes.data if hold and not snapshot else ())),
        ]
        with ThreadPoolExecutor(8) as pool:
            live = {key: obj for key, obj in zip(keys, pool.map(self._kube.get, keys), strict=True) if obj}
        records = self._cluster.records.raw(snapshot.release) if snapshot and snapshot.records else []
        return plan_undo(UndoFacts(self.loss, snapshot, wanted, live, records, utc_now()))

    def await_plan(self) -> UndoPlan:
        """The plan, once what is still being deleted has gone or the wait is over."""
        deadline = time.monotonic() + _WAIT_SECONDS / 2
        while (plan := self.plan()).terminating and time.monotonic() < deadline:
            time.sleep(0.5)
        return plan

    def carry_out(self, plan: UndoPlan, user: str) -> list[str]:
        """Returns what failed. One object that the cluster refuses must not keep back the others."""
        failures = []
        for step in plan.steps:
            try:
                self._take(step, user)
            except (ApiError, Refused) as error:
                # Going on without a volume would start the release on an empty one.
                if not isinstance(step, Create | Reattach | ConfirmBound) and not _is_of_manifest(step):
                    raise Refused(f"could not {step.text}: {error}. Nothing is lost; run undo again") from None
                failures.append(f"Could not {step.text}: {error}")
        return failures

    def _record(self) -> Record | None:
        records = self.snapshot.records if self.snapshot else None
        try:
            return decode_record(running_record(records)) if records else None
        except UnreadableRecord as error:
            raise BadInput(f"{error}; choose an earlier snapshot with --snapshot") from None

    def _take(self, step: UndoStep, user: str) -> None:
        match step:
            case Create():
                self._create(step)
            case Change(_, key, patch):
                self._change(key, patch)
            case AwaitAvailable(_, volumes):
                for key in (ObjectKey.at(VOLUME, name) for name in volumes):
                    _wait(lambda key=key: not is_released(self._kube.get(key) or {}), f"{key} is still Released")  # type: ignore[misc]
            case Displace(_, claim):
                self._displace(claim, user)
            case Reattach(_, saved):
                self._reattach(saved)
            case WriteHistory(_, plan):
                carry_out_restore(self._kube, Restoration(plan, None, [], []))
            case ConfirmBound(_, claim, volume):
                _wait(lambda: self._is_bound(claim, volume), "it is not bound to that volume")
                self._volumes.put_back_in_use(volume)

    def _create(self, step: Create) -> None:
        # A StatefulSet that is still running can be quicker than us. Its claim finds the reserved volume too.
        with contextlib.suppress(Conflict):
            made = (
                self._kube.apply(step.body, step.field_manager) if step.field_manager else self._kube.create(step.body)
            )
            if Kind.of(made) == CRD:
                _wait(lambda: self._is_served(defined_kind(made)), "the API server does not serve it")

    def _change(self, key: ObjectKey, patch: Json) -> None:
        if key.group_kind != VOLUME:
            self._kube.patch(key, patch)
            return
        # The plan may have waited for an answer while the volume's time ran out.
        volume = self._kube.get(key)
        if not volume or (reclaim_policy(volume) != "Retain" and dig(volume, "spec", "claimRef", "uid")):
            raise Refused("it has been freed since the plan was made")
        if dig(volume, "status", "phase") == "Bound":
            raise Refused("it is still bound")
        self._kube.patch(key, patch, volume["metadata"]["resourceVersion"])

    def _displace(self, claim: Json, user: str) -> None:
        key, uid = ObjectKey.of(claim), claim["metadata"]["uid"]
        ref = self.snapshot.release if self.snapshot else None
        release = (
            Release(name=ref.name, namespace=key.namespace, storage_namespace=ref.storage_namespace) if ref else None
        )
        protection = protection_of_claim(ClusterReader(self._cluster), claim)
        keep = protection.keep_volumes_for or KEEP_VOLUMES_FOR
        self._volumes.keep(claim, Keeper(keep, user, release, displaced=True, quorums=protection.quorums))
        delete_confirmed(self._kube, key, uid)
        for pod in self._kube.list(POD, key.namespace):
            if key.name in ManifestObject.of(pod).mounts:
                self._kube.delete(ObjectKey.of(pod))
        _wait(lambda: dig(self._kube.get(key), "metadata", "uid") != uid, "a Pod still uses it")

    def _reattach(self, saved: Json) -> None:
        key = ObjectKey.of(saved)
        if RESTORING not in annotations_of(live := self._kube.get(key) or {}):
            return
        # Operators note in the status that a database has been initialised.
        if key.group_kind.is_custom and saved.get("status") and not live.get("status"):
            with contextlib.suppress(NotFound):
                self._kube.patch(key, {"status": saved["status"]}, subresource="status")
        owners = [
            reference | {"uid": owner["metadata"]["uid"]}
            for reference in dig(saved, "metadata", "ownerReferences") or ()
            if Kind.of(reference) != POD
            and (owner := self._kube.metadata(ObjectKey.at(Kind.of(reference), reference["name"], key.namespace)))
        ]
        metadata: Json = {"annotations": {RESTORING: None}} | ({"ownerReferences": owners} if owners else {})
        # With us as the manager of its fields, the next server-side apply that changes one would conflict.
        if managers := [each for each in dig(saved, "metadata", "managedFields") or () if not each.get("subresource")]:
            metadata["managedFields"] = managers
        self._kube.patch(key, {"metadata": metadata})

    def _is_bound(self, key: ObjectKey, volume: str) -> bool:
        claim = self._kube.get(key)
        if not claim or dig(claim, "spec", "volumeName") not in (None, "", volume):
            raise Refused("the claim is missing, or is on another volume")
        return bool(dig(claim, "status", "phase") == "Bound")

    def _is_served(self, kind: Kind) -> bool:
        with contextlib.suppress(NotServed):
            return self._kube.count(kind) >= 0
        return False


def _is_of_manifest(step: UndoStep) -> bool:
    return isinstance(step, Change) and step.key.group_kind not in (VOLUME, *MANAGERS)


def _wait(is_ready: Callable[[], bool], otherwise: str) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not is_ready():
        if time.monotonic() > deadline:
            raise Refused(otherwise)
        time.sleep(0.05)
