"""Takes a Hold's next step, reads the cluster again, and repeats until nothing is left to do."""

import logging
from typing import assert_never

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict
from helmhold.adapters.kubernetes.errors import Held
from helmhold.adapters.store import StoreError
from helmhold.guard.migrate import Migrator
from helmhold.guard.pure import steps
from helmhold.guard.pure.migrating.steps import has_migration_work
from helmhold.guard.pure.outcomes import HoldFacts
from helmhold.guard.remediate.hold_facts import history_of, hold_facts, managers_of
from helmhold.guard.remediate.inspection import look_for_missing
from helmhold.guard.remediate.managers import open_holds_for_risks
from helmhold.guard.remediate.quorums import with_current_quorums
from helmhold.guard.remediate.referrals import refer
from helmhold.managers.base import Delete, Patch
from helmhold.model.bursts import is_still_growing
from helmhold.model.case import ORPHANING
from helmhold.model.decision import BY_POLICY
from helmhold.model.errors import HelmholdError, Refused
from helmhold.model.history import History
from helmhold.model.hold import Answer, Decision, Hold, Outcome, State
from helmhold.model.keys import NAMESPACE, UNGATED_KINDS, ObjectKey
from helmhold.model.manifest import BrokenManifest
from helmhold.model.names import PROTECT
from helmhold.model.patches import merged
from helmhold.model.policy import Protect
from helmhold.model.record import decode_record, record_body, with_body, with_status
from helmhold.model.stakes import EVERY
from helmhold.recovery.pure.undo_objects import helm_ownership
from helmhold.recovery.snapshotting import Snapshotter
from helmhold.recovery.volumes import KeptVolumes
from helmhold.releases.pure.state import deployer_of
from helmhold.releases.reader import ClusterReader, GuardedCluster

log = logging.getLogger(__name__)

# Far more than any pass takes. A Hold that is still moving is picked up by its next event.
_MAX_STEPS = 40


class HoldLoop:
    def __init__(self, cluster: GuardedCluster, holds: Holds, snapshotter: Snapshotter) -> None:
        self._cluster = cluster
        self._kube = cluster.kube
        self._holds = holds
        self._snapshotter = snapshotter
        self._tried: set[type] = set()
        self._trouble: str | None = None
        self._has_recorded = False

    def run(self, hold_id: str) -> Hold | None:
        """The Hold as it stands afterwards."""
        hold = checked = None
        for _ in range(_MAX_STEPS):
            if not (hold := self._holds.get(hold_id)):
                return None
            if checked != (hold.uid, hold.spec.round):
                try:
                    hold = with_current_quorums(ClusterReader(self._cluster), self._holds, hold)
                except (Conflict, BrokenManifest):
                    continue
                checked = hold.uid, hold.spec.round
            if has_migration_work(hold):
                hold = Migrator(self._cluster, self._holds, self._snapshotter).run(hold)
                if not hold or has_migration_work(hold):
                    break
            reader = ClusterReader(self._cluster)
            # Each delete of a burst is refused, so nothing is lost while the work waits for the tick after the last.
            if hold.status.pause and is_still_growing(hold, reader.now):
                break
            try:
                for managed in managers_of(reader, hold):
                    # A second risky change must have its own Hold before this one's end lifts the pause.
                    open_holds_for_risks(reader, self._holds, managed)
                if not self._change_something(hold, hold_facts(reader, self._holds, hold), reader):
                    break
            except (Conflict, BrokenManifest):
                # Something changed under us, so the step may no longer be the right one.
                continue
        return hold

    def _change_something(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> bool:
        """Takes steps until one may have outdated the facts. Every waiting Hold takes its looks at every tick."""
        self._has_recorded = False
        while step := steps.next_step(hold, facts, reader.now, frozenset(self._tried), self._trouble):
            self._attempt(step, hold, facts, reader)
            if self._has_recorded or not isinstance(step, steps.Look):
                return True
        return False

    def _attempt(self, step: steps.Step, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> None:
        """One failing step must not keep back the others, least of all the alert."""
        try:
            self._take(step, hold, facts, reader)
        except HelmholdError as error:
            if isinstance(error, Conflict | BrokenManifest) or isinstance(step, steps.Record):
                raise
            log.warning("Hold %s: %s", hold.id, error)
            self._tried.add(type(step))
            if isinstance(step, steps.Inspect):
                self._record(hold, unchecked=(EVERY,))
            elif not isinstance(step, steps.TakeSnapshot):
                self._trouble = steps.trouble_to_report(hold.status.blocked, str(error))
            # Writing the text again would wake us again: a store's errors differ from try to try.
            elif not hold.status.snapshot_error:
                self._record(hold, snapshot_error=str(error))

    def _take(self, step: steps.Step, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> None:
        match step:
            case steps.Record(fields):
                self._record(hold, **fields)
            case steps.SetPause(managed):
                patch = managed.manager.pause_patch(managed.obj, hold.spec.subject_of(managed.ref), hold.spec.requester)
                self._kube.patch(managed.ref.key, patch, managed.obj["metadata"]["resourceVersion"])
                log.info("remediate: paused %s for Hold %s", managed.ref, hold.id)
            case steps.LiftPause(managed):
                patch = managed.manager.lift_patch(managed.obj)
                self._kube.patch(managed.ref.key, patch, managed.obj["metadata"]["resourceVersion"])
                log.info("remediate: lifted the pause of %s for Hold %s", managed.ref, hold.id)
            case steps.TakeSnapshot():
                self._record(hold, **self._snapshot(hold, facts, reader))
            case steps.RefreshSnapshot():
                self._refresh_snapshot(hold, facts, reader)
            case steps.ApproveByPolicy():
                approval = {"answer": Answer.APPROVE, "by": f"{PROTECT}={Protect.UNDO}", "via": BY_POLICY}
                self._holds.decide(
                    hold, Decision.model_validate(approval | {"at": reader.now, "round": hold.spec.round})
                )
            case steps.RepairMark(history):
                self._repair_mark(hold, history)
            case steps.PutBackUngated(history):
                self._put_back_ungated(hold, history, reader)
            case steps.Inspect():
                self._inspect(hold, reader)
            case steps.CarryOut():
                self._carry_out(step, hold, reader)
            case steps.Refer():
                refer(self._kube, hold, facts.managers)
                self._tried.add(steps.Refer)
            case steps.Purge(volumes):
                self._purge(volumes, hold)
            case Patch(key, merge):
                self._kube.patch(key, merge)
            case Delete(key, if_version):
                self._kube.delete(key, if_version=if_version)
            case steps.Disown(history):
                self._disown(history)
            case steps.EndRefusal():
                self._holds.end_refusal(hold)
            case steps.Forget():
                self._holds.delete(hold)
            case _:
                assert_never(step)

    def _record(self, hold: Hold, **fields: object) -> None:
        self._has_recorded = True
        self._holds.set_status(hold, hold.status.model_copy(update=fields))

    def _snapshot(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> dict[str, object]:
        """The fields of the status that name the new snapshots."""
        spec = hold.spec
        namespaces = [ref.name for ref in spec.deletions if ref.group_kind == NAMESPACE]
        taken = [
            self._snapshotter.take_noting_gaps(
                history, [m for m in facts.managers if m.ref == release.manager], spec.all_stakes.data, namespaces
            )
            for release in spec.local_releases
            if (history := history_of(reader, release))
        ]
        if not taken:
            raise Conflict(409, "the records went while they were being read")
        first, *others = (name.id for name, _ in taken)
        log.info("remediate: snapshot %s of %s is verified", first, spec.subject)
        return {
            "snapshot": first,
            "other_snapshots": tuple(others),
            "snapshot_of": facts.records_state,
            "snapshot_error": None,
            "unsaved": tuple(sorted({kind for _, kinds in taken for kind in kinds})),
        }

    def _refresh_snapshot(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> None:
        try:
            fields = self._snapshot(hold, facts, reader)
        except StoreError as error:
            log.warning("Hold %s keeps its earlier snapshot: %s", hold.id, error)
            fields = {}
        # The operation is approved, so it may have begun meanwhile. The earlier snapshot is then the whole one.
        after = hold_facts(ClusterReader(self._cluster), self._holds, hold)
        is_whole = after.records_state == facts.records_state and len(after.undeleted) == len(facts.undeleted)
        self._record(hold, refreshed=True, **(fields if is_whole else {}))

    def _repair_mark(self, hold: Hold, history: History) -> None:
        record = self._kube.get(history.newest.key)
        if not record or record["metadata"]["resourceVersion"] != history.newest.resource_version:
            raise Conflict(409, "the record changed")
        status = history.status_before_mark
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
        self._tried.add(steps.PutBackUngated)
        record = reader.record(history.newest)
        ownership = helm_ownership(history.ref.name, record.namespace)
        repairs = []
        for body in record.manifest.bodies(UNGATED_KINDS):
            if not self._kube.get(ObjectKey.of(body)):
                # Under any other field manager, Helm 4's next server-side apply would conflict with us.
                self._kube.apply(merged(body, {"metadata": ownership}), field_manager="helm")
                repairs.append(f"recreated {ObjectKey.of(body)} from the record")
        refusal = hold.spec.last_refusal
        if repairs or (refusal and reader.now >= refusal.at + steps.INSPECT_FOR):
            every = tuple(dict.fromkeys((*hold.status.repairs, *repairs)))
            self._record(hold, repairs=every, inspected_at=reader.now)

    def _inspect(self, hold: Hold, reader: ClusterReader) -> None:
        gone, unchecked = look_for_missing(reader, hold)
        if (gone, unchecked) != (hold.status.gone, hold.status.unchecked):
            self._record(hold, gone=gone, unchecked=unchecked)
        self._tried.add(steps.Inspect)

    def _purge(self, volumes: tuple[str, ...], hold: Hold) -> None:
        self._tried.add(steps.Purge)
        by = " and ".join(yes.by for yes in hold.yeses)
        if spared := [name for name in volumes if not KeptVolumes(self._kube).purge(name, by)]:
            raise Refused(f"volume {spared[0]} cannot be freed now, because it or its disk is in use")

    def _carry_out(self, step: steps.CarryOut, hold: Hold, reader: ClusterReader) -> None:
        self._tried.add(steps.CarryOut)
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
