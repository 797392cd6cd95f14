"""Sveltos's addon-controller on a management sandbox, deploying to managed ones."""

import json

from helmhold.sandbox.processes import wait_for
from tests.controllers import cluster, folder

NAMESPACE = "projectsveltos"


class Sveltos:
    """Use it as a context manager. Start Flux first: addon-controller exits when Flux's CRDs appear."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self._program = folder.find("sveltos-addon-controller")
        self._crds = folder.find("crds/sveltos")

    def __enter__(self):
        cluster.install_crds(self.sandbox, self._crds)
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()

    def start(self):
        """Start the controller, or kill and restart it. It has no flag to shorten its retries."""
        health = cluster.loopback_address()
        # It has a flag for a webhook port too, but never starts that server.
        flags = [
            "--disable-telemetry",
            "--diagnostics-address=0",
            f"--health-addr={health}",
            "--conflict-retry-time=2s",
        ]
        # Releases before 1.13 have no such check, and refuse its flag.
        if b"helm-chart-update-check-interval" in self._program.read_bytes():
            flags.append("--helm-chart-update-check-interval=0")
        self.process = cluster.spawn_controller(
            self.sandbox,
            self._program,
            flags,
            namespace=NAMESPACE,
            account="addon-controller",
            command="manager",
            env={"NAMESPACE": NAMESPACE},
        )
        self.process.wait_until(lambda: cluster.answers(f"http://{health}/readyz"), "addon-controller")

    def register(self, managed, name, labels, namespace="default"):
        """Make a sandbox, which may be the management one, a managed cluster."""
        kubeconfig = cluster.admin_account(managed, NAMESPACE, "projectsveltos")
        cluster.apply(
            self.sandbox,
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": f"{name}-sveltos-kubeconfig", "namespace": namespace},
                "stringData": {"kubeconfig": kubeconfig.read_text()},
            },
            {
                "apiVersion": "lib.projectsveltos.io/v1beta1",
                "kind": "SveltosCluster",
                "metadata": {"name": name, "namespace": namespace, "labels": labels},
                "spec": {},
            },
        )
        # In a real installation, sveltoscluster-manager probes the cluster and writes this.
        version = json.loads(managed.kubectl("get", "--raw=/version").stdout)["gitVersion"]
        status = {"ready": True, "connectionStatus": "Healthy", "version": version}
        cluster.patch_status(self.sandbox, "sveltoscluster", name, namespace, status)

    def summary(self, profile, managed, namespace="default"):
        """The ClusterSummary of a ClusterProfile and a managed cluster's name, or None."""
        return cluster.get(self.sandbox, "clustersummary", f"{profile}-sveltos-{managed}", namespace)

    def helm_feature(self, profile, managed, namespace="default"):
        """That summary's entry for Helm in `status.featureSummaries`, or an empty dict."""
        status = (self.summary(profile, managed, namespace) or {}).get("status", {})
        return next((f for f in status.get("featureSummaries", []) if f["featureID"] == "Helm"), {})

    def wait_provisioned(self, profile, managed, namespace="default", timeout=90):
        """The status has no generation: just after an edit, this can still see the earlier success."""
        wait_for(
            lambda: self.helm_feature(profile, managed, namespace).get("status") == "Provisioned",
            f"{profile} to be provisioned on {managed}",
            timeout,
        )


def chart_entry(repository, chart, version, release, namespace, **fields):
    """An item of a profile's `helmCharts` for a chart in a `sources.HelmRepository`."""
    # Sveltos does not add a repository whose name it already knows, whatever the URL.
    alias = f"charts-{repository.address.rpartition(':')[2]}"
    return {
        "repositoryURL": repository.url,
        "repositoryName": alias,
        "chartName": f"{alias}/{chart}",
        "chartVersion": version,
        "releaseName": release,
        "releaseNamespace": namespace,
        **fields,
    }
