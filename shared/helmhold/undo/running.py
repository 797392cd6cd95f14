"""What an undo does about Pods: which have to stop, and which have to be Ready at the end."""

from collections.abc import Iterable, Iterator, Sequence

from helmhold.managers import MANAGERS
from helmhold.model.base import Json, created_at, dig, is_terminating, labels_of
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.keys import CLAIM, DEPLOYMENT, POD, SECRET, VOLUME, VOLUME_SNAPSHOT, Kind, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.undo.gaps import UndoFacts
from helmhold.undo.objects import Wanted
from helmhold.undo.one_offs import is_one_off
from helmhold.volumes.life import reserve_patch
from helmhold.writing.goals import LiveObjects, Ready, awaiting_ready
from helmhold.writing.readiness import STARTING_SECONDS, WORKLOAD_KINDS, condition_of, controller_of, has_ended
from helmhold.writing.restarts import awaiting_stop, comes_back, is_marked, readers_of
from helmhold.writing.steps import Await, AwaitRunning, Change, Step, removing

READY_IS_UNCHECKED = (
    "This is helmhold's sandbox, which runs no Pods, so it was not checked that anything becomes Ready."
)


def users_of(claim: ObjectKey, pods: Iterable[Json]) -> list[Json]:
    nearby = (pod for pod in pods if ObjectKey.of(pod).namespace == claim.namespace)
    return [pod for pod in nearby if claim.name in ManifestObject.of(pod).mounts]


def holders_of(claim: ObjectKey, pods: Iterable[Json]) -> list[Json]:
    """Only a Pod that has a node keeps a claim from going."""
    return [pod for pod in users_of(claim, pods) if dig(pod, "spec", "nodeName")]


def letting_go(claim: Json, facts: UndoFacts) -> list[Step]:
    """A delete cannot be called back, so a claim that waits for its Pods has to go before it can be made again."""
    key, holders = ObjectKey.of(claim), holders_of(ObjectKey.of(claim), facts.pods)
    volume = facts.live.get(ObjectKey.at(VOLUME, dig(claim, "spec", "volumeName") or ""))
    if not holders or not volume:
        return []
    for pod in (pod for pod in holders if not (comes_back(pod) or has_ended(pod) or is_terminating(pod))):
        return [Await(f"somebody to delete {ObjectKey.of(pod)}, which uses {key} and would not be started again")]
    steps: list[Step] = []
    # A StatefulSet makes a new claim as soon as the old one has gone, and that one must not get an empty volume.
    if dig(volume, "spec", "claimRef", "uid") == claim["metadata"]["uid"]:
        text = f"reserve volume {ObjectKey.of(volume).name} for {key}"
        steps.append(Change(text, volume, reserve_patch(volume, key, facts.now)))
    return [*steps, *removing(holders), awaiting_stop(holders)]


def started_since_the_loss(secret: Wanted, facts: UndoFacts) -> list[Json]:
    """For a Secret that is missing. Older Pods have its old values, and one that is waiting for it will get them."""
    readers = readers_of(secret.key, secret.body.get("data") or {}, facts.pods)
    return [pod for pod in readers if dig(pod, "status", "phase") == "Running" and created_at(pod) > facts.loss.at]


def dependants(wanted: Iterable[Wanted], live: LiveObjects, pods: Sequence[Json]) -> set[ObjectKey]:
    """The workloads that use what comes back. No manifest lists an operator's, or those of a claim of no release."""
    users: list[Json] = []
    for each in wanted:
        key = each.key
        if key.group_kind == CLAIM:
            users += users_of(key, pods)
        elif key.group_kind == SECRET and key not in live:
            users += readers_of(key, each.body.get("data") or {}, pods)
        elif is_marked(secret := live.get(key, {})):
            users += readers_of(key, secret.get("data") or {}, pods)
    return {workload for pod in users if not has_ended(pod) and (workload := _workload_of(pod))}


def readiness(restored: Sequence[Wanted], facts: UndoFacts) -> list[Ready]:
    """`restored` are the objects that this undo is to leave in the cluster."""
    keys = [each.key for each in restored if reports_readiness(each)]
    others = (key for key in facts.dependants if key in facts.live and not is_terminating(facts.live[key]))
    return [Ready(key) for key in dict.fromkeys((*keys, *sorted(others, key=str)))]


def awaiting_life(goals: Sequence[Ready], facts: UndoFacts) -> list[Step]:
    """Some operators run Pods with no workload in between, and some have no Ready condition."""
    claims = [each.key for each in facts.wanted if each.key.group_kind == CLAIM]
    users = [pod for claim in claims for pod in users_of(claim, facts.pods) if not has_ended(pod)]
    operated = [Ready(ObjectKey.of(pod)) for pod in users if comes_back(pod) and not _workload_of(pod)]
    live = {**facts.live, **{ObjectKey.of(pod): pod for pod in facts.pods}}
    return awaiting_ready([*goals, *operated], live) or list(_awaiting_operators(goals, claims, users, live))


def _awaiting_operators(
    goals: Sequence[Ready], claims: Sequence[ObjectKey], users: Sequence[Json], live: LiveObjects
) -> Iterator[Step]:
    idle = {claim.namespace for claim in claims} - {ObjectKey.of(pod).namespace for pod in users}
    for key in (goal.key for goal in goals if goal.key.group_kind in DATABASE_KINDS and goal.key.namespace in idle):
        if not condition_of(live.get(key, {}), "Ready"):
            yield AwaitRunning(f"the operator of {key} to start a Pod on its claims", patience=STARTING_SECONDS)


def reports_readiness(wanted: Wanted) -> bool:
    kind = wanted.key.group_kind
    if kind in MANAGERS or is_one_off(wanted):
        return False
    if kind in (*WORKLOAD_KINDS, POD, VOLUME_SNAPSHOT, *DATABASE_KINDS):
        return True
    # One that was suspended or broken before the loss is not made Ready by taking the loss back.
    return kind.is_custom and dig(condition_of(wanted.last_seen or {}, "Ready"), "status") in (None, "True")


def _workload_of(pod: Json) -> ObjectKey | None:
    owner, namespace = controller_of(pod), ObjectKey.of(pod).namespace
    if owner.get("kind") == "ReplicaSet" and (version := labels_of(pod).get("pod-template-hash")):
        return ObjectKey.at(DEPLOYMENT, owner["name"].removesuffix(f"-{version}"), namespace)
    return ObjectKey.at(Kind.of(owner), owner["name"], namespace) if Kind.of(owner) in WORKLOAD_KINDS else None
