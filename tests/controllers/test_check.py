"""`check` says what a change will do, from files and against the cluster. Then real Flux does it."""

import pytest

from helmhold.model.base import dig
from helmhold.model.keys import Kind
from tests.check.support import report, write
from tests.controllers.charts import CHART, chart_files
from tests.controllers.flux_changes import CHANGES, FAILED_UPGRADE, GIT_PATH, IN_PLACE, Change, helm_release
from tests.controllers.test_flux import NAMED, NEW_PORT, await_loss, each, install

pytestmark = pytest.mark.usefixtures("unguarded")


@pytest.fixture(autouse=True)
def _helm_on_the_path(binaries, monkeypatch):
    monkeypatch.setenv("PATH", str(binaries.helm().parent), prepend=":")


HARMLESS = (
    Change("new-values", "", edit=NEW_PORT),
    Change("name-spelled-out", "", edit=NAMED | NEW_PORT),
    Change("chart-name-in-place", "", edit={"chart": {"spec": {"chart": "pg"}}} | IN_PLACE | NEW_PORT, chart_name="pg"),
)


def forecasts(site, change, folder):
    """From the two sides as files, and from the cluster and the later side."""
    sources = site.rig.kube.list(Kind("source.toolkit.fluxcd.io", "HelmChart"), site.namespace)
    sources = [source for source in sources if change.source == "helm-chart"]
    sides, charts = [], []
    for side, manifest, name in (("before", change.before, "db"), ("after", change.after, change.chart_name)):
        chart = {f"{GIT_PATH}/{path}": content for path, content in chart_files(CHART, name=name).items()}
        sides.append(write(folder / side, chart | {"db.yaml": [manifest(site.namespace), *sources]}))
        # A registry's chart is in no repository, so it has to be given.
        charts.append(sides[-1] / GIT_PATH)
    needs_chart = change.source == "oci" or change.rule == "upgrade-drops-data"
    old, new = (("--before-chart", charts[0]), ("--chart", charts[1])) if needs_chart else ((), ())
    return (
        report("--before", sides[0], "--after", sides[1], *old, *new),
        report("--live", sides[1], *new, env=site.rig.env),
    )


@each(CHANGES)
def test_a_loss(site, change, tmp_path):
    install(site, change)
    found = forecasts(site, change, tmp_path)
    site.make(change)
    await_loss(site, change)
    if change is FAILED_UPGRADE:
        # Whether an upgrade fails cannot be known beforehand, only what happens if it does.
        expected = f"upgrade {change.rule}"
    else:
        expected = f"reinstall {change.rule}" if change.loses_history else f"upgrade {change.rule}"
    assert [each.gist for each in found] == [expected] * 2


@each(HARMLESS)
def test_an_upgrade(site, change, tmp_path):
    install(site, change)
    found = forecasts(site, change, tmp_path)
    site.make(change)
    site.release.assert_upgraded(6000)
    assert [each.gist for each in found] == ["upgrade"] * 2


def test_no_change(site, tmp_path):
    change = Change("interval", "", edit={"interval": "1h", "storageNamespace": site.namespace} | NAMED)
    install(site, change)
    found = forecasts(site, change, tmp_path)
    site.make(change)
    site.flux.reconcile("helmrelease", "db", site.namespace)
    assert (dig(site.live(), "status", "observedGeneration"), site.release.statuses()) == (2, ["deployed"])
    assert [each.gist for each in found] == ["no-change"] * 2


@pytest.mark.parametrize(
    ("names", "verdict"), [((), "uninstall"), (("postgres",), "reinstall")], ids=["gone", "renamed"]
)
def test_a_helm_release_that_leaves_git(site, names, verdict, tmp_path):
    before = helm_release(site.namespace, NAMED)
    after = [helm_release(site.namespace, NAMED, name=name) for name in names]
    site.install_from_git(before)
    found = report("--before", write(tmp_path / "before", before), "--after", write(tmp_path / "after", after))
    site.commit(*after)
    site.release.await_lost()
    assert (found.verdicts[0], found.rules) == (verdict, ["manager-deleted"])
