"""The facts of a request, stated outright, and the pieces that the tables build them from."""

from dataclasses import dataclass

from helmhold.gate.admission import AdmissionRequest
from helmhold.gate.facts import RequestType, UnseenMark
from helmhold.gate.verdict import Attempt
from helmhold.managers import MANAGERS
from helmhold.managers.base import Managed
from helmhold.model.history import History
from helmhold.model.hold import Refusal
from helmhold.model.keys import Kind
from helmhold.model.names import ADMITTED
from helmhold.model.patches import apply_merge_patch
from helmhold.model.policy import Protection
from helmhold.model.record.head import RecordHead
from tests.support import builders, objects
from tests.support.builders import NOW

USER = "deployer"


@dataclass
class Situation:
    """What `gate.facts.Facts` describes. Whatever a row does not mention is absent from the cluster."""

    request: AdmissionRequest
    # What the request itself destroys.
    destroys: Attempt | None = None
    holds: tuple = ()
    history: History | None = None
    unseen_marks: tuple = ()
    refused_marks: tuple = ()
    refused_uninstalls: tuple = ()
    holds_that_delete: tuple = ()
    holds_of_manager: tuple = ()
    learning_hold: object = None
    replacement: Attempt | None = None
    values_to_carry: object = None
    risk_attempts: tuple = ()
    has_guarded_data: bool = False
    can_be_held_alone: bool = False
    namespace_is_terminating: bool = False
    now: object = NOW

    @property
    def type(self):
        return RequestType.of(self.request, self.head)

    @property
    def head(self):
        return RecordHead.of(self.request.obj)

    @property
    def stored_head(self):
        return RecordHead.of(self.request.old)

    @property
    def managed(self):
        obj = self.request.obj
        manager = MANAGERS[Kind.of(obj)]
        return Managed(manager, obj, manager.installed(obj), {})

    def attempt(self, leaving=()):
        is_leaving = self.destroys and self.destroys.case.release.ref in leaving
        return None if is_leaving else self.destroys

    def holds_related_to(self, case):
        return self.holds

    def hold_of(self, case):
        return next((hold for hold in self.holds if hold.id == case.hold_id), None)


def _request(operation, new=None, old=None, user=USER, dry_run=False, **options):
    fields = {"user_info": {"username": user}, "dry_run": dry_run, "options": options}
    return AdmissionRequest(uid="1", operation=operation, new=new, old=old, **fields)


def create(obj, **more):
    return _request("CREATE", new=obj, **more)


def update(old, new, **more):
    return _request("UPDATE", new=new, old=old, **more)


def delete(obj, **more):
    return _request("DELETE", old=obj, **more)


def live(manifest, uid="object-1"):
    return apply_merge_patch(objects.within("shop", manifest), {"metadata": {"uid": uid}})


def record(revision, status, admitted_by=None):
    """`admitted_by` is the note that the gate leaves on a mark that it lets through."""
    note = {} if admitted_by is None else {"metadata": {"annotations": {ADMITTED: admitted_by}}}
    return apply_merge_patch(builders.record(revision, status), note)


def history(*statuses, admitted_by=None):
    """One record for each status, from revision 1 on."""
    records = [record(revision, status) for revision, status in enumerate(statuses, 1)]
    records[-1] = record(len(statuses), statuses[-1], admitted_by)
    return History(tuple(map(RecordHead.of, records)))


def attempt(case=None, **protection):
    return Attempt(case or builders.case(), Protection(**protection))


def unseen(uninstall):
    return (UnseenMark(history("uninstalling").newest, uninstall),)


def refused(case=None, answer=None, when=NOW):
    """The Hold of an uninstall whose mark was refused."""
    return builders.hold(case, answer, last_refusal=Refusal(at=when, by=USER, record="record-1"))
