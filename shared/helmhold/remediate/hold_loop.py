"""Takes a Hold's next step, reads the cluster again, and repeats until nothing is left to do."""

import logging
from collections.abc import Iterable
from typing import assert_never

from helmhold.adapters.delete_blocks import change_block
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict
from helmhold.adapters.kubernetes.errors import Held
from helmhold.adapters.store import StoreError
from helmhold.holds.conditions import trouble_to_report
from helmhold.holds.subjects import history_of, is_worth_saving, manager_of, managers_of
from helmhold.managers.hand_over import Delete, Patch
from helmhold.migrate.migrator import Migrator
from helmhold.migrate.phases import has_migration_work
from helmhold.model.bursts import is_still_growing
from helmhold.model.case import ASKED_FOR, ORPHANING
from helmhold.model.decision import BY_POLICY, Answer, Decision
from helmhold.model.errors import HelmholdError, Refused
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.hold_status import NO_ANSWER, Outcome, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import NAMESPACE, UNGATED_KINDS, ObjectKey
from helmhold.model.manifest import BrokenManifest
from helmhold.model.names import PROTECT
from helmhold.model.patches import merged
from helmhold.model.policy import Protect
from helmhold.model.record import decode_record, record_body, with_body, with_status
from helmhold.model.stakes import EVERY
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.releases.state import deployer_of
from helmhold.remediate import steps
from helmhold.remediate.hold_facts import hold_facts
from helmhold.remediate.inspection import look_for_missing
from helmhold.remediate.managers import open_holds_for_risks
from helmhold.remediate.outcomes import HoldFacts
from helmhold.remediate.quorums import with_current_quorums
from helmhold.remediate.referrals import refer
from helmhold.remediate.renames import part_renames
from helmhold.snapshots.namespaces import namespaces_left_behind, namespaces_with_no_release
from helmhold.snapshots.snapshotter import Snapshotter
from helmhold.volumes.kept import KeptVolumes
from helmhold.writing.bodies import helm_ownership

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

    def run(self, hold_id: str, is_own_event: bool) -> Hold | None:
        """The Hold as it stands afterwards. Only its own event may linger, because others queue behind each event."""
        hold = checked = None
        for _ in range(_MAX_STEPS):
            if not (hold := self._holds.get(hold_id)):
                return None
            if hold.awaits_undoer:
                break
            if checked != (hold.uid, hold.spec.round):
                try:
                    hold = with_current_quorums(ClusterReader(self._cluster), self._holds, hold)
                except (Conflict, BrokenManifest):
                    continue
                checked = hold.uid, hold.spec.round
                self._announce_if_opened_elsewhere(hold)
            if has_migration_work(hold):
                hold = Migrator(self._cluster, self._holds, self._snapshotter).run(hold, may_poll=is_own_event)
                if not hold or has_migration_work(hold):
                    break
            reader = ClusterReader(self._cluster)
            # Each delete of a burst is refused, so nothing is lost while the work waits for the tick after the last.
            if hold.status.pause and is_still_growing(hold, reader.now):
                break
            try:
                if part_renames(reader, self._holds, hold):
                    continue
                for managed in managers_of(reader, hold):
                    # A second risky change must have its own Hold before this one's end lifts the pause.
                    open_holds_for_risks(reader, self._holds, managed)
                if not self._change_something(hold, hold_facts(reader, self._holds, hold), reader):
                    break
            except (Conflict, BrokenManifest):
                # Something changed under us, so the step may no longer be the right one.
                continue
        return hold

    def _announce_if_opened_elsewhere(self, hold: Hold) -> None:
        """A command or another cluster may not write the Lease. A gate that missed their yes would ask again."""
        if (hold.spec.operation in ASKED_FOR or hold.spec.referred_by) and not hold.status.opened_at:
            try:
                self._holds.announce(hold)
            except HelmholdError as error:
                log.warning("Hold %s was not announced: %s", hold.id, error)

    def _change_something(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> bool:
        """Takes steps until one may have outdated the facts. A waiting Hold takes its looks again and again."""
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
            if isinstance(error, Conflict | BrokenManifest) or isinstance(step, steps.SetStatus):
                raise
            log.warning("Hold %s: %s", hold.id, error)
            self._tried.add(type(step))
            if isinstance(step, steps.Inspect):
                self._record(hold, unchecked=(EVERY,))
            elif not isinstance(step, steps.TakeSnapshot):
                self._trouble = trouble_to_report(hold.status.blocked, str(error))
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
                self._take_snapshot(hold, facts, reader)
            case steps.RefreshSnapshot(take_again):
                self._refresh_snapshot(take_again, hold, facts, reader)
                self._save_namespaces(namespaces_left_behind(hold) if take_again else ())
            case steps.ApproveByPolicy():
                if self._saved_namespaces_whole(hold):
                    self._approve_by_policy(hold, reader)
                    self._save_namespaces(namespaces_left_behind(hold))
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
                self._save_namespaces(namespaces_with_no_release(hold))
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
            case steps.SetBlock(wanted):
                change_block(self._kube, hold, facts.stored_block, wanted)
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
                history,
                [reader.managed(obj) for obj in [manager_of(reader, release)] if obj],
                spec.all_stakes.data,
                namespaces,
            )
            for release in spec.local_releases
            if (history := history_of(reader, release)) and is_worth_saving(hold, history)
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
            "verified_for": _verified_for(hold),
            "unsaved": tuple(sorted({kind for _, kinds in taken for kind in kinds})),
        }

    def _save_namespaces(self, names: Iterable[str]) -> None:
        """No answer waits for these, so a failure only leaves `undo` to say that the rest of a namespace is lost."""
        for name in names:
            try:
                self._snapshotter.take_of_namespace(name)
            except HelmholdError as error:
                log.warning("no snapshot of namespace %s: %s", name, error)

    def _saved_namespaces_whole(self, hold: Hold) -> bool:
        """The policy says yes only to what can be undone. Either kind of gap makes the Hold ask a person."""
        try:
            gaps = [self._snapshotter.take_of_namespace(name) for name in namespaces_with_no_release(hold)]
        except Conflict:
            raise
        except HelmholdError as error:
            self._record(hold, snapshot_error=str(error))
            return False
        if unsaved := {kind for kinds in gaps for kind in kinds}:
            self._record(hold, unsaved=tuple(sorted(unsaved)))
        return not unsaved

    def _take_snapshot(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> None:
        try:
            fields = self._snapshot(hold, facts, reader)
        except HelmholdError:
            # A release that is uninstalled meanwhile is no failure of the store, and must page nobody.
            if hold_facts(ClusterReader(self._cluster), self._holds, hold).records_state != facts.records_state:
                raise Conflict(409, "the records changed while they were being read") from None
            raise
        self._record(hold, **fields)

    def _refresh_snapshot(self, take_again: bool, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> None:
        if fields := self._fresh_snapshot(hold, facts, reader) if take_again else None:
            self._record(hold, refreshed=True, **fields)
        elif self._is_in_store(hold, has_not_begun=take_again):
            self._record(hold, refreshed=True, verified_for=_verified_for(hold), snapshot_error=None)

    def _fresh_snapshot(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> dict[str, object] | None:
        """Secrets can change while a Hold waits. None if the earlier snapshot has to do."""
        try:
            fields = self._snapshot(hold, facts, reader)
        except (Conflict, BrokenManifest):
            raise
        except HelmholdError as error:
            log.warning("Hold %s: no new snapshot: %s", hold.id, error)
            return None
        # A yes that waits for no snapshot can have let the operation begin meanwhile.
        after = hold_facts(ClusterReader(self._cluster), self._holds, hold)
        is_whole = after.records_state == facts.records_state and len(after.undeleted) == len(facts.undeleted)
        return fields if is_whole else None

    def _is_in_store(self, hold: Hold, has_not_begun: bool = True) -> bool:
        """If not, the Hold goes back to having no snapshot, which says why it waits and makes each tick try again."""
        try:
            self._snapshotter.verify([release.ref for release in hold.spec.local_releases], hold.status.snapshots)
        except StoreError as error:
            log.warning("Hold %s: %s", hold.id, error)
            lost: dict[str, object] = {"snapshot": None, "other_snapshots": (), "snapshot_of": None}
            # A yes from version 0.1 whose operation has begun is left in force, or that would stop halfway.
            verified_for = NO_ANSWER if has_not_begun else hold.status.verified_for
            self._record(hold, **lost, snapshot_error=str(error), verified_for=verified_for)
            return False
        return True

    def _approve_by_policy(self, hold: Hold, reader: ClusterReader) -> None:
        # The snapshot can be from before a restart.
        if self._is_in_store(hold):
            by = f"{PROTECT}={Protect.UNDO}"
            yes = Decision(answer=Answer.APPROVE, by=by, via=BY_POLICY, at=reader.now, round=hold.spec.round)
            self._holds.decide(hold, yes)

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

    def _purge(self, volumes: tuple[KeptVolume, ...], hold: Hold) -> None:
        self._tried.add(steps.Purge)
        by = " and ".join(yes.by for yes in hold.yeses)
        if spared := [kept.volume for kept in volumes if not KeptVolumes(self._kube).purge(kept, by, volumes)]:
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


def _verified_for(hold: Hold) -> str:
    """The status is written only if the Hold has not changed, so this cannot vouch for an answer that came later."""
    is_yes = hold.given and hold.given.answer in (Answer.APPROVE, Answer.HAND_OVER)
    return hold.given.id if hold.given and is_yes else NO_ANSWER
