"""Line 2: Helm's writes to its own records."""

from collections.abc import Sequence
from datetime import timedelta

from helmhold.model.admission import ADMIT, Reply
from helmhold.model.case import Rule
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.names import ADMITTED, FIELD_MANAGER
from helmhold.model.policy import Mode
from helmhold.model.record import RecordHead, Status, decode_record
from helmhold.rules.verdict import Action
from helmhold.stages.gate.review import Review, refusal
from helmhold.stages.survey.attempts import uninstall_attempt, upgrade_attempt
from helmhold.stages.survey.deletions import record_deletion_attempt

# How long after a refused mark Helm gets to its purge, when nothing before that fails.
_PURGE_FOLLOWS = timedelta(seconds=15)


def answer(review: Review, head: RecordHead) -> Reply:
    request = review.request
    if request.field_manager == FIELD_MANAGER:
        return ADMIT
    if request.operation == "DELETE":
        return _record_delete(review, head)
    if request.operation == "CREATE":
        return _upgrade(review, head) if head.status in (Status.PENDING_UPGRADE, Status.PENDING_ROLLBACK) else ADMIT
    stored = RecordHead.of(request.old or {})
    if stored and head.status in (Status.UNINSTALLING, Status.UNINSTALLED):
        return _mark(review, head, stored)
    if stored and (stored.status, head.status) == (Status.DEPLOYED, Status.SUPERSEDED):
        return _supersede(review, head)
    return ADMIT


def _mark(review: Review, head: RecordHead, stored: RecordHead) -> Reply:
    """If the Hold cannot be written this raises, the mark is stored, and the record carries the signal."""
    if stored.status == Status.UNINSTALLED:
        return ADMIT
    if stored.admitted and stored.status == Status.UNINSTALLING:
        # Helm writes each record from scratch, which would erase the note.
        return _note_admission(review, stored.admitted_by)
    history = _history(review, head)
    if not history or history.newest.revision != head.revision:
        return ADMIT
    attempt = uninstall_attempt(review.survey, history, review.request.user, head.writer)
    found = review.judge(attempt)
    if found.action == Action.HOLD:
        return review.hold(attempt.case, head.model_copy(update={"uid": history.newest.uid}))
    if attempt.case.stakes.ungated:
        _end_overtaken_refusals(review, head)
    reply = review.let_pass(attempt, found)
    # The mark overwrites the status that this verdict rests on, so line 3 could not reach it again.
    return reply if attempt.protection.mode == Mode.OBSERVE else _note_admission(review, found.approvals)


def _note_admission(review: Review, approvals: Sequence[str]) -> Reply:
    return review.patched({"metadata": {"annotations": {ADMITTED: " ".join(approvals)}}})


def _upgrade(review: Review, head: RecordHead) -> Reply:
    history = _history(review, head)
    if not history or not history.installed or head.revision <= history.newest.revision:
        return ADMIT
    new = decode_record(review.request.obj)
    attempt = upgrade_attempt(review.survey, history, head, new, review.request.user)
    reply = review.decide(attempt) if attempt else ADMIT
    if not reply.refusal:
        _end_overtaken_refusals(review, head)
    return reply


def _end_overtaken_refusals(review: Review, head: RecordHead) -> None:
    """The policy that guards ungated objects cannot see that a refusal is overtaken, and Helm will not wait."""
    for hold in [] if review.request.dry_run else _holds_of_refused_marks(review, head):
        if hold.spec.stakes.ungated and not hold.approves(review.survey.now):
            review.holds.end_refusal(hold, if_unchanged=False)


def _supersede(review: Review, head: RecordHead) -> Reply:
    """With --keep-history and nothing to delete, this is the last write of a refused uninstall."""
    holds = _holds_of_refused_marks(review, head)
    history = _history(review, head) if holds else None
    hold = next((hold for hold in holds if history and _is_of_newest(hold, history)), None)
    return refusal(hold.spec, hold) if hold and hold.refuses(review.survey.now) else ADMIT


def _record_delete(review: Review, head: RecordHead) -> Reply:
    if head.status == Status.SUPERSEDED:
        return _purge_or_pruning(review, head)
    history, user = _history(review, head), review.request.user
    if not history or not history.installed or history.being_removed:
        return ADMIT
    if head.uid not in (history.running.uid, history.newest.uid):
        return _purge_or_pruning(review, head)
    # Pruning to a very short history takes a failed record even when it is the newest.
    may_be_pruning = head.status == Status.FAILED
    if may_be_pruning and history.deployed:
        return ADMIT
    for hold in _holds_of_refused_marks(review, head):
        if _is_of_newest(hold, history) and hold.approves(review.survey.now):
            return ADMIT
        if _is_of_newest(hold, history) and hold.refuses(review.survey.now):
            return refusal(hold.spec, hold)
    if history.marked_unseen:
        marked = uninstall_attempt(review.survey, history, user, history.newest.writer)
        return review.hold(marked.case, history.newest) if review.judge(marked).action == Action.HOLD else ADMIT
    attempt = (
        None if may_be_pruning else record_deletion_attempt(review.survey, review.request.obj, head, history, user)
    )
    return review.decide(attempt) if attempt else ADMIT


def _purge_or_pruning(review: Review, head: RecordHead) -> Reply:
    """Both delete the oldest record first. A refused uninstall gets this far only if no DELETE has failed."""
    for hold in _holds_of_refused_marks(review, head):
        spec, now = hold.spec, review.survey.now
        # When Flux changes the namespace, it sends the deletes to the new one, where they find nothing.
        gets_this_far = (
            not (spec.stakes.data or spec.stakes.other_objects) or spec.rule == Rule.RELEASE_NAMESPACE_CHANGED
        )
        refused = spec.last_refusal
        just_now = refused and refused.by == review.request.user and now - refused.at < _PURGE_FOLLOWS
        if (
            gets_this_far
            and just_now
            and hold.refuses(now)
            and (history := _history(review, head))
            and _is_of_newest(hold, history)
        ):
            return refusal(spec, hold)
    return ADMIT


def _history(review: Review, head: RecordHead) -> History | None:
    return review.survey.records.history(head.ref, [head.key.group_kind])


def _holds_of_refused_marks(review: Review, head: RecordHead) -> list[Hold]:
    holds = (hold for hold in review.holds.refusing() if hold.spec.release and hold.spec.release.ref == head.ref)
    return sorted(holds, key=lambda hold: not hold.approves(review.survey.now))


def _is_of_newest(hold: Hold, history: History) -> bool:
    refused = hold.spec.last_refusal
    return refused is not None and refused.record == history.newest.uid and not history.being_removed
