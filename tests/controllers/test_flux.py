"""Flux's three controllers in one cluster: each loss without helmhold, then the same steps with it."""

import json
import time

import pytest

from helmhold.model.base import is_terminating
from helmhold.model.keys import CLAIM, HOLD, SECRET, ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.controllers import cluster
from tests.controllers.charts import BROKEN
from tests.controllers.flux_changes import (
    CHANGES,
    DROPPED_CLAIM,
    FAILED_UPGRADE,
    IN_PLACE,
    ON_REAL_VOLUMES,
    RETARGETS,
    SOURCE_RENAMES,
    UNINSTALLS_FAILED_INSTALL,
    UNINSTALLS_FAILED_UPGRADE,
    helm_release,
)
from tests.controllers.flux_site import KUSTOMIZATION
from tests.controllers.release import PATIENCE, await_state
from tests.support import objects
from tests.support.disks import Disk

NEW_PORT = {"values": {"port": 6000}}
NAMED = {"releaseName": "db"}


def each(changes):
    return pytest.mark.parametrize("change", changes, ids=lambda change: change.id)


def install(site, change):
    site.install(change.before(site.namespace), change.source)


def await_loss(site, change):
    release = site.release
    if change.loses_claim:
        release.await_claim_lost()
    if change.loses_history:
        release.await_history_lost()
    if change is not FAILED_UPGRADE:
        site.await_ready()
    if not change.loses_claim:
        release.assert_objects_intact()


def fail_install_over_old_claim(site, *more):
    """As when the records were lost, or the claim was restored by hand: the install takes it over."""
    site.rig.apply(objects.within(site.namespace, objects.claim("db")))
    site.release.remember(CLAIM)
    # Creation times are in whole seconds.
    time.sleep(1)
    site.publish()
    site.apply(helm_release(site.namespace, UNINSTALLS_FAILED_INSTALL, *more, {"values": BROKEN}))


def rename_helm_release(site):
    site.install_from_git(helm_release(site.namespace, NAMED))
    site.commit(helm_release(site.namespace, NAMED, name="postgres"))


def last_apply(site):
    """What kustomize-controller says it did with the HelmRelease: `configured` is drift."""
    name, lines = f"HelmRelease/{site.namespace}/db", site.flux.processes["kustomize-controller"].output().splitlines()
    return json.loads(next(line for line in reversed(lines) if f'"{name}":' in line))["output"][name]


@pytest.mark.usefixtures("unguarded")
class TestWithoutHelmhold:
    @each(CHANGES)
    def test_a_change_loses_data(self, site, change):
        install(site, change)
        site.make(change)
        await_loss(site, change)

    def test_install_remediation_deletes_an_adopted_claim(self, site):
        fail_install_over_old_claim(site)
        site.release.await_claim_lost()

    def test_deletion_uninstalls(self, site):
        site.install(helm_release(site.namespace))
        site.kubectl("delete", "helmrelease", "db")
        site.release.await_lost()

    def test_pruning_uninstalls(self, site):
        site.install_from_git(helm_release(site.namespace))
        site.commit()
        site.release.await_lost()

    def test_a_renamed_helm_release_uninstalls_the_release_that_it_keeps(self, site):
        rename_helm_release(site)
        site.release.await_lost()

    def test_a_retarget_from_git_uninstalls(self, site):
        site.install_from_git(RETARGETS[0].before(site.namespace))
        site.commit(RETARGETS[0].after(site.namespace))
        site.release.await_lost()


@pytest.mark.usefixtures("guarded")
class TestWithHelmhold:
    @each(RETARGETS)
    def test_a_retarget_is_stored_suspended_until_reverted_or_approved(self, site, change):
        install(site, change)
        assert "is stored suspended" in site.make(change).stderr
        first = site.release.hold(change.rule)
        assert site.suspended
        site.release.assert_intact()

        site.apply(change.before(site.namespace, NEW_PORT))
        site.release.assert_upgraded(6000)
        await_state(site.rig, first, "withdrawn")
        site.await_ready()

        site.make(change, NEW_PORT)
        site.release.approve(site.release.hold(change.rule), lambda: await_loss(site, change))
        assert len(site.release.questions()) == 2

    @each(SOURCE_RENAMES)
    def test_in_place_update_lifts_the_pause_of_a_renamed_chart(self, site, change):
        if "InPlaceUpdate" not in site.kubectl("get", "crd/helmreleases.helm.toolkit.fluxcd.io", "-o", "json").stdout:
            pytest.skip("chartNameChangeStrategy needs helm-controller 1.6")
        install(site, change)
        site.make(change)
        hold = site.release.hold(change.rule)
        assert "InPlaceUpdate" in site.rig.cli("show", hold["id"]).stdout
        assert site.suspended
        site.release.assert_intact()

        site.apply(change.after(site.namespace, IN_PLACE, NEW_PORT))
        site.release.assert_upgraded(6000)
        assert site.await_ready()["status"]["history"][0]["chartName"] == "pg"
        await_state(site.rig, hold, "withdrawn")
        assert len(site.release.questions()) == 1

    @each(SOURCE_RENAMES)
    def test_a_chart_renamed_back_lifts_the_pause(self, site, change):
        install(site, change)
        site.make(change)
        site.release.hold(change.rule)
        site.publish(change.source, "db")
        site.await_suspended(False)
        site.apply(change.before(site.namespace, NEW_PORT))
        site.release.assert_upgraded(6000)
        assert len(site.release.questions()) == 1

    @each((*SOURCE_RENAMES, FAILED_UPGRADE, DROPPED_CLAIM))
    def test_approval_completes_what_flux_began(self, site, change):
        install(site, change)
        site.make(change)
        hold = site.release.hold(change.rule)
        site.release.assert_intact()
        site.release.approve(hold, lambda: await_loss(site, change))
        assert len(site.release.questions()) == 1

    def test_resume_fixes_a_failed_upgrade_forward(self, site):
        install(site, FAILED_UPGRADE)
        site.make(FAILED_UPGRADE)
        hold = site.release.hold(FAILED_UPGRADE.rule)
        site.apply(FAILED_UPGRADE.before(site.namespace, NEW_PORT))
        assert site.suspended
        site.rig.answer("resume", hold)
        site.release.assert_upgraded(6000)
        site.await_ready()
        assert len(site.release.questions()) == 1

    def test_resume_with_nothing_fixed_is_held_again(self, site):
        install(site, FAILED_UPGRADE)
        site.make(FAILED_UPGRADE)
        hold = site.release.hold(FAILED_UPGRADE.rule)
        site.rig.answer("resume", hold)
        assert site.release.hold(FAILED_UPGRADE.rule)["id"] == hold["id"]
        site.await_suspended()
        site.release.assert_intact()

    def test_putting_a_dropped_claim_back_lifts_the_pause(self, site):
        install(site, DROPPED_CLAIM)
        site.make(DROPPED_CLAIM)
        hold = site.release.hold(DROPPED_CLAIM.rule)
        assert site.release.statuses() == ["deployed"]
        stored = site.rig.kube.get(ObjectKey.at(HOLD, hold["id"]))
        assert stored["spec"]["lastRefusal"]["writer"] == "helm-controller"
        site.apply(DROPPED_CLAIM.before(site.namespace, NEW_PORT))
        site.release.assert_upgraded(6000)
        assert len(site.release.questions()) == 1

    def test_a_fresh_failed_install_is_left_to_flux(self, site):
        site.publish()
        site.apply(helm_release(site.namespace, UNINSTALLS_FAILED_INSTALL, {"values": BROKEN}))
        wait_for(lambda: cluster.condition(site.live(), "Stalled"), "Flux to run out of retries", PATIENCE)
        site.rig.settle()
        assert site.live()["status"]["installFailures"] == 2
        assert site.release.statuses() == ["failed"]
        assert not site.suspended
        assert not site.release.questions()

    def test_install_remediation_of_an_adopted_claim_is_held_and_fixed_forward(self, site):
        fail_install_over_old_claim(site)
        hold = site.release.hold("uninstall-on-failure")
        site.release.assert_intact()
        site.apply(helm_release(site.namespace, UNINSTALLS_FAILED_INSTALL, NEW_PORT))
        site.rig.answer("resume", hold)
        site.release.assert_upgraded(6000)
        assert len(site.release.questions()) == 1

    def test_approval_of_install_remediation_covers_the_retry_that_comes_first(self, site):
        # Once resumed, Flux retries a failed install as an upgrade, so that block must uninstall too.
        fail_install_over_old_claim(site, UNINSTALLS_FAILED_UPGRADE)
        site.release.approve(site.release.hold("uninstall-on-failure"), site.release.await_claim_lost)

    def test_deletion_is_refused_until_approved(self, site):
        site.install(helm_release(site.namespace))
        assert "helmhold: held in Hold" in site.kubectl("delete", "helmrelease", "db", check=False).stderr
        hold = site.release.hold("manager-deleted")
        site.rig.answer("reject", hold)
        site.apply(helm_release(site.namespace, NEW_PORT))
        site.release.assert_upgraded(6000)

        assert site.kubectl("delete", "helmrelease", "db", check=False).returncode
        site.release.approve(site.release.hold("manager-deleted"))
        site.await_gone()

    def test_pruning_is_refused_until_approved(self, site):
        site.install_from_git(helm_release(site.namespace))
        site.commit()
        hold = site.release.hold("manager-deleted")
        (repository,) = json.loads(site.kubectl("get", "gitrepositories", "-o", "json").stdout)["items"]
        pruning = (repository["status"]["artifact"]["revision"], repository["spec"]["url"])
        assert [(each["revision"], each["source"]) for each in hold["commits"]] == [pruning]
        site.await_ready(KUSTOMIZATION, "kustomization", "False")
        site.release.assert_intact()
        site.release.approve(hold)
        site.await_gone()
        site.await_ready(KUSTOMIZATION, "kustomization")
        assert len(site.release.questions()) == 1

    def test_a_pruned_helm_release_that_is_put_back_upgrades_again(self, site):
        site.install_from_git(helm_release(site.namespace))
        site.commit()
        hold = site.release.hold("manager-deleted")
        site.commit(helm_release(site.namespace, NEW_PORT))
        await_state(site.rig, hold, "withdrawn")
        site.release.assert_upgraded(6000)

    def test_a_namespace_pruned_with_its_helm_release_is_one_hold_that_a_revert_settles(self, site):
        both = objects.obj("v1", "Namespace", site.namespace), helm_release(site.namespace, ON_REAL_VOLUMES)
        site.install_from_git(both[1])
        disk = Disk(site, "db")
        site.commit(*both)
        site.reconcile_kustomization()
        site.commit()
        wait_for(lambda: len(site.release.hold()["deletes"]) == 2, "both deletes", PATIENCE)
        hold = site.release.hold()
        site.await_suspended()
        site.reconcile_kustomization()
        assert site.release.questions() == {(hold["id"], 1)}

        site.commit(*both)
        await_state(site.rig, hold, "withdrawn")
        site.await_suspended(False)
        site.release.assert_intact()
        disk.assert_in_use()

    def test_a_pruned_kustomization_keeps_all_that_it_applied_until_one_approval(self, site):
        beside = objects.within(site.namespace, objects.password("beside"))
        site.publish()
        child = site.folder_for("child", helm_release(site.namespace, ON_REAL_VOLUMES), beside)
        site.install_from_git(child)
        disk = Disk(site, "db")
        site.commit()
        hold = site.release.hold("manager-deleted")
        site.await_ready(KUSTOMIZATION, "kustomization", "False")
        site.commit(child)
        await_state(site.rig, hold, "withdrawn")
        assert not any(is_terminating(site.rig.kube.get(ObjectKey.of(each))) for each in (child, beside))
        site.release.assert_intact()

        assert "helmhold: held" in site.kubectl("delete", "kustomization", KUSTOMIZATION, check=False).stderr
        hold = site.release.hold("manager-deleted")
        site.rig.answer("approve", hold)
        site.await_gone()
        await_state(site.rig, hold, "done")
        disk.await_released()
        assert not site.rig.kube.get(ObjectKey.of(beside))
        assert len(site.release.questions()) == 2

    def test_an_approved_prune_is_undone_and_flux_takes_the_release_again(self, site):
        site.install_from_git(helm_release(site.namespace, ON_REAL_VOLUMES))
        disk, password = Disk(site, "db"), site.release.live(SECRET)["data"]
        site.commit()
        hold = site.release.hold("manager-deleted")
        site.release.approve(hold)
        site.await_gone()

        site.rig.cli("undo", hold["id"], "--yes")
        disk.assert_back()
        assert site.suspended
        site.release.remember()
        site.commit(helm_release(site.namespace, ON_REAL_VOLUMES, NEW_PORT, {"suspend": False}))
        site.release.assert_upgraded(6000)
        site.await_ready()
        disk.assert_back()
        assert site.release.live(SECRET)["data"] == password

    def test_a_renamed_helm_release_is_answered_with_hand_over(self, site):
        rename_helm_release(site)
        hold = site.release.hold("manager-deleted")
        assert "looks like a rename" in hold["message"]
        site.rig.answer("hand-over", hold)
        site.await_gone()
        await_state(site.rig, hold, "handed-over")
        site.commit(helm_release(site.namespace, NAMED, NEW_PORT, name="postgres"))
        site.release.assert_upgraded(6000)
        site.await_ready(KUSTOMIZATION, "kustomization")
        assert len(site.release.questions()) == 1

    @pytest.mark.parametrize(
        ("in_git", "kustomization"),
        [({}, {}), ({"suspend": False}, {}), ({"suspend": False}, {"force": True})],
        ids=["plain", "suspend-false", "force"],
    )
    def test_our_pause_survives_kustomize_controller_with_no_drift(self, site, in_git, kustomization):
        change = RETARGETS[0]
        site.install_from_git(change.before(site.namespace, in_git), **kustomization)
        uid = site.live()["metadata"]["uid"]
        site.commit(change.after(site.namespace, in_git))
        first = site.release.hold(change.rule)
        site.reconcile_kustomization()
        paused = site.live()
        for _ in range(3):
            site.reconcile_kustomization()
            assert last_apply(site) == "unchanged"
        assert site.live() == paused
        assert (site.suspended, paused["metadata"]["uid"]) == (True, uid)
        site.release.assert_intact()

        site.commit(change.before(site.namespace, in_git, NEW_PORT))
        site.release.assert_upgraded(6000)
        await_state(site.rig, first, "withdrawn")
        site.await_ready()

        site.commit(change.after(site.namespace, in_git, NEW_PORT))
        site.release.approve(site.release.hold(change.rule), lambda: await_loss(site, change))

    def test_hand_over_by_name_leaves_the_release_to_plain_helm(self, site):
        site.install(helm_release(site.namespace))
        hold = site.rig.json("hand-over", "db", "-n", site.namespace, "--yes")
        site.await_gone()
        await_state(site.rig, hold, "handed-over")
        site.release.assert_plain_helm_upgrades()

    def test_allow_lets_a_retarget_through_unasked(self, site):
        change = RETARGETS[0]
        install(site, change)
        hold = site.rig.json("allow", "db", "-n", site.namespace, "--reason", "moving the records")
        assert not site.make(change).stderr
        await_loss(site, change)
        await_state(site.rig, hold, "done")
        assert len(site.release.questions()) == 1
