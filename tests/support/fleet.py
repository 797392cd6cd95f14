"""Two real API servers, two agents, the Pub/Sub emulator, each function in its own process, Slack and pagers."""

import json
import socket

from helmhold.adapters.agekeys import create_key_file, read_identities
from helmhold.model.events import Topic
from helmhold.sandbox.cluster import Sandbox
from tests.support.functions import Function
from tests.support.pagers import Alertmanager, PagerDuty
from tests.support.pubsub import NAMES, Emulator
from tests.support.rig import Rig
from tests.support.slack import APPROVER, Slack

DANA, BOB = (f"system:serviceaccount:default:{name}" for name in ("dana", "bob"))
POLICY = {
    "people": {DANA: APPROVER},
    "pageAfter": "0s",
    "rules": [
        {"namespaces": ["patient-*"], "pageAfter": "3s"},
        {"namespaces": ["two-*"], "approvers": [DANA, BOB], "approvals": 2},
        {"namespaces": ["any-two-*"], "approvals": 2},
    ],
}


class Fleet:
    """`central` is remediated by the function, `edge` by its own agent, and `hung` never answers."""

    def __init__(self, running, binaries, folder):
        self.pubsub = running.enter_context(Emulator(folder))
        self.slack = running.enter_context(Slack())
        self.pagerduty = running.enter_context(PagerDuty())
        self.alertmanager = running.enter_context(Alertmanager(folder))
        self.central, self.edge = (
            Rig(running.enter_context(Sandbox(folder / name, binaries, name))) for name in ("central", "edge")
        )
        self.store, self.key = folder / "store", folder / "key.txt"
        create_key_file(self.key)
        self._policy = folder / "policy.yaml"
        self._policy.write_text(json.dumps(POLICY))
        store = {"HELMHOLD_STORE": str(self.store)}
        self._snapshots = store | {"HELMHOLD_RECIPIENTS": str(read_identities(self.key)[0].to_public())}
        clusters = {
            "central": {"kubeconfig": self.central.as_central_remediate()["KUBECONFIG"]},
            "hung": {"kubeconfig": str(self._hung_cluster(running, folder))},
        }
        settings = {
            "classify": {},
            "remediate": self._snapshots | {"HELMHOLD_CLUSTERS": json.dumps(clusters)},
            "notify": store | self.slack.env | self.pagerduty.env | self.alertmanager.env,
            "approve": {name: value for name, value in self.slack.env.items() if "BOT_TOKEN" not in name},
        }
        shared = self.pubsub.env | {"HELMHOLD_LOG_FORMAT": "json"}
        self.functions = {name: Function(name, folder, shared | env) for name, env in settings.items()}
        for function in self.functions.values():
            running.callback(function.process.kill)
            function.get("healthz")
        self._create_topics()
        self.start_agent(self.central)
        self.start_agent(self.edge)

    def start_agent(self, rig, **env):
        pull = self._snapshots | {"HELMHOLD_PULL": "true"} if rig is self.edge else {}
        rig.start(
            "--cluster", rig.sandbox.name, "--policy", self._policy, command="agent", env=self.pubsub.env | pull | env
        )

    def tapped(self):
        """Every message published since the last call: [(topic, cluster, body)]."""
        taps = [(topic, cluster) for topic in Topic for cluster in ("central", "edge")]
        return [(*tap, body) for tap in taps for _, body in self.pubsub.take(_tap(*tap))]

    def _create_topics(self):
        urls = {name: function.url for name, function in self.functions.items()}
        always = {Topic.EVENTS: urls["classify"], Topic.NOTICES: urls["notify"]}
        remediated = dict.fromkeys((Topic.FINDINGS, Topic.DECISIONS), urls["remediate"])
        for cluster in ("central", "edge", "hung"):
            self.pubsub.add_cluster(cluster, always | ({} if cluster == "edge" else remediated))
            for topic in Topic:
                self.pubsub.subscribe(topic, cluster, _tap(topic, cluster))

    def _hung_cluster(self, running, folder):
        listener = running.enter_context(socket.create_server(("127.0.0.1", 0), backlog=512))
        config = self.central.sandbox.kubeconfig.read_text()
        path = folder / "hung.kubeconfig"
        path.write_text(config.replace(self.central.sandbox.url, f"https://127.0.0.1:{listener.getsockname()[1]}"))
        return path


def _tap(topic, cluster):
    return NAMES.subscription(topic, cluster) + "-tap"
