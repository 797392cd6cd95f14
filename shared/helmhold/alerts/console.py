"""Alerts on a terminal."""

import sys
import textwrap

from helmhold.alerts.alert import Alert
from helmhold.model.text import printable

_WIDTH = 100
_LABEL_WIDTH = 10


def render_alert(alert: Alert) -> str:
    lines = [f"== {printable(alert.title)}", *_wrap("", alert.headline, indent=0)]
    previous = None
    for label, text in alert.facts:
        lines += _wrap("" if label == previous else label, text)
        previous = label
    width = max((len(choice.command) for choice in alert.choices), default=0)
    for index, choice in enumerate(alert.choices):
        label = "" if index else "Way out"
        lines.append(printable(f"   {label:<{_LABEL_WIDTH}}{choice.command:<{width}}  # {choice.consequence}"))
    return "\n".join(lines)


def _wrap(label: str, text: str, indent: int = _LABEL_WIDTH) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=f"   {label:<{indent}}",
        subsequent_indent=" " * (3 + indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def print_alert(alert: Alert) -> None:
    # One write, so that alerts from several threads do not interleave.
    sys.stdout.write(f"\n{render_alert(alert)}\n\n")
    sys.stdout.flush()
