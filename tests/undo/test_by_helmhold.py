"""With only the role helmhold-approver, the running helmhold does the undo."""

import json

import pytest

from helmhold.adapters.hold_objects import hold_object
from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.model.hold import HoldSpec
from helmhold.model.keys import HOLD
from helmhold.model.undoing import UNDO_INBOX
from helmhold.sandbox.processes import wait_for
from tests.support import builders, disks, objects
from tests.undo.support import ask, assert_whole, database, removed


def test_an_uninstall_and_then_a_claim(rig):
    app, disk, password, hold = removed(rig)
    oncall = rig.as_approver()
    by_hand = rig.json("undo", app.name, "-n", app.namespace, "--dry-run")
    assert json.loads(ask(app, "--dry-run", "-o", "json").stdout) == by_hand
    assert "no snapshot" in rig.cli("undo", "other", "-n", app.namespace, env=oncall, exit_code=2).stderr
    assert f"create PersistentVolumeClaim {app.namespace}/data" in ask(app, stdin="n\n", exit_code=1).stdout
    assert app.history() == []

    assert "Undone." in rig.cli("undo", hold["id"], "--yes", env=oncall).stdout
    assert password not in json.dumps(rig.kube.list(HOLD)) + rig.output()
    assert_whole(app, disk, password)
    (entry,) = wait_for(lambda: rig.json("audit", "-n", app.namespace, "--action", "undo")["entries"], "the audit log")
    assert entry["by"].endswith("-oncall")

    rig.apply(objects.within(app.namespace, disks.claim("plain")))
    plain = disks.Disk(app, "plain")
    app.kubectl("delete", "pvc/plain")
    plain.await_released()
    rig.cli("undo", "plain", "-n", app.namespace, "--yes", env=oncall)
    plain.assert_back()

    kube, allowance = Kube(connect(kubeconfig=oncall["KUBECONFIG"])), HoldSpec(**dict(builders.case()))
    for name in (UNDO_INBOX, "any-other"):
        with pytest.raises(Forbidden):
            kube.apply(hold_object(name, allowance, {}))


def test_a_replacement_takes_the_approvers_and_survives_a_kill(rig, tmp_path):
    app, disk, password, _ = removed(rig, helm=4)
    newer, _ = database(app)
    disks.policy_file(rig, tmp_path, f"rules: [{{namespaces: [{app.namespace}], approvals: 2}}]")
    assert "--replace" in ask(app, "--yes", exit_code=1).stderr
    assert "1 more must approve" in ask(app, "--yes", "--replace", exit_code=1).stderr
    newer.assert_in_use()

    rig.kube.patch(newer.claim, {"metadata": {"finalizers": ["example.com/slow"]}})
    assert "still approved" in ask(app, "--yes", "--replace", "--timeout=1", user="second", exit_code=1).stderr
    wait_for(lambda: "Waiting for the newer" in (app.hold("undo", "approved")["blocked"] or ""), "the undo to wait")
    rig.kill()
    rig.start("--policy", tmp_path / "policy.yaml")
    rig.kube.patch(newer.claim, {"metadata": {"finalizers": None}})
    output = rig.cli("undo", app.hold("undo", "done")["id"], env=rig.as_approver(), exit_code=1).output
    assert "What is being replaced is in snapshot" in output
    assert "Undone." not in output
    assert f"To check the cluster now, run `helmhold undo db -n {app.namespace} --dry-run`" in output
    newer.await_released()
    assert_whole(app, disk, password)
