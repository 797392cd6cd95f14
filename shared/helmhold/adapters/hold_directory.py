"""Which Holds have which labels, so that the gate can read a few by name instead of listing them all.

With an older etcd, the API server decodes every Hold to answer any list of them. A watch costs nothing, but can lag
behind a Hold that another replica has just opened. So whoever opens or widens a Hold rewrites one Lease before acting
on it, and a reader lists the Holds again when that Lease has changed. While a read of the Lease finds it as it was
before that list, no such Hold is missing here. Otherwise the answer is None, and the caller lists.
"""

import contextlib
import logging
import threading
from collections.abc import Hashable, Iterable

from cachetools import LRUCache

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.lease import LEASE
from helmhold.adapters.registration import live_webhooks, owner_reference, registered_parcel_namespace
from helmhold.adapters.table import Table
from helmhold.adapters.watch import DELETED, Watched, Watcher, uid_only
from helmhold.model.base import Json, annotations_of, digest, labels_of
from helmhold.model.errors import HelmholdError
from helmhold.model.following import is_following
from helmhold.model.hold import Hold
from helmhold.model.keys import HOLD, ObjectKey
from helmhold.model.names import LATEST_HOLD, REFUSING
from helmhold.model.refusal_labels import digits_on, digits_reaching

log = logging.getLogger(__name__)

LEASE_NAME = "helmhold-holds"
# A list of this many Holds costs about as much as the read of the Lease, and so does a read of this many by name.
FEW = 8
_WATCH_SECONDS = 4
_MOST_ANNOUNCED = 4096


class HoldDirectory:
    """Until it is started it answers nothing, and only announces."""

    def __init__(self) -> None:
        self._table = Table[Json]()
        self._watcher: Watcher | None = None
        self._lease: ObjectKey | None = None
        self._outdated_epoch: str | None = None
        self._lock = threading.Lock()
        self._announced: LRUCache[str, str] = LRUCache(_MOST_ANNOUNCED)
        # Goes up with every change, so that a caller can keep what it has worked out.
        self.changes = 0

    def start(self, kube: Kube, stop: threading.Event) -> None:
        try:
            self._lease = _make_lease(kube)
        except HelmholdError as error:
            log.warning("the gate will list the Holds for each request, because it has no Lease for them: %s", error)
        watched = Watched(
            HOLD,
            self._changed,
            metadata_only=True,
            remember=uid_only,
            seconds=_WATCH_SECONDS,
            epoch=lambda: _epoch(kube, self._lease),
        )
        self._watcher = Watcher(kube, watched, stop).started("holds")

    def announce(self, kube: Kube, hold: Hold) -> None:
        """If this raises, another replica may not find the Hold yet."""
        refusal = hold.spec.last_refusal
        # Controllers retry a refused delete for days, and that changes nothing by which its Hold is found.
        found_by = digest([*(hold.spec.joined or ())], refusal.to_json() if refusal and refusal.record else None)
        with self._lock:
            if self._announced.get(hold.uid) == found_by:
                return
        if not (lease := self._lease or _lease_of(kube)):
            return
        try:
            kube.patch(lease, {"metadata": {"annotations": {LATEST_HOLD: f"{hold.uid} {found_by}"}}})
        except HelmholdError:
            if _epoch(kube, lease):
                raise
        with self._lock:
            self._announced[hold.uid] = found_by

    @property
    def is_following(self) -> bool:
        return self._watcher is not None and is_following(self._watcher.current_at, self._watcher.now())

    def is_complete(self, kube: Kube) -> bool:
        """Whether every Hold that was announced before this call is here. It is False too where a list is as quick."""
        epoch = self._watcher.epoch if self._watcher else None
        if epoch in (None, self._outdated_epoch) or len(self._table) <= FEW or not self.is_following:
            return False
        if kube.shared.read(self._lease, lambda: _epoch(kube, self._lease)) == epoch:
            return True
        self._outdated_epoch = epoch
        return False

    def labelled(self, label: str, values: Iterable[str]) -> list[str]:
        return [each["name"] for value in values for each in self._table.get((label, value))]

    def refusals_reaching(self, namespace: str) -> list[Json]:
        """The names and versions of the Holds that may refuse a delete in this namespace, or of an object in none."""
        keys: Iterable[Hashable] = digits_reaching(namespace) if namespace else [REFUSING]
        return [each for key in keys for each in self._table.get(key)]

    def _changed(self, change: str, obj: Json) -> None:
        labels, brief = labels_of(obj), {field: obj["metadata"].get(field) for field in ("name", "resourceVersion")}
        keys = [*labels.items(), *((REFUSING, digits_on(labels)) if REFUSING in labels else ())]
        self._table.put(obj["metadata"]["uid"], [(key, brief) for key in keys if change != DELETED])
        self.changes += 1


def _lease_of(kube: Kube) -> ObjectKey | None:
    home = registered_parcel_namespace(kube)
    return ObjectKey.at(LEASE, LEASE_NAME, home) if home else None


def _make_lease(kube: Kube) -> ObjectKey | None:
    """It goes with the webhooks, however helmhold is removed."""
    lease, owners = _lease_of(kube), [owner_reference(each) for each in live_webhooks(kube)]
    if lease and owners:
        metadata = {"name": lease.name, "namespace": lease.namespace, "ownerReferences": owners}
        kube.apply({"apiVersion": f"{LEASE.group}/v1", "kind": LEASE.kind, "metadata": metadata})
    return lease


def _epoch(kube: Kube, key: ObjectKey | None) -> str | None:
    """None while nobody goes by the Lease, which is until a first Hold has been announced on it."""
    with contextlib.suppress(Forbidden):
        if key and (lease := kube.metadata(key)) and (latest := annotations_of(lease).get(LATEST_HOLD)):
            return f"{latest} {lease['metadata']['resourceVersion']}"
    return None
