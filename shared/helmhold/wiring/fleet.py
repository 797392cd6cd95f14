"""Central remediate: one function for many clusters."""

import threading
import time
from collections.abc import Iterator
from dataclasses import replace

from helmhold.adapters.bus.queues import Handler
from helmhold.adapters.cluster_key import ClusterKey
from helmhold.adapters.kubeconfig import Connection, connect
from helmhold.adapters.kubernetes import Forbidden, Kube, Unreachable
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Event
from helmhold.remediate.remediator import Remediator
from helmhold.settings import Settings
from helmhold.settings.fleet import ClusterAccess, parse_clusters
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.own_archive import OwnSnapshots
from helmhold.wiring import parts

# A cluster that hangs can tie up this many of the function's threads at first, and one after that.
_THREADS_PER_CLUSTER = 4
_WAIT_FOR_THREAD_SECONDS = 1
_READ_SECONDS = 8
_LEAVE_ALONE_SECONDS = 10
_POLICY_SECONDS = 30


def remediate_handler(settings: Settings) -> Handler:
    if settings.clusters is None:
        return parts.remediator(settings).handle
    snapshots = parts.snapshot_writer(settings)
    access = parse_clusters(settings.clusters)
    members = {name: _Member(name, way, snapshots, settings) for name, way in access.items()}

    def handle(event: Event) -> Iterator[Event]:
        if event.cluster not in members:
            # This error makes Pub/Sub retry, because the cluster's topic may have been deployed before this function.
            raise HelmholdError(f"cluster {event.cluster} is not in HELMHOLD_CLUSTERS")
        return members[event.cluster].handle(event)

    return handle


class _Member:
    def __init__(self, name: str, access: ClusterAccess, snapshots: Snapshots, settings: Settings) -> None:
        self._name = name
        self._access = access
        self._snapshots = snapshots
        self._retention = settings.retention
        self._threads = threading.Semaphore(_THREADS_PER_CLUSTER)
        self._kube: Kube | None = None
        self._remediator: Remediator | None = None
        self._policy_until = 0.0
        # This is None for as long as the cluster answers.
        self._unreachable_until: float | None = None
        self._trying_again = threading.Lock()

    def handle(self, event: Event) -> Iterator[Event]:
        if (until := self._unreachable_until) is None:
            yield from self._handle(event)
            return
        # One event finds out whether the cluster is back, or a few clusters that stay down would take every thread.
        if time.monotonic() < until or not self._trying_again.acquire(blocking=False):
            raise Unreachable(f"cluster {self._name} did not answer a moment ago")
        try:
            yield from self._handle(event)
        finally:
            if self._unreachable_until == until:
                self._unreachable_until = None
            self._trying_again.release()

    def _handle(self, event: Event) -> Iterator[Event]:
        if not self._threads.acquire(timeout=_WAIT_FOR_THREAD_SECONDS):
            raise HelmholdError(f"cluster {self._name} is busy")
        try:
            yield from self._current().handle(event)
        except (Unreachable, Forbidden) as error:
            # We reconnect next time, which rereads the kubeconfig in case its token has been replaced.
            self._kube, self._policy_until = None, 0
            if isinstance(error, Unreachable):
                self._unreachable_until = time.monotonic() + _LEAVE_ALONE_SECONDS
            raise
        finally:
            self._threads.release()

    def _current(self) -> Remediator:
        if not self._remediator or time.monotonic() > self._policy_until:
            kube = self._kube = self._kube or Kube(self._connect(), _READ_SECONDS, _THREADS_PER_CLUSTER)
            cluster = replace(parts.registered_cluster(kube), name=self._name)
            own = OwnSnapshots(self._snapshots.store, self._snapshots.recipients(), ClusterKey(kube))
            self._remediator = Remediator(cluster, own, self._retention)
            self._policy_until = time.monotonic() + _POLICY_SECONDS
        return self._remediator

    def _connect(self) -> Connection:
        if url := self._access.google_url:
            from helmhold.adapters.google_clusters import default_credentials, google_connection

            return google_connection(self._name, url, default_credentials())
        try:
            return connect(self._access.context, self._access.kubeconfig)
        except BadInput as error:
            # The message is not at fault, so it must not be dropped.
            raise Unreachable(f"cluster {self._name}: {error}") from None
