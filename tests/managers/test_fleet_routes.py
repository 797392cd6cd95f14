"""Real Helm makes the calls of Fleet's agent. tests/controllers has the same routes with the agent itself."""

from datetime import timedelta

import pytest

from helmhold.adapters.holds import Holds
from helmhold.gate.attempts.causes import cause_already_held
from helmhold.model.case import Rule
from tests.support import builders, objects

AGENT = ("--kube-as-user", "system:serviceaccount:cattle-fleet-system:fleet-agent", "--kube-as-group", "system:masters")
MARKS = "annotations: {fleet.cattle.io/bundle-id: %s, fleet.cattle.io/agent-namespace: %s}\n"


def mark(app, bundle_id, agent="cattle-fleet-system"):
    chart = app.chart / "Chart.yaml"
    chart.write_text(chart.read_text().partition("annotations:")[0] + MARKS % (bundle_id, agent))


@pytest.fixture
def bundle(rig):
    """Its id is its namespace's name, because the tests share a cluster."""
    app = rig.app(helm=4)
    mark(app, app.namespace)
    app.install(None, *AGENT)
    return app


def test_a_removed_bundle_is_named_and_its_approval_outlasts_the_agents_passes(rig, bundle):
    bundle.uninstall_is_refused(*AGENT)
    hold = bundle.hold("chart-removed")
    assert f"Fleet bundle {bundle.namespace}. helmhold cannot pause it, so the fix is upstream." in bundle.alert(
        "chart-removed"
    )
    assert hold["answers"] == ["approve", "reject", "hand-over"]
    bundle.assert_objects_intact()

    rig.answer("approve", hold)
    approved = Holds(rig.kube).get(hold["id"])
    assert approved.approved_until - approved.decision.at == timedelta(hours=24)
    bundle.uninstall(*AGENT)
    bundle.hold("chart-removed", "done")


def test_a_renamed_release_is_told_from_a_removed_one_and_is_handed_over(rig, bundle):
    # The gate refuses this install when it knows the agent.
    bundle.helm("install", "renamed", bundle.chart)
    bundle.uninstall_is_refused(*AGENT)
    hold = bundle.hold("release-name-changed")
    assert f"installed as release {bundle.namespace}/renamed" in hold["message"]

    rig.answer("hand-over", hold)
    bundle.hold("release-name-changed", "handed-over")
    assert "bundle-id" not in bundle.helm("get", "metadata", bundle.name, "-o", "json").stdout
    assert "bundle-id" in bundle.helm("get", "metadata", "renamed", "-o", "json").stdout
    bundle.assert_intact()


def test_the_install_after_a_rename_waits_for_the_one_yes_that_covers_the_uninstall_too(rig, bundle):
    renamed = ("install", "renamed", bundle.chart, *AGENT)
    assert "helmhold: held" in bundle.helm(*renamed, check=False).stderr
    assert bundle.helm("status", "renamed", check=False).returncode
    hold = bundle.hold("release-name-changed")
    bundle.uninstall_is_refused(*AGENT)
    bundle.assert_objects_intact()

    rig.answer("approve", hold)
    bundle.helm(*renamed)
    bundle.uninstall(*AGENT)
    assert len(bundle.holds()) == 1


def test_an_install_under_another_name_and_namespace_is_held_unless_it_is_another_agents(rig, bundle):
    # Only a watch leads to a release elsewhere, and the snapshot shows that helmhold has seen this one.
    bundle.await_snapshot(1)
    moved = rig.app(helm=4, name="moved")
    mark(moved, bundle.namespace)
    assert "helmhold: held" in moved.helm("install", moved.name, moved.chart, *AGENT, check=False).stderr
    assert f"release {moved.namespace}/moved" in bundle.hold("release-name-changed")["message"]

    mark(moved, bundle.namespace, "second")
    moved.install(None, *(word.replace("cattle-fleet-system", "second") for word in AGENT))


def test_a_release_with_no_data_is_renamed_freely_even_after_a_failed_upgrade(rig):
    app = rig.app(helm=4)
    mark(app, app.namespace)
    app.install([objects.config()], *AGENT)
    assert app.upgrade([objects.config(), objects.broken_service()], *AGENT, check=False).returncode
    assert app.history()[-1][1] == "failed"
    app.helm("install", "renamed", app.chart, *AGENT)
    assert not app.holds()


@pytest.mark.parametrize("rule", [Rule.CHART_REMOVED, Rule.RELEASE_NAME_CHANGED, Rule.UNINSTALL])
def test_the_later_of_an_install_and_a_clean_up_joins_the_hold_of_the_first(rule):
    first = builders.hold(builders.case(rule=rule), answer=None)
    ref = first.spec.release.ref
    cause = cause_already_held(ref, [first])
    assert (cause and cause.rule) == (None if rule == Rule.UNINSTALL else rule)
    assert cause_already_held(ref.model_copy(update={"name": "other"}), [first]) is None


def test_a_person_who_uninstalls_a_bundles_release_is_not_taken_for_the_agent(bundle):
    bundle.uninstall_is_refused()
    assert f"Fleet bundle {bundle.namespace}" in bundle.alert("uninstall")
    assert bundle.live(objects.claim())
