"""Giving an answer to a Hold."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

import typer

from helmhold.adapters.holds import Holds
from helmhold.adapters.identity import Caller, caller
from helmhold.adapters.kubernetes import Kube
from helmhold.alerts.alert import headline, hold_alert
from helmhold.alerts.consequences import consequence, undo_outlook
from helmhold.alerts.console import render_alert
from helmhold.alerts.in_use import in_use_warning
from helmhold.alerts.quorums import agreed_line
from helmhold.alerts.referrals import referral_line
from helmhold.cli.holds import hold_json
from helmhold.cli.options import Format
from helmhold.cli.output import confirm, print_json, say, warn
from helmhold.cli.waiting import await_hold
from helmhold.holds.agreements import who_may, why_not_counted
from helmhold.holds.answering import answer_hold
from helmhold.holds.answers import has_settled, objection, was_acted_on
from helmhold.holds.referring import awaited_elsewhere
from helmhold.model.decision import Answer, Decision
from helmhold.model.errors import BadInput, HelmholdError, Refused
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.wiring import parts

WithoutSnapshot = Annotated[
    bool,
    typer.Option("--without-snapshot", help="Go ahead although there is no snapshot. It needs --reason."),
]


@dataclass(frozen=True)
class GivenAnswer:
    """A person's answer, and how they asked for it to be given."""

    answer: Answer
    reason: str
    yes: bool
    output: Format
    without_snapshot: bool = False
    lasts: timedelta | None = None

    def __post_init__(self) -> None:
        if self.without_snapshot and not self.reason:
            raise BadInput("--without-snapshot needs --reason")


def give_answer(kube: Kube, hold: Hold, reply: GivenAnswer) -> None:
    hold, who = ready_for(kube, hold, reply)
    if not reply.yes:
        typer.echo(render_alert(hold_alert(hold, kube.now())), err=True)
    for line in cautions(hold, reply):
        warn(line)
    confirm(f"{consequence(hold, reply.answer)}?", reply.yes)
    result = carry_out(kube, hold, reply, who)
    report(result.hold, reply.output, result.text, kube.now())
    if result.failure:
        raise Refused(result.failure)
    if result.warning:
        warn(result.warning)


def ready_for(kube: Kube, hold: Hold, reply: GivenAnswer) -> tuple[Hold, Caller]:
    """The Hold as the person is to be shown it, and who that person is."""
    if reply.answer in (Answer.APPROVE, Answer.HAND_OVER) and not reply.without_snapshot:
        hold = await_hold(parts.holds(kube), hold, lambda latest: latest.state(kube.now()) != State.SECURING)
    return hold, checked_caller(kube, hold, reply)


def cautions(hold: Hold, reply: GivenAnswer) -> Iterator[str]:
    if reply.answer == Answer.HAND_OVER and hold.spec.manager_notes.hand_over:
        yield f"Warning: {hold.spec.manager_notes.hand_over}"
    if reply.answer != Answer.APPROVE:
        return
    if reply.yes and (outlook := undo_outlook(hold)):
        yield outlook
    if in_use := in_use_warning(hold):
        yield f"Warning: {in_use}"
    if awaited_elsewhere(hold):
        yield f"Warning: a yes here is not enough. {referral_line(hold)}"


@dataclass(frozen=True)
class AnswerResult:
    hold: Hold
    text: str
    warning: str = ""
    # Why the recorded answer does not have the effect that was asked for.
    failure: str = ""


def carry_out(kube: Kube, hold: Hold, reply: GivenAnswer, who: Caller) -> AnswerResult:
    """Record the answer to the question that was shown, and wait for helmhold to act on it."""
    holds, answer = parts.holds(kube), reply.answer
    hold = record_answer(holds, hold, reply, who)
    if waiting := who_is_awaited(hold, answer, kube.now()):
        return AnswerResult(hold, f"{hold.id}: nothing goes ahead yet. {waiting}")
    hold = await_hold(holds, hold, lambda latest: has_settled(latest, kube.now()))
    now = kube.now()
    if hold.awaits_snapshot:
        return AnswerResult(hold, f"{hold.id}: nothing goes ahead yet.", failure=_why_not_in_force(hold, answer))
    text, blocked = f"{hold.id}: {hold.state(now)}. {headline(hold, now)}", hold.status.blocked
    if not was_acted_on(hold, now):
        return AnswerResult(hold, text, "The answer is recorded, but helmhold has not acted on it yet. Is it running?")
    if blocked and answer == Answer.RESUME:
        return AnswerResult(hold, text, failure=f"the pause stays for now: {blocked}")
    return AnswerResult(hold, text, f"Waiting: {blocked}" if blocked else "")


def _why_not_in_force(hold: Hold, answer: Answer) -> str:
    cause = hold.status.snapshot_error or "is helmhold running?"
    return (
        f"the answer is recorded, and takes effect once a snapshot is verified in the store ({cause}). "
        f"To go ahead with none, {answer} again with --without-snapshot and --reason"
    )


def checked_caller(kube: Kube, hold: Hold, reply: GivenAnswer) -> Caller:
    """Refuses an answer that cannot count, before the person is asked to confirm it."""
    who, now = caller(kube), kube.now()
    intended = Decision(answer=reply.answer, by=who.user, at=now, groups=who.groups)
    if problem := objection(hold, reply.answer, reply.without_snapshot, now) or why_not_counted(hold, intended, now):
        raise Refused(problem)
    return who


def record_answer(holds: Holds, hold: Hold, reply: GivenAnswer, who: Caller) -> Hold:
    given = (reply.answer, who.user, "cli", reply.reason, reply.lasts, reply.without_snapshot)
    return answer_hold(holds, hold.id, hold.question, *given, groups=who.groups)


def approve_request(kube: Kube, hold: Hold) -> Hold:
    """Puts on record the yes that a person has given at a command's own prompt."""
    holds, reply = parts.holds(kube), GivenAnswer(Answer.APPROVE, "", True, Format.TABLE)
    if hold.approves(kube.now()):
        return hold
    with tidied_if_called_off(holds, hold):
        hold = record_answer(holds, hold, reply, checked_caller(kube, hold, reply))
    hold = await_hold(holds, hold, lambda latest: not latest.awaits_snapshot or bool(latest.status.snapshot_error))
    if hold.awaits_snapshot:
        raise Refused(
            f"Hold {hold.id} has no verified snapshot ({hold.status.snapshot_error or 'is helmhold running?'})"
        )
    return hold


def who_is_awaited(hold: Hold, answer: Answer, now: datetime) -> str | None:
    """None unless this answer has been given, and still needs somebody else's."""
    if not (agreed := agreed_line(hold, answer, now)):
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


def report(hold: Hold, output: Format, text: str, now: datetime) -> None:
    if output == Format.JSON:
        print_json(hold_json(hold, now))
    else:
        say(text)
