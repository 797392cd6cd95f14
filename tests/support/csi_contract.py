"""What rewind relies on in a CSI driver and the snapshot controller. It runs on the stand-in and the real ones."""

import json

from helmhold.model.base import dig
from helmhold.model.names import PROTECT, SELECTED_NODE
from helmhold.model.patches import merged
from helmhold.rewind.points import SNAPSHOT_API
from helmhold.sandbox.processes import wait_for
from tests.support import objects
from tests.support.csi import IMMEDIATE, ON_FIRST_USE

NAMESPACE = "csi-contract"


def check_contract(csi, kubectl, node):
    """`csi` knows where the bytes are, and `node` is a node's name."""

    def run(*arguments, **options):
        return kubectl("--namespace", NAMESPACE, *arguments, **options).stdout

    def create(manifest):
        run("create", "-f", "-", stdin=json.dumps(manifest))

    def once(kind, name, *path):
        def found():
            obj = json.loads(run("get", kind, name, "--ignore-not-found", "-o", "json") or "{}")
            return dig(obj, *path) and obj

        return wait_for(found, f"{kind} {name} to have {path}", 120)

    def file_of(claim):
        volume = once("pvc", claim, "spec", "volumeName")["spec"]["volumeName"]
        return csi.folder_of(once("pv", volume, "spec")) / "table"

    create(merged(objects.obj("v1", "Namespace", NAMESPACE), {"metadata": {"labels": {PROTECT: "never"}}}))
    create(objects.claim("first", storageClassName=IMMEDIATE))
    file_of("first").write_text("before")

    # The point in time is fixed once there is a creation time, and the content is named after the snapshot's UID.
    create(objects.obj(SNAPSHOT_API, "VolumeSnapshot", "a", spec={"source": {"persistentVolumeClaimName": "first"}}))
    snapshot = once("volumesnapshot", "a", "status", "creationTime")
    file_of("first").write_text("after")
    name = snapshot["status"]["boundVolumeSnapshotContentName"]
    assert name == f"snapcontent-{snapshot['metadata']['uid']}"
    content = once("volumesnapshotcontent", name, "status", "readyToUse")
    handle = content["status"]["snapshotHandle"]

    # Under Retain it outlives its VolumeSnapshot, and a second content can use it.
    run("patch", "volumesnapshotcontent", name, "--type=merge", "-p", '{"spec": {"deletionPolicy": "Retain"}}')
    run("delete", "volumesnapshot", "a")
    spec = {"driver": content["spec"]["driver"], "deletionPolicy": "Retain", "source": {"snapshotHandle": handle}}
    spec["volumeSnapshotRef"] = {"namespace": NAMESPACE, "name": "b"}
    create(objects.obj(SNAPSHOT_API, "VolumeSnapshotContent", "second", spec=spec))
    create(objects.obj(SNAPSHOT_API, "VolumeSnapshot", "b", spec={"source": {"volumeSnapshotContentName": "second"}}))
    once("volumesnapshot", "b", "status", "readyToUse")

    # A claim that names its node needs no Pod, and may be larger than the snapshot.
    source = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "b"}
    larger = {"requests": {"storage": "2Gi"}}
    restored = objects.claim("second", storageClassName=ON_FIRST_USE, dataSource=source, resources=larger)
    create(merged(restored, {"metadata": {"annotations": {SELECTED_NODE: node}}}))
    assert file_of("second").read_text() == "before"

    run("delete", "volumesnapshot", "b")
    run("delete", "volumesnapshotcontent", "second")
    assert csi.has_snapshot(handle)
    run("patch", "volumesnapshotcontent", name, "--type=merge", "-p", '{"spec": {"deletionPolicy": "Delete"}}')
    run("delete", "volumesnapshotcontent", name)
    assert not csi.has_snapshot(handle)
