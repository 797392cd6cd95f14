"""Finds releases and their managers."""

import contextlib
import copy
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self, TypeVar, cast

from helmhold.adapters.hold_directory import HoldDirectory
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import ApiError, Forbidden, Kube
from helmhold.adapters.records import RecordGone, Records
from helmhold.managers import APPLIERS, HELM_MANAGERS, MANAGERS
from helmhold.managers.base import Installed, Managed
from helmhold.model.base import Json, labels_of, lazy
from helmhold.model.case import ObjectRef, Release
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.keys import (
    CLAIM,
    CRD,
    DEPLOYMENT,
    HOLD,
    NAMESPACE,
    POD,
    STATEFUL_SET,
    Kind,
    ObjectKey,
    Related,
    ReleaseRef,
)
from helmhold.model.manifest import BrokenManifest
from helmhold.model.policy import Policy, Protection
from helmhold.model.record import Record, RecordHead, UnreadableRecord, decode_record
from helmhold.model.record.body import record_of_live_objects
from helmhold.releases.directory import ManagerDirectory
from helmhold.releases.index import ReleaseIndex
from helmhold.releases.listings import keeper_of, listed_history, listed_record
from helmhold.releases.refusals import StandingRefusals
from helmhold.releases.state import ReleaseState, protection_in

T = TypeVar("T")
_MAX_BROKEN_MANIFESTS = 4
_FEW = 3
# A namespace can have thousands of Secrets, so listing them pays only for a release that has many itself.
_WORTH_A_LIST = 50
# A decision lists these for the release's namespace anyway.
_LISTED_TOGETHER = (CLAIM, STATEFUL_SET, DEPLOYMENT)
_OTHER_WORKLOADS = (POD, Kind("apps", "DaemonSet"), Kind("batch", "CronJob"), Kind("batch", "Job"))


@dataclass(frozen=True)
class GuardedCluster:
    """One cluster, and the policy for it."""

    name: str
    kube: Kube
    records: Records
    policy: Policy
    directory: ManagerDirectory = field(default_factory=ManagerDirectory)
    index: ReleaseIndex = field(default_factory=ReleaseIndex)
    refusals: StandingRefusals = field(default_factory=StandingRefusals)
    hold_directory: HoldDirectory = field(default_factory=HoldDirectory)

    @property
    def holds(self) -> Holds:
        return Holds(self.kube, self.hold_directory)


class ClusterReader:
    """One look at a cluster. It reads each thing once, so it must not outlive one decision."""

    def __init__(self, cluster: GuardedCluster) -> None:
        self.cluster = cluster
        self.kube = cluster.kube
        self.records = cluster.records
        self.policy = cluster.policy
        self._began = time.monotonic()
        self._objects: dict[ObjectKey, Json | None] = {}
        self._results: dict[Hashable, object] = {}
        self._metadata: dict[ObjectKey, Json | None] = {}
        # The releases that turned out to have a record that cannot be read.
        self.unreadable: set[ReleaseRef] = set()
        # The objects whose metadata we may not read, so that they may or may not exist.
        self.forbidden: set[ObjectKey] = set()
        self._lists: dict[tuple[Kind, str], list[Json]] = {}

    @lazy
    def now(self) -> datetime:
        """When this look began, by the API server's clock. Lazy, because the gate's cheap rules read nothing."""
        return self.kube.now() - timedelta(seconds=time.monotonic() - self._began)

    def asked_by(self, user: str | None) -> Self:
        """The same look, under the policy's rules for this requester. With None, it may be anybody."""
        if not self.policy.names_requesters:
            return self
        twin = copy.copy(self)
        twin.policy = self.policy.asked_by(user)
        twin.cluster = replace(self.cluster, policy=twin.policy)
        return twin

    def get(self, key: ObjectKey) -> Json | None:
        if key not in self._objects:
            self._objects[key] = self.kube.get(key)
        return self._objects[key]

    def pin(self, obj: Json) -> Json:
        """Makes this the version of the object that the rest of the decision sees, unless it has seen another."""
        return self._objects.setdefault(ObjectKey.of(obj), obj) or obj

    def history(self, ref: ReleaseRef) -> History | None:
        """Of any release, whether Helm's records describe it or its manager lists it."""
        return listed_history(self.get(keeper)) if (keeper := keeper_of(ref)) else self.records.history(ref)

    def metadata_if_allowed(self, key: ObjectKey) -> Json | None:
        """An owner can be of any kind, and helmhold may read only some."""
        if key not in self._metadata:
            try:
                self._metadata[key] = self.kube.metadata(key) if key.name else None
            except Forbidden:
                self.forbidden.add(key)
                self._metadata[key] = None
        return self._metadata[key]

    def existing_metadata(self, keys: Sequence[ObjectKey]) -> dict[ObjectKey, Json]:
        """Of those that exist. Many of one kind and namespace are read in one request."""
        groups: dict[tuple[Kind, str], list[ObjectKey]] = {}
        for key in keys:
            groups.setdefault((key.group_kind, key.namespace), []).append(key)
        found: dict[ObjectKey, Json | None] = {}
        for (kind, namespace), group in groups.items():
            if len(group) >= _WORTH_A_LIST:
                found |= {ObjectKey.of(obj): obj for obj in self.kube.list(kind, namespace, metadata_only=True)}
            else:
                found |= {key: self.kube.metadata(key) for key in group}
        return {key: obj for key in keys if (obj := found.get(key))}

    def count(self, kind: Kind, namespace: str = "") -> int | None:
        """None without the permission, or while the kind's conversion webhook is down."""
        try:
            return self.kube.count(kind, namespace)
        except ApiError:
            return None

    def instances(self, kind: Kind) -> list[Json] | None:
        """Their metadata, or None for the same reasons as in `count`."""
        try:
            return self.kube.list(kind, metadata_only=True)
        except ApiError:
            return None

    def record(self, head: RecordHead) -> Record:
        """What cannot be read of a record is replaced by the live objects that name its release."""
        if head.ref.listed_in:
            return self._listed_record(head)
        try:
            found = self.records.read(head)
        except UnreadableRecord:
            return self._stand_in(head, self._likely_namespace(head), ())
        is_broken = found.manifest.is_broken or found.delete_hooks.is_broken
        return self._stand_in(head, found.namespace, found.manifest.readable_documents) if is_broken else found

    def incoming(self, stored: Json) -> Record:
        """The record that a request is about to store."""
        return self.once(("incoming", ObjectKey.of(stored)), lambda: decode_record(stored))

    def _listed_record(self, head: RecordHead) -> Record:
        if not (obj := self.get(head.key)):
            raise RecordGone(409, f"{head.key} was deleted while it was being read")
        return self.once(("listed", head.key), lambda: listed_record(obj, self._body_that_matters))

    def _body_that_matters(self, key: ObjectKey) -> Json | None:
        kind = key.group_kind
        with contextlib.suppress(Forbidden):
            if kind in _LISTED_TOGETHER:
                together = self.all_of(kind, key.namespace)
                return next((each for each in together if each["metadata"]["name"] == key.name), None)
            if kind != CRD and (kind in self.policy.all_data_kinds or kind in _OTHER_WORKLOADS or kind in APPLIERS):
                return self.get(key)
        return None

    def _likely_namespace(self, head: RecordHead) -> str:
        installed = (each for obj in self.claimants.get(head.ref, ()) for each in MANAGERS[Kind.of(obj)].installed(obj))
        return next((each.namespace for each in installed if each.ref == head.ref), None) or head.key.namespace

    def _stand_in(self, head: RecordHead, namespace: str, readable: Sequence[str]) -> Record:
        self.unreadable.add(head.ref)
        kinds = (CLAIM, STATEFUL_SET, DEPLOYMENT, *self.policy.added_kinds, *DATABASE_KINDS)
        live = []
        for kind in kinds:
            with contextlib.suppress(Forbidden):
                live += self.all_of(kind, namespace)
        return self.once(
            ("stand-in", head.uid, head.resource_version),
            lambda: record_of_live_objects(head.ref.name, namespace, live, readable),
        )

    def incarnation(self, ref: ObjectRef) -> Json | None:
        """The object, unless it is gone or another of the same name has taken its place."""
        try:
            obj = self.get(ref.key)
        except Forbidden:
            # The gate is asked about kinds that we may not read. Such an object counts as still there.
            metadata = {"name": ref.name, "namespace": ref.namespace, "uid": ref.uid}
            return {"apiVersion": f"{ref.group}/", "kind": ref.kind, "metadata": metadata}
        return obj if obj and obj["metadata"].get("uid") == ref.uid else None

    def incarnations(self, refs: Sequence[ObjectRef]) -> dict[ObjectRef, Json]:
        """Those that are still there. Many of one kind and namespace are read in one request."""
        for (kind, namespace), count in Counter((ref.group_kind, ref.namespace) for ref in refs).items():
            with contextlib.suppress(Forbidden):
                if count > _FEW:
                    live = {ObjectKey.of(obj): obj for obj in self.all_of(kind, namespace)}
                    self._objects |= {
                        r.key: live.get(r.key) for r in refs if (r.group_kind, r.namespace) == (kind, namespace)
                    }
        return {ref: obj for ref in refs if (obj := self.incarnation(ref))}

    def all_of(self, kind: Kind, namespace: str = "") -> list[Json]:
        if (kind, namespace) not in self._lists:
            self._lists[kind, namespace] = self.kube.shared.read(
                (kind, namespace), lambda: self.kube.list(kind, namespace)
            )
        return self._lists[kind, namespace]

    def readable(self, kind: Kind, namespace: str) -> list[Json]:
        """Empty for the same reasons for which `count` gives None."""
        try:
            return self.all_of(kind, namespace)
        except ApiError:
            return []

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        if key not in self._results:
            self._results[key] = read()
        return cast(T, self._results[key])

    def holds_with_data_in(self, namespace: str) -> list[Hold]:
        return self.once((HOLD, namespace), lambda: self.cluster.holds.with_data_in(namespace))

    def existing(self, keys: Sequence[ObjectKey]) -> Related:
        return {key: obj for key in keys if (obj := self.get(key))}

    def namespace(self, name: str) -> Json:
        return self.get(ObjectKey.at(NAMESPACE, name)) or {}

    @lazy
    def manager_objects(self) -> list[Json]:
        """Those that drive Helm."""
        return self.kube.shared.read("managers", lambda: [o for kind in HELM_MANAGERS for o in self.kube.list(kind)])

    @lazy
    def claimants(self) -> dict[ReleaseRef, list[Json]]:
        claimants: dict[ReleaseRef, list[Json]] = {}
        for obj in self.manager_objects:
            for ref in MANAGERS[Kind.of(obj)].claims(obj):
                claimants.setdefault(ref, []).append(obj)
        return claimants

    def claimants_of(self, history: History) -> list[Json]:
        keys = self.cluster.index.claimants(history.ref, history.newest.created)
        if keys is None:
            return self.claimants.get(history.ref, [])
        found = self.existing(sorted(keys, key=str)).values()
        return [obj for obj in found if history.ref in MANAGERS[Kind.of(obj)].claims(obj)]

    def managed(self, obj: Json, before: Json | None = None) -> Managed:
        """`before` is the stored object, when `obj` is a write to it that is being admitted."""
        manager = MANAGERS[Kind.of(obj)]
        if manager.kind in APPLIERS:
            self.pin(obj)
        installed = [self._completed(release) for release in manager.installed(before or obj)]
        return Managed(manager, obj, installed, self.existing(manager.related(obj)))

    def state(self, history: History, known: Managed | None = None) -> ReleaseState:
        """`known` stands in for the stored version of that manager."""
        managers = [known] if known else []
        keeper = keeper_of(history.ref)
        for obj in self.existing([keeper]).values() if keeper else self.claimants_of(history):
            if not (known and known.ref.key == ObjectKey.of(obj)):
                managers.append(self.managed(obj))
        return self._state(history, managers)

    def routine_state(self, history: History) -> ReleaseState:
        """Cheaper, and it can miss a manager that appeared in the last minute. Nothing is refused by it."""
        keys = self.cluster.directory.claimants(self.kube, history.ref, history.newest.created)
        return self._state(history, [self.managed(obj) for obj in self.existing(keys).values()])

    def _state(self, history: History, managers: list[Managed]) -> ReleaseState:
        newest = self.record(history.newest)
        names = [
            newest.namespace,
            history.ref.home,
            *(managed.ref.namespace for managed in managers),
        ]
        namespaces = {name: self.namespace(name) for name in names}
        return ReleaseState(history, newest, self.record(history.running), managers, namespaces)

    def states_of(self, managed: Managed) -> list[ReleaseState]:
        """The releases that a manager has installed in this cluster."""
        found = (self.history(release.ref) for release in managed.installed if not release.remote)
        return [self.state(history, managed) for history in found if history and history.installed]

    def remote_protection(self, managed: Managed, release: Release) -> Protection:
        home = self.namespace(managed.ref.namespace)
        labels = [labels_of(managed.obj)]
        return protection_in(self.policy, self.cluster.name, release.namespace, labels, [home], release.name)

    def _completed(self, release: Installed) -> Installed:
        if release.namespace or release.remote or not (history := self.records.history(release.ref)):
            return release
        record = self.record(history.newest)
        return replace(release, namespace=record.namespace, chart=record.chart or None)


def despite_broken_manifests(decide: Callable[[], T]) -> T:
    """Manifests are parsed only as far as needed, so a broken one shows in mid-decision. The next try knows of it."""
    for _ in range(_MAX_BROKEN_MANIFESTS):
        with contextlib.suppress(BrokenManifest):
            return decide()
    return decide()
