"""Which edits of a profile's charts make Sveltos uninstall."""

from helmhold.managers.sveltos import Sveltos
from helmhold.model.case import Rule
from tests.support import objects
from tests.support.table import situations

DB, CACHE = ({"releaseName": name, "releaseNamespace": "shop"} for name in ("db", "cache"))


def summary(*charts):
    spec = {"clusterName": "edge", "clusterNamespace": "fleet", "clusterProfileSpec": {"helmCharts": list(charts)}}
    status = {"helmReleaseSummaries": [each | {"status": "Managing", "valuesHash": "aA=="} for each in (DB, CACHE)]}
    return objects.obj("config.projectsveltos.io/v1beta1", "ClusterSummary", "apps", spec=spec, status=status)


@situations(
    ("edited", "is_removed"),
    {
        "nothing changes": (summary(DB, CACHE), False),
        "the entry is removed": (summary(CACHE), True),
        "it is renamed": (summary(DB | {"releaseName": "db2"}, CACHE), True),
        "it gets another namespace": (summary(DB | {"releaseNamespace": "bank"}, CACHE), True),
        "it is set to uninstall": (summary(DB | {"helmChartAction": "Uninstall"}, CACHE), True),
        "its name becomes a template": (summary(DB | {"releaseName": "{{ .Cluster.metadata.name }}"}, CACHE), False),
    },
)
def test_which_edits_remove_a_release(edited, is_removed):
    risks = Sveltos().risks(edited, Sveltos().installed(summary(DB, CACHE)), {})
    assert [(risk.rule, risk.release.ref.name) for risk in risks] == [(Rule.CHART_REMOVED, "db")] * is_removed
