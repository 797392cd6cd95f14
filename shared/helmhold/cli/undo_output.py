"""What `undo` prints, whether it does the work itself or the running helmhold does."""

from collections.abc import Sequence

from helmhold.cli.options import Format
from helmhold.cli.output import print_json, say, warn
from helmhold.holds.undoing import what_is_unchecked, why_in_the_way
from helmhold.model.errors import Refused
from helmhold.model.undoing import ShownPlan, UndoRequest


def question_for(request: UndoRequest, cluster: str) -> str:
    return f"Carry out this rewind in cluster {cluster}?" if request.rewind else f"Carry this out in cluster {cluster}?"


def show_plans(plans: Sequence[ShownPlan], request: UndoRequest, output: Format) -> None:
    """Refuses to go on if something is in the way."""
    for plan in plans if output != Format.JSON else ():
        _print_plan(plan)
    if (conflicts := [conflict for plan in plans for conflict in plan.conflicts]) and not request.replace:
        raise Refused(why_in_the_way(conflicts))


def _print_plan(plan: ShownPlan) -> None:
    say(f"{plan.heading}:")
    for step in plan.steps:
        say(f"  {step}")
    if not plan.has_work:
        say("  Nothing is left to do.")
    for line in plan.lost.values():
        say(f"Cannot come back: {line}")
    for line in plan.notes:
        say(f"Note: {line}")


def _ending(plans: Sequence[ShownPlan]) -> str:
    if unchecked := what_is_unchecked(plans):
        return f"The objects are back, but {unchecked}."
    return "Undone." if any(plan.steps for plan in plans) else "Nothing to undo."


def report_undo(plans: Sequence[ShownPlan], failures: list[str], request: UndoRequest, output: Format) -> None:
    dry_run = request.dry_run
    lost = [line for plan in plans for line in plan.lost.values()] + failures
    steps = [step for plan in plans for step in plan.steps]
    if output == Format.JSON:
        snapshots = [plan.snapshot for plan in plans if plan.snapshot]
        notes = [line for plan in plans for line in plan.notes]
        print_json(
            {
                "dryRun": dry_run,
                "complete": not lost,
                "snapshots": snapshots,
                "steps": steps,
                "lost": lost,
                "notes": notes,
                "uncheckedVolumes": [name for plan in plans for name in plan.unchecked_volumes],
            }
        )
    elif dry_run:
        say("Dry run: nothing was changed.")
    elif not lost:
        say("Rewound." if request.rewind else _ending(plans))
    for line in failures:
        warn(line)
    if lost:
        raise Refused("not all of it can come back" if dry_run else "not all of it has come back")
