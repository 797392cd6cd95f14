"""Which Pending claims wait for a kept volume, and which for something else."""

from helmhold.model.patches import merged
from helmhold.volumes.waiting import Storage, waiting_claims, where_warnings_count
from tests.releases.test_shares import situations
from tests.support import objects
from tests.volumes.test_places import HOUR, kept_for

PROVISIONERS = {"local": "kubernetes.io/no-provisioner", "fast": "cloud", "slow": "cloud", "nfs": "nfs"}
DISK = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}}


def claim(storage_class, phase="Pending", size="1Gi", **spec):
    made = objects.claim(storageClassName=storage_class, resources={"requests": {"storage": size}}, **spec)
    return merged(objects.within("shop", made), {"metadata": {"uid": "new"}, "status": {"phase": phase}})


def free(**spec):
    return objects.obj("v1", "PersistentVolume", "free", spec=DISK | {"storageClassName": "local"} | spec)


def warning(message, uid="new"):
    return {"involvedObject": {"uid": uid, "namespace": "shop"}, "message": message}


@situations(
    "wanting, kept_class, others, warnings, is_reported",
    {
        "the only disk": (claim("local"), "local", [], [], True),
        "the only disk, of no class": (claim(""), "", [], [], True),
        "another disk is free": (claim("local"), "local", [free()], [], False),
        "the other is another claim's": (claim("local"), "local", [free(claimRef={"name": "x"})], [], True),
        "the kept one is too small": (claim("local", size="3Gi"), "local", [], [], False),
        "the kept one is not selected": (claim("local", selector={"matchLabels": {"a": "b"}}), "local", [], [], False),
        "it names the kept one": (claim("fast", volumeName="old"), "fast", [], [], True),
        "it is bound": (claim("local", "Bound"), "local", [], [], False),
        "it waits for its first Pod": (claim("fast"), "fast", [], [], False),
        "a quota": (claim("fast"), "slow", [], [warning("Quota 'SSD_TOTAL_GB' exceeded")], True),
        "a full pool": (claim("fast"), "fast", [], [warning("rpc error: code = ResourceExhausted")], True),
        "no node has room": (claim("fast"), "fast", [], [warning("did not have enough free storage", "pod")], True),
        "another provider's quota": (claim("fast"), "nfs", [], [warning("quota exceeded")], False),
        "another claim's quota": (claim("fast"), "fast", [], [warning("quota exceeded", "other")], False),
        "a wrong parameter": (claim("fast"), "fast", [], [warning("invalid option")], False),
    },
)
def test_which_claims_are_reported(wanting, kept_class, others, warnings, is_reported):
    kept = merged(kept_for("old", HOUR), {"spec": DISK | {"storageClassName": kept_class}})
    read = warnings if "shop" in where_warnings_count([wanting], [kept], PROVISIONERS) else []
    found = list(waiting_claims([wanting], [kept], Storage([kept, *others], PROVISIONERS, read)))
    assert ["helmhold purge old -n shop" in each.fix for each in found] == [True] * is_reported


def test_no_events_are_read_for_a_claim_that_no_kept_volumes_provisioner_serves():
    kept = [merged(kept_for("old", HOUR), {"spec": {"storageClassName": name}}) for name in ("fast", "local", "")]
    assert where_warnings_count([claim(name) for name in ("nfs", "local", "", "unknown")], kept, PROVISIONERS) == set()
