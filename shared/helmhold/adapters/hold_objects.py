"""A Hold as the API server stores it, with the labels by which it is found."""

import re

from helmhold.model.base import Json, digest
from helmhold.model.bursts import home_of
from helmhold.model.case import Case, Operation
from helmhold.model.hold import HOLD_API_VERSION, HoldSpec
from helmhold.model.keys import HOLD, ObjectKey, ReleaseRef
from helmhold.model.names import DATA_IN, DELETING, SUBJECT
from helmhold.model.patches import merged
from helmhold.model.text import printable
from helmhold.model.undoing import UndoRequest

# The subject label of a Hold that is about several releases. Every look-up includes these.
SEVERAL = "several"


def hold_object(name: str, spec: HoldSpec, labels: dict[str, str]) -> Json:
    subjects = subjects_in(spec)
    subject = digest(str(subjects[0])) if len(subjects) == 1 else SEVERAL
    if spec.operation == Operation.REPLACE or spec.undo:
        labels = labels | {DELETING: "true"}
    return {
        "apiVersion": HOLD_API_VERSION,
        "kind": HOLD.kind,
        "metadata": {"name": name, "labels": labels | data_labels(spec) | {SUBJECT: subject}},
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


def data_labels(case: Case) -> dict[str, str]:
    return {DATA_IN + namespace: "true" for namespace in data_namespaces(case)}


def subjects_in(case: Case) -> list[ReleaseRef | ObjectKey]:
    """A remote release is known here only through its manager."""
    if case.undo:
        return [subject_of_undo(case.undo)]
    subjects = [release.manager if release.remote and release.manager else release.ref for release in case.releases]
    return list(dict.fromkeys(subjects or ([case.deleted] if case.deleted else [])))


def subject_of_undo(request: UndoRequest) -> ObjectKey:
    """It is no release's, so that a yes to an undo is never taken for a yes to a removal."""
    return ObjectKey.at(HOLD, request.name, request.namespace or "")


def hold_key(hold_id: str) -> ObjectKey:
    return ObjectKey.at(HOLD, hold_id)
