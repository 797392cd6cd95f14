"""Says what a change to manifests does to each release."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from helmhold.check.changes.outcomes import Impact, Judged, gravest
from helmhold.check.changes.removal import RENDER, crd_deleted
from helmhold.check.changes.sides import Comparison
from helmhold.check.judging.claims import LostData
from helmhold.check.judging.intents import Stake, answered
from helmhold.check.judging.rendered import Renderer, with_data
from helmhold.check.managers.kinds import JUDGES
from helmhold.check.manifests.files import Unread
from helmhold.check.model.forecast import (
    BUILD_FAILS_RULE,
    NO_RELEASES_RULE,
    CheckFinding,
    Forecast,
    Outlook,
    ReleaseForecast,
)
from helmhold.check.model.placed import UNSET_NAMESPACE, Placed
from helmhold.check.model.tree import is_within, parent
from helmhold.model.keys import Kind
from helmhold.model.report import UNKNOWN_RULE, Severity
from helmhold.model.text import listed


def forecast(
    change: Comparison,
    unread: Iterable[Unread],
    within: Collection[str],
    renderer: Renderer,
    now: datetime,
    touched: Mapping[str, bool] | None = None,
) -> Forecast:
    """`unread` are the changed files that we could not read. `within` keeps only the releases that these paths affect.

    `touched` is given if neither side has a release. It has each changed manifest, and whether it may have had one.
    """

    def is_wanted(paths: Iterable[str]) -> bool:
        return not within or any(_has_a_say(given, path) for path in paths for given in within)

    stakes: list[Stake] = []
    releases, unrendered = [], set()
    data = LostData(change, renderer)
    for pair in change.pairs:
        both = [placed for placed in (pair.new, pair.old) if placed]
        judge = JUDGES.get(both[0].key.group_kind)
        for judged in judge(pair, change) if judge else ():
            # A release that only the cluster has is listed when the manifests reach it.
            is_reached = judged.outcome.paths - {""} and judged.outcome.verdict != Outlook.NO_CHANGE
            if pair.new and not pair.new.origin and not is_reached:
                continue
            outcome = _with_losses(judged, pair.old, data, change)
            if outcome.is_quiet and not outcome.concerns:
                continue
            if not within or is_wanted(outcome.paths.union(*(placed.trail for placed in both))):
                is_upgrade = outcome.verdict in (Outlook.UPGRADE, Outlook.UNKNOWN)
                if pair.old and pair.new and outcome.has_chart and is_upgrade:
                    outcome = with_data(outcome, pair.old, pair.new, change, renderer)
                judged = replace(judged, outcome=outcome)
                releases.append(_release(judged))
                stakes += _stakes(judged, both[-1], judged.release, change)
                if outcome.verdict == Outlook.UPGRADE and not outcome.is_rendered:
                    unrendered.add(releases[-1])
    for placed, outcome in data.of_no_release():
        if is_wanted(outcome.paths):
            stakes += _stakes(
                Judged(placed, placed.key.namespace or UNSET_NAMESPACE, placed.key.name, outcome), placed, None, change
            )
    findings = [each for each, intent in answered(stakes, change, now) if not intent or is_wanted(intent.trail)]
    for each in (each for each in unread if is_wanted([each.path])):
        findings.append(finding := _unread(each))
        if not each.fails_build:
            where = {"namespace": None, "release": None, "file": finding.file, "line": finding.line}
            releases.append(
                ReleaseForecast.model_validate(where | {"verdict": Outlook.UNKNOWN, "reason": finding.message})
            )
    if not findings and (touched := {path: risky for path, risky in (touched or {}).items() if is_wanted([path])}):
        findings.append(_nothing_found(touched))
    if change.cluster and change.cluster.refused:
        findings.append(_not_compared(change.cluster.refused))
    order = list(Outlook)
    distinct = {each.model_dump_json(): each for each in findings}.values()
    return Forecast(
        findings=tuple(sorted(distinct, key=lambda each: (-each.severity.rank, _name(each)))),
        releases=tuple(sorted(dict.fromkeys(releases), key=lambda each: (order.index(each.verdict), _name(each)))),
        unjudged=_unjudged(findings, releases),
        unrendered=len(unrendered),
    )


def _unread(unread: Unread) -> CheckFinding:
    if unread.fails_build:
        rule, fix = BUILD_FAILS_RULE, "Correct the path, or remove what names it, and check again."
        message = f"This file {unread.why}. The build fails, so nothing in it is applied or pruned."
    else:
        rule, fix = UNKNOWN_RULE, unread.cure or RENDER
        message = f"This file {unread.why}, and that part of it changes. It may hold releases."
    return CheckFinding(
        rule=rule,
        severity=Severity.CRITICAL if unread.may_lose else Severity.WARNING,
        namespace=None,
        release=None,
        message=_worded(message),
        fix=fix,
        file=unread.location.file,
        line=unread.location.line,
    )


def _nothing_found(touched: Mapping[str, bool]) -> CheckFinding:
    risky = [path for path, may_have_had_one in touched.items() if may_have_had_one]
    message = f"The change touches {listed(risky or list(touched))}, but no release is deployed before or after it."
    return CheckFinding(
        rule=NO_RELEASES_RULE,
        severity=Severity.CRITICAL if risky else Severity.WARNING,
        namespace=None,
        release=None,
        message=message + (" One may have been declared there, in a way that check does not follow." if risky else ""),
        fix="If these files deploy releases, render both sides, and pass the results with --before and --after.",
    )


def _not_compared(kinds: Collection[Kind]) -> CheckFinding:
    names = listed(sorted(kind.kind for kind in kinds))
    return CheckFinding(
        rule=UNKNOWN_RULE,
        severity=Severity.WARNING,
        namespace=None,
        release=None,
        message=f"The cluster does not let you read every {names}, so what the manifests do to those was not checked.",
        fix="Check with --ref as well, which needs no rights.",
    )


def _has_a_say(given: str, path: str) -> bool:
    """A Chart.yaml stands for every file of its chart."""
    return is_within(path, given) or (path.rpartition("/")[2] == "Chart.yaml" and is_within(given, parent(path)))


def _with_losses(judged: Judged, old: Placed | None, data: LostData, change: Comparison) -> Impact:
    """A lost claim is reported even beside an uninstall, which by itself would have left it."""
    outcome = judged.outcome
    if not old:
        return outcome
    if outcome.verdict != Outlook.UNINSTALL and (undefined := crd_deleted(old, change)):
        outcome = gravest((undefined, outcome))
    for lost in data.of_release(old, judged.namespace, judged.release):
        if lost.verdict == Outlook.UNKNOWN:
            outcome = replace(gravest((outcome, lost)), has_chart=outcome.has_chart)
        else:
            outcome = replace(outcome.also(*lost.concerns), paths=outcome.paths | lost.paths)
    return outcome


def _unjudged(findings: list[CheckFinding], releases: list[ReleaseForecast]) -> int:
    """A release can have a definite verdict and still an open question, as when it is new and a subchart is missing."""

    def subject(each: CheckFinding | ReleaseForecast) -> object:
        return (each.scope, each.namespace, each.release) if each.release else (each.file, each.line)

    unknown = {each for each in releases if each.verdict == Outlook.UNKNOWN}
    doubted = {subject(each) for each in findings if each.rule in (UNKNOWN_RULE, BUILD_FAILS_RULE, NO_RELEASES_RULE)}
    return len(unknown) + len(doubted - set(map(subject, unknown)))


def _release(judged: Judged) -> ReleaseForecast:
    outcome = judged.outcome
    return ReleaseForecast(
        namespace=_namespace(judged),
        release=judged.release,
        verdict=outcome.verdict,
        reason=_worded(outcome.reason),
        manager=_worded(str(judged.manager.key)),
        scope=judged.manager.scope or None,
        file=outcome.at.file,
        line=outcome.at.line,
    )


def _stakes(judged: Judged, subject: Placed, release: str | None, change: Comparison) -> Iterator[Stake]:
    """An Intent calls an Application, and data that belongs to no release, by the object's own name."""
    name = judged.manager.key.name if judged.manager.key.group_kind in change.applying else judged.release
    for concern in judged.outcome.concerns:
        finding = CheckFinding(
            rule=concern.rule,
            severity=concern.severity,
            namespace=_namespace(judged),
            release=release,
            message=_worded(concern.message),
            fix=_worded(concern.fix),
            scope=judged.manager.scope or None,
            file=concern.at.file,
            line=concern.at.line,
        )
        yield Stake(finding, subject, judged.namespace, name, concern.loses)


def _namespace(judged: Judged) -> str | None:
    return None if judged.namespace == UNSET_NAMESPACE else judged.namespace


def _worded(text: str) -> str:
    return text.replace(f"{UNSET_NAMESPACE}/", "").replace(UNSET_NAMESPACE, "<its own namespace>")


def _name(each: CheckFinding | ReleaseForecast) -> tuple[str, ...]:
    return each.namespace or "", each.release or "", each.scope or "", each.file or ""
