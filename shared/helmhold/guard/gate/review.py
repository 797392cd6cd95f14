"""One admission request on its way through the gate: gather the facts, decide, and reply."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import jsonpatch

from helmhold.adapters.deadlines import seconds_left
from helmhold.adapters.holds import Holds
from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS
from helmhold.adapters.queues import Publish
from helmhold.guard.gate.gather import LiveFacts
from helmhold.guard.gate.keeping import keeper_of
from helmhold.guard.pure import rules
from helmhold.guard.pure.attempt import Action, Attempt, Verdict
from helmhold.guard.pure.facts import RequestType
from helmhold.guard.pure.migrating.outline import outline_of
from helmhold.guard.pure.refusals import later_refusal, refusal
from helmhold.guard.pure.rulings import Admit, AnswerProbe, NoteOutline, OpenHold, Refuse, Ruling
from helmhold.model.admission import ADMIT, AdmissionRequest, Reply
from helmhold.model.base import Json, utc_now
from helmhold.model.case import Case
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Event, Passed
from helmhold.model.hold import Hold, Refusal
from helmhold.model.keys import CLAIM, Kind
from helmhold.model.migration import Phase
from helmhold.model.patches import apply_merge_patch
from helmhold.model.policy import Mode
from helmhold.model.record import RecordHead, decode_record
from helmhold.recovery.volumes import KeptVolumes
from helmhold.releases.reader import ClusterReader, GuardedCluster

log = logging.getLogger(__name__)

# The rest of the time is for deciding again.
_SHARE_FOR_SNAPSHOT = 2 / 3
PROBE_ANSWER = "helmhold: the probe reached the gate; mode="


class Review:
    def __init__(self, cluster: GuardedCluster, request: AdmissionRequest, publish: Publish) -> None:
        self.request = request
        self.reader = ClusterReader(cluster)
        self.holds = Holds(cluster.kube)
        self._publish = publish

    def answer(self, after_refusal: bool = False) -> Reply:
        facts = LiveFacts(self.reader, self.request, after_refusal)
        ruling = rules.decide(facts)
        reply = self._reply(ruling, facts)
        if isinstance(ruling, OpenHold) and ruling.case.automatic:
            reply = self._once_approved(reply)
        return replace(reply, rule=ruling.rule)

    def _once_approved(self, refused: Reply) -> Reply:
        """Remediate takes the snapshot and approves. If it cannot do so in time, the refusal stands."""
        if self.request.dry_run:
            return ADMIT
        deadline = time.monotonic() + (seconds_left() or GATE_TIMEOUT_SECONDS) * _SHARE_FOR_SNAPSHOT
        while (hold := self.holds.get(refused.hold or "")) and hold.asks_nobody and time.monotonic() < deadline:
            if hold.approves(utc_now()):
                self.reader = ClusterReader(self.reader.cluster)
                facts = LiveFacts(self.reader, self.request)
                return self._reply(rules.decide(facts), facts)
            time.sleep(0.05)
        return refused

    def _reply(self, ruling: Ruling, facts: LiveFacts) -> Reply:
        match ruling:
            case Admit():
                return self._admit(ruling, facts)
            case Refuse(hold):
                return later_refusal(hold)
            case OpenHold(case, mark, refuse_if_unwritable):
                try:
                    return self.hold(case, mark)
                except HelmholdError as error:
                    if not refuse_if_unwritable:
                        raise
                    log.warning("gate: refusing without a Hold: %s", error)
                    return Reply(refusal=f"helmhold: {case.message} It is held, but no Hold could be written: {error}")
            case NoteOutline(hold):
                self._note_outline(hold)
                return Reply(refusal=f"helmhold: this waits while Hold {hold.id} plans the migration of its release")
            case AnswerProbe():
                # These are the reads that every refusal depends on.
                self.holds.all()
                self.reader.records.marked()
                return Reply(refusal=PROBE_ANSWER + self.reader.policy.mode)

    def _admit(self, ruling: Admit, facts: LiveFacts) -> Reply:
        if ruling.overtakes_refusals and not self.request.dry_run:
            # The admission policy cannot see that a refusal is overtaken, and Helm will not wait for remediate.
            for hold in facts.refusing_holds:
                if hold.spec.stakes.ungated and not hold.approves(facts.now):
                    self.holds.end_refusal(hold, if_unchanged=False)
        if facts.type == RequestType.OBJECT_DELETE and Kind.of(self.request.obj) == CLAIM and not self.request.dry_run:
            self._keep_volume([each for _, found in ruling.passed for each in found.approvals])
        warnings = list(ruling.warnings)
        for attempt, found in ruling.passed:
            warnings += self.let_pass(attempt, found).warnings
        return self.patched(ruling.patch, *warnings) if ruling.patch else Reply(warnings=tuple(warnings))

    def _note_outline(self, hold: Hold) -> None:
        migration = hold.status.migration
        if migration and migration.to and migration.phase == Phase.LEARNING and not self.request.dry_run:
            outline = outline_of(
                decode_record(self.request.obj), self.reader.kube.is_namespaced, migration.to.namespace
            )
            self.holds.note_outline(hold, outline.model_copy(update={"request": migration.request}))

    def _keep_volume(self, approvals: Sequence[str]) -> None:
        """If this fails, so does the delete, because the object webhook fails closed."""
        claim = self.request.obj
        if self.reader.policy.mode == Mode.ENFORCE and (
            keeper := keeper_of(self.reader, claim, self.request.user, approvals)
        ):
            KeptVolumes(self.reader.kube).keep(claim, keeper)

    def hold(self, case: Case, mark: RecordHead | None = None) -> Reply:
        if self.request.dry_run:
            return refusal(case, self.holds.get(case.hold_id), is_mark=mark is not None)
        attempt = Refusal(
            at=self.reader.now,
            by=case.requester,
            record=mark.uid if mark else None,
            writer=mark.writer if mark else None,
        )
        hold = self.holds.open(case, attempt, self.reader.policy.approval_lasts)
        log.info("gate: held %s of %s by %s in Hold %s", case.rule, case.subject, case.requester, hold.id)
        return refusal(case, hold, is_mark=mark is not None)

    def let_pass(self, attempt: Attempt, found: Verdict) -> Reply:
        case, would_hold = attempt.case, found.action == Action.REPORT
        if not self.request.dry_run:
            self._publish(Event(case.cluster, Passed(case=case, reason=found.reason, would_hold=would_hold)))
        return Reply(warnings=(f"helmhold (observe mode) would hold this. {case.message}",)) if would_hold else ADMIT

    def patched(self, merge: Json, *warnings: str) -> Reply:
        obj = self.request.obj
        operations = jsonpatch.make_patch(obj, apply_merge_patch(obj, merge))
        return Reply(warnings=warnings, json_patch=tuple(operations))
