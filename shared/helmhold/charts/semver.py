"""Version ranges as Chart.yaml writes them. Helm pairs a dependency with a vendored chart by name and range."""

import re

_VERSION = r"v?([\dxX*]{1,18})(?:\.([\dxX*]{1,18}))?(?:\.([\dxX*]{1,18}))?(?:-([\w.-]+))?(?:\+[\w.-]+)?"
_TERM = re.compile(rf"(!=|>=|=>|<=|=<|~>|[=<>~^]|) ?{_VERSION}(?:[ ,]+|$)")
_SPAN = re.compile(r"(?<!\S)(\S+) - (\S+)")

_Order = tuple[tuple[int, ...], bool, list[tuple[bool, int, str]]]


def in_range(version: str, wanted: str) -> bool:
    """False when either is malformed or empty, as in Helm."""
    if not (found := re.fullmatch(_VERSION, version)):
        return False
    actual = _order(_numbers(found.groups()[:3]), found[4])
    for choice in _SPAN.sub(r">=\1 <=\2", " ".join(wanted.split())).split("||"):
        terms = _TERM.findall(choice.strip())
        if not terms or _TERM.sub("", choice.strip()):
            return False
        admits_prerelease = any(term[4] for term in terms)
        if (admits_prerelease or not found[4]) and all(_meets(actual, t[0], _numbers(t[1:4]), t[4]) for t in terms):
            return True
    return False


def _numbers(parts: tuple[str | None, ...]) -> list[int]:
    """The version's numbers, up to the first wildcard."""
    numbers = []
    for part in parts:
        if not part or not part.isdecimal():
            break
        numbers.append(int(part))
    return numbers


def _order(numbers: list[int], prerelease: str | None) -> _Order:
    labels = prerelease.split(".") if prerelease else []
    # A number sorts before a word, and a shorter number before a longer one.
    ranked = [(not label.isdecimal(), len(label) if label.isdecimal() else 0, label) for label in labels]
    return (*numbers, 0, 0, 0)[:3], not prerelease, ranked


def _meets(actual: _Order, operator: str, numbers: list[int], prerelease: str) -> bool:
    floor = _order(numbers, prerelease)

    def within(fixed: int) -> bool:
        return actual >= floor and list(actual[0][:fixed]) == numbers[:fixed]

    same = actual == floor if len(numbers) == 3 else within(len(numbers))
    match operator:
        case "!=":
            return not same
        case ">":
            return actual > floor and not same
        case "<":
            return actual < floor
        case ">=" | "=>":
            return actual >= floor
        case "<=" | "=<":
            return actual < floor or same
        case "~" | "~>":
            return within(min(len(numbers), 2))
        case "^":
            return within(next((place + 1 for place, number in enumerate(numbers) if number), len(numbers)))
    return same
