"""Changes that look harmless and may not be, and changes that look like an uninstall and are not."""

import sys
from pathlib import Path

import pytest

from helmhold.check.inputs.sources import from_paths
from helmhold.model.errors import BadInput
from tests.check.support import applier, chart_from, compare, git, labelled, obj, release, report, text, write
from tests.check.test_charts import chart

NAMESPACE = obj("v1", "Namespace", "shop", None)
SPARED = labelled(NAMESPACE, {"kustomize.toolkit.fluxcd.io/prune": "disabled"})
START = {
    "cluster/all.yaml": [applier("apps", "./apps"), applier("infra", "./infra")],
    "apps/db.yaml": release(),
    "infra/other.yaml": obj("v1", "ConfigMap", "other"),
}
NAMED = {"apps/db.yaml": release(releaseName="${NAME}")}
UNKNOWN, FAILS = "unknown unknown", "unknown build-fails unknown"


def apps(path="./apps", **spec):
    return {"cluster/all.yaml": [applier("apps", path, **spec), applier("infra", "./infra")]}


def variables_from(name, **more):
    return apps(postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": name}], **more})


def listing(*resources):
    return {"apps/kustomization.yaml": {"resources": list(resources)}}


def wrapped(**spec):
    return {"infra/set.yaml": obj("fluxcd.controlplane.io/v1", "ResourceSet", "set", spec=spec)}


def values(inline=None, **held):
    reference = {"kind": "ConfigMap", "name": "v"}
    config = obj("v1", "ConfigMap", "v", data={"values.yaml": text(held)})
    return {"apps/db.yaml": [release(valuesFrom=[reference], values=inline), config]}


ON, OFF = {"enabled": True}, {"enabled": False}
REFERENCE = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "name": "db"}
CASES = {
    "Namespace moved": ({"apps/ns.yaml": NAMESPACE}, {"infra/ns.yaml": NAMESPACE}, UNKNOWN),
    "spared Namespace moved": ({"apps/ns.yaml": SPARED}, {"infra/ns.yaml": SPARED}, "no-change"),
    "Namespace moved within": ({"apps/ns.yaml": NAMESPACE}, {"apps/shop.yaml": NAMESPACE}, "no-change"),
    "another unseen source": (NAMED | variables_from("a"), NAMED | variables_from("b"), UNKNOWN),
    "the same unseen source": (NAMED | variables_from("a"), NAMED | variables_from("a"), "no-change"),
    "an unseen source that is overridden": (
        NAMED | variables_from("a", substitute={"NAME": "db"}),
        NAMED | variables_from("b", substitute={"NAME": "db"}),
        "no-change",
    ),
    "sourceRef": ({}, apps(sourceRef={"kind": "GitRepository", "name": "other"}), UNKNOWN),
    "sourceRef spelled out": (
        {},
        apps(sourceRef={"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}),
        "no-change",
    ),
    "kubeConfig": ({}, apps(kubeConfig={"secretRef": {"name": "other"}}), UNKNOWN),
    "wrapped": (
        wrapped(resources=[release("web")]),
        wrapped(resources=[release("web", releaseName="x")]),
        "unknown no-change unknown",
    ),
    "wrapped as text": (
        wrapped(resourcesTemplate=text(release("web"))),
        wrapped(resourcesTemplate=text(release("www"))),
        "unknown no-change unknown",
    ),
    "wrapped and untouched": (wrapped(resources=[release("web")]), wrapped(resources=[release("web")]), "no-change"),
    "only referred to": ({}, wrapped(dependsOn=[REFERENCE]), "no-change"),
    "switch in a ConfigMap": (values(postgresql=ON), values(postgresql=OFF), UNKNOWN),
    "switch that is overridden": (
        values({"postgresql": ON}, postgresql=ON),
        values({"postgresql": ON}, postgresql=OFF),
        "upgrade",
    ),
    "mistyped path": ({"apps/ns.yaml": NAMESPACE}, {"apps/ns.yaml": NAMESPACE} | apps("./apsp"), FAILS),
    "renamed and still listed": (
        listing("db.yaml"),
        listing("db.yaml") | {"apps/db.yaml": None, "apps/pg.yaml": release()},
        FAILS,
    ),
    "deleted beside a path that was always missing": (
        listing("db.yaml", "submodule"),
        listing("submodule"),
        "uninstall manager-deleted",
    ),
    "deleted beside a new remote resource": (
        listing("db.yaml"),
        listing("https://example.com/crds.yaml"),
        "uninstall unknown manager-deleted unknown",
    ),
    "deleted beside another's mistyped path": (
        {},
        {"cluster/all.yaml": applier("infra", "./infar")},
        "uninstall unknown manager-deleted unknown",
    ),
}


@pytest.mark.parametrize(("before", "after", "gist"), CASES.values(), ids=CASES)
def test_a_change(before, after, gist):
    assert compare(START | before, START | after).gist == gist


@pytest.mark.parametrize("prefix", ["", "shop/db="])
@pytest.mark.parametrize("after", [[], [release("pg")], [release(name, chart=chart_from(name)) for name in "ab"]])
def test_a_chart_for_a_release_that_is_deleted(prefix, after):
    found = compare(release(), after, "--chart", prefix + write("db", chart()))
    assert (found.verdicts[0], found.exit_code) == ("uninstall", 1)


def test_closed_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(BadInput, match="standard input is closed"):
        from_paths(["-"])


class TestABranchThatIsBehind:
    @pytest.fixture(autouse=True)
    def branches(self):
        git("init", "-qb", "main")
        for name, branch in (("db", ("-b", "topic")), ("cache", ("main",)), ("web", ("topic",))):
            write(".", {f"{name}.yaml": release(name)})
            git("add", "."), git("commit", "-qm", name), git("checkout", "-q", *branch)

    def test_what_main_gained_is_not_deleted(self):
        found = report("--ref", "main")
        assert found.gist == "install no-change"
        assert "the merge base of main and HEAD" in found.text

    def test_nor_is_it_new_during_a_merge(self):
        git("merge", "--no-commit", "main")
        assert report("--ref", "main").gist == "install no-change no-change"

    def test_a_shallow_clone_uses_the_ref(self, monkeypatch):
        git("clone", "-q", "--depth=1", "--no-single-branch", Path.cwd().as_uri(), "shallow")
        monkeypatch.chdir("shallow")
        found = report("--ref", "origin/main")
        assert found.verdicts == ["uninstall", "install", "no-change"]
        assert "no merge base" in found.text
