"""`hand-over` and `allow`: answers that can be given before anything is attempted."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated

import typer

from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.kubernetes import Kube
from helmhold.cli.answers import GivenAnswer, WithoutSnapshot, give_answer, tidied_if_called_off
from helmhold.cli.holds import find_hold
from helmhold.cli.options import Context, Format, Output, Reason, Yes
from helmhold.cli.output import confirm
from helmhold.cli.target import Namespace, chosen_namespace, cluster_to_change
from helmhold.gate.attempts.requests import hand_over_case, planned_work_case
from helmhold.holds.agreements import is_same_request
from helmhold.holds.approvals import wants_pause
from helmhold.model.case import Case
from helmhold.model.decision import Answer
from helmhold.model.errors import BadInput
from helmhold.model.hold import Refusal
from helmhold.model.text import parse_duration
from helmhold.releases.reader import ClusterReader, despite_broken_manifests
from helmhold.settings import load_settings
from helmhold.wiring import parts

ManagerName = Annotated[str | None, typer.Option("--manager", help="Which manager, if the release has several.")]

LONGEST_ALLOWANCE = timedelta(days=7)


def hand_over(
    target: Annotated[str, typer.Argument(metavar="ID|RELEASE", help="A Hold's id or, with -n, a release's name.")],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="The release's namespace.")] = None,
    manager: ManagerName = None,
    reason: Reason = "",
    without_snapshot: WithoutSnapshot = False,
    yes: Yes = False,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Remove a release's manager, and keep the release with its history.

    Another tool can then adopt it under the same name and namespace.
    With a release's name, you need the rights to read the release and to create Holds.
    """
    reply = GivenAnswer(Answer.HAND_OVER, reason, yes, output, without_snapshot)
    kube = cluster_to_change(load_settings(context=context))
    if namespace:
        _request(kube, reply, lambda reader, user: hand_over_case(reader, target, namespace, user, manager))
    else:
        give_answer(kube, find_hold(parts.holds(kube), target), reply)


def allow(
    release: Annotated[str, typer.Argument(help="The release's name.")],
    reason: Annotated[str, typer.Option(help="Why. It is recorded with the approval.")],
    namespace: Namespace = None,
    duration: Annotated[str, typer.Option("--for", help="How long the approval lasts, up to 7d.")] = "1h",
    manager: ManagerName = None,
    without_snapshot: WithoutSnapshot = False,
    yes: Yes = False,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Approve planned work ahead of time, after a snapshot. It asks only if that would lift a pause.

    The approval ends when it expires, when the release is uninstalled, or with `helmhold reject`.
    It does not cover a claim that the release only mounts, or a new install of the same name.
    You need the rights to read the release and to create Holds.
    """
    lasts = parse_duration(duration)
    if not timedelta() < lasts <= LONGEST_ALLOWANCE:
        raise BadInput(f"--for must be between 1s and {LONGEST_ALLOWANCE.days}d")
    if not reason.strip():
        raise BadInput("--reason must say why")
    reply = GivenAnswer(Answer.APPROVE, reason, True, output, without_snapshot, lasts)
    kube = cluster_to_change(load_settings(context=context))
    chosen = chosen_namespace(kube, namespace)

    def describe(reader: ClusterReader, user: str) -> Case:
        case = planned_work_case(reader, release, chosen, user, manager)
        for hold in parts.holds(reader.kube).related_to(case):
            if hold.answer is None and wants_pause(hold, [], reader.now) and hold.spec.subject == case.subject:
                confirm(f"This also lets Hold {hold.id} go ahead now: {hold.spec.message} Go on?", yes)
        return case

    _request(kube, reply, describe)


def _request(kube: Kube, reply: GivenAnswer, describe: Callable[[ClusterReader, str], Case]) -> None:
    reader = ClusterReader(parts.registered_cluster(kube))
    holds, user = parts.holds(kube), kube.whoami()
    case = despite_broken_manifests(lambda: describe(reader, user))
    # Where it takes two people, the second can run the same command as the first.
    agreed = (each for each in holds.related_to(case) if is_same_request(each, case, reader.now))
    hold = next(agreed, None) or HoldOpener(holds).open(
        case, Refusal(at=reader.now, by=user), reader.policy.approval_lasts
    )
    with tidied_if_called_off(holds, hold):
        give_answer(kube, hold, reply)
