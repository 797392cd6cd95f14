"""What becomes of a request that the gate has no time for."""

from helmhold.guard.pure.facts import RequestType
from helmhold.model.admission import Reply
from helmhold.model.policy import Mode

# Helm carries on when its mark is refused, and with no mark stored nothing would stop its deletes. It ignores a failed
# write to an older record too, and the manager webhook never refuses.
_NEVER_TURNED_AWAY = frozenset(
    {RequestType.MARK, RequestType.RECORD_UPDATE, RequestType.MANAGER_UPDATE, RequestType.OTHER}
)

TRY_AGAIN = Reply(
    refusal="helmhold is too busy to check this request. Run the command again.",
    retry_after=1,
    rule="too-busy",
)


def reply_when_busy(request: RequestType, mode: Mode) -> Reply | None:
    """None leaves the request to the webhook's failure policy, as when the gate is down."""
    return None if mode == Mode.OBSERVE or request in _NEVER_TURNED_AWAY else TRY_AGAIN
