"""Embedded mode: every stage in one process."""

import logging
import threading

from helmhold.adapters.bus import Lane
from helmhold.model.events import Event, Stage
from helmhold.settings import Settings
from helmhold.stages.classify import classify
from helmhold.stages.forward import Forwarder
from helmhold.wiring import parts

log = logging.getLogger(__name__)

_REMEDIATE_WORKERS = 4


class Embedded:
    """Building it checks the settings. Nothing runs until `start`."""

    def __init__(self, settings: Settings) -> None:
        site = parts.site(settings)
        self.gate = parts.gate(settings, self.publish)
        self._forwarder = Forwarder(site.name, site.kube, self.publish, settings.tick_seconds)
        self._lanes = {
            Stage.REMEDIATE: Lane("remediate", parts.remediator(settings).handle, self.publish, _REMEDIATE_WORKERS),
            Stage.NOTIFY: Lane("notify", parts.notifier(settings).handle, self.publish, workers=1),
        }

    def start(self) -> None:
        for lane in self._lanes.values():
            lane.start()
        self._forwarder.start(threading.Event())

    def publish(self, event: Event) -> None:
        payload = event.payload
        log.debug("event %s about %s goes to %s", payload.type, payload.subject, payload.stage)
        if payload.stage == Stage.CLASSIFY:
            for finding in classify(event):
                self.publish(finding)
        else:
            self._lanes[payload.stage].put(event)
