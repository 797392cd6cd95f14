"""What helmhold has done about a Hold."""

from enum import StrEnum

from pydantic import AwareDatetime, ConfigDict

from helmhold.model.base import Model
from helmhold.model.migration import Migration
from helmhold.model.referral import Referral


class State(StrEnum):
    SECURING = "securing"
    WAITING = "waiting"
    APPROVED = "approved"
    DONE = "done"
    REJECTED = "rejected"
    RESUMED = "resumed"
    HANDED_OVER = "handed-over"
    WITHDRAWN = "withdrawn"
    EXPIRED = "expired"
    MIGRATING = "migrating"
    MIGRATED = "migrated"
    # The migration's new release did not come up.
    FAILED = "failed"


class Pause(StrEnum):
    OURS = "paused"
    ALREADY = "already-paused"
    LIFTED = "lifted"
    NOT_NEEDED = "not-needed"
    FAILED = "failed"


class Outcome(Model):
    state: State
    at: AwareDatetime
    reason: str
    # The release or object went although nobody approved: a bypass, or a label that ended protection.
    unapproved: bool = False


class Condition(Model):
    type: str
    status: str
    reason: str
    last_transition_time: AwareDatetime
    observed_generation: int = 0


class HoldStatus(Model):
    # The whole status is written back, so a newer replica's fields have to be carried along.
    model_config = ConfigDict(extra="allow")

    round: int = 1
    # When this round began.
    opened_at: AwareDatetime | None = None
    # A copy of the derived state, for `kubectl get holds`.
    state: State | None = None
    pause: Pause | None = None
    # The first release's verified snapshot, then those of the other releases.
    snapshot: str | None = None
    other_snapshots: tuple[str, ...] = ()
    # A hash of the records that the snapshots were taken of.
    snapshot_of: str | None = None
    snapshot_error: str | None = None
    # The kinds that the snapshots should have had, and that helmhold may not read.
    unsaved: tuple[str, ...] = ()
    # The snapshots were taken again after the approval, because Secrets can change while a Hold waits.
    refreshed: bool = False
    # How long volumes are kept after their claims are deleted.
    keep_seconds: int | None = None
    # The last look for objects that a refused uninstall took anyway, and what was put back.
    inspected_at: AwareDatetime | None = None
    repairs: tuple[str, ...] = ()
    # What the last check found missing, and the kinds of object that it was not allowed to read.
    gone: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    # An approved uninstall was stopped part of the way.
    had_begun: bool = False
    # Why the next step cannot be taken yet.
    blocked: str | None = None
    outcome: Outcome | None = None
    conditions: tuple[Condition, ...] = ()
    migration: Migration | None = None
    referral: Referral | None = None
