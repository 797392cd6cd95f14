"""What `scan` and `check` report."""

from enum import StrEnum

from helmhold.model.base import Model

# The rule of a finding that says what could not be resolved.
UNKNOWN_RULE = "unknown"


class Severity(StrEnum):
    # Worth knowing; nothing is at risk.
    INFO = "info"
    # Something could be lost later, or it cannot be told whether it will be.
    WARNING = "warning"
    # A release or its data is lost when this takes effect.
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class FailOn(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"
    NEVER = "never"

    def is_reached_by(self, severity: Severity) -> bool:
        return self != FailOn.NEVER and severity.rank >= Severity(self).rank


class ReportFinding(Model):
    rule: str
    severity: Severity
    namespace: str | None
    release: str | None
    message: str
    fix: str = ""
