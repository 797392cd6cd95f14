"""A stand-in for a CSI driver with its provisioner, and for the snapshot controller. Volumes are real folders.

`csi_contract.py` holds it to the real ones.
"""

import contextlib
import shutil
import threading
import traceback

from helmhold.adapters.kubernetes import ApiError
from helmhold.adapters.watch import Watched, Watcher
from helmhold.model.base import annotations_of, dig, is_terminating
from helmhold.model.keys import CLAIM, VOLUME, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT, ObjectKey
from helmhold.model.names import SELECTED_NODE
from helmhold.model.patches import merged
from helmhold.rewind.points import SNAPSHOT_API
from tests.support import objects

DRIVER = "csi.test.invalid"
IMMEDIATE, ON_FIRST_USE = "csi-immediate", "csi-on-first-use"
DEFAULT_CLASS = {"snapshot.storage.kubernetes.io/is-default-class": "true"}

_BEING_DELETED = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"
_FINALIZED = {"metadata": {"finalizers": ["test.invalid/snapshots"]}}
_LET_GO = {"metadata": {"finalizers": None}}


def _definition(kind, scope, plural):
    definition = objects.crd(VOLUME_SNAPSHOT.group, kind, scope=scope)
    unapproved = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
    metadata = {"name": f"{plural}.{VOLUME_SNAPSHOT.group}", "annotations": unapproved}
    return merged(definition, {"metadata": metadata, "spec": {"names": {"plural": plural}}})


CRDS = (
    _definition("VolumeSnapshot", "Namespaced", "volumesnapshots"),
    _definition("VolumeSnapshotContent", "Cluster", "volumesnapshotcontents"),
    _definition("VolumeSnapshotClass", "Cluster", "volumesnapshotclasses"),
)


def classes(driver):
    storage = ("storage.k8s.io/v1", "StorageClass")
    return [
        objects.obj(*storage, IMMEDIATE, provisioner=driver),
        objects.obj(*storage, ON_FIRST_USE, provisioner=driver, volumeBindingMode="WaitForFirstConsumer"),
        objects.obj(SNAPSHOT_API, "VolumeSnapshotClass", "csi", DEFAULT_CLASS, driver=driver, deletionPolicy="Delete"),
    ]


class StandInCsi:
    def __init__(self, rig, folder):
        self.rig, self.kube, self.folder = rig, rig.kube, folder
        # For the namespaces in it: "stall" or "fail".
        self.trouble = {}
        self.errors = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self.rig.install_crds(*CRDS)
        self.rig.apply(*classes(DRIVER))
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        assert self.errors == []

    def folder_of(self, volume):
        return self.folder / volume["spec"]["csi"]["volumeHandle"]

    def has_snapshot(self, handle):
        return (self.folder / handle).exists()

    def _run(self):
        duties = {
            CLAIM: self._provision,
            VOLUME: self._reclaim,
            VOLUME_SNAPSHOT: self._sync_snapshot,
            VOLUME_SNAPSHOT_CONTENT: self._sync_content,
        }
        changed = threading.Event()
        for kind in duties:
            Watcher(self.kube, Watched(kind, lambda *_: changed.set(), metadata_only=True), self._stop).started("csi")
        while not self._stop.wait(0.05):
            # No watch reports the end of `trouble`, or a write that was refused.
            changed.wait(1)
            changed.clear()
            for kind, duty in duties.items():
                try:
                    for obj in self.kube.list(kind):
                        # As a controller does, it tries again in the next round.
                        with contextlib.suppress(ApiError):
                            duty(obj)
                except Exception:
                    self.errors.append(traceback.format_exc())

    def _provision(self, claim):
        key, spec, name = ObjectKey.of(claim), claim["spec"], f"pvc-{claim['metadata']['uid']}"
        is_due = spec.get("storageClassName") == IMMEDIATE or SELECTED_NODE in annotations_of(claim)
        is_ours = annotations_of(claim).get("volume.kubernetes.io/storage-provisioner") == DRIVER
        if spec.get("volumeName") or not (is_due and is_ours) or self.kube.get(ObjectKey.at(VOLUME, name)):
            return
        if source := dig(spec, "dataSource", "name"):
            snapshot = self.kube.get(ObjectKey.at(VOLUME_SNAPSHOT, source, key.namespace))
            if not dig(snapshot, "status", "readyToUse"):
                return
            handle = self._content_of(snapshot)["status"]["snapshotHandle"]
            shutil.copytree(self.folder / handle, self.folder / name, dirs_exist_ok=True)
        (self.folder / name).mkdir(exist_ok=True)
        made = {
            "accessModes": spec["accessModes"],
            "capacity": spec["resources"]["requests"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": key.namespace, "name": key.name, "uid": claim["metadata"]["uid"]},
            "csi": {"driver": DRIVER, "volumeHandle": name},
        }
        self.kube.create(objects.obj("v1", VOLUME.kind, name, {"pv.kubernetes.io/provisioned-by": DRIVER}, spec=made))

    def _reclaim(self, volume):
        state = dig(volume, "spec", "csi", "driver"), volume["spec"]["persistentVolumeReclaimPolicy"]
        if (*state, dig(volume, "status", "phase")) == (DRIVER, "Delete", "Released"):
            shutil.rmtree(self.folder_of(volume), ignore_errors=True)
            self.kube.delete(ObjectKey.of(volume))

    def _content_of(self, snapshot):
        named = dig(snapshot, "spec", "source", "volumeSnapshotContentName")
        return self.kube.get(
            ObjectKey.at(VOLUME_SNAPSHOT_CONTENT, named or f"snapcontent-{snapshot['metadata']['uid']}")
        )

    def _sync_snapshot(self, snapshot):
        key, trouble = ObjectKey.of(snapshot), self.trouble.get(ObjectKey.of(snapshot).namespace)
        if is_terminating(snapshot):
            if content := self._content_of(snapshot):
                self.kube.patch(ObjectKey.of(content), {"metadata": {"annotations": {_BEING_DELETED: "yes"}}})
                if content["spec"]["deletionPolicy"] == "Delete":
                    self.kube.delete(ObjectKey.of(content))
            self.kube.patch(key, _LET_GO)
        elif trouble == "fail" and not snapshot.get("status"):
            self.kube.patch(key, {"status": {"error": {"message": "rpc error: code = Internal"}}}, subresource="status")
        elif not trouble and not dig(snapshot, "status", "readyToUse"):
            self.kube.patch(key, _FINALIZED)
            if content := self._content_of(snapshot) or self._cut(snapshot):
                self._bind(snapshot, content)

    def _cut(self, snapshot):
        key, uid = ObjectKey.of(snapshot), snapshot["metadata"]["uid"]
        named = dig(snapshot, "spec", "source", "persistentVolumeClaimName") or ""
        if not (handle := dig(self.kube.get(ObjectKey.at(CLAIM, named, key.namespace)), "spec", "volumeName")):
            return None
        shutil.copytree(self.folder / handle, self.folder / f"snapshot-{uid}", dirs_exist_ok=True)
        reference = {"namespace": key.namespace, "name": key.name}
        spec = {"driver": DRIVER, "deletionPolicy": "Delete", "source": {"volumeHandle": handle}}
        content = objects.obj(SNAPSHOT_API, VOLUME_SNAPSHOT_CONTENT.kind, f"snapcontent-{uid}", spec=spec)
        return self.kube.create(merged(content, _FINALIZED | {"spec": {"volumeSnapshotRef": reference}}))

    def _bind(self, snapshot, content):
        key, uid = ObjectKey.of(content), snapshot["metadata"]["uid"]
        handle = dig(content, "spec", "source", "snapshotHandle") or f"snapshot-{uid}"
        self.kube.patch(key, _FINALIZED | {"spec": {"volumeSnapshotRef": {"uid": uid}}})
        is_ready = self.has_snapshot(handle)
        self.kube.patch(key, {"status": {"snapshotHandle": handle, "readyToUse": is_ready}}, subresource="status")
        status = {"boundVolumeSnapshotContentName": key.name, "readyToUse": is_ready}
        status["creationTime"] = self.kube.now().isoformat()
        self.kube.patch(ObjectKey.of(snapshot), {"status": status}, subresource="status")

    def _sync_content(self, content):
        if is_terminating(content) and _BEING_DELETED in annotations_of(content):
            if content["spec"]["deletionPolicy"] == "Delete":
                shutil.rmtree(self.folder / content["status"]["snapshotHandle"], ignore_errors=True)
            self.kube.patch(ObjectKey.of(content), _LET_GO)
