"""Syncs that would lose data, and syncs that would not."""

from helmhold.adapters.records import Records
from helmhold.model.base import annotations_of, utc_now
from helmhold.model.keys import ObjectKey
from helmhold.model.names import PROTECT
from helmhold.model.patches import merged
from helmhold.model.policy import Policy
from helmhold.releases.prunes import data_lost_by_prunes
from helmhold.releases.reader import ClusterReader, GuardedCluster
from tests.argocd.application import AUTOMATED, annotated, database
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.support.intents import await_intent, intent
from tests.upgrades.test_on_a_cluster import balancer, give_address

RULE = "sync-drops-data"


def _held(app, disk, fate="destroyed"):
    """The sync waits, with every object still there."""
    hold = app.hold(RULE)
    app.await_operation("Running", "waiting for pruning confirmation")
    assert (disk.claim.name, fate) in [(item["key"]["name"], item["fate"]) for item in hold["stakes"]["data"]]
    app.assert_objects_intact()
    disk.assert_in_use()
    return hold


def _settled_by_a_revert(app, disk, revision):
    assert app.hold(RULE, "withdrawn")["outcome"]["reason"] == "the change was reverted"
    app.await_synced(revision)
    app.assert_objects_intact()
    disk.assert_in_use()


def values_drop_a_claim_and_the_commit_is_reverted(app):
    app.deploy()
    disk = Disk(app)
    dropping = app.push([objects.service()])
    hold = _held(app, disk)
    repository = app.application()["spec"]["source"]["repoURL"]
    assert [(each["revision"], each["source"]) for each in hold["commits"]] == [(dropping, repository)]
    assert "Nothing was deleted." in app.shown(hold)
    assert objects.SECRET_VALUE not in str(hold)

    # Argo CD's own confirmation is no approval, before the revert or after it.
    confirmation = {"argocd.argoproj.io/deletion-approved": f"{utc_now():%Y-%m-%dT%H:%M:%SZ}"}
    assert confirmation.keys().isdisjoint(annotations_of(app.patch({"metadata": {"annotations": confirmation}})))
    revision = app.push(database())
    app.await_operation("Failed", "terminated")
    app.patch({"metadata": {"annotations": confirmation}})
    _settled_by_a_revert(app, disk, revision)

    app.await_synced(app.push([*database(), objects.config("more")]))
    disk.assert_in_use()


def a_prune_that_gives_up_an_address_waits_although_there_is_no_data(app):
    app.deploy([balancer(), objects.config()])
    give_address(app)
    revision = app.push([objects.config()])
    hold = app.hold(RULE)
    assert "gives up a LoadBalancer's address" in hold["message"]
    app.assert_objects_intact()
    app.answer("approve", hold)
    app.await_synced(revision)
    assert app.is_gone(balancer())
    assert app.hold(RULE, "done") and len(app.holds()) == 1


def a_switch_in_the_applications_values_is_taken_out_again(app):
    revision = app.deploy()
    disk = Disk(app)
    app.patch({"spec": {"source": {"helm": {"valuesObject": {"persistence": False}}}}})
    _held(app, disk)
    app.patch({"spec": {"source": {"helm": None}}})
    _settled_by_a_revert(app, disk, revision)


def the_retry_of_a_harmless_sync_takes_a_commit_that_drops_a_claim(app):
    retry = {"limit": -1, "refresh": True, "backoff": {"duration": "2s", "factor": 1}}
    app.deploy(policy=AUTOMATED | {"retry": retry})
    disk = Disk(app)
    app.remember_objects(database()[:-1])
    app.push([*database()[:-1], objects.config("Not_A_Name")])
    app.await_operation("Running", "Retrying")
    app.push([objects.service()])
    _held(app, disk)
    assert not app.status("operationState", "syncResult", "resources")


def an_approved_prune_keeps_the_volume_and_is_undone(app):
    app.deploy()
    disk, password = Disk(app), disks.password_of(app)
    first = app.push([objects.service()])
    hold = _held(app, disk)
    # A commit that changes nothing for this Application leaves the sync waiting.
    revision = app.push([objects.service()])
    app.wait(lambda: app.status("sync", "revision") == revision, "Argo CD to see the commit")
    app.answer("approve", hold)
    app.await_synced(revision)
    # Argo CD syncs the later commit too, if it compares while a pruned object is still on its way out.
    assert first in [each["revision"] for each in app.status("history")]
    disk.await_released()
    assert app.hold(RULE, "done") and len(app.holds()) == 1
    assert not app.live(objects.password())

    undone = app.cli("undo", app.name, "-n", app.namespace, "--yes").stdout
    disk.assert_back()
    assert disks.password_of(app) == password
    assert "is left paused" in undone

    # Argo CD takes the objects as its own again.
    revision = app.commit(database())
    app.patch({"metadata": {"annotations": {"argocd.argoproj.io/skip-reconcile": None}}})
    app.refresh()
    app.await_synced(revision)
    disk.assert_back()


def a_renamed_release_is_rejected(app):
    app.deploy([disks.claim("{{ .Release.Name }}-data"), objects.password("{{ .Release.Name }}")])
    disk = Disk(app, f"{app.name}-data")
    app.patch({"spec": {"source": {"helm": {"releaseName": "renamed"}}}})
    app.answer("reject", _held(app, disk))
    app.await_operation("Failed", "terminated")
    assert not app.live(disks.claim("renamed-data"))

    app.patch({"spec": {"source": {"helm": None}}})
    app.wait(lambda: app.hold(RULE, "rejected")["outcome"], "the revert to end the Hold")
    app.assert_objects_intact()
    disk.assert_in_use()


def a_renamed_stateful_set_or_a_pruned_password_would_cut_a_claim_off(app):
    app.deploy(disks.postgres())
    disk = Disk(app, "disk-store-0")
    app.push(disks.postgres(name="renamed"))
    _held(app, disk, "cut-off")
    _settled_by_a_revert(app, disk, app.push(disks.postgres()))

    # The same commit changes the workload, which goes on using the Secret.
    edited = merged(disks.stateful_set(), {"spec": {"minReadySeconds": 1}})
    app.push([edited, objects.service()])
    _held(app, disk, "cut-off")


def the_destination_changes_and_changes_back(app):
    revision = app.deploy()
    disk, other = Disk(app), app.another().namespace
    app.patch({"spec": {"destination": {"namespace": other}}})
    app.wait(lambda: app.status("sync", "status") == "OutOfSync", "Argo CD to see the new destination")
    # Without self-heal, Argo CD syncs each commit only once.
    revision = app.push(database())
    assert _held(app, disk)["namespace"] == app.namespace
    app.patch({"spec": {"destination": {"namespace": app.namespace}}})
    _settled_by_a_revert(app, disk, revision)


def the_chart_stops_rendering_a_namespace(app):
    home = objects.obj("v1", "Namespace", app.namespace)
    app.deploy([home, *disks.postgres()])
    disk = Disk(app, "disk-store-0")
    app.push(disks.postgres())
    _held(app, disk)


def a_claim_is_pruned_in_a_later_wave_than_its_secret(app):
    """Argo CD prunes in the reverse order of the waves. With its own Prune=confirm on the claim, the Secret goes."""
    late = objects.password() | {"metadata": {"name": "password", "annotations": {"argocd.argoproj.io/sync-wave": "1"}}}
    app.deploy([disks.claim(), late, objects.service()])
    disk = Disk(app)
    app.push([objects.service()])
    _held(app, disk)


def a_person_syncs_a_commit_that_argo_cd_has_not_compared(app):
    app.deploy(policy={})
    disk = Disk(app)
    app.sync(revision=app.commit([objects.service()]))
    assert _held(app, disk)["requester"] == "admin"


def a_rollback_is_held_only_if_it_may_prune_data(app):
    first = app.deploy([objects.service()], policy={})
    second = app.commit(database())
    app.sync(revision=second)
    app.await_operation("Succeeded")
    app.sync(revision=(third := app.commit([*database(), objects.config("more")])))
    app.await_synced(third, database())
    disk = Disk(app)

    app.sync(revision=second)
    app.await_operation("Succeeded")
    assert not app.live(objects.config("more")) and not app.holds()

    # A commit that cannot be rendered is no loss, but leaves the status with nothing to say about a rollback.
    app.push([objects.config("{{ fail `broken` }}")])
    app.wait(lambda: app.status("sync", "status") == "Unknown", "the comparison to fail")
    assert not app.holds()
    app.sync(revision=first)
    assert "Argo CD does not say which" in _held(app, disk)["message"]


def a_forced_replacement_of_a_claim(app):
    app.deploy()
    disk = Disk(app)
    app.push([annotated(disks.claim(), "Force=true,Replace=true"), *database()[1:]])
    app.hold("data-deleted")
    app.await_operation("Running", "Retrying")
    app.assert_objects_intact()
    disk.assert_in_use()

    revision = app.push(database())
    app.hold("data-deleted", "withdrawn")
    app.await_synced(revision)
    disk.assert_in_use()


def force_with_a_change_to_an_immutable_field_is_approved(app):
    app.deploy()
    disk = Disk(app)
    shared = disks.claim() | {"spec": disks.claim()["spec"] | {"accessModes": ["ReadWriteMany"]}}
    app.push([annotated(shared, "Force=true"), *database()[1:]])
    hold = app.hold("data-deleted")
    disk.assert_in_use()
    app.answer("approve", hold)
    disk.await_released()


def harmless_syncs_need_no_answer(app):
    def stack(secret, *more):
        return [disks.claim(), disks.stateful_set(secret=secret), objects.password(secret), *more]

    app.deploy(stack("password-1", objects.config("old"), annotated(disks.claim("kept"), "Prune=false")))
    both = [Disk(app), Disk(app, "disk-store-0"), Disk(app, "kept")]
    for manifests in (
        stack("password-1", objects.config("old", edited="yes")),
        stack("password-1"),
        # A Secret with a hash in its name is replaced at every change.
        stack("password-2"),
    ):
        revision = app.push(manifests)
        app.wait(lambda r=revision: app.status("history")[-1]["revision"] == r, "the sync to end")
        app.await_operation("Succeeded")
    assert not app.live(objects.config("old")) and not app.live(objects.password("password-1"))
    assert app.holds() == []
    for disk in both:
        disk.assert_in_use()


def a_secret_that_has_gone_is_not_lost_by_its_prune(app):
    app.deploy(disks.postgres())
    Disk(app, "disk-store-0")
    kube, secret = app.rig.kube, ObjectKey.of(app.live(objects.password()))

    def lost():
        reader = ClusterReader(GuardedCluster("prod", kube, Records(kube), Policy()))
        return {item.key.name for item in data_lost_by_prunes(reader, reader.managed(app.application()), [secret])}

    assert lost() == {"disk-store-0", "password"}
    kube.delete(secret)
    assert lost() == set()


def an_application_with_two_sources(app):
    extra = app.another()
    extra.commit([objects.config("extra"), objects.config("old")])
    app.commit(database())
    manifest = app.manifest()
    manifest["spec"]["sources"] = [manifest["spec"].pop("source"), extra.manifest()["spec"]["source"]]
    app.rig.kube.create(manifest)
    app.await_operation("Succeeded")
    app.remember_objects(database())
    disk = Disk(app)

    extra.commit([objects.config("extra")])
    app.refresh()
    app.wait(lambda: not app.live(objects.config("old")), "the harmless prune")
    assert app.holds() == []
    app.push([objects.service()])
    _held(app, disk)


def a_claim_that_opts_out_of_the_wait_is_still_refused(app):
    """An object's own Prune=true overrides the option with which helmhold makes a sync wait."""
    app.deploy([*(annotated(each, "Prune=true") for each in (disks.claim(), objects.password())), objects.service()])
    disk = Disk(app)
    app.push([objects.service()])
    app.hold("data-deleted")
    app.await_operation("Running", "Retrying")
    app.assert_objects_intact()
    disk.assert_in_use()


def a_confirmation_that_the_user_asked_for_stays(app):
    app.deploy(policy={"automated": {"prune": True}, "syncOptions": ["Prune=confirm"]})
    revision = app.push(database()[:-1])
    options = ("operationState", "operation", "sync", "syncOptions")
    app.await_operation("Running", "waiting for pruning confirmation")
    app.wait(lambda: app.status(*options).count("Prune=confirm") == 1, "helmhold to take its own option out")
    assert app.live(objects.config())
    app.patch(
        {"metadata": {"annotations": {"argocd.argoproj.io/deletion-approved": f"{utc_now():%Y-%m-%dT%H:%M:%SZ}"}}}
    )
    app.await_synced(revision)
    assert app.holds() == []


def without_protection_the_same_prune_wipes_the_claim(app):
    app.kubectl("label", "namespace", app.namespace, f"{PROTECT}=never")
    app.deploy()
    disk = Disk(app)
    app.await_synced(app.push([objects.service()]))
    disk.await_wiped()
    assert app.holds() == []


def with_protect_undo_a_prune_asks_nobody(app):
    app.kubectl("label", "namespace", app.namespace, f"{PROTECT}=undo")
    app.deploy()
    disk = Disk(app)
    app.await_synced(app.push([objects.service()]))
    disk.await_released()
    assert app.hold(RULE, "done")["decision"]["via"] == "policy"


def scan_finds_a_pending_prune_and_half_a_protection(app):
    half = annotated(disks.claim("half"), "Delete=false")
    app.deploy([disks.claim(), half], policy={})
    Disk(app)
    app.push([half])
    app.wait(lambda: app.status("sync", "status") == "OutOfSync", "Argo CD to see the commit")
    report = app.json("scan", "-n", app.namespace)
    found = {each["rule"]: [item["key"]["name"] for item in each["atStake"]] for each in report["findings"]}
    assert (found, report["releases"]) == ({RULE: ["data"], "ineffective-protection": ["data"]}, 1)
    (row,) = report["inventory"]
    assert (row["protect"], sorted(item["key"]["name"] for item in row["data"])) == ("default", ["data", "half"])
    assert app.holds() == []


def a_commit_drops_a_claim_and_has_the_intent_for_it(app):
    app.deploy()
    disk, planned = Disk(app), intent(app.namespace, app.name, "drop", claims=["data"])
    app.await_synced(app.push([*database()[1:3], objects.config(version="2"), planned]))
    assert app.live(objects.config())["data"]["version"] == "2"
    disk.await_released()
    assert await_intent(app.rig, app.namespace, "used")["hold"] == app.hold(RULE, "done")["id"]
    assert not app.alerts("(waiting)")


def an_intent_that_falls_short_is_all_that_is_applied_and_a_later_commit_mends_it(app):
    app.deploy()
    disk, rest = Disk(app), [*database()[1:3], objects.config(version="2")]
    app.push([*rest, intent(app.namespace, app.name, "drop", claims=["cache"])])
    assert "does not cover PersistentVolumeClaim/data" in app.alert("(waiting)")
    _held(app, disk)
    assert app.live(objects.config())["data"]["version"] == "1"

    app.await_synced(app.push([*rest, intent(app.namespace, app.name, "drop", claims=["data"])]))
    disk.await_released()
    assert app.live(objects.config())["data"]["version"] == "2"


def the_intent_is_in_a_namespace_that_the_same_commit_makes(app):
    app.deploy()
    disk, home = Disk(app), f"{app.namespace}-intents"
    planned = merged(intent(home, app.name, "drop", claims=["data"]), {"spec": {"namespace": app.namespace}})
    app.await_synced(app.push([*database()[1:], objects.obj("v1", "Namespace", home), planned]))
    disk.await_released()
    assert not app.alerts("(waiting)")
