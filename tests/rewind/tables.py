"""Rewind points as an API server would return them, for the tables."""

from datetime import timedelta

from helmhold.model.keys import CLAIM, ObjectKey, ReleaseRef
from helmhold.model.patches import merged
from helmhold.rewind.points import SNAPSHOT_API, Cut, RewindOccasion, points_in
from tests.support.builders import NOW
from tests.support.live import live

DAY = timedelta(days=1)


def occasion(id="a", revision=1, minutes_ago=60, release="db", **fields):
    usual = {
        "before": "upgrade",
        "release": ReleaseRef(storage_namespace="shop", name=release),
        "namespace": "shop",
        "record": f"record-{revision}",
        "running": revision,
        "at": NOW - timedelta(minutes=minutes_ago),
        "seconds": int(DAY.total_seconds()),
        "volumes": 1,
    }
    return RewindOccasion(id=id, revision=revision, **(usual | fields))


def cut(of=None, claim="data", **fields):
    usual = {"size": "1Gi", "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": "fast"}}
    return Cut(occasion=of or occasion(), claim=ObjectKey.at(CLAIM, claim, "shop"), **(usual | fields))


def content(of, **status):
    reference = {"name": of.snapshot.name, "namespace": of.snapshot.namespace}
    spec = {"driver": "csi.test", "deletionPolicy": "Retain", "source": {"volumeHandle": "disk"}}
    made = {
        "apiVersion": SNAPSHOT_API,
        "kind": "VolumeSnapshotContent",
        "metadata": {"name": f"content-{of.snapshot.name}"} | of.noting(),
        "spec": spec | {"volumeSnapshotRef": reference},
    }
    return merged(live(made, namespace=None), {"status": {"readyToUse": True, "snapshotHandle": "snap-1"} | status})


def point(*arguments, claims=("data",), **fields):
    of = occasion(*arguments, volumes=len(claims), **fields)
    (found,) = points_in(content(cut(of, name)) for name in claims)
    return found
