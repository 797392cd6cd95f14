"""`helmhold migrate` against Flux's helm-controller."""

import json
import sys

import pytest

from helmhold.adapters.holds import Holds
from helmhold.holds.answering import answer_hold
from helmhold.model.decision import Answer
from helmhold.model.keys import SECRET
from helmhold.sandbox.cluster import ADMIN
from helmhold.sandbox.processes import wait_for
from tests.controllers.charts import BROKEN
from tests.controllers.flux_changes import OTHER, helm_release, other_namespace
from tests.controllers.moved import DATABASE, Database
from tests.controllers.release import PATIENCE, await_hold, await_state, questions
from tests.faults import crashing

pytestmark = pytest.mark.usefixtures("guarded")

NAMED = {"releaseName": "db"}
RENAMED = {"releaseName": "orders"}
FORKED = {"chart": {"spec": {"chart": "pg"}}}
PINNED = {"values": {"fullnameOverride": "db-db"}}
EVERYTHING = RENAMED | FORKED | {"targetNamespace": OTHER, "storageNamespace": OTHER}


def installed(site, *patches):
    site.chart = DATABASE
    site.publish()
    site.apply(helm_release(site.namespace, NAMED, *patches))
    site.await_ready()
    return Database(site.rig, site.namespace, "db-db")


def held(site, *patches):
    if any("chart" in patch for patch in patches):
        site.publish(name="pg")
    site.apply(helm_release(site.namespace, NAMED, *patches))
    return await_hold(site.rig, site.namespace)


def own_objects(site):
    secrets = (
        each for name in (site.namespace, other_namespace(site.namespace)) for each in site.rig.kube.list(SECRET, name)
    )
    return [each["metadata"]["name"] for each in secrets if each["metadata"].get("ownerReferences")]


@pytest.mark.parametrize(
    ("start", "change", "name", "restarts"),
    [
        ({}, {"storageNamespace": OTHER}, "db-db", False),
        (PINNED, FORKED, "db-db", False),
        ({}, FORKED, "db-pg", True),
        ({}, RENAMED, "orders-db", True),
        (PINNED, RENAMED, "db-db", True),
        ({}, {"targetNamespace": OTHER}, "db-db", True),
        (PINNED, FORKED | {"storageNamespace": OTHER}, "db-db", False),
        ({}, EVERYTHING, "orders-pg", True),
    ],
    ids=["storage", "chart", "chart-in-names", "name", "name-overridden", "namespace", "chart-and-storage", "all"],
)
def test_the_change_is_made_and_the_data_follows(site, start, change, name, restarts):
    database = installed(site, start)
    hold = held(site, start, change)
    assert hold["answers"][0] == "migrate"

    printed = site.rig.cli("migrate", hold["id"], "--yes").stdout
    assert ("Pods restart:" in printed) == restarts
    if not restarts:
        database.assert_untouched()
    database.assert_at(other_namespace(site.namespace) if "targetNamespace" in change else site.namespace, name)
    assert not own_objects(site)

    site.apply(helm_release(site.namespace, NAMED, start, change, {"values": {"port": 6000}}))
    database.await_port(6000)
    assert [each["state"] for each in site.rig.holds(site.namespace)] == ["migrated"]


def test_two_renames_in_one_commit_get_a_hold_each_and_both_move(site):
    renames, ports = {"db": "orders", "cache": "sessions"}, ({"values": {"port": 6000}}, {"values": {"port": 7000}})

    def commit(names):
        site.commit(*(helm_release(site.namespace, port, name=name) for name, port in zip(names, ports, strict=True)))

    def paired():
        holds = [hold for hold in site.rig.holds(site.namespace) if hold["twin"] and hold["state"] == "waiting"]
        return len(holds) == 2 and {hold["twin"]["name"]: hold["id"] for hold in holds}

    site.chart = DATABASE
    site.publish()
    commit(renames)
    site.follow_git()
    wait_for(lambda: all(map(site.live, renames)), "the HelmReleases", PATIENCE)
    for old in renames:
        site.await_ready(old)
    databases = {new: Database(site.rig, site.namespace, f"{old}-db") for old, new in renames.items()}

    commit(renames.values())
    for new, hold in wait_for(paired, "a Hold for each rename", PATIENCE).items():
        site.await_ready(new)
        assert f"Release {site.namespace}/{new} gets the data" in site.rig.cli("migrate", hold, "--yes").stdout
        databases[new].assert_at(site.namespace, f"{new}-db")
    assert [each["state"] for each in site.rig.holds(site.namespace)] == ["migrated", "migrated"]


def test_a_renamed_helm_release_gets_the_data_and_its_own_volumes_are_kept(site):
    site.chart = DATABASE
    site.publish()
    site.commit(helm_release(site.namespace))
    site.follow_git()
    wait_for(site.live, "the HelmRelease", PATIENCE)
    site.await_ready()
    database = Database(site.rig, site.namespace, "db-db")

    site.commit(helm_release(site.namespace, name="orders"))
    hold = await_hold(site.rig, site.namespace)
    assert (hold["twin"]["name"], hold["answers"][0]) == ("orders", "migrate")
    site.await_ready("orders")
    twin = Database(site.rig, site.namespace, "orders-db")

    site.rig.cli("migrate", hold["id"], "--yes")
    database.assert_at(site.namespace, "orders-db")
    for disk in twin.disks:
        disk.await_released()
    site.await_gone()
    assert not own_objects(site)

    site.commit(helm_release(site.namespace, {"values": {"port": 6000}}, name="orders"))
    database.await_port(6000)
    assert [each["state"] for each in site.rig.holds(site.namespace)] == ["migrated"]


@pytest.mark.parametrize(
    ("start", "change", "name"),
    [({}, RENAMED, "orders-db"), (PINNED, FORKED, "db-db")],
    ids=["reinstalled", "in-place"],
)
def test_a_password_that_the_chart_generates_anew_never_replaces_the_old_one(site, start, change, name):
    careless = {"values": {"looksUpPassword": False}, "driftDetection": {"mode": "enabled"}}
    database = installed(site, start, careless)
    result = site.rig.cli("migrate", held(site, start, careless, change)["id"], "--yes")
    assert "kept the old password" in result.stderr
    assert "Ready was not checked" in result.stdout
    site.flux.reconcile("helmrelease", "db", site.namespace, timeout=PATIENCE)
    database.assert_at(site.namespace, name)
    assert len(questions(site.rig, site.namespace)) == 1
    # A repair would have made helmhold the field manager of the password.
    writers = site.kubectl("get", f"secret/{name}", "--show-managed-fields", "-o=json").stdout
    fields = json.loads(writers)["metadata"]["managedFields"]
    assert [each["manager"] for each in fields if "f:data" in each["fieldsV1"]] == ["helm-controller"]


def test_a_dry_run_and_a_declined_migration_leave_the_release_as_it_was(site):
    database = installed(site)
    status = site.live()["status"]
    hold = held(site, RENAMED)
    printed = site.rig.cli("migrate", hold["id"], "--dry-run").stdout
    assert f"data-db-db-0 becomes {site.namespace}/data-orders-db-0" in printed
    assert (site.suspended, site.live()["status"]["history"]) == (True, status["history"])

    site.apply(helm_release(site.namespace, RENAMED, {"values": {"uploads": False}}))
    holds = Holds(site.rig.kube)
    answer_hold(holds, hold["id"], holds.get(hold["id"]).question, Answer.MIGRATE, ADMIN, "cli")
    wait_for(lambda: holds.get(hold["id"]).answer is None, "the answer to be declined", PATIENCE)
    shown = site.rig.cli("show", hold["id"]).stdout
    assert "Declined" in shown
    assert "db-db-uploads" in holds.get(hold["id"]).status.migration.problem
    assert not own_objects(site)

    site.apply(helm_release(site.namespace, NAMED, {"values": {"port": 6000}}))
    database.await_port(6000)
    database.assert_untouched()


def test_after_a_failed_install_undo_returns_to_the_old_release(site):
    database = installed(site)
    hold = held(site, RENAMED, {"values": BROKEN})
    assert f"helmhold undo {hold['id']}" in site.rig.cli("migrate", hold["id"], "--yes", exit_code=1).stderr
    for disk in database.disks:
        disk.await_released()

    site.rig.cli("undo", hold["id"], "--yes")
    site.apply(helm_release(site.namespace, NAMED, {"values": {"port": 6000}}))
    site.kubectl("patch", "helmrelease/db", "--type=merge", "-p", '{"spec": {"suspend": null}}')
    database.await_port(6000)


@pytest.mark.parametrize("change", [{"storageNamespace": OTHER}, EVERYTHING], ids=["in-place", "reinstalled"])
def test_it_survives_a_kill_after_each_write(site, tmp_path, change):
    database, rig = installed(site), site.rig
    hold, holds = held(site, change), Holds(rig.kube)
    rig.kill()
    answer_hold(holds, hold["id"], holds.get(hold["id"]).question, Answer.MIGRATE, ADMIN, "cli")
    command = [sys.executable, crashing.__file__, "run", "--gate-url", rig.gate_url]
    settings = {"HELMHOLD_TICK_SECONDS": "1", "DIE_ONCE": str(tmp_path)}
    rig.process = rig.sandbox.spawn("helmhold", command, rig.env | rig.as_chart() | settings)

    wait_for(lambda: (latest := holds.get(hold["id"])).closed or not latest.answer, "the migration to end", 240)
    await_state(rig, hold, "migrated")
    assert rig.output().count("KILLED after") > 15
    moved = change is EVERYTHING
    database.assert_at(other_namespace(site.namespace) if moved else site.namespace, "orders-pg" if moved else "db-db")
