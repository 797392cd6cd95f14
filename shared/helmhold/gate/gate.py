"""The gate: answers admission requests, and opens Holds."""

import logging
import time
import traceback
from collections.abc import Callable

from helmhold.adapters import metrics
from helmhold.adapters.bus.queues import Publish
from helmhold.adapters.deadlines import OutOfTime, deadline
from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS
from helmhold.gate.admission import AdmissionRequest, Reply
from helmhold.gate.facts import RequestType
from helmhold.gate.joining import Joiner
from helmhold.gate.replies import TRIAL_ANSWER, TRY_AGAIN
from helmhold.gate.review import Review
from helmhold.gate.rules import refuses_when_busy
from helmhold.gate.saving import SecretSaver
from helmhold.gate.signing import sign, writes_an_intent
from helmhold.model.base import labels_of
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.keys import HOLD, Kind, ObjectKey
from helmhold.model.names import PROBE, SNAPSHOT_PROBE
from helmhold.model.record import RecordHead
from helmhold.releases.reader import ClusterReader, GuardedCluster, despite_broken_manifests
from helmhold.snapshots.trial import Trial

log = logging.getLogger(__name__)

# The rest of the webhook's timeout is for the connection and the reply.
_SHARE_FOR_DECIDING = 0.9


class Gate:
    def __init__(self, cluster: GuardedCluster, publish: Publish) -> None:
        self.cluster = cluster
        self._publish = publish
        self._refused_last = False
        # Set where this process takes snapshots too.
        self.try_snapshot: Callable[[], Trial] | None = None
        # Set where the process goes on running between requests, which a function does not.
        self.joiner: Joiner | None = None
        self.saver = SecretSaver(cluster)

    def answer(
        self, request: AdmissionRequest, arrived: float | None = None, timeout: float = GATE_TIMEOUT_SECONDS
    ) -> Reply:
        """Raises if it cannot decide. The webhook's failure policy then does. `arrived` is on the monotonic clock."""
        if self.try_snapshot and asks_for_a_trial(request):
            return Reply(refusal=TRIAL_ANSWER + self.try_snapshot().model_dump_json(), rule="probe")
        try:
            with deadline((arrived or time.monotonic()) + timeout * _SHARE_FOR_DECIDING):
                reply = despite_broken_manifests(lambda: self._decide(request))
        except OutOfTime as error:
            log.warning("gate: %s", error)
            return self.turn_away(request)
        except HelmholdError:
            raise
        except Exception as error:
            raise _unexpected(error) from None
        return _noted(request, reply)

    def _decide(self, request: AdmissionRequest) -> Reply:
        if writes_an_intent(request):
            return sign(ClusterReader(self.cluster), request)
        review = Review(self.cluster, request, self._publish, self.joiner)
        reply = review.answer(self._refused_last)
        self._refused_last = review.refuses_uninstall
        return reply

    def save_secret(self, request: AdmissionRequest) -> Reply:
        """For the Secret webhook, whose requests are all admitted."""
        try:
            return _noted(request, self.saver.answer(request))
        except Exception as error:
            raise _unexpected(error) from None

    def turn_away(self, request: AdmissionRequest) -> Reply:
        """For a request that there is no time to decide. It reads nothing, and raises as `answer` does."""
        if refuses_when_busy(RequestType.of(request, RecordHead.of(request.obj)), self.cluster.policy.mode):
            return _noted(request, TRY_AGAIN)
        raise HelmholdError("there was no time to check this request")


def asks_for_a_trial(request: AdmissionRequest) -> bool:
    """Only who may create a Hold can ask, because the answer names the store."""
    return request.dry_run and Kind.of(request.obj) == HOLD and labels_of(request.obj).get(PROBE) == SNAPSHOT_PROBE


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
