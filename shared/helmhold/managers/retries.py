"""Tells a controller, which retries for ever, from a person, who tries again only on purpose."""

from datetime import datetime

from helmhold.managers import MANAGERS
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold, Refusal
from helmhold.model.hold_status import State

_CONTROLLERS = (
    "system:serviceaccount:",
    "system:kube-",
    *(prefix for manager in MANAGERS.values() for prefix in manager.user_prefixes),
)
_CONTROLLER_WRITERS = {name for manager in MANAGERS.values() for name in manager.field_managers}


def is_controller(user: str) -> bool:
    return user.startswith(_CONTROLLERS)


def is_written_by_controller(refusal: Refusal) -> bool:
    return refusal.writer in _CONTROLLER_WRITERS


def reopens(hold: Hold, refusal: Refusal, refused: bool, now: datetime) -> bool:
    """Whether this attempt asks the Hold's question again.

    `refused` is false when a manager's risky spec is merely seen again, which is no new attempt.
    """
    # A new round starts with an empty status, and a migration keeps its progress there.
    if (hold.unrecognised and not hold.closed) or hold.is_migrating:
        return False
    if hold.closed or hold.state(now) == State.EXPIRED:
        return True
    if not refused or hold.answer not in (Answer.REJECT, Answer.RESUME):
        return False
    # A person who tries again means it. A controller always tries again, and that only
    # matters when it was resumed and has failed anew.
    last = hold.spec.last_refusal
    failed_anew = hold.answer == Answer.RESUME and last is not None and last.record not in (None, refusal.record)
    # From another cluster a controller can have any user name, such as kubernetes-admin.
    return failed_anew or not (is_controller(refusal.by) or is_written_by_controller(refusal))
