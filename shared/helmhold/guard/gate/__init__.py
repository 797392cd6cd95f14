"""The gate: answers admission requests, and opens Holds."""

import logging
import traceback

from helmhold.adapters import metrics
from helmhold.adapters.queues import Publish
from helmhold.guard.gate.review import Review
from helmhold.model.admission import AdmissionRequest, Reply
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.keys import ObjectKey
from helmhold.releases.reader import GuardedCluster, despite_broken_manifests

log = logging.getLogger(__name__)


class Gate:
    def __init__(self, cluster: GuardedCluster, publish: Publish) -> None:
        self._cluster = cluster
        self._publish = publish
        self._refused_last = False

    def answer(self, request: AdmissionRequest) -> Reply:
        """Raises if it cannot decide. The webhook's failure policy then does."""
        try:
            reply = despite_broken_manifests(
                lambda: Review(self._cluster, request, self._publish).answer(self._refused_last)
            )
        except HelmholdError:
            raise
        except Exception as error:
            raise _unexpected(error) from None
        self._refused_last = reply.refusal is not None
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
