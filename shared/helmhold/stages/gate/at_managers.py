"""Line 1: a write that would make a manager uninstall is admitted with the pause already set.

It opens no Hold. Admitted does not mean stored, so remediate does that once it sees the object.
"""

from helmhold.managers.base import Managed, disown_pause_patch
from helmhold.model.admission import ADMIT, Reply
from helmhold.model.base import Json, annotations_of, is_terminating
from helmhold.model.hold import Answer
from helmhold.model.names import FIELD_MANAGER, PAUSED, REQUESTED_BY
from helmhold.rules.verdict import Action, Attempt
from helmhold.stages.gate.review import Review
from helmhold.stages.survey.attempts import risk_attempts


def answer(review: Review) -> Reply:
    request = review.request
    if request.field_manager == FIELD_MANAGER or request.old is None:
        return ADMIT
    # The status in a write to the main resource is not what gets stored.
    obj = request.obj | {"status": request.old.get("status")}
    managed = review.survey.managed(obj, before=request.old)
    if managed.manager.is_paused_by_us(request.old):
        return _keep_our_pause(review, managed, request.old)
    warnings = [f"helmhold: {orphan.message}" for orphan in managed.manager.orphans(request.old, obj)]
    for attempt in risk_attempts(review.survey, managed, request.user):
        found = review.judge(attempt)
        if found.action == Action.REPORT:
            warnings += review.let_pass(attempt, found).warnings
        elif found.action == Action.HOLD and not _was_resumed(review, attempt):
            return _pause(review, managed, attempt)
    return Reply(warnings=tuple(warnings))


def _pause(review: Review, managed: Managed, attempt: Attempt) -> Reply:
    case = attempt.case
    following = case.fix if review.request.dry_run else f"{case.fix} Next: helmhold show {case.hold_id}"
    if managed.paused:
        return Reply(warnings=(f"helmhold: {case.message}", f"helmhold: that is held when it is resumed. {following}"))
    patch = managed.manager.pause_patch(managed.obj, case.subject, review.request.user)
    stored = "would be stored" if review.request.dry_run else "is stored"
    return review.patched(
        patch, f"helmhold: {case.message}", f"helmhold: it {stored} {managed.manager.paused_word}. {following}"
    )


def _keep_our_pause(review: Review, managed: Managed, old: Json) -> Reply:
    if managed.manager.owner_claims_pause(managed.obj, review.request.field_manager):
        # Its owner now wants it paused too, so it is no longer ours to lift.
        return review.patched(disown_pause_patch())
    ours = annotations_of(old)
    patch = managed.manager.pause_patch(managed.obj, ours[PAUSED], ours.get(REQUESTED_BY, review.request.user))
    warnings = [f"helmhold: {risk.message}" for risk in managed.risks if risk.certain]
    if (warnings or not managed.paused) and not is_terminating(managed.obj):
        stays = f"{managed.ref} stays {managed.manager.paused_word}"
        warnings.append(f"helmhold: {stays} until its Hold is settled. Next: helmhold holds")
    return review.patched(patch, *warnings)


def _was_resumed(review: Review, attempt: Attempt) -> bool:
    hold = review.holds.get(attempt.case.hold_id)
    return hold is not None and not hold.closed and hold.answer == Answer.RESUME
