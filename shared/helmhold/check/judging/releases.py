"""Says what a change to manifests does to each release."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from helmhold.check.pure.claims import LostClaims
from helmhold.check.pure.files import Unread
from helmhold.check.pure.kinds import JUDGES
from helmhold.check.pure.rendered import Renderer, with_data
from helmhold.managers.changes.outcomes import Judged, Outcome, gravest
from helmhold.managers.changes.removal import RENDER
from helmhold.managers.changes.sides import Comparison
from helmhold.model.forecast import BUILD_FAILS_RULE, UNKNOWN_RULE, CheckFinding, Forecast, ReleaseForecast, Verdict
from helmhold.model.placed import UNSET_NAMESPACE, Placed
from helmhold.model.report import Severity
from helmhold.model.tree import is_within, parent


def forecast(
    change: Comparison,
    unread: Iterable[Unread] = (),
    within: Collection[str] = (),
    renderer: Renderer | None = None,
    dropped: Mapping[Placed, Sequence[Outcome]] | None = None,
) -> Forecast:
    """`unread` are the changed files that we could not read.

    `within` keeps only the releases that these paths affect. `dropped` is the data, other than claims, that leaves
    each manager's plain manifests.
    """

    def is_wanted(paths: Iterable[str]) -> bool:
        return not within or any(_has_a_say(given, path) for path in paths for given in within)

    findings, releases, unrendered = [], [], set()
    renderer = renderer or Renderer()
    claims = LostClaims(change, renderer)
    for pair in change.pairs:
        both = [placed for placed in (pair.new, pair.old) if placed]
        judge = JUDGES.get(both[0].key.group_kind)
        for judged in judge(pair, change) if judge else ():
            # A release that only the cluster has is listed when the manifests reach it.
            if not both[0].origin and not (judged.outcome.paths - {""} and judged.outcome.verdict != Verdict.NO_CHANGE):
                continue
            outcome = _with_losses(judged, pair.old, claims, dropped or {})
            if outcome.is_quiet and not outcome.concerns:
                continue
            if not within or is_wanted(outcome.paths.union(*(placed.trail for placed in both))):
                if (
                    pair.old
                    and pair.new
                    and outcome.has_chart
                    and outcome.verdict in (Verdict.UPGRADE, Verdict.UNKNOWN)
                ):
                    outcome = with_data(outcome, pair.old, pair.new, change, renderer)
                judged = replace(judged, outcome=outcome)
                releases.append(_release(judged))
                findings += _findings(judged)
                if outcome.verdict == Verdict.UPGRADE and not outcome.is_rendered:
                    unrendered.add(releases[-1])
    for claim, outcome in claims.protected():
        if is_wanted(outcome.paths):
            found = _findings(Judged(claim, claim.key.namespace, "", outcome))
            findings += [finding.model_copy(update={"release": None}) for finding in found]
    for each in (each for each in unread if is_wanted([each.path])):
        where = {"namespace": None, "release": None, "file": each.location.file, "line": each.location.line}
        if each.fails_build:
            rule, fix = BUILD_FAILS_RULE, "Correct the path, or remove what names it, and check again."
            message = _worded(f"This file {each.why}. The build fails, so nothing in it is applied or pruned.")
        else:
            rule, fix = UNKNOWN_RULE, each.cure or RENDER
            message = _worded(f"This file {each.why}, and that part of it changes. It may hold releases.")
            releases.append(ReleaseForecast.model_validate(where | {"verdict": Verdict.UNKNOWN, "reason": message}))
        finding = {"rule": rule, "severity": Severity.WARNING, "message": message, "fix": fix}
        findings.append(CheckFinding.model_validate(where | finding))
    order = list(Verdict)
    return Forecast(
        findings=tuple(sorted(dict.fromkeys(findings), key=lambda each: (-each.severity.rank, _name(each)))),
        releases=tuple(sorted(dict.fromkeys(releases), key=lambda each: (order.index(each.verdict), _name(each)))),
        unjudged=_unjudged(findings, releases),
        unrendered=len(unrendered),
    )


def _has_a_say(given: str, path: str) -> bool:
    """A Chart.yaml stands for every file of its chart."""
    return is_within(path, given) or (path.rpartition("/")[2] == "Chart.yaml" and is_within(given, parent(path)))


def _with_losses(
    judged: Judged, old: Placed | None, claims: LostClaims, dropped: Mapping[Placed, Sequence[Outcome]]
) -> Outcome:
    """A lost claim is reported even beside an uninstall, which by itself would have left it."""
    outcome = judged.outcome
    for lost in (*claims.of_release(old, judged.namespace, judged.release), *dropped.get(old, ())) if old else ():
        if lost.verdict == Verdict.UNKNOWN:
            outcome = replace(gravest((outcome, lost)), has_chart=outcome.has_chart)
        else:
            outcome = replace(outcome.also(*lost.concerns), paths=outcome.paths | lost.paths)
    return outcome


def _unjudged(findings: list[CheckFinding], releases: list[ReleaseForecast]) -> int:
    """A release can have a definite verdict and still an open question, as when it is new and a subchart is missing."""

    def subject(each: CheckFinding | ReleaseForecast) -> object:
        return (each.scope, each.namespace, each.release) if each.release else (each.file, each.line)

    unknown = {each for each in releases if each.verdict == Verdict.UNKNOWN}
    doubted = {subject(each) for each in findings if each.rule in (UNKNOWN_RULE, BUILD_FAILS_RULE)}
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


def _findings(judged: Judged) -> list[CheckFinding]:
    return [
        CheckFinding(
            rule=concern.rule,
            severity=concern.severity,
            namespace=_namespace(judged),
            release=judged.release,
            message=_worded(concern.message),
            fix=_worded(concern.fix),
            scope=judged.manager.scope or None,
            file=concern.at.file,
            line=concern.at.line,
        )
        for concern in judged.outcome.concerns
    ]


def _namespace(judged: Judged) -> str | None:
    return None if judged.namespace == UNSET_NAMESPACE else judged.namespace


def _worded(text: str) -> str:
    return text.replace(f"{UNSET_NAMESPACE}/", "").replace(UNSET_NAMESPACE, "<its own namespace>")


def _name(each: CheckFinding | ReleaseForecast) -> tuple[str, ...]:
    return each.namespace or "", each.release or "", each.scope or "", each.file or ""
