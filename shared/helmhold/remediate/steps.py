"""The things that remediate can do for a Hold."""

from dataclasses import dataclass

from helmhold.holds.intents import Consent
from helmhold.managers.base import Managed
from helmhold.managers.hand_over import Delete, Patch
from helmhold.model.case import ObjectRef
from helmhold.model.delete_block import DeleteBlock
from helmhold.model.history import History
from helmhold.model.kept import KeptVolume


@dataclass(frozen=True)
class SetStatus:
    """Write these fields of the Hold's status."""

    fields: dict[str, object]


@dataclass(frozen=True)
class SetPause:
    managed: Managed


@dataclass(frozen=True)
class LiftPause:
    managed: Managed


@dataclass(frozen=True)
class RepairMark:
    history: History


@dataclass(frozen=True)
class TakeSnapshot:
    pass


@dataclass(frozen=True)
class RefreshSnapshot:
    """See that a snapshot is in the store now, as the last thing before an approved operation is let go."""

    # False once the operation has begun, when the earlier snapshot is the only whole one.
    take_again: bool


@dataclass(frozen=True)
class ApproveByPolicy:
    pass


@dataclass(frozen=True)
class AnswerByIntent:
    consent: Consent


@dataclass(frozen=True)
class PutBackUngated:
    history: History


@dataclass(frozen=True)
class CarryOut:
    target: ObjectRef
    # The deletes that joined the Hold, and are due too.
    others: tuple[ObjectRef, ...] = ()


@dataclass(frozen=True)
class Disown:
    """Take a deployer's mark out of the release's records, so that its agent leaves the release alone."""

    history: History


@dataclass(frozen=True)
class Refer:
    """Ask in the clusters that have the releases, follow their answer, or take the question back."""


@dataclass(frozen=True)
class Purge:
    volumes: tuple[KeptVolume, ...]


@dataclass(frozen=True)
class Inspect:
    """Look for anything of the release that is missing, so that the alert claims only what was checked."""


@dataclass(frozen=True)
class SetBlock:
    """The admission policy cannot see the Hold, so the Hold's DeleteBlock has to follow it."""

    block: DeleteBlock | None


@dataclass(frozen=True)
class EndRefusal:
    pass


@dataclass(frozen=True)
class Forget:
    pass


Step = (
    SetStatus | SetPause | LiftPause | RepairMark | TakeSnapshot | PutBackUngated
    | RefreshSnapshot | ApproveByPolicy | AnswerByIntent | Inspect | CarryOut | Disown | Purge | Refer | Patch
    | Delete | SetBlock | EndRefusal | Forget
)  # fmt: skip
# These leave the facts as they are, unless they record something in the Hold.
Look = PutBackUngated | Inspect
