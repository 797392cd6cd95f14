"""One admission request on its way through the gate: gather the facts, decide, and reply."""

import contextlib
import logging
import time
from dataclasses import replace
from datetime import timedelta

import jsonpatch

from helmhold.adapters.bus.queues import Publish
from helmhold.adapters.deadlines import seconds_left
from helmhold.adapters.delete_blocks import lift_block, restore_block
from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.intents import intents_naming
from helmhold.adapters.kubernetes import Conflict
from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS
from helmhold.gate import replies, rules
from helmhold.gate.admission import ADMIT, AdmissionRequest, Reply
from helmhold.gate.facts import RequestType
from helmhold.gate.gather import LiveFacts
from helmhold.gate.joining import Joiner
from helmhold.gate.keeping import keeping
from helmhold.gate.rewinding import before_upgrade, why_hook_waits
from helmhold.gate.rulings import Admit, AnswerProbe, AwaitUnpause, NoteOutline, OpenHold, Refuse, Ruling
from helmhold.gate.verdict import Action, Attempt, Verdict
from helmhold.holds.answers import was_acted_on
from helmhold.holds.consenting import read_consent
from helmhold.holds.intent_losses import lost_with_no_release
from helmhold.holds.intents import Consent
from helmhold.managers import MANAGERS
from helmhold.migrate.outline import outline_of
from helmhold.model.base import Json
from helmhold.model.bursts import long_burst_to_join
from helmhold.model.case import Case, Operation
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Event, Passed
from helmhold.model.hold import Hold, Refusal
from helmhold.model.intent_state import stand_in_for
from helmhold.model.keys import CLAIM, Kind
from helmhold.model.migration import Phase
from helmhold.model.patches import apply_merge_patch
from helmhold.model.policy import KEEP_VOLUMES_FOR, Mode
from helmhold.model.record import RecordHead, Status
from helmhold.releases.observed import note_what_is_left
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.releases.refusals import reach_of
from helmhold.volumes.kept import KeptVolumes
from helmhold.volumes.life import Keeper

log = logging.getLogger(__name__)

# The rest of the time is for deciding again.
_SHARE_FOR_SNAPSHOT = 2 / 3


class Review:
    def __init__(
        self, cluster: GuardedCluster, request: AdmissionRequest, publish: Publish, joiner: Joiner | None
    ) -> None:
        self.request = request
        # An edit of a manager only sets off a removal. Its controller and remediate do not know whose edit it was.
        is_edit_of_manager = request.operation == "UPDATE" and Kind.of(request.obj) in MANAGERS
        self.reader = ClusterReader(cluster).asked_by(None if is_edit_of_manager else request.user)
        self.holds = cluster.holds
        self._publish = publish
        self._joiner = joiner
        # What the Intents say to the Hold that this request has opened.
        self._consent = Consent()
        self.refuses_uninstall = False

    def answer(self, after_refusal: bool = False) -> Reply:
        ruling, facts = self._decide(after_refusal)
        if self._has_kept_for_routine(ruling):
            # Parallel deletes would each count on the other's claim. Each has noted its own on the volume by now, so
            # at least one of them sees that no copy remains.
            self.reader = ClusterReader(self.reader.cluster)
            ruling, facts = self._decide()
        self.refuses_uninstall = isinstance(ruling, Refuse) or (isinstance(ruling, OpenHold) and bool(ruling.mark))
        reply = self._reply(ruling, facts)
        if isinstance(ruling, OpenHold) and (ruling.case.automatic or self._consent.approves):
            reply = self._once_approved(ruling, reply, facts.type)
        return replace(reply, rule=ruling.rule)

    def _decide(self, after_refusal: bool = False) -> tuple[Ruling, LiveFacts]:
        facts = LiveFacts(self.reader, self.request, after_refusal)
        ruling = rules.decide(facts)
        if isinstance(ruling, Admit) and not self.request.dry_run and not self._note_beginning(ruling, facts):
            # The approval has ended since it was read, so the rest of the operation would be refused.
            self.reader = ClusterReader(self.reader.cluster)
            facts = LiveFacts(self.reader, self.request)
            ruling = rules.decide(facts)
        return ruling, facts

    def _note_beginning(self, ruling: Admit, facts: LiveFacts) -> bool:
        """The note lets the operation finish after its approval has run out. False if it came too late."""
        try:
            unused = (hold for hold in facts.approvals_used(ruling) if not hold.has_begun)
            noted = [self.holds.note_beginning(hold, facts.now) for hold in unused]
        except HelmholdError as error:
            log.warning("gate: could not note that an approved operation has begun: %s", error)
            return True
        return all(hold.approves(facts.now) for hold in noted)

    def _has_kept_for_routine(self, ruling: Ruling) -> bool:
        """A volume that its owner retains is noted too, because `undo` and the other replicas go by that note."""
        claim, passed = self.request.obj, ruling.passed if isinstance(ruling, Admit) else ()
        attempt = next((attempt for attempt, found in passed if found.is_routine), None)
        if not attempt or not attempt.protection.is_enforced or Kind.of(claim) != CLAIM or self.request.dry_run:
            return False
        keeping(self.reader, self.request, Admit())
        KeptVolumes(self.reader.kube).note_retained(
            claim, Keeper(_undoable_for(attempt), self.request.user, attempt.case.release)
        )
        return True

    def _once_approved(self, ruling: OpenHold, refused: Reply, request: RequestType) -> Reply:
        """Remediate takes the snapshot and approves. If it cannot do so in time, the refusal stands."""
        if self.request.dry_run:
            return ADMIT
        deadline = time.monotonic() + (seconds_left() or GATE_TIMEOUT_SECONDS) * _SHARE_FOR_SNAPSHOT
        while (hold := self.holds.get(refused.hold or "")) and self._is_coming(hold) and time.monotonic() < deadline:
            # An Intent's Hold can have paused the manager, whose delete uninstalls nothing until that is lifted.
            if hold.approves(now := self.holds.now()) and (hold.asks_nobody or was_acted_on(hold, now)):
                self.reader = ClusterReader(self.reader.cluster)
                return self._reply(*self._decide())
            time.sleep(0.05)
        if hold and hold.goes_ahead_by_itself and ruling.mark and request != RequestType.MARK:
            return replies.later_refusal(hold)
        # If the snapshot has failed meanwhile, a person is needed after all.
        return replies.refusal(ruling.case, hold, is_mark=ruling.mark is not None) if hold else refused

    def _is_coming(self, hold: Hold) -> bool:
        """A Hold that was open before its Intent came still says that it waits for a person."""
        is_intended = hold.is_intended or not (hold.given or hold.status.snapshot_error)
        return hold.asks_nobody or (self._consent.approves and is_intended and not hold.closed)

    def _reply(self, ruling: Ruling, facts: LiveFacts) -> Reply:
        match ruling:
            case Admit():
                return self._admit(ruling, facts)
            case Refuse(hold):
                if not self.request.dry_run:
                    restore_block(self.reader.kube, hold)
                return replies.later_refusal(hold)
            case AwaitUnpause(hold):
                return replies.waits_for_unpause(hold)
            case OpenHold(case, mark, refuse_if_unwritable):
                try:
                    return self._join_long_burst(case, facts) or self._open_hold(case, mark)
                except HelmholdError as error:
                    if not refuse_if_unwritable:
                        raise
                    log.warning("gate: refusing without a Hold: %s", error)
                    return replies.refusal_without_hold(case, error)
            case NoteOutline(hold):
                self._note_outline(hold)
                return replies.waits_for_migration(hold)
            case AnswerProbe():
                # These are the reads that every refusal depends on.
                self.holds.all()
                self.reader.records.marked()
                return Reply(refusal=replies.PROBE_ANSWER + self.reader.policy.mode)

    def _admit(self, ruling: Admit, facts: LiveFacts) -> Reply:
        if ruling.overtakes_refusals and not self.request.dry_run:
            # The admission policy cannot see that a refusal is overtaken, and Helm will not wait for remediate.
            for hold in facts.refusing_holds:
                with contextlib.suppress(Conflict):
                    lift_block(self.reader.kube, hold)
        rewinding = self._with_rewind_point(facts)
        if rewinding.refusal:
            return rewinding
        kept = keeping(self.reader, self.request, ruling)
        warnings, patch = [*ruling.warnings, *rewinding.warnings, *kept.warnings], ruling.patch or kept.patch
        for attempt, found in ruling.passed:
            would_hold = found.action == Action.REPORT
            if would_hold:
                warnings.append(replies.would_hold(attempt.case))
            if not self.request.dry_run:
                passed = Passed(
                    case=attempt.case,
                    reason=found.reason,
                    would_hold=would_hold,
                    last_copy_kept_seconds=_last_copy_kept_seconds(attempt, found),
                )
                self._publish(Event(attempt.case.cluster, passed, time=self.reader.now))
                if would_hold:
                    note_what_is_left(self.reader, attempt.case)
        return Reply(warnings=tuple(warnings), json_patch=self._json_patch(patch) if patch else ())

    def _with_rewind_point(self, facts: LiveFacts) -> Reply:
        reader, request = self.reader, self.request
        if request.dry_run or reader.policy.mode != Mode.ENFORCE:
            return ADMIT
        is_upgrade = facts.type == RequestType.NEW_RECORD and facts.head.status == Status.PENDING_UPGRADE
        history = facts.history if is_upgrade else None
        if history and (missed := before_upgrade(reader, request, facts.head, history)):
            self._publish(Event(reader.cluster.name, missed, time=reader.now))
            return Reply(warnings=(f"helmhold: {missed.message}",))
        removals = facts.approved_removals() if facts.type == RequestType.HOOK_CREATE else ()
        return Reply(refusal=next((why for each in removals for why in why_hook_waits(reader, *each)), None))

    def _note_outline(self, hold: Hold) -> None:
        migration = hold.status.migration
        if migration and migration.to and migration.phase == Phase.LEARNING and not self.request.dry_run:
            outline = outline_of(
                self.reader.incoming(self.request.obj), self.reader.kube.is_namespaced, migration.to.namespace
            )
            self.holds.note_outline(hold, outline.model_copy(update={"request": migration.request}))

    def _join_long_burst(self, case: Case, facts: LiveFacts) -> Reply | None:
        if not self._joiner or not case.deleted or self.request.dry_run:
            return None
        hold = long_burst_to_join(case, facts.holds_related_to(case), self.reader.now)
        # An Intent can answer only a delete that is in the Hold.
        subjects = (*case.releases, *map(stand_in_for, lost_with_no_release(case)))
        if not hold or intents_naming(self.reader.kube, subjects):
            return None
        if not self._joiner.add(hold, case, Refusal(at=self.reader.now, by=case.requester)):
            return None
        _log_held(case, hold)
        return replies.refusal(case, hold)

    def _open_hold(self, case: Case, mark: RecordHead | None = None) -> Reply:
        if self.request.dry_run:
            return replies.refusal(case, self.holds.get(case.hold_id), is_mark=mark is not None)
        written = mark or (RecordHead.of(self.request.obj) if case.operation == Operation.UPGRADE else None)
        attempt = Refusal(
            at=self.reader.now,
            by=case.requester,
            record=mark.uid if mark else None,
            writer=written.writer if written else None,
        )
        reach = reach_of(self.reader.records.remembered(mark.uid)) if mark else ()
        hold = HoldOpener(self.holds).open(case, attempt, self.reader.policy.approval_lasts, reach=reach)
        _log_held(case, hold)
        reply = replies.refusal(case, self._heeding_intents(hold), is_mark=mark is not None)
        return replies.despite_intent(reply, self._consent.problem)

    def _heeding_intents(self, hold: Hold) -> Hold:
        """The Hold exists, so a failure here must not turn its refusal into an error, which some webhooks ignore."""
        try:
            self._consent = read_consent(self.reader, self.holds, hold)
            return self.holds.expect_intent(hold) if self._consent.approves else hold
        except HelmholdError as error:
            log.warning("gate: could not read the Intents: %s", error)
            return hold

    def _json_patch(self, merge: Json) -> tuple[Json, ...]:
        """An admission reply can carry no other kind of patch."""
        obj = self.request.obj
        return tuple(jsonpatch.make_patch(obj, apply_merge_patch(obj, merge)))


def _log_held(case: Case, hold: Hold) -> None:
    log.info("gate: held %s of %s by %s in Hold %s", case.rule, case.subject, case.requester, hold.id)


def _undoable_for(attempt: Attempt) -> timedelta:
    """Under `keepVolumesFor: 0s` only a retained volume outlives its claim, and noting that one costs no disk."""
    return attempt.protection.keep_volumes_for or KEEP_VOLUMES_FOR


def _last_copy_kept_seconds(attempt: Attempt, found: Verdict) -> int | None:
    is_last = found.is_routine and attempt.circumstances and attempt.circumstances.is_last_copy
    policies = {item.reclaim_policy for item in attempt.case.stakes.data if item.volume}
    outlives_claim = policies and (attempt.protection.keep_volumes_for or policies == {"Retain"})
    is_kept = outlives_claim and attempt.protection.is_enforced
    return int(_undoable_for(attempt).total_seconds()) if is_last and is_kept else None
