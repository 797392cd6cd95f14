"""A kept volume is never wiped while that would take another volume's bytes."""

from datetime import timedelta

from helmhold.model.kept import KeptVolume
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.releases.reclaiming import reclaim_policy
from helmhold.volumes.life import Evidence, Keeper, keep_patch, next_volume_step, why_not_purged
from helmhold.volumes.places import can_be_mounted_inline, inline_volumes, wipe_would_reach
from tests.releases.test_shares import situations
from tests.support import objects
from tests.volumes.test_life import NOW

HOUR = timedelta(hours=1)
PROVISIONED = {"storage.kubernetes.io/csiProvisionerIdentity": "1"}


def volume(name, source, created="2026-01-02T00:00:00Z"):
    made = objects.obj("v1", "PersistentVolume", name, spec=source)
    return merged(made, {"metadata": {"creationTimestamp": created}})


def csi(handle, driver="nfs.csi.k8s.io", **attributes):
    return {"csi": {"driver": driver, "volumeHandle": handle, "volumeAttributes": attributes}}


def smb(handle, **attributes):
    return csi(handle, "smb.csi.k8s.io", **attributes)


def azure(handle, **attributes):
    return csi(handle, "file.csi.azure.com", **attributes)


def nfs(path, server="nas"):
    return {"nfs": {"server": server, "path": path}}


def on_node(path, node=None, kind="hostPath"):
    needs = [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]
    pinned = {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": needs}]}}} if node else {}
    return {kind: {"path": path}} | pinned


SUB_DIR = csi("nas#export#shop/data#pvc-old#")
PATTERN = "${pvc.metadata.name}"


@situations(
    "kept, other, is_reached",
    {
        "NFS, one subDir": (SUB_DIR, csi("nas#export#shop/data#pvc-new#"), True),
        "NFS, by a class that retains": (SUB_DIR, csi("nas#export#shop/data#pvc-new#retain"), True),
        "NFS, split elsewhere": (SUB_DIR, csi("nas#export/shop#data#pvc-new#"), True),
        "NFS, a folder within": (SUB_DIR, csi("nas#export#shop/data/wal#pvc-new#"), True),
        "NFS, a longer name": (SUB_DIR, csi("nas#export#shop/data-2#pvc-new#"), False),
        "NFS, another server": (SUB_DIR, csi("nas2#export#shop/data#pvc-new#"), False),
        "NFS, no subDir": (csi("nas#export#pvc-old##"), csi("nas#export#pvc-new##"), False),
        "NFS, no subDir, with attributes": (
            csi("nas#export#pvc-old##", server="nas", share="/export", **PROVISIONED),
            csi("nas#export#pvc-new##", server="nas", share="/export", **PROVISIONED),
            False,
        ),
        "NFS, by hand": (SUB_DIR, csi("any", server="nas", share="/export", subDir="shop/data"), True),
        "NFS, without the driver": (SUB_DIR, nfs("/export/shop/data/"), True),
        "SMB, one subDir": (smb("nas/share#data#pvc-old#"), smb("NAS/share#Data#pvc-new#"), True),
        "SMB, no subDir": (smb("nas/share#pvc-old##"), smb("nas/share#pvc-new##"), False),
        "SMB, by hand": (smb("nas/share#data#pvc-old#"), smb("any", source="//nas/share/data"), True),
        "Azure, one share": (azure("rg#acct#data##pvc-old#shop"), azure("rg#acct#data##pvc-new#other"), True),
        "Azure, a share each": (azure("rg#acct#pvc-old###shop"), azure("rg#acct#pvc-new###shop"), False),
        "Azure, a pattern": (
            azure("rg#acct#a##pvc-old#shop", shareName=PATTERN),
            azure("rg#acct#b##pvc-new#shop", shareName=PATTERN),
            False,
        ),
        "Azure, by hand": (azure("rg#acct#pvc-old###shop"), azure("any", shareName="pvc-old"), True),
        "a driver that nobody knows": (csi("h#s#data#pvc-old", "x"), csi("h#s#data#pvc-new", "x"), True),
        "a path in a handle": (csi("fs-1:/data", "x"), csi("fs-1:/data/wal:ap-2", "x"), True),
        "two disks": (csi("pool/vol-1", "x"), csi("pool/vol-10", "x"), False),
        "one handle of two drivers": (csi("1", "x"), csi("1", "y"), False),
        "the NFS subdirectory provisioner": (nfs("/export/shop/data"), nfs("/export//shop/data"), True),
        "a newer volume of the whole export": (nfs("/export/shop/data"), nfs("/export"), True),
        "local-path": (on_node("/opt/shop/data", "a"), on_node("/opt/shop/data/", "a", "local"), True),
        "local-path, on any node": (on_node("/opt/data", "a"), on_node("/opt/x/../data"), True),
        "a disk on each node": (on_node("/mnt/ssd", "a", "local"), on_node("/mnt/ssd", "b", "local"), False),
        "mounted otherwise": ({"cinder": {"volumeID": "1"}}, {"cinder": {"volumeID": "1", "readOnly": True}}, True),
    },
)
def test_which_volumes_a_wipe_would_reach(kept, other, is_reached):
    assert wipe_would_reach(volume("pvc-old", kept), volume("pvc-new", other)) == is_reached


def test_a_provisioners_own_mount_of_the_export_spares_nothing():
    root = volume("root", nfs("/export"), created="2025-01-01T00:00:00Z")
    kept, bound_later = volume("pvc-old", nfs("/export/shop/data")), {"lastPhaseTransitionTime": "2026-02-01T00:00:00Z"}
    assert not wipe_would_reach(kept, root)
    assert wipe_would_reach(kept, root | {"status": bound_later})


def step(kept, at, *others):
    return apply_merge_patch(kept, next_volume_step(kept, Evidence(at, None, [kept, *others])).patch)


def kept_for(name, duration):
    claim = merged(objects.within("shop", objects.claim()), {"metadata": {"uid": name}})
    spec = csi(f"nas#export#data#{name}#") | {"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"uid": name}}
    made = volume(name, spec) | {"status": {"phase": "Released"}}
    return step(apply_merge_patch(made, keep_patch(made, claim, Keeper(duration, "someone"), NOW)), NOW)


def test_a_folder_that_a_reinstall_uses_is_neither_freed_nor_purged():
    old, live = kept_for("old", HOUR), volume("new", csi("nas#export#data#new#"))
    assert why_not_purged(old, [old, live], {"old", "new"}) == "volume new has the same disk"
    left = step(old, NOW + 2 * HOUR, live)
    assert (reclaim_policy(left), KeptVolume.of(left)) == ("Retain", None)


def test_two_kept_volumes_of_one_folder_go_together_when_the_later_time_is_up():
    old, new = kept_for("old", HOUR), kept_for("new", 3 * HOUR)
    assert why_not_purged(old, [old, new], {"old"})
    assert not why_not_purged(old, [old, new], {"old", "new"})
    old = step(old, NOW + 2 * HOUR, new)
    assert (reclaim_policy(old), KeptVolume.of(old).until) == ("Retain", NOW + 3 * HOUR)
    old, new = step(old, NOW + 3 * HOUR, new), step(new, NOW + 3 * HOUR, old)
    old = step(old, NOW + 4 * HOUR, new)
    assert [reclaim_policy(each) for each in (old, step(new, NOW + 4 * HOUR, old))] == ["Delete", "Delete"]


def pod(source, sub_path=""):
    container = {"name": "main", "volumeMounts": [{"name": "files", "mountPath": "/files", "subPath": sub_path}]}
    return objects.obj("v1", "Pod", "web", spec={"containers": [container], "volumes": [{"name": "files"} | source]})


ON_NFS, ON_A_NODE = csi("nas#export#data#old#"), {"local": {"path": "/mnt/disks/one"}}
TEMPLATE = {"template": {"spec": pod(nfs("/export/data"))["spec"]}}


@situations(
    "kept, workload, is_reached",
    {
        "the same folder": (ON_NFS, pod(nfs("/export/data")), True),
        "a folder inside it": (ON_NFS, pod(nfs("/export/data/uploads")), True),
        "the folder as a subPath": (ON_NFS, pod(nfs("/export"), "data"), True),
        "another subPath": (ON_NFS, pod(nfs("/export"), "logs"), False),
        "a provisioner's mount of the export": (ON_NFS, pod(nfs("/export")), False),
        "another server": (ON_NFS, pod(nfs("/export/data", "other")), False),
        "a hostPath": (ON_A_NODE, pod({"hostPath": {"path": "/mnt/disks/one/"}}), True),
        "a node agent's mount of the root": (ON_A_NODE, pod({"hostPath": {"path": "/"}}), False),
        "an inline CSI volume": (smb("nas/share#data#old"), pod(smb("", source="//nas/share/data")), True),
        "another inline volume of its driver": (smb("nas/share#data#old"), pod(smb("", source="//nas/b")), False),
        "no disk at all": (ON_NFS, pod({"emptyDir": {}}), False),
        "a Deployment with no Pod": (ON_NFS, objects.obj("apps/v1", "Deployment", "web", spec=TEMPLATE), True),
        "a CronJob": (ON_NFS, objects.obj("batch/v1", "CronJob", "a", spec={"jobTemplate": {"spec": TEMPLATE}}), True),
    },
)
def test_which_inline_volumes_a_wipe_would_reach(kept, workload, is_reached):
    ours = volume("pvc-old", kept)
    assert can_be_mounted_inline(ours)
    assert any(wipe_would_reach(ours, each) for each in inline_volumes(workload)) == is_reached


def test_no_pod_is_read_for_a_block_disk():
    assert not can_be_mounted_inline(volume("pvc-old", csi("vol-0123", "ebs.csi.aws.com")))


def test_a_folder_that_a_pod_mounts_does_not_expire():
    left = step(kept_for("old", HOUR), NOW + 2 * HOUR, *inline_volumes(pod(nfs("/export/data"))))
    assert (reclaim_policy(left), KeptVolume.of(left)) == ("Retain", None)
