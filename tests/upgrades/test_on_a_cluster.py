"""Upgrades from public bug reports, with real Helm: each is held before anything changes, and can be taken back."""

import base64
import json

import pytest

from helmhold.model.base import dig
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.model.patches import merged
from tests.support import disks, objects
from tests.support.app import write_chart
from tests.support.disks import Disk
from tests.undo.support import undo

DRAWN = """
apiVersion: v1
kind: Secret
metadata: {name: password, annotations: %s}
data:
  password: {{ .Values.chosen | default (randAlphaNum 32) | b64enc }}
"""
STATED = """
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {token: %s}
---
{{- $cert := genSelfSignedCert "web" nil nil 1 }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {tls.crt: {{ b64enc $cert.Cert }}, tls.key: {{ b64enc $cert.Key }}}
"""


def web(volume="data", source=None, secrets=("password",)):
    made = objects.deployment()
    pod = made["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": volume} | (source or {"persistentVolumeClaim": {"claimName": "data"}})]
    pod["containers"][0]["volumeMounts"] = [{"name": volume, "mountPath": "/data"}]
    pod["containers"][0]["envFrom"] = [{"secretRef": {"name": name}} for name in secrets]
    return made


def balancer(name="edge", port=80):
    return merged(objects.service(name, port), {"spec": {"type": "LoadBalancer"}})


def give_address(app, name="edge"):
    status = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}
    app.rig.kube.patch(ObjectKey.of(app.live(balancer(name))), status, subresource="status")


def held(app, manifests, words):
    def records():
        found = app.rig.kube.list(SECRET, app.namespace, "owner=helm", metadata_only=True)
        return {each["metadata"]["name"]: each["metadata"]["labels"]["status"] for each in found}

    before = records()
    assert words in app.upgrade(manifests, check=False).stderr
    assert records() == before != {}
    app.assert_objects_intact()
    return app.hold("upgrade-drops-data")


def approve_and_undo(app, hold, manifests):
    app.rig.answer("approve", hold)
    app.upgrade(manifests)
    app.hold(state="done")
    return undo(app).output


@pytest.mark.parametrize(("helm", "annotations"), [(4, {}), (3, {"helm.sh/hook": "pre-install,pre-upgrade"})])
def test_a_chart_draws_a_new_key(rig, helm, annotations):
    app = rig.app(helm=helm)
    (app.chart / "templates" / "key.yaml").write_text(DRAWN % json.dumps(annotations))
    app.install([disks.claim(), web()])
    Disk(app)
    key = disks.password_of(app)
    hold = held(app, app.objects, "replaces a key in Secret password")
    assert held(app, app.objects, hold["id"])["id"] == hold["id"]
    assert (len(app.holds()), disks.password_of(app)) == (1, key)
    shown = rig.cli("show", hold["id"]).output + json.dumps(app.holds())
    assert "password would get a new random value" in shown
    assert key not in shown
    assert base64.b64decode(key).decode() not in shown

    assert "written with the new key" in approve_and_undo(app, hold, app.objects)
    assert disks.password_of(app) == key
    app.upgrade(None, "--set", f"chosen={base64.b64decode(key).decode()}")
    app.upgrade(None, "--set", "chosen=Zq81hGt0PwLx93KdVb27")


def test_an_existing_claim_becomes_an_empty_dir(rig):
    app = rig.app()
    rig.apply(objects.within(app.namespace, disks.claim()))
    app.install([web()])
    disk, scratch = Disk(app), [web(source={"emptyDir": {}})]
    approve_and_undo(app, held(app, scratch, "without its data"), scratch)
    assert dig(app.live(web()), "spec", "template", "spec", "volumes") == web()["spec"]["template"]["spec"]["volumes"]
    disk.assert_in_use()
    assert "The rollback to db 1.0.0 would start" in app.helm("rollback", "db", "2", check=False).stderr


@pytest.mark.parametrize(("helm", "kind"), [(3, "Prometheus"), (4, "Cluster")])
def test_an_operators_claim_template_loses_its_name(rig, helm, kind):
    app = rig.app(helm=helm)
    group = "postgresql.cnpg.io" if kind == "Cluster" else f"{app.namespace}.example.com"
    rig.install_crds(objects.crd(group, kind))

    def resource(**named):
        template = named | {"spec": disks.claim()["spec"]}
        return objects.obj(f"{group}/v1", kind, "main", spec={"storage": {"volumeClaimTemplate": template}})

    named = resource(metadata={"name": "disk"})
    app.install([named])
    rig.apply(objects.within(app.namespace, disks.owned_by(app.live(named), disks.stateful_set())))
    disk = Disk(app, "disk-store-0")
    approve_and_undo(app, held(app, [resource()], "PersistentVolumeClaim disk-store-0"), [resource()])
    assert app.live(named)["spec"] == named["spec"]
    disk.assert_in_use()


def test_a_load_balancer_is_renamed(rig):
    app = rig.app()
    app.install([balancer()])
    give_address(app)
    hold = held(app, [balancer("front")], "gives up the LoadBalancer address of Service edge")
    assert "192.0.2.7" in rig.cli("show", hold["id"]).output
    assert "may get another address" in approve_and_undo(app, hold, [balancer("front")])
    assert app.live(balancer())


def test_a_load_balancer_may_be_pinned_only_to_the_address_that_it_has(rig):
    other, own = (merged(balancer(), {"spec": {"loadBalancerIP": ip}}) for ip in ("192.0.2.9", "192.0.2.7"))
    app = rig.app()
    app.install([balancer()])
    give_address(app)
    hold = held(app, [other], "gives up the LoadBalancer address of Service edge")
    assert "ask for another address, and give up 192.0.2.7" in rig.cli("show", hold["id"]).output
    app.upgrade([own])
    assert app.live(own)["spec"]["loadBalancerIP"] == "192.0.2.7"


def test_a_load_balancer_is_deleted_directly(rig):
    app = rig.app()
    app.install([balancer(), balancer("pending"), objects.service("inner")])
    give_address(app)
    app.kubectl("delete", "service/pending", "service/inner", "--wait=false")
    assert "gives up its LoadBalancer's address" in app.kubectl("delete", "service/edge", check=False).stderr
    hold = app.hold("data-deleted")
    assert "192.0.2.7" in rig.cli("show", hold["id"]).output
    rig.answer("approve", hold)
    app.hold("data-deleted", "done")
    assert app.is_gone(balancer())


def test_an_address_of_no_release_is_asked_about_too(rig):
    app = rig.app()
    rig.apply(*(objects.within(app.namespace, balancer(name)) for name in ("edge", "operated", "pending")))
    give_address(app), give_address(app, "operated")
    app.kubectl("delete", "service/pending", "--wait=false")
    app.kubectl("delete", "service/operated", "--wait=false", *disks.OPERATOR)
    assert "helmhold: held" in app.kubectl("delete", "namespace", app.namespace, "--dry-run=server", check=False).stderr
    assert "gives up its LoadBalancer's address" in app.kubectl("delete", "service/edge", check=False).stderr
    rig.answer("approve", app.hold("data-deleted"))
    app.hold("data-deleted", "done")
    assert app.is_gone(balancer())


def test_an_uninstall_asks_once_about_an_address_although_there_is_no_data_and_undo_is_enough(rig):
    app = rig.app()
    app.kubectl("label", "namespace", app.namespace, "helmhold.dev/protect=undo")
    app.install([balancer(), objects.config()])
    give_address(app)
    assert "give up the address of 1 LoadBalancer" in app.uninstall_is_refused().stderr
    app.assert_objects_intact()
    hold = app.hold("uninstall")
    assert "192.0.2.7" in rig.cli("show", hold["id"]).output
    rig.answer("approve", hold)
    app.uninstall()
    assert app.is_gone(balancer())
    assert len(app.holds()) == 1


def test_a_namespace_is_held_for_an_address_and_a_pinned_or_kept_one_asks_nobody(rig):
    app = rig.app()
    pinned = merged(balancer("pinned"), {"spec": {"loadBalancerIP": "192.0.2.7"}})
    app.install([merged(balancer(), {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}), pinned])
    give_address(app)
    give_address(app, "pinned")
    refused = app.kubectl("delete", "namespace", app.namespace, "--dry-run=server", check=False)
    assert "helmhold: held" in refused.stderr
    app.uninstall()
    assert app.is_gone(pinned) and not app.holds()


def test_harmless_changes_that_look_like_those(rig):
    app, secrets = rig.app(), ("password", "tls")
    (app.chart / "templates" / "key.yaml").write_text(STATED % "hT7wQ2mZx9LpR4vB")
    app.install([disks.claim(), web(secrets=secrets), balancer(), objects.service("inner")])
    disk = Disk(app)
    give_address(app)
    (app.chart / "templates" / "key.yaml").write_text(STATED % "Jd3Kf8sYn1WcE6uA")
    app.upgrade([disks.claim(), web("files", secrets=secrets), balancer(port=8080), objects.service("renamed")])
    # The rollback of a failed upgrade takes away the mount that it added.
    more = web("files", secrets=secrets)
    more["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] += [{"name": "files", "mountPath": "/logs"}]
    failing = [disks.claim(), more, *app.objects[2:], objects.broken_service()]
    assert "99999" in app.upgrade(failing, check=False).stderr
    app.helm("rollback", "db", "2")
    assert app.history()[-1][1] == "deployed"
    assert dig(app.live(balancer()), "status", "loadBalancer", "ingress")[0]["ip"] == "192.0.2.7"
    assert app.holds() == []
    disk.assert_in_use()


@pytest.mark.parametrize("helm", [3, 4])
def test_a_subchart_states_a_key_and_then_draws_one(rig, helm):
    app = rig.app(helm=helm)
    subchart = write_chart(app.chart / "charts" / "auth", "auth")
    (subchart / "templates" / "key.yaml").write_text(DRAWN % "{}")
    with (app.chart / "Chart.yaml").open("a") as file:
        file.write("dependencies: [{name: auth, version: 1.0.0}]\n")
    (subchart / "values.yaml").write_text("chosen: hT7wQ2mZx9LpR4vB")
    app.install([disks.claim(), web()])
    Disk(app)
    (subchart / "values.yaml").write_text("chosen: Jd3Kf8sYn1WcE6uA")
    app.upgrade()
    (subchart / "values.yaml").write_text("chosen: ''")
    held(app, app.objects, "replaces a key")
