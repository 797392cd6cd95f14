"""Pods and workloads as a kubelet and the controllers would report them."""

from helmhold.model.patches import merged
from tests.support import objects
from tests.support.live import live

READS_PASSWORD = {"env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "password", "key": "password"}}}]}


def pod(name="db-0", owner=("StatefulSet", "db"), ready=True, container=None, spec=None, status=None, uid=None):
    condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": "2026-01-01T12:00:00Z"}
    usual = {"nodeName": "one", "containers": [{"name": "main", **(container or {})}]}
    owners = [{"kind": owner[0], "name": owner[1], "uid": owner[1], "controller": True}] if owner else []
    reported = {
        "metadata": {"ownerReferences": owners, "labels": {"pod-template-hash": "abc"}},
        "status": {"phase": "Running", "conditions": [condition], **(status or {})},
    }
    return merged(live(objects.obj("v1", "Pod", name, spec=usual | (spec or {})), uid or name), reported)


def workload(kind="StatefulSet", name="db", spec=None, **status):
    usual = {"observedGeneration": 2, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 1}
    if kind == "DaemonSet":
        usual = {"observedGeneration": 2, "desiredNumberScheduled": 1, "numberReady": 1, "updatedNumberScheduled": 1}
    made = live(objects.obj("apps/v1", kind, name, spec=spec or {}), name)
    return merged(made, {"metadata": {"generation": 2}, "status": usual | status})
