"""Printing and asking. Text from a cluster goes through `printable` here."""

import json
import sys
from collections.abc import Sequence

import typer

from helmhold.model.errors import BadInput, Refused
from helmhold.model.text import printable


def say(text: str = "") -> None:
    """One line."""
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Never wrapped or cut, so that ids can be copied and lines can be piped."""
    cells = [header, *([printable("-" if cell in (None, "") else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    try:
        agreed = typer.confirm(printable(question), err=True)
    except typer.Abort:
        warn("")
        raise BadInput("no answer was given, so nothing was changed; --yes skips the question") from None
    if not agreed:
        raise Refused("nothing was changed")
