"""helmhold's chart on a sandbox. There is no kubelet or kube-proxy, so this module plays both."""

import contextlib
import itertools
import json
import select
import socket
import socketserver
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import urllib3
from pyrage.x25519 import Identity

from helmhold.adapters.keyring import Keyring
from helmhold.adapters.lease import LEASE
from helmhold.model.base import dig
from helmhold.model.keys import CONFIG_MAP, SECRET, Kind, ObjectKey
from helmhold.model.yamltext import load_yaml_documents
from helmhold.sandbox.processes import free_port

CHART = Path(__file__).parents[2] / "infra" / "chart"
NAMESPACE = "helmhold"
TLS_SECRET = ObjectKey.at(SECRET, "helmhold-tls", NAMESPACE)

IDENTITY = Identity.generate()
VALUES = {
    "cluster": "sandbox",
    "image": {"repository": "registry.invalid/helmhold"},
    "store": "s3://snapshots",
    "recipients": [str(IDENTITY.to_public())],
}


def render(binaries, values, namespace=NAMESPACE):
    """The chart's objects by kind and name. Raises with Helm's message if it refuses the values."""
    command = [binaries.helm(), "template", "helmhold", CHART, "-n", namespace, "--kube-version=1.30.0", "-f", "-"]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=False)
    if result.returncode:
        raise ValueError(result.stderr)
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in load_yaml_documents(result.stdout.encode())}


class Pod:
    """A real helmhold process with the Deployment's command, variables, files and ServiceAccount."""

    def __init__(self, rig, name, env=None):
        sandbox, self.name, self.port = rig.sandbox, name, free_port()
        deployment = rig.kube.get(ObjectKey.at(Kind("apps", "Deployment"), "helmhold", NAMESPACE))
        spec = dig(deployment, "spec", "template", "spec")
        (self.container,) = spec["containers"]
        root = sandbox.folder / name
        mounts = {mount["name"]: root / mount["mountPath"][1:] for mount in self.container["volumeMounts"]}
        for volume in spec["volumes"]:
            mounts[volume["name"]].mkdir(parents=True)
            source = rig.kube.get(ObjectKey.at(CONFIG_MAP, dig(volume, "configMap", "name") or "", NAMESPACE))
            for file, content in (dig(source, "data") or {}).items():
                (mounts[volume["name"]] / file).write_text(content)
        token = sandbox.kubectl("create", "token", spec["serviceAccountName"], "-n", NAMESPACE).stdout.strip()
        rendered = {each["name"]: each["value"] for each in self.container["env"]}
        self.env = {name: f"{root}{value}" if value.startswith("/") else value for name, value in rendered.items()} | {
            "KUBECONFIG": str(sandbox.write_kubeconfig(root / "kubeconfig", token)),
            "HELMHOLD_LISTEN": f"127.0.0.1:{self.port}",
            "HELMHOLD_STORE": str(rig.state_dir / "store"),
            **(env or {}),
        }
        self.command = [sys.executable, "-m", *self.container["command"]]
        self.process = sandbox.spawn(name, self.command, self.env)

    def get(self, path):
        # Like the kubelet, which does not verify a probe's certificate.
        with warnings.catch_warnings(action="ignore"), urllib3.PoolManager(cert_reqs="CERT_NONE") as pool:
            return pool.request("GET", f"https://127.0.0.1:{self.port}{path}", retries=False, timeout=30)

    def probe(self, name):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return self.get(self.container[name]["httpGet"]["path"]).status

    def await_ready(self):
        self.process.wait_until(lambda: self.probe("readinessProbe") == 200, f"{self.name} to be ready")
        return self

    def said(self, text):
        return text in self.process.output()


class Service(socketserver.ThreadingTCPServer):
    """Spreads connections over `pods`. Like kube-proxy, it leaves open ones alone when a Pod is dropped."""

    daemon_threads = True
    block_on_close = False
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        self.pods = []
        self._turn = itertools.count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _address):
        if not (pods := self.pods):
            return
        address = ("127.0.0.1", pods[next(self._turn) % len(pods)].port)
        with contextlib.suppress(OSError), socket.create_connection(address) as pod:
            other = {client: pod, pod: client}
            while data := (source := select.select(other, [], [])[0][0]).recv(2**16):
                other[source].sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Installation:
    def __init__(self, rig, service):
        self.rig = rig
        self.service = service
        self.every_pod = []

    def helm(self, *args, major=3, stdin=""):
        return self.rig.sandbox.run(self.rig.sandbox.binaries.helm(major), *args, "-n", NAMESPACE, stdin=stdin)

    def install(self, major=3, **values):
        quick = {
            "HELMHOLD_LEASE_SECONDS": "3",
            "HELMHOLD_CERTIFICATE_CHECK_SECONDS": "0.3",
            "HELMHOLD_TICK_SECONDS": "1",
        }
        values = json.dumps(VALUES | {"port": self.service.port, "drainSeconds": 3, "env": quick} | values)
        self.helm("upgrade", "--install", "helmhold", CHART, "--create-namespace", "-f", "-", major=major, stdin=values)
        # The API server follows this to our stand-in, and still expects the Service's name in the certificate.
        spec = {"type": "ExternalName", "externalName": "localhost", "clusterIP": None, "clusterIPs": None}
        self.rig.kube.patch(ObjectKey.at(Kind("", "Service"), "helmhold", NAMESPACE), {"spec": spec})

    def spawn(self, env=None):
        self.every_pod.append(Pod(self.rig, f"pod-{self.service.port}-{len(self.every_pod)}", env))
        return self.every_pod[-1]

    def start(self, count=1, env=None):
        pods = [self.spawn(env) for _ in range(count)]
        self.service.pods = [*self.service.pods, *(pod.await_ready() for pod in pods)]
        return pods

    def drop(self, pod):
        self.service.pods = [each for each in self.service.pods if each is not pod]

    def leader(self):
        holder = dig(self.rig.kube.get(ObjectKey.at(LEASE, "helmhold", NAMESPACE)), "spec", "holderIdentity")
        return next((pod for pod in self.service.pods if pod.said(f"{holder} is now the leader")), None)

    def keyring(self):
        secret = self.rig.kube.get(TLS_SECRET)
        return secret and Keyring.of(secret)
