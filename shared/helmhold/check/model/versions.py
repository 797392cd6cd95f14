"""Tells a routine update from other changes, in text that `check` cannot follow."""

import re

from helmhold.model.base import digest

_COMMENT = re.compile(r"^[ \t]*#.*$", re.MULTILINE)
_VERSION = re.compile(r"@?sha256:[0-9a-f]{64}|\b[0-9a-f]{40}\b|(?<!\d)\d+(?:\.\d+)+(?:[-+][\w.]+)*")


def gist_of(*parts: object) -> str:
    """A digest that stays the same when only version numbers, image digests, comments and blank lines change."""
    texts = (part.decode(errors="replace") if isinstance(part, bytes) else str(part) for part in parts)
    lines = (line.rstrip() for text in texts for line in _VERSION.sub("", _COMMENT.sub("", text)).splitlines())
    return digest([line for line in lines if line])
