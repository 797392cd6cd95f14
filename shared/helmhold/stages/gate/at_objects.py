"""Line 3: deletes and delete hooks. Helm only logs a refused mark and carries on, so this is what stops it."""

import logging
from dataclasses import replace

from helmhold.adapters.records import RecordGone
from helmhold.managers import MANAGERS
from helmhold.managers.base import object_ref
from helmhold.model.admission import ADMIT, Reply
from helmhold.model.base import annotations_of, dig, is_terminating
from helmhold.model.case import ORPHANING
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.keys import STATEFUL_SET, Kind, ObjectKey, ReleaseRef
from helmhold.model.names import HELM_RELEASE_NAME
from helmhold.model.record import Record, RecordHead
from helmhold.rules.verdict import Action
from helmhold.stages.gate.review import Review, refusal
from helmhold.stages.survey.attempts import uninstall_attempt
from helmhold.stages.survey.deletions import deletion_attempt

log = logging.getLogger(__name__)


def answer(review: Review, after_refusal: bool) -> Reply:
    """`after_refusal` changes only the order of the reads: the rest of that uninstall is likely to come next."""
    if _is_handed_over(review):
        return ADMIT
    leaving: set[ReleaseRef] = set()
    if after_refusal and (reply := _part_of_refused_uninstall(review, set())):
        return ADMIT if _namespace_is_going(review) else reply
    # Marks first: remediate writes the Hold before it repairs a mark, so in this order one of the two is seen.
    marks = _marked_records(review)
    reply = _part_of_refused_uninstall(review, leaving) or _part_of_marked_uninstall(review, marks, leaving)
    if reply:
        return ADMIT if _namespace_is_going(review) else reply
    if review.request.operation != "DELETE":
        return ADMIT
    request = review.request
    # The usual way to change a set's claim templates. The claims stay.
    if request.orphans_dependents and Kind.of(request.obj) == STATEFUL_SET:
        return ADMIT
    attempt = deletion_attempt(review.survey, request.obj, request.user, leaving)
    if attempt and request.orphans_dependents:
        attempt = replace(attempt, case=attempt.case.model_copy(update={"target": ORPHANING}))
    return review.decide(attempt) if attempt and not _namespace_is_going(review) else ADMIT


def _marked_records(review: Review) -> list[RecordHead]:
    # Hooks name no release, and data must depend neither on what its metadata says nor on a cache.
    if review.request.operation != "DELETE" or _can_be_held_alone(review):
        return review.survey.records.marked()
    return review.survey.records.marked_near(annotations_of(review.request.obj).get(HELM_RELEASE_NAME, ""))


def _can_be_held_alone(review: Review) -> bool:
    return Kind.of(review.request.obj) in (*review.survey.policy.all_data_kinds, STATEFUL_SET, *MANAGERS)


def _part_of_refused_uninstall(review: Review, leaving: set[ReleaseRef]) -> Reply | None:
    now = review.survey.now
    # Approvals first: one of them outweighs an older refusal of the same release.
    for hold in sorted(review.holds.refusing(), key=lambda hold: not hold.approves(now)):
        history = _history_at_refusal(review, hold) if hold.approves(now) or hold.refuses(now) else None
        if not history or history.ref in leaving or not _uninstall_includes(review, history.newest):
            continue
        if hold.approves(now):
            leaving.add(history.ref)
        elif not (_can_be_held_alone(review) and _is_approved_alone(review, history.ref)):
            return refusal(hold.spec, hold)
    return None


def _history_at_refusal(review: Review, hold: Hold) -> History | None:
    """The release's records, if they still stand as they did when the Hold's mark was refused."""
    refused, release, records = hold.spec.last_refusal, hold.spec.release, review.survey.records
    if not refused or not refused.record or not release:
        return None
    if (known := records.remembered(refused.record)) and not _includes(review, known):
        return None
    history = records.history(release.ref)
    # A newer record is a fix-forward upgrade, whose own deletes and hooks must run.
    return history if history and history.newest.uid == refused.record and not history.being_removed else None


def _part_of_marked_uninstall(review: Review, marks: list[RecordHead], leaving: set[ReleaseRef]) -> Reply | None:
    """A mark that the gate never saw is judged now."""
    for mark in marks:
        if mark.admitted or mark.ref in leaving or not _uninstall_includes(review, mark):
            continue
        history = review.survey.records.history(mark.ref, [mark.key.group_kind])
        if not history or history.newest.uid != mark.uid:
            continue
        attempt = uninstall_attempt(review.survey, history, review.request.user, mark.writer)
        if review.judge(attempt).action != Action.HOLD:
            leaving.add(mark.ref)
            continue
        try:
            return review.hold(attempt.case, mark)
        except HelmholdError as error:
            log.warning("gate: refusing without a Hold: %s", error)
            return Reply(refusal=f"helmhold: {attempt.case.message} It is held, but no Hold could be written: {error}")
    return None


def _uninstall_includes(review: Review, head: RecordHead) -> bool:
    try:
        return _includes(review, review.survey.records.read(head))
    except RecordGone:
        return False
    except BadInput:
        # A record that cannot be read must not stop every other release's deletes.
        return annotations_of(review.request.obj).get(HELM_RELEASE_NAME) == head.ref.name


def _includes(review: Review, record: Record) -> bool:
    obj = review.request.obj
    key = ObjectKey.of(obj)
    if review.request.operation == "DELETE":
        found = record.manifest.find(key)
        return found is not None and not found.kept
    generated = key.model_copy(update={"name": ""}) if dig(obj, "metadata", "generateName") else key
    return any(record.delete_hooks.find(candidate) for candidate in (key, generated))


def _is_approved_alone(review: Review, ref: ReleaseRef) -> bool:
    deleted = object_ref(review.request.obj)
    return any(hold.spec.deleted == deleted and hold.approves(review.survey.now) for hold in review.holds.about([ref]))


def _is_handed_over(review: Review) -> bool:
    obj = review.request.obj
    manager = MANAGERS.get(Kind.of(obj))
    if not manager or review.request.operation != "DELETE" or not manager.is_paused(obj):
        return False
    holds = review.holds.about([object_ref(obj), *manager.claims(obj)])
    return any(h.hands_over(review.survey.now) and object_ref(obj) in h.spec.managers for h in holds)


def _namespace_is_going(review: Review) -> bool:
    name = ObjectKey.of(review.request.obj).namespace
    return bool(name) and is_terminating(review.survey.namespace(name))
