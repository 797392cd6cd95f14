"""Orders a scan's findings by what would be lost."""

from helmhold.managers.base import Weakness
from helmhold.model.case import Rule
from helmhold.model.report import ReportFinding, Severity
from helmhold.model.stakes import DataObject, Harm
from helmhold.model.text import quantity_bytes


class ScanFinding(ReportFinding):
    cluster: str
    # The data objects for which an uninstall would be held. None where that cannot be seen from here.
    at_stake: tuple[DataObject, ...] | None


def graded(
    weakness: Weakness, cluster: str, namespace: str, release: str | None, at_stake: tuple[DataObject, ...] | None
) -> ScanFinding:
    # One bad upgrade away from losing data is as serious as a loss that is already waiting.
    grave = weakness.rule == Rule.UNINSTALL_ON_FAILURE and weakness.severity == Severity.WARNING and at_stake
    return ScanFinding(
        rule=weakness.rule,
        severity=Severity.CRITICAL if grave else weakness.severity,
        namespace=namespace,
        release=release,
        message=weakness.message,
        fix=weakness.fix,
        cluster=cluster,
        at_stake=at_stake,
    )


def ranked(findings: list[ScanFinding]) -> list[ScanFinding]:
    by_name = sorted(findings, key=lambda found: (found.cluster, found.namespace or "", found.release or ""))
    return sorted(by_name, key=_gravity, reverse=True)


def _gravity(finding: ScanFinding) -> tuple[object, ...]:
    data = finding.at_stake or ()
    doomed = sum(quantity_bytes(item.size) for item in data if item.harm == Harm.WIPED)
    stranded = sum(quantity_bytes(item.size) for item in data) - doomed
    instances = sum(item.instances or 0 for item in data)
    unseen = finding.at_stake is None
    return (
        finding.severity != Severity.INFO,
        bool(data),
        finding.severity.rank,
        doomed,
        stranded,
        instances,
        len(data),
        unseen,
    )
