"""Fleet's agent: each loss without helmhold, then the same steps with it.

A held release keeps the agent's clean-up from the others, so each test settles its own.
"""

import pytest

from helmhold.sandbox.cluster import STORAGE_CLASS
from helmhold.sandbox.processes import wait_for
from tests.controllers import fleet
from tests.controllers.k3s import K3s
from tests.controllers.release import PATIENCE, Release, await_state, new_namespace
from tests.controllers.test_k3s import Chart
from tests.support.disks import Disk

ON_DISK = {"storageClass": STORAGE_CLASS}


@pytest.fixture(scope="module")
def agent(home):
    return fleet.start_agent(home)


@pytest.fixture
def deployed(home, agent):
    release = Release(home, new_namespace(home))
    bundle = fleet.Bundle(home, f"shop-{release.namespace}")
    bundle.deploy(release.namespace, release.name, ON_DISK)
    release.remember()
    return bundle, release, Disk(release, release.name)


def await_passes(agent, count=2):
    """Until the clean-up has been refused that many more times."""
    text = "failed to cleanup orphaned releases"
    before = agent.output().count(text)
    wait_for(lambda: agent.output().count(text) >= before + count, "the agent's clean-up", PATIENCE)


def await_clean_up_of_another(home):
    """The clean-up alone removes a renamed release, and gets to this one last, because it goes by name."""
    marker = Release(home, new_namespace(home), "zz-marker")
    bundle = fleet.Bundle(home, f"marker-{marker.namespace}")
    for name in (marker.name, "renamed"):
        bundle.deploy(marker.namespace, name, {"claim": False})
    wait_for(lambda: not marker.records(), "the agent's clean-up", PATIENCE)
    assert not marker.questions()


@pytest.mark.usefixtures("unguarded")
class TestUnguarded:
    def test_a_removed_bundle_wipes_the_claim(self, deployed):
        bundle, release, disk = deployed
        bundle.remove()
        release.await_lost()
        disk.await_wiped()

    def test_the_clean_up_wipes_the_claim_of_a_renamed_release(self, deployed):
        bundle, release, disk = deployed
        bundle.deploy(release.namespace, "renamed", ON_DISK)
        release.await_lost()
        disk.await_wiped()


@pytest.mark.usefixtures("guarded")
class TestGuarded:
    def test_a_removed_bundle_is_held_through_the_clean_up_which_then_uses_the_approval(self, agent, deployed):
        bundle, release, disk = deployed
        bundle.remove()
        hold = release.hold("chart-removed")
        assert f"bundle {bundle.key.name}" in hold["message"]
        await_passes(agent)
        release.assert_intact()
        disk.assert_in_use()
        assert len(release.questions()) == 1

        release.approve(hold)
        disk.await_released()

    def test_a_bundle_that_is_put_back_ends_the_hold(self, deployed):
        bundle, release, disk = deployed
        bundle.remove()
        hold = release.hold("chart-removed")
        bundle.deploy(release.namespace, release.name, ON_DISK)
        await_state(release.rig, hold, "withdrawn")
        release.assert_intact()
        disk.assert_in_use()

    @pytest.mark.parametrize("change", ["name", "namespace", "name and namespace"])
    def test_a_moved_release_is_installed_only_after_the_one_yes(self, agent, deployed, change):
        bundle, release, disk = deployed
        namespace = release.namespace if change == "name" else new_namespace(release.rig)
        moved = Release(release.rig, namespace, release.name if change == "namespace" else "renamed")
        bundle.write(moved.namespace, moved.name, ON_DISK)
        # The clean-up can come before the install, and then cannot tell a move from a removal.
        hold = release.hold()
        moving = "release-namespace-changed" if change == "namespace" else "release-name-changed"
        assert hold["rule"] in (moving, "chart-removed")
        await_passes(agent, 1)
        release.assert_intact()
        disk.assert_in_use()
        assert not moved.records()

        release.approve(hold)
        moved.await_deployed()

    def test_a_held_release_is_handed_over_and_the_agent_forgets_it(self, home, deployed):
        bundle, release, disk = deployed
        bundle.remove()
        hold = home.answer("hand-over", release.hold("chart-removed"))
        await_state(home, hold, "handed-over")
        await_clean_up_of_another(home)
        release.helm("upgrade", release.name, fleet.CHART, "--reuse-values", "--set=port=7000", "--force-conflicts")
        release.assert_upgraded(7000)
        disk.assert_in_use()

    def test_a_hand_over_by_name_lets_the_bundle_go_with_no_question(self, home, deployed):
        bundle, release, disk = deployed
        await_state(home, home.json("hand-over", release.name, "-n", release.namespace, "--yes"), "handed-over")
        bundle.remove()
        await_clean_up_of_another(home)
        release.assert_intact()
        disk.assert_in_use()
        assert len(release.questions()) == 1

    def test_a_release_moves_from_a_helm_chart_to_fleet(self, home, agent):
        with K3s(home.sandbox) as k3s:
            chart = Chart(home, k3s)
            chart.edit(ON_DISK)
            chart.install()
            release = chart.release
            disk = Disk(release, release.name)
            hold = home.json("hand-over", release.name, "-n", release.namespace, "--yes")
            await_state(home, hold, "handed-over")
        # Fleet keeps a release's apply method, and a server-side apply would conflict with the fields that Helm owns.
        release.helm("rollback", release.name, "1", "--server-side=false")
        fleet.Bundle(home, release.name).deploy(release.namespace, release.name, ON_DISK | {"port": 7000})
        release.await_deployed(7000)
        assert release.records()[-1]["labels"]["version"] == "3"
        release.assert_objects_intact()
        disk.assert_in_use()
