"""An entry of the audit log."""

from enum import StrEnum

from pydantic import AwareDatetime

from helmhold.model.base import Model
from helmhold.model.commits import Commit

FORMAT_VERSION = 1


class AuditAction(StrEnum):
    ATTEMPT = "attempt"
    DECISION = "decision"
    # A yes that still needed another person's.
    AGREEMENT = "agreement"
    # A decision to go ahead without a snapshot.
    OVERRIDE = "override"
    DECLINED = "declined"
    OUTCOME = "outcome"
    ALLOWED = "allowed"
    OBSERVED = "observed"
    BYPASS = "bypass"
    PROTECT_NEVER = "protect-never"
    # The gate went from enforce mode to observe mode, or back.
    MODE = "mode"
    RESTORE = "restore"
    UNDO = "undo"
    REWIND = "rewind"
    # An upgrade went on without its snapshot.
    NO_REWIND_POINT = "no-rewind-point"
    # A volume was kept after its claim's deletion, and later freed by a person or by time.
    KEEP = "keep"
    PURGE = "purge"
    EXPIRY = "expiry"


class AuditEntry(Model):
    format: int = FORMAT_VERSION
    # The same for every report of one happening.
    id: str
    at: AwareDatetime
    cluster: str
    # An Action. Kept as text, so that a log with later kinds of entry still opens.
    action: str
    message: str
    by: str | None = None
    rule: str | None = None
    namespace: str | None = None
    release: str | None = None
    hold: str | None = None
    # What Flux or Argo CD was applying when the change was held.
    commits: tuple[Commit, ...] | None = None
