"""What `check` says that a change will do."""

from enum import StrEnum

from helmhold.model.base import Json, Model
from helmhold.model.report import ReportFinding

# The rule of a finding that a path leads nowhere, so that nothing in its build is applied or pruned.
BUILD_FAILS_RULE = "build-fails"
# The change touches manifests, and neither side of it deploys a release.
NO_RELEASES_RULE = "no-releases"
# An upgrade may matter to data, nothing in it points to a loss, and its chart is not at hand.
NOT_RENDERED_RULE = "not-rendered"
EXPIRED_RULE, UNMATCHED_RULE = "intent-expired", "intent-unmatched"


class Outlook(StrEnum):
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
    # The manifest of the Intent that would allow it.
    intent: Json | None = None
    # The Intents that do allow it, and without which it would be critical.
    allowed_by: tuple[str, ...] = ()


class ReleaseForecast(Model):
    # None for a file that could not be read, which may hold any release.
    namespace: str | None
    release: str | None
    verdict: Outlook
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
