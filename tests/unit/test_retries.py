"""What real controllers' retries leave behind, and that it still reads as the same case."""

import pytest

from helmhold.managers.sveltos import Sveltos
from helmhold.model.history import History
from helmhold.model.record import RecordHead, Status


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


@pytest.mark.parametrize(("own_message", "at_risk"), [(None, False), ("the Service is invalid", True)])
def test_a_write_conflict_of_sveltos_is_no_failed_release(own_message, at_risk):
    conflict = 'Operation cannot be fulfilled on clustersummaries.config.projectsveltos.io "apps": it was modified'
    entry = {"releaseName": "db", "releaseNamespace": "shop"}
    status = {
        "featureSummaries": [{"featureID": "Helm", "consecutiveFailures": 1, "failureMessage": conflict}],
        "helmReleaseSummaries": [entry | {"status": "Managing", "valuesHash": "aA==", "failureMessage": own_message}],
    }
    summary = {"spec": {"clusterProfileSpec": {"helmCharts": [entry]}}, "status": status}
    assert bool(Sveltos().risks(summary, Sveltos().installed(summary), {})) == at_risk
