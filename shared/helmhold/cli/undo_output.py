"""What `undo` prints, whether it does the work itself or the running helmhold does."""

from collections.abc import Sequence

from helmhold.cli.options import Format
from helmhold.cli.output import print_json, say, warn
from helmhold.holds.undoing import only_an_old_result, what_is_unchecked, why_in_the_way
from helmhold.model.errors import Refused
from helmhold.model.hold import Hold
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


def report_undo(
    plans: Sequence[ShownPlan], failures: list[str], request: UndoRequest, output: Format, ended: Hold | None = None
) -> None:
    """`ended` is the Hold that has this result, if that was over before the command began."""
    dry_run = request.dry_run
    lost = [line for plan in plans for line in plan.lost.values()] + failures
    steps = [step for plan in plans for step in plan.steps]
    unchecked = None if dry_run else what_is_unchecked(plans)
    if output == Format.JSON:
        snapshots = [plan.snapshot for plan in plans if plan.snapshot]
        notes = [line for plan in plans for line in plan.notes]
        print_json(
            {
                "dryRun": dry_run,
                "complete": not (lost or unchecked or ended),
                "snapshots": snapshots,
                "steps": steps,
                "lost": lost,
                "notes": notes,
                "uncheckedVolumes": [name for plan in plans for name in plan.unchecked_volumes],
            }
        )
    elif dry_run:
        say("Dry run: nothing was changed.")
    elif not (lost or unchecked or ended):
        say("Rewound." if request.rewind else "Undone." if steps else "Nothing to undo.")
    for line in failures:
        warn(line)
    if lost:
        raise Refused("not all of it can come back" if dry_run else "not all of it has come back")
    if unchecked:
        raise Refused(f"the objects are back, but {unchecked}")
    if ended:
        raise Refused(only_an_old_result(ended))
