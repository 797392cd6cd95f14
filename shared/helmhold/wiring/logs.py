"""Logging, to standard error."""

import json
import logging
from datetime import UTC, datetime

from helmhold.adapters.path_secret import redacted
from helmhold.model.text import printable
from helmhold.settings import Settings


class _RedactingFormatter(logging.Formatter):
    """Flask, for one, logs the path of a request that raised."""

    def format(self, record: logging.LogRecord) -> str:
        return redacted(super().format(record))


class _PlainFormatter(_RedactingFormatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _JsonFormatter(_RedactingFormatter):
    """Writes JSON with the field names that Cloud Logging reads."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "severity": record.levelname,
            "logger": record.name,
            "message": super().format(record),
        }
        return json.dumps(entry)


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    plain = _PlainFormatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")
    handler.setFormatter(_JsonFormatter() if settings.log_format == "json" else plain)
    # Libraries stay at `warning` whatever is asked for: their debug output can quote request bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("helmhold").setLevel(settings.log_level.upper())
    logging.getLogger("urllib3").setLevel(logging.ERROR)
