"""A live cluster as the side before a change. It only reads."""

from collections.abc import Sequence

from helmhold.adapters.kubernetes import Forbidden
from helmhold.managers.base import Installed
from helmhold.model.base import Json
from helmhold.model.keys import SECRET, Kind, ObjectKey, ReleaseRef
from helmhold.model.record import Status
from helmhold.stages.survey.releases import Survey


class LiveCluster:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    def get(self, key: ObjectKey) -> Json | None:
        try:
            return self._survey.get(key)
        except Forbidden:
            # A pipeline is often kept from Secrets. Values that we cannot see are then unknown where they matter.
            if key.group_kind == SECRET:
                return None
            raise

    def all_of(self, kind: Kind) -> list[Json]:
        return self._survey.all_of(kind)

    def installed(self, obj: Json) -> Sequence[Installed]:
        return self._survey.managed(obj).installed

    def recorded(self, ref: ReleaseRef) -> tuple[Installed, Status] | None:
        history = self._survey.records.history(ref)
        if not history or not history.installed:
            return None
        record = self._survey.records.read(history.newest)
        return Installed(ref, record.namespace, record.chart), history.newest.status
