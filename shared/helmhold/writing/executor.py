"""Carries out the steps of any plan, always with preconditions, and checks the result."""

import contextlib
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from helmhold.adapters.kubernetes import ApiError, Conflict, Forbidden, Kube, NotServed
from helmhold.adapters.kubernetes.errors import NotFound
from helmhold.model.base import Json
from helmhold.model.errors import Refused
from helmhold.model.keys import CRD, NODE, POD, STORAGE_CLASS, Kind, ObjectKey
from helmhold.model.names import RESTORING, SANDBOX, STATUS_GIVEN, TAKEN_FOR_NEW
from helmhold.model.patches import merged
from helmhold.releases.data import defined_kind
from helmhold.volumes.kept import KeptVolumes
from helmhold.writing.goals import Goal, Ready, may_be_set_up_anew, unmet
from helmhold.writing.steps import PATIENCE_SECONDS, Change, Create, GiveBack, Remove, Step

_POLL_SECONDS = 0.1
# No object has this version. A server-side apply that names it creates an absent object, and fails on any other.
_ONLY_IF_ABSENT = "1"


class Executor:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        # For each version that a plan saw, the version that our own write made of it.
        self._successors: dict[tuple[ObjectKey, str], str] = {}

    def take(self, step: Step) -> None:
        """Raises Conflict if the cluster is no longer as the plan saw it."""
        match step:
            case Create():
                self._create(step)
            case Change():
                self._change(step)
            case Remove(_, target, version):
                # A workload then stays until its Pods have gone, and its controller has stopped making claims.
                self._kube.delete(target.key, target.uid, foreground=target.group == "apps", if_version=version)
            case GiveBack(_, volume, mover):
                KeptVolumes(self._kube).put_back_in_use(volume, mover)

    def read(self, keys: Iterable[ObjectKey]) -> dict[ObjectKey, Json]:
        """Those that exist."""
        wanted = list(dict.fromkeys(keys))
        with ThreadPoolExecutor(8) as pool:
            return {key: obj for key, obj in zip(wanted, pool.map(self._kube.get, wanted), strict=True) if obj}

    def check(self, goals: Sequence[Goal]) -> list[str]:
        """What the cluster lacks of these, as it is now."""
        live = self.read(key for goal in goals for key in goal.keys)
        return unmet(goals, live | self.pods_in(goal.key.namespace for goal in goals if isinstance(goal, Ready)))

    def pods_in(self, namespaces: Iterable[str]) -> dict[ObjectKey, Json]:
        homes = sorted(set(namespaces) - {""})
        return {ObjectKey.of(pod): pod for home in homes for pod in self._kube.list(POD, home)}

    def can_run_pods(self) -> bool:
        """Only helmhold's own sandbox cannot. Any other cluster that has no Node can get one, as from an autoscaler."""
        try:
            return self._kube.count(NODE) > 0 or not self._kube.list(STORAGE_CLASS, "", SANDBOX)
        except Forbidden:
            return True

    def _create(self, step: Create) -> None:
        if step.field_manager:
            made = self._kube.apply(_at_version(step.body, _ONLY_IF_ABSENT), step.field_manager)
        else:
            made = self._kube.create(step.body | ({"status": step.status} if step.status else {}))
        if step.status:
            # Unless the kind has a status subresource, it was created with its status.
            with contextlib.suppress(ApiError):
                self._give_status(made, step.status)
        if Kind.of(made) == CRD:
            self._await_served(defined_kind(made))

    def _give_status(self, made: Json, status: Json) -> None:
        """An operator's first write is often only to add its finalizer, so a late status is still worth giving."""
        key, same = ObjectKey.of(made), {"uid": made["metadata"]["uid"]}
        try:
            self._kube.patch(key, {"status": status}, made["metadata"]["resourceVersion"], "status")
        except Conflict:
            seen, unchanged = self._kube.get(key) or made, same
            if may_be_set_up_anew(seen):
                self._kube.patch(key, {"metadata": same | {"annotations": {TAKEN_FOR_NEW: "true"}}})
            else:
                # If it has written once more by now, the next plan judges that write.
                unchanged = same | {"resourceVersion": seen["metadata"]["resourceVersion"]}
            self._kube.patch(key, {"metadata": unchanged, "status": status}, subresource="status")
        self._kube.patch(key, {"metadata": same | {"annotations": {RESTORING: STATUS_GIVEN}}})

    def _change(self, step: Change) -> None:
        key, seen = ObjectKey.of(step.seen), step.seen["metadata"]["resourceVersion"]
        version = self._successors.get((key, seen), seen)
        try:
            if step.field_manager:
                changed = self._kube.apply(_at_version(step.patch, version), step.field_manager)
            else:
                changed = self._kube.patch(key, step.patch, version, step.subresource)
        except NotFound:
            # Some custom resources have no status subresource.
            if not step.subresource or not self._kube.get(key):
                raise Conflict(409, f"{key} has gone") from None
            changed = self._kube.patch(key, step.patch, version)
        self._successors[key, seen] = changed["metadata"]["resourceVersion"]

    def _await_served(self, kind: Kind) -> None:
        gives_up = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < gives_up:
            with contextlib.suppress(NotServed):
                self._kube.count(kind)
                return
            time.sleep(_POLL_SECONDS)
        raise Refused("the API server does not serve it")


def _at_version(body: Json, version: str) -> Json:
    return merged(body, {"metadata": {"resourceVersion": version}})
