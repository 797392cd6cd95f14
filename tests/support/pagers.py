"""A stand-in for PagerDuty's Events API v2, and the real Alertmanager.

    with PagerDuty() as pagerduty:
        ...                                     # start helmhold with `pagerduty.env` among its variables
        incident = pagerduty.await_incident("prod shop/db")
        pagerduty.await_resolved(incident)
        assert pagerduty.violations == []

The stand-in follows https://github.com/PagerDuty/developer-docs/tree/main/docs/events-API-v2.
"""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Literal

import urllib3
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from helmhold.sandbox.processes import Process, free_port, wait_for
from tests.support.debian import alertmanager_command

ROUTING_KEY = "0123456789abcdef0123456789abcdef"
_MAX_BYTES, _CALLS_A_MINUTE = 512_000, 120


class _Payload(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    summary: str = Field(min_length=1, max_length=1024)
    source: str = Field(min_length=1)
    severity: Literal["critical", "error", "warning", "info"]
    timestamp: datetime | None = None
    component: str = ""
    group: str = ""
    kind: str = Field("", alias="class")
    custom_details: dict = {}


class _Link(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    href: str = Field(min_length=1)
    text: str = ""


class _Event(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    routing_key: str = Field(min_length=32, max_length=32)
    event_action: Literal["trigger", "acknowledge", "resolve"]
    # PagerDuty makes up a key for a trigger that has none, but helmhold could not resolve such an incident.
    dedup_key: str = Field(min_length=1, max_length=255)
    payload: _Payload | None = None
    client: str = ""
    links: list[_Link] = []


@dataclass
class Incident:
    key: str
    # The payload of each trigger. Only the first notifies anybody.
    triggers: list = field(default_factory=list)
    links: list = field(default_factory=list)
    resolved: bool = False

    @property
    def text(self):
        return json.dumps(self.triggers, ensure_ascii=False)


class PagerDuty:
    def __init__(self):
        self.incidents, self.violations, self.statuses = [], [], []
        self.clock = time.time
        self._faults, self._accepted_at = deque(), []

    def __enter__(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                stand_in.statuses.append(status := stand_in._answer(self.path, self.headers["Content-Type"], body))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.env = {
            "HELMHOLD_PAGERDUTY_URL": f"http://127.0.0.1:{self._server.server_port}/v2/enqueue",
            "HELMHOLD_PAGERDUTY_ROUTING_KEY": ROUTING_KEY,
        }
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, *statuses, after_accepting=False):
        """The next calls get these answers. With `after_accepting`, their events take effect all the same."""
        self._faults.extend((status, after_accepting) for status in statuses)

    def find(self, *texts):
        return [incident for incident in self.incidents if all(text in incident.text for text in texts)]

    def await_incident(self, *texts, timeout=60):
        return wait_for(lambda: self.find(*texts), f"an incident with {texts}", timeout)[-1]

    def await_resolved(self, incident, timeout=60):
        wait_for(lambda: incident.resolved, "the incident to be resolved", timeout)

    def _answer(self, path, content_type, body):
        fault, accepts = self._faults.popleft() if self._faults else (None, True)
        if not accepts:
            return fault
        if problem := _format_problem(path, content_type, body):
            self.violations.append(problem)
            return 400
        if (event := json.loads(body))["routing_key"] != ROUTING_KEY:
            return 400
        if sum(at > self.clock() - 60 for at in self._accepted_at) >= _CALLS_A_MINUTE:
            return 429
        self._accepted_at.append(self.clock())
        self._apply(event)
        return fault or 202

    def _apply(self, event):
        incident = next((each for each in self.incidents if each.key == event["dedup_key"] and not each.resolved), None)
        if event["event_action"] == "trigger" and incident:
            incident.triggers.append(event["payload"])
        elif event["event_action"] == "trigger":
            self.incidents.append(Incident(event["dedup_key"], [event["payload"]], event.get("links", [])))
        elif event["event_action"] == "resolve" and incident:
            incident.resolved = True


def _format_problem(path, content_type, body):
    if (path, content_type) != ("/v2/enqueue", "application/json") or len(body) > _MAX_BYTES:
        return f"{len(body)} bytes of {content_type} to {path}"
    try:
        event = _Event.model_validate_json(body)
    except ValidationError as error:
        return str(error)
    return "a trigger needs a payload" if event.event_action == "trigger" and not event.payload else None


class Alertmanager:
    """With `receiver`, it posts its notifications to that address, grouped by helmhold's label `cause`."""

    def __init__(self, folder, receiver=None):
        self._folder, self._receiver = folder / f"alertmanager-{(port := free_port())}", receiver
        self.url = f"http://127.0.0.1:{port}"
        self.env = {"HELMHOLD_ALERTMANAGER_URLS": self.url}
        self.process = None

    def __enter__(self):
        self._folder.mkdir()
        route = {"receiver": "on-call", "group_by": ["cause"], "group_wait": "10ms", "group_interval": "100ms"}
        receiver = {"name": "on-call", "webhook_configs": [{"url": self._receiver}] if self._receiver else []}
        (self._folder / "config.yaml").write_text(json.dumps({"route": route, "receivers": [receiver]}))
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()

    def start(self):
        """Start it, or restart it at the same address. It forgets its alerts."""
        if self.process:
            self.process.kill()
        (log := self._folder / "log").unlink(missing_ok=True)
        flags = {
            "config.file": self._folder / "config.yaml",
            "storage.path": self._folder,
            "web.listen-address": self.url.removeprefix("http://"),
            "cluster.listen-address": "",
        }
        self.process = Process([*alertmanager_command(), *(f"--{name}={value}" for name, value in flags.items())], log)
        self.process.wait_until(lambda: "Listening on" in self.process.output(), "Alertmanager")

    def firing(self, **labels):
        alerts = urllib3.request("GET", f"{self.url}/api/v2/alerts").json()
        return [alert for alert in alerts if labels.items() <= alert["labels"].items()]
