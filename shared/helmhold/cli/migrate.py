"""`migrate`."""

import uuid
from datetime import datetime
from typing import Annotated

import typer

from helmhold.adapters.holds import Holds
from helmhold.alerts.alert import headline
from helmhold.alerts.consequences import undo_command
from helmhold.alerts.migration import plan_lines
from helmhold.cli.answers import GivenAnswer, checked_caller, record_answer, report, who_is_awaited
from helmhold.cli.holds import find_hold
from helmhold.cli.options import Context, Format, HoldId, Output, Reason, Yes
from helmhold.cli.output import confirm, say, warn
from helmhold.cli.target import cluster_to_change
from helmhold.cli.waiting import await_hold
from helmhold.holds.answers import objection
from helmhold.holds.undoing import only_an_old_result
from helmhold.model.decision import Answer
from helmhold.model.errors import Refused
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.migration import Migration
from helmhold.settings import load_settings
from helmhold.wiring import parts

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
    kube = cluster_to_change(load_settings(context=context))
    holds = parts.holds(kube)
    hold, reply = find_hold(holds, hold_id), GivenAnswer(Answer.MIGRATE, reason, yes, output)
    hold = await_hold(holds, hold, lambda h: h.state(holds.now()) != State.SECURING, _TAKEN_UP_SECONDS, insist=True)
    had_ended = hold.closed
    # Run again, it only watches the migration that is under way.
    if dry_run or hold.answer != Answer.MIGRATE:
        if problem := objection(hold, Answer.MIGRATE, False, holds.now()):
            raise Refused(problem)
        who = None if dry_run else checked_caller(kube, hold, reply)
        hold = _planned(holds, hold, timeout)
        planned = _migration(hold, holds.now())
        if planned.twin != hold.twin:
            raise Refused(f"Hold {hold.id} no longer names the HelmRelease that the plan was made for. Run this again")
        for line in (f"Release {planned.to} gets the data.", *plan_lines(planned.plan)) if planned.plan else ():
            (warn if output == Format.JSON else say)(line)
        if not who:
            report(hold, output, "Dry run: the release is as it was.", holds.now())
            return
        confirm(f"Migrate {hold.spec.release} to {planned.to} in cluster {hold.spec.cluster}?", yes)
        hold = record_answer(holds, hold, reply, who)
        if waiting := who_is_awaited(hold, Answer.MIGRATE, holds.now()):
            report(hold, output, f"{hold.id}: nothing goes ahead yet.", holds.now())
            raise Refused(f"the release is not migrated yet. {waiting}")
    hold = await_hold(holds, hold, _has_ended, timeout, insist=True)
    if not hold.closed:
        _migration(hold, holds.now())
    report(hold, output, f"{hold.id}: {headline(hold, holds.now())}", holds.now())
    for repair in hold.status.repairs:
        warn(f"helmhold {repair}.")
    if hold.state(holds.now()) != State.MIGRATED:
        raise Refused(undo_command(hold) or "the release was not migrated")
    if had_ended:
        raise Refused(only_an_old_result(hold))


def _has_ended(hold: Hold) -> bool:
    return hold.closed or (hold.answer != Answer.MIGRATE and not hold.is_migrating)


def _planned(holds: Holds, hold: Hold, timeout: int) -> Hold:
    request = uuid.uuid4().hex
    holds.request_plan(hold, request)

    def is_taken_up(latest: Hold) -> bool:
        return latest.closed or (latest.status.migration is not None and latest.status.migration.previewed == request)

    hold = await_hold(holds, hold, is_taken_up, _TAKEN_UP_SECONDS, insist=True)
    return await_hold(holds, hold, lambda latest: not latest.is_migrating, timeout, insist=True)


def _migration(hold: Hold, now: datetime) -> Migration:
    if hold.closed or not (migration := hold.status.migration):
        raise Refused(f"Hold {hold.id} is already {hold.state(now)}")
    if migration.problem:
        raise Refused(f"the migration was declined, and helmhold removed nothing. {migration.problem}")
    return migration
