"""What `check` says that a change will do."""

from enum import StrEnum

from helmhold.model.base import Model
from helmhold.model.report import ReportFinding

# The rule of a finding that says what could not be resolved.
UNKNOWN_RULE = "unknown"
# The rule of a finding that a path leads nowhere, so that nothing in its build is applied or pruned.
BUILD_FAILS_RULE = "build-fails"


class Verdict(StrEnum):
    """Gravest first."""

    UNINSTALL = "uninstall"
    REINSTALL = "reinstall"
    UNKNOWN = "unknown"
    UPGRADE = "upgrade"
    INSTALL = "install"
    NO_CHANGE = "no-change"


class CheckFinding(ReportFinding):
    file: str | None = None
    line: int | None = None
    scope: str | None = None


class ReleaseForecast(Model):
    # None for a file that could not be read, which may hold any release.
    namespace: str | None
    release: str | None
    verdict: Verdict
    reason: str
    manager: str | None = None
    scope: str | None = None
    file: str | None = None
    line: int | None = None


class Forecast(Model):
    findings: tuple[CheckFinding, ...]
    releases: tuple[ReleaseForecast, ...]
    # How many releases, files and builds could not be judged, in whole or in part.
    unjudged: int = 0
    # How many upgrades were judged without rendering their chart on both sides.
    unrendered: int = 0
