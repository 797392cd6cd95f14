"""Embedded mode: every stage in one process."""

import logging
import threading
import time
from collections.abc import Callable

from helmhold.adapters import metrics
from helmhold.adapters.queues import WorkQueue
from helmhold.guard.forward import Forwarder
from helmhold.guard.pure.classify import classify
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Event, Tick, Topic
from helmhold.settings import Settings
from helmhold.wiring import alerts, parts
from helmhold.wiring.notices import Notices
from helmhold.wiring.pipeline import Pipeline
from helmhold.wiring.trials import trial_of_running_process

log = logging.getLogger(__name__)

_REMEDIATE_WORKERS = 4


class Embedded(Pipeline):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        remediator = parts.remediator(settings)
        self.gate.try_snapshot = trial_of_running_process(settings, self.gate.cluster.name)
        remediate = WorkQueue("remediate", remediator.handle, self.publish, _REMEDIATE_WORKERS)
        # An answer from Slack is retried until it succeeds, because no resync could bring a lost click back.
        decide = WorkQueue("decide", remediator.handle, self.publish, workers=1, patient=True)
        self._notices = Notices(settings)
        notify = WorkQueue("notify", self._notify, self.publish, workers=1)
        # Most notices and audit entries are reported once, so they wait here for a pager or a store that is down.
        self._overdue = WorkQueue(
            "notify-again", self._notify_again, self.publish, workers=1, patient=True, ordered=False
        )
        self._queues = {Topic.FINDINGS: remediate, Topic.DECISIONS: decide, Topic.NOTICES: notify}

    @classmethod
    def prepare(cls, settings: Settings, say: Callable[[str], None]) -> str:
        parts.ensure_key(settings, say)
        parts.snapshot_writer(settings)
        alerts.notifier(settings)
        return f"Snapshots go to {settings.store_location}"

    def start(self) -> None:
        for queue in (*self._queues.values(), self._overdue):
            queue.start()

    def lead(self, stop: threading.Event) -> None:
        cluster = parts.guarded_cluster(self.settings)
        tick, backlog = self.settings.tick_seconds, self._queues[Topic.FINDINGS]
        Forwarder(cluster.name, cluster.kube, self.publish, tick, backlog, cluster.policy).start(stop)
        alerts.listen_for_answers(self.settings, self.publish, stop)

    def publish(self, event: Event) -> None:
        payload = event.payload
        log.debug("event %s about %s goes to %s", payload.type, payload.subject, payload.topic)
        if payload.topic == Topic.EVENTS:
            for finding in classify(event):
                self.publish(finding)
        else:
            self._queues[payload.topic].put(event)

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
