"""Verdicts on HelmCharts, profiles and summaries."""

import pytest

from tests.check.support import compare, labelled, obj

DB = {"releaseName": "db", "releaseNamespace": "shop", "chartName": "charts/db", "chartVersion": "1"}
PROD = {"matchLabels": {"env": "prod"}}
PROD_EU = {"matchLabels": {"env": "prod", "region": "eu"}}
LEAVES = {"stopMatchingBehavior": "LeavePolicies"}
EDGE = {"kind": "SveltosCluster", "name": "edge", "namespace": "fleet"}


def chart(name="db", kind="HelmChart", **spec):
    return obj("helm.cattle.io/v1", kind, name, spec=({"chart": "db"} if kind == "HelmChart" else {}) | spec)


def config(**spec):
    return chart(kind="HelmChartConfig", **spec)


def profile(charts=(DB,), selector=PROD, name="apps", kind="ClusterProfile", **spec):
    spec = {"clusterSelector": selector, "helmCharts": list(charts)} | spec
    return obj("config.projectsveltos.io/v1beta1", kind, name, "fleet" if kind == "Profile" else None, spec=spec)


def summary(charts):
    spec = {"clusterName": "edge", "clusterProfileSpec": {"helmCharts": charts}}
    return obj("config.projectsveltos.io/v1beta1", "ClusterSummary", "apps-edge", "fleet", spec=spec)


def cluster(**labels):
    return labelled(obj("lib.projectsveltos.io/v1beta1", "SveltosCluster", "edge", "fleet"), labels)


def among(*values):
    return {"matchExpressions": [{"key": "env", "operator": "In", "values": list(values)}]}


ABORTS = chart(failurePolicy="abort")
TEMPLATED = DB | {"releaseName": "{{ .Cluster.metadata.name }}"}
CASES = {
    "k3s untouched": (chart(), chart(), "no-change"),
    "k3s version": (chart(), chart(version="2"), "upgrade"),
    "k3s another chart": (chart(), chart(chart="pg"), "upgrade uninstall-on-failure"),
    "k3s deleted": (chart(), [], "uninstall manager-deleted"),
    "k3s renamed": (chart(), chart("pg"), "uninstall install manager-deleted"),
    "k3s retargeted": (chart(), chart(targetNamespace="x"), "install no-change release-orphaned"),
    "k3s variable": (chart(), chart(targetNamespace="${NS}"), "unknown unknown"),
    "k3s config": ([chart(), config(valuesContent="a: 1")], [chart(), config(valuesContent="a: 2")], "upgrade"),
    "k3s config cancels abort": (ABORTS, [ABORTS, config(valuesContent="a: 1")], "upgrade uninstall-on-failure"),
    "k3s config of a packaged chart": (config(valuesContent="a: 1"), config(valuesContent="a: 2"), "upgrade"),
    "k3s namespace": ([chart(), obj("v1", "Namespace", "shop", None)], chart(), "uninstall namespace-deleted"),
    "untouched": (profile(), profile(), "no-change"),
    "version": (profile(), profile([DB | {"chartVersion": "2"}]), "upgrade"),
    "entry removed": (profile(**LEAVES), profile([], **LEAVES), "uninstall chart-removed"),
    "entry renamed": (profile(), profile([DB | {"releaseName": "pg"}]), "uninstall install chart-removed"),
    "action": (profile(), profile([DB | {"helmChartAction": "Uninstall"}]), "uninstall chart-removed"),
    "dry run": (profile(), profile([], syncMode="DryRun"), "no-change chart-removed"),
    "name templated": (profile(), profile([TEMPLATED]), "unknown install unknown"),
    "template untouched": (profile([TEMPLATED]), profile([TEMPLATED]), "no-change"),
    "removed beside a template": (profile([DB, TEMPLATED]), profile([TEMPLATED]), "uninstall no-change chart-removed"),
    "deleted": (profile(kind="Profile"), [], "uninstall manager-deleted"),
    "deleted, leaving": (profile(**LEAVES), [], "no-change release-orphaned"),
    "renamed": (profile(), profile(name="data"), "unknown install unknown"),
    "selector narrowed": (profile(), profile(selector=PROD_EU), "unknown unknown"),
    "selector emptied": (profile(), profile(selector={}), "unknown unknown"),
    "selector widened": (profile(selector=PROD_EU), profile(), "no-change"),
    "selector gains a value": (profile(), profile(selector=among("prod", "test")), "no-change"),
    "selector drops a known cluster": (
        [profile(), cluster(env="prod")],
        [profile(selector=PROD_EU), cluster(env="prod")],
        "uninstall manager-deleted",
    ),
    "selector narrowed, leaving": (
        profile(**LEAVES),
        profile(selector=PROD_EU, **LEAVES),
        "no-change release-orphaned",
    ),
    "cluster relabelled": (
        [profile(), cluster(env="prod")],
        [profile(), cluster(env="x")],
        "uninstall manager-deleted",
    ),
    "cluster no longer named": (
        profile(selector={}, clusterRefs=[EDGE]),
        profile(selector={}),
        "uninstall manager-deleted",
    ),
    "summary loses an entry": (summary([DB]), summary([]), "uninstall chart-removed"),
    "summary deleted": (summary([DB]), [], "uninstall manager-deleted"),
}


@pytest.mark.parametrize(("before", "after", "gist"), CASES.values(), ids=CASES)
def test_verdict(before, after, gist):
    assert compare(before, after).gist == gist


@pytest.mark.parametrize(("case", "line"), [("version", "chartVersion: '2'"), ("cluster relabelled", "labels:")])
def test_it_points_to_the_cause(case, line):
    assert compare(*CASES[case][:2]).line == ("after/all.yaml", line)
