"""What helmhold has done about a Hold."""

from enum import StrEnum

from pydantic import AwareDatetime, ConfigDict

from helmhold.model.base import Model
from helmhold.model.commits import Commit
from helmhold.model.keys import CLAIM, KubeconfigRef
from helmhold.model.migration import Migration, Twin
from helmhold.model.undoing import Undoing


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
    # The migration's new release did not come up, or an undo fell short.
    FAILED = "failed"


class Pause(StrEnum):
    OURS = "paused"
    ALREADY = "already-paused"
    LIFTED = "lifted"
    NOT_NEEDED = "not-needed"
    FAILED = "failed"


class Ability(StrEnum):
    """What an answer asks of helmhold, and narrowed roles may not allow."""

    MIGRATE = "migrate"
    DELETE = "delete"


class Outcome(Model):
    state: State
    at: AwareDatetime
    reason: str
    # The release or object went although nobody approved: a bypass, or a label that ended protection.
    unapproved: bool = False


class ClaimInUse(Model):
    # As namespace/name.
    claim: str
    # It is empty if the Pods could not be listed.
    pods: tuple[str, ...] = ()
    # Set once the claim is Terminating, if Kubernetes will wipe its volume when the last Pod stops: that volume.
    wipes: str | None = None


class Deletion(Model):
    """What the Hold is about has begun to go."""

    # Kubernetes cannot call back the delete of these.
    terminating: tuple[str, ...] = ()
    # Nothing is left that an answer could keep.
    unstoppable: bool = False


class Condition(Model):
    type: str
    status: str
    reason: str
    last_transition_time: AwareDatetime
    observed_generation: int = 0


class ReferredHold(Model):
    cluster: str
    hold: str
    kubeconfig: KubeconfigRef
    is_answered: bool = False


class Referral(Model):
    """The question, as passed on to the clusters that have the releases, where the loss can be seen."""

    holds: tuple[ReferredHold, ...] = ()
    # Why a cluster could not be asked. The Hold then needs an answer of its own.
    problem: str | None = None


class ClockLead(Model):
    """An answer was dated later than the moment that helmhold first saw it, so its writer's clock was fast."""

    # The answer's `Decision.id`.
    answer: str
    seconds: int


class IntentNote(Model):
    """Why an Intent that names the release has not answered."""

    text: str
    # It will as soon as it can, so nobody is asked.
    is_coming: bool = False


# The `verified_for` of snapshots that were last verified before any yes. An admission policy knows this text too.
NO_ANSWER = "no-answer"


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
    # The `Decision.id` of the yes after which the snapshots were verified, or NO_ANSWER. Version 0.1 left it out.
    verified_for: str | None = None
    clock_lead: ClockLead | None = None
    # How long volumes are kept after their claims are deleted.
    keep_seconds: int | None = None
    # A chart's own volume gets a kept copy, through which its disk is freed. Version 0.2 left such a disk for good.
    copies_volumes: bool | None = None
    # The policy's `pageAfter` for all that the Hold is about.
    page_after_seconds: int | None = None
    commits: tuple[Commit, ...] = ()
    # The last look for objects that a refused uninstall took anyway, and what was put back.
    inspected_at: AwareDatetime | None = None
    repairs: tuple[str, ...] = ()
    # What the last check found missing, and the kinds of object that it was not allowed to read.
    gone: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    # Each Ability that this Hold could call for, and that remediate's roles do not allow.
    denied: tuple[str, ...] = ()
    # The claims at stake that a Pod would keep, or keeps, Terminating.
    in_use: tuple[ClaimInUse, ...] = ()
    deletion: Deletion | None = None
    # An approved uninstall was stopped part of the way.
    had_begun: bool = False
    # Why the next step cannot be taken yet.
    blocked: str | None = None
    outcome: Outcome | None = None
    conditions: tuple[Condition, ...] = ()
    # The manager that seems to be the deleted one under a new name.
    twin: Twin | None = None
    migration: Migration | None = None
    referral: Referral | None = None
    undo: Undoing | None = None
    intent: IntentNote | None = None

    @property
    def has_lost_data(self) -> bool:
        is_terminating = self.deletion is not None and bool(self.deletion.terminating)
        return is_terminating or any(name.startswith(f"{CLAIM.kind} ") for name in self.gone)

    @property
    def snapshots(self) -> tuple[str, ...]:
        return (self.snapshot, *self.other_snapshots) if self.snapshot else ()
