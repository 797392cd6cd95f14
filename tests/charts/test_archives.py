import gzip
import json

import pytest

from helmhold.charts import chart as limits
from helmhold.charts.chart import read_chart_archive, read_chart_files
from helmhold.charts.contents import crd_names
from helmhold.charts.semver import in_range
from helmhold.charts.subcharts import evaluate_subcharts
from helmhold.check.inputs.chart_files import load_chart
from helmhold.model.errors import BadInput
from tests.support import objects
from tests.support.subcharts import archive, chart, dependency, shop, write
from tests.support.table import situations

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def nested(depth):
    return archive(chart() | ({"charts/db.tgz": nested(depth - 1)} if depth else {}))


def with_file(name, data):
    return archive(chart() | {name: data})


def test_every_packaging_gives_the_same_chart(tmp_path):
    expected = read_chart_files(shop())
    assert (expected.name, expected.version, len(expected.subcharts)) == ("db", "1.0.0", 2)
    (tmp_path / "db.tgz").write_bytes(archive(shop()))
    assert load_chart(tmp_path / "db.tgz") == load_chart(write(shop(), tmp_path / "db")) == expected
    assert read_chart_archive(archive(shop(), "./")) == expected
    assert read_chart_archive(archive(shop(), "deploy/db/"), "./deploy/db/") == expected
    assert read_chart_archive(archive({"db.tgz": archive(shop())}, "dist/"), "dist/db.tgz") == expected


def test_files_as_editors_save_them():
    files = {name: b"\xef\xbb\xbf# note\r\n" + data.replace(b"\n", b"\r\n") for name, data in shop().items()}
    found, plain = read_chart_files(files), read_chart_files(shop())
    assert (found.dependencies, found.values) == (plain.dependencies, plain.values)
    assert crd_names(found.subcharts[0]) == ["widgets.example.com"]


def test_an_old_chart_declares_its_dependencies_apart():
    found = read_chart_files(chart() | {"requirements.yaml": b"dependencies: [{name: a, version: 1.10}]"})
    assert [(each.name, each.version) for each in found.dependencies] == [("a", "1.10")]


def test_crds_are_named_in_any_layout():
    files = {"crds/a.json": json.dumps(objects.crd("a.io")), "crds/README.md": "CustomResourceDefinition"}
    files["crds/b.yml"] = (
        "---\nspec: {names: {kind: X}}\nmetadata: {labels: {name: x}, name: b}\nkind: CustomResourceDefinition"
    )
    files["crds/c.yaml"] = "kind: CustomResourceDefinition\nspec: " + "[" * 100_000
    found = read_chart_files(chart() | {name: text.encode() for name, text in files.items()})
    assert crd_names(found) == ["widgets.a.io", "b", "crds/c.yaml"]


def test_a_folder_honours_helmignore_and_refuses_a_loop(tmp_path):
    write(shop() | {".helmignore": b"# old\r\nstore/\r\n"}, tmp_path)
    assert [each.name for each in load_chart(tmp_path).subcharts] == ["operator"]
    (tmp_path / "charts" / "self").symlink_to(tmp_path)
    with pytest.raises(BadInput, match="links to a folder"):
        load_chart(tmp_path)


@situations(
    ("make", "problem"),
    {
        "too large": (lambda: bytes(limits.MAX_ARCHIVE_BYTES + 1), "larger than 20 MiB"),
        "one large file": (lambda: with_file("a", bytes(limits.MAX_FILE_BYTES + 1)), "db/a is larger than 5 MiB"),
        "nested archives that expand": (
            lambda: archive(
                chart() | dict.fromkeys((f"charts/{n}.tgz" for n in range(30)), with_file("a", bytes(2**22)))
            ),
            "expands to more than 100 MiB",
        ),
        "nested too deeply": (lambda: nested(limits.MAX_NESTING + 1), "nested more than 10 deep"),
        "aliases that expand": (lambda: with_file("values.yaml", LAUGHS.encode()), "values.yaml, line .*aliases"),
        "values that are not YAML": (lambda: with_file("values.yaml", b"a: 1\nb: c: d"), "values.yaml, line 2"),
        "values that are a list": (lambda: with_file("values.yaml", b"[1]"), "must be a mapping"),
        "a path that leaves it": (lambda: with_file("../../a", b""), "outside the archive"),
        "cut short": (lambda: archive(shop())[:200], "not a whole gzipped tar"),
        "not gzip": (lambda: b"name: db", "not a whole gzipped tar"),
        "not tar": (lambda: gzip.compress(b"x" * 2000), "not a whole gzipped tar"),
        "no Chart.yaml": (lambda: archive({"a": b""}), "has no Chart.yaml"),
        "no version": (lambda: with_file("Chart.yaml", b"name: db"), "needs a name and a version"),
        "one name twice": (lambda: archive(chart(dependencies=[dependency("a")] * 2)), "a name of its own"),
    },
)
def test_an_archive_is_refused(make, problem):
    with pytest.raises(BadInput, match=problem):
        read_chart_archive(make())


def test_too_many_files(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 5)
    with pytest.raises(BadInput, match="more than 5 files"):
        read_chart_archive(archive(shop()))


def test_aliases_that_multiply_are_refused():
    files = chart()
    for _ in range(9):
        files = chart(dependencies=[dependency("db", alias=f"a{n}") for n in range(9)], subcharts=[files])
    with pytest.raises(BadInput, match="more than 1,000 subcharts"):
        evaluate_subcharts(read_chart_files(files), {})


@pytest.mark.parametrize(
    ("version", "inside", "outside"),
    [
        ("0.2.5", "^0.2.1", "^0.1"),
        ("1.3.0", "> 1.2, <=1.3", "~1.2"),
        ("2.0.0-rc.10", ">2.0.0-rc.9", "*"),
        ("v1.0.0+a", "1", "one"),
    ],
)
def test_version_ranges(version, inside, outside):
    assert (in_range(version, inside), in_range(version, outside)) == (True, False)
