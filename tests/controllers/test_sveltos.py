"""Sveltos's addon-controller before 1.14, with a management and a managed cluster.

Each loss is shown without helmhold, then with one in each cluster. Sveltos retries after 10 to 60 seconds.
"""

import json
import time

import pytest

from helmhold.managers.sveltos import Sveltos as SveltosManager
from helmhold.model.base import annotations_of, dig
from helmhold.sandbox.processes import wait_for
from tests.controllers import cluster
from tests.controllers.charts import BROKEN, CHART
from tests.controllers.release import PATIENCE, Release, await_hold, await_state, new_namespace, questions
from tests.controllers.sveltos import Sveltos, chart_entry
from tests.support import objects

pytestmark = pytest.mark.timeout(900)

NEW_PORT = {"port": 6000}
SEVERAL_RETRIES = 300


class Profile:
    """A ClusterProfile with releases `db` and `cache`, which selects the managed cluster by a label of its own."""

    def __init__(self, home, edge, sveltos, repository):
        self.home = home
        self.sveltos = sveltos
        self.repository = repository
        self.name = self.namespace = new_namespace(edge)
        self.release = Release(edge, self.namespace)

    def install(self):
        self.label(f"{self.name}=yes")
        self.apply()
        self.sveltos.wait_provisioned(self.name, "edge", timeout=PATIENCE)
        self.release.await_deployed()
        self.release.remember()

    def apply(self, values=None, version="1.0.0", listed=True):
        db = self._entry("db", version, values or {})
        charts = [*([db] if listed else []), self._entry("cache", "1.0.0", {"claim": False})]
        spec = {"clusterSelector": {"matchLabels": {self.name: "yes"}}, "helmCharts": charts}
        manifest = objects.obj("config.projectsveltos.io/v1beta1", "ClusterProfile", self.name, spec=spec)
        cluster.apply(self.home.sandbox, manifest)

    def label(self, change):
        self.home.sandbox.kubectl("label", "sveltoscluster", "edge", change)

    def stop_matching(self):
        self.label(f"{self.name}-")

    def interrupt_an_upgrade(self):
        """Kill Helm while it waits for a claim that never binds. Returns the UID of the record that it leaves."""
        sandbox = self.release.rig.sandbox
        command = [
            sandbox.binaries.helm(4),
            "upgrade",
            "db",
            CHART,
            "-n",
            self.namespace,
            "--wait",
            "--force-conflicts",
        ]
        helm = sandbox.spawn("helm", command)
        helm.wait_until(lambda: self.release.statuses()[-1] == "pending-upgrade", "the upgrade to begin")
        helm.kill()
        return self.release.records()[-1]["uid"]

    def await_record_gone(self, uid):
        wait_for(lambda: uid not in [r["uid"] for r in self.release.records()], "the record to go", SEVERAL_RETRIES)

    def await_quiet(self):
        """The pause does not cancel a Helm call that is already queued, and nothing shows that one is."""
        seen = None
        while seen != (seen := self.release.statuses()):
            time.sleep(15)

    def summary(self):
        return self.sveltos.summary(self.name, "edge")

    @property
    def paused(self):
        return "cluster.x-k8s.io/paused" in annotations_of(self.summary())

    def await_summary_gone(self):
        wait_for(lambda: not self.summary(), "the ClusterSummary to go", SEVERAL_RETRIES)

    def hold(self, rule):
        """In the management cluster."""
        return await_hold(self.home, self.namespace, rule, timeout=SEVERAL_RETRIES)

    def approve_at_the_records(self, hold):
        """That one answer lets Sveltos go on in the management cluster, and lets its uninstall through."""
        asked = questions(self.home, self.namespace)
        at_edge = self.release.hold(hold["rule"])
        assert at_edge["snapshot"]
        self.release.assert_intact()
        self.release.approve(at_edge, lambda: self.release.await_lost(SEVERAL_RETRIES))
        assert questions(self.home, self.namespace) == asked

    def assert_nothing_is_asked_at_the_records(self):
        assert {hold["state"] for hold in self.release.rig.holds(self.namespace)} <= {"withdrawn"}

    def retire(self):
        """Stop its retries, which would slow the later tests."""
        if summary := self.summary():
            print(summary["metadata"].get("annotations"), summary.get("status"))
            for kind, name, pause in (
                ("clusterprofile", self.name, "profile.projectsveltos.io/paused"),
                ("clustersummary", summary["metadata"]["name"], SveltosManager.pause.annotation),
            ):
                self.home.sandbox.kubectl("annotate", kind, name, f"{pause}=true", "--overwrite", check=False)

    def _entry(self, release, version, values):
        return chart_entry(self.repository, "db", version, release, self.namespace, values=json.dumps(values))


@pytest.fixture(scope="module")
def sveltos(home, edge, repository):
    for version in ("1.0.0", "1.1.0"):
        repository.publish(CHART, version=version)
    with Sveltos(home.sandbox) as controller:
        controller.register(edge.sandbox, "edge", {})
        yield controller


@pytest.fixture
def profile(home, edge, sveltos, repository):
    found = Profile(home, edge, sveltos, repository)
    yield found
    found.retire()


@pytest.mark.usefixtures("unguarded")
class TestWithoutHelmhold:
    def test_consecutive_failures_uninstall(self, profile):
        profile.install()
        profile.apply(BROKEN)
        profile.release.await_lost(SEVERAL_RETRIES)

    def test_a_removed_entry_is_uninstalled(self, profile):
        profile.install()
        profile.apply(listed=False)
        profile.release.await_lost()

    def test_a_cluster_that_stops_matching_loses_its_releases(self, profile):
        profile.install()
        profile.stop_matching()
        profile.release.await_lost()

    def test_a_pending_record_is_deleted(self, profile):
        profile.install()
        pending = profile.interrupt_an_upgrade()
        profile.apply(NEW_PORT, "1.1.0")
        profile.await_record_gone(pending)


@pytest.mark.usefixtures("guarded")
class TestWithHelmhold:
    def test_failures_pause_the_summary_and_can_be_fixed_forward(self, profile):
        profile.install()
        profile.apply(BROKEN)
        hold = profile.hold("uninstall-on-failure")
        assert profile.paused
        assert "(2 charts), and nothing on other" in " ".join(profile.home.cli("show", hold["id"]).stdout.split())
        profile.release.assert_intact()

        profile.await_quiet()
        profile.release.helm("rollback", "db", "1", "--force-conflicts")
        profile.apply(NEW_PORT)
        wait_for(lambda: "6000" in json.dumps(dig(profile.summary(), "spec")), "the summary to follow", PATIENCE)
        assert profile.paused
        profile.home.answer("resume", hold)
        # Sveltos prunes to two records, so the first one is gone by now.
        profile.release.await_deployed(6000)
        profile.release.assert_objects_intact()
        profile.sveltos.wait_provisioned(profile.name, "edge", timeout=PATIENCE)
        assert len(questions(profile.home, profile.namespace)) == 1
        profile.assert_nothing_is_asked_at_the_records()

    def test_the_uninstall_after_failures_goes_through_once_approved(self, profile):
        profile.install()
        profile.apply(BROKEN)
        hold = profile.hold("uninstall-on-failure")
        profile.approve_at_the_records(hold)

    def test_a_removed_entry_is_stored_paused_until_put_back_or_approved(self, profile):
        profile.install()
        profile.apply(listed=False)
        first = profile.hold("chart-removed")
        assert profile.paused
        profile.apply(NEW_PORT)
        profile.release.assert_upgraded(6000)
        await_state(profile.home, first, "withdrawn")
        profile.sveltos.wait_provisioned(profile.name, "edge", timeout=PATIENCE)

        profile.apply(listed=False)
        hold = profile.hold("chart-removed")
        profile.approve_at_the_records(hold)
        await_state(profile.home, hold, "done")

    def test_a_cluster_that_stops_matching_keeps_its_releases_until_approved(self, profile):
        profile.install()
        profile.stop_matching()
        hold = profile.hold("manager-deleted")
        profile.release.assert_intact()
        profile.approve_at_the_records(hold)
        profile.await_summary_gone()
        await_state(profile.home, hold, "done")

    def test_a_cluster_that_matches_again_upgrades_again(self, profile):
        profile.install()
        profile.stop_matching()
        hold = profile.hold("manager-deleted")
        profile.label(f"{profile.name}=yes")
        profile.home.answer("reject", hold)
        profile.apply(NEW_PORT)
        profile.release.assert_upgraded(6000)

    def test_the_deletion_of_a_pending_record_is_held_until_approved(self, profile):
        profile.install()
        pending = profile.interrupt_an_upgrade()
        profile.apply(NEW_PORT, "1.1.0")
        hold = profile.release.hold("record-deleted", timeout=SEVERAL_RETRIES)
        assert profile.release.statuses() == ["deployed", "pending-upgrade"]
        # The failures that follow pause the summary, which the management cluster cannot tell from any others.
        at_home = profile.hold("uninstall-on-failure")
        profile.release.approve(hold, lambda: profile.await_record_gone(pending))
        profile.home.answer("resume", at_home)
        profile.release.assert_upgraded(6000)

    def test_hand_over_by_name_leaves_the_release_to_plain_helm(self, profile):
        profile.install()
        hold = profile.home.json("hand-over", "db", "-n", profile.namespace, "--yes")
        profile.await_summary_gone()
        await_state(profile.home, hold, "handed-over")
        wait_for(lambda: not cluster.get(profile.home.sandbox, "clusterprofile", profile.name), "the profile to go")
        profile.release.assert_plain_helm_upgrades()
        assert not profile.release.questions()

    def test_a_cluster_that_stops_matching_is_answered_with_hand_over(self, profile):
        profile.install()
        profile.stop_matching()
        hold = profile.hold("manager-deleted")
        profile.home.answer("hand-over", hold)
        profile.await_summary_gone()
        await_state(profile.home, hold, "handed-over")
        profile.release.assert_plain_helm_upgrades()
        profile.assert_nothing_is_asked_at_the_records()
