"""k3s's helm-controller on a sandbox, with a stand-in for the kubelet that would run its Jobs."""

import base64

from helmhold.model.errors import HelmholdError
from helmhold.sandbox.processes import wait_for
from tests.controllers import cluster, folder
from tests.controllers.charts import package
from tests.controllers.klipper import Klipper

NAMESPACE = "kube-system"
# Flux has a kind of the same name.
HELM_CHART = "helmcharts.helm.cattle.io"
_LEASE = "helm-controller-lock"


class K3s:
    """Use it as a context manager. No Job runs until the test calls `run_job`."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self._program = folder.find("k3s-helm-controller")
        self._crds = folder.find("crds/k3s")
        self._klipper = Klipper(sandbox)

    def __enter__(self):
        cluster.install_crds(self.sandbox, self._crds)
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()

    def start(self):
        """Start the controller, or kill and restart it. It listens on nothing without --debug."""
        # A killed controller keeps its Lease, and the next one would wait for that to expire.
        if hasattr(self, "process"):
            self.process.kill()
        self.sandbox.kubectl("delete", "lease", _LEASE, "-n", NAMESPACE, "--ignore-not-found")
        self.process = cluster.spawn_controller(
            self.sandbox,
            self._program,
            # Without the flag, an inherited NAMESPACE variable would narrow what it watches.
            ["--namespace="],
            namespace=NAMESPACE,
            account="helm-controller",
        )
        self.process.wait_until(lambda: cluster.get(self.sandbox, "lease", _LEASE, NAMESPACE), "k3s's helm-controller")

    def waiting_pod(self, name, namespace=NAMESPACE, action="install"):
        """The unfinished Pod of a HelmChart's `install` or `delete` Job, or None."""
        job = cluster.get(self.sandbox, "job", f"helm-{action}-{name}", namespace)
        if not job or job["spec"]["suspend"]:
            return None
        selector = f"batch.kubernetes.io/controller-uid={job['metadata']['uid']}"
        for pod in cluster.select(self.sandbox, "pod", selector, namespace):
            if pod["status"]["phase"] in ("Pending", "Running") and "deletionTimestamp" not in pod["metadata"]:
                return pod
        return None

    def run_job(self, name, namespace=NAMESPACE, action="install", timeout=60):
        """Wait for that Job's Pod, run its container once, and return the `klipper.Run`.

        The result goes into the Pod's status, from which the real Job controller writes the Job's.
        After a failure the Pod stays, and the next call is the container's restart.
        """
        job = f"helm-{action}-{name}"
        pod = wait_for(lambda: self.waiting_pod(name, namespace, action), f"a Pod of {job}", timeout)
        run = self._klipper.run(pod)
        self._report(pod, run)
        if run.returncode == 0:
            wait_for(lambda: self._finished(job, pod), f"{job} to complete", timeout)
        return run

    def _report(self, pod, run):
        (container,) = pod["spec"]["containers"]
        earlier = pod["status"].get("containerStatuses")
        state = {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": False,
            "restartCount": earlier[0]["restartCount"] + 1 if earlier else 0,
            "state": {"terminated": {"exitCode": run.returncode, "message": run.termination_message}},
        }
        status = {"phase": "Running" if run.returncode else "Succeeded", "containerStatuses": [state]}
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        try:
            cluster.patch_status(self.sandbox, "pod", name, namespace, status)
        except HelmholdError:
            # Pausing or editing the HelmChart removes the Pod, even while Helm runs.
            if cluster.get(self.sandbox, "pod", name, namespace):
                raise

    def _finished(self, name, pod):
        job = cluster.get(self.sandbox, "job", name, pod["metadata"]["namespace"])
        if not job or job["metadata"]["uid"] != pod["metadata"]["ownerReferences"][0]["uid"]:
            return True
        return cluster.condition(job, "Complete").get("status") == "True"


def chart_content(chart_folder, **metadata):
    """A chart as a HelmChart's `spec.chartContent`."""
    return base64.b64encode(package(chart_folder, **metadata)[1]).decode()
