"""`undo` for somebody who has no key: the running helmhold plans it and carries it out."""

import contextlib
import time
import uuid

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict, Forbidden, Kube, NotServed
from helmhold.cli.answers import GivenAnswer, checked_caller, record_answer, who_is_awaited
from helmhold.cli.holds import find_hold
from helmhold.cli.options import Format
from helmhold.cli.output import confirm, warn
from helmhold.cli.undo_output import question_for, report_undo, show_plans
from helmhold.cli.waiting import await_hold
from helmhold.holds.answering import answer_hold
from helmhold.holds.undoing import hold_to_share, undo_case
from helmhold.model.decision import Answer
from helmhold.model.errors import HelmholdError, Refused
from helmhold.model.hold import Hold
from helmhold.model.keys import HOLD
from helmhold.model.undoing import Undoing, UndoRequest
from helmhold.wiring import parts

_TAKEN_UP_SECONDS = 45
_PLANNED_SECONDS = 300
_POLL_SECONDS = 0.2
_BY_HAND = "With --store and --key-file, this command needs no running helmhold"


def ask_helmhold(kube: Kube, request: UndoRequest, yes: bool, timeout: int, output: Format) -> None:
    holds = parts.holds(kube)
    hold = _hold_for(kube, holds, request)
    # A Hold that was made for this very request can have ended by now too, but its result is fresh.
    ended_before = hold if hold.closed and hold.spec.undo != request else None
    hold = await_hold(holds, hold, lambda h: h.closed or h.status.undo is not None, _PLANNED_SECONDS, insist=True)
    undoing = _undoing(hold)
    # `undo ID` also joins the Hold of a rewind.
    request = request.model_copy(update={"rewind": hold.spec.undo and hold.spec.undo.rewind})
    if undoing.problem:
        raise (Refused if undoing.is_refusal else HelmholdError)(undoing.problem)
    show_plans(undoing.plans, hold.spec.undo or request, output)
    if request.dry_run or not any(plan.has_work for plan in undoing.plans):
        report_undo(undoing.plans, [], request, output, ended_before)
        return
    if not (hold.closed or undoing.has_begun or hold.approves(kube.now())):
        hold = _approved(kube, holds, hold, request, GivenAnswer(Answer.APPROVE, "", yes, output))
    hold = _watched(holds, hold, timeout)
    undoing, ended = _undoing(hold), hold.status.outcome
    is_checked = all(part.shortfalls is not None for part in undoing.parts)
    stopped = [] if is_checked or not ended else [f"Hold {hold.id} has ended: {ended.reason}."]
    report_undo(undoing.plans, [*stopped, *undoing.shortfalls], request, output, ended_before)


def _undoing(hold: Hold) -> Undoing:
    if not hold.status.undo:
        raise Refused(f"Hold {hold.id} has ended: {hold.status.outcome and hold.status.outcome.reason}")
    return hold.status.undo


def _hold_for(kube: Kube, holds: Holds, request: UndoRequest) -> Hold:
    try:
        kube.resource(HOLD)
    except NotServed:
        raise HelmholdError(f"helmhold is not installed in cluster {kube.context}. {_BY_HAND}") from None
    if not request.namespace and (named := find_hold(holds, request.name)).spec.undo:
        return named
    if shared := hold_to_share(request, holds.for_undo(request), kube.now()):
        return shared
    case = undo_case(kube.context, request, kube.whoami(), uuid.uuid4().hex)
    gives_up, is_posted = time.monotonic() + _TAKEN_UP_SECONDS, False
    while time.monotonic() < gives_up:
        if is_posted and (hold := holds.get(case.hold_id)):
            return hold
        try:
            # Somebody else's request can be in the inbox for a moment.
            with contextlib.suppress(Conflict):
                is_posted = is_posted or holds.post_undo(case) is not None
        except Forbidden as error:
            raise HelmholdError(f"asking for an undo takes the role helmhold-approver ({error})") from None
        time.sleep(_POLL_SECONDS)
    raise Refused(f"helmhold has not taken the request up, and nothing was changed. Is it running? {_BY_HAND}")


def _approved(kube: Kube, holds: Holds, hold: Hold, request: UndoRequest, reply: GivenAnswer) -> Hold:
    try:
        who = checked_caller(kube, hold, reply)
        confirm(question_for(request, _undoing(hold).cluster), reply.yes)
    except HelmholdError:
        # A request that somebody else has agreed to, or has made, is theirs to call off.
        if not hold.spec.has_an_answer and hold.spec.requester == (user := kube.whoami()):
            with contextlib.suppress(HelmholdError):
                answer_hold(holds, hold.id, hold.question, Answer.REJECT, user, "cli")
        raise
    hold = record_answer(holds, hold, reply, who)
    if waiting := who_is_awaited(hold, Answer.APPROVE, kube.now()):
        raise Refused(f"nothing was changed yet. {waiting}, or this same command")
    return hold


def _watched(holds: Holds, hold: Hold, timeout: int) -> Hold:
    told = set[str]()

    def has_ended(latest: Hold) -> bool:
        undoing = _undoing(latest)
        written = sum(len(part.memory.taken) for part in undoing.parts)
        for line in (*undoing.told, *([f"Steps taken: {written}."] if written else [])):
            if line not in told:
                told.add(line)
                warn(line)
        # The policy can have come to ask for more people since the plan was made.
        return latest.closed or not (latest.answer or undoing.has_begun)

    if not hold.closed:
        warn(f"helmhold is carrying it out as Hold {hold.id}. That goes on if you interrupt this command.")
    hold = await_hold(holds, hold, has_ended, timeout, insist=True)
    if not hold.closed:
        raise Refused(f"nothing was changed yet, because it now takes other approvers. Next: helmhold show {hold.id}")
    return hold
