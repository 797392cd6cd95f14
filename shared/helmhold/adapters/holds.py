"""Reads and writes Holds."""

import contextlib
import json
import logging
import re
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

from helmhold.adapters.delete_blocks import block_deletes, remove_block
from helmhold.adapters.hold_directory import FEW, HoldDirectory
from helmhold.adapters.kubernetes import Conflict, Forbidden, Kube, NotFound, NotServed
from helmhold.managers.retries import reopens
from helmhold.model.base import Json, digest, labels_of
from helmhold.model.bursts import hold_to_join, hold_with, home_of
from helmhold.model.case import ASKED_FOR, Case, Operation, Rule
from helmhold.model.decision import Decision
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.hold import HOLD_API_VERSION, Beginning, Hold, HoldSpec, JoinedDelete, Refusal
from helmhold.model.hold_status import HoldStatus
from helmhold.model.intent_state import IntentUse, IntentUses
from helmhold.model.keys import HOLD, ObjectKey, ReleaseRef
from helmhold.model.migration import Outline
from helmhold.model.names import (
    BEGUN,
    BYPASS,
    DATA_IN,
    DELETING,
    EXPECTS_INTENT,
    INTENT_USES,
    OUTLINE,
    PLAN_REQUEST,
    REFUSING,
    SUBJECT,
)
from helmhold.model.patches import merged
from helmhold.model.quorum import Quorum, beyond
from helmhold.model.refusal_labels import refusal_labels
from helmhold.model.text import printable, span_of
from helmhold.model.undoing import UNDO_INBOX, UndoRequest

log = logging.getLogger(__name__)

# The subject label of a Hold that is about several releases. Every look-up includes these.
_SEVERAL = "several"
# Helm writes its mark more than once, and controllers retry quickly.
_SAME_ATTEMPT = timedelta(seconds=5)
_WHILE_SAVING = timedelta(minutes=1)
_TRIES = 8
# No object has this version. An apply that names it creates an absent object, and fails on any other.
_ONLY_IF_ABSENT = "1"
_BURST_LOCKS = [threading.Lock() for _ in range(32)]


class Holds:
    def __init__(self, kube: Kube, directory: HoldDirectory | None = None) -> None:
        """A command does without a directory, because the Holds that it opens only ask for something."""
        self._kube = kube
        self._directory = directory

    def now(self) -> datetime:
        """The time that these Holds are judged by, which is their API server's."""
        return self._kube.now()

    def get(self, hold_id: str) -> Hold | None:
        obj = self._kube.get(_key(hold_id))
        return Hold.of(obj) if obj else None

    def get_if_readable(self, hold_id: str) -> Hold | None:
        return _readable(obj) if (obj := self._kube.get(_key(hold_id))) else None

    def all(self) -> list[Hold]:
        try:
            self._kube.resource(HOLD)
        except NotServed:
            raise HelmholdError(f"helmhold is not installed in cluster {self._kube.context}") from None
        return self.matching("")

    def about(self, subjects: Iterable[ReleaseRef | ObjectKey]) -> list[Hold]:
        """Holds that name one of these releases, remote managers or objects, and perhaps others."""
        values = {digest(str(subject)) for subject in subjects}
        return self.labelled(SUBJECT, [_SEVERAL, *values]) if len(values) < 50 else self.matching("")

    def refusing(self, ref: ReleaseRef) -> list[Hold]:
        """Those whose refusal of this release's uninstall may still stand."""
        found = (hold for hold in self.about([ref]) if hold.labelled_refusing)
        return [hold for hold in found if hold.spec.release and hold.spec.release.ref == ref]

    def related_to(self, case: Case) -> list[Hold]:
        return self.about(_subjects(case))

    def for_undo(self, request: UndoRequest) -> list[Hold]:
        return self.about([_subject_of_undo(request)])

    def post_undo(self, case: Case) -> Hold:
        """Fails with Conflict while another request is in the inbox. RBAC can limit only an apply to one name."""
        obj = hold_object(UNDO_INBOX, HoldSpec(**dict(case)), {})
        return Hold.of(self._kube.apply(merged(obj, {"metadata": {"resourceVersion": _ONLY_IF_ABSENT}})))

    def with_intent_uses(self) -> list[Hold]:
        return self.matching(INTENT_USES)

    def with_data_in(self, namespace: str) -> list[Hold]:
        return self.labelled(DATA_IN + namespace) if is_namespace_name(namespace) else []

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
        hold = self.get(hold_id)
        if hold and all(hold_to_join(case, [hold], refusal.at) for case, refusal in deletes):
            with contextlib.suppress(Conflict, NotFound):
                self._announced(self._join(hold, deletes), deletes[0][1])
                return
        for case, refusal in deletes:
            self.open(case, refusal, approval_lasts)

    def part(self, shared: Hold, cases: Sequence[Case]) -> Hold:
        """Move these joined deletes to a Hold of their own. That is made first, so they are never without one."""
        refusal, lasts = Refusal(at=self.now(), by=shared.spec.requester), span_of(shared.spec.approval_seconds)
        own = self._open(cases[0], refusal, lasts, {}, refused=True, may_join=False)
        for case in cases[1:]:
            own = self._join(self._tightened(own, case), [(case, refusal)])
        self.announce(own)
        leaving = {case.deleted.uid: None for case in cases if case.deleted}
        joined = leaving if {*(shared.spec.joined or ())} - {*leaving} else None
        self._kube.patch(_key(shared.id), {"spec": {"joined": joined}}, shared.resource_version)
        return own

    def announce(self, hold: Hold) -> None:
        """Once this returns, every replica of the gate finds the Hold."""
        if self._directory:
            self._directory.announce(self._kube, hold)

    def _announced(self, hold: Hold, refusal: Refusal) -> Hold:
        """An error lets a write to a record through. Only for a mark is that safer: stored, it shows the uninstall."""
        try:
            self.announce(hold)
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
        own = self.get(name)
        # A namespace outlives its releases. A Hold's spec never changes, so it cannot stand for a later one.
        if own and case.deleted and own.spec.installations != case.installations:
            name += f"-{case.installations}"
            own = self.get(name)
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
        return self.set_quorums(hold, (*stored, *missing)) if missing and not hold.unrecognised else hold

    def set_quorums(self, hold: Hold, quorums: Sequence[Quorum]) -> Hold:
        patch = {"spec": {"quorums": [each.to_json() for each in quorums] or None}}
        return Hold.of(self._kube.patch(_key(hold.id), patch, hold.resource_version))

    def _near(self, case: Case) -> list[Hold]:
        return self.with_data_in(home_of(case)) + (
            [] if case.rule == Rule.DATA_DELETED and home_of(case) else self.related_to(case)
        )

    def _join(self, hold: Hold, deletes: Sequence[tuple[Case, Refusal]]) -> Hold:
        own, subjects = hold.spec.cases[0].releases, set(_subjects(hold.spec))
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
            labels |= _data_labels(case) | ({} if set(_subjects(case)) <= subjects else {SUBJECT: _SEVERAL})
        patch = {"metadata": {"labels": labels}, "spec": {"joined": joined}}
        try:
            # No precondition, because remediate writes the status all the while. The admission policy checks instead.
            return Hold.of(self._kube.patch(_key(hold.id), patch))
        except Forbidden:
            if (latest := self.get(hold.id)) and not latest.spec.has_an_answer:
                raise
            raise Conflict(409, f"Hold {hold.id} was answered meanwhile") from None

    def decide(
        self, hold: Hold, decision: Decision | None, agreements: Sequence[Decision] = (), uses: Sequence[IntentUse] = ()
    ) -> Hold:
        """With no decision it stores only the agreements. Fails with Conflict if the Hold has changed meanwhile."""
        spec: Json = {"agreements": [each.to_json() for each in agreements] or None}
        if decision:
            # Every field is sent, so that nothing of an earlier answer is merged into this one.
            spec["decision"] = decision.model_dump(mode="json", by_alias=True)
        # An Intent is spent in the same write in which it answers.
        noted = {INTENT_USES: json.dumps(IntentUses(uses=tuple(uses)).to_json())}
        metadata = {"metadata": {"labels": {INTENT_USES: "true"}, "annotations": noted}} if uses else {}
        return Hold.of(self._kube.patch(_key(hold.id), {"spec": spec} | metadata, hold.resource_version))

    def expect_intent(self, hold: Hold) -> Hold:
        patch = {"metadata": {"annotations": {EXPECTS_INTENT: str(hold.spec.round)}}}
        return hold if hold.expects_intent == str(hold.spec.round) else Hold.of(self._kube.patch(_key(hold.id), patch))

    def set_status(self, hold: Hold, status: HoldStatus) -> Hold:
        metadata = {"name": hold.id, "resourceVersion": hold.resource_version}
        obj = {"apiVersion": HOLD_API_VERSION, "kind": HOLD.kind, "metadata": metadata}
        return Hold.of(self._kube.replace(obj | {"status": status.to_json()}, "status"))

    def end_refusal(self, hold: Hold) -> None:
        """The label goes last, because it is what brings remediate back to a block that still stands."""
        remove_block(self._kube, hold)
        self._kube.patch(_key(hold.id), {"metadata": {"labels": {REFUSING: None}}}, hold.resource_version)

    def request_plan(self, hold: Hold, request: str) -> None:
        self._kube.patch(_key(hold.id), {"metadata": {"annotations": {PLAN_REQUEST: request}}})

    def note_outline(self, hold: Hold, outline: Outline) -> None:
        self._kube.patch(_key(hold.id), {"metadata": {"annotations": {OUTLINE: json.dumps(outline.to_json())}}})

    def note_beginning(self, hold: Hold, now: datetime) -> Hold:
        assert hold.decision
        begun = Beginning(answer=hold.decision.id, at=now, snapshots=hold.status.snapshots)
        patch = {"metadata": {"annotations": {BEGUN: json.dumps(begun.to_json())}}}
        return Hold.of(self._kube.patch(_key(hold.id), patch))

    def delete(self, hold: Hold) -> None:
        is_bare_request = hold.spec.operation in ASKED_FOR and not hold.spec.decision
        if hold.spec.quorums and not is_bare_request:
            # The admission policy lets nobody delete such a Hold by mistake.
            self._kube.patch(_key(hold.id), {"metadata": {"annotations": {BYPASS: "true"}}}, hold.resource_version)
        self._kube.delete(_key(hold.id), hold.uid)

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
        return Hold.of(self._kube.patch(_key(hold.id), patch, hold.resource_version))

    def labelled(self, label: str, values: Sequence[str] = ("true",)) -> list[Hold]:
        """Each is read live. A label that was put on later than the Hold's last announcement can be missed."""
        directory = self._directory
        if directory and directory.is_complete(self._kube) and len(names := directory.labelled(label, values)) <= FEW:
            found = (self._kube.shared.read(key, partial(self._kube.get, key)) for key in map(_key, sorted(names)))
            return [hold for obj in found if obj and labels_of(obj).get(label) in values and (hold := _readable(obj))]
        return self.matching(f"{label} in ({','.join(values)})")

    def matching(self, selector: str) -> list[Hold]:
        def read() -> list[Hold]:
            return [hold for obj in self._kube.list(HOLD, labels=selector) if (hold := _readable(obj))]

        return list(self._kube.shared.read((HOLD.kind, selector), read))


def hold_object(name: str, spec: HoldSpec, labels: dict[str, str]) -> Json:
    subjects = _subjects(spec)
    subject = digest(str(subjects[0])) if len(subjects) == 1 else _SEVERAL
    if spec.operation == Operation.REPLACE or spec.undo:
        labels = labels | {DELETING: "true"}
    return {
        "apiVersion": HOLD_API_VERSION,
        "kind": HOLD.kind,
        "metadata": {"name": name, "labels": labels | _data_labels(spec) | {SUBJECT: subject}},
        "spec": merged(spec.to_json(), _columns(spec)) | {"fingerprint": spec.fingerprint},
    }


def _columns(case: Case) -> Json:
    """`kubectl get holds -o wide` prints these, and lets the characters that drive or reorder a terminal through."""
    release = {"release": {"namespace": printable(case.release.namespace)}} if case.release else {}
    return {"message": printable(case.message), "requester": printable(case.requester)} | release


def data_namespaces(case: Case) -> list[str]:
    named = (home_of(case), *(item.key.namespace for item in case.stakes.data))
    return [name for name in dict.fromkeys(named) if is_namespace_name(name)]


def is_namespace_name(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text) is not None


def _data_labels(case: Case) -> dict[str, str]:
    return {DATA_IN + namespace: "true" for namespace in data_namespaces(case)}


def _subjects(case: Case) -> list[ReleaseRef | ObjectKey]:
    """A remote release is known here only through its manager."""
    if case.undo:
        return [_subject_of_undo(case.undo)]
    subjects = [release.manager if release.remote and release.manager else release.ref for release in case.releases]
    return list(dict.fromkeys(subjects or ([case.deleted] if case.deleted else [])))


def _subject_of_undo(request: UndoRequest) -> ObjectKey:
    """It is no release's, so that a yes to an undo is never taken for a yes to a removal."""
    return ObjectKey.at(HOLD, request.name, request.namespace or "")


def _key(hold_id: str) -> ObjectKey:
    return ObjectKey.at(HOLD, hold_id)


def _readable(obj: Json) -> Hold | None:
    try:
        return Hold.of(obj)
    except BadInput as error:
        log.warning("%s", error)
        return None
