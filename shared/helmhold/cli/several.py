"""One answer for several Holds, in any number of clusters."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import typer

from helmhold.adapters.identity import Caller
from helmhold.adapters.kubernetes import Kube
from helmhold.alerts.alert import hold_alert
from helmhold.alerts.consequences import consequence
from helmhold.alerts.console import render_alert
from helmhold.alerts.together import covered_holds, stands_already
from helmhold.cli.answers import GivenAnswer, carry_out, cautions, ready_for
from helmhold.cli.contexts import AT_ONCE, across
from helmhold.cli.holds import hold_json
from helmhold.cli.options import Format
from helmhold.cli.output import confirm, print_json, say, warn
from helmhold.model.errors import BadInput, HelmholdError, Refused
from helmhold.model.hold import Hold
from helmhold.model.text import counted, listed
from helmhold.wiring import parts

T = TypeVar("T")
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class _HoldInCluster:
    kube: Kube
    hold: Hold

    def __str__(self) -> str:
        return f"{self.hold.id} in {self.kube.context}"


def answer_several(ids: Sequence[str], contexts: Sequence[str | None], same_cause: bool, reply: GivenAnswer) -> None:
    found, errors = across(contexts, lambda kube: [_HoldInCluster(kube, hold) for hold in parts.holds(kube).all()])
    for context, error in errors.items():
        warn(f"{context}: {error}")
    # Two contexts can lead to one cluster, and then the first is used.
    everything = {each.hold.uid: each for row in reversed(found.values()) for each in row}
    if missing := set(ids) - {each.hold.id for each in everything.values()}:
        where = " in the clusters that could be read" if errors else ""
        raise BadInput(
            f"there is no Hold {listed(sorted(missing))}{where}, so nothing was changed; "
            "`helmhold holds --all` lists them"
        )
    ready, unable = _ready(everything, ids, same_cause, reply)
    for each, _ in ready:
        _show(each, reply)
    clusters = counted(len({each.kube.context for each, _ in ready}), "cluster")
    confirm(f"{reply.answer.capitalize()} {counted(len(ready), 'Hold')} in {clusters}?", reply.yes)

    failures = _answer_all(ready, reply, errors, unable)
    if errors:
        raise HelmholdError(f"{len(errors)} of {len(contexts)} clusters could not be read, or answered")
    if failures:
        raise Refused(f"the answer has not taken effect for {listed(failures)}")


def _ready(
    everything: dict[str, _HoldInCluster], ids: Sequence[str], same_cause: bool, reply: GivenAnswer
) -> tuple[list[tuple[_HoldInCluster, Caller]], dict[str, str]]:
    """The Holds that can take the answer, and why others cannot. If one of those was named, the command stops."""
    in_order = sorted(everything.values(), key=lambda each: (each.kube.context, each.hold.id))
    covered = covered_holds([(each.hold, each.kube.now()) for each in in_order], ids, same_cause, reply.answer)
    for hold, reason in covered.spared:
        warn(f"Left out {everything[hold.uid]}: {reason}")
    chosen = [everything[hold.uid] for hold in (*covered.named, *covered.added)]
    named = {hold.uid for hold in covered.named}
    ready, unable = [], {}
    outcomes = _in_parallel(lambda each: ready_for(each.kube, each.hold, reply), chosen)
    for each, outcome in zip(chosen, outcomes, strict=True):
        if not isinstance(outcome, HelmholdError):
            ready.append((replace(each, hold=outcome[0]), outcome[1]))
            continue
        if not stands_already(each.hold, reply.answer, each.kube.now()):
            if each.hold.uid in named:
                raise Refused(f"nothing was changed, because {each} cannot take this answer: {outcome}")
            unable[str(each)] = str(outcome)
        warn(f"Left out {each}: {outcome}")
    if not ready:
        raise Refused("nothing was changed, because no Hold is left that can take this answer")
    return ready, unable


def _show(each: _HoldInCluster, reply: GivenAnswer) -> None:
    if not reply.yes:
        typer.echo(render_alert(replace(hold_alert(each.hold, each.kube.now()), choices=())), err=True)
    warn(f"{each}: {consequence(each.hold, reply.answer)}.")
    for line in cautions(each.hold, reply):
        warn(f"  {line}")


def _answer_all(
    ready: list[tuple[_HoldInCluster, Caller]], reply: GivenAnswer, errors: dict[str, str], unable: dict[str, str]
) -> list[str]:
    """Reports each result, and returns the Holds for which the answer is not in force."""
    results = _in_parallel(lambda pair: carry_out(pair[0].kube, pair[0].hold, reply, pair[1]), ready)
    answered, failures = [], {}
    for (each, _), result in zip(ready, results, strict=True):
        if isinstance(result, HelmholdError):
            failures[str(each)] = str(result)
            continue
        answered.append(hold_json(result.hold, each.kube.now()) | {"context": each.kube.context})
        if reply.output != Format.JSON:
            say(f"{each.kube.context}: {result.text}")
        if result.warning:
            warn(f"{each}: {result.warning}")
        if result.failure:
            failures[str(each)] = result.failure
    for name, failure in failures.items():
        warn(f"{name}: {failure}")
    failures |= unable
    if reply.output == Format.JSON:
        print_json({"holds": answered} | ({"errors": errors | failures} if errors or failures else {}))
    return list(failures)


def _in_parallel(work: Callable[[_Item], T], items: Sequence[_Item]) -> list[T | HelmholdError]:
    def attempt(item: _Item) -> T | HelmholdError:
        try:
            return work(item)
        except HelmholdError as error:
            return error

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(attempt, items))
