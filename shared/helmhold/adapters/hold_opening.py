"""Opens a Hold for a refused attempt, or adds the attempt to a Hold that is there."""

import contextlib
import logging
import threading
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

from helmhold.adapters.delete_blocks import block_deletes
from helmhold.adapters.hold_objects import SEVERAL, data_labels, hold_key, hold_object, subjects_in
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict, Forbidden, NotFound
from helmhold.managers.retries import reopens
from helmhold.model.base import Json
from helmhold.model.bursts import hold_to_join, hold_with, home_of
from helmhold.model.case import Case, Operation, Rule
from helmhold.model.errors import HelmholdError
from helmhold.model.hold import Hold, HoldSpec, JoinedDelete, Refusal
from helmhold.model.names import SUBJECT
from helmhold.model.quorum import beyond
from helmhold.model.refusal_labels import refusal_labels
from helmhold.model.text import span_of

log = logging.getLogger(__name__)

# Helm writes its mark more than once, and controllers retry quickly.
_SAME_ATTEMPT = timedelta(seconds=5)
_WHILE_SAVING = timedelta(minutes=1)
_TRIES = 8
_BURST_LOCKS = [threading.Lock() for _ in range(32)]


class HoldOpener:
    def __init__(self, holds: Holds) -> None:
        self._holds = holds
        self._kube = holds.kube

    def open(
        self, case: Case, refusal: Refusal, approval_lasts: timedelta, refused: bool = True, reach: Collection[str] = ()
    ) -> Hold:
        """Create the case's Hold, or note one more attempt on it. Racing callers get the same Hold.

        `reach` has all the namespaces of the refused record's objects and hooks, if they are known.
        """
        labels = refusal_labels(reach) if refusal.record else {}
        # The garbage collector deletes in parallel, and each of those deletes would open a Hold of its own.
        with _BURST_LOCKS[hash(home_of(case)) % len(_BURST_LOCKS)] if case.deleted else contextlib.nullcontext():
            for _ in range(_TRIES):
                with contextlib.suppress(Conflict):
                    hold = self._open(case, refusal, approval_lasts, labels, refused)
                    if refusal.record and case.stakes.ungated:
                        block_deletes(self._kube, hold, case.stakes.ungated)
                    return self._announced(hold, refusal)
        raise Conflict(409, f"Hold {case.hold_id} keeps changing")

    def join_all(self, hold_id: str, deletes: Sequence[tuple[Case, Refusal]], approval_lasts: timedelta) -> None:
        """Adds these to the Hold in one write. If it no longer takes them, each is held as if it had just come."""
        hold = self._holds.get(hold_id)
        if hold and all(hold_to_join(case, [hold], refusal.at) for case, refusal in deletes):
            with contextlib.suppress(Conflict, NotFound):
                self._announced(self._join(hold, deletes), deletes[0][1])
                return
        for case, refusal in deletes:
            self.open(case, refusal, approval_lasts)

    def part(self, shared: Hold, cases: Sequence[Case]) -> Hold:
        """Move these joined deletes to a Hold of their own. That is made first, so they are never without one."""
        refusal, lasts = Refusal(at=self._holds.now(), by=shared.spec.requester), span_of(shared.spec.approval_seconds)
        own = self._open(cases[0], refusal, lasts, {}, refused=True, may_join=False)
        for case in cases[1:]:
            own = self._join(self._tightened(own, case), [(case, refusal)])
        self._holds.announce(own)
        leaving = {case.deleted.uid: None for case in cases if case.deleted}
        joined = leaving if {*(shared.spec.joined or ())} - {*leaving} else None
        self._kube.patch(hold_key(shared.id), {"spec": {"joined": joined}}, shared.resource_version)
        return own

    def _announced(self, hold: Hold, refusal: Refusal) -> Hold:
        """An error lets a write to a record through. Only for a mark is that safer: stored, it shows the uninstall."""
        try:
            self._holds.announce(hold)
        except HelmholdError as error:
            if refusal.record:
                raise
            log.warning("Hold %s was not announced: %s", hold.id, error)
        return hold

    def _open(
        self,
        case: Case,
        refusal: Refusal,
        approval_lasts: timedelta,
        labels: Mapping[str, str | None],
        refused: bool,
        may_join: bool = True,
    ) -> Hold:
        name = case.hold_id
        own = self._holds.get(name)
        # A namespace outlives its releases. A Hold's spec never changes, so it cannot stand for a later one.
        if own and case.deleted and own.spec.installations != case.installations:
            name += f"-{case.installations}"
            own = self._holds.get(name)
        may_join = may_join and case.operation == Operation.DELETE and (not own or own.closed)
        nearby = self._near(case) if may_join else []
        if hold := hold_with(case, nearby):
            return self._note_attempt(self._tightened(hold, case), refusal, labels, refused)
        if hold := hold_to_join(case, nearby, refusal.at):
            return self._join(hold, [(case, refusal)])
        if own:
            return self._note_attempt(self._tightened(own, case), refusal, labels, refused)
        spec = HoldSpec(**dict(case), last_refusal=refusal, approval_seconds=int(approval_lasts.total_seconds()))
        return Hold.of(
            self._kube.create(hold_object(name, spec, {key: value for key, value in labels.items() if value}))
        )

    def _tightened(self, hold: Hold, case: Case) -> Hold:
        """The Hold can be older than the rule that names its approvers. Only remediate may take a quorum away."""
        stored = hold.spec.quorums or ()
        missing = beyond(stored, case.quorums)
        return self._holds.set_quorums(hold, (*stored, *missing)) if missing and not hold.unrecognised else hold

    def _near(self, case: Case) -> list[Hold]:
        return self._holds.with_data_in(home_of(case)) + (
            [] if case.rule == Rule.DATA_DELETED and home_of(case) else self._holds.related_to(case)
        )

    def _join(self, hold: Hold, deletes: Sequence[tuple[Case, Refusal]]) -> Hold:
        own, subjects = hold.spec.cases[0].releases, set(subjects_in(hold.spec))
        labels: dict[str, str] = {}
        joined: Json = {}
        for case, refusal in deletes:
            assert case.deleted
            others = None if case.releases == own else case.releases
            joined[case.deleted.uid] = JoinedDelete(
                at=refusal.at,
                rule=case.rule,
                deleted=case.deleted,
                target=case.target,
                releases=others,
                stakes=case.stakes,
            ).to_json()
            labels |= data_labels(case) | ({} if set(subjects_in(case)) <= subjects else {SUBJECT: SEVERAL})
        patch = {"metadata": {"labels": labels}, "spec": {"joined": joined}}
        try:
            # No precondition, because remediate writes the status all the while. The admission policy checks instead.
            return Hold.of(self._kube.patch(hold_key(hold.id), patch))
        except Forbidden:
            if (latest := self._holds.get(hold.id)) and not latest.spec.has_an_answer:
                raise
            raise Conflict(409, f"Hold {hold.id} was answered meanwhile") from None

    def _note_attempt(self, hold: Hold, refusal: Refusal, labels: Mapping[str, str | None], refused: bool) -> Hold:
        spec: Json = {}
        if reopens(hold, refusal, refused, refusal.at):
            spec["round"] = hold.spec.round + 1
        last = hold.spec.last_refusal
        # Each note makes remediate take its snapshot again, so quick retries could keep a yes from ever coming.
        same_for = _WHILE_SAVING if hold.goes_ahead_by_itself and not refusal.record else _SAME_ATTEMPT
        just_noted = last is not None and last.record == refusal.record and refusal.at - last.at < same_for
        if not spec and (not refused or (just_noted and hold.labelled_refusing == bool(labels))):
            return hold
        # An attempt that names no record must not end the refusal of one that did.
        if refusal.record or not hold.refuses(refusal.at):
            spec["lastRefusal"] = refusal.model_dump(mode="json", by_alias=True)
        patch = {"metadata": {"labels": labels}, "spec": spec}
        return Hold.of(self._kube.patch(hold_key(hold.id), patch, hold.resource_version))
