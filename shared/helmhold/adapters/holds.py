"""Reads and writes Holds."""

import logging
from collections.abc import Iterable
from datetime import timedelta

from helmhold.adapters.kubernetes import Conflict, Kube, NotServed
from helmhold.managers.retries import reopens
from helmhold.model.base import Json, digest
from helmhold.model.case import Case
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.hold import HOLD, HOLD_API_VERSION, Decision, Hold, HoldSpec, HoldStatus, Refusal
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.names import REFUSING, SUBJECT

log = logging.getLogger(__name__)

# The subject label of a Hold that is about several releases. Every look-up includes these.
_SEVERAL = "several"
# Helm writes its mark more than once, and controllers retry quickly.
_SAME_ATTEMPT = timedelta(seconds=5)
_TRIES = 8


class Holds:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def get(self, hold_id: str) -> Hold | None:
        obj = self._kube.get(_key(hold_id))
        return Hold.of(obj) if obj else None

    def all(self) -> list[Hold]:
        try:
            self._kube.resource(HOLD)
        except NotServed:
            raise HelmholdError(f"helmhold is not installed in cluster {self._kube.context}") from None
        return self.matching("")

    def refusing(self) -> list[Hold]:
        return self._kube.shared.read(REFUSING, lambda: self.matching(REFUSING))

    def about(self, subjects: Iterable[ReleaseRef | ObjectKey]) -> list[Hold]:
        """Holds that name one of these releases, remote managers or objects, and perhaps others."""
        values = {digest(str(subject)) for subject in subjects}
        return self.matching(f"{SUBJECT} in ({','.join([_SEVERAL, *values])})" if len(values) < 50 else "")

    def related_to(self, case: Case) -> list[Hold]:
        return self.about(_subjects(case))

    def open(self, case: Case, refusal: Refusal, approval_lasts: timedelta, refused: bool = True) -> Hold:
        """Create the case's Hold, or note one more attempt on it. Racing callers get the same Hold."""
        labels = {REFUSING: "true"} if refusal.record else {}
        for _ in range(_TRIES):
            try:
                if hold := self.get(case.hold_id):
                    return self._note_attempt(hold, refusal, labels, refused)
                seconds = int(approval_lasts.total_seconds())
                spec = HoldSpec(**dict(case), last_refusal=refusal, approval_seconds=seconds)
                return Hold.of(self._kube.create(hold_object(case.hold_id, spec, labels)))
            except Conflict:
                continue
        raise Conflict(409, f"Hold {case.hold_id} keeps changing")

    def decide(self, hold: Hold, decision: Decision) -> Hold:
        """Fails with Conflict if the Hold has changed since it was read."""
        # Every field is sent, so that nothing of an earlier answer is merged into this one.
        patch = {"spec": {"decision": decision.model_dump(mode="json", by_alias=True)}}
        return Hold.of(self._kube.patch(_key(hold.id), patch, hold.resource_version))

    def set_status(self, hold: Hold, status: HoldStatus) -> Hold:
        metadata = {"name": hold.id, "resourceVersion": hold.resource_version}
        obj = {"apiVersion": HOLD_API_VERSION, "kind": HOLD.kind, "metadata": metadata}
        return Hold.of(self._kube.replace(obj | {"status": status.to_json()}, "status"))

    def end_refusal(self, hold: Hold, if_unchanged: bool = True) -> None:
        self._kube.patch(
            _key(hold.id), {"metadata": {"labels": {REFUSING: None}}}, hold.resource_version if if_unchanged else None
        )

    def delete(self, hold: Hold) -> None:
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
        holds = []
        for obj in self._kube.list(HOLD, labels=selector):
            try:
                holds.append(Hold.of(obj))
            except BadInput as error:
                log.warning("%s", error)
        return holds


def hold_object(name: str, spec: HoldSpec, labels: dict[str, str]) -> Json:
    subjects = _subjects(spec)
    subject = digest(str(subjects[0])) if len(subjects) == 1 else _SEVERAL
    return {
        "apiVersion": HOLD_API_VERSION,
        "kind": HOLD.kind,
        "metadata": {"name": name, "labels": labels | {SUBJECT: subject}},
        "spec": spec.to_json() | {"fingerprint": spec.fingerprint},
    }


def _subjects(case: Case) -> list[ReleaseRef | ObjectKey]:
    """A remote release is known here only through its manager."""
    subjects = [release.manager if release.remote and release.manager else release.ref for release in case.releases]
    return list(dict.fromkeys(subjects or ([case.deleted] if case.deleted else [])))


def _key(hold_id: str) -> ObjectKey:
    return ObjectKey.at(HOLD, hold_id)
