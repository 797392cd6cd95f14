"""`migrate`."""

import time
import uuid
from collections.abc import Callable
from typing import Annotated

import typer

from helmhold.adapters.holds import Holds
from helmhold.alerts.pure.alert import headline, undo_command
from helmhold.alerts.pure.migration import plan_lines
from helmhold.cli.holds import find_hold, hold_json
from helmhold.cli.options import Context, Format, HoldId, Output, Reason, Yes
from helmhold.cli.output import confirm, print_json, say, warn
from helmhold.guard.answering import answer_hold
from helmhold.guard.pure.answers import objection
from helmhold.model.base import utc_now
from helmhold.model.errors import Refused
from helmhold.model.hold import Answer, Hold, State
from helmhold.model.migration import Migration
from helmhold.settings import load_settings
from helmhold.wiring import clusters, parts

_TAKEN_UP_SECONDS = 45


def migrate(
    hold_id: HoldId,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and leave the release as it is.")] = False,
    timeout: Annotated[
        int, typer.Option(min=1, help="How many seconds to watch. The migration goes on without us.")
    ] = 900,
    reason: Reason = "",
    yes: Yes = False,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Make a held change of a release's name, namespace or chart, and keep its data.

    It shows the plan first. It exits with 1 unless the new release is Ready on the old volumes.
    """
    kube = clusters.kube(load_settings(context=context))
    holds = parts.holds(kube)
    hold = _await(holds, find_hold(holds, hold_id), lambda h: h.state(utc_now()) != State.SECURING, _TAKEN_UP_SECONDS)
    # Run again, it only watches the migration that is under way.
    if dry_run or hold.answer != Answer.MIGRATE:
        if problem := objection(hold, Answer.MIGRATE, False, utc_now()):
            raise Refused(problem)
        hold = _planned(holds, hold, timeout)
        plan = _migration(hold).plan
        for line in plan_lines(plan) if plan else ():
            (warn if output == Format.JSON else say)(line)
        if dry_run:
            _report(hold, output, "Dry run: the release is as it was.")
            return
        confirm(f"Migrate {hold.spec.release} in cluster {hold.spec.cluster}?", yes)
        hold = answer_hold(holds, hold.id, hold.question, Answer.MIGRATE, kube.whoami(), "cli", reason)
    hold = _await(holds, hold, lambda h: h.closed or (h.answer != Answer.MIGRATE and not h.is_migrating), timeout)
    if not hold.closed:
        _migration(hold)
    _report(hold, output, f"{hold.id}: {headline(hold, utc_now())}")
    for repair in hold.status.repairs:
        warn(f"helmhold {repair}.")
    if hold.state(utc_now()) != State.MIGRATED:
        raise Refused(undo_command(hold) or "the release was not migrated")


def _planned(holds: Holds, hold: Hold, timeout: int) -> Hold:
    request = uuid.uuid4().hex
    holds.request_plan(hold, request)

    def is_taken_up(latest: Hold) -> bool:
        return latest.closed or (latest.status.migration is not None and latest.status.migration.previewed == request)

    hold = _await(holds, hold, is_taken_up, _TAKEN_UP_SECONDS)
    return _await(holds, hold, lambda latest: not latest.is_migrating, timeout)


def _migration(hold: Hold) -> Migration:
    if hold.closed or not (migration := hold.status.migration):
        raise Refused(f"Hold {hold.id} is already {hold.state(utc_now())}")
    if migration.problem:
        raise Refused(f"the migration was declined, and nothing was removed. {migration.problem}")
    return migration


def _report(hold: Hold, output: Format, text: str) -> None:
    if output == Format.JSON:
        print_json(hold_json(hold, utc_now()))
    else:
        say(text)


def _await(holds: Holds, hold: Hold, is_ready: Callable[[Hold], bool], seconds: int) -> Hold:
    deadline, told = time.monotonic() + seconds, None
    while not is_ready(hold):
        if time.monotonic() > deadline:
            raise Refused(f"Hold {hold.id} is still {hold.state(utc_now())} ({told or 'is helmhold running?'})")
        time.sleep(0.2)
        hold = find_hold(holds, hold.id)
        if hold.status.blocked and hold.status.blocked != told:
            warn(told := hold.status.blocked)
    return hold
