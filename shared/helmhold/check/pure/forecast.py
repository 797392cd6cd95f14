"""Says what a change to manifests does to each release."""

from collections.abc import Collection, Iterable

from helmhold.check.pure.files import Unread
from helmhold.check.pure.kinds import JUDGES
from helmhold.managers.changes.outcomes import Judged
from helmhold.managers.changes.removal import RENDER
from helmhold.managers.changes.sides import Comparison
from helmhold.model.forecast import UNKNOWN_RULE, CheckFinding, Forecast, ReleaseForecast, Verdict
from helmhold.model.placed import UNSET_NAMESPACE
from helmhold.model.report import Severity
from helmhold.model.tree import is_within


def forecast(change: Comparison, unread: Iterable[Unread] = (), within: Collection[str] = ()) -> Forecast:
    """`unread` are the changed files that we could not read.

    `within` keeps only the releases that these paths affect.
    """

    def is_wanted(paths: Iterable[str]) -> bool:
        return not within or any(is_within(path, folder) for path in paths for folder in within)

    findings, releases = [], []
    for pair in change.pairs:
        both = [placed for placed in (pair.new, pair.old) if placed]
        judge = JUDGES.get(both[0].key.group_kind)
        for judged in judge(pair, change) if judge else ():
            # A release that only the cluster has is listed when the manifests reach it.
            if not both[0].origin and not (judged.outcome.paths - {""} and judged.outcome.verdict != Verdict.NO_CHANGE):
                continue
            if not within or is_wanted(judged.outcome.paths.union(*(placed.trail for placed in both))):
                releases.append(_release(judged))
                findings += _findings(judged)
    for each in (each for each in unread if is_wanted([each.path])):
        message = f"This file {each.why}, and that part of it changes. It may hold releases."
        where = {"namespace": None, "release": None, "file": each.location.file, "line": each.location.line}
        releases.append(ReleaseForecast.model_validate(where | {"verdict": Verdict.UNKNOWN, "reason": message}))
        finding = {"rule": UNKNOWN_RULE, "severity": Severity.WARNING, "message": message, "fix": RENDER}
        findings.append(CheckFinding.model_validate(where | finding))
    order = list(Verdict)
    return Forecast(
        findings=tuple(sorted(dict.fromkeys(findings), key=lambda each: (-each.severity.rank, _name(each)))),
        releases=tuple(sorted(dict.fromkeys(releases), key=lambda each: (order.index(each.verdict), _name(each)))),
    )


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
