"""Charts that are given, or found in the repository."""

import tarfile

import pytest

from tests.check.support import chart_from, compare, complaint, obj, release, run, text, write

CRD = obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", "caches.example.com", None)
OFF = {"cache": {"enabled": False}}
FROM_GIT = chart_from("./charts/db", "GitRepository")


def chart(name="db", folder=""):
    dependency = {"name": "cache", "version": "1.0.0", "condition": "cache.enabled"}
    files = {
        "Chart.yaml": {"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": [dependency]},
        "charts/cache/Chart.yaml": {"apiVersion": "v2", "name": "cache", "version": "1.0.0"},
        "charts/cache/crds/cache.yaml": CRD,
        "charts/cache/templates/claim.yaml": text(obj("v1", "PersistentVolumeClaim", "{{ .Release.Name }}", None)),
    }
    return {folder + path: content for path, content in files.items()}


def packed(files):
    with tarfile.open("chart.tgz", "w:gz") as archive:
        archive.add(write("unpacked", files), ".")
    return "chart.tgz"


@pytest.mark.parametrize(
    "given",
    [
        lambda: write("db", chart()),
        lambda: "shop/db=" + write("db", chart()),
        lambda: packed(chart()),
        lambda: packed(chart(folder="charts/db/")),
    ],
    ids=["folder", "for a release", "archive", "artifact"],
)
def test_removing_a_switch_turns_the_subchart_on(given):
    found = compare(release(chart=FROM_GIT, values=OFF), release(chart=FROM_GIT), "--chart", given())
    assert found.gist == "upgrade subchart-toggled"
    assert "caches.example.com" in found.findings[0]["message"]


def test_a_subchart_with_data_is_switched_off_through_a_config_map():
    def files(values):
        manifests = [
            release(chart=FROM_GIT, valuesFrom=[{"kind": "ConfigMap", "name": "v"}]),
            obj("v1", "ConfigMap", "v", data={"values.yaml": text(values)}),
        ]
        return chart(folder="charts/db/") | {"db.yaml": manifests}

    found = compare(files({"port": 1}), files(OFF))
    assert (found.gist, found.exit_code) == ("upgrade subchart-toggled", 1)
    assert found.line[1].startswith("values.yaml:")


def test_a_chart_renamed_in_the_repository():
    files = {"db.yaml": release(chart=FROM_GIT)}
    found = compare(files | chart("db", "charts/db/"), files | chart("pg", "charts/db/"))
    assert (found.gist, found.findings[0]["file"]) == ("reinstall chart-name-changed", "after/charts/db/Chart.yaml")


def test_a_chart_that_only_moves_keeps_its_name():
    before = {"db.yaml": release(chart=FROM_GIT)} | chart(folder="charts/db/")
    after = {"db.yaml": release(chart=chart_from("lib/pg", "GitRepository"))} | chart(folder="lib/pg/")
    assert compare(before, after).gist == "upgrade"


def test_a_chart_before_and_one_after():
    same, new = release(chart=FROM_GIT), ("--chart", write("pg", chart("pg")))
    assert compare(same, same, *new).gist == "unknown unknown"
    assert compare(same, same, *new, "--before-chart", write("db", chart())).gist == "reinstall chart-name-changed"


def test_among_several_releases_a_chart_is_for_those_that_name_it():
    web = release("web", chart=chart_from("web"))
    found = compare([release(values=OFF), web], [release(), web], "--chart", write("any", chart()))
    assert found.gist == "upgrade no-change subchart-toggled"


def test_a_chart_that_is_not_used_is_an_error():
    assert "no HelmRelease web" in complaint(run(release(), release(), "--chart", "web=" + write("db", chart())))
    assert "no chart at" in complaint(run(release(), release(), "--chart", "nowhere"))
