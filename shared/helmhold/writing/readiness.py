"""Whether a workload is Ready and, if it is not, why, and for how long it is worth waiting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from helmhold.model.base import Json, dig, is_terminating, labels_of
from helmhold.model.keys import DEPLOYMENT, POD, STATEFUL_SET, VOLUME_SNAPSHOT, Kind, ObjectKey
from helmhold.writing.steps import PATIENCE_SECONDS

DAEMON_SET = Kind("apps", "DaemonSet")
WORKLOAD_KINDS = (STATEFUL_SET, DEPLOYMENT, DAEMON_SET)
# A Deployment gets as long from Kubernetes. It leaves time for a new node, an image, and a disk that has to move.
STARTING_SECONDS = 600
_CRASHES_IN_A_LOOP = 3
# The kubelet retries these, but they rarely pass unless somebody acts.
_STUCK = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError",
          "CreateContainerError"}  # fmt: skip


@dataclass(frozen=True)
class Unready:
    # Neither text quotes a status message, which can contain a Secret's value.
    cause: str
    # The command that shows more.
    command: str
    # For how many seconds it is worth waiting while the cause stays the same.
    patience: int = STARTING_SECONDS


def why_unready(obj: Json, pods: Sequence[Json]) -> Unready | None:
    """`pods` are all those of its namespace. A custom resource with no Ready condition has nothing against it."""
    kind, generation = Kind.of(obj), dig(obj, "metadata", "generation") or 0
    if kind == POD:
        return None if is_ready(obj) else _why_pod_is_unready(obj, pods)
    if kind == VOLUME_SNAPSHOT:
        unconfirmed = Unready("its driver has not found it", _describing(obj), PATIENCE_SECONDS)
        return None if dig(obj, "status", "readyToUse") else unconfirmed
    unobserved = Unready("its controller has not acted on it yet", _describing(obj))
    if kind in WORKLOAD_KINDS:
        is_observed = (dig(obj, "status", "observedGeneration") or 0) >= generation
        return _why_workload_is_unready(obj, pods) if is_observed else unobserved
    if not (ready := condition_of(obj, "Ready")):
        return None
    observed = ready.get("observedGeneration") or dig(obj, "status", "observedGeneration")
    if isinstance(observed, int) and observed < generation:
        return unobserved
    reason = f" ({ready['reason']})" if str(ready.get("reason") or "").isalnum() else ""
    cause = f"its Ready condition is {ready.get('status')}{reason}"
    return None if ready.get("status") == "True" else Unready(cause, _describing(obj))


def condition_of(obj: Json, name: str) -> Json | None:
    """Some operators write the type in lower case, and some append each change to the list."""
    conditions = dig(obj, "status", "conditions")
    listed = reversed(conditions) if isinstance(conditions, list) else ()
    return next((each for each in listed if str(dig(each, "type")).lower() == name.lower()), None)


def is_ready(pod: Json) -> bool:
    return not is_terminating(pod) and dig(condition_of(pod, "Ready"), "status") == "True"


def has_ended(pod: Json) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def controller_of(pod: Json) -> Json:
    return next((each for each in dig(pod, "metadata", "ownerReferences") or () if each.get("controller")), {})


def pods_of(workload: Json, pods: Iterable[Json]) -> list[Json]:
    key = ObjectKey.of(workload)

    def is_its_own(pod: Json) -> bool:
        owner = controller_of(pod)
        if key.group_kind != DEPLOYMENT:
            return bool(owner.get("uid") == workload["metadata"]["uid"])
        replica_set = f"{key.name}-{labels_of(pod).get('pod-template-hash')}"
        return (owner.get("kind"), owner.get("name")) == ("ReplicaSet", replica_set)

    return [pod for pod in pods if ObjectKey.of(pod).namespace == key.namespace and is_its_own(pod)]


def stopping_seconds(pods: Iterable[Json]) -> int:
    """The kubelet ends a Pod when its grace period is over, so one that stays longer is on a node that is down."""
    periods = (
        dig(pod, "metadata", "deletionGracePeriodSeconds") or dig(pod, "spec", "terminationGracePeriodSeconds") or 0
        for pod in pods
    )
    return int(max(periods, default=0)) + PATIENCE_SECONDS


def _why_workload_is_unready(workload: Json, pods: Sequence[Json]) -> Unready | None:
    spec, status = workload.get("spec") or {}, workload.get("status") or {}
    if Kind.of(workload) == DAEMON_SET:
        wanted = status.get("desiredNumberScheduled", 0)
        ready, updated = status.get("numberReady", 0), status.get("updatedNumberScheduled", 0)
    else:
        wanted = spec.get("replicas", 1)
        ready, updated = status.get("readyReplicas", 0), status.get("updatedReplicas", 0)
    own = [pod for pod in pods_of(workload, pods) if not has_ended(pod)]
    # For a moment, the status still counts a Pod that has been deleted.
    ready = min(ready, sum(map(is_ready, own)))
    is_rolled_out = (
        bool(spec.get("paused"))
        or dig(spec, "updateStrategy", "type") == "OnDelete"
        or updated >= wanted - (dig(spec, "updateStrategy", "rollingUpdate", "partition") or 0)
    )
    # In a Deployment's rollout, the Pods that are Ready can be the old ones.
    if ready >= wanted and is_rolled_out and status.get("replicas", 0) <= wanted:
        return None
    if causes := [_why_pod_is_unready(pod, pods) for pod in own if not is_ready(pod)]:
        return max(causes, key=lambda each: each.patience)
    if dig(condition_of(workload, "ReplicaFailure"), "status") == "True":
        return Unready("the cluster refuses its Pods", _describing(workload), PATIENCE_SECONDS)
    cause = f"{ready} of its {wanted} Pods are Ready" if ready < wanted else "its rollout is not over"
    return Unready(cause, _describing(workload))


def _why_pod_is_unready(pod: Json, pods: Sequence[Json]) -> Unready:
    key, describe = ObjectKey.of(pod), _describing(pod)
    if is_terminating(pod):
        return Unready(f"Pod {key.name} is stopping", describe, stopping_seconds([pod]))
    if not dig(pod, "spec", "nodeName"):
        return Unready(f"Pod {key.name} has no node yet", describe)
    statuses = [*(dig(pod, "status", "initContainerStatuses") or ()), *(dig(pod, "status", "containerStatuses") or ())]
    for container in (each for each in statuses if not each.get("ready")):
        if (reason := dig(container, "state", "waiting", "reason")) in _STUCK:
            shown = "it cannot get its image" if "Image" in reason else reason
            return Unready(f"Pod {key.name} cannot start: {shown}", describe, PATIENCE_SECONDS)
        if _is_in_a_crash_loop(container, pods):
            logs = f"kubectl logs {key.name} -n {key.namespace} -c {container['name']} --previous"
            return Unready(f"Pod {key.name} is in a crash loop", logs, PATIENCE_SECONDS)
    is_running = dig(pod, "status", "phase") == "Running"
    cause = "is running, and has not passed its probes" if is_running else "is starting"
    return Unready(f"Pod {key.name} {cause}", describe, STARTING_SECONDS + _probes_allow(pod))


def _is_in_a_crash_loop(container: Json, pods: Sequence[Json]) -> bool:
    """An application often crashes until its database is up. It gets one more try after the last Pod became Ready."""
    last_run = dig(container, "state", "terminated") or dig(container, "lastState", "terminated") or {}
    came_up = (dig(condition_of(pod, "Ready"), "lastTransitionTime") or "" for pod in pods if is_ready(pod))
    has_had_its_try = (last_run.get("startedAt") or "") >= max(came_up, default="")
    return container.get("restartCount", 0) >= _CRASHES_IN_A_LOOP and has_had_its_try


def _probes_allow(pod: Json) -> int:
    """The seconds for which the Pod's author expects it to be starting."""
    containers = dig(pod, "spec", "containers") or ()
    probes = (each[name] for each in containers for name in ("startupProbe", "readinessProbe") if each.get(name))
    return sum(
        each.get("initialDelaySeconds", 0) + each.get("periodSeconds", 10) * each.get("failureThreshold", 3)
        for each in probes
    )


def _describing(obj: Json) -> str:
    key = ObjectKey.of(obj)
    resource = f"{key.kind.lower()}.{key.group}" if key.group_kind.is_custom else key.kind.lower()
    return f"kubectl describe {resource} {key.name}" + (f" -n {key.namespace}" if key.namespace else "")
