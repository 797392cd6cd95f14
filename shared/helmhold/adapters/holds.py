"""Reads and writes Holds."""

import contextlib
import json
import logging
import re
import threading
from collections.abc import Iterable, Sequence
from datetime import timedelta

from helmhold.adapters.kubernetes import Conflict, Forbidden, Kube, NotServed
from helmhold.managers.retries import reopens
from helmhold.model.base import Json, digest
from helmhold.model.bursts import hold_to_join, hold_with, home_of
from helmhold.model.case import ASKED_FOR, Case, Operation, Rule
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.hold import HOLD, HOLD_API_VERSION, Decision, Hold, HoldSpec, HoldStatus, JoinedDelete, Refusal
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.migration import Outline
from helmhold.model.names import BYPASS, DATA_IN, OUTLINE, PLAN_REQUEST, REFUSING, SUBJECT
from helmhold.model.patches import merged
from helmhold.model.quorum import Quorum, combined
from helmhold.model.text import printable

log = logging.getLogger(__name__)

# The subject label of a Hold that is about several releases. Every look-up includes these.
_SEVERAL = "several"
# Helm writes its mark more than once, and controllers retry quickly.
_SAME_ATTEMPT = timedelta(seconds=5)
_TRIES = 8
_BURST_LOCKS = [threading.Lock() for _ in range(32)]


class Holds:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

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

    def refusing(self) -> list[Hold]:
        return self.matching(REFUSING)

    def about(self, subjects: Iterable[ReleaseRef | ObjectKey]) -> list[Hold]:
        """Holds that name one of these releases, remote managers or objects, and perhaps others."""
        values = {digest(str(subject)) for subject in subjects}
        return self.matching(f"{SUBJECT} in ({','.join([_SEVERAL, *values])})" if len(values) < 50 else "")

    def related_to(self, case: Case) -> list[Hold]:
        return self.about(_subjects(case))

    def with_data_in(self, namespace: str) -> list[Hold]:
        return self.matching(DATA_IN + namespace) if is_namespace_name(namespace) else []

    def open(self, case: Case, refusal: Refusal, approval_lasts: timedelta, refused: bool = True) -> Hold:
        """Create the case's Hold, or note one more attempt on it. Racing callers get the same Hold."""
        labels = {REFUSING: "true"} if refusal.record else {}
        # The garbage collector deletes in parallel, and each of those deletes would open a Hold of its own.
        with _BURST_LOCKS[hash(home_of(case)) % len(_BURST_LOCKS)] if case.deleted else contextlib.nullcontext():
            for _ in range(_TRIES):
                with contextlib.suppress(Conflict):
                    return self._open(case, refusal, approval_lasts, labels, refused)
        raise Conflict(409, f"Hold {case.hold_id} keeps changing")

    def _open(
        self, case: Case, refusal: Refusal, approval_lasts: timedelta, labels: dict[str, str], refused: bool
    ) -> Hold:
        name = case.hold_id
        own = self.get(name)
        # A namespace outlives its releases. A Hold's spec never changes, so it cannot stand for a later one.
        if own and case.deleted and own.spec.installations != case.installations:
            name += f"-{case.installations}"
            own = self.get(name)
        nearby = self._near(case) if case.operation == Operation.DELETE and (not own or own.closed) else []
        if hold := hold_with(case, nearby):
            return self._note_attempt(self._tightened(hold, case), refusal, labels, refused)
        if hold := hold_to_join(case, nearby, refusal.at):
            return self._join(hold, case, refusal)
        if own:
            return self._note_attempt(self._tightened(own, case), refusal, labels, refused)
        spec = HoldSpec(**dict(case), last_refusal=refusal, approval_seconds=int(approval_lasts.total_seconds()))
        return Hold.of(self._kube.create(hold_object(name, spec, labels)))

    def _tightened(self, hold: Hold, case: Case) -> Hold:
        """The Hold can be older than the rule that names its approvers. Only remediate may take a quorum away."""
        stored = hold.spec.quorums or ()
        missing = combined(stored, case.quorums)[len(combined(stored)) :]
        return self.set_quorums(hold, (*stored, *missing)) if missing and not hold.unrecognised else hold

    def set_quorums(self, hold: Hold, quorums: Sequence[Quorum]) -> Hold:
        patch = {"spec": {"quorums": [each.to_json() for each in quorums] or None}}
        return Hold.of(self._kube.patch(_key(hold.id), patch, hold.resource_version))

    def _near(self, case: Case) -> list[Hold]:
        return self.with_data_in(home_of(case)) + (
            [] if case.rule == Rule.DATA_DELETED and home_of(case) else self.related_to(case)
        )

    def _join(self, hold: Hold, case: Case, refusal: Refusal) -> Hold:
        assert case.deleted
        others = None if case.releases == hold.spec.cases[0].releases else case.releases
        joined = JoinedDelete(
            at=refusal.at, rule=case.rule, deleted=case.deleted, target=case.target, releases=others, stakes=case.stakes
        )
        labels = _data_labels(case) | ({} if set(_subjects(case)) <= set(_subjects(hold.spec)) else {SUBJECT: _SEVERAL})
        patch = {"metadata": {"labels": labels}, "spec": {"joined": {case.deleted.uid: joined.to_json()}}}
        try:
            # No precondition, because remediate writes the status all the while. The admission policy checks instead.
            return Hold.of(self._kube.patch(_key(hold.id), patch))
        except Forbidden:
            if (latest := self.get(hold.id)) and not latest.spec.has_an_answer:
                raise
            raise Conflict(409, f"Hold {hold.id} was answered meanwhile") from None

    def decide(self, hold: Hold, decision: Decision | None, agreements: Sequence[Decision] = ()) -> Hold:
        """With no decision it stores only the agreements. Fails with Conflict if the Hold has changed meanwhile."""
        spec: Json = {"agreements": [each.to_json() for each in agreements] or None}
        if decision:
            # Every field is sent, so that nothing of an earlier answer is merged into this one.
            spec["decision"] = decision.model_dump(mode="json", by_alias=True)
        return Hold.of(self._kube.patch(_key(hold.id), {"spec": spec}, hold.resource_version))

    def set_status(self, hold: Hold, status: HoldStatus) -> Hold:
        metadata = {"name": hold.id, "resourceVersion": hold.resource_version}
        obj = {"apiVersion": HOLD_API_VERSION, "kind": HOLD.kind, "metadata": metadata}
        return Hold.of(self._kube.replace(obj | {"status": status.to_json()}, "status"))

    def end_refusal(self, hold: Hold, if_unchanged: bool = True) -> None:
        self._kube.patch(
            _key(hold.id), {"metadata": {"labels": {REFUSING: None}}}, hold.resource_version if if_unchanged else None
        )

    def request_plan(self, hold: Hold, request: str) -> None:
        self._kube.patch(_key(hold.id), {"metadata": {"annotations": {PLAN_REQUEST: request}}})

    def note_outline(self, hold: Hold, outline: Outline) -> None:
        self._kube.patch(_key(hold.id), {"metadata": {"annotations": {OUTLINE: json.dumps(outline.to_json())}}})

    def delete(self, hold: Hold) -> None:
        is_bare_request = hold.spec.operation in ASKED_FOR and not hold.spec.decision
        if hold.spec.quorums and not is_bare_request:
            # The admission policy lets nobody delete such a Hold by mistake.
            self._kube.patch(_key(hold.id), {"metadata": {"annotations": {BYPASS: "true"}}}, hold.resource_version)
        self._kube.delete(_key(hold.id), hold.uid)

    def _note_attempt(self, hold: Hold, refusal: Refusal, labels: dict[str, str], refused: bool) -> Hold:
        spec: Json = {}
        if reopens(hold, refusal, refused, refusal.at):
            spec["round"] = hold.spec.round + 1
        last = hold.spec.last_refusal
        just_noted = last is not None and last.record == refusal.record and refusal.at - last.at < _SAME_ATTEMPT
        if not spec and (not refused or (just_noted and hold.labelled_refusing == bool(labels))):
            return hold
        # An attempt that names no record must not end the refusal of one that did.
        if refusal.record or not hold.refuses(refusal.at):
            spec["lastRefusal"] = refusal.model_dump(mode="json", by_alias=True)
        patch = {"metadata": {"labels": labels}, "spec": spec}
        return Hold.of(self._kube.patch(_key(hold.id), patch, hold.resource_version))

    def matching(self, selector: str) -> list[Hold]:
        def read() -> list[Hold]:
            return [hold for obj in self._kube.list(HOLD, labels=selector) if (hold := _readable(obj))]

        return list(self._kube.shared.read((HOLD.kind, selector), read))


def hold_object(name: str, spec: HoldSpec, labels: dict[str, str]) -> Json:
    subjects = _subjects(spec)
    subject = digest(str(subjects[0])) if len(subjects) == 1 else _SEVERAL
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
    subjects = [release.manager if release.remote and release.manager else release.ref for release in case.releases]
    return list(dict.fromkeys(subjects or ([case.deleted] if case.deleted else [])))


def _key(hold_id: str) -> ObjectKey:
    return ObjectKey.at(HOLD, hold_id)


def _readable(obj: Json) -> Hold | None:
    try:
        return Hold.of(obj)
    except BadInput as error:
        log.warning("%s", error)
        return None
