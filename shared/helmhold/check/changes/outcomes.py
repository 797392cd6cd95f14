"""What a change does to one release, and why."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from helmhold.check.model.forecast import Outlook
from helmhold.check.model.placed import UNSET_NAMESPACE, Location, Placed
from helmhold.check.model.variables import unresolved, variable_names
from helmhold.model.base import dig
from helmhold.model.intent import IntentAction
from helmhold.model.keys import ObjectKey
from helmhold.model.report import UNKNOWN_RULE, Severity
from helmhold.model.text import listed


@dataclass(frozen=True)
class Loses:
    """What an Intent has to allow."""

    action: IntentAction
    # As Kind/name.
    objects: tuple[str, ...] = ()
    # Whether only the chart knows their names.
    is_guess: bool = False


REMOVAL = Loses(IntentAction.REMOVE)
MOVE = Loses(IntentAction.MIGRATE)


def dropping(keys: Iterable[ObjectKey]) -> Loses:
    return Loses(IntentAction.DROP, tuple(f"{key.kind}/{key.name}" for key in keys))


@dataclass(frozen=True)
class Concern:
    """A finding that is not yet tied to a release."""

    rule: str
    severity: Severity
    message: str
    fix: str
    at: Location
    loses: Loses | None = None


@dataclass(frozen=True)
class Impact:
    verdict: Outlook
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

    @property
    def fails(self) -> bool:
        return any(each.severity == Severity.CRITICAL for each in self.concerns)

    def also(self, *concerns: Concern) -> "Impact":
        return replace(self, concerns=(*self.concerns, *concerns))

    def as_warning(self) -> "Impact":
        return replace(self, concerns=tuple(replace(each, severity=Severity.WARNING) for each in self.concerns))


@dataclass(frozen=True)
class Judged:
    manager: Placed
    namespace: str
    release: str
    outcome: Impact


def unchanged(placed: Placed) -> Impact:
    return Impact(Outlook.NO_CHANGE, "Nothing that Helm is given changes.", placed.at())


def installs(placed: Placed) -> Impact:
    return Impact(Outlook.INSTALL, f"{placed.key} is new.", placed.at())


def loss(verdict: Outlook, rule: str, message: str, fix: str, at: Location, loses: Loses | None = REMOVAL) -> Impact:
    return Impact(verdict, message, at, (Concern(rule, Severity.CRITICAL, message, fix, at, loses),))


def unknown(message: str, fix: str, at: Location, loses: Loses | None = None) -> Impact:
    """The change points to a loss, and only something that we cannot see could rule it out. This fails the check."""
    return loss(Outlook.UNKNOWN, UNKNOWN_RULE, message, fix, at, loses)


def unchecked(message: str, fix: str, at: Location) -> Impact:
    """We cannot see all that the change does, and nothing in it points to a loss."""
    return warned(Outlook.UNKNOWN, UNKNOWN_RULE, message, fix, at)


def warned(verdict: Outlook, rule: str, message: str, fix: str, at: Location) -> Impact:
    return Impact(verdict, message, at, (Concern(rule, Severity.WARNING, message, fix, at),))


def gravest(outcomes: Iterable[Impact | None]) -> Impact:
    """Combine outcomes into the first with the worst verdict, and keep their concerns.

    If a loss is certain, the unknowns are left out.
    """
    found = [outcome for outcome in outcomes if outcome]
    worst = min(found, key=lambda outcome: (list(Outlook).index(outcome.verdict), not outcome.fails))
    if worst.verdict in (Outlook.UNINSTALL, Outlook.REINSTALL):
        # A move keeps only the data that the release still has afterwards.
        drops = (each for outcome in found for each in outcome.concerns if each.loses and each.loses.objects)
        return worst.also(*drops) if any(each.loses == MOVE for each in worst.concerns) else worst
    # Several unknowns usually have one cause, so only the gravest is reported, and those that name what may be lost.
    every = [each for outcome in found for each in outcome.concerns]
    vague = [each for each in every if each.rule == UNKNOWN_RULE and not each.loses]
    grave = [each for each in vague if each.severity == Severity.CRITICAL]
    concerns = dict.fromkeys((*worst.concerns, *grave[:1], *(each for each in every if each not in vague)))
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
