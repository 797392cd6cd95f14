"""Acts on findings. It reads the cluster again first, so duplicates, reordering and loss are harmless."""

import logging
from collections.abc import Iterator

from helmhold.holds.answering import relay_answer
from helmhold.model.case import Rule
from helmhold.model.decision import Answer
from helmhold.model.errors import Refused
from helmhold.model.events import AnswerDeclined, Answered, Event, Finding, HoldReport, Payload, Trigger
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import VOLUME, ObjectKey, ReleaseRef
from helmhold.model.policy import Mode
from helmhold.releases.reader import GuardedCluster
from helmhold.remediate.hold_loop import HoldLoop
from helmhold.remediate.intents import settle_intent
from helmhold.remediate.managers import settle_manager
from helmhold.remediate.releases import collect_revision, save_new_binding, settle_release
from helmhold.remediate.resting import RestingHolds
from helmhold.remediate.subcharts import SubchartWatch
from helmhold.remediate.undo_clicks import take_undo_click
from helmhold.remediate.undoer import Undoer
from helmhold.remediate.waking import wake_waiting_set
from helmhold.snapshots.own_archive import OwnSnapshots
from helmhold.snapshots.retention import Retention
from helmhold.snapshots.secret_archive import SecretArchive
from helmhold.snapshots.snapshotter import Snapshotter
from helmhold.volumes.kept import KeptVolumes

log = logging.getLogger(__name__)


class Remediator:
    def __init__(self, cluster: GuardedCluster, snapshots: OwnSnapshots, retention: Retention) -> None:
        self._cluster = cluster
        self._holds = cluster.holds
        self._snapshotter = Snapshotter(cluster, snapshots, retention)
        self._secrets = SecretArchive(cluster.name, snapshots, retention)
        self._subcharts = SubchartWatch(cluster, self._snapshotter)
        self._undoer = Undoer(cluster, snapshots)
        self._resting = RestingHolds()

    def handle(self, event: Event) -> Iterator[Event]:
        """Yields as it goes, so that an alert does not wait for, or fail with, the work after it."""
        match event.payload:
            case Finding() as finding:
                yield from map(self._event, self._act_on(finding, event.trigger))
            case Answered() as answered:
                yield from map(self._event, self._relay(answered))

    def _event(self, payload: Payload) -> Event:
        return Event(self._cluster.name, payload, time=self._holds.now())

    def _relay(self, answered: Answered) -> Iterator[Payload]:
        try:
            if answered.answer == Answer.UNDO:
                take_undo_click(self._holds, self._undoer, answered)
            else:
                relay_answer(self._holds, answered)
        except Refused as refusal:
            yield AnswerDeclined(answered=answered, reason=str(refusal))
        # An undo is left to the event of this write, so that two workers do not take its steps at once.
        yield from self._advance(answered.hold, undoes=False)

    def _act_on(self, finding: Finding, trigger: Trigger) -> Iterator[Payload]:
        if finding.rule == Rule.SUBCHART_TOGGLED and finding.manager:
            yield from self._subcharts.ahead(finding.manager)
            return
        if finding.parcel:
            if parcel := self._cluster.kube.get(finding.parcel):
                self._secrets.collect(parcel, self._cluster.kube)
                yield from collect_revision(self._cluster, self._snapshotter, parcel)
            return
        if finding.intent:
            settle_intent(self._cluster, self._holds, finding.intent)
            return
        if finding.volume:
            self._tend_volume(finding.volume)
            return
        if finding.rule:
            log.info("remediate: %s: %s", finding.rule, finding.message)
        if finding.hold and finding.hold_written and (unchanged := self._resting.unchanged(self._holds, finding.hold)):
            yield HoldReport(hold=unchanged)
        elif finding.hold:
            yield from self._advance(finding.hold, is_own_event=True)
        if finding.manager:
            yield from settle_manager(self._cluster, self._holds, finding.manager)
        if finding.hold:
            return
        subjects: list[ReleaseRef | ObjectKey] = [each for each in (finding.release, finding.manager) if each]
        # A listing has an event for each Hold too, and a list of the Holds for each release would be quadratic.
        for hold in () if trigger == Trigger.LISTING else self._holds.about(subjects):
            named = {
                *(release.ref for release in hold.spec.releases),
                *(ref.key for ref in hold.spec.managers),
            }
            if not hold.closed and named.intersection(subjects):
                yield from self._advance(hold.id)
        yield from settle_release(self._cluster, self._holds, self._snapshotter, self._subcharts, finding)

    def _tend_volume(self, name: str) -> None:
        kube = self._cluster.kube
        if not (volume := kube.get(ObjectKey.at(VOLUME, name))):
            return
        if not (kept := KeptVolume.of(volume)):
            save_new_binding(self._cluster, self._holds, self._snapshotter, volume)
        elif self._cluster.policy.mode == Mode.ENFORCE:
            wake_waiting_set(kube, kept)
            KeptVolumes(kube).advance(volume)

    def _advance(self, hold_id: str, undoes: bool = True, is_own_event: bool = False) -> Iterator[HoldReport]:
        loop = HoldLoop(self._cluster, self._holds, self._snapshotter)
        hold = loop.run(hold_id, is_own_event)
        if hold and loop.is_at_rest:
            self._resting.note(hold)
        if hold and hold.awaits_undoer and undoes:
            hold = self._undoer.advance(hold)
        if hold:
            yield HoldReport(hold=hold)
