"""A parcel is a Secret in helmhold's own namespace, in which the gate hands values to remediate.

The gate may have no store, or one that is down, and values must not pass through a topic.
"""

import contextlib

from helmhold.adapters.kubernetes import Conflict, Kube
from helmhold.adapters.registration import parcel_namespace
from helmhold.adapters.store import StoreError
from helmhold.model.base import Json, digest, labels_of, lazy
from helmhold.model.keys import SECRET
from helmhold.model.names import PARCEL

# These limit what piles up in etcd while remediate or the store is down.
_MOST_PARCELS = 1000
_MOST_OF_A_SERIES = 20


class Parcels:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def send(self, series: str, version: str, data: Json, note: str = "") -> None:
        waiting = [labels_of(each)[PARCEL] for each in self._kube.list(SECRET, self._home, PARCEL, metadata_only=True)]
        if len(waiting) >= _MOST_PARCELS or waiting.count(series) >= _MOST_OF_A_SERIES:
            raise StoreError(f"too many old Secrets are waiting in namespace {self._home} for remediate to store them")
        metadata = {
            "name": f"helmhold-parcel-{digest(series, version)}",
            "namespace": self._home,
            "labels": {PARCEL: series},
            "annotations": {PARCEL: note},
        }
        # A write that is tried again has the same parcel.
        with contextlib.suppress(Conflict):
            self._kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})

    @lazy
    def _home(self) -> str:
        return parcel_namespace(self._kube)
