"""The objects that `undo` wants in the cluster, ready to send and in an order that works."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from helmhold.managers import MANAGERS
from helmhold.managers.base import Manager, disown_pause_patch
from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.keys import CLAIM, NAMESPACE, Kind, ObjectKey
from helmhold.model.names import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE, KEPT_CLAIM, RESTORING
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.record import Record
from helmhold.model.snapshot import Snapshot
from helmhold.recovery.pure.keeping import portable_annotations
from helmhold.recovery.pure.restoring import as_new

# Claims and Secrets come before anything that would otherwise make new ones, such as a StatefulSet or an operator.
_FIRST = ("Namespace", "CustomResourceDefinition", "StorageClass", "CSIDriver", "PriorityClass", "PersistentVolume",
          "PersistentVolumeClaim", "Secret", "ConfigMap", "ServiceAccount", "ClusterRole", "Role")  # fmt: skip
# These route requests to Pods that are not running yet, and would fail the objects after them.
_LAST = ("APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


@dataclass(frozen=True)
class Wanted:
    body: Json = field(repr=False)
    # The live object as the snapshot has it. Without one, the body is from the manifest.
    saved: Json | None = field(default=None, repr=False)
    is_listed: bool = False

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
    for body in manifest_objects(snapshot.release.name, record) if snapshot and record else ():
        key = ObjectKey.of(body)
        # A manifest does not say which kinds are cluster-scoped.
        key = next((each for each in (key, key.model_copy(update={"namespace": ""})) if each in wanted), key)
        wanted[key] = replace(wanted[key], is_listed=True) if key in wanted else Wanted(body, is_listed=True)
    homes = {key.namespace for key in wanted if key.namespace} - {
        key.name for key in wanted if key.group_kind == NAMESPACE
    }
    namespaces = [
        Wanted({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}) for name in sorted(homes)
    ]
    return sorted((*namespaces, *wanted.values()), key=lambda each: _rank(each.key.kind))


def helm_ownership(release: str, namespace: str) -> Json:
    return {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {HELM_RELEASE_NAME: release, HELM_RELEASE_NAMESPACE: namespace},
    }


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


def pause_for_good(manager: Manager, obj: Json) -> Json:
    return merged(disown_pause_patch(), manager.pause_fields(True, obj))


def _rank(kind: str) -> int:
    return _FIRST.index(kind) if kind in _FIRST else len(_FIRST) + (kind in _LAST)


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


def claim_for(volume: Json, key: ObjectKey) -> Json:
    spec = volume["spec"]
    return {
        "apiVersion": "v1",
        "kind": CLAIM.kind,
        "metadata": {"name": key.name, "namespace": key.namespace},
        "spec": {
            **{name: spec[name] for name in ("accessModes", "volumeMode") if name in spec},
            "storageClassName": spec.get("storageClassName", ""),
            "resources": {"requests": spec["capacity"]},
            "volumeName": ObjectKey.of(volume).name,
        },
    }
