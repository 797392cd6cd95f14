"""The patch and the warnings with which a write to a manager is stored paused."""

from helmhold.guard.pure.rulings import Admit
from helmhold.managers.base import Managed
from helmhold.model.admission import AdmissionRequest
from helmhold.model.base import annotations_of, is_terminating
from helmhold.model.case import Case
from helmhold.model.names import PAUSED, REQUESTED_BY


def pause(managed: Managed, case: Case, request: AdmissionRequest) -> Admit:
    following = case.fix if request.dry_run else f"{case.fix} Next: helmhold show {case.hold_id}"
    if managed.paused:
        return Admit((f"helmhold: {case.message}", f"helmhold: that is held when it is resumed. {following}"))
    stored = "would be stored" if request.dry_run else "is stored"
    warnings = (f"helmhold: {case.message}", f"helmhold: it {stored} {managed.manager.paused_word}. {following}")
    return Admit(warnings, managed.manager.pause_patch(managed.obj, case.subject, request.user))


def keep_pause(managed: Managed, request: AdmissionRequest) -> Admit:
    ours = annotations_of(request.old or {})
    patch = managed.manager.pause_patch(managed.obj, ours[PAUSED], ours.get(REQUESTED_BY, request.user))
    warnings = [f"helmhold: {risk.message}" for risk in managed.risks if risk.certain]
    if (warnings or not managed.paused) and not is_terminating(managed.obj):
        stays = f"{managed.ref} stays {managed.manager.paused_word}"
        warnings.append(f"helmhold: {stays} until its Hold is settled. Next: helmhold holds")
    return Admit(tuple(warnings), patch)
