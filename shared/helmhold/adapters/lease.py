"""Chooses one replica to run what must not run twice.

As in client-go, a Lease is free once it has not changed for its duration on our own clock, so the
replicas' clocks need not agree. A short overlap of two leaders only repeats idempotent work.
"""

import logging
import threading
import time
from collections.abc import Callable

from helmhold.adapters.kubernetes import Conflict, Kube
from helmhold.model.base import Json, dig
from helmhold.model.errors import HelmholdError
from helmhold.model.keys import Kind, ObjectKey

log = logging.getLogger(__name__)

LEASE = Kind("coordination.k8s.io", "Lease")

# These are fractions of the Lease's duration, chosen so that a leader that cannot renew stops before another starts.
_RENEW_EVERY = 1 / 5
_GIVE_UP_AFTER = 2 / 3


class Lease:
    def __init__(self, kube: Kube, key: ObjectKey, owner: Json, identity: str, seconds: int) -> None:
        self._kube = kube
        self._key = key
        self._owner = owner
        self.identity = identity
        self.seconds = seconds
        self._seen: tuple[str | None, float] = (None, 0.0)

    def hold(self, now: float) -> bool:
        """Take or renew the Lease. False if another replica has it. `now` is monotonic."""
        lease = self._kube.get(self._key)
        spec = dig(lease, "spec") or {}
        if (version := dig(lease, "metadata", "resourceVersion")) != self._seen[0]:
            self._seen = (version, now)
        holder = spec.get("holderIdentity")
        if holder and holder != self.identity and now < self._seen[1] + spec.get("leaseDurationSeconds", self.seconds):
            return False
        stamp = self._kube.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = {"holderIdentity": self.identity, "leaseDurationSeconds": self.seconds, "renewTime": stamp}
        if holder != self.identity:
            claim |= {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        metadata = {"name": self._key.name, "namespace": self._key.namespace, "ownerReferences": [self._owner]}
        obj = {"apiVersion": f"{LEASE.group}/v1", "kind": LEASE.kind, "metadata": metadata, "spec": claim}
        try:
            if lease:
                self._kube.patch(self._key, obj, version)
            else:
                self._kube.create(obj)
        except Conflict:
            return False
        return True

    def release(self) -> None:
        """Give up the Lease, so that the next leader need not wait for it to expire."""
        lease = self._kube.get(self._key)
        if dig(lease, "spec", "holderIdentity") == self.identity:
            self._kube.patch(self._key, {"spec": {"holderIdentity": None}}, dig(lease, "metadata", "resourceVersion"))


def campaign(lease: Lease, lead: Callable[[threading.Event], None], stopping: threading.Event) -> None:
    """Until `stopping`, call `lead` at the start of each term, with an event that is set at its end."""
    term = threading.Event()
    term.set()
    # A timer ends the term, so that a request that hangs cannot prolong it.
    deadline = threading.Timer(0, term.set)
    while not stopping.is_set():
        asked = time.monotonic()
        try:
            if lease.hold(asked):
                deadline.cancel()
                if term.is_set():
                    term = threading.Event()
                    log.info("%s is now the leader", lease.identity)
                    lead(term)
                deadline = threading.Timer(asked + lease.seconds * _GIVE_UP_AFTER - time.monotonic(), term.set)
                deadline.daemon = True
                deadline.start()
            elif not term.is_set():
                log.warning("%s is no longer the leader", lease.identity)
                term.set()
        except Exception as error:
            log.warning("leading: %s", error, exc_info=not isinstance(error, HelmholdError))
            # If `lead` itself failed, no timer is running. We end the term here, so that the next iteration calls it
            # again.
            if deadline.finished.is_set():
                term.set()
        stopping.wait(lease.seconds * _RENEW_EVERY)
    term.set()
    try:
        lease.release()
    except HelmholdError as error:
        log.warning("cannot release the Lease: %s", error)
