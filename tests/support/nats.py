"""A real nats-server, with the certificates and the accounts of infra/nats, and real hubs."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from helmhold.adapters.nats.address import NatsAddress
from helmhold.adapters.nats.connection import Nats, NatsError
from helmhold.adapters.nats.streams import create_streams
from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import Process, free_port, wait_for
from tests.support.debian import nats_server
from tests.support.rig import Rig
from tests.support.slack import Slack

EXAMPLES = Path(__file__).parents[2] / "infra" / "nats"


def example_values(name):
    return yaml.safe_load((EXAMPLES / name).read_text())


class NatsServer:
    def __init__(self, folder, **overrides):
        self.folder, self._port, self.process = folder, free_port(), None
        self.url = f"tls://127.0.0.1:{self._port}"
        self._running = contextlib.ExitStack()
        self._hubs = 0
        folder.mkdir(parents=True, exist_ok=True)
        command = ["sh", EXAMPLES / "certificates.sh", "IP:127.0.0.1", "prod", "shop"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        # NATS's chart puts each `merge` into the configuration as it is, beside the paths of the Secret's files.
        config = example_values("nats.yaml")["config"]
        files = {"cert_file": "tls.crt", "key_file": "tls.key", "ca_file": "ca.crt"}
        tls = {key: str(folder / "server" / name) for key, name in files.items()} | config["nats"]["tls"]["merge"]
        ours = {
            "listen": f"127.0.0.1:{self._port}",
            "jetstream": {"store_dir": str(folder / "data")},
            # NATS gives up on a handshake after 2 s, which a busy machine can need.
            "tls": tls | {"timeout": 30},
            "authorization": {"timeout": 30},
        }
        (folder / "nats.conf").write_text(json.dumps(config["merge"] | ours | overrides, indent=2))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._running.close()
        self.process.kill()

    def start(self):
        """Start it, or restart it with the same address and content."""
        if self.process:
            self.process.kill()
        (log := self.folder / "nats.log").unlink(missing_ok=True)
        self.process = Process([nats_server(), "-c", self.folder / "nats.conf"], log)
        self.process.wait_until(lambda: "Server is ready" in self.process.output(), "NATS")

    def env(self, name):
        return {"HELMHOLD_NATS_URL": self.url, "HELMHOLD_NATS_TLS": str(self.folder / name)}

    def connect(self, name):
        """With the certificate of the hub, or of a cluster."""
        connection = Nats(NatsAddress.parse(self.url, self.folder / name), name)
        self._running.callback(connection.close)
        wait_for(lambda: connection.is_connected, f"{name} to connect")
        return connection

    def connect_with_streams(self):
        (connection := self.connect("hub")).call("create the streams", create_streams)
        return connection

    def spawn_hub(self, env, *flags):
        """It has no kubeconfig and no state folder."""
        self._hubs += 1
        nothing = {"KUBECONFIG": str(self.folder / "absent"), "HELMHOLD_STATE_DIR": str(self.folder / "hub-state")}
        command = [sys.executable, "-m", "helmhold", "hub", *flags]
        hub = Process(command, self.folder / f"hub-{self._hubs}.log", os.environ | nothing | self.env("hub") | env)
        self._running.callback(hub.kill)
        return hub


def await_streams(hub, times=1):
    hub.wait_until(lambda: hub.output().count("the streams are ready") >= times, "the hub to be ready")
    return hub


def stored_in(connection, stream, subject=">"):
    """How many messages the stream has, or None while NATS is out of reach."""
    with contextlib.suppress(NatsError):
        found = connection.call("count", lambda client: client.jsm().stream_info(stream.name, subject))
        return sum((found.state.subjects or {}).values())


class NatsFleet:
    """A real API server for each name, NATS and Slack. No agent or hub runs yet."""

    def __init__(self, running, binaries, folder, names):
        self.nats = running.enter_context(NatsServer(folder / "nats"))
        self.slack = running.enter_context(Slack())
        self.rigs = [Rig(running.enter_context(Sandbox(folder / name, binaries, name))) for name in names]

    def start_agent(self, rig, **env):
        rig.start("--cluster", rig.sandbox.name, command="agent", env=self.nats.env(rig.sandbox.name) | env)
