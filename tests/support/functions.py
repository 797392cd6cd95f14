"""An entry point in functions/, served by functions-framework's own command."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

import urllib3

from helmhold.adapters.bus.cloudevent import CONTENT_TYPE
from helmhold.sandbox.processes import Process, free_port

FUNCTIONS = Path(__file__).parents[2] / "functions"


class Function:
    def __init__(self, name, folder, settings, source=None):
        source = source or FUNCTIONS / name / "main.py"
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "NO_GCE_CHECK": "true", "THREADS": "16"} | settings
        port = free_port()
        flags = [f"--target={name}", f"--source={source}", "--host=127.0.0.1", f"--port={port}"]
        self.url = f"http://127.0.0.1:{port}/"
        self.process = Process([sys.executable, "-m", "functions_framework", *flags], folder / f"{name}.log", env)

    def post(self, body, content_type=CONTENT_TYPE, path="", headers=None):
        return self._request("POST", path, body=body, headers={"Content-Type": content_type} | (headers or {}))

    def get(self, path):
        return self._request("GET", path)

    def deliver(self, event):
        """The events that it gives rise to."""
        response = self.post(event)
        assert response.status == 200, response.data
        return [json.dumps(produced) for produced in response.json()]

    def _request(self, method, path, **options):
        """Sent as soon as the port is open."""
        while self.process.running:
            with contextlib.suppress(urllib3.exceptions.NewConnectionError):
                return urllib3.request(method, self.url + path, retries=False, timeout=60, **options)
            time.sleep(0.01)
        raise AssertionError(self.process.output())
