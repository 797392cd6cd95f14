"""Flux on the node, with its default retry delays and its default waiting, and a repository with the test chart."""

from tests.node import controllers
from tests.node.database import CHART
from tests.node.machine import layout

needs_flux = controllers.needs("flux-source-controller", "flux-helm-controller", "crds/flux")

_NAMESPACE = "flux-system"
_REPOSITORY = f"{layout.ADDRESS}:8879"
_ARTIFACTS = f"{layout.ADDRESS}:9090"


class Flux:
    def __init__(self, node):
        self.node = node

    def start(self):
        crds = controllers.folder() / "crds/flux"
        self.node.kubectl("apply", "--server-side", "--filename", crds)
        self.node.kubectl("wait", "--for=condition=Established", "--timeout=60s", "--filename", crds)
        self._serve_chart()
        (self.node.disk / "artifacts").mkdir()
        storage = (f"--storage-path={layout.DISK}/artifacts", f"--storage-addr={_ARTIFACTS}")
        self._start_controller("source-controller", *storage, f"--storage-adv-addr={_ARTIFACTS}")
        self._start_controller("helm-controller")

    def declare(self, namespace, name, **spec):
        """Apply a HelmRelease of the test chart, as a commit would."""
        source = {"kind": "HelmRepository", "name": "charts"}
        self.node.apply(
            {
                "apiVersion": "source.toolkit.fluxcd.io/v1",
                "kind": source["kind"],
                "metadata": {"name": source["name"], "namespace": namespace},
                "spec": {"url": f"http://{_REPOSITORY}", "interval": "10m"},
            },
            {
                "apiVersion": "helm.toolkit.fluxcd.io/v2",
                "kind": "HelmRelease",
                "metadata": {"name": name, "namespace": namespace},
                "spec": {"interval": "10m", "chart": {"spec": {"chart": "postgres", "sourceRef": source}}, **spec},
            },
        )

    def await_ready(self, namespace, name):
        """kubectl waits for a condition of the current generation."""
        self.node.kubectl("wait", "--for=condition=Ready", "--timeout=180s", "helmrelease", name, "-n", namespace)

    def _serve_chart(self):
        charts = self.node.disk / "charts"
        self.node.helm("package", CHART, "--destination", charts)
        self.node.helm("repo", "index", charts)
        # BusyBox goes by the name that it is started under, which is the service's.
        self.node.add_service("httpd", layout.RUNTIME / "bin/busybox", "-f", "-p", _REPOSITORY, "-h", "charts")

    def _start_controller(self, name, *flags):
        # The two share a network, so they cannot both have the default ports.
        ports = ("--metrics-addr=0", "--health-addr=0")
        env = {"RUNTIME_NAMESPACE": _NAMESPACE}
        controllers.start(self.node, f"flux-{name}", *ports, *flags, namespace=_NAMESPACE, account=name, env=env)
