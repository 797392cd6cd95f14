"""Claims on the sandbox's real volumes, and the bytes that tests write to them."""

import contextlib
import json
from datetime import timedelta
from pathlib import Path

from helmhold.adapters.kubernetes import Conflict
from helmhold.model import names
from helmhold.model.base import annotations_of, dig, is_terminating
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, VOLUME, ObjectKey
from helmhold.model.patches import merged
from helmhold.sandbox.cluster import STORAGE_CLASS
from helmhold.sandbox.processes import wait_for
from tests.support import objects

ROW = "order 1042: two chairs\n"
GARBAGE_COLLECTOR = ("--as", names.GARBAGE_COLLECTOR, "--as-group", "system:masters")
OPERATOR = ("--as", "system:serviceaccount:operators:postgres", "--as-group", "system:masters")


def claim(name="data", size="1Gi"):
    return objects.claim(name, storageClassName=STORAGE_CLASS, resources={"requests": {"storage": size}})


def stateful_set(name="store", template="disk", secret="password", **options):
    made = objects.stateful_set(name, **options)
    made["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": template}, "spec": claim()["spec"]}]
    made["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": secret}}]
    return made


def mounting(claim_name="data", name="web"):
    made = objects.deployment(name)
    made["spec"]["template"]["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]
    return made


def postgres(**options):
    """As Bitnami's chart: the only storage is a claim template, and a Secret has the password."""
    return [stateful_set(**options), objects.password(), objects.service()]


def owned_by(owner, manifest):
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    reference |= {field: owner["metadata"][field] for field in ("name", "uid")}
    return merged(manifest, {"metadata": {"ownerReferences": [reference]}})


def install_operator_database(app, kind="Database", group=None, through_a_set=False):
    """A chart with one custom resource. The test stands in for the operator, and makes the claim."""
    group = group or f"{app.namespace}.example.com"
    app.rig.install_crds(objects.crd(group, kind))
    resource = objects.obj(f"{group}/v1", kind, "pg", spec={"instances": 1})
    app.install([resource, objects.password()])
    owner = app.live(resource)
    if through_a_set:
        (owner,) = app.rig.apply(objects.within(app.namespace, owned_by(owner, objects.stateful_set("pg-set", 0))))
    app.rig.apply(objects.within(app.namespace, owned_by(owner, claim("pg-1"))))
    return resource, Disk(app, "pg-1")


class Disk:
    """The volume of one claim, with a row written to it."""

    def __init__(self, app, claim_name="data"):
        self.app, self.kube = app, app.rig.kube
        self.claim = ObjectKey.at(CLAIM, claim_name, app.namespace)
        volume = wait_for(lambda: dig(self.kube.get(self.claim), "spec", "volumeName"), f"{self.claim} to be bound")
        self.uid, self.key = self.kube.get(self.claim)["metadata"]["uid"], ObjectKey.at(VOLUME, volume)
        self.file = Path(self.volume["spec"]["hostPath"]["path"]) / "table"
        self.file.write_text(ROW)
        wait_for(lambda: self.volume["status"]["phase"] == "Bound", "the volume to be bound")

    @property
    def volume(self):
        return self.kube.get(self.key)

    @property
    def policy(self):
        return self.volume["spec"]["persistentVolumeReclaimPolicy"]

    def edit(self, check=True, **spec):
        return self.app.kubectl(
            "patch", "pv", self.key.name, "--type=merge", "-p", json.dumps({"spec": spec}), check=check
        )

    def assert_in_use(self):
        """The very claim is still there and not on its way out, and so is the row."""
        live = self.kube.get(self.claim)
        assert (live["metadata"]["uid"], is_terminating(live)) == (self.uid, False)
        assert self.file.read_text() == ROW

    def assert_back(self):
        """A claim of that name is bound to this volume, which is as it was before, and the row is on it."""
        live = self.kube.get(self.claim)
        assert (live["spec"]["volumeName"], live["status"]["phase"]) == (self.key.name, "Bound")
        assert (self.policy, self.file.read_text()) == ("Delete", ROW)
        assert not [name for obj in (live, self.volume) for name in annotations_of(obj) if name.startswith("helmhold")]

    def await_released(self):
        """The claim has gone, and Kubernetes has seen that and left the bytes."""
        wait_for(lambda: self.volume["status"]["phase"] == "Released", "the volume to be released", 120)
        assert (self.policy, self.file.read_text()) == ("Retain", ROW)

    def await_claim_gone(self):
        wait_for(lambda: dig(self.kube.get(self.claim), "metadata", "uid") != self.uid, f"{self.claim} to go", 60)

    def await_wiped(self):
        wait_for(lambda: not self.file.exists() and not self.volume, "the volume to be wiped", 120)


def policy_file(rig, folder, text):
    (folder / "policy.yaml").write_text(text)
    rig.start("--policy", folder / "policy.yaml")


def kept(app):
    return app.rig.json("volumes", "-n", app.namespace)["volumes"]


def await_kept(app, count=1):
    """Until the time of that many volumes has started."""
    return wait_for(
        lambda: len(found := [v for v in kept(app) if v["keptUntil"]]) == count and found, "kept volumes", 90
    )


def uninstall_with_approval(app):
    app.uninstall_is_refused()
    hold = app.rig.answer("approve", app.hold("uninstall"))
    app.uninstall()
    app.hold("uninstall", "done")
    return hold


def delete_with_approval(app, *what):
    assert "helmhold: held" in app.kubectl("delete", *what, "--wait=false", check=False).stderr
    return app.rig.answer("approve", app.hold())


GENERATED_PASSWORD = """
{{- $old := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata: {name: password}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
"""


def generate_password(app):
    """As public charts do: a new password at each install, and the live one at each upgrade."""
    (app.chart / "templates" / "password.yaml").write_text(GENERATED_PASSWORD)


def password_of(app):
    return app.live(objects.password())["data"]["password"]


def backdate(disk, *fields):
    """Makes the volume's note look as it would after a stall of a day, which also makes helmhold look at it."""
    long_ago = disk.kube.now() - timedelta(days=1)

    def rewritten():
        volume = disk.volume
        patch = KeptVolume.of(volume).annotating(kept_at=long_ago, **dict.fromkeys(fields, long_ago))
        with contextlib.suppress(Conflict):
            return disk.kube.patch(disk.key, patch, volume["metadata"]["resourceVersion"])

    wait_for(rewritten, "a quiet moment to edit the volume")
