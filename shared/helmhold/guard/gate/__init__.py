"""The gate: answers admission requests, and opens Holds."""

import logging
import time
import traceback

from helmhold.adapters import metrics
from helmhold.adapters.deadlines import OutOfTime, deadline
from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS
from helmhold.adapters.queues import Publish
from helmhold.guard.gate.review import Review
from helmhold.guard.pure.facts import RequestType
from helmhold.guard.pure.overload import reply_when_busy
from helmhold.model.admission import AdmissionRequest, Reply
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.keys import ObjectKey
from helmhold.model.record import RecordHead
from helmhold.releases.reader import GuardedCluster, despite_broken_manifests

log = logging.getLogger(__name__)


# The rest of the webhook's timeout is for the connection and the reply.
_DECIDES_WITHIN_SECONDS = GATE_TIMEOUT_SECONDS - 1


class Gate:
    def __init__(self, cluster: GuardedCluster, publish: Publish) -> None:
        self.cluster = cluster
        self._publish = publish
        self._refused_last = False

    def answer(self, request: AdmissionRequest, arrived: float | None = None) -> Reply:
        """Raises if it cannot decide. The webhook's failure policy then does. `arrived` is on the monotonic clock."""
        try:
            with deadline((arrived or time.monotonic()) + _DECIDES_WITHIN_SECONDS):
                reply = despite_broken_manifests(
                    lambda: Review(self.cluster, request, self._publish).answer(self._refused_last)
                )
        except OutOfTime as error:
            log.warning("gate: %s", error)
            return self.turn_away(request)
        except HelmholdError:
            raise
        except Exception as error:
            raise _unexpected(error) from None
        self._refused_last = reply.refusal is not None
        return _noted(request, reply)

    def turn_away(self, request: AdmissionRequest) -> Reply:
        """For a request that there is no time to decide. It reads nothing, and raises as `answer` does."""
        if reply := reply_when_busy(RequestType.of(request, RecordHead.of(request.obj)), self.cluster.policy.mode):
            return _noted(request, reply)
        raise HelmholdError("there was no time to check this request")


def _noted(request: AdmissionRequest, reply: Reply) -> Reply:
    result = "refused" if reply.refusal else "admitted"
    metrics.GATE_DECISIONS.labels(reply.rule, result).inc()
    log.debug("gate: rule %s %s the %s of %s", reply.rule, result, request.operation, ObjectKey.of(request.obj))
    return reply


def _unexpected(error: Exception) -> HelmholdError:
    """Logs where the error came from. Its own message is left out, because that can quote a value."""
    where = " > ".join(frame.name for frame in traceback.extract_tb(error.__traceback__))
    named = f"{type(error).__name__} in {where}"
    # A mutating webhook is called before the schema is checked, so a field can have any type.
    mistyped = isinstance(error, TypeError | AttributeError | ValueError | LookupError)
    safe = BadInput(f"the object does not fit its kind ({named})") if mistyped else HelmholdError(f"a fault ({named})")
    log.error("gate: unexpected %s", type(error).__name__, exc_info=(type(safe), safe, error.__traceback__))
    return safe
