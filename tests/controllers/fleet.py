"""Fleet's agent on a sandbox. The test plays Fleet's upstream controllers, and writes the BundleDeployments."""

import base64
import gzip
import hashlib
import json

from helmhold.model.base import dig, digest
from helmhold.model.keys import ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.controllers import cluster, folder
from tests.controllers.charts import CHART, chart_files
from tests.controllers.release import PATIENCE
from tests.support import objects

NAMESPACE = "cattle-fleet-system"
# Upstream, each cluster has a namespace for its BundleDeployments.
_UPSTREAM = "cluster-edge"
_API = "fleet.cattle.io/v1alpha1"


def start_agent(rig):
    """Its clean-up runs every 2 to 4 seconds, instead of every 15 to 30 minutes."""
    sandbox, program = rig.sandbox, folder.find("fleet-agent")
    cluster.install_crds(sandbox, folder.find("crds/fleet"))
    upstream = json.loads(cluster.admin_account(sandbox, _UPSTREAM, "agent").read_text())
    upstream["contexts"][0]["context"]["namespace"] = _UPSTREAM
    registration = {"kubeconfig": json.dumps(upstream), "clusterNamespace": _UPSTREAM, "clusterName": "edge"}
    settings = [
        objects.obj("v1", "Secret", "fleet-agent", stringData=registration),
        objects.config("fleet-agent", config=json.dumps({"garbageCollectionInterval": "2s"})),
    ]
    rig.apply(objects.obj("v1", "Namespace", NAMESPACE), *(objects.within(NAMESPACE, each) for each in settings))
    env = {"NAMESPACE": NAMESPACE, "FLEET_AGENT_METRICS_BIND_ADDRESS": "0", "FLEET_AGENT_PROBE_BIND_ADDRESS": "0"}
    return cluster.spawn_controller(
        sandbox,
        program,
        ["--leader-elect=false"],
        namespace=NAMESPACE,
        account="fleet-agent",
        command="fleetagent",
        env=env,
    )


class Bundle:
    """One bundle's deployment to this cluster."""

    def __init__(self, rig, name, chart=CHART):
        self.rig = rig
        self.key = ObjectKey(group="fleet.cattle.io", kind="BundleDeployment", namespace=_UPSTREAM, name=name)
        resources = [
            {"name": f"chart/{path}", "content": base64.b64encode(content).decode(), "encoding": "base64"}
            for path, content in chart_files(chart).items()
        ]
        text = json.dumps({"resources": resources}).encode()
        self._content = f"s-{hashlib.sha256(text).hexdigest()[:61]}"
        rig.apply(objects.obj(_API, "Content", self._content, content=base64.b64encode(gzip.compress(text)).decode()))

    def write(self, namespace, release, values=None, **options):
        options |= {
            "defaultNamespace": namespace,
            "helm": {"chart": "chart", "releaseName": release, "values": values or {}},
        }
        spec = {"deploymentID": f"{self._content}:{digest(options)}", "options": options}
        self.rig.apply(objects.within(_UPSTREAM, objects.obj(_API, self.key.kind, self.key.name, spec=spec)))
        return spec["deploymentID"]

    def deploy(self, namespace, release, values=None, **options):
        wanted = self.write(namespace, release, values, **options)

        def is_applied():
            return dig(self.rig.kube.get(self.key), "status", "appliedDeploymentID") == wanted

        wait_for(is_applied, f"the agent to deploy {self.key.name}", PATIENCE)

    def remove(self):
        self.rig.kube.delete(self.key)
