"""Manager objects on minimal CRDs. The tests stand in for the controllers, with real Helm."""

import json

from helmhold.managers.base import merged
from helmhold.model.keys import ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.support import objects


class StandIn:
    """A manager object beside a release that real Helm has installed."""

    def __init__(self, app, api_version, kind, spec, name=None, labels=None):
        self.app = app
        self.manifest = objects.obj(api_version, kind, name or app.name, spec=spec)
        self.manifest["metadata"] |= {"namespace": app.namespace, "labels": labels or {}}
        self.key = ObjectKey.of(self.manifest)
        self.resource = f"{kind}.{self.key.group}"
        self.apply()

    def apply(self, *flags, **spec):
        """Server-side apply of the original object with these changes, as a GitOps tool does it."""
        manifest = json.dumps(merged(self.manifest, {"spec": spec}))
        options = ("--server-side", "--force-conflicts", "--field-manager=gitops", *flags)
        return self.app.kubectl("apply", *options, "-f", "-", stdin=manifest)

    def patch(self, merge, *flags):
        return self.app.kubectl("patch", self.resource, self.key.name, "--type=merge", "-p", json.dumps(merge), *flags)

    def set_status(self, **status):
        self.patch({"status": status}, "--subresource=status")

    def delete(self, check=True):
        return self.app.kubectl("delete", self.resource, self.key.name, "--wait=false", check=check)

    def live(self):
        return self.app.rig.kube.get(self.key)

    def await_paused(self, paused=True):
        wait_for(lambda: self.paused == paused, f"{self.key} to be paused={paused}", 20)

    def await_gone(self):
        wait_for(lambda: self.live() is None, f"{self.key} to go", 20)


class HelmRelease(StandIn):
    def __init__(self, app, version="v2", name=None, labels=None, installed=True, **spec):
        chart = {"chart": {"spec": {"chart": "db", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}}
        spec = {"interval": "10m", "releaseName": app.name} | ({} if "chartRef" in spec else chart) | spec
        super().__init__(app, f"helm.toolkit.fluxcd.io/{version}", "HelmRelease", spec, name, labels)
        if installed and version == "v2beta1":
            self.set_status(lastReleaseRevision=1)
        elif installed:
            now = "2026-01-01T00:00:00Z"
            entry = {"name": app.name, "namespace": app.namespace, "version": 1, "status": "deployed"}
            entry |= {"chartName": "db", "chartVersion": "1.0.0", "firstDeployed": now, "lastDeployed": now}
            self.set_status(storageNamespace=app.namespace, history=[entry | {"digest": "a", "configDigest": "b"}])

    @property
    def paused(self):
        return self.live()["spec"].get("suspend", False)
