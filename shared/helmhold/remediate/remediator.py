"""Acts on findings. It reads the cluster again first, so duplicates, reordering and loss are harmless."""

import logging
from collections.abc import Iterator

from helmhold.adapters.holds import Holds
from helmhold.guard.answering import relay_answer
from helmhold.guard.remediate.hold_loop import HoldLoop
from helmhold.guard.remediate.managers import settle_manager
from helmhold.guard.remediate.releases import settle_release
from helmhold.guard.remediate.subcharts import SubchartWatch
from helmhold.model.case import Rule
from helmhold.model.errors import Refused
from helmhold.model.events import AnswerDeclined, Answered, Event, Finding, HoldReport, Payload
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.policy import Mode
from helmhold.recovery.pure.retention import Retention
from helmhold.recovery.snapshots import Snapshots
from helmhold.recovery.snapshotting import Snapshotter
from helmhold.recovery.volumes import KeptVolumes
from helmhold.releases.reader import GuardedCluster

log = logging.getLogger(__name__)


class Remediator:
    def __init__(self, cluster: GuardedCluster, snapshots: Snapshots, retention: Retention) -> None:
        self._cluster = cluster
        self._holds = Holds(cluster.kube)
        self._snapshotter = Snapshotter(cluster, snapshots, retention)
        self._subcharts = SubchartWatch(cluster, self._snapshotter)

    def handle(self, event: Event) -> Iterator[Event]:
        """Yields as it goes, so that an alert does not wait for, or fail with, the work after it."""
        match event.payload:
            case Finding() as finding:
                yield from (Event(self._cluster.name, payload) for payload in self._act_on(finding))
            case Answered() as answered:
                yield from (Event(self._cluster.name, payload) for payload in self._relay(answered))

    def _relay(self, answered: Answered) -> Iterator[Payload]:
        try:
            relay_answer(self._holds, answered)
        except Refused as refusal:
            yield AnswerDeclined(answered=answered, reason=str(refusal))
        yield from self._advance(answered.hold)

    def _act_on(self, finding: Finding) -> Iterator[Payload]:
        if finding.rule == Rule.SUBCHART_TOGGLED and finding.manager:
            yield from self._subcharts.ahead(finding.manager)
            return
        if finding.volume:
            if self._cluster.policy.mode == Mode.ENFORCE:
                KeptVolumes(self._cluster.kube).advance(finding.volume)
            return
        if finding.rule:
            log.info("remediate: %s: %s", finding.rule, finding.message)
        if finding.hold:
            yield from self._advance(finding.hold)
        if finding.manager:
            yield from settle_manager(self._cluster, self._holds, finding.manager)
        if finding.hold:
            return
        subjects: list[ReleaseRef | ObjectKey] = [each for each in (finding.release, finding.manager) if each]
        for hold in self._holds.about(subjects):
            named = {
                *(release.ref for release in hold.spec.releases),
                *(ref.key for ref in hold.spec.managers),
            }
            if not hold.closed and named.intersection(subjects):
                yield from self._advance(hold.id)
        yield from settle_release(self._cluster, self._holds, self._snapshotter, self._subcharts, finding)

    def _advance(self, hold_id: str) -> Iterator[HoldReport]:
        if hold := HoldLoop(self._cluster, self._holds, self._snapshotter).run(hold_id):
            yield HoldReport(hold=hold)
