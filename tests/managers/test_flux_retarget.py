"""A HelmRelease write that would make Flux uninstall and reinstall."""

import pytest

from helmhold.sandbox.cluster import ADMIN
from tests.support import objects
from tests.support.managers import HelmRelease


@pytest.fixture
def release(rig):
    app = rig.app()
    app.install()
    return HelmRelease(app)


def test_the_write_is_stored_suspended_and_a_revert_lifts_the_pause(release):
    app, rule = release.app, "release-namespace-changed"
    result = release.apply("-o", "jsonpath={.spec.suspend}", targetNamespace="elsewhere")
    assert result.stdout == "true"
    hold = app.hold(rule)
    assert f"helmhold show {hold['id']}" in result.stderr
    assert (hold["requester"], hold["pause"]) == (ADMIN, "paused")
    assert hold["snapshot"] in app.alert(f"{rule} (waiting)")
    release.apply()
    release.await_paused(False)
    assert app.hold(rule, "withdrawn")["id"] == hold["id"]
    assert "helmhold.dev/paused" not in release.live()["metadata"].get("annotations", {})
    app.assert_intact()


def test_a_dry_run_warns_and_changes_nothing(release):
    before = release.live()
    result = release.apply("--dry-run=server", targetNamespace="elsewhere")
    assert "Warning: helmhold:" in result.stderr
    assert "uninstall" in result.stderr
    release.app.rig.settle()
    assert release.live() == before
    assert release.app.holds() == []


def test_harmless_edits_are_left_alone(release):
    namespace = release.app.namespace
    result = release.apply(interval="1m", targetNamespace=namespace, storageNamespace=namespace, values={"a": 1})
    assert result.stderr == ""
    assert not release.paused


def test_a_stateless_release_is_held_too(rig):
    app = rig.app()
    app.install(objects.stateless())
    release = HelmRelease(app)
    release.apply(releaseName="other")
    assert release.paused


def test_the_pause_outlasts_git_and_people_without_drift_until_an_approval_lets_the_uninstall_pass(release):
    app = release.app
    release.apply(releaseName="other", suspend=False)
    hold = app.hold()
    generation = release.live()["metadata"]["generation"]
    release.apply(releaseName="other", suspend=False)
    assert "stays suspended" in release.patch({"spec": {"suspend": None}}).stderr
    release.patch({"metadata": {"annotations": None}})
    assert release.paused
    assert "helmhold.dev/paused" in release.live()["metadata"]["annotations"]
    assert release.live()["metadata"]["generation"] == generation

    app.rig.answer("approve", hold)
    release.await_paused(False)
    release.apply(releaseName="other", interval="5m")
    assert not release.paused
    app.uninstall()
    assert app.is_gone(objects.claim())
    assert [app.hold(state="done")["id"]] == [each["id"] for each in app.holds()]


def test_reject_stays_paused_until_the_change_is_reverted(release):
    app = release.app
    release.apply(chart={"spec": {"chart": "other"}})
    app.rig.answer("reject", app.hold("chart-name-changed"))
    app.rig.settle()
    assert release.paused
    assert app.namespace in app.rig.cli("holds").stdout
    release.apply()
    release.await_paused(False)
    app.assert_intact()


def test_resume_unpauses_and_an_uninstall_is_still_refused(release):
    app = release.app
    release.apply(releaseName="other")
    assert app.rig.answer("resume", app.hold())["state"] == "resumed"
    release.await_paused(False)
    release.apply(releaseName="other", interval="5m")
    assert not release.paused
    app.uninstall_is_refused()
    assert len(app.holds()) == 1
    app.assert_intact()


def test_a_pause_by_the_owner_is_never_lifted(release):
    release.apply(suspend=True, releaseName="other")
    assert release.app.hold()["pause"] == "already-paused"
    release.apply(suspend=True)
    release.app.hold(state="withdrawn")
    release.app.rig.settle()
    assert release.paused


def test_a_pause_that_the_owner_takes_over_stays(release):
    release.apply(releaseName="other")
    release.app.hold()
    release.apply(suspend=True)
    release.app.hold(state="withdrawn")
    release.app.rig.settle()
    assert release.paused


def test_a_dormant_mismatch_is_paused_when_its_owner_resumes(release):
    release.apply(suspend=True, releaseName="other")
    release.apply(suspend=False, releaseName="other")
    assert release.paused


def test_a_change_and_a_revert_that_were_made_while_helmhold_was_down_are_both_found(rig, release):
    other = rig.app()
    other.install()
    reverted = HelmRelease(other)
    reverted.apply(releaseName="other")
    rig.kill()
    release.apply(releaseName="other")
    reverted.apply()
    assert not release.paused
    rig.start()
    release.await_paused()
    assert release.app.hold("release-name-changed")["snapshot"]
    reverted.await_paused(False)


def test_protect_never_on_the_manager(rig):
    app = rig.app()
    app.install()
    release = HelmRelease(app, labels={"helmhold.dev/protect": "never"})
    release.apply(releaseName="other")
    assert not release.paused
    app.uninstall()
    assert app.holds() == []


def test_a_failed_upgrades_uninstall_pauses_the_manager_until_resume(release):
    app = release.app
    app.fail_upgrade()
    app.uninstall_is_refused()
    hold = app.hold("uninstall-on-failure")
    assert release.paused
    app.rig.answer("resume", hold)
    release.await_paused(False)
    app.assert_intact()
