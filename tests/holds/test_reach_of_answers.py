"""An answer reaches what its Hold showed, and nothing that only resembles it."""

import pytest

from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.disks import Disk


@pytest.fixture
def app(rig):
    return rig.app()


def is_held(app, *what):
    return "helmhold: held" in app.kubectl("delete", *what, "--wait=false", check=False).stderr


def test_allowing_a_release_does_not_allow_the_claim_that_it_only_mounts(rig, app):
    app.install([disks.claim()])
    disk = Disk(app)
    rig.app(name="backup", namespace=app.namespace).install([disks.mounting()])
    rig.cli("allow", "backup", "-n", app.namespace, "--reason", "new schedule")
    assert is_held(app, "pvc/data")
    disk.assert_in_use()


def test_an_allowance_ends_where_the_release_is_installed_again(rig, app):
    app.install(disks.postgres())
    disk = Disk(app, "disk-store-0")
    rig.cli("allow", "db", "-n", app.namespace, "--reason", "rebuild", "--for", "7d")
    app.uninstall()
    app.hold(state="done")
    app.install(disks.postgres())
    assert is_held(app, "pvc/disk-store-0")
    disk.assert_in_use()


def test_approving_an_orphaning_delete_does_not_approve_deleting_the_orphans(rig, app):
    _, disk = disks.install_operator_database(app)
    assert is_held(app, f"databases.{app.namespace}.example.com/pg", "--cascade=orphan")
    hold = rig.answer("approve", app.hold())
    assert {item["key"]["name"]: item["fate"] for item in hold["stakes"]["data"]}["pg-1"] == "cut-off"
    assert is_held(app, "pvc/pg-1")
    disk.assert_in_use()


def test_a_namespace_is_asked_about_afresh_once_its_release_is_uninstalled(rig, app):
    app.install(disks.postgres())
    disk = Disk(app, "disk-store-0")
    assert is_held(app, "namespace", app.namespace)
    first = rig.answer("reject", app.hold("namespace-deleted"))
    disks.uninstall_with_approval(app)

    assert is_held(app, "namespace", app.namespace)
    second = app.hold("namespace-deleted", "waiting")
    assert second["id"] != first["id"]
    rig.answer("approve", second)
    disk.await_released()


def test_an_operators_stateful_set_is_guarded_through_its_claims(rig, app):
    resource, _ = disks.install_operator_database(app)
    shard = disks.owned_by(app.live(resource), disks.stateful_set("shard", when_deleted="Delete"))
    rig.apply(objects.within(app.namespace, shard))
    disk = Disk(app, "disk-shard-0")
    wait_for(lambda: rig.kube.get(disk.claim)["metadata"].get("ownerReferences"), "the set to own its claim")
    assert is_held(app, "statefulset/shard")
    assert not is_held(app, "statefulset/shard", "--dry-run=server", *disks.OPERATOR)
    disk.assert_in_use()


def test_a_claim_is_not_tied_to_a_release_by_the_name_of_just_any_owner(rig, app):
    disks.install_operator_database(app)
    (owner,) = rig.apply(objects.within(app.namespace, objects.config("build-pg-17")))
    rig.apply(objects.within(app.namespace, disks.owned_by(owner, disks.claim("scratch"))))
    scratch = Disk(app, "scratch")
    app.kubectl("delete", "configmap/build-pg-17")
    scratch.await_released()
    assert not app.holds()
