"""The life of a Hold that asks the running helmhold for an undo: planned, answered, carried out, ended."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from helmhold.holds.agreements import pending_agreements
from helmhold.model.case import Case, Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.text import listed
from helmhold.model.undoing import UNDO_INBOX, ShownPlan, Undoing, UndoRequest

# The `target` of a request that came from Slack's button begins with this.
CLICKED = "click "
_ABANDONED_AFTER = timedelta(minutes=10)


def undo_case(cluster: str, request: UndoRequest, user: str, occasion: str) -> Case:
    """Each occasion gets a Hold of its own, because the plan in a Hold never changes."""
    asked = "the plan of " * request.dry_run + ("a rewind" if request.rewind else "an undo")
    replaces = request.replace and not request.rewind
    return Case(
        cluster=cluster,
        rule=Rule.REWIND if request.rewind else Rule.UNDO,
        operation=Operation.UNDO,
        message=f"This asks for {asked} of {request}" + (", replacing what is in the way." if replaces else "."),
        requester=user,
        target=occasion,
        undo=request,
    )


def hold_to_share(request: UndoRequest, holds: Sequence[Hold], now: datetime) -> Hold | None:
    """A second approver runs the same command as the first, and so does somebody whose terminal was lost."""
    same = (hold for hold in holds if hold.spec.undo == request and hold.id != UNDO_INBOX and not hold.closed)
    return next((hold for hold in same if hold.is_undoing or hold.approves(now) or pending_agreements(hold, now)), None)


def why_in_the_way(conflicts: Sequence[str]) -> str:
    return f"{listed(conflicts)}; --replace goes on, and keeps the newer volumes and values too"


def what_is_unchecked(plans: Sequence[ShownPlan]) -> str | None:
    if not (volumes := [name for plan in plans for name in plan.unchecked_volumes]):
        return None
    return (
        f"the data was not checked: helmhold cannot see what is on the disk of volume {listed(volumes)}, and a "
        "database also becomes Ready on one that was emptied. Log in and check the data before you rely on it"
    )


def only_an_old_result(hold: Hold) -> str:
    """An exit status of 0 is a claim about the present, and a Hold that has ended shows only the past."""
    ended, undoing, migration = hold.status.outcome, hold.status.undo, hold.status.migration
    assert ended
    releases = [(plan.release, plan.namespace) for plan in (undoing.plans if undoing else ()) if plan.release]
    if migration and migration.to:
        releases = [(migration.to.name, migration.to.storage_namespace)]
    commands = [f"`helmhold undo {name} -n {namespace} --dry-run`" for name, namespace in releases]
    return (
        f"Hold {hold.id} ended as {ended.state} at {ended.at:%Y-%m-%d %H:%M:%S} UTC. That is its result from then, and "
        "this run has checked nothing. "
        + (f"To check the cluster now, run {listed(commands)}" if commands else "Check the workloads yourself")
    )


def why_no_question(request: UndoRequest, undoing: Undoing) -> str | None:
    """Why a plan that has just been made needs no answer."""
    conflicts = [each for plan in undoing.plans for each in plan.conflicts]
    if undoing.problem:
        return undoing.problem
    if conflicts and not request.replace:
        return why_in_the_way(conflicts)
    if request.dry_run:
        return "it was a dry run"
    return None if any(plan.has_work for plan in undoing.plans) else "nothing is left that an undo could do"


def why_a_click_is_no_yes(undoing: Undoing) -> str | None:
    """Whoever clicks has seen no plan. Taking back an upgrade overwrites its values, although that is no conflict."""
    if undoing.lost:
        return "not all of it can come back"
    displaced = [str(each.key) for plan in undoing.plans for each in plan.displaced]
    return f"it would replace what is now in {listed(displaced)}" if displaced else None


def undo_ending(hold: Hold, now: datetime) -> tuple[State, str] | None:
    """Once it has begun, it is seen through however long that takes, unless somebody rejects it."""
    undoing, noun = hold.status.undo, hold.spec.undo.noun if hold.spec.undo else "undo"
    if undoing and undoing.has_begun:
        if all(part.shortfalls is not None for part in undoing.parts):
            if lacking := [*undoing.lost, *undoing.shortfalls]:
                return State.FAILED, f"not all of it has come back. {' '.join(lacking[:5]).removesuffix('.')}"
            if unchecked := what_is_unchecked(undoing.plans):
                return State.FAILED, f"the objects are back, but {unchecked}"
            return (
                State.DONE,
                f"it is {'rewound' if noun == 'rewind' else 'back'}, and the cluster was checked against the plan",
            )
        if hold.answer == Answer.REJECT:
            return State.FAILED, f"it was called off part of the way. To finish it, run `helmhold {noun}` again"
        return None
    if not undoing and hold.spec.has_an_answer:
        return State.WITHDRAWN, "it was answered before there was a plan"
    if hold.state(now) == State.EXPIRED:
        return State.EXPIRED, "the approval was not used in time"
    is_unanswered = hold.answer is None and not pending_agreements(hold, now)
    is_abandoned = is_unanswered and now - hold.opened_at > _ABANDONED_AFTER
    return (State.WITHDRAWN, "it was called off") if is_abandoned or hold.answer == Answer.REJECT else None


def is_worth_an_alert(hold: Hold) -> bool:
    """A person at a terminal has read the plan there. One who clicked has nowhere else to read it."""
    undoing, spec = hold.status.undo, hold.spec
    if not undoing or undoing.problem:
        return False
    return spec.target.startswith(CLICKED) or undoing.has_begun or bool(spec.agreements) or _has_had_a_yes(hold)


def _has_had_a_yes(hold: Hold) -> bool:
    # A rejection replaces the yeses before it. Where several were needed, an alert may be waiting for this news.
    return hold.answer == Answer.APPROVE or (hold.answer == Answer.REJECT and bool(hold.spec.quorums))
