"""The management cluster's side of Sveltos. To the managed cluster it is one more Helm client."""

import pytest

from tests.support import objects
from tests.support.managers import ClusterSummary


@pytest.fixture
def summary(rig):
    return ClusterSummary(rig.app())


def test_the_failure_counter_pauses_the_summary_and_says_how_far_that_reaches(summary):
    app = summary.app
    summary.report(summary.entries, failures=1)
    alert = app.alert("uninstall-on-failure (waiting)")
    assert summary.paused
    assert "(2 charts), and nothing on other clusters" in alert
    assert f"The records are in managed cluster {app.namespace}/edge-1" in alert
    assert objects.SECRET_VALUE not in app.rig.output()
    # The profile's reconciler replaces a summary's annotations with its own.
    summary.patch({"metadata": {"annotations": None}})
    assert summary.paused
    app.rig.answer("resume", app.hold())
    assert not summary.paused
    assert "projectsveltos.io/retrigger" in summary.live()["metadata"]["annotations"]


def test_an_entry_that_is_set_to_uninstall_is_stored_paused(summary):
    app, (database, cache) = summary.app, summary.entries
    edited = [database | {"helmChartAction": "Uninstall"}, cache]
    assert "no longer lists" in summary.list_charts(edited).stderr
    assert summary.paused
    assert app.hold("chart-removed")["release"] == "db"
    summary.list_charts(summary.entries)
    summary.await_paused(False)

    summary.list_charts(edited)
    app.rig.answer("approve", app.hold())
    assert not summary.paused
    summary.report([cache])
    app.hold(state="done")


def test_a_cluster_that_stops_matching_is_held_and_can_be_handed_over(summary):
    assert "stops matching" in summary.delete(check=False).stderr
    hold = summary.app.hold("manager-deleted")
    assert [release["name"] for release in hold["releases"]] == ["cache", "db"]
    assert summary.app.rig.answer("hand-over", hold)["state"] == "handed-over"
    assert summary.live() is None


def test_hand_over_by_name(summary):
    result = summary.app.rig.cli("hand-over", "db", "-n", summary.app.namespace, "--yes")
    assert "(2 charts)" in result.stderr
    assert summary.live() is None


def test_from_1_14_on_a_failure_pauses_nothing(summary):
    rig = summary.app.rig
    controller = objects.deployment("addon-controller", 0, "projectsveltos/addon-controller:v1.14.0")
    rig.apply(objects.obj("v1", "Namespace", "projectsveltos"), objects.within("projectsveltos", controller))
    try:
        summary.report(summary.entries, failures=3)
        rig.settle()
        assert not summary.paused
    finally:
        rig.sandbox.kubectl("-n", "projectsveltos", "delete", "deployment", "addon-controller")
