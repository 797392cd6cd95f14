"""What the real helm-controller does with subcharts, against what is foreseen and what is announced."""

from helmhold.charts.chart import read_chart_files
from helmhold.managers.flux.subchart_findings import subchart_findings
from helmhold.managers.flux.values import flux_values
from helmhold.model.keys import CONFIG_MAP, CRD, ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.controllers.flux_changes import helm_release
from tests.controllers.release import PATIENCE
from tests.support import objects
from tests.support.subcharts import shop, write


def operator(enabled):
    return {"values": {"operator": {"enabled": enabled}}}


class Shop:
    def __init__(self, site, repository, folder, default=True):
        self.site, self.sources, self.values = site, {}, None
        self.crd = f"widgets.{site.namespace}.example.com"
        files = shop(f"{site.namespace}.example.com", default=default)
        self.chart = read_chart_files(files)
        repository.publish(write(files, folder / "chart"))
        self.source = site.flux.add_source(repository, "shop", site.namespace, interval="1h")

    def add_source(self, name, **data):
        source = objects.within(self.site.namespace, objects.config(name, **data))
        self.sources[ObjectKey.of(source)] = source
        self.site.apply(source)

    def deploy(self, *patches):
        """Returns what was foreseen."""
        manifest = helm_release(self.site.namespace, {"chart": {"spec": {"sourceRef": self.source}}}, *patches)
        before, self.values = self.values, flux_values(manifest, self.sources.get, self.values)
        findings = subchart_findings(before and self.chart, before, self.chart, self.values, manifest)
        self.site.apply(manifest)
        self.site.await_ready()
        return " ".join(finding.message for finding in findings if finding.severity != "info")

    def live(self):
        """Whether the operator runs, and whether its CRD exists."""
        keys = (ObjectKey.at(CONFIG_MAP, "operator", self.site.namespace), ObjectKey.at(CRD, self.crd))
        return tuple(self.site.rig.kube.get(key) is not None for key in keys)


def test_a_preserved_false_keeps_the_subchart_off_and_not_its_crds(unguarded, site, repository, tmp_path):
    app = Shop(site, repository, tmp_path)
    app.deploy(operator(False))
    foreseen = app.deploy({"upgrade": {"preserveValues": True}, "values": {"other": 1}})
    assert "is off, only by a preserved value" in foreseen
    assert app.live() == (False, True)


def test_a_preserved_true_does_not_keep_the_subchart_on(unguarded, site, repository, tmp_path):
    app = Shop(site, repository, tmp_path, default=False)
    app.deploy(operator(True))
    assert "is switched off" in app.deploy({"upgrade": {"preserveValues": True}, "values": {"other": 1}})
    assert app.live() == (False, True)


def test_a_target_path_beats_inline_values_until_a_source_fills_its_table(unguarded, site, repository, tmp_path):
    app = Shop(site, repository, tmp_path)
    app.add_source("input", switch="true", table="operator: {other: 1}")
    table = {"kind": "ConfigMap", "name": "input", "valuesKey": "table"}
    switch = table | {"valuesKey": "switch", "targetPath": "operator.enabled"}
    app.deploy(operator(False), {"valuesFrom": [table, switch]})
    assert app.live() == (False, False)
    assert "is switched on" in app.deploy(operator(False), {"valuesFrom": [switch]})
    assert app.live() == (True, True)


def test_removing_the_switch_installs_the_crds_and_is_announced_once(guarded, site, repository, tmp_path):
    app = Shop(site, repository, tmp_path)
    app.deploy(operator(False))
    assert app.live() == (False, False)
    assert f"Flux will install its CRDs: {app.crd}." in app.deploy({"values": {"other": 1}})
    assert app.live() == (True, True)
    assert f"stay behind, with their custom resources: {app.crd}." in app.deploy(operator(False))
    assert app.live() == (False, True)

    def alerts():
        return site.rig.alerts(site.namespace, "subchart-toggled")

    wait_for(lambda: len(alerts()) >= 2, "both alerts", PATIENCE)
    site.rig.settle()
    # Flux may win the race, so either route may have found them.
    assert sorted(("switched on" in alert, app.crd in alert) for alert in alerts()) == [(False, True), (True, True)]
