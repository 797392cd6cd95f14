"""When a workload counts as Ready, and for how long it is waited for."""

from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merged
from helmhold.writing.goals import Ready, awaiting_ready, unmet
from helmhold.writing.readiness import why_unready
from tests.support import objects
from tests.support.live import by_key, live, terminating
from tests.support.pods import pod, workload
from tests.support.table import situations

WEB = pod("web-abc-1", ("ReplicaSet", "web-abc"))
PROBES = "Pod db-0 is running, and has not passed its probes"


def unready(name="db-0", owner=("StatefulSet", "db"), **container):
    return pod(name, owner, False, status={"containerStatuses": [{"name": "main", **container}]})


def crashing(last_start, times=3):
    last = {"terminated": {"startedAt": f"2026-01-01T{last_start}:00Z"}}
    return unready("web-abc-1", ("ReplicaSet", "web-abc"), restartCount=times, lastState=last)


def resource(*conditions):
    made = live(objects.obj("example.com/v1", "Database", "main"))
    return merged(made, {"metadata": {"generation": 2}, "status": {"conditions": list(conditions)}})


@situations(
    ("obj", "pods"),
    {
        "a StatefulSet": (workload(), [pod()]),
        "a Deployment": (workload("Deployment", "web"), [WEB]),
        "a DaemonSet": (workload("DaemonSet"), [pod()]),
        "scaled to nothing": (workload(spec={"replicas": 0}, replicas=0, readyReplicas=0, updatedReplicas=0), []),
        "updated on delete": (workload(spec={"updateStrategy": {"type": "OnDelete"}}, updatedReplicas=0), [pod()]),
        "partitioned": (
            workload(spec={"updateStrategy": {"rollingUpdate": {"partition": 1}}}, updatedReplicas=0),
            [pod()],
        ),
        "a custom resource": (resource({"type": "Ready", "status": "True", "observedGeneration": 2}), []),
        "one that appends": (resource({"type": "ready", "status": "False"}, {"type": "ready", "status": "True"}), []),
        "one with no such condition": (resource(), []),
    },
)
def test_ready(obj, pods):
    assert why_unready(obj, pods) is None


@situations(
    ("obj", "pods", "cause", "patience"),
    {
        "an earlier generation": (workload(observedGeneration=1), [pod()], "has not acted on it", 600),
        "its status counts a Pod that has gone": (workload(), [], "0 of its 1 Pods", 600),
        "only another's Pod is Ready": (workload("Deployment", "we"), [WEB], "0 of its 1 Pods", 600),
        "the old Pod is the Ready one": (workload("Deployment", "web", replicas=2), [WEB], "rollout", 600),
        "not updated": (workload(updatedReplicas=0), [pod()], "rollout", 600),
        "stopping": (
            workload(),
            [terminating(pod(spec={"terminationGracePeriodSeconds": 900}))],
            "Pod db-0 is stopping",
            960,
        ),
        "unscheduled": (workload(), [pod(ready=False, spec={"nodeName": None})], "has no node", 600),
        "failing its probe": (workload(), [unready()], PROBES, 600),
        "expected to start slowly": (
            workload(),
            [pod(ready=False, container={"startupProbe": {"periodSeconds": 10, "failureThreshold": 180}})],
            PROBES,
            2400,
        ),
        "no image": (workload(), [unready(state={"waiting": {"reason": "ImagePullBackOff"}})], "its image", 60),
        "a crash loop": (workload("Deployment", "web"), [pod(), crashing("12:01")], "crash loop", 60),
        "one crash": (workload("Deployment", "web"), [crashing("12:01", times=1)], "probes", 600),
        "crashes from before its database was up": (
            workload("Deployment", "web"),
            [pod(), crashing("11:59")],
            "probes",
            600,
        ),
        "over quota": (
            workload("Deployment", conditions=[{"type": "ReplicaFailure", "status": "True"}]),
            [],
            "refuses its Pods",
            60,
        ),
        "a custom resource": (
            resource({"type": "Ready", "status": "False", "reason": "NoPrimary", "message": "password=x"}),
            [],
            "its Ready condition is False (NoPrimary)",
            600,
        ),
        "one that was Ready a generation ago": (
            resource({"type": "Ready", "status": "True", "observedGeneration": 1}),
            [],
            "has not acted on it",
            600,
        ),
    },
)
def test_not_ready(obj, pods, cause, patience):
    found = why_unready(obj, pods)
    assert cause in found.cause
    assert found.patience == patience
    assert "password" not in str(found)


def test_a_crashing_client_does_not_end_the_wait_for_its_database():
    web, database = workload("Deployment", "web"), workload()
    goals = [Ready(ObjectKey.of(each)) for each in (web, database)]
    there = by_key(web, database, crashing("12:01"), unready())
    (wait,) = awaiting_ready(goals, there)
    assert (wait.text, wait.patience) == (f"StatefulSet shop/db to be Ready: {PROBES}", 600)
    assert "`kubectl logs web-abc-1 -n shop -c main --previous`" in unmet(goals, there)[0]
