"""Flux's source-controller, kustomize-controller and helm-controller on a sandbox."""

import time

from helmhold.model.errors import HelmholdError
from helmhold.sandbox.processes import wait_for
from tests.controllers import cluster, folder
from tests.controllers.sources import GitRepository, HelmRepository, OciRepository

NAMESPACE = "flux-system"
CONTROLLERS = ("source-controller", "kustomize-controller", "helm-controller")

_SOURCE_SPECS = {
    HelmRepository: ("HelmRepository", {}),
    GitRepository: ("GitRepository", {"ref": {"branch": "main"}}),
    OciRepository: (
        "OCIRepository",
        {
            "ref": {"tag": "latest"},
            "insecure": True,
            "layerSelector": {
                "mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
                "operation": "copy",
            },
        },
    ),
}


class Flux:
    """Use it as a context manager. With k3s's CRDs installed too, kubectl needs a HelmChart's group."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.processes = {}
        self._programs = {name: folder.find(f"flux-{name}") for name in CONTROLLERS}
        self._crds = folder.find("crds/flux")

    def __enter__(self):
        self.install_crds()
        for name in CONTROLLERS:
            self.start(name)
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()

    def install_crds(self):
        cluster.install_crds(self.sandbox, self._crds)

    def start(self, name):
        """Start one controller, or kill and restart it."""
        health = cluster.loopback_address()
        flags = [
            "--metrics-addr=0",
            f"--health-addr={health}",
            "--min-retry-delay=200ms",
            "--max-retry-delay=2s",
            "--requeue-dependency=1s",
        ]
        if name == "source-controller":
            storage = self.sandbox.folder / "flux-artifacts"
            storage.mkdir(exist_ok=True)
            flags += [f"--storage-path={storage}", f"--storage-addr={cluster.loopback_address()}"]
        if name == "kustomize-controller":
            flags.append("--no-remote-bases")
        process = self.processes[name] = cluster.spawn_controller(
            self.sandbox,
            self._programs[name],
            flags,
            namespace=NAMESPACE,
            account=name,
            env={"RUNTIME_NAMESPACE": NAMESPACE},
        )
        process.wait_until(lambda: cluster.answers(f"http://{health}/readyz"), name)

    def add_source(self, server, name, namespace=NAMESPACE, interval="2s"):
        """Have source-controller poll a server from `sources`. Returns a `sourceRef` or `chartRef` to it."""
        kind, spec = _SOURCE_SPECS[type(server)]
        cluster.apply(
            self.sandbox,
            {
                "apiVersion": "source.toolkit.fluxcd.io/v1",
                "kind": kind,
                "metadata": {"name": name, "namespace": namespace},
                "spec": {"url": server.url, "interval": interval, **spec},
            },
        )
        self.wait_ready(kind, name, namespace)
        return {"kind": kind, "name": name, "namespace": namespace}

    def wait_ready(self, kind, name, namespace, status="True", timeout=60):
        """Wait until Ready has that status for the current generation, and return the object."""

        def settled(obj):
            ready = cluster.condition(obj, "Ready")
            generation = obj["metadata"]["generation"]
            return ready.get("status") == status and ready.get("observedGeneration") == generation

        return self._wait(kind, name, namespace, settled, f"be Ready={status}", timeout)

    def request_reconcile(self, kind, name, namespace, force=False, reset=False):
        """What `flux reconcile` writes. Returns the request's token."""
        token = str(time.time_ns())
        keys = ["requestedAt"] + ["forceAt"] * force + ["resetAt"] * reset
        annotations = [f"reconcile.fluxcd.io/{key}={token}" for key in keys]
        # kustomize-controller removes the fields of every manager whose name starts with kubectl.
        self.sandbox.kubectl(
            "annotate", kind, name, "-n", namespace, "--overwrite", "--field-manager=flux", *annotations
        )
        return token

    def reconcile(self, kind, name, namespace, force=False, reset=False, timeout=60):
        """Request a reconcile and wait until it is taken up, which for a suspended object is never."""
        token = self.request_reconcile(kind, name, namespace, force, reset)

        def handled(obj):
            return obj.get("status", {}).get("lastHandledReconcileAt") == token

        return self._wait(kind, name, namespace, handled, "be reconciled", timeout)

    def _wait(self, kind, name, namespace, test, goal, timeout):
        last = None

        def passed():
            nonlocal last
            last = cluster.get(self.sandbox, kind, name, namespace)
            return last if last and test(last) else None

        try:
            return wait_for(passed, f"{kind} {namespace}/{name} to {goal}", timeout)
        except HelmholdError as error:
            error.add_note(f"last status: {last and last.get('status')}")
            raise
