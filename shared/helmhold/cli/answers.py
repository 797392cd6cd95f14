"""The answers to a Hold."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

import typer

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Kube
from helmhold.alerts.console import render_alert
from helmhold.alerts.pure.alert import consequence, headline, hold_alert, undo_outlook
from helmhold.cli.holds import find_hold, hold_json
from helmhold.cli.options import Context, Format, HoldId, Output, Reason, Yes
from helmhold.cli.output import confirm, print_json, say, warn
from helmhold.guard.answering import answer_hold
from helmhold.guard.pure.answers import has_settled, objection, was_acted_on
from helmhold.model.base import utc_now
from helmhold.model.errors import BadInput, Refused
from helmhold.model.hold import Answer, Hold, State
from helmhold.settings import load_settings
from helmhold.wiring import clusters, parts

WithoutSnapshot = Annotated[
    bool,
    typer.Option("--without-snapshot", help="Go ahead although there is no snapshot. It needs --reason."),
]

_WAIT_SECONDS = 10


@dataclass(frozen=True)
class Reply:
    """A person's answer, and how they asked for it to be given."""

    answer: Answer
    reason: str
    yes: bool
    output: Format
    without_snapshot: bool = False
    lasts: timedelta | None = None


def approve(
    hold_id: HoldId,
    reason: Reason = "",
    without_snapshot: WithoutSnapshot = False,
    yes: Yes = False,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Let the held operation go ahead.

    A manager carries on by itself, and helmhold carries out a held DELETE. A Helm command has to be run again.
    """
    answer_by_id(context, hold_id, Reply(Answer.APPROVE, reason, yes, output, without_snapshot))


def reject(
    hold_id: HoldId,
    reason: Reason = "",
    yes: Yes = False,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Keep the release.

    Its manager stays paused while the risky change stands. Rejecting destroys nothing, so it asks no question.
    """
    answer_by_id(context, hold_id, Reply(Answer.REJECT, reason, True, output))


def resume(
    hold_id: HoldId,
    reason: Reason = "",
    yes: Yes = False,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Lift the pause to fix forward. An uninstall is still refused."""
    answer_by_id(context, hold_id, Reply(Answer.RESUME, reason, yes, output))


def answer_by_id(context: str | None, hold_id: str, reply: Reply) -> None:
    kube = clusters.kube(load_settings(context=context))
    give_answer(kube, find_hold(parts.holds(kube), hold_id), reply)


def give_answer(kube: Kube, hold: Hold, reply: Reply) -> None:
    holds, answer = parts.holds(kube), reply.answer
    if reply.without_snapshot and not reply.reason:
        raise BadInput("--without-snapshot needs --reason")
    if answer in (Answer.APPROVE, Answer.HAND_OVER) and not reply.without_snapshot:
        hold = _await(holds, hold, lambda latest: latest.state(utc_now()) != State.SECURING)
    if problem := objection(hold, answer, reply.without_snapshot, utc_now()):
        raise Refused(problem)
    if not reply.yes:
        typer.echo(render_alert(hold_alert(hold, utc_now())), err=True)
    if answer == Answer.HAND_OVER and hold.spec.manager_notes.hand_over:
        warn(f"Warning: {hold.spec.manager_notes.hand_over}")
    if answer == Answer.APPROVE and reply.yes and (outlook := undo_outlook(hold)):
        warn(outlook)
    confirm(f"{consequence(hold, answer)}?", reply.yes)
    answered = answer_hold(
        holds, hold.id, hold.question, answer, kube.whoami(), "cli", reply.reason, reply.lasts, reply.without_snapshot
    )
    hold = _await(holds, answered, lambda latest: has_settled(latest, utc_now()))
    if reply.output == Format.JSON:
        print_json(hold_json(hold, utc_now()))
    else:
        say(f"{hold.id}: {hold.state(utc_now())}. {headline(hold, utc_now())}")
    if not was_acted_on(hold, utc_now()):
        warn("The answer is recorded, but helmhold has not acted on it yet. Is it running?")
    elif hold.status.blocked and answer == Answer.RESUME:
        raise Refused(f"the pause stays for now: {hold.status.blocked}")
    elif hold.status.blocked:
        warn(f"Waiting: {hold.status.blocked}")


def _await(holds: Holds, hold: Hold, ready: Callable[[Hold], bool]) -> Hold:
    """The Hold once it is ready, or as it stands when the wait is over."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while not ready(hold) and time.monotonic() < deadline:
        time.sleep(0.05)
        hold = holds.get(hold.id) or hold
    return hold
