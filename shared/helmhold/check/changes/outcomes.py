"""What a change does to one release, and why."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from helmhold.model.base import dig
from helmhold.model.forecast import UNKNOWN_RULE, Verdict
from helmhold.model.placed import UNSET_NAMESPACE, Location, Placed
from helmhold.model.report import Severity
from helmhold.model.text import listed
from helmhold.model.variables import unresolved, variable_names


@dataclass(frozen=True)
class Concern:
    """A finding that is not yet tied to a release."""

    rule: str
    severity: Severity
    message: str
    fix: str
    at: Location


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reason: str
    at: Location
    concerns: tuple[Concern, ...] = ()
    # These files contribute to the outcome, in addition to the manager's own.
    paths: frozenset[str] = frozenset()
    # Whether the chart is at hand after the change, and whether Helm has then shown what an upgrade does to data.
    has_chart: bool = False
    is_rendered: bool = False
    # Set for a manager with no chart that nothing happens to. It is listed only if it loses a claim.
    is_quiet: bool = False

    def also(self, *concerns: Concern) -> "Outcome":
        return replace(self, concerns=(*self.concerns, *concerns))


@dataclass(frozen=True)
class Judged:
    manager: Placed
    namespace: str
    release: str
    outcome: Outcome


def unchanged(placed: Placed) -> Outcome:
    return Outcome(Verdict.NO_CHANGE, "Nothing that Helm is given changes.", placed.at())


def installs(placed: Placed) -> Outcome:
    return Outcome(Verdict.INSTALL, f"{placed.key} is new.", placed.at())


def loss(verdict: Verdict, rule: str, message: str, fix: str, at: Location) -> Outcome:
    return Outcome(verdict, message, at, (Concern(rule, Severity.CRITICAL, message, fix, at),))


def unknown(message: str, fix: str, at: Location) -> Outcome:
    return warned(Verdict.UNKNOWN, UNKNOWN_RULE, message, fix, at)


def warned(verdict: Verdict, rule: str, message: str, fix: str, at: Location) -> Outcome:
    return Outcome(verdict, message, at, (Concern(rule, Severity.WARNING, message, fix, at),))


def gravest(outcomes: Iterable[Outcome | None]) -> Outcome:
    """Combine outcomes into the first with the worst verdict, and keep their concerns.

    If a loss is certain, the unknowns are left out.
    """
    found = [outcome for outcome in outcomes if outcome]
    worst = min(found, key=lambda outcome: list(Verdict).index(outcome.verdict))
    if worst.verdict in (Verdict.UNINSTALL, Verdict.REINSTALL):
        return worst
    # Several unknowns usually have one cause, so only the first is reported.
    others = (concern for outcome in found for concern in outcome.concerns if concern.rule != UNKNOWN_RULE)
    concerns = dict.fromkeys((*worst.concerns, *others))
    return replace(worst, concerns=tuple(concerns), paths=frozenset().union(*(outcome.paths for outcome in found)))


def changed_at(old: Placed, new: Placed, *paths: tuple[str, ...]) -> Location:
    """The first of these fields that differs. One that was removed has no line, so the nearest field stands in."""
    path = next((path for path in paths if dig(old.obj, *path) != dig(new.obj, *path)), paths[0])
    while isinstance(before := dig(old.obj, *path), dict) and isinstance(after := dig(new.obj, *path), dict):
        key = next((key for key in (*after, *before) if before.get(key) != after.get(key)), None)
        if key is None:
            break
        path = (*path, key)
    return new.at(*path)


def doubts(before: Any, after: Any, old: Placed, new: Placed) -> list[str]:
    """Why we cannot tell whether a field changes. If both sides use the same variables, their text is compared."""
    if before == after:
        return [
            f"${{{name}}}" for name in sorted(variable_names(after)) if old.hidden.get(name) != new.hidden.get(name)
        ]
    first, second = unresolved(before), unresolved(after)
    return [] if first == second else list(dict.fromkeys(first + second))


def described(doubted: Iterable[str]) -> str:
    """Describe a field without quoting a variable's default or a ciphertext, because those may be secret."""

    def word(text: str) -> str:
        if text == UNSET_NAMESPACE:
            return "a namespace that no file sets"
        if names := variable_names(text):
            return f"${{{min(names)}}}"
        return "an encrypted value" if text.startswith("ENC") else "a template"

    return listed(list(dict.fromkeys(map(word, doubted))))
