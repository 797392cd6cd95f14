"""One namespace with sources of its own, in which a test plays a Flux user."""

import contextlib

from helmhold.managers.flux import Flux as FluxManager
from helmhold.model.keys import ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.controllers import cluster
from tests.controllers.charts import CHART
from tests.controllers.flux_changes import GIT_PATH, SOURCE, other_namespace
from tests.controllers.release import PATIENCE, Release, new_namespace
from tests.controllers.sources import GitRepository, HelmRepository, OciRepository
from tests.support import objects

KUSTOMIZATION = "apps"


class FluxSite:
    """Use it as a context manager."""

    def __init__(self, rig, flux, folder):
        self.rig = rig
        self.flux = flux
        self.namespace = new_namespace(rig)
        self.release = Release(rig, self.namespace)
        self.chart = CHART
        self._folder = folder
        self._stack = contextlib.ExitStack()
        self._servers = {}
        self._published = 0
        rig.apply(objects.obj("v1", "Namespace", other_namespace(self.namespace)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._stack:
            for obj in self.rig.kube.list(FluxManager.kind, self.namespace):
                print(obj["metadata"], obj["spec"], obj.get("status"), sep="\n")
            # Whatever still fails would be retried through all the later tests.
            for kind in ("kustomizations", "helmreleases"):
                for name in self.kubectl("get", kind, "-o", "name", check=False).stdout.split():
                    self.kubectl("patch", name, "--type=merge", "-p", '{"spec": {"suspend": true}}', check=False)

    def kubectl(self, *args, check=True):
        return self.rig.sandbox.kubectl("-n", self.namespace, *args, check=check)

    def apply(self, *manifests):
        return cluster.apply(self.rig.sandbox, *manifests)

    def publish(self, source="repository", name="db"):
        """Put a new version of the chart in a source, under this name."""
        metadata = {"name": name, "version": f"1.0.{self._published}"}
        self._published += 1
        if source in ("git", "helm-chart"):
            self._update("GitRepository", lambda git: git.publish(GIT_PATH, self.chart, **metadata))
        else:
            kind = "OCIRepository" if source == "oci" else "HelmRepository"
            self._update(kind, lambda server: server.publish(self.chart, **metadata))
        if source == "helm-chart":
            spec = {"interval": "10m", "chart": GIT_PATH, "sourceRef": {"kind": "GitRepository", "name": SOURCE}}
            self._apply_here("source.toolkit.fluxcd.io/v1", "HelmChart", SOURCE, spec)

    def install(self, manifest, source="repository"):
        self.publish(source)
        self.apply(manifest)
        self.await_installed(manifest["metadata"]["name"])

    def await_installed(self, name="db"):
        self.await_ready(name)
        self.release.await_deployed()
        self.release.remember()

    def make(self, change, *more):
        if change.chart_name != "db":
            self.publish(change.source, change.chart_name)
        return self.apply(change.after(self.namespace, *more))

    def commit(self, *manifests):
        """Make these all that the Kustomization's folder holds, beside an object that is always there."""
        filler = objects.within(self.namespace, objects.config())
        self._update("GitRepository", lambda git: git.write("apps/all.yaml", filler, *manifests))

    def folder_for(self, name, *manifests):
        """Commit these to a folder of their own, and return a Kustomization that would apply it."""
        self._update("GitRepository", lambda git: git.write(f"{name}/all.yaml", *manifests))
        spec = {"interval": "10m", "path": f"./{name}", "prune": True}
        spec["sourceRef"] = {"kind": "GitRepository", "name": SOURCE}
        return objects.within(
            self.namespace, objects.obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec=spec)
        )

    def install_from_git(self, manifest, **kustomization):
        self.publish()
        self.commit(manifest)
        self.follow_git(**kustomization)
        self.await_installed()

    def follow_git(self, **kustomization):
        spec = {"interval": "10m", "retryInterval": "2s", "path": "./apps", "prune": True, **kustomization}
        spec["sourceRef"] = {"kind": "GitRepository", "name": SOURCE}
        self._apply_here("kustomize.toolkit.fluxcd.io/v1", "Kustomization", KUSTOMIZATION, spec)

    def reconcile_kustomization(self):
        return self.flux.reconcile("kustomization", KUSTOMIZATION, self.namespace, timeout=PATIENCE)

    def await_ready(self, name="db", kind="helmrelease", status="True"):
        return self.flux.wait_ready(kind, name, self.namespace, status, PATIENCE)

    def live(self, name="db"):
        return self.rig.kube.get(ObjectKey.at(FluxManager.kind, name, self.namespace))

    @property
    def suspended(self):
        return self.live()["spec"].get("suspend", False)

    def await_suspended(self, suspended=True):
        wait_for(lambda: self.suspended == suspended, f"suspend to be {suspended}", PATIENCE)

    def await_gone(self, name="db"):
        wait_for(lambda: not self.live(name), f"HelmRelease {name} to go", PATIENCE)

    def _apply_here(self, api_version, kind, name, spec):
        self.apply(objects.within(self.namespace, objects.obj(api_version, kind, name, spec=spec)))

    def _update(self, kind, edit):
        if kind in self._servers:
            edit(self._servers[kind])
            self.flux.reconcile(kind, SOURCE, self.namespace, timeout=PATIENCE)
            return
        make = {"HelmRepository": HelmRepository, "OCIRepository": OciRepository}.get(kind)
        server = self._servers[kind] = self._stack.enter_context(make() if make else GitRepository(self._folder))
        edit(server)
        self.flux.add_source(server, SOURCE, self.namespace, interval="1h")
