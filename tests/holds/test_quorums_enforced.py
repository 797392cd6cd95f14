"""`approvers` and `approvals` in a cluster, whichever tool is used."""

import json

import pytest

from helmhold.adapters.hold_objects import hold_object
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Forbidden
from helmhold.model.base import utc_now
from helmhold.model.hold import HoldSpec
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import HOLD, ObjectKey
from helmhold.model.names import BYPASS, KEPT
from helmhold.model.quorum import Quorum
from helmhold.remediate.next_step import needs_attention
from helmhold.sandbox.cluster import ADMIN
from helmhold.sandbox.processes import wait_for
from helmhold.volumes.purge_case import purge_case
from tests.support import disks, objects
from tests.support.builders import case
from tests.support.disks import Disk
from tests.support.intents import await_intent, intent, write
from tests.support.quorums import COUNTS, click, yes

ACCOUNT = "system:serviceaccount:default:"
ORDINARY = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "patch", "update", "delete"]}
POLICY = f"""
rules:
  - {{namespaces: ["auto-*"], protect: undo, approvals: 2}}
  - {{labels: {{tier: gold}}, approvers: ["system:serviceaccounts:default"], approvals: 2}}
  - {{namespaces: ["two-*"], approvers: ["{ACCOUNT}dana", "{ACCOUNT}bob", {ADMIN}], approvals: 2}}
"""


@pytest.fixture(scope="module")
def policy(shared_rig, tmp_path_factory):
    (path := tmp_path_factory.mktemp("quorums") / "policy.yaml").write_text(POLICY)
    shared_rig.start("--policy", path)
    yield path
    shared_rig.restore_defaults()


@pytest.fixture
def rig(shared_rig, policy):
    """As the usual rig, but helmhold keeps this policy from one test to the next."""
    logged_before = len(shared_rig.output())
    yield shared_rig
    print(log := shared_rig.output()[logged_before:])
    shared_rig.tidy()
    assert "Traceback" not in log


@pytest.fixture(scope="module")
def people(shared_rig):
    """They may do anything ordinary, and have neither `relay` nor `bypass`."""
    return {name: shared_rig.as_user(name, ORDINARY) for name in ("dana", "bob", "mallory")}


def kubectl(rig, env, *args):
    return rig.sandbox.run(rig.sandbox.binaries.program("kubectl"), *args, check=False, env=env)


def patch(rig, env, kind, name, merge, *flags):
    return kubectl(rig, env, "patch", kind, name, "--type=merge", "-p", json.dumps(merge), *flags).stderr


def said(by, **fields):
    return yes(by, **{"via": "kubectl", "at": utc_now()} | fields).to_json()


def held(rig, manifests=None, *flags, prefix="two"):
    app = rig.app(prefix=prefix)
    app.install(manifests, *flags)
    app.uninstall_is_refused()
    return app, app.hold()["id"]


def approve_by_both(rig, people, hold_id):
    for name in ("dana", "bob"):
        answered = rig.json("approve", hold_id, "--yes", env=people[name])
    return answered


def test_the_api_server_counts_as_the_rules_do(rig):
    def is_accepted(quorums, yeses):
        fields = dict(case(release=None, quorums=quorums, automatic=True))
        spec = HoldSpec(**fields, agreements=yeses[:-1], decision=yeses[-1])
        try:
            return bool(rig.kube.create(hold_object("counted", spec, {}), dry_run=True))
        except Forbidden as error:
            return False if "takes the people" in str(error) else error

    def given_elsewhere(yeses):
        """The one way in which this test can speak for several users."""
        return [each.model_copy(update={"cluster": "edge"}) for each in yeses]

    found = {name: is_accepted(quorums, given_elsewhere(yeses)) for name, (quorums, yeses, _) in COUNTS.items()}
    assert found == {name: is_enough for name, (*_, is_enough) in COUNTS.items()}
    people = {f"person-{number}@example.com": f"U{number:010}" for number in range(500)}
    largest = Quorum(approvers=tuple(people)[-200:], approvals=5, people=people)
    assert is_accepted([largest] * 3, [click(each) for each in list(people.values())[-5:]]) is True


def test_it_takes_two_of_the_approvers_and_kubectl_does_not_get_round_them(rig, people):
    app, name = held(rig)
    dana, bob, mallory = people.values()
    assert "may not approve" in rig.cli("approve", name, "--yes", env=mallory, exit_code=1).stderr
    assert "1 more must approve" in rig.cli("approve", name, "--yes", env=dana).stdout
    assert "already agreed" in rig.cli("approve", name, "--yes", env=dana, exit_code=1).stderr
    shown = " ".join(rig.cli("show", name).stdout.split())
    assert f"Agreed {ACCOUNT}dana" in shown
    assert f"2 different people from {ACCOUNT}dana, {ACCOUNT}bob" in shown

    edits = [
        (dana, {"decision": said(f"{ACCOUNT}dana")}, "takes the people"),
        (mallory, {"decision": said(f"{ACCOUNT}mallory")}, "takes the people"),
        (dana, {"agreements": [said(f"{ACCOUNT}bob")]}, "your own user name"),
        (mallory, {"agreements": [said(f"{ACCOUNT}mallory", groups=(ADMIN,))]}, "groups that you are in"),
        (None, {"decision": said(f"{ACCOUNT}bob")}, "your own user name"),
        (None, {"decision": said("bob (U0BOB)", via="slack")}, "your own user name"),
        (None, {"decision": said(ADMIN, via="policy")}, "your own user name"),
        (None, {"quorums": None, "decision": said(ADMIN)}, "cannot be edited"),
        (None, {"lastRefusal": None}, "only the answer"),
    ]
    for env, spec, refusal in edits:
        assert refusal in patch(rig, env, "hold", name, {"spec": spec}), spec
    assert "only the answer" in patch(rig, None, "hold", name, {"metadata": {"labels": None}})
    assert "only the answer" in patch(rig, None, "hold", name, {"status": {"snapshot": "x"}}, "--subresource=status")
    assert "cannot be deleted" in kubectl(rig, None, "delete", "hold", name).stderr
    app.kubectl("label", "namespace", app.namespace, "helmhold.dev/protect=never")
    for switch in (("label", "namespace", app.namespace), ("annotate", "pvc", "data", "-n", app.namespace)):
        assert "takes the verb `bypass`" in kubectl(rig, dana, *switch, f"{BYPASS}=true").stderr
    app.uninstall_is_refused()
    app.assert_objects_intact()

    assert patch(rig, bob, "hold", name, {"spec": {"decision": said(f"{ACCOUNT}bob")}}) == ""
    assert [each["by"] for each in app.hold(state="approved")["agreements"]] == [f"{ACCOUNT}dana"]
    app.uninstall()
    app.hold(state="done")
    store = Holds(rig.kube)
    wait_for(lambda: not needs_attention(store.get(name), utc_now()), "remediate to finish")
    store.delete(store.get(name))
    assert not store.get(name)


def test_one_rejection_by_anyone_voids_the_first_yes(rig, people):
    app, name = held(rig)
    rig.cli("approve", name, "--yes", env=people["dana"])
    rejection = {"spec": {"decision": said(f"{ACCOUNT}mallory", answer="reject")}}
    assert patch(rig, people["mallory"], "hold", name, rejection) == ""
    assert "takes the people" in patch(rig, people["bob"], "hold", name, {"spec": {"decision": said(f"{ACCOUNT}bob")}})
    assert "cannot be removed" in patch(rig, people["bob"], "hold", name, {"spec": {"decision": None}})
    assert approve_by_both(rig, people, name)["state"] == "approved"
    app.uninstall()


def test_a_delete_that_comes_after_the_first_yes_gets_a_hold_of_its_own(rig, people):
    app = rig.app(prefix="two")
    app.install([objects.claim("a"), objects.claim("b")])
    app.kubectl("delete", "pvc", "a", check=False)
    name = app.hold()["id"]
    rig.cli("approve", name, "--yes", env=people["dana"])
    assert name not in app.kubectl("delete", "pvc", "b", check=False).stderr
    rig.cli("approve", name, "--yes", env=people["bob"])
    assert app.is_gone(objects.claim("a"))
    assert "deletionTimestamp" not in app.live(objects.claim("b"))["metadata"]

    # A rejected Hold may never get an outcome, and remediate still has to be able to forget it.
    store = Holds(rig.kube)
    (other,) = (each.id for each in store.with_data_in(app.namespace) if each.id != name)
    rig.cli("reject", other)
    wait_for(lambda: store.get(other).status.state == "rejected", "remediate to finish")
    store.delete(store.get(other))
    assert not store.get(other)


def test_a_hold_that_is_made_by_hand_with_no_quorums_allows_nothing(rig, people):
    app, name = held(rig)
    real = Holds(rig.kube).get(name).spec
    fields = dict(real.cases[0]) | {"operation": "planned", "rule": "planned-work", "quorums": None}
    approval = yes(ADMIN, at=utc_now(), without_snapshot=True, reason="in a hurry")
    rig.kube.create(hold_object("by-hand", HoldSpec(**fields, decision=approval), {}))
    app.uninstall_is_refused()
    app.assert_objects_intact()
    assert app.hold("planned-work")["quorums"][0]["approvals"] == 2


def test_planned_work_takes_two_who_can_run_the_same_command(rig, people):
    app = rig.app(prefix="two")
    app.install()
    command = ("allow", app.name, "-n", app.namespace, "--reason", "rebuild", "--for")
    first = rig.json(*command, "30m", env=people["dana"])
    assert first["state"] == "waiting"
    app.uninstall_is_refused()
    second = rig.json(*command, "7d", env=people["bob"])
    assert (second["id"], second["decision"]["until"]) == (first["id"], first["agreements"][0]["until"])
    app.uninstall()


def test_the_claims_that_a_release_leaves_keep_its_approvers(rig, people):
    app = rig.app()
    app.install(disks.postgres(), "--labels", "tier=gold")
    disk = Disk(app, "disk-store-0")
    app.uninstall_is_refused()
    name, no = app.hold()["id"], said(ADMIN, answer="reject")
    assert approve_by_both(rig, people, name)["decision"]["groups"] == ["system:serviceaccounts:default"]
    # A merge would leave the approver's groups in the rejection.
    assert "remove its via, groups" in patch(rig, None, "hold", name, {"spec": {"decision": no}})
    replacing = [{"op": "add", "path": "/spec/decision", "value": no}]
    assert patch(rig, None, "hold", name, replacing, "--type=json", "--dry-run=server") == ""
    app.uninstall()
    app.hold(state="done")
    app.kubectl("label", "namespace", app.namespace, "helmhold.dev/protect=never")
    app.kubectl("delete", "pvc", "disk-store-0", "--wait=false", check=False)
    assert "may not approve" in rig.cli("approve", app.hold("data-deleted")["id"], "--yes", exit_code=1).stderr
    disk.assert_in_use()

    approve_by_both(rig, people, app.hold("data-deleted")["id"])
    disks.await_kept(app)
    disk.await_released()
    unasked = purge_case("sandbox", [KeptVolume.of(disk.volume)], (), ADMIN)
    rig.kube.create(hold_object("purge-by-hand", HoldSpec(**dict(unasked), decision=yes(ADMIN, at=utc_now())), {}))
    assert app.hold("purge")["quorums"][0]["labels"] == {"tier": "gold"}
    disk.await_released()


def test_what_can_be_undone_passes_unasked_and_then_takes_two_to_purge(rig, people):
    app = rig.app(prefix="auto")
    app.install([disks.claim()])
    disk, dana = Disk(app), people["dana"]
    app.uninstall()
    disks.await_kept(app)
    rig.cli("undo", app.name, "-n", app.namespace, "--yes", env=dana)
    disk.assert_back()
    app.uninstall()
    disks.await_kept(app)
    disk.await_released()

    note = json.loads(disk.volume["metadata"]["annotations"][KEPT]) | {"until": "2020-01-01T00:00:00Z"}
    freeing = {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}
    assert "helmhold: held" in patch(rig, None, "pv", disk.key.name, freeing)
    for env, merge, *flags in (
        (dana, freeing, "--field-manager=helmhold"),
        (None, {"metadata": {"annotations": {KEPT: json.dumps(note)}}}),
        (None, {"metadata": {"annotations": {KEPT: None}}}),
    ):
        assert "Next: helmhold purge" in patch(rig, env, "pv", disk.key.name, merge, *flags)
    command = ("purge", app.name, "-n", app.namespace, "--yes")
    assert "1 more must approve" in rig.cli(*command, env=dana, exit_code=1).stderr
    assert "already agreed" in rig.cli(*command, env=dana, exit_code=1).stderr
    assert f"Agreed {ACCOUNT}dana" in app.alert("purge (waiting)")
    disk.await_released()
    assert len(rig.json(*command, env=people["bob"])["purged"]) == 1
    disk.await_wiped()

    def purges():
        return rig.json("audit", app.name, "-n", app.namespace, "--action", "purge")["entries"]

    assert [entry["by"] for entry in wait_for(purges, "the audit log")] == [f"{ACCOUNT}dana and {ACCOUNT}bob"]


def test_an_unused_approval_stops_counting_when_a_rule_comes_to_ask_for_more(rig, people):
    app, name = held(rig, prefix="t")
    assert rig.json("approve", name, "--yes")["state"] == "approved"
    app.kubectl("label", "namespace", app.namespace, "tier=gold")
    app.uninstall_is_refused()
    app.assert_objects_intact()
    assert rig.kube.get(ObjectKey.at(HOLD, name))["spec"]["quorums"][0]["labels"] == {"tier": "gold"}
    assert approve_by_both(rig, people, name)["state"] == "approved"
    app.uninstall()


def test_an_intent_is_its_writers_yes_and_no_more(rig, people):
    app, name = held(rig)
    write(rig, intent(app.namespace), "--as", f"{ACCOUNT}mallory")
    wait_for(lambda: "does not count" in str(Holds(rig.kube).get(name).status.intent), "the Intent to be turned down")
    assert "does not count" in rig.cli("show", name).stdout
    for each in ("first", "second"):
        write(rig, intent(app.namespace, name=each), "--as", f"{ACCOUNT}dana")
    wait_for(lambda: Holds(rig.kube).get(name).spec.agreements, "the agreement")
    assert f"Agreed {ACCOUNT}dana" in " ".join(rig.cli("show", name).stdout.split())
    assert "already agreed" in rig.cli("approve", name, "--yes", env=people["dana"], exit_code=1).stderr
    assert "is one yes, and this takes more" in app.uninstall_is_refused().stderr
    passed_off = said(f"{ACCOUNT}bob", via="intent")
    assert "own user name" in patch(rig, people["bob"], "hold", name, {"spec": {"decision": passed_off}})
    rig.cli("approve", name, "--yes", env=people["bob"])
    app.hold(state="approved")
    app.uninstall()
    await_intent(rig, app.namespace, "used", "first")
