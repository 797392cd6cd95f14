"""One admission request on its way through the gate."""

import logging

import jsonpatch

from helmhold.adapters.bus import Publish
from helmhold.adapters.holds import Holds
from helmhold.model.admission import ADMIT, AdmissionRequest, Reply
from helmhold.model.base import Json
from helmhold.model.case import Case
from helmhold.model.events import Event, Passed
from helmhold.model.hold import Answer, Hold, Refusal
from helmhold.model.patches import apply_merge_patch
from helmhold.model.record import RecordHead
from helmhold.rules.verdict import Action, Attempt, Verdict, harmless, verdict
from helmhold.stages.survey.releases import Site, Survey

log = logging.getLogger(__name__)


class Review:
    def __init__(self, site: Site, request: AdmissionRequest, publish: Publish) -> None:
        self.request = request
        self.survey = Survey(site)
        self.holds = Holds(site.kube)
        self._publish = publish

    def judge(self, attempt: Attempt) -> Verdict:
        holds = [] if harmless(attempt) else self.holds.related_to(attempt.case)
        return verdict(attempt, holds, self.survey.now)

    def decide(self, attempt: Attempt) -> Reply:
        found = self.judge(attempt)
        return self.hold(attempt.case) if found.action == Action.HOLD else self.let_pass(attempt, found)

    def hold(self, case: Case, mark: RecordHead | None = None) -> Reply:
        if self.request.dry_run:
            return refusal(case, self.holds.get(case.hold_id))
        attempt = Refusal(
            at=self.survey.now,
            by=case.requester,
            record=mark.uid if mark else None,
            writer=mark.writer if mark else None,
        )
        hold = self.holds.open(case, attempt, self.survey.policy.approval_lasts)
        log.info("gate: held %s of %s by %s in Hold %s", case.rule, case.subject, case.requester, hold.id)
        return refusal(case, hold)

    def let_pass(self, attempt: Attempt, found: Verdict) -> Reply:
        case, would_hold = attempt.case, found.action == Action.REPORT
        if not self.request.dry_run:
            self._publish(Event(case.cluster, Passed(case=case, reason=found.reason, would_hold=would_hold)))
        return Reply(warnings=(f"helmhold (observe mode) would hold this. {case.message}",)) if would_hold else ADMIT

    def patched(self, merge: Json, *warnings: str) -> Reply:
        obj = self.request.obj
        operations = jsonpatch.make_patch(obj, apply_merge_patch(obj, merge))
        return Reply(warnings=warnings, json_patch=tuple(operations))


def refusal(case: Case, hold: Hold | None) -> Reply:
    rejected = f" {hold.decision.by} rejected it." if hold and hold.decision and hold.answer == Answer.REJECT else ""
    text = (
        f"helmhold: held in Hold {case.hold_id}. {case.message}{rejected} "
        f"Next: helmhold show {case.hold_id}, or to go ahead: helmhold approve {case.hold_id}"
    )
    # Helm's uninstall hides the API server's reasons, but it prints warnings.
    return Reply(refusal=text, warnings=(text,))
