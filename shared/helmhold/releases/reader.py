"""Finds releases and their managers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.records import Records
from helmhold.managers import MANAGERS
from helmhold.managers.base import Installed, Managed, Related
from helmhold.model.base import Json, labels_of, utc_now
from helmhold.model.case import ObjectRef
from helmhold.model.history import History
from helmhold.model.keys import NAMESPACE, Kind, ObjectKey, ReleaseRef
from helmhold.model.policy import Policy, Protection
from helmhold.releases.directory import ManagerDirectory
from helmhold.releases.pure.state import ReleaseState, protection_in


@dataclass(frozen=True)
class GuardedCluster:
    """One cluster, and the policy for it."""

    name: str
    kube: Kube
    records: Records
    policy: Policy
    directory: ManagerDirectory = field(default_factory=ManagerDirectory)


class ClusterReader:
    """One look at a cluster. It reads each thing once, so it must not outlive one decision."""

    def __init__(self, cluster: GuardedCluster) -> None:
        self.cluster = cluster
        self.kube = cluster.kube
        self.records = cluster.records
        self.policy = cluster.policy
        self.now: datetime = utc_now()
        self._objects: dict[ObjectKey, Json | None] = {}
        self._lists: dict[tuple[Kind, str], list[Json]] = {}

    def get(self, key: ObjectKey) -> Json | None:
        if key not in self._objects:
            self._objects[key] = self.kube.get(key)
        return self._objects[key]

    def incarnation(self, ref: ObjectRef) -> Json | None:
        """The object, unless it is gone or another of the same name has taken its place."""
        obj = self.get(ref.key)
        return obj if obj and obj["metadata"].get("uid") == ref.uid else None

    def all_of(self, kind: Kind, namespace: str = "") -> list[Json]:
        if (kind, namespace) not in self._lists:
            self._lists[kind, namespace] = self.kube.list(kind, namespace)
        return self._lists[kind, namespace]

    def existing(self, keys: Sequence[ObjectKey]) -> Related:
        return {key: obj for key in keys if (obj := self.get(key))}

    def namespace(self, name: str) -> Json:
        return self.get(ObjectKey.at(NAMESPACE, name)) or {}

    @cached_property
    def manager_objects(self) -> list[Json]:
        return self.kube.shared.read("managers", lambda: [obj for kind in MANAGERS for obj in self.kube.list(kind)])

    @cached_property
    def claimants(self) -> dict[ReleaseRef, list[Json]]:
        claimants: dict[ReleaseRef, list[Json]] = {}
        for obj in self.manager_objects:
            for ref in MANAGERS[Kind.of(obj)].claims(obj):
                claimants.setdefault(ref, []).append(obj)
        return claimants

    def managed(self, obj: Json, before: Json | None = None) -> Managed:
        """`before` is the stored object, when `obj` is a write to it that is being admitted."""
        manager = MANAGERS[Kind.of(obj)]
        installed = [self._completed(release) for release in manager.installed(before or obj)]
        return Managed(manager, obj, installed, self.existing(manager.related(obj)))

    def state(self, history: History, known: Managed | None = None) -> ReleaseState:
        """`known` stands in for the stored version of that manager."""
        managers = [known] if known else []
        for obj in self.claimants.get(history.ref, ()):
            if not (known and known.ref.key == ObjectKey.of(obj)):
                managers.append(self.managed(obj))
        return self._state(history, managers)

    def routine_state(self, history: History) -> ReleaseState:
        """Cheaper, and it can miss a manager that appeared in the last minute. Nothing is refused by it."""
        keys = self.cluster.directory.claimants(self.kube, history.ref, history.newest.created)
        return self._state(history, [self.managed(obj) for obj in self.existing(keys).values()])

    def _state(self, history: History, managers: list[Managed]) -> ReleaseState:
        newest = self.records.read(history.newest)
        names = [
            newest.namespace,
            history.ref.storage_namespace,
            *(managed.ref.namespace for managed in managers),
        ]
        namespaces = {name: self.namespace(name) for name in names}
        return ReleaseState(history, newest, self.records.read(history.running), managers, namespaces)

    def states_of(self, managed: Managed) -> list[ReleaseState]:
        """The releases that a manager has installed in this cluster."""
        found = (self.records.history(release.ref) for release in managed.installed if not release.remote)
        return [self.state(history, managed) for history in found if history and history.installed]

    def remote_protection(self, managed: Managed, namespace: str) -> Protection:
        home = self.namespace(managed.ref.namespace)
        return protection_in(self.policy, self.cluster.name, namespace, [labels_of(managed.obj)], [home])

    def _completed(self, release: Installed) -> Installed:
        if release.namespace or release.remote or not (history := self.records.history(release.ref)):
            return release
        record = self.records.read(history.newest)
        return replace(release, namespace=record.namespace, chart=record.chart)
