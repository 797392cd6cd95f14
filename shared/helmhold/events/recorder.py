"""Writes Kubernetes Events from a thread of its own, so that one that fails or hangs keeps nothing else back."""

import contextlib
import logging
import queue
import threading
from collections.abc import Iterable

from cachetools import TTLCache

from helmhold.adapters.kubernetes import Conflict, Kube
from helmhold.events.explanations import Explanation
from helmhold.model.errors import HelmholdError

log = logging.getLogger(__name__)

_MOST_WAITING, _MOST_REMEMBERED = 5000, 50_000
# An open Hold is explained at every tick. Trying again this often brings back an Event that failed or has expired.
_AGAIN_AFTER_SECONDS = 300
# A burst leaves the API server to the requests that somebody waits for.
_SECONDS_BETWEEN_WRITES = 0.1


class EventRecorder:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._waiting: queue.Queue[Explanation] = queue.Queue(_MOST_WAITING)
        self._taken: TTLCache[str, bool] = TTLCache(_MOST_REMEMBERED, _AGAIN_AFTER_SECONDS)
        self._failures: TTLCache[type, bool] = TTLCache(100, _AGAIN_AFTER_SECONDS)
        self._guard = threading.Lock()

    def record(self, explanations: Iterable[Explanation]) -> None:
        """Never blocks. Callers may pass repeats."""
        with self._guard, contextlib.suppress(queue.Full):
            for each in explanations:
                if each.name not in self._taken:
                    self._waiting.put_nowait(each)
                    self._taken[each.name] = True

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_SECONDS_BETWEEN_WRITES):
            with contextlib.suppress(queue.Empty):
                self.write(self._waiting.get(timeout=1))

    def write(self, explanation: Explanation) -> None:
        try:
            api_version = self._kube.resource(explanation.about.group_kind).api_version
            self._kube.create(explanation.event(api_version, self._kube.now()))
        except Conflict:
            pass
        except HelmholdError as error:
            level = logging.DEBUG if type(error) in self._failures else logging.INFO
            self._failures.setdefault(type(error), True)
            log.log(level, "no Kubernetes Event for %s: %s", explanation.about, error)
