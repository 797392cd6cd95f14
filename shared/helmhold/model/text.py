"""Small conversions between values and the text that people read and type."""

import math
import re
from collections.abc import Sequence
from datetime import timedelta
from urllib.parse import quote, unquote

import webencodings

from helmhold.model.errors import BadInput

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(?:\d{1,30}[dhms])+")
_MOST_DAYS = 999_999


class TooLong(BadInput):
    pass


def file_text(content: bytes) -> str:
    """UTF-8, unless a byte order mark says UTF-16, as PowerShell writes it. kubectl reads files in the same way."""
    return webencodings.decode(content, "utf-8")[0]


def printable(text: str) -> str:
    """Spell out control characters, so that text from a cluster cannot drive a terminal or forge a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def parse_duration(text: str) -> timedelta:
    if not _DURATION.fullmatch(text):
        raise BadInput(f"{text!r} is not a duration; write it like 90s, 30m, 2h or 1d")
    seconds = sum(int(count) * _UNITS[unit] for count, unit in re.findall(r"(\d+)(\D)", text))
    if seconds > _MOST_DAYS * _UNITS["d"]:
        raise TooLong(f"that duration is too long; it can be {_MOST_DAYS}d at most")
    return span_of(seconds)


def span_of(seconds: int) -> timedelta:
    """Dates run from the year 1 to 9999, so a span of more than a thousand years counts as that."""
    return timedelta(seconds=max(0, min(seconds, 365_000 * _UNITS["d"])))


def rough_duration(span: timedelta) -> str:
    """The largest unit that fits, as kubectl shows ages."""
    seconds = max(0, int(span.total_seconds()))
    return next((f"{seconds // size}{unit}" for unit, size in _UNITS.items() if seconds >= size), "0s")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(items: Sequence[str], limit: int = 5) -> str:
    shown = ", ".join(items[:limit])
    return f"{shown} and {len(items) - limit} more" if len(items) > limit else shown


def path_segment(text: str) -> str:
    """Any text as one safe path segment. `~` stands in for `%`, which stores would escape again."""
    escaped = quote(text, safe="").replace("~", "%7E").replace("_", "%5F").replace("%", "~")
    return "~2E" + escaped[1:] if escaped.startswith(".") else escaped


def segment_text(segment: str) -> str:
    return unquote(segment.replace("~", "%"))


def quantity_bytes(quantity: str | None) -> float:
    """Zero for what is no quantity."""
    if not quantity:
        return 0
    # Importing the client takes a tenth of a second, which most commands need not spend.
    from kubernetes.utils.quantity import parse_quantity

    try:
        size = float(parse_quantity(quantity))  # type: ignore[no-untyped-call]
    except ValueError:
        return 0
    return size if math.isfinite(size) else 0


def quantity(size: float) -> str:
    unit, power = next(((f"{u}i", n) for n, u in reversed(list(enumerate("KMGTP", 1))) if size >= 1024**n), ("", 0))
    return f"{size / 1024**power:.1f}".removesuffix(".0") + unit
