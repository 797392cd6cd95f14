"""Gives an object that is made again its status and its owners back, if possible before its controller acts on it.

Operators keep in the status what must not be made twice, such as Strimzi's cluster id. The API server drops the status
of a new object, so one that can be paused is created paused, and any other gets its status in the very next write.
If its operator is quicker than that, or gives it a new id, the final check fails.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.keys import JOB, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT, Kind, ObjectKey
from helmhold.model.names import FIELD_MANAGER, RESTORING, STATUS_GIVEN, TAKEN_FOR_NEW
from helmhold.model.patches import merged
from helmhold.model.text import listed
from helmhold.undo.objects import Wanted, former_owners
from helmhold.undo.one_offs import is_finished, is_one_off
from helmhold.writing.goals import IsItsOldSelf, LiveObjects, identifiers_in, may_be_set_up_anew
from helmhold.writing.readiness import STARTING_SECONDS, condition_of
from helmhold.writing.steps import Await, AwaitRunning, Change, Create, Step


@dataclass(frozen=True)
class _Switch:
    path: tuple[str, ...]
    paused: str | bool
    # The operator answers a pause with this condition, in a write that would replace a status given before it.
    answer: str | None = None

    def set_to(self, value: object) -> Json:
        patch: Json = {self.path[-1]: value}
        for name in reversed(self.path[:-1]):
            patch = {name: patch}
        return patch


_ANNOTATIONS = ("metadata", "annotations")
_SWITCHES = {
    JOB: _Switch(("spec", "suspend"), True),
    Kind("kafka.strimzi.io", "Kafka"): _Switch(
        (*_ANNOTATIONS, "strimzi.io/pause-reconciliation"), "true", answer="ReconciliationPaused"
    ),
    Kind("postgresql.cnpg.io", "Cluster"): _Switch((*_ANNOTATIONS, "cnpg.io/reconciliationLoop"), "disabled"),
}


def creating(wanted: Wanted, text: str, field_manager: str | None) -> Create:
    if not (status := _status_of(wanted)):
        return Create(text, wanted.body, field_manager, may_fail=True)
    body = merged(wanted.body, {"metadata": {"annotations": annotations_of(wanted.body) | {RESTORING: "true"}}})
    if switch := _switch_of(wanted):
        return Create(text, merged(body, switch.set_to(switch.paused)), field_manager, may_fail=True)
    return Create(text, body, field_manager, status=status, may_fail=True)


def about_late_statuses(steps: Iterable[Step]) -> Iterator[str]:
    """No request can avoid this: the status is dropped after the mutating webhooks, and /status creates nothing."""
    if late := [str(ObjectKey.of(step.body)) for step in steps if isinstance(step, Create) and step.status]:
        yield (
            f"An operator that is running can take these for new: {listed(late, 10)}. Kubernetes drops the status of "
            "a new object, so theirs follows one write later. undo exits with 1 if the operator writes first, or gives "
            "them a new id. To rule that out, scale it to zero first, and back up when undo waits for Ready."
        )


def status_goals(wanted: Iterable[Wanted], live: LiveObjects) -> Iterator[IsItsOldSelf]:
    """For those that are, or will be, other objects than the ones that were saved."""
    for each in (each for each in wanted if each.key.group_kind.is_custom and not is_one_off(each)):
        is_the_same = dig(live.get(each.key), "metadata", "uid") == dig(each.last_seen, "metadata", "uid")
        if (status := _status_of(each)) and not is_the_same:
            yield IsItsOldSelf(each.key, tuple(identifiers_in(status)))


def is_created_paused(wanted: Wanted) -> bool:
    return _switch_of(wanted) is not None


def completing(wanted: Wanted, live: LiveObjects, can_run_pods: bool) -> Iterator[Step]:
    """An object is created with no owners, because the garbage collector deletes one whose owner's UID is gone."""
    key, obj, switch = wanted.key, live.get(wanted.key, {}), _switch_of(wanted)
    if RESTORING not in annotations_of(obj):
        return
    if (status := _status_of(wanted)) and not _has_its_status(obj):
        if switch and switch.answer and can_run_pods and not condition_of(obj, switch.answer):
            yield AwaitRunning(f"the operator of {key} to see that it is paused", patience=STARTING_SECONDS)
        if not switch and may_be_set_up_anew(obj):
            mark = {"metadata": {"annotations": {TAKEN_FOR_NEW: "true"}}}
            yield Change(f"note that the operator of {key} has acted on it", obj, mark, may_fail=True)
        yield Change(f"give {key} its status", obj, {"status": status}, "status", may_fail=True)
        if switch:
            # If the cluster refuses the status, the pause has to stay.
            yield Await(f"{key} to have its status")
    patch: Json = {"metadata": {"annotations": {RESTORING: None}} | _owners_and_managers(wanted.saved or {}, live)}
    if switch:
        patch = merged(patch, switch.set_to(dig(wanted.body, *switch.path)))
    text = f"unpause {key}" if switch else f"give {key} its owners and field managers"
    yield Change(text, obj, patch, may_fail=True)


def _switch_of(wanted: Wanted) -> _Switch | None:
    return _SWITCHES.get(wanted.key.group_kind) if _status_of(wanted) else None


def _status_of(wanted: Wanted) -> Json | None:
    """It must not say that the new object is Ready, or that its operator has already seen it."""
    kind, status = wanted.key.group_kind, dig(wanted.last_seen, "status")
    if not isinstance(status, dict) or not (kind.is_custom or kind == JOB):
        return None
    # Only its driver may say that a backup is ready to use, and a rebound one has another content.
    if kind in (VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT):
        return None
    if not isinstance(conditions := status.get("conditions"), list):
        return _unobserved(status)
    return _unobserved(status) | {"conditions": [_in_doubt(each) for each in conditions]}


def _in_doubt(condition: Json) -> Json:
    if not isinstance(condition, dict):
        return condition
    is_readiness = str(condition.get("type")).lower() == "ready"
    return _unobserved(condition) | ({"status": "Unknown"} if is_readiness else {})


def _unobserved(status: Json) -> Json:
    return status | {"observedGeneration": 0} if isinstance(status.get("observedGeneration"), int) else status


def _has_its_status(obj: Json) -> bool:
    """What the operator has made of that status since is newer, and stays."""
    if Kind.of(obj) == JOB:
        return is_finished(obj)
    if annotations_of(obj).get(RESTORING) == STATUS_GIVEN:
        return True
    ours = (each for each in dig(obj, "metadata", "managedFields") or () if each.get("manager") == FIELD_MANAGER)
    return any("f:status" in (each.get("fieldsV1") or {}) for each in ours)


def _owners_and_managers(saved: Json, live: LiveObjects) -> Json:
    metadata: Json = {}
    owners = [
        reference | {"uid": live[owner]["metadata"]["uid"]}
        for owner, reference in former_owners(saved).items()
        if owner in live
    ]
    if owners:
        metadata["ownerReferences"] = owners
    # With us as the manager of its fields, the next server-side apply that changes one would conflict.
    if managers := [each for each in dig(saved, "metadata", "managedFields") or () if not each.get("subresource")]:
        metadata["managedFields"] = managers
    return metadata
