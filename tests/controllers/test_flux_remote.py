"""A HelmRelease with spec.kubeConfig. The question is asked once, beside the records."""

import pytest

from tests.controllers import cluster
from tests.controllers.charts import BROKEN
from tests.controllers.flux_changes import UNINSTALLS_FAILED_UPGRADE, helm_release
from tests.controllers.release import Release, await_hold, await_state, questions
from tests.support import objects

REMOTE = {"kubeConfig": {"secretRef": {"name": "edge"}}}
RENAMED = {"releaseName": "postgres"}
NEW_PORT = {"values": {"port": 6000}}


@pytest.fixture(autouse=True)
def _installed_on_edge(site, edge, request):
    """Comes after `guarded` or `unguarded`, whichever the test has."""
    request.getfixturevalue("guarded" if "guarded" in request.fixturenames else "unguarded")
    kubeconfig = cluster.admin_account(edge.sandbox, site.namespace, "flux").read_text()
    site.apply(objects.within(site.namespace, objects.obj("v1", "Secret", "edge", stringData={"value": kubeconfig})))
    site.release = Release(edge, site.namespace)
    site.install(remote(site))


def remote(site, *patches):
    return helm_release(site.namespace, REMOTE, UNINSTALLS_FAILED_UPGRADE, *patches)


def approve_at_the_records(site, hold):
    """That one answer lets Flux go on at home, and lets its uninstall through."""
    asked = questions(site.rig, site.namespace)
    at_edge = site.release.hold(hold["rule"])
    assert at_edge["snapshot"]
    site.release.assert_intact()
    site.release.approve(at_edge)
    await_state(site.rig, hold, "done")
    assert questions(site.rig, site.namespace) == asked


@pytest.mark.usefixtures("unguarded")
class TestWithoutHelmhold:
    @pytest.mark.parametrize("edit", [RENAMED, {"values": BROKEN}], ids=["retarget", "failed-upgrade"])
    def test_an_edit_uninstalls(self, site, edit):
        site.apply(remote(site, edit))
        site.release.await_lost()

    def test_deletion_uninstalls(self, site):
        site.kubectl("delete", "helmrelease", "db")
        site.release.await_lost()


@pytest.mark.usefixtures("guarded")
class TestWithHelmhold:
    def test_a_retarget_is_paused_at_home_and_held_at_the_records(self, site):
        site.apply(remote(site, RENAMED))
        first = await_hold(site.rig, site.namespace, "release-name-changed")
        assert first["snapshot"] is None
        assert f"Secret {site.namespace}/edge" in " ".join(site.rig.cli("show", first["id"]).stdout.split())
        assert site.suspended
        site.release.hold("release-name-changed")

        site.apply(remote(site, NEW_PORT))
        site.release.assert_upgraded(6000)
        await_state(site.rig, first, "withdrawn")
        site.await_ready()
        site.release.hold("release-name-changed", "withdrawn")

        site.apply(remote(site, NEW_PORT, RENAMED))
        approve_at_the_records(site, await_hold(site.rig, site.namespace, "release-name-changed"))
        site.await_ready()

    def test_deletion_is_refused_at_home_and_held_at_the_records(self, site):
        assert site.kubectl("delete", "helmrelease", "db", check=False).returncode
        approve_at_the_records(site, await_hold(site.rig, site.namespace, "manager-deleted"))
        site.await_gone()

    def test_remediation_is_held_at_the_records_alone_and_can_be_fixed_forward(self, site):
        site.apply(remote(site, {"values": BROKEN}))
        site.release.hold("uninstall-on-failure")
        site.release.assert_intact()
        site.apply(remote(site, NEW_PORT))
        site.release.assert_upgraded(6000)
        assert len(site.release.questions()) == 1

    def test_approved_remediation_goes_through_at_the_next_retry(self, site):
        site.apply(remote(site, {"values": BROKEN}))
        site.release.approve(site.release.hold("uninstall-on-failure"))
        assert not questions(site.rig, site.namespace)
