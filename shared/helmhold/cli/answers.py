"""The answers to a Hold."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

import typer

from helmhold.adapters.holds import Holds
from helmhold.adapters.identity import Caller, caller
from helmhold.adapters.kubernetes import Kube
from helmhold.alerts.console import render_alert
from helmhold.alerts.pure.alert import headline, hold_alert
from helmhold.alerts.pure.consequences import consequence, undo_outlook
from helmhold.alerts.pure.quorums import agreed_line
from helmhold.alerts.pure.referrals import referral_line
from helmhold.cli.holds import find_hold, hold_json
from helmhold.cli.options import Context, Format, HoldId, Output, Reason, Yes
from helmhold.cli.output import confirm, print_json, say, warn
from helmhold.cli.waiting import await_hold
from helmhold.guard.answering import answer_hold
from helmhold.guard.pure.agreements import who_may, why_not_counted
from helmhold.guard.pure.answers import has_settled, objection, was_acted_on
from helmhold.guard.pure.referring import awaited_elsewhere
from helmhold.model.base import utc_now
from helmhold.model.errors import BadInput, HelmholdError, Refused
from helmhold.model.hold import Answer, Decision, Hold, State
from helmhold.settings import load_settings
from helmhold.wiring import clusters, parts

WithoutSnapshot = Annotated[
    bool,
    typer.Option("--without-snapshot", help="Go ahead although there is no snapshot. It needs --reason."),
]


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
    """Lift the pause to fix forward.

    An uninstall is still refused. For a release in another cluster, that takes a helmhold there.
    """
    answer_by_id(context, hold_id, Reply(Answer.RESUME, reason, yes, output))


def answer_by_id(context: str | None, hold_id: str, reply: Reply) -> None:
    kube = clusters.kube(load_settings(context=context))
    give_answer(kube, find_hold(parts.holds(kube), hold_id), reply)


def give_answer(kube: Kube, hold: Hold, reply: Reply) -> None:
    holds, answer = parts.holds(kube), reply.answer
    if reply.without_snapshot and not reply.reason:
        raise BadInput("--without-snapshot needs --reason")
    if answer in (Answer.APPROVE, Answer.HAND_OVER) and not reply.without_snapshot:
        hold = await_hold(holds, hold, lambda latest: latest.state(utc_now()) != State.SECURING)
    who = checked_caller(kube, hold, reply)
    if not reply.yes:
        typer.echo(render_alert(hold_alert(hold, utc_now())), err=True)
    if answer == Answer.HAND_OVER and hold.spec.manager_notes.hand_over:
        warn(f"Warning: {hold.spec.manager_notes.hand_over}")
    if answer == Answer.APPROVE and reply.yes and (outlook := undo_outlook(hold)):
        warn(outlook)
    if answer == Answer.APPROVE and awaited_elsewhere(hold):
        warn(f"Warning: a yes here is not enough. {referral_line(hold)}")
    confirm(f"{consequence(hold, answer)}?", reply.yes)
    hold = record_answer(holds, hold, reply, who)
    if waiting := who_is_awaited(hold, answer):
        report(hold, reply.output, f"{hold.id}: nothing goes ahead yet. {waiting}")
        return
    hold = await_hold(holds, hold, lambda latest: has_settled(latest, utc_now()))
    report(hold, reply.output, f"{hold.id}: {hold.state(utc_now())}. {headline(hold, utc_now())}")
    if not was_acted_on(hold, utc_now()):
        warn("The answer is recorded, but helmhold has not acted on it yet. Is it running?")
    elif hold.status.blocked and answer == Answer.RESUME:
        raise Refused(f"the pause stays for now: {hold.status.blocked}")
    elif hold.status.blocked:
        warn(f"Waiting: {hold.status.blocked}")


def checked_caller(kube: Kube, hold: Hold, reply: Reply) -> Caller:
    """Refuses an answer that cannot count, before the person is asked to confirm it."""
    who, now = caller(kube), utc_now()
    intended = Decision(answer=reply.answer, by=who.user, at=now, groups=who.groups)
    if problem := objection(hold, reply.answer, reply.without_snapshot, now) or why_not_counted(hold, intended, now):
        raise Refused(problem)
    return who


def record_answer(holds: Holds, hold: Hold, reply: Reply, who: Caller) -> Hold:
    given = (reply.answer, who.user, "cli", reply.reason, reply.lasts, reply.without_snapshot)
    return answer_hold(holds, hold.id, hold.question, *given, groups=who.groups)


def who_is_awaited(hold: Hold, answer: Answer) -> str | None:
    """None unless this answer has been given, and still needs somebody else's."""
    if not (agreed := agreed_line(hold, answer, utc_now())):
        return None
    return f"Agreed: {agreed} It takes {who_may(hold.spec.quorums or ())}. Next: helmhold {answer} {hold.id}"


@contextlib.contextmanager
def tidied_if_called_off(holds: Holds, hold: Hold) -> Iterator[None]:
    """A request that was called off leaves nothing behind. Without the right to delete, its Hold lapses by itself."""
    try:
        yield
    except HelmholdError:
        with contextlib.suppress(HelmholdError):
            if (latest := holds.get(hold.id)) and not latest.spec.has_an_answer and not latest.closed:
                holds.delete(latest)
        raise


def report(hold: Hold, output: Format, text: str) -> None:
    if output == Format.JSON:
        print_json(hold_json(hold, utc_now()))
    else:
        say(text)
