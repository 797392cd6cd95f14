"""Finds Holds, and writes to those that are there."""

import json
import logging
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial

from helmhold.adapters.delete_blocks import remove_block
from helmhold.adapters.hold_directory import FEW, HoldDirectory
from helmhold.adapters.hold_objects import (
    SEVERAL,
    hold_key,
    hold_object,
    is_namespace_name,
    subject_of_undo,
    subjects_in,
)
from helmhold.adapters.kubernetes import Kube, NotServed
from helmhold.model.base import Json, digest, labels_of
from helmhold.model.case import ASKED_FOR, Case
from helmhold.model.decision import Decision
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.hold import HOLD_API_VERSION, Beginning, Hold, HoldSpec
from helmhold.model.hold_status import HoldStatus
from helmhold.model.intent_state import IntentUse, IntentUses
from helmhold.model.keys import HOLD, ObjectKey, ReleaseRef
from helmhold.model.migration import Outline
from helmhold.model.names import (
    BEGUN,
    BYPASS,
    DATA_IN,
    EXPECTS_INTENT,
    INTENT_USES,
    OUTLINE,
    PLAN_REQUEST,
    REFUSING,
    SUBJECT,
)
from helmhold.model.patches import merged
from helmhold.model.quorum import Quorum
from helmhold.model.undoing import UNDO_INBOX, UndoRequest

log = logging.getLogger(__name__)

# No object has this version. An apply that names it creates an absent object, and fails on any other.
_ONLY_IF_ABSENT = "1"


class Holds:
    def __init__(self, kube: Kube, directory: HoldDirectory | None = None) -> None:
        """A command does without a directory, because the Holds that it opens only ask for something."""
        self.kube = kube
        self._directory = directory

    def now(self) -> datetime:
        """The time that these Holds are judged by, which is their API server's."""
        return self.kube.now()

    def get(self, hold_id: str) -> Hold | None:
        obj = self.kube.get(hold_key(hold_id))
        return Hold.of(obj) if obj else None

    def get_if_readable(self, hold_id: str) -> Hold | None:
        return _readable(obj) if (obj := self.kube.get(hold_key(hold_id))) else None

    def all(self) -> list[Hold]:
        try:
            self.kube.resource(HOLD)
        except NotServed:
            raise HelmholdError(f"helmhold is not installed in cluster {self.kube.context}") from None
        return self.matching("")

    def about(self, subjects: Iterable[ReleaseRef | ObjectKey]) -> list[Hold]:
        """Holds that name one of these releases, remote managers or objects, and perhaps others."""
        values = {digest(str(subject)) for subject in subjects}
        return self.labelled(SUBJECT, [SEVERAL, *values]) if len(values) < 50 else self.matching("")

    def refusing(self, ref: ReleaseRef) -> list[Hold]:
        """Those whose refusal of this release's uninstall may still stand."""
        found = (hold for hold in self.about([ref]) if hold.labelled_refusing)
        return [hold for hold in found if hold.spec.release and hold.spec.release.ref == ref]

    def related_to(self, case: Case) -> list[Hold]:
        return self.about(subjects_in(case))

    def for_undo(self, request: UndoRequest) -> list[Hold]:
        return self.about([subject_of_undo(request)])

    def post_undo(self, case: Case) -> Hold:
        """Fails with Conflict while another request is in the inbox. RBAC can limit only an apply to one name."""
        obj = hold_object(UNDO_INBOX, HoldSpec(**dict(case)), {})
        return Hold.of(self.kube.apply(merged(obj, {"metadata": {"resourceVersion": _ONLY_IF_ABSENT}})))

    def with_intent_uses(self) -> list[Hold]:
        return self.matching(INTENT_USES)

    def with_data_in(self, namespace: str) -> list[Hold]:
        return self.labelled(DATA_IN + namespace) if is_namespace_name(namespace) else []

    def announce(self, hold: Hold) -> None:
        """Once this returns, every replica of the gate finds the Hold."""
        if self._directory:
            self._directory.announce(self.kube, hold)

    def set_quorums(self, hold: Hold, quorums: Sequence[Quorum]) -> Hold:
        patch = {"spec": {"quorums": [each.to_json() for each in quorums] or None}}
        return Hold.of(self.kube.patch(hold_key(hold.id), patch, hold.resource_version))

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
        return Hold.of(self.kube.patch(hold_key(hold.id), {"spec": spec} | metadata, hold.resource_version))

    def expect_intent(self, hold: Hold) -> Hold:
        patch = {"metadata": {"annotations": {EXPECTS_INTENT: str(hold.spec.round)}}}
        return (
            hold if hold.expects_intent == str(hold.spec.round) else Hold.of(self.kube.patch(hold_key(hold.id), patch))
        )

    def set_status(self, hold: Hold, status: HoldStatus) -> Hold:
        metadata = {"name": hold.id, "resourceVersion": hold.resource_version}
        obj = {"apiVersion": HOLD_API_VERSION, "kind": HOLD.kind, "metadata": metadata}
        return Hold.of(self.kube.replace(obj | {"status": status.to_json()}, "status"))

    def end_refusal(self, hold: Hold) -> None:
        """The label goes last, because it is what brings remediate back to a block that still stands."""
        remove_block(self.kube, hold)
        self.kube.patch(hold_key(hold.id), {"metadata": {"labels": {REFUSING: None}}}, hold.resource_version)

    def request_plan(self, hold: Hold, request: str) -> None:
        self.kube.patch(hold_key(hold.id), {"metadata": {"annotations": {PLAN_REQUEST: request}}})

    def note_outline(self, hold: Hold, outline: Outline) -> None:
        self.kube.patch(hold_key(hold.id), {"metadata": {"annotations": {OUTLINE: json.dumps(outline.to_json())}}})

    def note_beginning(self, hold: Hold, now: datetime) -> Hold:
        assert hold.decision
        begun = Beginning(answer=hold.decision.id, at=now, snapshots=hold.status.snapshots)
        patch = {"metadata": {"annotations": {BEGUN: json.dumps(begun.to_json())}}}
        return Hold.of(self.kube.patch(hold_key(hold.id), patch))

    def delete(self, hold: Hold) -> None:
        is_bare_request = hold.spec.operation in ASKED_FOR and not hold.spec.decision
        if hold.spec.quorums and not is_bare_request:
            # The admission policy lets nobody delete such a Hold by mistake.
            self.kube.patch(hold_key(hold.id), {"metadata": {"annotations": {BYPASS: "true"}}}, hold.resource_version)
        self.kube.delete(hold_key(hold.id), hold.uid)

    def labelled(self, label: str, values: Sequence[str] = ("true",)) -> list[Hold]:
        """Each is read live. A label that was put on later than the Hold's last announcement can be missed."""
        directory = self._directory
        if directory and directory.is_complete(self.kube) and len(names := directory.labelled(label, values)) <= FEW:
            found = (self.kube.shared.read(key, partial(self.kube.get, key)) for key in map(hold_key, sorted(names)))
            return [hold for obj in found if obj and labels_of(obj).get(label) in values and (hold := _readable(obj))]
        return self.matching(f"{label} in ({','.join(values)})")

    def matching(self, selector: str) -> list[Hold]:
        def read() -> list[Hold]:
            return [hold for obj in self.kube.list(HOLD, labels=selector) if (hold := _readable(obj))]

        return list(self.kube.shared.read((HOLD.kind, selector), read))


def _readable(obj: Json) -> Hold | None:
    try:
        return Hold.of(obj)
    except BadInput as error:
        log.warning("%s", error)
        return None
