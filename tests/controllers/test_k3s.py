"""k3s's helm-controller and klipper-helm's script: each loss without helmhold, then the same steps with it."""

import json

import pytest

from helmhold.adapters.holds import Holds
from helmhold.holds.answering import answer_hold
from helmhold.managers.k3s import K3s as K3sManager
from helmhold.model.base import annotations_of
from helmhold.model.decision import Answer
from helmhold.model.keys import ObjectKey
from helmhold.sandbox.cluster import ADMIN
from helmhold.sandbox.processes import wait_for
from tests.controllers import cluster
from tests.controllers.charts import BROKEN, CHART
from tests.controllers.k3s import HELM_CHART, NAMESPACE, K3s, chart_content
from tests.controllers.moved import DATABASE, Database
from tests.controllers.release import PATIENCE, Release, await_state, new_namespace
from tests.support import objects

NEW_PORT = {"port": 6000}
# A HelmChartConfig's own failurePolicy defaults to reinstall, and wins.
POLICIES = pytest.mark.parametrize("overridden", [False, True], ids=["default-policy", "abort-undone-by-config"])


class Chart:
    """A HelmChart in kube-system, installed into a namespace of its own."""

    def __init__(self, rig, k3s):
        self.rig = rig
        self.k3s = k3s
        namespace = new_namespace(rig)
        self.name = f"db-{namespace}"
        self.release = Release(rig, namespace, self.name)
        self._spec = {"chartContent": chart_content(CHART), "targetNamespace": namespace}

    def install(self, overridden=False):
        if overridden:
            self.configure(valuesContent="unused: true")
        self.edit(**({"failurePolicy": "abort"} if overridden else {}))
        assert self.run_job().returncode == 0
        self.release.remember()

    def edit(self, values=None, **spec):
        self._spec |= spec | ({"valuesContent": json.dumps(values)} if values else {})
        return self._apply("HelmChart", self._spec)

    def configure(self, **spec):
        self._apply("HelmChartConfig", spec)

    def delete(self):
        return self.rig.sandbox.kubectl("delete", HELM_CHART, self.name, "-n", NAMESPACE, "--wait=false", check=False)

    def run_job(self, action="install"):
        run = self.k3s.run_job(self.name, action=action, timeout=PATIENCE)
        print(f"{action} Job: exit {run.returncode}, {run.termination_message!r}")
        return run

    def fail_upgrade_and_reinstall(self):
        self.edit(BROKEN)
        assert self.run_job().returncode != 0
        # The container's restart finds a revision that it does not expect, and leaves it to a new Job.
        assert "does not match expected revision" in self.run_job().termination_message
        assert "Uninstalling failed helm chart" in self.run_job().termination_message

    def live(self):
        return self.rig.kube.get(ObjectKey.at(K3sManager.kind, self.name, NAMESPACE))

    @property
    def paused(self):
        return "helmcharts.helm.cattle.io/unmanaged" in annotations_of(self.live())

    def await_no_job(self):
        name = f"helm-install-{self.name}"
        wait_for(lambda: not cluster.get(self.rig.sandbox, "job", name, NAMESPACE), "the Job to go", PATIENCE)

    def await_gone(self):
        wait_for(lambda: not self.live(), "the HelmChart to go", PATIENCE)

    def finish_deletion(self):
        self.run_job("delete")
        self.release.await_lost()
        self.await_gone()

    def _apply(self, kind, spec):
        manifest = objects.obj("helm.cattle.io/v1", kind, self.name, spec=spec)
        return cluster.apply(self.rig.sandbox, objects.within(NAMESPACE, manifest))


@pytest.fixture(scope="module")
def k3s(home):
    with K3s(home.sandbox) as controller:
        yield controller


@pytest.fixture
def chart(home, k3s):
    return Chart(home, k3s)


def move_to_another_namespace(chart):
    """Returns what kubectl printed. The old release is left running, beside a new and empty one."""
    moved = Release(chart.rig, new_namespace(chart.rig), chart.name)
    printed = chart.edit(targetNamespace=moved.namespace).stderr
    chart.run_job()
    moved.await_deployed()
    chart.release.assert_intact()
    return printed


@pytest.mark.usefixtures("unguarded")
class TestWithoutHelmhold:
    def test_deletion_uninstalls(self, chart):
        chart.install()
        assert chart.delete().returncode == 0
        chart.finish_deletion()

    @POLICIES
    def test_one_failed_upgrade_reinstalls(self, chart, overridden):
        chart.install(overridden)
        chart.fail_upgrade_and_reinstall()
        chart.release.await_lost()

    def test_a_changed_target_namespace_silently_orphans_the_release(self, chart):
        chart.install()
        assert not move_to_another_namespace(chart)


@pytest.mark.usefixtures("guarded")
class TestWithHelmhold:
    def test_a_changed_target_namespace_is_held_and_can_be_migrated(self, chart):
        chart.edit({"fullnameOverride": "db"}, chartContent=chart_content(DATABASE))
        assert chart.run_job().returncode == 0
        rig, target = chart.rig, new_namespace(chart.rig)
        database = Database(rig, chart.release.namespace, "db")
        assert "is stored paused" in chart.edit(targetNamespace=target).stderr
        hold = chart.release.hold("release-namespace-changed")
        assert {item["fate"] for item in hold["stakes"]["data"]} == {"cut-off"}

        holds = Holds(rig.kube)
        answer_hold(holds, hold["id"], holds.get(hold["id"]).question, Answer.MIGRATE, ADMIN, "cli")
        assert "plans the migration" in chart.run_job().output
        wait_for(lambda: holds.get(hold["id"]).status.migration.phase == "installing", "the move", PATIENCE)
        assert chart.run_job().returncode == 0
        await_state(rig, hold, "migrated")
        database.assert_at(target, "db")

        chart.edit({"fullnameOverride": "db"} | NEW_PORT)
        chart.run_job()
        database.await_port(6000)

    def test_deletion_is_refused_until_approved(self, chart):
        chart.install()
        assert "helmhold: held in Hold" in chart.delete().stderr
        chart.rig.answer("reject", chart.release.hold("manager-deleted"))
        chart.edit(NEW_PORT)
        chart.run_job()
        chart.release.assert_upgraded(6000)

        assert chart.delete().returncode
        chart.release.approve(chart.release.hold("manager-deleted"), chart.finish_deletion)

    @POLICIES
    def test_reinstall_is_held_and_resumes_only_once_it_will_not_uninstall(self, chart, overridden):
        chart.install(overridden)
        chart.fail_upgrade_and_reinstall()
        hold = chart.release.hold("uninstall-on-failure")
        assert f"{'HelmChartConfig' if overridden else 'HelmChart'} {NAMESPACE}/" in hold["message"]
        chart.await_no_job()
        chart.release.assert_intact()

        chart.edit(NEW_PORT)
        assert "would uninstall" in chart.rig.cli("resume", hold["id"], "--yes", exit_code=1).output
        assert chart.paused

        (chart.configure if overridden else chart.edit)(failurePolicy="retry")
        chart.run_job()
        chart.release.assert_upgraded(6000)
        assert not chart.paused
        assert len(chart.release.questions()) == 1

    def test_approval_lets_the_reinstall_run(self, chart):
        def reinstall():
            chart.run_job()
            chart.release.await_lost()
            chart.release.await_deployed(6000)

        chart.install()
        chart.fail_upgrade_and_reinstall()
        hold = chart.release.hold("uninstall-on-failure")
        chart.await_no_job()
        chart.edit(NEW_PORT)
        chart.release.approve(hold, reinstall)

    def test_a_fresh_failed_install_is_reinstalled_unasked(self, chart):
        chart.edit(BROKEN)
        assert chart.run_job().returncode != 0
        chart.edit(NEW_PORT)
        assert "Uninstalling failed helm chart" in chart.run_job().termination_message
        chart.release.await_deployed(6000)
        assert not chart.release.questions()

    def test_hand_over_by_name_leaves_the_release_to_plain_helm(self, chart):
        chart.install(overridden=True)
        hold = chart.rig.json("hand-over", chart.name, "-n", chart.release.namespace, "--yes")
        chart.await_gone()
        await_state(chart.rig, hold, "handed-over")
        for kind, name in (("job", f"helm-delete-{chart.name}"), ("helmchartconfig", chart.name)):
            assert not cluster.get(chart.rig.sandbox, kind, name, NAMESPACE)
        chart.release.assert_plain_helm_upgrades()
        assert chart.release.statuses() == ["superseded", "deployed"]

    def test_a_refused_deletion_is_answered_with_hand_over(self, chart):
        chart.install()
        assert chart.delete().returncode
        hold = chart.release.hold("manager-deleted")
        chart.rig.answer("hand-over", hold)
        chart.await_gone()
        await_state(chart.rig, hold, "handed-over")
        chart.release.assert_plain_helm_upgrades()
