"""What a rule of the gate can decide. The reply carries it out."""

from dataclasses import dataclass

from helmhold.gate.verdict import Attempt, Verdict
from helmhold.model.base import Json
from helmhold.model.case import Case
from helmhold.model.hold import Hold
from helmhold.model.record import RecordHead


@dataclass(frozen=True, kw_only=True)
class _Ruling:
    # The name of the rule that decided.
    rule: str = ""


@dataclass(frozen=True)
class Admit(_Ruling):
    warnings: tuple[str, ...] = ()
    # A merge patch for the object that is being admitted.
    patch: Json | None = None
    # Destructive attempts that pass, for the log and the audit log.
    passed: tuple[tuple[Attempt, Verdict], ...] = ()
    # The release has moved on, so its earlier refusals must stop guarding the objects that no webhook sees.
    overtakes_refusals: bool = False


@dataclass(frozen=True)
class Refuse(_Ruling):
    """The request is a step of an operation that already has this Hold."""

    hold: Hold


@dataclass(frozen=True)
class AwaitUnpause(_Ruling):
    """This Hold approves the request, which is to be sent again once our pause is lifted."""

    hold: Hold


@dataclass(frozen=True)
class OpenHold(_Ruling):
    case: Case
    # The mark whose uninstall is refused, if the request belongs to one.
    mark: RecordHead | None = None
    # If no Hold can be written, the gate normally fails, and the webhook's failure policy decides.
    refuse_if_unwritable: bool = False


@dataclass(frozen=True)
class NoteOutline(_Ruling):
    """Refuse a new Helm record, and note its names on the Hold whose migration is waiting for them."""

    hold: Hold


@dataclass(frozen=True)
class AnswerProbe(_Ruling):
    pass


Ruling = Admit | Refuse | AwaitUnpause | OpenHold | NoteOutline | AnswerProbe
