"""Undo among Pods, operators and Jobs. No kubelet runs here, so these Pods stop at once and never become Ready."""

import re

import pytest

from helmhold.model.base import annotations_of, is_terminating
from helmhold.model.keys import POD, VOLUME, ObjectKey
from helmhold.model.names import TAKEN_FOR_NEW
from helmhold.model.patches import merged
from helmhold.sandbox.processes import wait_for
from helmhold.undo.one_offs import is_finished
from helmhold.writing.executor import Executor
from tests.support import disks, objects
from tests.undo.support import database, undo


def on_a_node(workload):
    return merged(workload, {"spec": {"template": {"spec": {"nodeName": "one", "terminationGracePeriodSeconds": 0}}}})


def pod_of(app, prefix):
    def found():
        return [pod for pod in app.rig.kube.list(POD, app.namespace) if pod["metadata"]["name"].startswith(prefix)]

    return wait_for(found, f"a Pod of {prefix}")[0]


def test_an_approved_delete_of_a_claim_that_a_pod_still_uses(rig):
    app = rig.app()
    disk, _ = database(app, [on_a_node(disks.stateful_set())], "disk-store-0")
    pod_of(app, "store")
    hold = disks.delete_with_approval(app, "pvc/disk-store-0")
    wait_for(lambda: is_terminating(rig.kube.get(disk.claim)), "the claim's delete")

    assert "it was not checked" in rig.cli("undo", hold["id"], "--yes").stdout
    disk.assert_back()
    assert not is_terminating(rig.kube.get(disk.claim))
    homes = [each["spec"].get("claimRef", {}).get("namespace") for each in rig.kube.list(VOLUME)]
    assert homes.count(app.namespace) == 1


class Killed(BaseException):
    pass


def test_an_interrupted_replace_restarts_the_client_and_leads_back(rig, monkeypatch):
    app, client = rig.app(), objects.deployment("client")
    client["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "password"}}]
    manifests = [on_a_node(disks.stateful_set(when_deleted="Delete")), client]
    disk, password = database(app, manifests, "disk-store-0")
    disks.uninstall_with_approval(app)
    disk.await_released()
    newer, new_password = database(app, manifests, "disk-store-0")
    reader, take = pod_of(app, "client"), Executor.take

    def dying(executor, step):
        if step.text.startswith("delete revision"):
            raise Killed
        take(executor, step)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Executor, "take", dying)
        undo(app, "--replace")
    (saved,) = re.findall(r"is in snapshot (\w+)\.", undo(app, "--replace").stderr)
    disk.assert_back()
    assert disks.password_of(app) == password
    assert not rig.kube.get(ObjectKey.of(reader))
    assert not [name for name in annotations_of(app.live(objects.password())) if name.startswith("helmhold")]

    undo(app, "--snapshot", saved, "--replace")
    newer.assert_back()
    assert disks.password_of(app) == new_password


def test_statuses_come_back_and_no_action_is_repeated(rig):
    app, storage = rig.app(), "snapshot.storage.k8s.io"
    group, unreviewed = f"{app.namespace}.example.com", {"annotations": {"api-approved.kubernetes.io": "unapproved"}}
    snapshots = objects.crd(storage, "VolumeSnapshot"), objects.crd(storage, "VolumeSnapshotContent", scope="Cluster")
    rig.install_crds(*(merged(each, {"metadata": unreviewed}) for each in snapshots))
    rig.install_crds(
        objects.crd("kafka.strimzi.io", "Kafka"), objects.crd(group, "Cache"), objects.crd(group, "Restore")
    )
    kafka = objects.obj("kafka.strimzi.io/v1", "Kafka", "events", spec={})
    cache, restore = (objects.obj(f"{group}/v1", kind, "main", spec={}) for kind in ("Cache", "Restore"))
    nightly = objects.obj(
        f"{storage}/v1", "VolumeSnapshot", "n", spec={"source": {"persistentVolumeClaimName": "data"}}
    )
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "seed:1"}]}}
    job = objects.obj("batch/v1", "Job", "seed", spec={"template": template})
    disk, _ = database(app, [disks.claim(), kafka, cache, restore, nightly, job])
    retained = {"deletionPolicy": "Retain", "driver": "disks.example.com"}
    (content,) = rig.apply(objects.obj(f"{storage}/v1", "VolumeSnapshotContent", app.namespace, spec=retained))
    for obj, status in (
        (app.live(kafka), {"clusterId": "first"}),
        (app.live(cache), {"id": "first"}),
        (app.live(nightly), {"boundVolumeSnapshotContentName": app.namespace}),
        (content, {"snapshotHandle": "snap-1"}),
        (pod_of(app, "seed"), {"phase": "Succeeded"}),
    ):
        rig.kube.patch(ObjectKey.of(obj), {"status": status}, subresource="status")
    wait_for(lambda: is_finished(app.live(job)), "the Job to finish")
    disks.uninstall_with_approval(app)
    disk.await_released()

    said = undo(app, exit_code=1)
    assert "main is not created again" in said.stdout
    assert "Could not" not in said.stderr
    disk.assert_back()
    assert (app.live(kafka)["status"], app.live(cache)["status"]) == ({"clusterId": "first"}, {"id": "first"})
    assert all(name.startswith("meta.helm.sh") for obj in (kafka, cache) for name in annotations_of(app.live(obj)))
    assert not app.live(restore)
    name = app.live(nightly)["spec"]["source"]["volumeSnapshotContentName"]
    bound = rig.kube.get(ObjectKey.of(content).model_copy(update={"name": name}))
    assert bound["spec"]["source"] == {"snapshotHandle": "snap-1"}
    again = app.live(job)
    assert (is_finished(again), again["spec"]["suspend"]) == (True, False)
    assert not rig.kube.list(POD, app.namespace, f"controller-uid={again['metadata']['uid']}")


def test_an_operator_that_gets_in_before_the_status_fails_the_undo_until_somebody_has_looked(rig, monkeypatch):
    app, group = rig.app(), "quick.example.com"
    rig.install_crds(objects.crd(group, "Cache"))
    cache, other = (objects.obj(f"{group}/v1", "Cache", name, spec={}) for name in ("main", "other"))
    disk, _ = database(app, [disks.claim(), cache, other])
    key, give = ObjectKey.of(app.live(cache)), Executor._give_status
    for each in (cache, other):
        rig.kube.patch(ObjectKey.of(app.live(each)), {"status": {"seeded": "last year"}}, subresource="status")
    disks.uninstall_with_approval(app)
    disk.await_released()

    def after_the_operator(executor, made, status):
        rig.kube.patch(ObjectKey.of(made), {"metadata": {"finalizers": [f"{group}/tidy"]}}, field_manager="operator")
        if ObjectKey.of(made) == key:
            rig.kube.patch(key, {"status": {"seeded": "just now"}}, subresource="status", field_manager="operator")
        give(executor, made, status)

    monkeypatch.setattr(Executor, "_give_status", after_the_operator)
    for _ in range(2):
        assert "may have been set up anew" in undo(app, exit_code=1).stderr
    disk.assert_back()
    assert app.live(cache)["status"] == app.live(other)["status"] == {"seeded": "last year"}
    rig.kube.patch(key, {"metadata": {"annotations": {TAKEN_FOR_NEW: None}}})
    assert "Nothing to undo." in undo(app).stdout
    for each in (cache, other):
        rig.kube.patch(ObjectKey.of(app.live(each)), {"metadata": {"finalizers": None}})
