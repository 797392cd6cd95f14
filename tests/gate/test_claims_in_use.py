"""Kubernetes leaves a deleted claim Terminating while a Pod uses it, and nothing can call that delete back."""

import json
from datetime import timedelta

import pytest

from helmhold.alerts.alert import hold_alert
from helmhold.alerts.slack_messages import page_message
from helmhold.alerts.updates import hold_update
from helmhold.holds.answers import available_answers, objection
from helmhold.model.case import Rule
from helmhold.model.decision import Answer
from helmhold.model.hold_status import State
from helmhold.model.keys import CLAIM, NAMESPACE, Kind, ObjectKey
from helmhold.remediate.deleting import claims_held_by, deletion_of
from helmhold.remediate.outcomes import HoldFacts
from helmhold.sandbox.processes import wait_for
from tests.support import builders, disks, objects
from tests.support.builders import NOW

IN_USE = {
    "pause": "not-needed",
    "snapshot": "s",
    "keepSeconds": 3600,
    "inUse": [{"claim": "shop/data", "pods": ["db"]}],
}
CLAIM_DELETE = builders.deletion(Rule.DATA_DELETED, CLAIM, "data")


def pod(name="client", **spec):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    usual = {"nodeName": "node-1", "containers": [{"name": "main", "image": "db:1"}], "volumes": volumes}
    return objects.obj("v1", "Pod", name, spec=usual | spec)


def start_pod(app):
    wait_for(lambda: app.live(objects.obj("v1", "ServiceAccount", "default")), "the namespace's account")
    app.rig.apply(objects.within(app.namespace, pod()))


def test_the_delete_of_a_claim_in_use_from_the_warning_to_the_way_out(rig):
    app = rig.app()
    app.install([disks.claim(), objects.password()])
    disk = disks.Disk(app)
    start_pod(app)
    assert app.kubectl("delete", "pvc/data", check=False).returncode
    hold = app.hold()
    assert hold["inUse"] == [{"claim": f"{app.namespace}/data", "pods": ["client"]}]
    assert "Pod client uses claim" in app.alert("(waiting)")
    assert "Pod client uses claim" in " ".join(
        rig.cli("approve", hold["id"], stdin="n\n", exit_code=None).output.split()
    )
    said = rig.cli("approve", hold["id"], "--yes").output
    assert "Pod client uses claim" in said
    assert f"helmhold undo {hold['id']}" in said

    assert app.hold(state="approved")["answers"] == []
    assert "Keep everything" not in rig.cli("show", hold["id"]).output
    assert "cannot be called back" in rig.cli("reject", hold["id"], exit_code=1).output
    by = json.loads(app.kubectl("auth", "whoami", "-o", "json").stdout)["status"]["userInfo"]["username"]
    rejection = json.dumps({"spec": {"decision": {"answer": "reject", "by": by}}})
    by_hand = app.kubectl("patch", "hold", hold["id"], "--type=merge", "-p", rejection, check=False)
    assert "cannot be called back" in by_hand.stderr

    app.kubectl("delete", "pod/client", "--force")
    disk.await_released()
    assert app.hold(state="done")["inUse"] == []
    rig.cli("undo", hold["id"], "--yes")
    disk.assert_back()


def test_a_claim_that_took_the_bypass_is_not_promised_an_undo(rig):
    app = rig.app()
    app.install([disks.claim()])
    disks.Disk(app)
    start_pod(app)
    assert app.kubectl("delete", "pvc/data", check=False).returncode
    hold = app.hold()
    app.kubectl("annotate", "pvc/data", "helmhold.dev/bypass=true")
    app.kubectl("delete", "pvc/data", "--wait=false")

    volume = wait_for(lambda: app.hold()["inUse"][0].get("wipes"), "the Hold to see the delete")
    shown = " ".join(rig.cli("show", hold["id"]).output.split())
    assert f"kubectl patch pv {volume} -p" in shown
    assert "helmhold undo" not in shown


def test_the_way_out_offers_undo_only_for_a_volume_that_is_kept():
    def headline(**use):
        deletion = {"terminating": ["PersistentVolumeClaim shop/data"], "unstoppable": True}
        status = IN_USE | {"deletion": deletion, "inUse": [IN_USE["inUse"][0] | use]}
        return hold_alert(builders.hold(CLAIM_DELETE, None, status=status), NOW).headline

    assert "helmhold undo" in headline()
    assert "whenScaled: Delete" in headline()
    assert "helmhold undo" not in headline(wipes="disk-1")
    assert "kubectl patch pv disk-1 -p" in headline(wipes="disk-1")


def test_an_uninstall_names_only_the_pods_that_outlast_it_and_an_upgrade_names_all(rig):
    app, web = rig.app(), disks.mounting()
    web["spec"]["template"]["spec"]["nodeName"] = "node-1"
    app.install([disks.claim(), web])
    own = wait_for(lambda: rig.kube.list(Kind("", "Pod"), app.namespace), "the Deployment's Pod")[0]
    start_pod(app)
    assert app.upgrade([web], check=False).returncode
    assert app.hold()["inUse"][0]["pods"] == ["client", ObjectKey.of(own).name]
    app.uninstall_is_refused()
    assert app.hold("uninstall")["inUse"][0]["pods"] == ["client"]


@pytest.mark.parametrize(
    ("made", "claims"),
    [
        (pod(), ["data"]),
        (pod(nodeName=None), []),
        (pod(volumes=None), []),
        (pod(volumes=[{"name": "scratch", "emptyDir": {}}]), []),
        # Kubernetes waits even for a Pod that has finished, until its object is deleted.
        (pod() | {"status": {"phase": "Succeeded"}}, ["data"]),
    ],
)
def test_which_claims_a_pod_keeps_from_going(made, claims):
    assert [key.name for key in claims_held_by(made)] == claims


@pytest.mark.parametrize(
    ("rule", "kind", "name", "unstoppable"),
    [
        (Rule.DATA_DELETED, CLAIM, "data", True),
        (Rule.NAMESPACE_DELETED, NAMESPACE, "shop", True),
        # Taking the approval back still saves the claim of each of these.
        (Rule.DATA_DELETED, Kind("postgresql.cnpg.io", "Cluster"), "pg", False),
        (Rule.MANAGER_DELETED, Kind("helm.toolkit.fluxcd.io", "HelmRelease"), "db", False),
    ],
)
def test_once_a_delete_has_begun_nothing_offers_to_keep_everything(rule, kind, name, unstoppable):
    case = builders.deletion(rule, kind, name)
    live = objects.obj(f"{kind.group}/v1", kind.kind, name)
    assert deletion_of(builders.hold(case), HoldFacts(deleted=live)) is None
    live["metadata"]["deletionTimestamp"] = NOW.isoformat()
    begun = builders.hold(case, status={"deletion": deletion_of(builders.hold(case), HoldFacts(deleted=live))})
    offers = {choice.answer: choice.consequence for choice in hold_alert(begun, NOW).choices}
    assert offers.get(Answer.REJECT) == (None if unstoppable else "Keep what is left")
    assert bool(objection(begun, Answer.REJECT, False, NOW)) is unstoppable


def test_an_approval_that_was_used_does_not_expire_while_the_claim_waits_for_its_pod():
    deletion = {"terminating": ["PersistentVolumeClaim shop/data"], "unstoppable": True}
    hold, later = builders.hold(CLAIM_DELETE, status=IN_USE | {"deletion": deletion}), NOW + timedelta(days=20)
    assert (hold.state(later), available_answers(hold, later)) == (State.APPROVED, [])


def test_slack_names_the_pod_in_the_message_and_in_the_confirmation():
    blocks = page_message([hold_update("prod", builders.hold(CLAIM_DELETE, None, status=IN_USE), NOW)]).blocks
    approve = next(b for block in blocks if block["type"] == "actions" for b in block["elements"] if "confirm" in b)
    assert approve["confirm"]["text"]["text"].startswith("Pod db uses claim shop/data")
    assert "It can be undone" in approve["confirm"]["text"]["text"]
    assert "In use: Pod db uses claim shop/data" in json.dumps([b for b in blocks if b["type"] == "section"])
