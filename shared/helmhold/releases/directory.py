"""Which managers claim which release, for routine work."""

import threading
from datetime import UTC, datetime, timedelta

from helmhold.adapters.kubernetes import Kube
from helmhold.managers import HELM_MANAGERS
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.releases.places import CLOCK_MARGIN

_GOOD_FOR = timedelta(minutes=1)


class ManagerDirectory:
    """A first start snapshots every release. Listing every manager for each would cost the square of their number."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listed_at = datetime.min.replace(tzinfo=UTC)
        self._claimants: dict[ReleaseRef, list[ObjectKey]] = {}

    def claimants(self, kube: Kube, ref: ReleaseRef, since: datetime) -> list[ObjectKey]:
        """As of some time after `since`. A manager exists before the record that it writes."""
        asked_at = kube.now()
        with self._lock:
            if self._listed_at < max(min(since + CLOCK_MARGIN, asked_at), asked_at - _GOOD_FOR):
                listed_at, claimants = kube.now(), dict[ReleaseRef, list[ObjectKey]]()
                for kind, manager in HELM_MANAGERS.items():
                    for obj in kube.list(kind):
                        for claimed in manager.claims(obj):
                            claimants.setdefault(claimed, []).append(ObjectKey.of(obj))
                self._listed_at, self._claimants = listed_at, claimants
            return self._claimants.get(ref, [])
