"""Acts on findings. It reads the cluster again first, so duplicates, reordering and loss are harmless."""

import logging
from collections.abc import Iterator

from helmhold.adapters.holds import Holds
from helmhold.adapters.snapshots import Snapshots
from helmhold.model.case import Rule
from helmhold.model.errors import Refused
from helmhold.model.events import AnswerDeclined, Answered, Event, Finding, HoldReport, Payload
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.rules.retention import Retention
from helmhold.stages.answering import relay_answer
from helmhold.stages.remediate.hold_loop import HoldLoop
from helmhold.stages.remediate.managers import settle_manager
from helmhold.stages.remediate.releases import settle_release
from helmhold.stages.remediate.snapshotting import Snapshotter
from helmhold.stages.remediate.subcharts import SubchartWatch
from helmhold.stages.survey.releases import Site

log = logging.getLogger(__name__)


class Remediator:
    def __init__(self, site: Site, snapshots: Snapshots, retention: Retention) -> None:
        self._site = site
        self._holds = Holds(site.kube)
        self._snapshotter = Snapshotter(site, snapshots, retention)
        self._subcharts = SubchartWatch(site, self._snapshotter)

    def handle(self, event: Event) -> Iterator[Event]:
        """Yields as it goes, so that an alert does not wait for, or fail with, the work after it."""
        match event.payload:
            case Finding() as finding:
                yield from (Event(self._site.name, payload) for payload in self._act_on(finding))
            case Answered() as answered:
                yield from (Event(self._site.name, payload) for payload in self._relay(answered))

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
        if finding.rule:
            log.info("remediate: %s: %s", finding.rule, finding.message)
        if finding.hold:
            yield from self._advance(finding.hold)
        if finding.manager:
            yield from settle_manager(self._site, self._holds, finding.manager)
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
        yield from settle_release(self._site, self._holds, self._snapshotter, self._subcharts, finding)

    def _advance(self, hold_id: str) -> Iterator[HoldReport]:
        if hold := HoldLoop(self._site, self._holds, self._snapshotter).run(hold_id):
            yield HoldReport(hold=hold)
