"""A value that a Secret loses, by any route, is saved before the write is stored, and `undo` puts it back."""

import base64
import json
import re
from datetime import timedelta

from helmhold.adapters.agekeys import read_identities
from helmhold.adapters.store import Store
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.model.names import PARCEL, SANDBOX
from helmhold.model.patches import merged
from helmhold.sandbox.cluster import STORAGE_CLASS
from helmhold.sandbox.processes import wait_for
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.retention import Retention
from helmhold.snapshots.secret_archive import SecretArchive
from helmhold.snapshots.snapshot import IDENTIFYING_NAMESPACE
from tests.support import disks, objects
from tests.undo.support import ask, assert_whole, database, undo

GENERATED = """
apiVersion: v1
kind: Secret
metadata: {name: keys}
data:
  storage: {{ randAlphaNum 32 | b64enc }}
"""


def secret(name="keys", **values):
    return objects.obj("v1", "Secret", name, **({"data": encoded(values)} if values else {}))


def encoded(values):
    return {name: base64.b64encode(value.encode()).decode() for name, value in values.items()}


def values(app, name="keys"):
    return {key: base64.b64decode(value).decode() for key, value in app.live(secret(name)).get("data", {}).items()}


def write(app, name="keys", **new):
    app.rig.kube.patch(ObjectKey.at(SECRET, name, app.namespace), {"data": encoded(new)}, field_manager="application")


def by_hand(app, manifest):
    app.kubectl("create", "-f", "-", stdin=json.dumps(manifest))


def using(*names):
    made = objects.deployment("web")
    made["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": name}} for name in names]
    return made


def saved(app, name="*"):
    return list(app.rig.state_dir.glob(f"store/snapshots/*/_secrets/{app.namespace}/{name}/*.age"))


def assert_nothing_to_undo(app):
    assert json.loads(undo(app, "-o", "json").stdout)["steps"] == []


def test_an_upgrade_drops_the_key_that_the_application_wrote_a_moment_ago(rig):
    app = rig.app(helm=3)
    app.install([secret(admin="from-the-chart"), using("keys")])
    write(app, server="only-in-the-cluster")
    app.upgrade()
    app.kubectl("label", "secret", "keys", "team=shop")
    app.kubectl("delete", "secret", "keys", "--dry-run=server")
    assert not saved(app)

    app.upgrade([secret(), using("keys")])
    assert values(app) == {}
    write(app, added="since")
    output = undo(app).output
    assert values(app) == {"admin": "from-the-chart", "server": "only-in-the-cluster", "added": "since"}
    assert_nothing_to_undo(app)
    assert not app.holds()
    for text in (output, rig.output(), *(path.read_bytes().decode("latin1") for path in saved(app))):
        assert "only-in-the-cluster" not in text
        assert encoded({"key": "only-in-the-cluster"})["key"] not in text


def test_a_key_that_the_chart_draws_anew_comes_back_and_so_does_the_one_that_it_replaces(rig):
    app = rig.app(helm=4)
    (app.chart / "templates" / "keys.yaml").write_text(GENERATED)
    app.install([using("keys")])
    first = values(app)
    app.upgrade()
    second = values(app)
    assert "--replace" in undo(app, exit_code=1).output
    assert values(app) == second != first

    set_aside = re.search(r"is in snapshot (\w+)", undo(app, "--replace").output)[1]
    assert values(app) == first
    assert_nothing_to_undo(app)
    undo(app, "--snapshot", set_aside, "--replace")
    assert values(app) == second
    app.upgrade()


def test_secrets_that_were_made_by_hand(rig):
    app = rig.app()
    for made in (secret(key="old"), secret("rotated", key="0"), secret("unrelated", key="x")):
        by_hand(app, made)
    by_hand(app, secret("fixed", key="old") | {"immutable": True})
    app.install([using("keys", "rotated", "fixed")])
    app.kubectl("delete", "secret", "keys", "unrelated")
    for number in range(1, 15):
        write(app, "rotated", key=str(number))
    undo(app, "--replace")
    assert (values(app), values(app, "rotated")) == ({"key": "old"}, {"key": "14"})
    assert app.is_gone(secret("unrelated"))
    assert_nothing_to_undo(app)
    wait_for(lambda: saved(app, "unrelated"), "the unrelated Secret's snapshot")
    assert len(rig.json("snapshots", "--secrets", "unrelated", "-n", app.namespace)["snapshots"]) == 1
    wait_for(lambda: len(saved(app, "rotated")) <= 12, "the rotation's snapshots to be pruned")

    app.kubectl("delete", "secret", "fixed")
    by_hand(app, secret("fixed", key="new") | {"immutable": True})
    undo(app, "--replace")
    assert (values(app, "fixed"), values(app, "rotated")) == ({"key": "old"}, {"key": "14"})


def test_a_saved_secret_takes_the_approvers_of_the_release_that_uses_it(rig, tmp_path):
    app = rig.app()
    by_hand(app, secret(key="old"))
    app.install([using("keys")], "--labels", "tier=gold")
    other = rig.app(name="other", namespace=app.namespace)
    other.install([objects.service("other")])
    app.kubectl("delete", "secret", "keys")
    (old,) = wait_for(
        lambda: rig.json("snapshots", "--secrets", "keys", "-n", app.namespace)["snapshots"], "its snapshot"
    )
    disks.policy_file(rig, tmp_path, "rules: [{labels: {tier: gold}, approvals: 2}]")

    def ask_for(name, user="oncall", **options):
        flags = ("-n", app.namespace, "--snapshot", old["id"], "--yes")
        return rig.cli("undo", name, *flags, env=rig.as_approver(user), **options)

    assert "other does not use" in ask_for("other", exit_code=2).stderr
    assert "1 more must approve" in ask_for("keys", exit_code=1).stderr
    assert app.is_gone(secret())
    ask_for("keys", "second")
    assert values(app) == {"key": "old"}


def test_a_live_cluster_of_the_same_name_lends_no_secret(rig):
    app = rig.app()
    by_hand(app, secret(key="ours"))
    app.install([using("keys")])
    app.kubectl("delete", "secret", "keys")
    keys = read_identities(rig.state_dir / "key.txt")
    store = Snapshots(Store(str(rig.state_dir / "store")), [key.to_public() for key in keys])
    archive = SecretArchive(rig.sandbox.name, store, Retention())
    ours = archive.read(wait_for(lambda: archive.names(app.namespace), "its snapshot")[0], keys)
    other = merged(ours.secret, {"metadata": {"uid": "theirs"}, "data": encoded({"key": "theirs"})})
    later = ours.taken_at + timedelta(seconds=1)
    theirs = archive.write(ours.model_copy(update={"secret": other, "taken_at": later, "cluster_uid": "another"}))

    assert ours.cluster_uid == rig.kube.get(IDENTIFYING_NAMESPACE)["metadata"]["uid"]
    assert "in another cluster" in undo(app, "--snapshot", theirs.id, exit_code=1).stderr
    # The running helmhold has no key for the other's file, and must not report that as a loss.
    ask(app, "--yes")
    assert values(app) == {"key": "ours"}
    assert_nothing_to_undo(app)
    undo(app, "--snapshot", theirs.id, "--replace", "--cluster", rig.sandbox.name)
    assert values(app) == {"key": "theirs"}


def test_nothing_to_undo_is_no_success_while_the_release_is_not_ready(rig):
    app = rig.app()
    app.install([objects.deployment()])
    app.await_snapshot(1)
    said = undo(app).stdout
    assert "Nothing to undo." in said
    assert "it was not checked" in said
    upgraded = rig.app()
    disk, _ = database(upgraded, [disks.claim()])
    hold = disks.delete_with_approval(upgraded, "pvc", "data")
    disk.await_released()
    undo(upgraded)
    upgraded.upgrade([disks.claim(), objects.deployment()])
    # Any other cluster with no Node is one whose workloads are down.
    rig.sandbox.kubectl("label", "storageclass", STORAGE_CLASS, f"{SANDBOX}-")
    try:
        assert "web is not Ready" in undo(app, exit_code=1).stderr
    finally:
        rig.sandbox.kubectl("label", "storageclass", STORAGE_CLASS, f"{SANDBOX}=true")
    # With no kubelet behind it, nothing becomes Ready.
    (node,) = rig.apply(objects.obj("v1", "Node", app.namespace, spec={"unschedulable": True}))
    try:
        for said in (undo(app, exit_code=1), ask(app, "--yes", exit_code=1)):
            assert f"Deployment {app.namespace}/web is not Ready" in said.stderr
        assert "web is not Ready" in rig.cli("undo", hold["id"], "--yes", exit_code=1).stderr
        app.kubectl("scale", "deployment/web", "--replicas=0")
        wait_for(lambda: undo(app, exit_code=None).exit_code == 0, "a Deployment with no Pods to count as Ready")
    finally:
        rig.kube.delete(ObjectKey.of(node))


def test_a_release_that_nobody_was_asked_about_goes_with_its_namespace(rig):
    app = rig.app()
    by_hand(app, secret("by-hand", key="unlisted"))
    app.install([secret(admin="first"), using("keys", "by-hand")])
    app.await_snapshot(1)
    write(app, admin="rotated", server="written later")
    app.uninstall()
    app.kubectl("delete", "namespace", app.namespace)
    undo(app)
    assert values(app) == {"admin": "rotated", "server": "written later"}
    assert values(app, "by-hand") == {"key": "unlisted"}
    assert_nothing_to_undo(app)

    write(app, admin="a mistake")
    undo(app, "--replace")
    assert values(app)["admin"] == "rotated"


def test_a_lost_volume_comes_back_with_the_password_that_was_rotated_on_purpose(rig):
    app = rig.app()
    disk, _ = database(app)
    app.await_snapshot(1)
    write(app, "password", password="rotated")
    disks.delete_with_approval(app, "pvc", "data")
    disk.await_released()
    undo(app, "--replace")
    assert_whole(app, disk, encoded({"key": "rotated"})["key"])


def test_a_volume_of_no_release_comes_back_with_the_secret_that_went_with_it(rig):
    app = rig.app()
    app.kubectl("label", "namespace", app.namespace, "helmhold.dev/protect=always")
    by_hand(app, secret(key="opens the disk"))
    by_hand(app, disks.claim())
    disk = disks.Disk(app, "data")
    app.kubectl("delete", "secret", "keys")
    disks.delete_with_approval(app, "pvc", "data")
    disk.await_released()
    rig.cli("undo", "data", "-n", app.namespace, "--yes")
    disk.assert_back()
    assert values(app) == {"key": "opens the disk"}


def test_the_values_wait_in_the_cluster_while_the_store_takes_none(rig):
    app = rig.app()
    app.install([secret(key="old"), using("keys")])
    in_the_way = rig.state_dir / "store" / "snapshots" / rig.sandbox.name / "_secrets" / app.namespace
    in_the_way.parent.mkdir(parents=True, exist_ok=True)
    in_the_way.write_text("")
    app.kubectl("delete", "secret", "keys")
    assert rig.kube.list(SECRET, "", PARCEL)
    in_the_way.unlink()
    wait_for(lambda: not rig.kube.list(SECRET, "", PARCEL), "remediate to store the parcel")
    undo(app)
    assert values(app) == {"key": "old"}
