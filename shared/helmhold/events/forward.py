"""Turns a cluster's changes into events."""

import contextlib
import itertools
import logging
import threading
import time
from collections import Counter
from datetime import datetime, timedelta
from functools import partial

from helmhold.adapters import metrics
from helmhold.adapters.bus.queues import Publish, WorkQueue
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.records import RECORD_SELECTOR
from helmhold.adapters.registration import parcel_namespace
from helmhold.adapters.version import version
from helmhold.adapters.watch import DELETED, LISTED, Watched, Watcher, without_managed_fields
from helmhold.events.explanations import explain_hold, explain_kept
from helmhold.events.modes import mode_of
from helmhold.events.overrides import OverrideTracker
from helmhold.events.recorder import EventRecorder
from helmhold.events.rota import Rota, has_work_left
from helmhold.holds.intent_losses import subjects_of
from helmhold.holds.urgency import why_it_pages
from helmhold.managers import MANAGERS
from helmhold.managers.base import Manager
from helmhold.model.base import Json, dig, labels_of, lazy
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import (
    ClaimPending,
    ClusterStatus,
    Event,
    HoldChanged,
    HoldReport,
    IntentChanged,
    ManagerChanged,
    ModeChanged,
    ParcelWaiting,
    Payload,
    RecordChanged,
    Tick,
    Trigger,
    VolumeChanged,
    VolumeReport,
    WarningSeen,
)
from helmhold.model.hold import Hold
from helmhold.model.hold_status import Outcome, State
from helmhold.model.intent_state import IntentState
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CRD, DELETE_BLOCK, EVENT, HOLD, INTENT, NAMESPACE, SECRET, VOLUME, Kind, ObjectKey
from helmhold.model.names import FIELD_MANAGER, PARCEL
from helmhold.model.policy import Policy
from helmhold.model.record import RECORD_KINDS, RecordHead, Status
from helmhold.model.text import quantity_bytes
from helmhold.remediate.next_step import needs_attention
from helmhold.rewind.storage import RewindPoints
from helmhold.volumes.kept import KeptVolumes
from helmhold.volumes.life import needs_a_look

log = logging.getLogger(__name__)

_TICKS_BETWEEN_RESYNCS = 6
_TICKS_BETWEEN_REPORTS = 6
_TICKS_UNTIL_STALLED = 5
_PARCELS_PER_TICK = 20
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
        self._recorder = EventRecorder(kube)
        self._cluster = cluster
        self._mode = mode_of(policy or Policy(), cluster)
        self._kube = kube
        self._publish = publish
        self._tick_seconds = tick_seconds
        self._views: dict[ObjectKey, Json] = {}
        self._unsettled: dict[str, Hold] = {}
        self._rota = Rota()
        self._reports_every_hold = itertools.cycle([*[False] * (_TICKS_BETWEEN_REPORTS - 1), True])
        self._kept: dict[str, KeptVolume] = {}
        self._perhaps_bound: set[str] = set()
        self._parcels: set[ObjectKey] = set()
        self._waiting_intents: set[ObjectKey] = set()
        # It takes a list of every claim, so one tick in three does it.
        self._looks_for_pending_claims = itertools.cycle((True, False, False))
        self._securing_since: dict[str, datetime] = {}

    def start(self, stop: threading.Event) -> None:
        # Records are watched by metadata alone, so their bodies never enter this stage.
        watched = [
            Watched(HOLD, self._hold_changed, remember=without_managed_fields),
            Watched(DELETE_BLOCK, self._block_changed, metadata_only=True, remember=lambda _: None),
            Watched(INTENT, self._intent_changed, remember=without_managed_fields),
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
            Watched(SECRET, self._parcel_changed, PARCEL, metadata_only=True, remember=without_managed_fields),
            *(
                Watched(EVENT, self._warning_seen, fields=_warnings_about(kind), remember=lambda _: None)
                for kind in MANAGERS
            ),
        ]
        watchers = [Watcher(self._kube, each, stop, self._backlog.await_room) for each in watched]
        for watcher in watchers:
            threading.Thread(target=watcher.run, name="watch", daemon=True).start()
        threading.Thread(target=self._recorder.run, args=(stop,), name="recorder", daemon=True).start()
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
            trigger = Trigger.CHANGE if head.status == Status.UNINSTALLING else _trigger(change)
            self._send(RecordChanged(record=head, deleted=change == DELETED), trigger, head.created)

    def _hold_changed(self, change: str, obj: Json) -> None:
        self._unsettled.pop(ObjectKey.of(obj).name, None)
        try:
            hold = Hold.of(obj)
        except BadInput:
            return
        if change != DELETED and needs_attention(hold, self._kube.now()):
            self._unsettled[hold.id] = hold
        if change == DELETED and hold.is_open(now := self._kube.now()) and not hold.closed:
            # Remediate will find nothing to report, so the Hold's page would stay open for ever.
            self._report(hold, outcome=Outcome(state=State.WITHDRAWN, at=now, reason="somebody deleted the Hold"))
        elif change != DELETED:
            self._recorder.record(explain_hold(hold, self._kube.now()))
        trigger = Trigger.CHANGE if has_work_left(hold, self._kube.now()) else _trigger(change)
        changed_at = hold.status.outcome.at if hold.status.outcome else hold.opened_at
        self._send(HoldChanged(hold=hold, written=change != LISTED), trigger, changed_at)
        for key in {use.key for use in hold.intent_uses}:
            self._send(IntentChanged(intent=key), trigger, changed_at)

    def _block_changed(self, change: str, obj: Json) -> None:
        """The gate can write a block just after its refusal has ended, when no tick looks at that Hold any more."""
        if change != DELETED and (hold := Holds(self._kube).get_if_readable(ObjectKey.of(obj).name)):
            self._send(HoldChanged(hold=hold), _trigger(change))

    def _intent_changed(self, change: str, obj: Json) -> None:
        self._waiting_intents.discard(key := ObjectKey.of(obj))
        if change == DELETED:
            return
        if dig(obj, "status", "state") in (None, IntentState.WAITING):
            self._waiting_intents.add(key)
        self._send(IntentChanged(intent=key))
        # Each under its own subject, so that the work stays in order with that release's other events.
        for hold in list(self._unsettled.values()):
            if any(release.name == dig(obj, "spec", "release") for release in subjects_of(hold)):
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
            # Kubernetes binds the claim just after the volume, and nothing watches claims, so it waits for a tick.
            if change not in (LISTED, DELETED):
                self._perhaps_bound.add(ObjectKey.of(obj).name)
            return
        self._send(VolumeReport(kept=kept))
        self._recorder.record(explain_kept(kept, obj["metadata"].get("uid", ""), self._kube.now()))
        if change != DELETED:
            self._kept[kept.volume] = kept
            self._send(VolumeChanged(volume=kept.volume), _trigger(change), kept.kept_at)

    def _parcel_changed(self, change: str, obj: Json) -> None:
        self._parcels.discard(key := ObjectKey.of(obj))
        # Anybody can put the label on a Secret in a namespace of their own.
        if change != DELETED and key.namespace == self._parcel_namespace:
            self._parcels.add(key)
            self._send(ParcelWaiting(parcel=key))

    @lazy
    def _parcel_namespace(self) -> str:
        return parcel_namespace(self._kube)

    def _warning_seen(self, change: str, obj: Json) -> None:
        about = obj.get("involvedObject") or {}
        if change not in (LISTED, DELETED) and dig(obj, "source", "component") != FIELD_MANAGER:
            key = ObjectKey.at(Kind.of(about), about.get("name", ""), about.get("namespace", ""))
            self._send(WarningSeen(about=key, reason=str(dig(obj, "reason") or "")))

    def _check_overrides(self, change: str, obj: Json, identity: object = None) -> None:
        for payload in self._overrides.changes(obj, change == DELETED, self._kube.now(), identity):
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
            try:
                now = self._kube.now()
            except HelmholdError:
                # The cluster has never answered, so there is nothing to report of it.
                continue
            unsettled = list(self._unsettled.values())
            states = Counter(hold.state(now) for hold in unsettled if hold.is_open(now))
            volumes = list(self._kept.values())
            self._send(Tick(at=now, status=self._status(states.total(), volumes)))
            self._tend_holds(unsettled, now)
            for state in State:
                metrics.OPEN_HOLDS.labels(state).set(states[state])
            self._tend_volumes(volumes, now)
            self._tend_rewind_points()
            for parcel in list(self._parcels)[:_PARCELS_PER_TICK]:
                self._send(ParcelWaiting(parcel=parcel))
            for intent in list(self._waiting_intents):
                self._send(IntentChanged(intent=intent), Trigger.TICK)
        metrics.OPEN_HOLDS.clear()
        metrics.KEPT_BYTES.set(0)
        metrics.REWIND_BYTES.set(0)

    def _status(self, open_holds: int, volumes: list[KeptVolume]) -> ClusterStatus:
        kept = {"kept_volumes": len(volumes), "kept_bytes": _size(volumes)}
        return ClusterStatus(mode=self._mode, version=version(), open_holds=open_holds, **kept)

    def _tend_holds(self, unsettled: list[Hold], now: datetime) -> None:
        turn = {hold.id for hold in self._rota.next_turn(unsettled, now)}
        reports_all = next(self._reports_every_hold)
        for hold in unsettled:
            if hold.id in turn:
                # Each under its own subject, so that the work stays in order with that release's other events.
                self._send(HoldChanged(hold=hold), Trigger.TICK)
                self._recorder.record(explain_hold(hold, now))
            # Remediate may have gone down since it announced the Hold, and the page must not wait for it.
            is_due = _has_become_urgent(hold, now) if hold.id in turn else reports_all
            # Reminders and repeated pages follow from reports, so those do not wait for the Hold's turn.
            if is_due and hold.stored_status.state == hold.state(now) != State.SECURING:
                self._report(hold, Trigger.TICK)
        self._report_stalled([hold for hold in unsettled if hold.state(now) == State.SECURING], now)

    def _tend_volumes(self, volumes: list[KeptVolume], now: datetime) -> None:
        for kept in volumes:
            if needs_a_look(kept, now):
                self._send(VolumeChanged(volume=kept.volume), Trigger.TICK)
        while self._perhaps_bound:
            self._send(VolumeChanged(volume=self._perhaps_bound.pop()))
        metrics.KEPT_BYTES.set(_size(volumes))
        is_its_turn = next(self._looks_for_pending_claims)
        if volumes and is_its_turn:
            self._report_pending_claims()

    def _tend_rewind_points(self) -> None:
        try:
            metrics.REWIND_BYTES.set(sum(point.size for point in RewindPoints(self._kube).tidy()))
        except HelmholdError as error:
            log.warning("cannot free the rewind points whose time is up: %s", error)

    def _report_pending_claims(self) -> None:
        try:
            for each in KeptVolumes(self._kube).waiting_claims():
                self._send(ClaimPending(claim=each.claim, uid=each.uid, message=each.message, fix=each.fix))
        except HelmholdError as error:
            log.warning("cannot look for claims that wait for a kept volume: %s", error)

    def _report_stalled(self, securing: list[Hold], now: datetime) -> None:
        """Remediate announces a Hold. If it cannot reach this cluster, nobody else would say that one is waiting."""
        self._securing_since = {hold.question: self._securing_since.get(hold.question, now) for hold in securing}
        for hold in securing:
            if now - self._securing_since[hold.question] > _TICKS_UNTIL_STALLED * timedelta(seconds=self._tick_seconds):
                self._report(hold, blocked=_STALLED, page_after_seconds=None)

    def _report(self, hold: Hold, trigger: Trigger = Trigger.CHANGE, /, **status: object) -> None:
        hold = hold.model_copy(update={"stored_status": hold.status.model_copy(update=status)})
        self._send(HoldReport(hold=hold), trigger)
        self._recorder.record(explain_hold(hold, self._kube.now()))

    def _send(self, payload: Payload, trigger: Trigger = Trigger.CHANGE, changed_at: datetime | None = None) -> None:
        self._publish(Event(self._cluster, payload, time=self._kube.now(), trigger=trigger, changed_at=changed_at))


def _trigger(change: str) -> Trigger:
    return Trigger.LISTING if change == LISTED else Trigger.CHANGE


def _has_become_urgent(hold: Hold, now: datetime) -> bool:
    is_announced = hold.status.state == hold.state(now) == State.WAITING
    return is_announced and bool(why_it_pages(hold, now)) and not why_it_pages(hold, hold.opened_at)


def _size(volumes: list[KeptVolume]) -> int:
    return round(sum(quantity_bytes(kept.size) for kept in volumes))


def _warnings_about(kind: Kind) -> str:
    return f"type=Warning,involvedObject.kind={kind.kind}"


def _current_record(obj: Json) -> Json | None:
    return None if labels_of(obj).get("status") == Status.SUPERSEDED else without_managed_fields(obj)


def _identity(obj: Json) -> Json:
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": {"name": obj["metadata"]["name"]}}
