"""A live cluster as the side before a change. It only reads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from helmhold.adapters.kubernetes import Forbidden
from helmhold.check.managers.kinds import READ_KINDS
from helmhold.check.model.shapes import SECRET_MAKERS
from helmhold.managers.base import Installed
from helmhold.model.base import Json
from helmhold.model.keys import SECRET, Kind, ObjectKey, ReleaseRef
from helmhold.model.record import Status
from helmhold.releases.reader import ClusterReader


class LiveCluster:
    def __init__(self, reader: ClusterReader) -> None:
        self._reader = reader
        self.refused: set[Kind] = set()

    def get(self, key: ObjectKey) -> Json | None:
        with self._if_allowed(key.group_kind):
            return self._reader.get(key)
        return None

    def all_of(self, kind: Kind) -> list[Json]:
        with self._if_allowed(kind):
            return self._reader.all_of(kind)
        return []

    @contextmanager
    def _if_allowed(self, kind: Kind) -> Iterator[None]:
        """A CI pipeline often may not read Secrets. Nor can it be expected to read every custom kind."""
        try:
            yield
        except Forbidden:
            if kind not in (SECRET, *SECRET_MAKERS) and (not kind.is_custom or kind in READ_KINDS):
                raise
            self.refused.add(kind)

    def installed(self, obj: Json) -> Sequence[Installed]:
        return self._reader.managed(obj).installed

    def recorded(self, ref: ReleaseRef) -> tuple[Installed, Status] | None:
        history = self._reader.records.history(ref)
        if not history or not history.installed:
            return None
        record = self._reader.records.read(history.newest)
        return Installed(ref, record.namespace, record.chart), history.newest.status
