"""Real Helm makes the calls of Fleet's agent. tests/controllers has the same routes with the agent itself."""

from datetime import timedelta

import pytest

from helmhold.adapters.holds import Holds
from tests.support import objects

AGENT = ("--kube-as-user", "system:serviceaccount:cattle-fleet-system:fleet-agent", "--kube-as-group", "system:masters")
MARKS = "annotations: {fleet.cattle.io/bundle-id: shop-db, fleet.cattle.io/agent-namespace: cattle-fleet-system}\n"


@pytest.fixture
def bundle(rig):
    app = rig.app(helm=4)
    with (app.chart / "Chart.yaml").open("a") as chart:
        chart.write(MARKS)
    app.install(None, *AGENT)
    return app


def test_a_removed_bundle_is_named_and_its_approval_outlasts_the_agents_passes(rig, bundle):
    bundle.uninstall_is_refused(*AGENT)
    hold = bundle.hold("chart-removed")
    assert "Fleet bundle shop-db. helmhold cannot pause it, so the fix is upstream." in bundle.alert("chart-removed")
    assert hold["answers"] == ["approve", "reject", "hand-over"]
    bundle.assert_objects_intact()

    rig.answer("approve", hold)
    approved = Holds(rig.kube).get(hold["id"])
    assert approved.approved_until - approved.decision.at == timedelta(hours=24)
    bundle.uninstall(*AGENT)
    bundle.hold("chart-removed", "done")


def test_a_renamed_release_is_told_from_a_removed_one_and_is_handed_over(rig, bundle):
    bundle.helm("install", "renamed", bundle.chart, *AGENT)
    bundle.uninstall_is_refused(*AGENT)
    hold = bundle.hold("release-name-changed")
    assert f"installed as release {bundle.namespace}/renamed" in hold["message"]

    rig.answer("hand-over", hold)
    bundle.hold("release-name-changed", "handed-over")
    assert "bundle-id" not in bundle.helm("get", "metadata", bundle.name, "-o", "json").stdout
    assert "bundle-id" in bundle.helm("get", "metadata", "renamed", "-o", "json").stdout
    bundle.assert_intact()


def test_a_person_who_uninstalls_a_bundles_release_is_not_taken_for_the_agent(bundle):
    bundle.uninstall_is_refused()
    assert "Fleet bundle shop-db" in bundle.alert("uninstall")
    assert bundle.live(objects.claim())
