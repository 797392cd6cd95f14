"""Embedded mode: every stage in one process."""

import logging
import threading
import time
from collections.abc import Callable

from helmhold.adapters import metrics
from helmhold.adapters.bus.queues import WorkQueue
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Event, Tick, Topic
from helmhold.settings import Settings
from helmhold.wiring import alerts, parts
from helmhold.wiring.in_process import InProcess
from helmhold.wiring.notices import Notices

log = logging.getLogger(__name__)


class Embedded(InProcess):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._notices = Notices(settings, self.gate.cluster.kube.now)
        # Most notices and audit entries are reported once, so they wait here for a pager or a store that is down.
        self._overdue = WorkQueue(
            "notify-again", self._notify_again, self.publish, workers=1, patient=True, ordered=False
        )

    @classmethod
    def prepare(cls, settings: Settings, say: Callable[[str], None]) -> str:
        parts.ensure_key(settings, say)
        parts.snapshot_writer(settings)
        alerts.notifier(settings)
        return f"Snapshots go to {settings.store_location}"

    def start(self) -> None:
        super().start()
        self._bus.read(Topic.DECISIONS, self._remediate, threading.Event())
        self._bus.read(Topic.NOTICES, self._notify, threading.Event())
        self._overdue.start()

    def lead(self, stop: threading.Event) -> None:
        super().lead(stop)
        alerts.listen_for_answers(self.settings, self._bus.send, stop, self.gate.cluster.kube.now)

    def _publish_notice(self, event: Event) -> None:
        self._bus.send([event])

    def _notify(self, event: Event) -> list[Event]:
        """A failed event moves to another queue, because retrying it here would delay the release's next alert."""
        try:
            return self._notices.handle(event)
        except BadInput:
            raise
        except HelmholdError as error:
            log.warning("notify: %s: %s", event.payload.subject, error)
            metrics.EVENTS.labels("notify", "retried").inc()
            if not isinstance(event.payload, Tick):
                self._overdue.put(event)
            return []

    def _notify_again(self, event: Event) -> list[Event]:
        try:
            return self._notices.handle(event)
        except Exception:
            # The queue has one worker, so this limits it to two failed retries a second however much is waiting.
            time.sleep(0.5)
            raise
