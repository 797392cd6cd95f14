"""A manager that is slow to see its pause, and a chart that draws a new password. Real Helm stands in for Flux."""

from base64 import b64decode

from helmhold.model.base import annotations_of, labels_of
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.model.migration import Phase
from helmhold.model.names import BYPASS, CARRIED, RESTARTING
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.migrations import Rename


def manifests(name):
    password = f"drawn-for-{name.upper()}"
    return [
        disks.claim(f"{name}-data"),
        objects.obj("v1", "Secret", f"{name}-app", stringData={"url": f"{password}@{name}"}),
        objects.obj("v1", "Secret", f"{name}-root", stringData={"root": password}),
    ]


def test_helm_is_blocked_until_the_manager_rests_and_then_writes_the_old_password(rig):
    move = Rename(rig, manifests, ["before-data"])
    move.report_generation()
    move.answer()
    assert "plans the migration" in move.install_when_resumed().stderr
    wait_for(lambda: "see the pause" in (move.old.holds()[0]["blocked"] or ""), "the wait for the controller")
    assert "plans the migration" in move.new.install(manifests("after"), "--take-ownership", check=False).stderr
    move.disks[0].assert_in_use()

    move.report_generation()
    move.await_phase(Phase.INSTALLING)
    rig.sandbox.kubectl("annotate", "holds.helmhold.dev", move.hold["id"], f"{BYPASS}=true")
    refused = rig.sandbox.kubectl("delete", "holds.helmhold.dev", move.hold["id"], check=False)
    assert f"helmhold reject {move.hold['id']}" in refused.stderr

    installed = move.finish()
    assert "keeps its old url" in installed.stderr and "keeps its old root" in installed.stderr
    app, root = (rig.kube.get(ObjectKey.at(SECRET, f"after-{name}", move.old.namespace)) for name in ("app", "root"))
    assert b64decode(app["data"]["url"]) == b"drawn-for-BEFORE@after"
    assert b64decode(root["data"]["root"]) == b"drawn-for-BEFORE"
    assert not any(CARRIED in labels_of(each) or RESTARTING in annotations_of(each) for each in (app, root))
    rig.sandbox.kubectl("delete", "holds.helmhold.dev", move.hold["id"])
