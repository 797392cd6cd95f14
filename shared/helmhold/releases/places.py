"""What the gate's index notes about a release, and when it is new enough to rule a release out."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from helmhold.model.base import Json, created_at, dig
from helmhold.model.following import is_following
from helmhold.model.keys import CLAIM, Kind, ObjectKey, ReleaseRef
from helmhold.releases.contents import Contents

# The API server's timestamps are in whole seconds, and we know its clock only to within another second.
CLOCK_MARGIN = timedelta(seconds=2)


class Place(NamedTuple):
    """Where a release's records are."""

    storage_namespace: str
    name: str
    driver: Kind

    @property
    def ref(self) -> ReleaseRef:
        return ReleaseRef(storage_namespace=self.storage_namespace, name=self.name)


def spot_of(key: ObjectKey) -> str:
    """An object's namespace or, if it has none, the object itself."""
    return key.namespace or f"{key.kind}/{key.name}"


def spots_reached(contents: Contents, data_kinds: Collection[Kind]) -> set[str]:
    """The spots of all the objects that could be a release's data. A manifest does not say which have no namespace."""
    unplaced = (
        each.key.model_copy(update={"namespace": ""}) for each in contents.manifest.of_kinds({*data_kinds} - {CLAIM})
    )
    return contents.manifest.namespaces() | set(map(spot_of, unplaced))


def last_applied(objects: Iterable[Json]) -> datetime:
    """Helm stores a record before it creates or adopts any object, so no release of theirs is newer than this."""
    times = []
    for obj in objects:
        writes = (each for each in dig(obj, "metadata", "managedFields") or () if not each.get("subresource"))
        times += [created_at(obj), *(datetime.fromisoformat(each["time"]) for each in writes if each.get("time"))]
    return max(times)


def has_seen(current_at: datetime, event: datetime, now: datetime) -> bool:
    """Whether an index with every change up to `current_at` has all that was stored before an event."""
    return is_following(current_at, now) and current_at - event > CLOCK_MARGIN
