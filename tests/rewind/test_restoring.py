"""A snapshot's way into a new volume, from each state that a kill can leave, with no cluster."""

import itertools

import pytest

from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.names import SELECTED_NODE
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.rewind.points import rewinds_under_way
from helmhold.rewind.restoring import Restore, attempt_id, limits_staging, placed, restoring, staging_name, tidying
from helmhold.volumes.life import keep_patch, reserve_patch
from helmhold.writing.steps import Await, Change, Create
from tests.rewind.tables import content, cut, point
from tests.support import objects
from tests.support.builders import NOW
from tests.support.live import KEEPER, by_key, claim, live, terminating, volume
from tests.support.pods import pod
from tests.support.table import situations

STAGES = ["uploading", "ready", "content", "snapshot", "found", "claim", "bound", "reserved"]


def steps(*restores, nodes=("one", "two")):
    return restoring(restores, "try", nodes, KEEPER, NOW)


def at(stage, name="data", real=None, node=None, **status):
    """The restore after its own steps have been taken, and the driver has answered, up to that stage."""
    of = cut(claim=name, node=node)
    staging, there, new = ObjectKey.at(CLAIM, staging_name("try", of), "shop"), by_key(*filter(None, [real])), None
    source = content(of, readyToUse=stage != "uploading", **status)
    for reached in STAGES[2 : STAGES.index(stage) + 1]:
        step = steps(Restore(of, source, staging, there, new))[0]
        if reached == "found":
            there = {key: obj | {"status": {"readyToUse": True}} for key, obj in there.items()}
        elif reached == "bound":
            new = volume(there[staging], name=f"new-{name}")
        elif reached == "reserved":
            new = apply_merge_patch(new, step.patch)
        else:
            there |= by_key(live(step.body, namespace=None))
    return Restore(of, source, staging, there, new)


def kinds(found):
    return " ".join(step.body["kind"] if isinstance(step, Create) else type(step).__name__ for step in found)


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("uploading", "Await"),
        ("ready", "VolumeSnapshotContent VolumeSnapshot Await"),
        ("content", "VolumeSnapshot Await"),
        ("snapshot", "Await"),
        ("found", "PersistentVolumeClaim Await"),
        ("claim", "Await"),
        ("bound", "Change Await"),
        ("reserved", ""),
    ],
)
def test_each_stage_leads_to_the_next(stage, expected):
    assert kinds(steps(at(stage))) == expected


def test_no_volume_is_reserved_and_nothing_goes_on_until_every_one_is_there():
    for pair in itertools.product(STAGES, repeat=2):
        found = steps(at(pair[0]), at(pair[1], "wal"))
        assert isinstance(found[-1], Await) if set(pair) != {"reserved"} else not found
        if any(isinstance(step, Change) for step in found):
            assert set(pair) <= {"bound", "reserved"}


def test_the_temporary_objects_cannot_take_the_snapshot_with_them():
    restore = at("ready")
    temporary, snapshot, _ = steps(restore)
    assert temporary.body["spec"]["deletionPolicy"] == "Retain"
    assert temporary.body["spec"]["source"] == {"snapshotHandle": "snap-1"}
    assert snapshot.body["spec"]["source"] == {"volumeSnapshotContentName": temporary.body["metadata"]["name"]}
    for step in (temporary, snapshot, steps(at("found"))[0]):
        assert [each["uid"] for each in step.body["metadata"]["ownerReferences"]] == [
            restore.content["metadata"]["uid"]
        ]


def sized(size):
    return merged(claim(), {"status": {"capacity": {"storage": size}}})


def staged(restore, **options):
    return steps(restore, **options)[0].body


@situations(
    ("real", "status", "size"),
    {
        "the claim has gone": (None, {}, "1Gi"),
        "it has grown": (sized("20Gi"), {}, "20Gi"),
        "it was made again, smaller": (sized("900Mi"), {}, "1Gi"),
        "the driver asks for more": (sized("1Gi"), {"restoreSize": 2**31}, str(2**31)),
        "the driver does not know": (None, {"restoreSize": 0}, "1Gi"),
    },
)
def test_the_new_volume_is_as_large_as_anything_asks(real, status, size):
    restore = at("found", **status)
    restore.live.update(by_key(*filter(None, [real])))
    spec = staged(restore)["spec"]
    assert (spec["resources"]["requests"]["storage"], spec["storageClassName"]) == (size, "fast")


@situations(
    ("then", "now", "nodes", "expected"),
    {
        "it binds at once": (None, None, ["one"], None),
        "the claim's node": ("one", "two", ["one", "two"], "two"),
        "the claim has gone": ("two", None, ["one", "two"], "two"),
        "its node has gone": ("one", "two", ["one"], "one"),
        "both have gone": ("one", "two", ["z", "y"], "y"),
        "nodes may not be listed": ("one", "two", [], "two"),
    },
)
def test_a_class_that_waits_for_a_consumer_is_told_a_node(then, now, nodes, expected):
    real = merged(claim(), {"metadata": {"annotations": {SELECTED_NODE: now}}}) if now else None
    annotations = staged(at("found", node=then, real=real), nodes=nodes)["metadata"]["annotations"]
    assert annotations.get(SELECTED_NODE) == expected


USER = pod(spec={"nodeName": "z", "volumes": [{"name": "disk", "persistentVolumeClaim": {"claimName": "data"}}]})


@situations(
    ("mode", "chosen", "pods", "expected"),
    {
        "it has a node": ("WaitForFirstConsumer", "x", [USER], "x"),
        "its Pod's node": ("WaitForFirstConsumer", None, [pod(), USER], "z"),
        "nothing uses it": ("WaitForFirstConsumer", None, [pod()], "y"),
        "its class needs none": ("Immediate", None, [USER], None),
    },
)
def test_a_claim_that_never_had_a_node_chosen_gets_one(mode, chosen, pods, expected):
    classes = [objects.obj("storage.k8s.io/v1", "StorageClass", "fast", volumeBindingMode=mode)]
    assert placed(cut(node=chosen), classes, pods, ["z", "y"]).node == expected


def test_one_write_retains_and_reserves_the_volume():
    new = at("reserved").volume
    assert new["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert new["spec"]["claimRef"] == {"namespace": "shop", "name": "data"}
    assert (KeptVolume.of(new).was, KeptVolume.of(new).reserved_for) == ("Delete", "shop/data")
    assert rewinds_under_way([new, volume(claim())]) == {"a": "try"}


def test_an_undo_that_takes_a_restored_volume_back_is_no_rewind():
    real = claim(volume="new-data", uid="later")
    marks = {key: value for key, value in at("reserved").volume["metadata"]["annotations"].items() if "restored" in key}
    used = merged(volume(real, "Released"), {"metadata": {"annotations": marks}})
    kept = apply_merge_patch(used, keep_patch(used, real, KEEPER, NOW))
    reserved = apply_merge_patch(kept, reserve_patch(kept, ObjectKey.of(real), NOW))
    assert marks
    assert KeptVolume.of(reserved).undoing_since
    assert rewinds_under_way([used, kept, reserved]) == {}


def test_tidying_removes_only_what_is_temporary():
    restore = at("reserved", real=claim())
    assert [(step.target.key.kind, step.target.key.name) for step in tidying([restore])] == [
        (kind, restore.staging.name) for kind in ("PersistentVolumeClaim", "VolumeSnapshot", "VolumeSnapshotContent")
    ]
    restore.live.update({key: terminating(obj) for key, obj in restore.live.items()})
    assert tidying([restore]) == []


def test_a_second_rewind_gets_volumes_of_its_own():
    states = [by_key(claim()), by_key(claim(uid="again")), {}]
    assert len({attempt_id(point(name), each) for each in states for name in "ab"}) == 6
    assert attempt_id(point(), by_key(sized("9Gi"))) == attempt_id(point(), states[0])


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("requests.storage", True),
        ("persistentvolumeclaims", True),
        ("count/persistentvolumeclaims", True),
        ("fast.storageclass.storage.k8s.io/requests.storage", True),
        ("count/volumesnapshots.snapshot.storage.k8s.io", True),
        ("requests.ephemeral-storage", False),
        ("pods", False),
    ],
)
def test_which_quotas_could_refuse_the_temporary_objects(limit, expected):
    assert limits_staging([{"spec": {}}, {"spec": {"hard": {limit: "1"}}}]) == expected
