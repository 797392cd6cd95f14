"""Takes a Hold's next step, reads the cluster again, and repeats until nothing is left to do."""

import logging
from typing import assert_never

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict, Forbidden
from helmhold.managers.base import Delete, Patch
from helmhold.model.case import ORPHANING
from helmhold.model.errors import HelmholdError
from helmhold.model.history import History
from helmhold.model.hold import Hold, Outcome, State
from helmhold.model.keys import UNGATED_KINDS, ObjectKey
from helmhold.model.names import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE
from helmhold.model.patches import merged
from helmhold.model.record import with_status
from helmhold.rules import steps
from helmhold.rules.outcomes import HoldFacts
from helmhold.stages.remediate.hold_facts import history_of, hold_facts
from helmhold.stages.remediate.snapshotting import Snapshotter
from helmhold.stages.survey.releases import Site, Survey

log = logging.getLogger(__name__)

# Far more than any pass takes. A Hold that is still moving is picked up by its next event.
_MAX_STEPS = 40


class HoldLoop:
    def __init__(self, site: Site, holds: Holds, snapshotter: Snapshotter) -> None:
        self._site = site
        self._kube = site.kube
        self._holds = holds
        self._snapshotter = snapshotter
        self._tried: set[type] = set()
        self._trouble: str | None = None

    def run(self, hold_id: str) -> Hold | None:
        """The Hold as it stands afterwards."""
        hold = None
        for _ in range(_MAX_STEPS):
            if not (hold := self._holds.get(hold_id)):
                return None
            survey = Survey(self._site)
            try:
                facts = hold_facts(survey, self._holds, hold)
                step = steps.next_step(hold, facts, survey.now, frozenset(self._tried), self._trouble)
                if step is None:
                    break
                self._attempt(step, hold, facts, survey)
            except Conflict:
                # Something changed under us, so the step may no longer be the right one.
                continue
        return hold

    def _attempt(self, step: steps.Step, hold: Hold, facts: HoldFacts, survey: Survey) -> None:
        """One failing step must not keep back the others, least of all the alert."""
        try:
            self._take(step, hold, facts, survey)
        except HelmholdError as error:
            if isinstance(error, Conflict) or isinstance(step, steps.Record):
                raise
            log.warning("Hold %s: %s", hold.id, error)
            self._tried.add(type(step))
            if not isinstance(step, steps.TakeSnapshot):
                self._trouble = hold.status.blocked or str(error)
            # Writing the text again would wake us again: a store's errors differ from try to try.
            elif not hold.status.snapshot_error:
                self._record(hold, snapshot_error=str(error))

    def _take(self, step: steps.Step, hold: Hold, facts: HoldFacts, survey: Survey) -> None:
        match step:
            case steps.Record(fields):
                self._record(hold, **fields)
            case steps.SetPause(managed):
                patch = managed.manager.pause_patch(managed.obj, hold.spec.subject, hold.spec.requester)
                self._kube.patch(managed.ref.key, patch, managed.obj["metadata"]["resourceVersion"])
                log.info("remediate: paused %s for Hold %s", managed.ref, hold.id)
            case steps.LiftPause(managed):
                patch = managed.manager.lift_patch(managed.obj)
                self._kube.patch(managed.ref.key, patch, managed.obj["metadata"]["resourceVersion"])
                log.info("remediate: lifted the pause of %s for Hold %s", managed.ref, hold.id)
            case steps.TakeSnapshot():
                self._snapshot(hold, facts, survey)
            case steps.RepairMark(history):
                self._repair_mark(hold, history)
            case steps.PutBackUngated(history):
                self._put_back_ungated(hold, history, survey)
            case steps.CarryOut():
                self._carry_out(step, hold, survey)
            case Patch(key, merge):
                self._kube.patch(key, merge)
            case Delete(key):
                self._kube.delete(key)
            case steps.EndRefusal():
                self._holds.end_refusal(hold)
            case steps.Forget():
                self._holds.delete(hold)
            case _:
                assert_never(step)

    def _record(self, hold: Hold, **fields: object) -> None:
        self._holds.set_status(hold, hold.status.model_copy(update=fields))

    def _snapshot(self, hold: Hold, facts: HoldFacts, survey: Survey) -> None:
        ids = [
            self._snapshotter.take(history, [m for m in facts.managers if m.ref == release.manager]).id
            for release in hold.spec.local_releases
            if (history := history_of(survey, release))
        ]
        if not ids:
            raise Conflict(409, "the records went while they were being read")
        log.info("remediate: snapshot %s of %s is verified", ids[0], hold.spec.subject)
        fields = {"snapshot": ids[0], "other_snapshots": tuple(ids[1:]), "snapshot_of": facts.records_state}
        self._record(hold, snapshot_error=None, **fields)

    def _repair_mark(self, hold: Hold, history: History) -> None:
        record = self._kube.get(history.newest.key)
        if not record or record["metadata"]["resourceVersion"] != history.newest.resource_version:
            raise Conflict(409, "the record changed")
        status = history.status_before_mark
        self._kube.replace(with_status(record, status, f"Uninstall held by helmhold in Hold {hold.id}"))
        if history.being_removed:
            self._record(hold, repairs=(*hold.status.repairs, "stopped an uninstall that had begun"), had_begun=True)
        log.info("remediate: set %s back to %s for Hold %s", history.newest.key, status, hold.id)

    def _put_back_ungated(self, hold: Hold, history: History, survey: Survey) -> None:
        self._tried.add(steps.PutBackUngated)
        record = self._site.records.read(history.newest)
        ownership = {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {HELM_RELEASE_NAME: history.ref.name, HELM_RELEASE_NAMESPACE: record.namespace},
        }
        repairs = []
        for body in record.manifest.bodies(UNGATED_KINDS):
            if not self._kube.get(ObjectKey.of(body)):
                # Under any other field manager, Helm 4's next server-side apply would conflict with us.
                self._kube.apply(merged(body, {"metadata": ownership}), field_manager="helm")
                repairs.append(f"recreated {ObjectKey.of(body)} from the record")
        refusal = hold.spec.last_refusal
        if repairs or (refusal and survey.now >= refusal.at + steps.INSPECT_FOR):
            every = tuple(dict.fromkeys((*hold.status.repairs, *repairs)))
            self._record(hold, repairs=every, inspected_at=survey.now)

    def _carry_out(self, step: steps.CarryOut, hold: Hold, survey: Survey) -> None:
        self._tried.add(steps.CarryOut)
        try:
            self._kube.delete(step.target.key, step.target.uid, orphan=hold.spec.target == ORPHANING)
        except Forbidden as error:
            if "helmhold: held in Hold" not in str(error) or hold.id in str(error):
                raise
            reason = "more is at stake now than was approved, so it is held again under another name"
            self._record(hold, outcome=Outcome(state=State.WITHDRAWN, at=survey.now, reason=reason))
        else:
            log.info("remediate: deleted %s, as approved in Hold %s", step.target, hold.id)
