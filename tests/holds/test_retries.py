"""What real controllers' retries leave behind, and that it still reads as the same case."""

import pytest

from helmhold.managers.sveltos import Sveltos
from helmhold.model.history import History
from helmhold.model.record import RecordHead, Status

CONFLICT = 'Operation cannot be fulfilled on clustersummaries.config.projectsveltos.io "apps": it was modified'


def history(statuses):
    """Each record's UID is its revision."""
    numbered = enumerate(statuses.split(), start=1)
    return History(tuple(RecordHead.model_construct(uid=str(n), revision=n, status=Status(s)) for n, s in numbered))


@pytest.mark.parametrize(
    ("statuses", "anchor"),
    [
        ("superseded deployed failed failed", 2),
        ("failed", 1),
        ("failed failed pending-upgrade", 1),
        ("failed superseded failed failed", 3),
        ("superseded failed uninstalling", 3),
    ],
)
def test_a_failed_retry_does_not_move_the_anchor(statuses, anchor):
    assert history(statuses).anchor.revision == anchor


@pytest.mark.parametrize(
    ("statuses", "continues"),
    [
        ("deployed failed failed", True),
        ("deployed failed deployed", True),
        ("failed failed failed", True),
        # `uninstall --keep-history`, then `install --replace`.
        ("superseded superseded deployed", False),
        ("superseded superseded failed", False),
    ],
)
def test_install_with_replace_is_a_new_release_only_after_an_uninstall(statuses, continues):
    assert history(statuses).continues({"1", "2"}) == continues


@pytest.mark.parametrize(
    ("message", "reported", "at_risk"),
    [
        (CONFLICT, {}, False),
        (CONFLICT, {"failureMessage": "the Service is invalid"}, True),
        ("failed to delete release: cache", {}, False),
        ("the cluster is unreachable", {"chartName": "charts/db"}, False),
        # Before 1.7, nothing says which release failed.
        ("the Service is invalid", {}, True),
    ],
)
def test_sveltos_counts_failures_that_put_no_release_at_risk(message, reported, at_risk):
    entry = {"releaseName": "db", "releaseNamespace": "shop"}
    status = {
        "featureSummaries": [{"featureID": "Helm", "consecutiveFailures": 1, "failureMessage": message}],
        "helmReleaseSummaries": [entry | {"status": "Managing", "valuesHash": "aA=="} | reported],
    }
    summary = {"spec": {"clusterProfileSpec": {"helmCharts": [entry]}}, "status": status}
    assert bool(Sveltos().risks(summary, Sveltos().installed(summary), {})) == at_risk
