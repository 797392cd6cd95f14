"""Each way to lose data that no manifest lists, tried on real bytes."""

import base64
import json
import re

import pytest

from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merged
from helmhold.model.record import record_body
from helmhold.model.record.body import with_body
from helmhold.sandbox.processes import wait_for
from helmhold.writing.bodies import helm_ownership
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.support.table import only_helm

HELD = "helmhold: held"


def fates(hold):
    return {item["key"]["name"]: (item.get("tie"), item["fate"]) for item in hold["stakes"]["data"]}


def delete(app, *what):
    return app.kubectl("delete", *what, "--wait=false", check=False).stderr


@only_helm(4)
def test_a_templates_claims_are_guarded_before_and_after_an_approved_uninstall(app):
    rig = app.rig
    app.install(disks.postgres())
    disk = Disk(app, "disk-store-0")
    app.uninstall_is_refused()
    assert fates(app.hold("uninstall")) == {"disk-store-0": ("templated", "cut-off")}
    assert "disk-store-0 (1Gi; cut off" in app.alert("uninstall (waiting)")
    app.assert_objects_intact()
    rig.answer("approve", app.hold())
    app.uninstall()
    app.hold("uninstall", "done")

    assert HELD in delete(app, "namespace", app.namespace)
    hold = app.hold("namespace-deleted")
    assert (hold["release"], fates(hold)) == ("db", {"disk-store-0": ("left", "destroyed")})
    rig.answer("reject", hold)
    assert HELD in delete(app, "pvc/disk-store-0")
    disk.assert_in_use()

    rig.answer("approve", app.hold("data-deleted"))
    disk.await_claim_gone()


def test_a_custom_resource_owns_the_claims_through_a_stateful_set(rig):
    app = rig.app()
    _, disk = disks.install_operator_database(app, through_a_set=True)

    assert HELD in delete(app, f"databases.{app.namespace}.example.com/pg")
    assert fates(app.hold("data-deleted"))["pg-1"][1] == "destroyed"
    app.uninstall_is_refused()
    assert fates(app.hold("uninstall")) == {"pg-1": ("owned", "destroyed")}
    assert app.upgrade([objects.password()], check=False).returncode
    app.assert_intact()
    disk.assert_in_use()


def test_a_well_known_database_kind_is_data_with_no_claim_in_sight(rig):
    app = rig.app()
    rig.install_crds(objects.crd("acid.zalan.do", "postgresql"))
    app.install([objects.obj("acid.zalan.do/v1", "postgresql", "pg")])
    app.uninstall_is_refused()
    assert "whatever its operator deletes" in app.alert("(waiting)")
    app.assert_intact()


def test_the_garbage_collector_takes_no_claim_unasked(rig):
    app = rig.app()
    app.install([disks.claim(), objects.config()])
    disk, (owner,) = Disk(app), rig.apply(objects.within(app.namespace, objects.config("owner")))
    rig.kube.patch(disk.claim, disks.owned_by(owner, {}))

    app.kubectl("delete", "configmap/owner")
    hold = app.hold("data-deleted")
    assert hold["requester"].endswith("generic-garbage-collector")
    disk.assert_in_use()

    rig.answer("approve", hold)
    disk.await_claim_gone()


def test_an_existing_claim_that_a_workload_mounts(rig):
    app = rig.app()
    rig.apply(objects.within(app.namespace, disks.claim()))
    app.install([disks.mounting()])
    disk = Disk(app)
    assert HELD in delete(app, "pvc/data")
    assert HELD in delete(app, "pv", disk.key.name)
    assert app.hold("data-deleted")["release"] == "db"
    disk.assert_in_use()


def test_a_claim_of_no_release_is_guarded_by_its_namespaces_label(rig):
    app = rig.app()
    rig.apply(objects.within(app.namespace, disks.claim()))
    disk = Disk(app)
    app.kubectl("label", f"ns/{app.namespace}", "helmhold.dev/protect=always")
    assert HELD in delete(app, "namespace", app.namespace)
    rig.answer("reject", app.hold("namespace-deleted"))
    assert HELD in delete(app, "pvc/data")
    disk.assert_in_use()
    rig.answer("approve", app.hold("data-deleted"))
    disk.await_claim_gone()


@only_helm(4)
def test_a_hook_claim_that_a_workload_mounts_is_not_replaced_unasked(app):
    hook = merged(disks.claim(), {"metadata": {"annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}}})
    app.install([hook, disks.mounting()])
    disk = Disk(app)

    assert HELD in app.upgrade(check=False).stderr
    assert "--no-hooks" in app.hold("data-deleted")["fix"]
    app.upgrade(None, "--no-hooks")
    disk.assert_in_use()


def test_an_upgrade_cuts_the_claims_off(rig):
    app = rig.app()
    app.install(disks.postgres())
    disk = Disk(app, "disk-store-0")
    assert HELD in app.upgrade(disks.postgres(name="other"), check=False).stderr
    assert fates(app.hold("upgrade-drops-data")) == {"disk-store-0": ("templated", "cut-off")}
    app.assert_intact()
    disk.assert_in_use()


@pytest.mark.parametrize("known_by", ["its CSIDriver", "its CRDs' group"])
def test_the_namespace_of_a_release_that_serves_volumes(rig, known_by):
    storage, user = rig.app(name="storage"), rig.app()
    driver = f"driver.{storage.namespace}.example.com"
    registered = objects.obj("storage.k8s.io/v1", "CSIDriver", driver, spec={})
    crd = objects.crd(f"{storage.namespace}.example.com", "Replica")
    storage.install([objects.deployment(), registered if known_by == "its CSIDriver" else crd])
    rig.apply(merged(objects.volume(user.namespace), {"spec": {"csi": {"driver": driver}}}))
    if known_by != "its CSIDriver":
        rig.await_kind(objects.kind_defined_by(crd))
        rig.apply(objects.within(storage.namespace, objects.obj(f"{storage.namespace}.example.com/v1", "Replica", "a")))

    assert HELD in delete(storage, "namespace", storage.namespace)
    alert = storage.alert("namespace-deleted (waiting)")
    assert f"1 volume of the CSI driver {driver} (1Gi; cut off" in alert
    assert ("every Replica" in alert) == (known_by != "its CSIDriver")
    storage.uninstall_is_refused()
    storage.assert_intact()


def test_a_stale_claim_ref_on_a_bound_volume(rig):
    app = rig.app()
    app.install([disks.claim()])
    disk = Disk(app)
    assert HELD in disk.edit(claimRef={"uid": "00000000-0000-0000-0000-000000000000"}, check=False).stderr
    assert app.hold("volume-reclaimed")["release"] == "db"
    disk.assert_in_use()


def test_a_released_volume_set_from_retain_to_delete(rig):
    app = rig.app()
    app.install([disks.claim()])
    disk = Disk(app)
    disk.edit(persistentVolumeReclaimPolicy="Retain")
    app.uninstall_is_refused()
    rig.answer("approve", app.hold())
    app.uninstall()
    disk.await_released()

    assert HELD in disk.edit(persistentVolumeReclaimPolicy="Delete", check=False).stderr
    disk.await_released()

    rig.answer("approve", app.hold("volume-reclaimed"))
    disk.edit(persistentVolumeReclaimPolicy="Delete")
    disk.await_wiped()
    app.hold("volume-reclaimed", "done")


@only_helm(3)
def test_an_approval_under_retain_does_not_count_under_delete(app):
    app.install([disks.claim(), objects.service()])
    disk = Disk(app)
    disk.edit(persistentVolumeReclaimPolicy="Retain")
    app.uninstall_is_refused()
    approved = app.rig.answer("approve", app.hold())
    disk.edit(persistentVolumeReclaimPolicy="Delete")

    app.uninstall_is_refused()
    assert HELD in delete(app, "pvc/data")
    assert app.hold("uninstall")["id"] != approved["id"]
    app.assert_intact()
    disk.assert_in_use()


def test_the_only_record_of_a_failed_install(rig):
    app = rig.app()
    assert app.install([disks.claim(), objects.broken_service()], check=False).returncode
    disk = Disk(app)
    assert HELD in delete(app, "secret/sh.helm.release.v1.db.v1")
    rig.answer("approve", app.hold("record-deleted"))
    app.hold("record-deleted", "done")
    assert HELD in delete(app, "pvc/data")
    disk.assert_in_use()


def garbage(record):
    return record | {"data": {"release": base64.b64encode(b"not a release").decode()}}


def broken_manifest(record):
    return with_body(record, record_body(record) | {"manifest": "kind: PersistentVolumeClaim\nmetadata: {name: data\n"})


def install_and_damage(app, damage):
    """Gives the release's disks, and each thing whose delete would put them at risk."""
    app.install([disks.claim(), *disks.postgres()])
    both = Disk(app), Disk(app, "disk-store-0")
    app.rig.kube.replace(damage(app.live(objects.obj("v1", "Secret", "sh.helm.release.v1.db.v1"))))
    return both, ("pvc/data", "pvc/disk-store-0", "secret/sh.helm.release.v1.db.v1", f"ns/{app.namespace}")


def test_a_corrupt_record_is_protected_and_a_person_can_still_approve(rig):
    app = rig.app()
    (listed, templated), resources = install_and_damage(app, garbage)

    for resource in resources:
        assert HELD in delete(app, resource)
    assert app.hold()["stakes"]["unreadable"] == [f"{app.namespace}/db"]
    listed.assert_in_use()
    templated.assert_in_use()

    rig.cli("allow", "db", "-n", app.namespace, "--reason", "the record is beyond repair")
    app.kubectl("delete", "pvc/data")


def test_a_record_whose_manifest_is_not_yaml_counts_as_corrupt(rig):
    app = rig.app()
    # What is left of the manifest does not mention the claim that goes first.
    _, (listed, templated, *others) = install_and_damage(app, broken_manifest)
    assert HELD in delete(app, templated)
    assert app.hold()["stakes"]["unreadable"] == [f"{app.namespace}/db"]
    for resource in (listed, *others):
        assert HELD in delete(app, resource, "--dry-run=server")


def test_a_broken_document_takes_no_protection_from_the_others(rig):
    app, edge = rig.app(), merged(objects.service("edge"), {"spec": {"type": "LoadBalancer"}})
    app.install([objects.claim(), edge])
    address = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}
    rig.kube.patch(ObjectKey.of(app.live(edge)), address, subresource="status")
    rig.kube.patch(ObjectKey.of(app.live(objects.claim())), {"metadata": {"annotations": None}})
    stray = merged(objects.claim("stray"), {"metadata": helm_ownership(app.name, app.namespace)})
    record = app.live(objects.obj("v1", "Secret", "sh.helm.release.v1.db.v1"))
    body = record_body(record)
    rig.kube.replace(with_body(record, body | {"manifest": body["manifest"] + "\n---\na: [not YAML\n"}))
    rig.apply(objects.within(app.namespace, stray))
    # The first delete makes the gate find the broken document.
    for resource in ("pvc/stray", "service/edge", "pvc/data"):
        assert HELD in delete(app, resource, "--dry-run=server"), resource


def test_scaling_down_with_the_gate_down_wipes_nothing(rig):
    app = rig.app()
    app.install(disks.postgres(replicas=2, when_scaled="Delete"))
    disk = Disk(app, "disk-store-1")
    rig.kill()
    app.kubectl("scale", "statefulset/store", "--replicas=1")
    log = rig.sandbox.folder / "kube-controller-manager.log"
    wait_for(
        lambda: re.search(f"failed calling webhook.*{disk.uid}|{disk.uid}.*failed calling webhook", log.read_text()),
        "the collector's try",
    )
    disk.assert_in_use()

    # The set scales up while the old claim is still there, and Kubernetes does not tell it when that has gone.
    app.kubectl("scale", "statefulset/store", "--replicas=2")
    rig.start()
    disk.await_claim_gone()
    disk.await_released()
    wait_for(lambda: app.live(objects.obj("v1", "Pod", "store-1")), "the replica to start again")
    assert app.holds() == []


def test_a_name_written_with_escapes(rig):
    app = rig.app()
    text = json.dumps(disks.claim()).replace('"data"', '"d\\u0061ta"').replace("Claim", "Cl\\u0061im")
    (app.chart / "templates" / "claim.yaml").write_text(text)
    app.install([objects.service()])
    disk = Disk(app)
    assert HELD in delete(app, "pvc/data")
    app.uninstall_is_refused()
    app.assert_intact()
    disk.assert_in_use()


def test_scan_ranks_by_the_data_that_the_gate_sees(rig):
    app = rig.app()
    app.install(disks.postgres())
    Disk(app, "disk-store-0")
    app.fail_upgrade()
    app.uninstall_is_refused()
    (finding,) = rig.json("scan", "-n", app.namespace, "--fail-on", "never")["findings"]
    at_stake = [{name: value for name, value in item.items() if value is not None} for item in finding["atStake"]]
    assert at_stake == app.hold()["stakes"]["data"] != []
