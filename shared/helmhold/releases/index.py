"""Where to look for a release or its manager, kept up to date by watches.

The index never says what state a release is in. That is always read from the API server, at the place that the index
names. It may leave a place out only when it has seen everything up to the time in question. Otherwise it answers None,
and the caller searches the whole cluster.
"""

import threading
from collections.abc import Hashable, Sequence
from datetime import datetime
from functools import partial

from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.records import RECORD_SELECTOR
from helmhold.adapters.table import Table
from helmhold.adapters.watch import DELETED, Watched, Watcher, uid_only
from helmhold.managers import HELM_MANAGERS, MANAGERS
from helmhold.managers.base import Manager
from helmhold.model.base import Json
from helmhold.model.errors import BadInput
from helmhold.model.following import is_following
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.policy import Policy
from helmhold.model.record import RECORD_KINDS, RecordHead, Status, decode_record
from helmhold.releases.places import Place, has_seen, spot_of, spots_reached
from helmhold.releases.state import deployment_id

# Each watch that ends on time shows that the index is current, and until then a new object costs a full search.
_WATCH_SECONDS = 4
_MARKED = "marked"


class ReleaseIndex:
    """Until it is started it knows nothing, and says so."""

    def __init__(self) -> None:
        self._places = Table[Place]()
        self._marks = Table[RecordHead]()
        self._claimants = Table[ObjectKey]()
        self._visitors = Table[list[ReleaseRef]]()
        self._record_watchers: Sequence[Watcher] = ()
        self._manager_watchers: Sequence[Watcher] = ()

    def start(self, kube: Kube, policy: Policy, stop: threading.Event) -> None:
        def follow(watched: Watched) -> Watcher:
            return Watcher(kube, watched, stop).started("index")

        watched = partial(Watched, remember=uid_only, seconds=_WATCH_SECONDS)
        current, changed = f"{RECORD_SELECTOR},status!={Status.SUPERSEDED}", partial(self._record_changed, kube, policy)
        self._record_watchers = [follow(watched(kind, changed, current, metadata_only=True)) for kind in RECORD_KINDS]
        self._manager_watchers = [
            follow(watched(kind, partial(self._manager_changed, manager))) for kind, manager in HELM_MANAGERS.items()
        ]

    @property
    def is_following(self) -> bool:
        return _are_following(self._record_watchers)

    def unseen_marks(self) -> list[RecordHead]:
        """A hint only: it can be behind either way."""
        return self._marks.get(_MARKED)

    def named(self, namespace: str, name: str) -> set[Place]:
        """A hint only: the releases of this name that deploy to the namespace, wherever they are stored."""
        return set(self._places.get((namespace, name)))

    def deployed_as(self, deployment: tuple[str, ...]) -> set[Place]:
        """A hint only: the releases of one deployment, such as a Fleet bundle."""
        return set(self._places.get(deployment))

    def reaching(self, key: ObjectKey, applied: datetime) -> set[Place] | None:
        """The releases that are stored in another namespace than this object, and could have it."""
        return set(self._places.get(spot_of(key))) if _have_seen(self._record_watchers, applied) else None

    def claimants(self, ref: ReleaseRef, recorded: datetime) -> list[ObjectKey] | None:
        """A manager exists before the record that it writes."""
        return self._claimants.get(ref) if _have_seen(self._manager_watchers, recorded) else None

    def installed_into(self, namespace: str, applied: datetime) -> set[ReleaseRef] | None:
        """The releases that a manager stores in one namespace and deploys to this other one."""
        refs = {ref for each in self._visitors.get(namespace) for ref in each}
        return refs if _have_seen(self._manager_watchers, applied) else None

    def _record_changed(self, kube: Kube, policy: Policy, change: str, obj: Json) -> None:
        uid, head = obj["metadata"]["uid"], None if change == DELETED else RecordHead.of(obj)
        is_unseen = head and head.status == Status.UNINSTALLING and not head.admitted
        self._marks.put(uid, [(_MARKED, head)] if head and is_unseen else ())
        if not head:
            self._places.put(uid)
        # A record's manifest never changes, so each is read once.
        elif uid not in self._places and (whole := kube.get(head.key)):
            place = Place(head.ref.storage_namespace, head.ref.name, head.key.group_kind)
            self._places.put(uid, ((key, place) for key in _keys_of(whole, place, policy)))

    def _manager_changed(self, manager: Manager, change: str, obj: Json) -> None:
        uid, is_there = obj["metadata"]["uid"], change != DELETED
        self._claimants.put(uid, ((ref, ObjectKey.of(obj)) for ref in manager.claims(obj)) if is_there else ())
        self._visitors.put(uid, installed_away(manager, obj).items() if is_there else ())


def installed_away(manager: Manager, obj: Json) -> dict[str, list[ReleaseRef]]:
    """The manager's releases that are not stored where they deploy, by the namespace that they deploy to."""
    found: dict[str, list[ReleaseRef]] = {}
    for release in manager.installed(obj):
        if release.namespace and release.namespace != release.ref.storage_namespace and not release.remote:
            found.setdefault(release.namespace, []).append(release.ref)
    return found


def _keys_of(record: Json, place: Place, policy: Policy) -> set[Hashable]:
    try:
        contents = decode_record(record)
        spots = spots_reached(contents, {*policy.all_data_kinds, *MANAGERS})
    except BadInput:
        # The gate then knows its objects only by their own metadata, and finds the release from that.
        return {(place.storage_namespace, place.name)}
    keys: set[Hashable] = {(contents.namespace, place.name), *(spots - {place.storage_namespace})}
    return keys | {deployment} if (deployment := deployment_id(contents)) else keys


def _are_following(watchers: Sequence[Watcher]) -> bool:
    return bool(watchers) and all(is_following(each.current_at, each.now()) for each in watchers)


def _have_seen(watchers: Sequence[Watcher], event: datetime) -> bool:
    return bool(watchers) and all(has_seen(each.current_at, event, each.now()) for each in watchers)
