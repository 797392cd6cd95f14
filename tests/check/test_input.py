"""Files as people keep them, and files that cannot be used."""

import contextlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helmhold.check.inputs.git import ListedTree
from helmhold.check.inputs.sources import Source
from helmhold.check.model.tree import MAX_FILE_BYTES
from helmhold.check.run import Options, check_files
from helmhold.model.errors import BadInput
from tests.check import test_argocd, test_data, test_flux, test_following_flux, test_k3s_and_sveltos, test_repositories
from tests.check.support import compare, complaint, release, report, run, text, write
from tests.support.rig import invoke

RENAMED = release(releaseName="pg")
YAML = text(RENAMED)
FORMS = {
    "BOM and CRLF": "\ufeff" + YAML.replace("\n", "\r\n"),
    "empty documents": f"# top\n---\n---\n# none\n--- # here\n{YAML}...\n---\n",
    "directive": f"%YAML 1.1\n---\n{YAML}",
    "list": text({"apiVersion": "v1", "kind": "List", "items": [{"kind": "Pod"}, RENAMED]}),
    "JSON": json.dumps(RENAMED, indent="\t"),
    "JSON with an emoji": json.dumps(RENAMED | {"note": "\N{ROCKET}"}, indent=1),
    "JSON array": json.dumps([RENAMED], indent=1),
    "JSON objects in a row": f'{{"kind": "Pod", "note": "}} {{"}}\n\t{json.dumps(RENAMED, indent=1)}{{}}\t\n',
    "a tab after the separator": f"---\t\na: b\n---\t# next\n{YAML}",
    "UTF-16, as PowerShell redirects": ("\ufeff" + YAML.replace("\n", "\r\n")).encode("utf-16-le"),
    "UTF-16, big end first": ("\ufeff" + YAML).encode("utf-16-be"),
    "anchors": YAML.replace("name: db", "name: &app db").replace("chart: db", "chart: *app") + "  <<: {timeout: 5m}\n",
    "an anchor defined again": YAML.replace("name: db", "name: &a db").replace("10m", "&a 10m") + "  timeout: *a\n",
    "a comment in Latin-1": "# caf\xe9\n".encode("latin-1") + YAML.encode(),
    "beside a template": f"kind: ConfigMap\nmetadata:\n  name: {{{{ name }}}}\n---\n{YAML}",
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_a_form_is_read_with_its_lines(content):
    (finding,) = compare(release(), {"all.yaml": content}).findings
    assert finding["rule"] == "release-name-changed"
    assert b"releaseName" in Path(finding["file"]).read_bytes().replace(b"\0", b"").splitlines()[finding["line"] - 1]


TEMPLATE = "{{- if .Values.on }}\n" + text(release("{{ .Release.Name }}")) + "{{- end }}\n"
CLUTTER = {
    "db.yaml": release(),
    "mkdocs.yml": "hook: !!python/name:os.system\nsecret: !vault abc\n",
    "tsconfig.json": "{ // comment\n",
    "playbook.yaml": "- name: {{ item }}\n",
    "chart/Chart.yaml": "name: x\n",
    "chart/templates/release.yaml": TEMPLATE,
    "ansible/release.yaml": TEMPLATE,
    "vault.yaml": b"\0GITCRYPT\0\xff",
    ".archive/db.yaml": release("old"),
}


def test_unrelated_and_templated_files_are_passed_over():
    write("after", {})
    Path("after/loop").symlink_to("..")
    Path("after/dangling.yaml").symlink_to("nowhere")
    os.mkfifo("after/pipe.yaml")
    assert compare(CLUTTER, CLUTTER).gist == "no-change"


@pytest.mark.parametrize("path", ["chart/templates/release.yaml", "ansible/release.yaml"])
def test_an_edit_of_a_templated_release_is_unknown(path):
    found = compare(CLUTTER, CLUTTER | {path: TEMPLATE.replace("10m", "1h")})
    assert (found.gist, found.findings[0]["file"]) == ("unknown no-change unknown", f"after/{path}")


def test_a_release_that_becomes_a_template_is_not_called_deleted():
    assert set(compare(release(), {"all.yaml": TEMPLATE}).verdicts) == {"unknown"}


def test_standard_input():
    write(".", {"old.yaml": release()})
    found = report("--before", "old.yaml", "--after", "-", stdin=YAML)
    assert (found.gist, found.findings[0]["file"]) == ("reinstall release-name-changed", "<stdin>")


def laughs(levels):
    return "  a0: &a0 [x, x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(levels))


WIDE = f"  a: &a [{'x, ' * 300}]\n  b: [{'*a, ' * 90}]\n"
STAIRS = "  a0: &a0 []\n" + "".join(f"  a{n + 1}: &a{n + 1} {'[' * 60}*a{n}{']' * 60}\n" for n in range(3))
UNUSABLE = {
    "indentation": (YAML.replace("  interval", " interval"), "all.yaml:8: "),
    "second document": (f"a: 1\n---\n{YAML}  values: [hunter2\n", "all.yaml:17: "),
    "missing separator": (YAML + YAML, "all.yaml:15: apiVersion is given twice"),
    "wrong type": (text(release(releaseName=["hunter2"])), "all.yaml:14: spec.releaseName must be a string"),
    "no name": (YAML.replace("  name: db\n", ""), "all.yaml:3: metadata.name is missing"),
    "kind in another case": (
        YAML.replace("HelmRelease", "helmrelease"),
        "all.yaml:2: kind must be spelled HelmRelease",
    ),
    "old Mac line ends": (f"{YAML}---\n{YAML}".replace("\n", "\r"), "its lines must end in LF or CRLF"),
    "no apiVersion": (YAML.partition("\n")[2], "all.yaml:1: apiVersion is missing"),
    "conflict markers": (f"{YAML}<<<<<<< HEAD\n  a: 1\n=======\n", "all.yaml:1"),
    "no such anchor": (YAML + "  a: &b c\n  d: *e\n", "all.yaml:16: an alias has no anchor"),
    "bad tag": (YAML + "  a: !!int hunter2\n", "all.yaml:1: "),
    "control character": (YAML + "  a: \x01\n", "all.yaml:15: "),
    "nesting": (YAML + "  values: " + "[" * 200_000, "all.yaml:15: "),
    "nesting just past the limit": (YAML + "  values: " + "[" * 99 + "]" * 99, "all.yaml:15: it is nested more than"),
    "nesting through aliases": (YAML + STAIRS, "nested more than 100"),
    "aliases": (YAML + laughs(40), "more than 250,000 values"),
    "nearly all aliases": (YAML + laughs(13), "more than 99% of the document's values are aliases"),
    "aliases in many documents": (f"{YAML}{WIDE}---\n" * 60, "expand to more than 1,000,000 values"),
    "aliases in many texts of values": (
        f"{YAML}  values: {json.dumps(WIDE)}\n---\n" * 40,
        "expand to more than 1,000,000 values",
    ),
    "an alias of itself": (YAML + "  values: &a {b: *a}\n", "more than 250,000 values"),
}


@pytest.mark.parametrize(("content", "expected"), UNUSABLE.values(), ids=UNUSABLE)
def test_an_unusable_manifest_is_named_with_its_line(content, expected):
    line = complaint(run(release(), {"all.yaml": content}))
    assert "after/all.yaml" in line
    assert expected in line
    assert "hunter2" not in line


@pytest.mark.parametrize("content", ["Error: no such file: x", "words", "a: [", YAML.encode("utf-16-le"), "{} {a"])
def test_garbage_in_a_named_file_is_no_list_of_releases(content):
    write(".", {"old.yaml": release(), "new.yaml": content})
    assert "new.yaml:1: " in complaint(invoke("check", "--before", "old.yaml", "--after", "new.yaml"))


def test_a_huge_file_is_refused_unread():
    with Path(write("after", {}), "big.yaml").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert "limit of 32 MiB" in complaint(run([], {}))


def test_a_kustomization_that_includes_itself():
    files = {"a/kustomization.yaml": {"resources": ["../b"]}, "b/kustomization.yaml": {"resources": ["../a"]}}
    assert "includes itself" in complaint(run([], files))


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ((), "say what to compare with"),
        (("--before", ".", "--live"), "say what to compare with"),
        (("--before", "."), "needs --after"),
        (("--before", "-", "--after", "-"), "only once"),
        (("--before", ".", "--after", "nowhere"), "no file or folder"),
        (("--before", ".", "--after", ".", "--flux-version", "new"), "not a version"),
        (("--before", "-", "--after", "."), "<stdin> is empty"),
        (("--live", "."), "no kubeconfig"),
    ],
)
def test_bad_flags(args, expected):
    assert expected in complaint(invoke("check", *args))


NEWER = (*test_following_flux.CASES.values(), *test_argocd.CASES.values(), *test_data.CLAIMS.values())
SAMPLES = [
    *(after if isinstance(after, dict) and "kind" not in after else {"all.yaml": after} for _, after, _ in NEWER),
    *({"all.yaml": case[1]} for cases in (test_flux.CASES, test_k3s_and_sveltos.CASES) for case in cases.values()),
    *(test_repositories.OVERLAYS | edit for edit, _ in test_repositories.OVERLAY_EDITS.values()),
    *(test_repositories.FLUX | edit for _, edit, _ in test_repositories.FLUX_EDITS.values()),
]


def damaged(value, data):
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 5)):
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        copy = value.copy()
        copy[key] = damaged(value[key], data)
        return copy
    return data.draw(st.sampled_from([None, 1, True, "", "${x", "..", [], [None], [[]], {}, {1: 2}, {"name": []}]))


def in_memory(files):
    texts = {path: (held if isinstance(held, str) else text(held)).encode() for path, held in files.items() if held}
    return Source(ListedTree(dict.fromkeys(texts, 1), {}, texts.__getitem__))


@settings(max_examples=150)
@given(st.sampled_from(SAMPLES), st.data())
def test_a_field_of_any_type_gives_a_verdict_or_a_complaint(files, data):
    path = data.draw(st.sampled_from(list(files)))
    sides = in_memory(files), in_memory(files | {path: damaged(files[path], data)})
    with contextlib.suppress(BadInput):
        for before, after in (sides, sides[::-1]):
            assert all(each.reason for each in check_files(before, after, Options()).releases)


def test_documents_are_parted_where_kubectl_parts_them():
    both = [release(), release("web")]
    assert compare(both, "---#a\n".join(map(text, both))).gist == "no-change no-change"
    assert compare(both, "...\n# a\n---\n".join(map(text, both)) + "...").gist == "no-change no-change"
    assert "all.yaml" in complaint(run(both, "...\n".join(map(text, both))))
