"""Puts a snapshot's records back into a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.records import Records
from helmhold.model.base import labels_of
from helmhold.model.errors import BadInput
from helmhold.model.keys import CLAIM, CRD, NAMESPACE, STATEFUL_SET, VOLUME, ObjectKey
from helmhold.model.record import decode_record
from helmhold.releases.reclaiming import claim_named_by, reclaim_policy
from helmhold.snapshots.snapshot import Snapshot
from helmhold.volumes.disks import is_released
from helmhold.volumes.kept import KeptVolumes
from helmhold.writing.bodies import namespace_named
from helmhold.writing.plan import Plan
from helmhold.writing.records import RestorePlan, plan_restore, record_goals, writing_records
from helmhold.writing.steps import Create

_LOST_WITH = {
    CLAIM: "the data that was on it",
    VOLUME: "the data that was on it",
    STATEFUL_SET: "any claims that went with it",
    CRD: "its custom resources",
    NAMESPACE: "whatever else was in it",
}


@dataclass(frozen=True)
class Restoration:
    plan: RestorePlan
    # In the manifest but not in the cluster. The next `helm upgrade` creates them.
    missing_objects: list[str]
    unrecoverable: list[str]
    # The missing claims whose volumes are still there, so that `undo` can bring them back.
    undoable: Sequence[str] = ()


def prepare_restore(kube: Kube, snapshot: Snapshot) -> Restoration:
    if snapshot.release.listed_in:
        raise BadInput(f"{snapshot.release} has no Helm history to restore; `helmhold undo` brings its objects back")
    plan = plan_restore(snapshot.records, Records(kube).raw(snapshot.release))
    newest = decode_record(max(snapshot.records, key=lambda record: int(labels_of(record)["version"])))
    missing: list[ObjectKey] = []
    undoable = _claims_with_a_volume(kube, snapshot)
    unrecoverable = (
        [] if undoable else ["Volume data: a snapshot holds Helm's records, never the contents of a volume."]
    )
    for key in (obj.key for obj in newest.manifest.objects()):
        try:
            missing += [] if kube.get(key) else [key]
        except Forbidden:
            unrecoverable.append(f"Unknown: no permission to see whether {key.kind} {key.name} exists.")
    unrecoverable += [
        f"{key.kind} {key.name} is gone. It comes back empty, without {_LOST_WITH[key.group_kind]}."
        for key in missing
        if key.group_kind in _LOST_WITH and key not in undoable
    ]
    unrecoverable += [
        f"{key} is gone and is not recreated, because it could uninstall again. --save-manager writes it to a file."
        for key in map(ObjectKey.of, snapshot.managers)
        if not kube.get(key)
    ]
    return Restoration(
        plan,
        [f"{key.kind} {key.name}" for key in missing],
        unrecoverable,
        [key.name for key in undoable],
    )


def _claims_with_a_volume(kube: Kube, snapshot: Snapshot) -> list[ObjectKey]:
    try:
        kept = [each.claim.key for each, _ in KeptVolumes(kube).all() if each.release == snapshot.release]
        live = [kube.get(ObjectKey.of(volume)) or {} for volume in snapshot.volumes]
        retained = (claim_named_by(each) for each in live if is_released(each) and reclaim_policy(each) == "Retain")
    except Forbidden:
        return []
    return list(dict.fromkeys((*kept, *(ObjectKey.of(claim) for claim in retained if claim))))


def plan_of_restore(kube: Kube, snapshot: Snapshot) -> Plan:
    live, home = Records(kube).raw(snapshot.release), ObjectKey.at(NAMESPACE, snapshot.release.storage_namespace)
    history = plan_restore(snapshot.records, live)
    namespace = [] if kube.get(home) else [Create(f"create namespace {home.name}", namespace_named(home.name))]
    return Plan([*namespace, *writing_records(history, live)], record_goals(history))
