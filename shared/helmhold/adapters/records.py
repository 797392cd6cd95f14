"""Reads Helm's records from a cluster."""

import re
import threading
from collections.abc import Sequence
from functools import partial

from cachetools import LRUCache

from helmhold.adapters.kubernetes import Conflict, Kube
from helmhold.model.base import Json
from helmhold.model.history import History, histories
from helmhold.model.keys import Kind, ObjectKey, ReleaseRef
from helmhold.model.record import RECORD_KINDS, Record, RecordHead, Status, decode_record

RECORD_SELECTOR = "owner=helm"

_MARKED = f"status={Status.UNINSTALLING}"
_CACHE_BYTES = 16 * 2**20
_ENTRY_OVERHEAD = 4096


class RecordGone(Conflict):
    """It was listed, and deleted before it could be read."""


class Records:
    """It remembers decoded bodies, never which records exist or what their statuses are."""

    def __init__(self, kube: Kube, cache_bytes: int = _CACHE_BYTES) -> None:
        self._kube = kube
        self._lock = threading.Lock()
        self._decoded: LRUCache[str, tuple[str, Record]] = LRUCache(cache_bytes, lambda entry: _size(entry[1]))

    def history(self, ref: ReleaseRef, kinds: Sequence[Kind] = RECORD_KINDS) -> History | None:
        found = (history for kind in kinds for history in self.find(ref.storage_namespace, ref.name, [kind]))
        return next(found, None)

    def find(self, namespace: str = "", name: str = "", kinds: Sequence[Kind] = RECORD_KINDS) -> list[History]:
        """The releases stored in a namespace or, with none given, anywhere."""
        if name and not _is_label_value(name):
            return []
        return histories(self._heads(namespace, f"name={name}" if name else "name", kinds))

    def marked(self) -> list[RecordHead]:
        """Every marked record in the cluster. This can make the API server read all Secrets from etcd."""
        return self._heads("", _MARKED, RECORD_KINDS)

    def marked_near(self, name: str) -> list[RecordHead]:
        """The same without that cost, but live only for the releases of this name."""
        shared = self._kube.shared
        cached, newest = shared.read_together("cached", name, self._cached_marks_and_newest)
        # The cache only says where to look. A mark rewrites a record that has been there for some time.
        named = (shared.read(key, partial(self._kube.metadata, key)) for key in newest.get(name, ()))
        live = [head for obj in named if (head := RecordHead.of(obj or {}))]
        latest = {head.uid: head for head in (*cached, *live)}
        return [head for head in latest.values() if head.status == Status.UNINSTALLING]

    def _cached_marks_and_newest(self, names: set[str]) -> tuple[list[RecordHead], dict[str, list[ObjectKey]]]:
        newest: dict[str, list[ObjectKey]] = {}
        if listed := ",".join(filter(_is_label_value, names)):
            for history in histories(self._cached(f"name in ({listed}),status!={Status.SUPERSEDED}")):
                newest.setdefault(history.ref.name, []).append(history.newest.key)
        return self._cached(_MARKED), newest

    def _cached(self, selector: str) -> list[RecordHead]:
        objects = (
            obj for kind in RECORD_KINDS for obj in self._kube.cached_metadata(kind, f"{RECORD_SELECTOR},{selector}")
        )
        return [head for obj in objects if (head := RecordHead.of(obj))]

    def read(self, head: RecordHead) -> Record:
        # The deletes of a large uninstall all ask at once.
        return self._known(head) or self._kube.shared.read(
            (head.key, head.uid, head.resource_version), lambda: self._known(head) or self._fetch(head)
        )

    def _known(self, head: RecordHead) -> Record | None:
        with self._lock:
            version, record = self._decoded.get(head.uid, (None, None))
        return record if version == head.resource_version else None

    def _fetch(self, head: RecordHead) -> Record:
        obj = self._kube.get(head.key)
        if obj is None:
            raise RecordGone(409, f"Helm record {head.key.path} was deleted while it was being read")
        return self.decode(head, obj)

    def decode(self, head: RecordHead, obj: Json, unpacked: bytes | None = None) -> Record:
        """For a record that was read whole. A later `read` then needs no request."""
        record = decode_record(obj, unpacked)
        if _size(record) <= self._decoded.maxsize:
            with self._lock:
                self._decoded[head.uid] = (head.resource_version, record)
        return record

    def remembered(self, uid: str) -> Record | None:
        """A record's body as last read. Its manifest stays the same when Helm rewrites its status."""
        with self._lock:
            return self._decoded.get(uid, (None, None))[1]

    def raw(self, ref: ReleaseRef, kinds: Sequence[Kind] = RECORD_KINDS) -> list[Json]:
        """Whole records, values included, from one consistent read."""
        selector = f"{RECORD_SELECTOR},name={ref.name}"
        for kind in kinds:
            if found := [obj for obj in self._kube.list(kind, ref.storage_namespace, selector) if RecordHead.of(obj)]:
                return found
        return []

    def _heads(self, namespace: str, selector: str, kinds: Sequence[Kind]) -> list[RecordHead]:
        def read() -> list[RecordHead]:
            labels = f"{RECORD_SELECTOR},{selector}"
            objects = (obj for kind in kinds for obj in self._kube.list(kind, namespace, labels, metadata_only=True))
            return [head for obj in objects if (head := RecordHead.of(obj))]

        return self._kube.shared.read((namespace, selector, *kinds), read)


def _size(record: Record) -> int:
    manifests = (record.manifest, record.delete_hooks, record.crd_files, record.upgrade_hooks)
    return _ENTRY_OVERHEAD + sum(sum(map(len, each.documents)) + 512 * len(each.documents) for each in manifests)


def _is_label_value(text: str) -> bool:
    """A name from an annotation can be anything, and must not become part of the selector's syntax."""
    return re.fullmatch(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?", text) is not None
