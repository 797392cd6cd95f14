"""Scalars are read as the real Helm reads them, and ignore patterns as the real Git does."""

import json
import subprocess
from pathlib import Path

import pytest

from helmhold.charts.documents import parse_document
from helmhold.charts.values import read_tables
from helmhold.check.manifests.ignoring import is_ignored
from helmhold.model.yamltext import load_yaml
from tests.check.support import git, write

WORDS = "n N y Y no No NO nO off on yes true TRUE tRue ~ null Null = 2026-01-02 2026-01-02T03:04:05Z 'n' \"1\""
NUMBERS = "12:30 1:2:3.5 0 -0 +1 007 010 08 0o17 0x1F -0x1f 0b11 1_000 _1 1e3 1E-2 1.07e+10 .5 -.5 1. 1.10 1e999 0x . +"


def test_scalars_get_the_types_that_helm_gives_them(programs):
    values = "".join(f"{index}x: {scalar}\n" for index, scalar in enumerate(f"{WORDS} {NUMBERS}".split()))
    files = {"Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "templates/a.yaml": "a: {{ toJson .Values }}"}
    write("chart", files | {"values.yaml": values})
    printed = subprocess.run((programs["helm"], "template", "chart"), check=True, capture_output=True, text=True).stdout
    expected = json.loads(printed.partition("\na: ")[2])

    for ours in (parse_document(values).body, load_yaml(values), *read_tables(values, "values.yaml")):
        assert {key: (value, isinstance(value, bool)) for key, value in ours.items()} == {
            key: (expected.get(key), isinstance(expected.get(key), bool)) for key in ours
        }


PATHS = ("db.yaml", "a/db.yaml", "a/b/db.yaml", "a/b/c/db.yaml", "ab/db.yaml", "x/a/db.yaml", "#db.yaml", "a/!.yaml")
PATTERNS = (
    *(
        "a",
        "a/",
        "/a",
        "a/*",
        "a/**",
        "a/*/db.yaml",
        "a/**/db.yaml",
        "**/b",
        "**/a/*.yaml",
        "a**",
        "/*.yaml",
        "db.yaml/",
    ),
    *(r"\#db.yaml", r"\!.yaml", " a", "a  ", "[!a]b.yaml", "[^d]b.yaml", "/*\n!/a/", "*.yaml\n!a/db.yaml", "!", "a\\"),
)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_ignores_what_it_does_in_git(pattern):
    git("init", "--quiet")
    write(".", dict.fromkeys(PATHS, ""))
    Path(".git/info").mkdir(exist_ok=True)
    Path(".git/info/exclude").write_text(pattern)
    ignored = git("ls-files", "--others", "--ignored", "--exclude-standard").split()
    assert sorted(path for path in PATHS if is_ignored(path, [(".", pattern)])) == ignored
