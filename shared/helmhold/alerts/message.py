"""A Slack message, and text that is safe to put in one."""

import html
from typing import NamedTuple

from helmhold.model.base import Json
from helmhold.model.text import printable


class Message(NamedTuple):
    # For notifications, and for when Slack refuses the blocks.
    text: str
    blocks: list[Json]


def clip(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = text if text.isprintable() else printable(text)
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def escaped(text: str) -> str:
    """For the places that take only mrkdwn. An escape is up to five characters, and the limit is 4,000."""
    return html.escape(clip(text, 780), quote=False)
