"""One Application with a Git repository and a namespace of its own."""

import contextlib
import json
import threading
import uuid

from helmhold.adapters.kubernetes import NotFound
from helmhold.model.base import dig
from helmhold.model.keys import HOLD, ObjectKey
from helmhold.model.names import BYPASS
from helmhold.model.patches import merged
from helmhold.sandbox.processes import wait_for
from tests.argocd.server import API, HERE, NAMESPACE
from tests.support import disks, objects
from tests.support.app import App

CASCADE = "resources-finalizer.argocd.argoproj.io"
AUTOMATED = {"automated": {"prune": True}}
PATIENCE = 90

# Parsing the API's schema for each object is most of the time that a sync takes.
_QUICK = "Validate=false"
_TEMPLATE = """{{- range .Values.objects }}
{{- if or (ne .kind "PersistentVolumeClaim") (ne (toString $.Values.persistence) "false") }}
---
{{ tpl (toYaml .) $ }}
{{- end }}
{{- end }}
"""
_GIT = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_SYSTEM": "/dev/null"} | {
    f"GIT_{role}_{field}": "tests" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")
}
# The CLI runs in this process, and takes over its environment and its output.
_ONE_COMMAND = threading.Lock()


def database():
    return [disks.claim(), objects.password(), objects.service(), objects.config(version="1")]


def annotated(manifest, options):
    return merged(manifest, {"metadata": {"annotations": {"argocd.argoproj.io/sync-options": options}}})


class Application(App):
    """As an `App`, it remembers its objects' UIDs and finds its Holds. Argo CD takes the place of Helm."""

    def __init__(self, rig):
        name = f"app-{uuid.uuid4().hex[:8]}"
        super().__init__(rig, name=name, namespace=f"in-{name}")
        self.key = ObjectKey(group="argoproj.io", kind="Application", namespace=NAMESPACE, name=name)
        (self.chart / "templates" / "objects.yaml").write_text(_TEMPLATE)
        self._git("init", "--initial-branch=main")

    def another(self):
        return Application(self.rig)

    def manifest(self, finalizers=(CASCADE,), policy=AUTOMATED, destination=None):
        spec = {
            "project": "default",
            "source": {"repoURL": f"file://{self.chart}", "path": ".", "targetRevision": "main"},
            "destination": {"namespace": self.namespace} | (destination or {"server": HERE}),
            "syncPolicy": policy | {"syncOptions": [*policy.get("syncOptions", ()), _QUICK]},
        }
        metadata = {"name": self.name, "namespace": NAMESPACE, "finalizers": list(finalizers)}
        return {"apiVersion": API, "kind": "Application", "metadata": metadata, "spec": spec}

    def deploy(self, manifests=None, **options):
        manifests = database() if manifests is None else manifests
        revision = self.commit(manifests)
        self.rig.kube.create(self.manifest(**options))
        if "automated" not in options.get("policy", AUTOMATED):
            self.wait(lambda: self.status("sync", "revision"), "a first comparison")
            self.sync()
        self.await_synced(revision, manifests)
        return revision

    def commit(self, manifests):
        (self.chart / "values.yaml").write_text(json.dumps({"objects": manifests}))
        self._git("add", "--all")
        self._git("commit", "--allow-empty", "--message=change")
        return self._git("rev-parse", "HEAD").strip()

    def push(self, manifests):
        """Commits, and tells Argo CD as a Git webhook would."""
        revision = self.commit(manifests)
        self.refresh()
        return revision

    def refresh(self):
        self.patch({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}})

    def sync(self, **options):
        """The write that `argocd app sync --prune` has Argo CD's API server make."""
        operation = {"initiatedBy": {"username": "admin"}, "sync": {"prune": True, "syncOptions": [_QUICK], **options}}
        self.patch({"operation": operation, "status": {"operationState": None}})

    def patch(self, merge):
        return self.rig.kube.request(
            "PATCH",
            self.rig.kube.resource(self.key.group_kind).path(NAMESPACE, self.name),
            {"fieldManager": "argocd-server"},
            merge,
            content_type="application/merge-patch+json",
        )

    def delete(self):
        """As a user of its own, because one user's deletes in one namespace would share a Hold."""
        user = ("--as", f"owner-of-{self.name}", "--as-group", "system:masters")
        return self.rig.sandbox.kubectl(
            "delete", "application", self.name, "-n", NAMESPACE, "--wait=false", *user, check=False
        )

    def application(self):
        return self.rig.kube.get(self.key)

    def status(self, *path):
        return dig(self.application(), "status", *path)

    def await_synced(self, revision, manifests=None):
        def is_synced():
            live = self.application() or {}
            compared = (dig(live, "status", "sync", "status"), dig(live, "status", "sync", "revision"))
            return compared == ("Synced", revision) and not live.get("operation")

        self.wait(is_synced, f"{self.name} to be synced")
        if manifests is not None:
            self.remember_objects(json.loads(json.dumps(manifests).replace("{{ .Release.Name }}", self.name)))

    def await_operation(self, phase, message=""):
        def has_reached():
            state = self.status("operationState") or {}
            return state.get("phase") == phase and message in state.get("message", "")

        self.wait(has_reached, f"the sync of {self.name} to be {phase} ({message})")

    def await_removed(self):
        self.wait(lambda: not self.application(), f"{self.name} to go")

    def hold(self, rule=None, state="waiting"):
        def found():
            return [each for each in self.holds(rule) if each["state"] == state]

        return self.wait(found, f"a {state} Hold ({rule}) for {self.name}")[-1]

    def wait(self, condition, what):
        return wait_for(condition, what, PATIENCE)

    def cli(self, *args, **options):
        with _ONE_COMMAND:
            return self.rig.cli(*args, **options)

    def json(self, *args):
        return json.loads(self.cli(*args, "-o", "json").stdout)

    def answer(self, answer, hold):
        self.cli(answer, hold["id"], "--yes")

    def shown(self, hold):
        return " ".join(self.cli("show", hold["id"]).stdout.split())

    def tidy(self):
        """Argo CD and helmhold would otherwise go on tending it while the other scenarios run."""
        with contextlib.suppress(NotFound):
            self.rig.kube.patch(self.key, {"metadata": {"annotations": {BYPASS: "true"}, "finalizers": None}})
            self.rig.kube.delete(self.key)
        for hold in self.holds():
            self.rig.kube.delete(ObjectKey.at(HOLD, hold["id"]))

    def _git(self, *args):
        return self.rig.sandbox.run("git", *args, cwd=self.chart, env=_GIT).stdout
