"""What the stages say to each other. No payload has a field for values, manifests or Secret data."""

import uuid
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import ClassVar

from pydantic import AwareDatetime

from helmhold.model.base import Json, Model, utc_now
from helmhold.model.case import Case, Release, Rule
from helmhold.model.hold import Hold
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.record import RecordHead


class Stage(StrEnum):
    """The stages that events are addressed to."""

    CLASSIFY = "classify"
    REMEDIATE = "remediate"
    NOTIFY = "notify"


class Payload(Model):
    type: ClassVar[str]
    stage: ClassVar[Stage]

    @property
    def subject(self) -> str:
        """Events with one subject are handled in order."""
        raise NotImplementedError


class ManagerChanged(Payload):
    type = "dev.helmhold.manager.changed.v1"
    stage = Stage.CLASSIFY

    # Only the fields that the manager's module lists as safe to publish.
    manager: Json
    previous: Json | None = None
    deleted: bool = False

    @property
    def subject(self) -> str:
        return str(ObjectKey.of(self.manager))


class RecordChanged(Payload):
    type = "dev.helmhold.record.changed.v1"
    stage = Stage.CLASSIFY

    record: RecordHead
    deleted: bool = False

    @property
    def subject(self) -> str:
        return str(self.record.ref)


class HoldChanged(Payload):
    type = "dev.helmhold.hold.changed.v1"
    stage = Stage.CLASSIFY

    hold: Hold

    @property
    def subject(self) -> str:
        return self.hold.spec.subject


class WarningSeen(Payload):
    """A Kubernetes Event about a manager. Its message can quote values, so only the reason travels."""

    type = "dev.helmhold.warning.v1"
    stage = Stage.CLASSIFY

    about: ObjectKey
    reason: str

    @property
    def subject(self) -> str:
        return str(self.about)


class Finding(Payload):
    """A reason to look at something. It is a hint: remediate reads the cluster before it acts."""

    type = "dev.helmhold.finding.v1"
    stage = Stage.REMEDIATE

    # None for routine work, such as the snapshot of a good revision.
    rule: Rule | None = None
    message: str
    release: ReleaseRef | None = None
    manager: ObjectKey | None = None
    hold: str | None = None

    @property
    def subject(self) -> str:
        return str(self.release or self.manager or self.hold)


class Tick(Payload):
    """A cluster's heartbeat."""

    type = "dev.helmhold.tick.v1"
    stage = Stage.NOTIFY

    at: AwareDatetime

    @property
    def subject(self) -> str:
        return "tick"


class HoldReport(Payload):
    """Where a Hold stands. It is repeated while the Hold is open; notify says each thing once."""

    type = "dev.helmhold.hold.report.v1"
    stage = Stage.NOTIFY

    hold: Hold

    @property
    def subject(self) -> str:
        return self.hold.spec.subject


class Notice(Payload):
    """Something that people should know, with nothing for them to answer."""

    type = "dev.helmhold.notice.v1"
    stage = Stage.NOTIFY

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
    stage = Stage.NOTIFY

    case: Case
    reason: str
    # Only observe mode let it through.
    would_hold: bool = False

    @property
    def subject(self) -> str:
        return self.case.subject


PAYLOADS: dict[str, type[Payload]] = {payload.type: payload for payload in Payload.__subclasses__()}


@dataclass(frozen=True)
class Event:
    cluster: str
    payload: Payload
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: datetime = field(default_factory=utc_now)

    @property
    def ordering_key(self) -> str:
        return f"{self.cluster}/{self.payload.subject}"
