"""What the gate's rules may ask about a request. Each fact is read from the cluster when a rule first asks for it."""

from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from helmhold.gate.admission import AdmissionRequest
from helmhold.gate.verdict import Attempt, KnownHolds
from helmhold.managers import MANAGERS
from helmhold.managers.base import Managed
from helmhold.model.base import Json, annotations_of, labels_of
from helmhold.model.case import Case
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.keys import SECRET, VOLUME, Kind, ReleaseRef
from helmhold.model.names import CARRIED, HELM_HOOK, PROBE
from helmhold.model.record import RecordHead, Status


class RequestType(Enum):
    # A dry run that `helmhold doctor` sends.
    PROBE = auto()
    # The manager webhook.
    MANAGER_UPDATE = auto()
    # The storage webhooks. A mark is the write that sets a record's status to `uninstalling` or `uninstalled`.
    NEW_RECORD = auto()
    MARK = auto()
    RECORD_UPDATE = auto()
    RECORD_DELETE = auto()
    # A write to a Secret whose values a migration carries over.
    CARRIED_SECRET = auto()
    # The object webhooks.
    HOOK_CREATE = auto()
    OBJECT_DELETE = auto()
    VOLUME_UPDATE = auto()
    OTHER = auto()

    @classmethod
    def of(cls, request: AdmissionRequest, head: RecordHead | None) -> "RequestType":
        if request.dry_run and PROBE in labels_of(request.obj):
            return cls.PROBE
        match request.operation:
            case "CREATE" if Kind.of(request.obj) == VOLUME and HELM_HOOK not in annotations_of(request.obj):
                # It is never refused, and `keeping` has the rest.
                return cls.OTHER
            case "CREATE":
                return cls.NEW_RECORD if head else cls.HOOK_CREATE
            case "DELETE":
                return cls.RECORD_DELETE if head else cls.OBJECT_DELETE
            case "UPDATE" if head and RecordHead.of(request.old or {}):
                return cls.MARK if head.status in (Status.UNINSTALLING, Status.UNINSTALLED) else cls.RECORD_UPDATE
            case "UPDATE" if request.old and Kind.of(request.obj) in MANAGERS:
                return cls.MANAGER_UPDATE
            case "UPDATE" if request.old and Kind.of(request.obj) == VOLUME:
                return cls.VOLUME_UPDATE
            case "UPDATE" if Kind.of(request.obj) == SECRET and CARRIED in labels_of(request.old or {}):
                return cls.CARRIED_SECRET
        return cls.OTHER


class UnseenMark(NamedTuple):
    """An uninstall that began while the gate was not being asked."""

    mark: RecordHead
    attempt: Attempt


class Facts(KnownHolds, Protocol):
    request: AdmissionRequest
    type: RequestType

    def hold_of(self, case: Case) -> Hold | None: ...

    def attempt(self, leaving: Collection[ReleaseRef] = ()) -> Attempt | None:
        """What the request itself destroys, apart from the releases that are already allowed to go."""

    @property
    def unseen_marks(self) -> Sequence[UnseenMark]:
        """The unseen uninstalls that this request is a step of."""

    @property
    def holds_that_delete(self) -> Sequence[Hold]:
        """The Holds of migrations and replacements, whose plans have deletes."""

    # About a write to a manager.

    @property
    def managed(self) -> Managed:
        """The manager as it would be stored."""

    @property
    def risk_attempts(self) -> Sequence[Attempt]:
        """The uninstalls that it would then start."""

    @property
    def has_guarded_data(self) -> bool:
        """Whether a manager that lists its release lists anything whose loss would be held."""

    # About a write to a Helm record.

    @property
    def head(self) -> RecordHead: ...

    @property
    def stored_head(self) -> RecordHead: ...

    @property
    def history(self) -> History | None: ...

    @property
    def refused_marks(self) -> Sequence[Hold]:
        """The Holds for a refused mark of the release's newest record, approved ones first."""

    @property
    def learning_hold(self) -> Hold | None:
        """The Hold whose migration is waiting to see this very record."""

    @property
    def replacement(self) -> Attempt | None:
        """The uninstall of the release whose place this install takes."""

    # About any other object.

    @property
    def values_to_carry(self) -> Json:
        """The old values of a migration that this write to a Secret would lose."""

    @property
    def refused_uninstalls(self) -> Sequence[Hold]:
        """The Holds for a refused uninstall that includes this object, whether or not they are approved by now."""

    @property
    def holds_of_manager(self) -> Sequence[Hold]:
        """Empty unless the object is a paused manager."""

    @property
    def can_be_held_alone(self) -> bool:
        """Whether a direct delete of an object of this kind can have a Hold of its own."""

    @property
    def namespace_is_terminating(self) -> bool: ...
