"""`approve`, `reject` and `resume`."""

from typing import Annotated

import typer

from helmhold.cli.answers import GivenAnswer, WithoutSnapshot, give_answer
from helmhold.cli.contexts import AllContexts, Contexts, chosen_contexts
from helmhold.cli.holds import find_hold
from helmhold.cli.options import Format, Output, Reason, Yes
from helmhold.cli.several import answer_several
from helmhold.cli.target import cluster_to_change
from helmhold.model.decision import Answer
from helmhold.settings import load_settings
from helmhold.wiring import parts

HoldIds = Annotated[list[str], typer.Argument(metavar="ID...", help="Holds' ids, from the alert or `helmhold holds`.")]
SameCause = Annotated[
    bool,
    typer.Option(
        "--same-cause",
        help="Also answer the open Holds that have the same cause, and so share a Slack message. It leaves out those "
        "opened over 10 minutes apart from the rest and, except for `reject`, those that have another answer.",
    ),
]


def approve(
    hold_ids: HoldIds,
    reason: Reason = "",
    without_snapshot: WithoutSnapshot = False,
    yes: Yes = False,
    context: Contexts = None,
    all_contexts: AllContexts = False,
    same_cause: SameCause = False,
    output: Output = Format.TABLE,
) -> None:
    """Let the held operation go ahead.

    A manager carries on by itself, and helmhold carries out a held DELETE. A Helm command has to be run again.
    """
    reply = GivenAnswer(Answer.APPROVE, reason, yes, output, without_snapshot)
    _answer(hold_ids, context, all_contexts, same_cause, reply)


def reject(
    hold_ids: HoldIds,
    reason: Reason = "",
    yes: Yes = False,
    context: Contexts = None,
    all_contexts: AllContexts = False,
    same_cause: SameCause = False,
    output: Output = Format.TABLE,
) -> None:
    """Keep the release.

    Its manager stays paused while the risky change stands. Rejecting destroys nothing, so it asks no question.
    """
    _answer(hold_ids, context, all_contexts, same_cause, GivenAnswer(Answer.REJECT, reason, True, output))


def resume(
    hold_ids: HoldIds,
    reason: Reason = "",
    yes: Yes = False,
    context: Contexts = None,
    all_contexts: AllContexts = False,
    same_cause: SameCause = False,
    output: Output = Format.TABLE,
) -> None:
    """Lift the pause to fix forward.

    An uninstall is still refused. For a release in another cluster, that takes a helmhold there.
    """
    _answer(hold_ids, context, all_contexts, same_cause, GivenAnswer(Answer.RESUME, reason, yes, output))


def _answer(ids: list[str], named: list[str] | None, everywhere: bool, same_cause: bool, reply: GivenAnswer) -> None:
    contexts = chosen_contexts(named, everywhere)
    if everywhere or same_cause or len(ids) > 1 or len(contexts) > 1:
        answer_several(ids, contexts, same_cause, reply)
        return
    kube = cluster_to_change(load_settings(context=contexts[0]))
    give_answer(kube, find_hold(parts.holds(kube), ids[0]), reply)
