"""The objects that `undo` wants in the cluster, ready to send and in an order that works."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from helmhold.managers import MANAGERS
from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.keys import CLAIM, NAMESPACE, POD, Kind, ObjectKey
from helmhold.model.names import KEPT_CLAIM, RESTORING
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.record import Record
from helmhold.snapshots.snapshot import Snapshot
from helmhold.volumes.disks import portable_annotations
from helmhold.writing.bodies import as_new, claim_for, helm_ownership, namespace_named, pause_for_good

# Claims and Secrets come before anything that would otherwise make new ones, such as a StatefulSet or an operator.
_FIRST = ("Namespace", "CustomResourceDefinition", "StorageClass", "CSIDriver", "PriorityClass", "PersistentVolume",
          "PersistentVolumeClaim", "Secret", "ConfigMap", "ServiceAccount", "ClusterRole", "Role")  # fmt: skip
# These come after the custom resources, so that an operator which comes back with them finds their status there.
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")
# These route requests to Pods that are not running yet, and would fail the objects after them.
_LAST = ("APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


@dataclass(frozen=True)
class Wanted:
    body: Json = field(repr=False)
    # The live object as the snapshot has it. Without one, the body is from the manifest.
    saved: Json | None = field(default=None, repr=False)
    is_listed: bool = False
    # The manifest's body, where a saved object is in the manifest too.
    rendered: Json | None = field(default=None, repr=False)
    # For an object of the manifest whose status matters: the live object, of which nothing else is put back.
    observed: Json | None = field(default=None, repr=False)

    @property
    def last_seen(self) -> Json | None:
        return self.saved or self.observed

    @property
    def key(self) -> ObjectKey:
        return ObjectKey.of(self.body)


def wanted_objects(snapshot: Snapshot | None, record: Record | None, kept_volumes: Sequence[Json]) -> list[Wanted]:
    saved = [*snapshot.objects] if snapshot else []
    kept_names = {ObjectKey.of(volume).name for volume in kept_volumes}
    # A claim that was bound to another volume when it was saved, or to none yet, is not the one that was lost.
    known = {ObjectKey.of(obj) for obj in saved if dig(obj, "spec", "volumeName") in kept_names}
    # The newest comes last, and wins if a claim of one name was deleted more than once.
    rebuilt = {ObjectKey.of(claim): claim for claim in map(_claim_of, kept_volumes) if ObjectKey.of(claim) not in known}
    wanted = {ObjectKey.of(obj): Wanted(_recreated(obj), obj) for obj in (*saved, *rebuilt.values())}
    observed = {ObjectKey.of(obj): obj for obj in (snapshot.observed if snapshot else ())}
    for body in manifest_objects(snapshot.release.name, record) if snapshot and record else ():
        key = ObjectKey.of(body)
        # A manifest does not say which kinds are cluster-scoped.
        spellings = key, key.model_copy(update={"namespace": ""})
        key = next((each for each in spellings if each in wanted), key)
        seen = next((observed[each] for each in spellings if each in observed), None)
        if found := wanted.get(key):
            wanted[key] = replace(found, is_listed=True, rendered=body)
        else:
            wanted[key] = Wanted(body, is_listed=True, observed=seen)
    homes = {key.namespace for key in wanted if key.namespace} - {
        key.name for key in wanted if key.group_kind == NAMESPACE
    }
    namespaces = [Wanted(namespace_named(name)) for name in sorted(homes)]
    return sorted((*namespaces, *wanted.values()), key=lambda each: _rank(each.key.kind))


def with_objects(wanted: Sequence[Wanted], objects: Sequence[Json]) -> list[Wanted]:
    """Each takes the place of what the snapshot or the manifest has under its name."""
    found = {each.key: each for each in wanted}
    for obj in objects:
        key = ObjectKey.of(obj)
        found[key] = Wanted(_recreated(obj), obj, key in found and found[key].is_listed)
        found.setdefault(ObjectKey.at(NAMESPACE, key.namespace), Wanted(namespace_named(key.namespace)))
    return sorted(found.values(), key=lambda each: _rank(each.key.kind))


def manifest_objects(release: str, record: Record) -> list[Json]:
    """As Helm sends them: with its ownership metadata, without which the next upgrade would refuse to touch them."""
    ownership = helm_ownership(release, record.namespace)
    return [
        merged(body, {"metadata": ownership | {"namespace": ObjectKey.of(body).namespace or record.namespace}})
        for body in record.manifest.bodies()
    ]


def paused_manager(saved: Json) -> Json:
    """The pause is the manager's own and not ours, so that only a person lifts it."""
    manager = MANAGERS[Kind.of(saved)]
    return apply_merge_patch(as_new(saved), pause_for_good(manager, saved))


def former_owners(saved: Json) -> dict[ObjectKey, Json]:
    """The saved object's ownerReferences. A Pod of the same name is not the one that owned it."""
    references, namespace = dig(saved, "metadata", "ownerReferences") or (), ObjectKey.of(saved).namespace
    return {ObjectKey.at(Kind.of(each), each["name"], namespace): each for each in references if Kind.of(each) != POD}


def _rank(kind: str) -> int:
    return _FIRST.index(kind) if kind in _FIRST else len(_FIRST) + (kind in _WORKLOADS) + 2 * (kind in _LAST)


def _recreated(saved: Json) -> Json:
    """It has no owners yet: the garbage collector deletes an object whose owner's UID is gone."""
    body = as_new(saved)
    body["metadata"]["annotations"] = portable_annotations(saved) | {RESTORING: "true"}
    if Kind.of(saved) == Kind("", "Service") and dig(saved, "spec", "clusterIP") != "None":
        return apply_merge_patch(body, {"spec": {"clusterIP": None, "clusterIPs": None}})
    return body


def _claim_of(volume: Json) -> Json:
    """A claim that no snapshot has, from what its kept volume remembers."""
    reference = volume["spec"]["claimRef"]
    claim = claim_for(volume, ObjectKey.at(CLAIM, reference["name"], reference["namespace"]))
    return merged({"metadata": json.loads(annotations_of(volume).get(KEPT_CLAIM, "{}"))}, claim)
