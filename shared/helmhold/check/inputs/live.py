"""A live cluster as the side before a change. It only reads."""

from collections.abc import Sequence

from helmhold.adapters.kubernetes import Forbidden
from helmhold.check.managers.kinds import READ_KINDS
from helmhold.managers.base import Installed
from helmhold.model.base import Json
from helmhold.model.keys import SECRET, Kind, ObjectKey, ReleaseRef
from helmhold.model.record import Status
from helmhold.releases.reader import ClusterReader


class LiveCluster:
    def __init__(self, reader: ClusterReader) -> None:
        self._reader = reader

    def get(self, key: ObjectKey) -> Json | None:
        try:
            return self._reader.get(key)
        except Forbidden:
            # A CI pipeline often may not read Secrets. Their values then count as unknown, which is reported where it
            # matters. Nor can it be expected to read every custom kind.
            if key.group_kind == SECRET or (key.group_kind.is_custom and key.group_kind not in READ_KINDS):
                return None
            raise

    def all_of(self, kind: Kind) -> list[Json]:
        return self._reader.all_of(kind)

    def installed(self, obj: Json) -> Sequence[Installed]:
        return self._reader.managed(obj).installed

    def recorded(self, ref: ReleaseRef) -> tuple[Installed, Status] | None:
        history = self._reader.records.history(ref)
        if not history or not history.installed:
            return None
        record = self._reader.records.read(history.newest)
        return Installed(ref, record.namespace, record.chart), history.newest.status
