"""What an alert says about an undo that the running helmhold was asked for."""

from helmhold.model.hold import Hold
from helmhold.model.text import counted, listed

_MOST_LINES = 5


def undo_facts(hold: Hold) -> list[tuple[str, str]]:
    if not (undoing := hold.status.undo):
        return []
    plans = undoing.plans
    conflicts, notes = ([line for plan in plans for line in getattr(plan, name)] for name in ("conflicts", "notes"))
    lost = [f"Cannot come back: {line}" for line in undoing.lost]
    return [
        *(("At stake", line) for line in _few([*lost, *(f"In the way: {line}." for line in conflicts)])),
        *(("Plan", line) for line in _few([f"{plan.heading}: {listed(plan.steps, 3)}." for plan in plans])),
        *(("Note", line) for line in _few([*undoing.told, *notes])),
    ]


def _few(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    rest = [f"{counted(more, 'more line')}, which `helmhold undo` prints for this Hold's id."] if more > 0 else []
    return [*lines[:_MOST_LINES], *rest]
