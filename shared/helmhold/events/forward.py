"""Turns a cluster's changes into events."""

import contextlib
import threading
import time
from collections import Counter
from datetime import datetime, timedelta
from functools import partial

from helmhold.adapters import metrics
from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.queues import Publish, WorkQueue
from helmhold.adapters.records import RECORD_SELECTOR
from helmhold.adapters.version import version
from helmhold.adapters.watch import DELETED, LISTED, Watched, Watcher, without_managed_fields
from helmhold.guard.pure.overrides import OverrideTracker
from helmhold.guard.pure.steps import needs_attention
from helmhold.managers import MANAGERS
from helmhold.managers.base import Manager
from helmhold.model.base import Json, dig, labels_of, utc_now
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import (
    Event,
    HoldChanged,
    HoldReport,
    ManagerChanged,
    ModeChanged,
    Payload,
    RecordChanged,
    Tick,
    VolumeChanged,
    VolumeReport,
    WarningSeen,
)
from helmhold.model.fleet import ClusterStatus, mode_of
from helmhold.model.hold import HOLD, Hold, Outcome, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CRD, EVENT, NAMESPACE, VOLUME, Kind, ObjectKey
from helmhold.model.policy import Policy
from helmhold.model.quantities import quantity_bytes
from helmhold.model.record import RECORD_KINDS, RecordHead, Status
from helmhold.recovery.pure.keeping import needs_a_look

_TICKS_BETWEEN_RESYNCS = 6
_TICKS_UNTIL_STALLED = 5
_STALLED = "remediate has not reached this Hold, so there is no snapshot and buttons do nothing. Use the CLI."


class Forwarder:
    def __init__(
        self,
        cluster: str,
        kube: Kube,
        publish: Publish,
        tick_seconds: float,
        backlog: WorkQueue,
        policy: Policy | None = None,
    ) -> None:
        """`backlog` is the queue that fills when events are published faster than they are taken."""
        self._backlog = backlog
        self._overrides = OverrideTracker()
        self._cluster = cluster
        self._mode = mode_of(policy or Policy(), cluster)
        self._kube = kube
        self._publish = publish
        self._tick_seconds = tick_seconds
        self._views: dict[ObjectKey, Json] = {}
        self._unsettled: dict[str, Hold] = {}
        self._kept: dict[str, KeptVolume] = {}
        self._securing_since: dict[str, datetime] = {}

    def start(self, stop: threading.Event) -> None:
        # Records are watched by metadata alone, so their bodies never enter this stage.
        watched = [
            Watched(HOLD, self._hold_changed, remember=without_managed_fields),
            *(
                Watched(kind, self._record_changed, RECORD_SELECTOR, metadata_only=True, remember=_current_record)
                for kind in RECORD_KINDS
            ),
            *(
                Watched(kind, partial(self._manager_changed, manager), remember=manager.public_view)
                for kind, manager in MANAGERS.items()
            ),
            Watched(NAMESPACE, self._check_overrides, metadata_only=True, remember=_identity),
            Watched(CRD, self._definition_changed, metadata_only=True, remember=_identity),
            Watched(VOLUME, self._volume_changed, metadata_only=True, remember=_identity),
            *(
                Watched(EVENT, self._warning_seen, fields=_warnings_about(kind), remember=lambda _: None)
                for kind in MANAGERS
            ),
        ]
        watchers = [Watcher(self._kube, each, stop, self._backlog.await_room) for each in watched]
        for watcher in watchers:
            threading.Thread(target=watcher.run, name="watch", daemon=True).start()
        threading.Thread(target=self._tick, args=(stop, watchers), name="tick", daemon=True).start()

    def _manager_changed(self, manager: Manager, change: str, obj: Json) -> None:
        self._check_overrides(change, obj)
        key, view = ObjectKey.of(obj), manager.public_view(obj)
        previous = self._views.pop(key, None)
        if change != DELETED:
            self._views[key] = view
        # Most writes to a manager are status conditions, which the view leaves out.
        if view != previous or change in (LISTED, DELETED):
            self._send(ManagerChanged(manager=view, previous=previous, deleted=change == DELETED))

    def _record_changed(self, change: str, obj: Json) -> None:
        head = RecordHead.of(obj)
        if head and head.status in (Status.DEPLOYED, Status.UNINSTALLING):
            self._check_overrides(change, obj, head.ref)
        if head and head.status != Status.SUPERSEDED:
            self._send(RecordChanged(record=head, deleted=change == DELETED))

    def _hold_changed(self, change: str, obj: Json) -> None:
        self._unsettled.pop(ObjectKey.of(obj).name, None)
        try:
            hold = Hold.of(obj)
        except BadInput:
            return
        if change != DELETED and needs_attention(hold, utc_now()):
            self._unsettled[hold.id] = hold
        if change == DELETED and hold.is_open(now := utc_now()) and not hold.closed:
            # Remediate will find nothing to report, so the Hold's page would stay open for ever.
            self._report(hold, outcome=Outcome(state=State.WITHDRAWN, at=now, reason="somebody deleted the Hold"))
        self._send(HoldChanged(hold=hold))

    def _definition_changed(self, change: str, obj: Json) -> None:
        self._check_overrides(change, obj)
        # An installation that has been taken over sees this too, and it is the one that people listen to.
        if change != DELETED and (mode_change := ModeChanged.noted_on(obj)):
            self._send(mode_change)

    def _volume_changed(self, change: str, obj: Json) -> None:
        self._check_overrides(change, obj)
        self._kept.pop(ObjectKey.of(obj).name, None)
        if not (kept := KeptVolume.of(obj)):
            return
        self._send(VolumeReport(kept=kept))
        if change != DELETED:
            self._kept[kept.volume] = kept
            self._send(VolumeChanged(volume=kept.volume))

    def _warning_seen(self, change: str, obj: Json) -> None:
        about = obj.get("involvedObject") or {}
        if change not in (LISTED, DELETED):
            key = ObjectKey.at(Kind.of(about), about.get("name", ""), about.get("namespace", ""))
            self._send(WarningSeen(about=key, reason=str(dig(obj, "reason") or "")))

    def _check_overrides(self, change: str, obj: Json, identity: object = None) -> None:
        for payload in self._overrides.changes(obj, change == DELETED, identity):
            self._send(payload)

    def _tick(self, stop: threading.Event, watchers: list[Watcher]) -> None:
        next_resync = 0.0
        while not stop.wait(self._tick_seconds):
            # Before this tick's own events, which would make the queue look busy.
            if time.monotonic() > next_resync and self._backlog.take_losses():
                next_resync = time.monotonic() + _TICKS_BETWEEN_RESYNCS * self._tick_seconds
                for watcher in watchers:
                    # A list that fails now is made by the watcher itself when the cluster is back.
                    with contextlib.suppress(HelmholdError):
                        watcher.announce_all()
            now, unsettled = utc_now(), list(self._unsettled.values())
            states = Counter(hold.state(now) for hold in unsettled if hold.is_open(now))
            volumes = list(self._kept.values())
            self._send(Tick(at=now, status=self._status(states.total(), volumes)))
            # Each under its own subject, so that the work stays in order with that release's other events.
            for hold in unsettled:
                self._send(HoldChanged(hold=hold))
            self._report_stalled([hold for hold in unsettled if hold.state(now) == State.SECURING], now)
            for state in State:
                metrics.OPEN_HOLDS.labels(state).set(states[state])
            self._tend_volumes(volumes, now)
        metrics.OPEN_HOLDS.clear()
        metrics.KEPT_BYTES.set(0)

    def _status(self, open_holds: int, volumes: list[KeptVolume]) -> ClusterStatus:
        kept = {"kept_volumes": len(volumes), "kept_bytes": _size(volumes)}
        return ClusterStatus(mode=self._mode, version=version(), open_holds=open_holds, **kept)

    def _tend_volumes(self, volumes: list[KeptVolume], now: datetime) -> None:
        for kept in volumes:
            if needs_a_look(kept, now):
                self._send(VolumeChanged(volume=kept.volume))
        metrics.KEPT_BYTES.set(_size(volumes))

    def _report_stalled(self, securing: list[Hold], now: datetime) -> None:
        """Remediate announces a Hold. If it cannot reach this cluster, nobody else would say that one is waiting."""
        self._securing_since = {hold.question: self._securing_since.get(hold.question, now) for hold in securing}
        for hold in securing:
            if now - self._securing_since[hold.question] > _TICKS_UNTIL_STALLED * timedelta(seconds=self._tick_seconds):
                self._report(hold, blocked=_STALLED)

    def _report(self, hold: Hold, **status: object) -> None:
        self._send(HoldReport(hold=hold.model_copy(update={"stored_status": hold.status.model_copy(update=status)})))

    def _send(self, payload: Payload) -> None:
        self._publish(Event(self._cluster, payload))


def _size(volumes: list[KeptVolume]) -> int:
    return round(sum(quantity_bytes(kept.size) for kept in volumes))


def _warnings_about(kind: Kind) -> str:
    return f"type=Warning,involvedObject.kind={kind.kind}"


def _current_record(obj: Json) -> Json | None:
    return None if labels_of(obj).get("status") == Status.SUPERSEDED else without_managed_fields(obj)


def _identity(obj: Json) -> Json:
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": {"name": obj["metadata"]["name"]}}
