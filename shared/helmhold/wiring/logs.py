"""Logging, to standard error."""

import logging

from helmhold.model.text import printable
from helmhold.settings import Settings


class _PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    # Libraries stay at `warning` whatever is asked for: their debug output can quote request bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("helmhold").setLevel(settings.log_level.upper())
    logging.getLogger("urllib3").setLevel(logging.ERROR)
