"""`scan`."""

import sys
import textwrap
from typing import Annotated

import typer

from helmhold.alerts.pure.stakes import data_line
from helmhold.cli.contexts import AllContexts, Contexts, across, chosen_contexts
from helmhold.cli.options import Format, Output, PolicyFile
from helmhold.cli.output import print_json, say, warn
from helmhold.model.errors import HelmholdError
from helmhold.model.report import FailOn
from helmhold.model.text import counted, listed, printable
from helmhold.scan.pure.ranking import ScanFinding, ranked
from helmhold.scan.run import scan_cluster
from helmhold.settings import load_settings


def scan(
    context: Contexts = None,
    all_contexts: AllContexts = False,
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Only this one.", show_default=False)] = "",
    fail_on: Annotated[FailOn, typer.Option(help="Exit 1 for a finding of this severity or more.")] = FailOn.CRITICAL,
    policy: PolicyFile = None,
    output: Output = Format.TABLE,
) -> None:
    """Audit live clusters for releases that could be lost. It only reads, and needs nothing installed.

    It exits 2 if something could not be read and nothing reaches --fail-on: a partial report is no all-clear.
    """
    rules, contexts = load_settings(policy=policy).load_policy(), chosen_contexts(context, all_contexts)

    def progress(name: str, done: int) -> None:
        if len(contexts) > 1 or sys.stderr.isatty():
            warn(f"[{done}/{len(contexts)}] {name}")

    if sys.stderr.isatty():
        warn(f"Scanning {counted(len(contexts), 'cluster')}")
    scans, failures = across(contexts, lambda kube: scan_cluster(kube, rules, namespace), progress)
    findings = ranked([finding for each in scans.values() for finding in each.findings])
    gaps = [*failures.items(), *((name, gap) for name, each in scans.items() for gap in each.gaps)]
    releases = sum(each.releases for each in scans.values())
    if output == Format.JSON:
        items = [finding.model_dump(mode="json", by_alias=True) for finding in findings]
        unread = [{"cluster": name, "message": gap} for name, gap in gaps]
        print_json({"findings": items, "releases": releases, "complete": not gaps, "unread": unread})
    else:
        for finding in findings:
            _print_finding(finding)
        for name, gap in gaps:
            say(f"NOT READ  {name}: {gap}")
        summary = (
            f"{counted(len(findings), 'finding')} in {counted(releases, 'release')} of {counted(len(scans), 'cluster')}"
        )
        say(f"{summary}. This report is partial." if gaps else f"{summary}.")
    if any(fail_on.is_reached_by(finding.severity) for finding in findings):
        raise typer.Exit(1)
    if gaps:
        raise HelmholdError("the scan could not read everything, so this is no all-clear")


def _print_finding(finding: ScanFinding) -> None:
    place = "/".join(part for part in (finding.namespace, finding.release) if part)
    say(f"{finding.severity.upper():<9} {finding.cluster} {place}: {finding.rule}")
    lines = [finding.message]
    if finding.at_stake:
        lines.append(f"At stake: {listed([data_line(item) for item in finding.at_stake], 3)}")
    for line in lines:
        print(
            textwrap.fill(
                printable(line), 100, initial_indent=" " * 10, subsequent_indent=" " * 10, break_on_hyphens=False
            )
        )
    # Not wrapped: it can end in a command to copy.
    say(f"{'':10}Fix: {finding.fix}")
    say()
