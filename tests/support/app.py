"""One Helm release in a namespace of its own, driven by real Helm."""

import json
import uuid

from helmhold.model.keys import ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.support import objects

_TEMPLATE = "{{- range .Values.objects }}\n---\n{{ toYaml . }}\n{{- end }}\n"
_REVISION_FIELDS = ("revision", "status")


def write_chart(folder, name="db", version="1.0.0", default_objects=()):
    """A chart that renders whatever is in its value `objects`."""
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    (folder / "Chart.yaml").write_text(f"apiVersion: v2\nname: {name}\nversion: {version}\n")
    (folder / "values.yaml").write_text(json.dumps({"objects": list(default_objects)}))
    (folder / "templates" / "objects.yaml").write_text(_TEMPLATE)
    return folder


class App:
    def __init__(self, rig, helm=3, name="db", namespace=None, driver="secret", prefix="t"):
        self.rig = rig
        self.major = helm
        self.name = name
        self.namespace = namespace or f"{prefix}-{uuid.uuid4().hex[:8]}"
        self.driver = driver
        self.chart = write_chart(rig.sandbox.folder / "charts" / self.namespace / name)
        self.objects = []
        self._uids = {}
        rig.apply(objects.obj("v1", "Namespace", self.namespace))

    @property
    def atomic(self):
        return "--atomic" if self.major == 3 else "--rollback-on-failure"

    def helm(self, *args, check=True, stdin=""):
        program, env = self.rig.sandbox.binaries.helm(self.major), {"HELM_DRIVER": self.driver}
        return self.rig.sandbox.run(program, *args, "-n", self.namespace, check=check, stdin=stdin, env=env)

    def install(self, manifests=None, *flags, check=True):
        return self._deploy("install", objects.database() if manifests is None else manifests, flags, check)

    def upgrade(self, manifests=None, *flags, check=True):
        return self._deploy("upgrade", self.objects if manifests is None else manifests, flags, check)

    def fail_upgrade(self, more=(), *flags, version="2.0.0"):
        write_chart(self.chart, version=version)
        result = self.upgrade([*self.objects, *more, objects.broken_service()], *flags, check=False)
        assert result.returncode != 0
        return result

    def uninstall(self, *flags, check=True):
        return self.helm("uninstall", self.name, *flags, check=check)

    def uninstall_is_refused(self, *flags):
        result = self.uninstall(*flags, check=False)
        assert result.returncode != 0, result.stdout
        return result

    def history(self):
        """[(revision, status)], as Helm itself reports it."""
        result = self.helm("history", self.name, "-o", "json", check=False)
        return [tuple(entry[field] for field in _REVISION_FIELDS) for entry in json.loads(result.stdout or "[]")]

    def live(self, manifest):
        key = ObjectKey.of(manifest)
        return self.rig.kube.get(key.model_copy(update={"namespace": key.namespace or self.namespace}))

    def is_gone(self, manifest):
        return wait_for(lambda: self.live(manifest) is None, f"{ObjectKey.of(manifest)} to go", 90)

    def kubectl(self, *args, check=True, stdin=""):
        return self.rig.sandbox.kubectl("-n", self.namespace, *args, check=check, stdin=stdin)

    def remember_objects(self, manifests):
        self.objects = manifests
        self._uids = self._live_uids()
        assert all(self._uids.values())

    def lost_objects(self):
        """The objects that are no longer the ones that were installed, and the delete hooks that ran."""
        changed = [key for key, uid in self._live_uids().items() if uid != self._uids[key]]
        return changed + [str(ObjectKey.of(m)) for m in self.objects if _is_delete_hook(m) and self.live(m)]

    def assert_objects_intact(self):
        assert self.lost_objects() == []

    def assert_intact(self):
        """That, and the release still upgrades."""
        self.assert_objects_intact()
        before = self._uids
        self.upgrade()
        assert self._uids == before
        assert self.history()[-1][1] == "deployed"

    def holds(self, rule=None):
        return self.rig.holds(self.namespace, rule)

    def hold(self, rule=None, state="waiting"):
        return self.rig.await_hold(self.namespace, rule, state)

    def alerts(self, title=""):
        return self.rig.alerts(f"{self.namespace}/{self.name}", title)

    def alert(self, title):
        return wait_for(lambda: self.alerts(title), f"the alert {title!r}", 90)[-1]

    def snapshots(self):
        return self.rig.json("snapshots", self.name, "-n", self.namespace)["snapshots"]

    def await_snapshot(self, revision):
        folder = self.rig.state_dir / "store" / "snapshots" / self.rig.sandbox.name / self.namespace / self.name
        wait_for(lambda: list(folder.glob(f"*_r{revision}_*.age")), "a snapshot", 90)
        return [snapshot for snapshot in self.snapshots() if snapshot["revision"] == revision][-1]

    def _deploy(self, verb, manifests, flags, check):
        values = json.dumps({"objects": manifests, "password": objects.SECRET_VALUE})
        # Downloading and parsing the API's schema is most of the time that a command takes.
        flags = ("-f", "-", "--disable-openapi-validation", *flags)
        result = self.helm(verb, self.name, self.chart, *flags, check=check, stdin=values)
        if result.returncode == 0:
            self.remember_objects(manifests)
        return result

    def _live_uids(self):
        found = {str(ObjectKey.of(m)): self.live(m) for m in self.objects if not _hook_events(m)}
        return {
            key: live["metadata"]["uid"] if live and "deletionTimestamp" not in live["metadata"] else None
            for key, live in found.items()
        }


def _hook_events(manifest):
    return manifest["metadata"].get("annotations", {}).get("helm.sh/hook", "")


def _is_delete_hook(manifest):
    return _hook_events(manifest) in ("pre-delete", "post-delete")
