"""Slack's Undo button. Whoever presses it has seen no plan, so it is a yes only to one that loses nothing."""

from helmhold.adapters.holds import Holds
from helmhold.holds.answering import relay_answer, why_untimely
from helmhold.holds.undoing import CLICKED, hold_to_share, why_a_click_is_no_yes
from helmhold.model.decision import Answer
from helmhold.model.errors import Refused
from helmhold.model.events import Answered
from helmhold.model.hold import Hold
from helmhold.model.undoing import UndoRequest
from helmhold.remediate.undoer import Undoer


def take_undo_click(holds: Holds, undoer: Undoer, click: Answered) -> None:
    removal, now = holds.get(click.hold), holds.now()
    if not removal:
        raise Refused(f"Hold {click.hold} no longer exists")
    if removal.question != click.question:
        raise Refused(f"Hold {removal.id} has changed since you saw it, and is now {removal.state(now)}")
    if problem := why_untimely(click.at, now):
        raise Refused(problem)
    request = UndoRequest(name=removal.id)
    shared = hold_to_share(request, holds.for_undo(request), now)
    hold = _planned(undoer, shared or undoer.open(request, click.by, f"{CLICKED}{click.at.isoformat()}"))
    undoing, ended = hold.status.undo, hold.status.outcome
    if hold.approves(now) or (undoing and undoing.has_begun):
        return
    if ended or not undoing:
        why = ended.reason if ended else "there is no plan yet"
        raise Refused(f"{why}. In a terminal: helmhold undo {removal.id}")
    if doubt := why_a_click_is_no_yes(undoing):
        raise Refused(f"{doubt}, so Hold {hold.id} shows the plan and asks again")
    yes = {"hold": hold.id, "question": hold.question, "answer": Answer.APPROVE}
    relay_answer(holds, click.model_copy(update=yes))


def _planned(undoer: Undoer, hold: Hold) -> Hold:
    """Another worker can be planning it too, and then one of the two has to look again."""
    for _ in range(3):
        if not (hold.status.undo or hold.closed):
            hold = undoer.advance(hold) or hold
    return hold
