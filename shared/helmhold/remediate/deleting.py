"""How far a deletion has come. Kubernetes cannot call a delete back, however long a finalizer delays it."""

from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.case import Operation, Rule
from helmhold.model.hold import Hold, HoldSpec
from helmhold.model.hold_status import Deletion
from helmhold.model.keys import CLAIM, NAMESPACE, ObjectKey
from helmhold.model.stakes import EVERY, Fate
from helmhold.remediate.outcomes import HoldFacts

MAX_NAMED = 20


def deletion_of(hold: Hold, facts: HoldFacts) -> Deletion | None:
    spec = hold.spec
    if hold.closed:
        return None
    if spec.operation != Operation.DELETE:
        return Deletion() if facts.history and facts.history.being_removed else None
    terminating = [str(ObjectKey.of(obj)) for obj in facts.undeleted if is_terminating(obj)]
    intact = len(facts.undeleted) - len(terminating)
    if intact == len(spec.deletions):
        return None
    return Deletion(terminating=tuple(terminating[:MAX_NAMED]), unstoppable=not intact and not _has_later_steps(spec))


def _has_later_steps(spec: HoldSpec) -> bool:
    """A controller's uninstall, or the garbage collector's delete of a claim, can still be refused."""
    if any(case.rule not in (Rule.DATA_DELETED, Rule.NAMESPACE_DELETED) for case in spec.cases):
        return True
    deleted, namespaces = {ref.key for ref in spec.deletions}, _deleted_namespaces(spec)
    return any(item.key not in deleted and item.key.namespace not in namespaces for item in spec.all_stakes.data)


def claims_that_pods_can_outlast(spec: HoldSpec) -> list[ObjectKey]:
    """A namespace takes its Pods with it, and the delete of a record takes no claim."""
    removes = spec.operation in (Operation.DELETE, Operation.UNINSTALL, Operation.UPGRADE)
    if not removes or spec.rule == Rule.RECORD_DELETED:
        return []
    namespaces = _deleted_namespaces(spec)
    destroyed = (item.key for item in spec.all_stakes.data if item.fate == Fate.DESTROYED)
    claims = (key for key in destroyed if key.group_kind == CLAIM and not key.name.startswith(EVERY))
    return [key for key in claims if key.namespace not in namespaces]


def claims_held_by(pod: Json) -> list[ObjectKey]:
    """Kubernetes waits for every Pod that has been given a node, even one that has finished."""
    if not dig(pod, "spec", "nodeName"):
        return []
    names = (dig(volume, "persistentVolumeClaim", "claimName") for volume in dig(pod, "spec", "volumes") or ())
    return [ObjectKey.at(CLAIM, name, ObjectKey.of(pod).namespace) for name in names if name]


def _deleted_namespaces(spec: HoldSpec) -> set[str]:
    destroyed = (item.key for item in spec.all_stakes.data if item.fate == Fate.DESTROYED)
    return {key.name for key in (*(ref.key for ref in spec.deletions), *destroyed) if key.group_kind == NAMESPACE}
