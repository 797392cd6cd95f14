"""The four formats, and the exit status."""

import subprocess
import sys

import pytest

from helmhold.cli.check_output import MAX_COMMENT
from tests.check.support import compare, obj, release, run, write

FORMATS = ("table", "json", "markdown", "github")
HOSTILE = "a\n::error::x|<img>[b](http://c) @d `e` \x1b[2J %0A ##[f]"


def test_json():
    found = compare(release(), release(releaseName="pg"))
    place = {"namespace": "shop", "release": "db", "file": "after/all.yaml", "line": 14, "scope": None}
    (finding,), (only,) = found.findings, found.releases
    assert finding == place | {
        "rule": "release-name-changed",
        "severity": "critical",
        "message": only["reason"],
        "fix": finding["fix"],
        "intent": finding["intent"] | {"apiVersion": "helmhold.dev/v1", "kind": "Intent"},
        "allowedBy": [],
    }
    assert finding["fix"].startswith("Revert the change, or set spec.releaseName: db. ")
    assert only == place | {"verdict": "reinstall", "reason": only["reason"], "manager": "HelmRelease shop/db"}


@pytest.mark.parametrize(("level", "code"), [("critical", 0), ("warning", 1), ("info", 1), ("never", 0)])
def test_fail_on(level, code):
    assert run(release(), release(values={"redis": {"enabled": True}}), "--fail-on", level).exit_code == code


def hostile(output):
    return run(release(), {"a,b:c\n.yaml": release(releaseName=HOSTILE)}, "-o", output).stdout


def test_a_terminal_is_not_driven():
    printed = hostile("table")
    assert "\\x1b[2J" in printed
    assert not any(part in printed for part in ("\x1b", "\n::", "##["))


def test_markdown_stays_in_its_cells():
    printed = hostile("markdown")
    assert {line.count("|") for line in printed.splitlines()} == {0, 7, 5}
    assert not any(part in printed for part in ("<img", "[b]", "://", "@d", "`"))


def test_an_annotation_stays_one_command():
    annotation, summary = hostile("github").splitlines()
    assert annotation.startswith("::error file=after/a%2Cb%3Ac\\n.yaml,line=14,title=release-name-changed%3A shop/db::")
    assert "%250A" in annotation
    assert summary == "1 release: 1 reinstall. 0 could not be judged."


def test_markdown_fits_in_a_comment():
    printed = run([release(f"db-{n}") for n in range(300)], [], "-o", "markdown").stdout
    assert len(printed) < MAX_COMMENT + 1000
    assert "did not fit" in printed


@pytest.mark.parametrize("output", FORMATS)
def test_no_value_is_quoted(output):
    def manifests(value):
        spec = {"values": {"password": value}, "valuesFrom": [{"kind": "Secret", "name": "v"}]}
        return [release(**spec), obj("v1", "Secret", "v", stringData={"values.yaml": f"password: {value}"})]

    result = run(manifests("hunter1"), manifests("hunter2"), "-o", output)
    assert "upgrade" in result.output
    assert "hunter" not in result.output


def test_the_kubernetes_client_is_not_imported():
    command = ("-X", "importtime", "-m", "helmhold", "check", "--before", write("a", release()), "--after", "a")
    done = subprocess.run((sys.executable, *command), capture_output=True, text=True, check=True)
    assert done.stdout == "1 release: 1 no change. 0 could not be judged.\n"
    assert " kubernetes" not in done.stderr
