"""Takes the steps that `next_step` chooses for a Hold."""

import logging
from typing import assert_never

from helmhold.adapters.delete_blocks import change_block
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict
from helmhold.adapters.kubernetes.errors import Held
from helmhold.holds.conditions import trouble_to_report
from helmhold.managers.hand_over import Delete, Patch
from helmhold.model.case import ORPHANING
from helmhold.model.errors import HelmholdError, Refused
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.hold_status import Outcome, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import UNGATED_KINDS, ObjectKey
from helmhold.model.manifest import BrokenManifest
from helmhold.model.patches import merged
from helmhold.model.record import decode_record, record_body, with_body, with_status
from helmhold.model.stakes import EVERY
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.releases.state import deployer_of
from helmhold.remediate import steps
from helmhold.remediate.hold_snapshots import HoldSnapshots
from helmhold.remediate.inspection import look_for_missing
from helmhold.remediate.next_step import INSPECT_FOR
from helmhold.remediate.outcomes import HoldFacts
from helmhold.remediate.referrals import refer
from helmhold.snapshots.namespaces import namespaces_with_no_release
from helmhold.snapshots.snapshotter import Snapshotter
from helmhold.volumes.kept import KeptVolumes
from helmhold.writing.bodies import helm_ownership

log = logging.getLogger(__name__)


class HoldEffects:
    """It lasts for one pass over one Hold."""

    def __init__(self, cluster: GuardedCluster, holds: Holds, snapshotter: Snapshotter) -> None:
        self._kube = cluster.kube
        self._holds = holds
        self._snapshots = HoldSnapshots(cluster, snapshotter, self._record)
        # The kinds of step not to repeat in this pass, and why one of them failed.
        self.tried: set[type] = set()
        self.trouble: str | None = None
        self.has_failed = False
        # Whether the last step wrote the Hold's status.
        self.has_recorded = False

    def attempt(self, step: steps.Step, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> None:
        """One failing step must not keep back the others, least of all the alert."""
        self.has_recorded = False
        try:
            self._take(step, hold, facts, reader)
        except HelmholdError as error:
            if isinstance(error, Conflict | BrokenManifest) or isinstance(step, steps.SetStatus):
                raise
            log.warning("Hold %s: %s", hold.id, error)
            self.tried.add(type(step))
            self.has_failed = True
            if isinstance(step, steps.Inspect):
                self._record(hold, unchecked=(EVERY,))
            elif not isinstance(step, steps.TakeSnapshot):
                self.trouble = trouble_to_report(hold.status.blocked, str(error))
            # Writing the text again would wake us again: a store's errors differ from try to try.
            elif not hold.status.snapshot_error:
                self._record(hold, snapshot_error=str(error))

    def _take(self, step: steps.Step, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> None:
        match step:
            case steps.SetStatus(fields):
                self._record(hold, **fields)
            case steps.SetPause(managed):
                patch = managed.manager.pause.patch(managed.obj, hold.spec.subject_of(managed.ref), hold.spec.requester)
                self._kube.patch(managed.ref.key, patch, managed.obj["metadata"]["resourceVersion"])
                log.info("remediate: paused %s for Hold %s", managed.ref, hold.id)
            case steps.LiftPause(managed):
                patch = managed.manager.pause.lift_patch(managed.obj)
                self._kube.patch(managed.ref.key, patch, managed.obj["metadata"]["resourceVersion"])
                log.info("remediate: lifted the pause of %s for Hold %s", managed.ref, hold.id)
            case steps.TakeSnapshot():
                self._snapshots.take(hold, facts, reader)
            case steps.RefreshSnapshot(take_again):
                self._snapshots.refresh(take_again, hold, facts, reader)
            case steps.ApproveByPolicy():
                self._snapshots.approve_by_policy(hold, reader)
            case steps.AnswerByIntent(consent):
                assert consent.tally
                self._holds.decide(hold, consent.tally.decision, consent.tally.agreements, consent.uses)
                log.info("remediate: an Intent says %s to Hold %s", consent.answer, hold.id)
            case steps.RepairMark(history):
                self._repair_mark(hold, history)
            case steps.PutBackUngated(history):
                self._put_back_ungated(hold, history, reader)
            case steps.Inspect():
                self._inspect(hold, reader)
            case steps.CarryOut():
                self._snapshots.save_namespaces(namespaces_with_no_release(hold))
                self._carry_out(step, hold, reader)
            case steps.Refer():
                refer(self._kube, hold, facts.managers)
                self.tried.add(steps.Refer)
            case steps.Purge(volumes):
                self._purge(volumes, hold)
            case Patch(key, merge):
                self._kube.patch(key, merge)
            case Delete(key, if_version):
                self._kube.delete(key, if_version=if_version)
            case steps.Disown(history):
                self._disown(history)
            case steps.SetBlock(wanted):
                change_block(self._kube, hold, facts.stored_block, wanted)
            case steps.EndRefusal():
                self._holds.end_refusal(hold)
            case steps.Forget():
                self._holds.delete(hold)
            case _:
                assert_never(step)

    def _record(self, hold: Hold, **fields: object) -> None:
        self.has_recorded = True
        self._holds.set_status(hold, hold.status.model_copy(update=fields))

    def _repair_mark(self, hold: Hold, history: History) -> None:
        record = self._kube.get(history.newest.key)
        if not record or record["metadata"]["resourceVersion"] != history.newest.resource_version:
            raise Conflict(409, "the record changed")
        status = history.status_before_mark
        # Without the mark only the Hold shows the uninstall, and whoever opened it may have been killed just then.
        self._holds.announce(hold)
        self._kube.replace(with_status(record, status, f"Uninstall held by helmhold in Hold {hold.id}"))
        if history.being_removed:
            self._record(hold, repairs=(*hold.status.repairs, "stopped an uninstall that had begun"), had_begun=True)
        log.info("remediate: set %s back to %s for Hold %s", history.newest.key, status, hold.id)

    def _disown(self, history: History) -> None:
        """The newest record comes last, because it is the one that says when the hand-over is complete."""
        for record in filter(None, (self._kube.get(head.key) for head in history.heads)):
            if deployer := deployer_of(decode_record(record)):
                body = record_body(record)
                chart = body["chart"]["metadata"]
                chart["annotations"] = deployer.disowned(chart["annotations"])
                self._kube.replace(with_body(record, body))

    def _put_back_ungated(self, hold: Hold, history: History, reader: ClusterReader) -> None:
        self.tried.add(steps.PutBackUngated)
        record = reader.record(history.newest)
        ownership = helm_ownership(history.ref.name, record.namespace)
        repairs = []
        for body in record.manifest.bodies(UNGATED_KINDS):
            if not self._kube.get(ObjectKey.of(body)):
                # Under any other field manager, Helm 4's next server-side apply would conflict with us.
                self._kube.apply(merged(body, {"metadata": ownership}), field_manager="helm")
                repairs.append(f"recreated {ObjectKey.of(body)} from the record")
        refusal = hold.spec.last_refusal
        if repairs or (refusal and reader.now >= refusal.at + INSPECT_FOR):
            every = tuple(dict.fromkeys((*hold.status.repairs, *repairs)))
            self._record(hold, repairs=every, inspected_at=reader.now)

    def _inspect(self, hold: Hold, reader: ClusterReader) -> None:
        gone, unchecked = look_for_missing(reader, hold)
        if (gone, unchecked) != (hold.status.gone, hold.status.unchecked):
            self._record(hold, gone=gone, unchecked=unchecked)
        self.tried.add(steps.Inspect)

    def _purge(self, volumes: tuple[KeptVolume, ...], hold: Hold) -> None:
        self.tried.add(steps.Purge)
        by = " and ".join(yes.by for yes in hold.yeses)
        if spared := [kept.volume for kept in volumes if not KeptVolumes(self._kube).purge(kept, by, volumes)]:
            raise Refused(f"volume {spared[0]} cannot be freed now, because it or its disk is in use")

    def _carry_out(self, step: steps.CarryOut, hold: Hold, reader: ClusterReader) -> None:
        self.tried.add(steps.CarryOut)
        orphaning = {case.deleted for case in hold.spec.cases if case.target == ORPHANING}
        for target in (step.target, *step.others):
            try:
                self._kube.delete(target.key, target.uid, orphan=target in orphaning)
            except Held as error:
                if error.hold == hold.id:
                    raise
                reason = "more is at stake now than was approved, so it is held again under another name"
                self._record(hold, outcome=Outcome(state=State.WITHDRAWN, at=reader.now, reason=reason))
                return
            log.info("remediate: deleted %s, as approved in Hold %s", target, hold.id)
