"""Google's Pub/Sub emulator, with a fleet's topics."""

import base64
import json
import os
import shutil
from pathlib import Path

import pytest
import urllib3

from helmhold.adapters.bus.topics import TopicNames
from helmhold.model.events import Topic
from helmhold.sandbox.processes import Process, free_port

NAMES = TopicNames("test-project", "helmhold")

_IN_SDK = "platform/pubsub-emulator/bin/cloud-pubsub-emulator"


def find_emulator():
    """Without running gcloud, which could look for a metadata server."""
    gcloud = shutil.which("gcloud")
    program = Path(gcloud).resolve().parent.parent / _IN_SDK if gcloud else None
    if not program or not program.exists() or not shutil.which("java"):
        pytest.skip(
            "needs Java and the Pub/Sub emulator: install gcloud, then `gcloud components install pubsub-emulator`"
        )
    return program


class Emulator:
    def __init__(self, folder):
        self._program = find_emulator()
        self._folder = folder
        self._port = free_port()
        self._http = urllib3.PoolManager(retries=False, timeout=30)
        self.env = {
            "PUBSUB_EMULATOR_HOST": f"127.0.0.1:{self._port}",
            "HELMHOLD_PUBSUB_PROJECT": NAMES.project,
            "NO_GCE_CHECK": "true",
        }

    def __enter__(self):
        command = [self._program, "--host=127.0.0.1", f"--port={self._port}"]
        quick_start = {"JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
        self.process = Process(command, self._folder / "pubsub.log", os.environ | self.env | quick_start)
        self.process.wait_until(lambda: "Server started" in self.process.output(), "the Pub/Sub emulator")
        return self

    def __exit__(self, *_):
        self.process.kill()

    def add_cluster(self, cluster, push=None):
        """`push` maps topics to endpoints. The other topics get pull subscriptions."""
        for topic in Topic:
            self.add_topic(topic, cluster, (push or {}).get(topic))

    def add_topic(self, topic, cluster, endpoint=None):
        self._call("PUT", NAMES.topic(topic, cluster), {})
        self.subscribe(topic, cluster, NAMES.subscription(topic, cluster), endpoint)

    def subscribe(self, topic, cluster, subscription, endpoint=None):
        settings = {"topic": NAMES.topic(topic, cluster), "enableMessageOrdering": True, "ackDeadlineSeconds": 30}
        self._call("PUT", subscription, settings | ({"pushConfig": {"pushEndpoint": endpoint}} if endpoint else {}))

    def publish(self, topic, cluster, *bodies):
        messages = [{"data": base64.b64encode(body).decode()} for body in bodies]
        self._call("POST", f"{NAMES.topic(topic, cluster)}:publish", {"messages": messages})

    def take(self, subscription):
        """Pull and acknowledge what is there: [(ordering key, body)]."""
        taken = []
        while batch := self._call("POST", f"{subscription}:pull", {"maxMessages": 1000, "returnImmediately": True}):
            received = batch["receivedMessages"]
            self._call("POST", f"{subscription}:acknowledge", {"ackIds": [each["ackId"] for each in received]})
            taken += [(e["message"].get("orderingKey"), base64.b64decode(e["message"]["data"])) for e in received]
        return taken

    def _call(self, method, path, body):
        response = self._http.request(method, f"http://127.0.0.1:{self._port}/v1/{path}", json=body)
        assert response.status == 200, response.data
        return json.loads(response.data)
