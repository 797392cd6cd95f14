"""Restarts the Pods that have read values which a Secret no longer has.

The write that changes the values also marks the Secret. The next plan notes in the mark which Pods read it, and the
mark comes off when those have gone. So a kill at any point leaves no Pod out, and restarts none twice.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence

from helmhold.managers.base import object_ref
from helmhold.model.base import Json, annotations_of, dig, dig_as, is_terminating
from helmhold.model.keys import ObjectKey
from helmhold.model.names import RESTARTING
from helmhold.model.patches import merged
from helmhold.model.text import listed
from helmhold.writing.readiness import controller_of, has_ended, stopping_seconds
from helmhold.writing.steps import Await, Change, Remove, Step, setting_values


def restart_mark(secret: Json, changed: Iterable[str], only: Iterable[Json] = ()) -> Json:
    """To be merged into the very write that changes these keys. With `only`, no other Pod is restarted."""
    keys = sorted({*changed, *_noted(secret, "keys")})
    return _mark_patch({"keys": keys, "pods": sorted(pod["metadata"]["uid"] for pod in only)})


def is_marked(secret: Json) -> bool:
    return RESTARTING in annotations_of(secret)


def setting_values_for_restart(secret: Json, data: Json) -> list[Step]:
    """As `setting_values`, and it leaves the mark for `restarting_readers`."""
    return [
        Change(step.text, secret, merged(step.patch, restart_mark(secret, step.patch["data"])), displaces=secret)
        for step in setting_values(secret, data)
        if isinstance(step, Change)
    ]


def restarting_readers(secret: Json, pods: Sequence[Json]) -> list[Step]:
    """Nothing, unless the Secret is marked. `pods` are those of its namespace, listed after the Secret was read."""
    if not is_marked(secret):
        return []
    key, changed = ObjectKey.of(secret), _noted(secret, "keys")
    stale = [pod for pod in readers_of(key, changed, pods) if comes_back(pod)]
    if stale and not _noted(secret, "pods"):
        mark = restart_mark(secret, changed, stale)
        return [Change(f"note which Pods have read {key}", secret, mark), Await(f"the restart of what reads {key}")]
    if not (stale := [pod for pod in stale if pod["metadata"]["uid"] in _noted(secret, "pods")]):
        return [Change(f"note that no Pod is left to restart for {key}", secret, _mark_patch(None))]
    return [*restarting(stale), awaiting_stop(stale)]


def restarting(pods: Iterable[Json]) -> list[Step]:
    running = (pod for pod in pods if comes_back(pod) and not is_terminating(pod))
    return [Remove(f"restart {ObjectKey.of(pod)}, which has read other values", object_ref(pod)) for pod in running]


def awaiting_stop(pods: Sequence[Json]) -> Await:
    return Await(f"{listed([str(ObjectKey.of(pod)) for pod in pods])} to stop", patience=stopping_seconds(pods))


def readers_of(secret: ObjectKey, keys: Collection[str], pods: Iterable[Json]) -> list[Json]:
    """The kubelet refreshes a mounted Secret, but most programs read it only when they start."""
    return [
        pod
        for pod in pods
        if ObjectKey.of(pod).namespace == secret.namespace and not has_ended(pod)
        if any(name == secret.name and (not only or set(only) & set(keys)) for name, only in _references(pod))
    ]


def comes_back(pod: Json) -> bool:
    """Deleting a Pod with no controller would destroy it, and deleting a Job's would run its action again."""
    return controller_of(pod).get("kind") not in (None, "Job", "Node")


def _references(pod: Json) -> Iterator[tuple[str | None, list[str]]]:
    """Each Secret's name, with the keys that are read. No keys means all of them."""
    spec = pod.get("spec") or {}
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        for reference in filter(None, (dig(each, "valueFrom", "secretKeyRef") for each in container.get("env", ()))):
            yield reference.get("name"), [reference.get("key")]
        yield from ((dig(each, "secretRef", "name"), []) for each in container.get("envFrom", ()))
    for volume in spec.get("volumes", ()):
        for source in filter(None, (each.get("secret") for each in (volume, *_projected(volume)))):
            yield source.get("secretName") or source.get("name"), [item["key"] for item in source.get("items", ())]


def _projected(volume: Json) -> list[Json]:
    return dig(volume, "projected", "sources") or []


def _noted(secret: Json, field: str) -> list[str]:
    try:
        mark = json.loads(annotations_of(secret).get(RESTARTING, "{}"))
    except ValueError:
        return []
    return [str(each) for each in dig_as(list, mark, field) or ()]


def _mark_patch(mark: Json | None) -> Json:
    return {"metadata": {"annotations": {RESTARTING: json.dumps(mark) if mark else None}}}
