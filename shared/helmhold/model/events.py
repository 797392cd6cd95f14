"""What the stages say to each other. No payload has a field for values, manifests or Secret data."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar

from pydantic import AwareDatetime, ValidationError

from helmhold.model.base import Json, Model, annotations_of, utc_now
from helmhold.model.decision import Answer
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.late import imported_on_use
from helmhold.model.names import MODE_CHANGE
from helmhold.model.policy import Mode

if TYPE_CHECKING:
    from helmhold.model.case import Case, Release, Rule
    from helmhold.model.hold import Hold
    from helmhold.model.kept import KeptVolume
    from helmhold.model.record import RecordHead
else:
    # A function loads only what the events that it gets are made of.
    Case = imported_on_use("helmhold.model.case", "Case")
    Release = imported_on_use("helmhold.model.case", "Release")
    Rule = imported_on_use("helmhold.model.case", "Rule")
    Hold = imported_on_use("helmhold.model.hold", "Hold")
    KeptVolume = imported_on_use("helmhold.model.kept", "KeptVolume")
    RecordHead = imported_on_use("helmhold.model.record", "RecordHead")


class Topic(StrEnum):
    """Each has one reader. Decisions have their own, so that only approve needs the right to publish one."""

    EVENTS = "events"  # read by classify
    FINDINGS = "findings"  # read by remediate
    DECISIONS = "decisions"  # read by remediate
    NOTICES = "notices"  # read by notify


class Payload(Model):
    type: ClassVar[str]
    topic: ClassVar[Topic]

    @property
    def subject(self) -> str:
        """Events with one subject are handled in order."""
        raise NotImplementedError

    @property
    def can_wait(self) -> bool:
        """A rollout can bring an event for every release, and an alert must not queue behind those."""
        return False


class ManagerChanged(Payload):
    type = "dev.helmhold.manager.changed.v1"
    topic = Topic.EVENTS

    # Only the fields that the manager's module lists as safe to publish.
    manager: Json
    previous: Json | None = None
    deleted: bool = False

    @property
    def subject(self) -> str:
        return str(ObjectKey.of(self.manager))


class RecordChanged(Payload):
    type = "dev.helmhold.record.changed.v1"
    topic = Topic.EVENTS

    record: RecordHead
    deleted: bool = False

    @property
    def subject(self) -> str:
        return str(self.record.ref)

    @property
    def can_wait(self) -> bool:
        return self.record.is_deployed


class HoldChanged(Payload):
    type = "dev.helmhold.hold.changed.v1"
    topic = Topic.EVENTS

    hold: Hold
    # True if the only news is that the Hold was written. Any other reason asks for a new look at the cluster.
    written: bool = False

    @property
    def subject(self) -> str:
        return self.hold.spec.subject


class WarningSeen(Payload):
    """A Kubernetes Event about a manager. Its message can quote values, so only the reason travels."""

    type = "dev.helmhold.warning.v1"
    topic = Topic.EVENTS

    about: ObjectKey
    reason: str

    @property
    def subject(self) -> str:
        return str(self.about)


class VolumeChanged(Payload):
    """A volume has changed, or time may have given a kept one its next step."""

    type = "dev.helmhold.volume.changed.v1"
    topic = Topic.EVENTS

    volume: str

    @property
    def subject(self) -> str:
        return f"volume {self.volume}"


class ParcelWaiting(Payload):
    """The gate has left a Secret's old values in the cluster, for remediate to store."""

    type = "dev.helmhold.parcel.waiting.v1"
    topic = Topic.EVENTS

    parcel: ObjectKey

    @property
    def subject(self) -> str:
        return str(self.parcel)


class IntentChanged(Payload):
    """An Intent has changed, or its state may have."""

    type = "dev.helmhold.intent.changed.v1"
    topic = Topic.EVENTS

    intent: ObjectKey

    @property
    def subject(self) -> str:
        return str(self.intent)


class Finding(Payload):
    """A reason to look at something. It is a hint: remediate reads the cluster before it acts."""

    type = "dev.helmhold.finding.v1"
    topic = Topic.FINDINGS

    # None for routine work, such as the snapshot of a good revision.
    rule: Rule | None = None
    message: str
    release: ReleaseRef | None = None
    manager: ObjectKey | None = None
    hold: str | None = None
    # True if the only news is that this Hold was written, so that remediate may have dealt with it already.
    hold_written: bool = False
    volume: str | None = None
    parcel: ObjectKey | None = None
    intent: ObjectKey | None = None

    @property
    def subject(self) -> str:
        return str(self.release or self.manager or self.hold or self.parcel or self.intent or f"volume {self.volume}")

    @property
    def can_wait(self) -> bool:
        return not (self.rule or self.hold or self.manager)


class ClusterStatus(Model):
    """What a cluster says about itself in each heartbeat."""

    # This is text, and not a Mode, so that a newer cluster's heartbeat is never dropped for a mode that we do not know.
    mode: str
    version: str
    open_holds: int
    kept_volumes: int
    kept_bytes: int


class Tick(Payload):
    """A cluster's heartbeat."""

    type = "dev.helmhold.tick.v1"
    topic = Topic.NOTICES

    at: AwareDatetime
    # Version 0.1 sends none.
    status: ClusterStatus | None = None

    @property
    def subject(self) -> str:
        return "tick"


class HoldReport(Payload):
    """Where a Hold stands. It is repeated while the Hold is open; notify says each thing once."""

    type = "dev.helmhold.hold.report.v1"
    topic = Topic.NOTICES

    hold: Hold

    @property
    def subject(self) -> str:
        return self.hold.spec.subject


class Notice(Payload):
    """Something that people should know, with nothing for them to answer."""

    type = "dev.helmhold.notice.v1"
    topic = Topic.NOTICES

    # Notices with one fingerprint are one alert.
    fingerprint: str
    rule: Rule
    release: Release
    message: str
    fix: str = ""
    snapshot: str | None = None

    @property
    def subject(self) -> str:
        return str(self.release.ref)


class Passed(Payload):
    """A destructive operation that was not held."""

    type = "dev.helmhold.passed.v1"
    topic = Topic.NOTICES

    case: Case
    reason: str
    # Only observe mode let it through.
    would_hold: bool = False
    # Set where a routine delete took a database's last copy: for how long `undo` can bring it back.
    last_copy_kept_seconds: int | None = None

    @property
    def subject(self) -> str:
        return self.case.subject


class VolumeReport(Payload):
    """Where a kept volume stands, for the audit log."""

    type = "dev.helmhold.volume.report.v1"
    topic = Topic.NOTICES

    kept: KeptVolume

    @property
    def subject(self) -> str:
        return f"volume {self.kept.volume}"


class ClaimPending(Payload):
    """A claim gets no volume, because one that is kept has the disk or the quota."""

    type = "dev.helmhold.claim.pending.v1"
    topic = Topic.NOTICES

    claim: ObjectKey
    uid: str
    message: str
    fix: str

    @property
    def subject(self) -> str:
        return str(self.claim)


class Answered(Payload):
    """A person's answer from Slack, for remediate to write to the Hold."""

    type = "dev.helmhold.decision.v1"
    topic = Topic.DECISIONS

    hold: str
    # The Hold's `question` when it was shown. An answer to an earlier question changes nothing.
    question: str
    answer: Answer
    by: str
    via: str = "slack"
    at: AwareDatetime
    # Comes back in the result, for notify to know whom to tell.
    reply_to: Mapping[str, str] = {}

    @property
    def subject(self) -> str:
        return self.hold


class AnswerDeclined(Payload):
    """An answer changed nothing, and why. One that was taken shows in the next HoldReport."""

    type = "dev.helmhold.decision.declined.v1"
    topic = Topic.NOTICES

    answered: Answered
    reason: str

    @property
    def subject(self) -> str:
        return self.answered.hold


class SwitchChanged(Payload):
    """`helmhold.dev/protect: never` or the bypass was set on an object, or taken off it."""

    type = "dev.helmhold.switch.changed.v1"
    topic = Topic.NOTICES

    about: ObjectKey
    switch: str
    on: bool
    at: AwareDatetime
    # The field manager. A watch does not say which user wrote.
    writer: str = ""

    @property
    def subject(self) -> str:
        return str(self.about)


class ModeChanged(Payload):
    """A process has registered the gate in another mode than the one before it."""

    type = "dev.helmhold.mode.changed.v1"
    topic = Topic.NOTICES

    mode: Mode
    at: AwareDatetime
    # The Kubernetes user that the process ran as, and where its gate is.
    by: str
    gate: str

    @property
    def subject(self) -> str:
        return "mode"

    @classmethod
    def noted_on(cls, definition: Json) -> "ModeChanged | None":
        """From the Hold CRD."""
        try:
            return cls.model_validate_json(annotations_of(definition).get(MODE_CHANGE, ""))
        except ValidationError:
            return None


class SetAside(Payload):
    """A reader has given up on a message, which NATS keeps for a person to look at."""

    type = "dev.helmhold.message.set-aside.v1"
    topic = Topic.NOTICES

    # The topic that the message came on, and where it is now.
    came_on: str
    stream: str
    sequence: int
    reason: str

    @property
    def subject(self) -> str:
        return "set aside"


PAYLOADS: dict[str, type[Payload]] = {payload.type: payload for payload in Payload.__subclasses__()}


class Trigger(StrEnum):
    """Why an event was sent."""

    CHANGE = "change"
    # Time has passed, and probably nothing else has happened.
    TICK = "tick"
    # A start or a resync goes through everything, most of which has been dealt with before.
    LISTING = "listing"


@dataclass(frozen=True)
class Event:
    cluster: str
    payload: Payload
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    # By the API server's clock, which whoever has the cluster must pass. A click in Slack has only the local one.
    time: datetime = field(default_factory=utc_now)
    # These two order the queues of the process that made the event, and travel on no topic.
    trigger: Trigger = Trigger.CHANGE
    # When the object that a listing found last changed, if that is known.
    changed_at: datetime | None = None

    @property
    def ordering_key(self) -> str:
        return f"{self.cluster}/{self.payload.subject}"
