"""`check`'s report for a terminal, a pull request comment and GitHub's annotations.

Names and paths come from a pull request, so each medium escapes all of its own syntax in them.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

import yaml

from helmhold.check.model.forecast import CheckFinding, Forecast, Outlook, ReleaseForecast
from helmhold.cli.output import print_table, say
from helmhold.model.base import Json
from helmhold.model.case import Rule
from helmhold.model.report import Severity
from helmhold.model.text import counted, printable

# GitHub refuses a comment of more than 65,536 characters.
MAX_COMMENT = 60_000

_MAX_CELL = 1000
_ADD_INTENTS = "If this is meant, add the following to the change, in a file that stays applied to the same cluster:"
# These come with a verdict that sounds harmless.
_DATA_RULES = (Rule.DATA_DELETED, Rule.UPGRADE_DROPS_DATA, Rule.SYNC_DROPS_DATA)
_LEVELS = {Severity.CRITICAL: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_{}\[\]<>&|~$!#@]|(?<=www)\.|:(?=[^\s\d])", re.IGNORECASE)


def print_terminal(result: Forecast) -> None:
    if changed := _changed(result):
        scoped = len({each.scope for each in result.releases}) > 1
        rules = _rules_by_message(result)
        rows = [(each.verdict, _name(each, scoped), _place(each), _brief(each, rules)) for each in changed]
        print_table(("VERDICT", "RELEASE", "WHERE", "REASON"), [[_inert(str(cell)) for cell in row] for row in rows])
        say()
    for finding in result.findings:
        say(_inert(f"{finding.severity}: {finding.rule}: {_name(finding)} ({_place(finding) or 'in the cluster'})"))
        say(_inert(f"  {finding.message}"))
        say(_inert(f"  Fix: {finding.fix}"))
        say()
    if intents := _intents(result):
        say(_ADD_INTENTS)
        say()
        for line in intents:
            say(_inert(line))
        say()
    say(summary(result))


def markdown_lines(result: Forecast) -> Iterator[str]:
    yield from ("### helmhold check", "", summary(result))
    scoped = len({each.scope for each in result.releases}) > 1
    findings = [(f.severity, f.rule, _name(f, scoped), _place(f), f.message, f.fix) for f in result.findings]
    rules = _rules_by_message(result)
    releases = [(r.verdict, _name(r, scoped), _place(r), _brief(r, rules)) for r in _changed(result)]
    room = MAX_COMMENT
    for header, rows in (
        (("Severity", "Rule", "Release", "Where", "What happens", "Fix"), findings),
        (("Verdict", "Release", "Where", "Reason"), releases),
    ):
        if rows:
            yield from ("", f"| {' | '.join(header)} |", "|---" * len(header) + "|")
        for index, row in enumerate(rows):
            line = f"| {' | '.join(map(_cell, row))} |"
            if (room := room - len(line) - 1) < 0:
                yield from ("", f"{counted(len(rows) - index, 'more row')} did not fit; `-o json` has them all.")
                break
            yield line
    # Indented code cannot be closed by anything in it, as a fence can.
    intents = [f"    {printable(line)}" for line in _intents(result)]
    if intents and sum(map(len, intents)) + len(intents) < room:
        yield from ("", _ADD_INTENTS, "", *intents)


def annotation_lines(result: Forecast) -> Iterator[str]:
    for finding in result.findings:
        properties = {"file": finding.file, "line": finding.line, "title": f"{finding.rule}: {_name(finding)}"}
        listed = ",".join(
            f"{name}={_data(str(value)).replace(':', '%3A').replace(',', '%2C')}"
            for name, value in properties.items()
            if value
        )
        lines = [finding.message, f"Fix: {finding.fix}"]
        lines += [_ADD_INTENTS, *_as_yaml(finding.intent)] if finding.intent else []
        yield f"::{_LEVELS[finding.severity]} {listed}::{'%0A'.join(map(_data, lines))}"
    yield summary(result)


def summary(result: Forecast) -> str:
    counts = Counter(each.verdict for each in result.releases)
    parts = [f"{counts[verdict]} {verdict.replace('-', ' ')}" for verdict in Outlook if counts[verdict]]
    sentences = [
        f"{counted(len(result.releases), 'release')}: {', '.join(parts)}." if parts else "No releases were found.",
        f"{result.unjudged} could not be judged.",
    ]
    if result.unrendered:
        sentences.append(f"The effect on data of {counted(result.unrendered, 'upgrade')} was not checked.")
    if losses := sum(each.rule in _DATA_RULES for each in result.findings):
        sentences.append(f"{counted(losses, 'change')} would lose data.")
    if allowed := sum(bool(each.allowed_by) for each in result.findings):
        sentences.append(f"An Intent allows {counted(allowed, 'finding')}.")
    return " ".join(sentences)


def _intents(result: Forecast) -> list[str]:
    """The lines of a YAML stream with each Intent once."""
    texts = dict.fromkeys(tuple(_as_yaml(each.intent)) for each in result.findings if each.intent)
    return [line for text in texts for line in ("---", *text)]


def _as_yaml(manifest: Json) -> list[str]:
    return yaml.safe_dump(manifest, sort_keys=False).splitlines()


def _changed(result: Forecast) -> list[ReleaseForecast]:
    return [each for each in result.releases if each.verdict != Outlook.NO_CHANGE]


def _rules_by_message(result: Forecast) -> dict[str, str]:
    return {finding.message: finding.rule for finding in reversed(result.findings)}


def _brief(release: ReleaseForecast, rules: Mapping[str, str]) -> str:
    """A reason that a finding spells out is not said twice."""
    is_routine = release.verdict in (Outlook.UPGRADE, Outlook.INSTALL)
    return release.reason if is_routine else rules.get(release.reason, release.reason)


def _name(each: CheckFinding | ReleaseForecast, scoped: bool = False) -> str:
    name = "/".join(part for part in (each.namespace, each.release) if part) or "any release"
    return f"{name} in {each.scope}" if scoped and each.scope else name


def _place(each: CheckFinding | ReleaseForecast) -> str:
    return f"{each.file}:{each.line}" if each.file else ""


def _inert(text: str) -> str:
    """A GitHub runner obeys its older commands wherever they are in a line."""
    return text.replace("##[", "## [")


def _data(text: str) -> str:
    return _inert(printable(text)).replace("%", "%25")


def _cell(text: str) -> str:
    # GitHub finds mentions and issue numbers after it has decoded entities. A zero-width space stops it.
    return _MARKDOWN_SYNTAX.sub(
        lambda match: f"&#{ord(match[0])};" + ("&#8203;" if match[0] in "@#" else ""), printable(text[:_MAX_CELL])
    )
