"""Reading a policy file, and what it says about a release."""

from datetime import timedelta

import pytest

from helmhold.model.errors import BadInput
from helmhold.model.keys import CLAIM, Kind
from helmhold.model.policy import Policy, parse_policy
from tests.support.table import situations

TEXT = """\
dataKinds: [postgresql.cnpg.io/Cluster, Secret]
approvalLasts: 1h30m
rules:
  - {namespaces: [preview-keep], protect: always}
  - {namespaces: ["preview-*"], protect: never}
  - {clusters: ["staging-*"], mode: observe}
  - {labels: {tier: gold, team: shop}, protect: always}
"""
POLICY = parse_policy(TEXT.encode(), "policy.yaml")
NEVER, ALWAYS = {"helmhold.dev/protect": "never"}, {"helmhold.dev/protect": "always"}


@situations(
    ("cluster", "namespace", "labels", "expected"),
    {
        "no rule matches": ("prod", "shop", [], ("default", "enforce")),
        "a preview": ("prod", "preview-12", [], ("never", "enforce")),
        "a pattern is for the whole name": ("prod", "no-preview-12", [], ("default", "enforce")),
        "the first match wins": ("staging-1", "preview-keep", [], ("always", "enforce")),
        "an observed cluster": ("staging-1", "shop", [], ("default", "observe")),
        "labels from two objects": ("prod", "shop", [{"tier": "gold"}, {"team": "shop"}], ("always", "enforce")),
        "one label of two": ("prod", "shop", [{"tier": "gold"}], ("default", "enforce")),
        "the label beats a rule": ("prod", "preview-12", [ALWAYS], ("always", "enforce")),
        "the label leaves the mode": ("staging-1", "shop", [ALWAYS], ("always", "observe")),
        "the manager's label beats the namespace's": ("prod", "shop", [NEVER, ALWAYS], ("never", "enforce")),
        "a misspelt label": ("prod", "shop", [{"helmhold.dev/protect": "nevre"}], ("default", "enforce")),
    },
)
def test_protection(cluster, namespace, labels, expected):
    found = POLICY.protections(cluster, namespace, labels)[0]
    assert (found.protect, found.mode) == expected


def test_no_rule_enforces_while_the_whole_policy_observes():
    policy = parse_policy(b"mode: observe\nrules: [{mode: enforce}]", "policy.yaml")
    assert policy.protections("prod", "shop", [])[0].mode == "observe"


def test_kinds_and_durations():
    assert POLICY.all_data_kinds > {Kind("postgresql.cnpg.io", "Cluster"), Kind("", "Secret"), CLAIM}
    assert POLICY.approval_lasts == timedelta(minutes=90)


@situations(
    "content",
    {
        "CRLF": TEXT.replace("\n", "\r\n").encode(),
        "a byte order mark": TEXT.encode("utf-8-sig"),
        "redirected by PowerShell": TEXT.encode("utf-16"),
        "separators around it": f"---\n{TEXT}---\n".encode(),
    },
)
def test_however_it_was_saved(content):
    assert parse_policy(content, "policy.yaml").rules == POLICY.rules


@situations("content", {"nothing": b"", "comments": b"# later\n", "every rule commented out": b"rules:\n# - {}\n"})
def test_an_empty_policy_is_the_default(content):
    assert parse_policy(content, "policy.yaml") == Policy()


def test_a_rule_may_override_what_it_merges():
    policy = parse_policy(b"rules:\n- &a {protect: never, mode: observe}\n- {<<: *a, protect: always}", "policy.yaml")
    assert (policy.rules[1].protect, policy.rules[1].mode) == ("always", "observe")


@situations(
    ("content", "reason"),
    {
        "a misspelt key": (b"rules: [{namespace: [a], protect: never}]", "rules.0.namespace: Extra"),
        "a selector left empty": (b"rules:\n- namespaces:\n  protect: never", "rules.0.namespaces: .* list"),
        "a pattern outside a list": (b"rules: [{namespaces: a}]", "rules.0.namespaces: .* list"),
        "a key given twice": (b"rules: [{protect: always}]\nrules: []", "line 2: rules is given twice"),
        "a forgotten dash": (b"rules:\n- protect: always\n  protect: never", "line 3: protect is given twice"),
        "a boolean for protect": (b"rules: [{protect: no}]", "'always', 'default', 'undo' or 'never'"),
        "a duration with no unit": (b"approvalLasts: 60", "approvalLasts: write a duration like"),
        "a plural for a kind": (b"dataKinds: [clusters.postgresql.cnpg.io]", "dataKinds.0"),
        "a later version": (b"version: 2", "version"),
        "two documents": (b"mode: observe\n---\nmode: enforce", "2 documents"),
        "a secret with a tag": (b"password: !!int hunter2", "line 1: a value does not fit its tag$"),
        "a tab": (b"rules:\n\t- {}", "not YAML: line 2"),
        "not text": (b"\x80\x81", "not YAML"),
        "a capital in a namespace": (b"rules: [{}, {namespaces: [a, Shop]}]", "rules.1.namespaces: 'Shop' can never"),
        "a namespace with its release": (b"rules: [{releases: [shop/db]}]", "rules.0.releases: 'shop/db' can never"),
        "a group for a requester": (b"rules: [{requesters: ['system:masters']}]", "rules.0.requesters: .* a group"),
        "no namespace at all": (b"rules: [{namespaces: []}]", "rules.0.namespaces: an empty list"),
        "a pattern for a label": (b"rules: [{labels: {tier: 'gold*'}}]", "rules.0.labels: .* can never"),
        "requesters commented out": (b"rules:\n- requesters:\n  protect: never", "rules.0.requesters: give at least"),
        "releases commented out": (b"rules:\n- releases:\n  protect: never", "rules.0.releases: give at least"),
        "a keep for one requester": (b"rules: [{requesters: [ci], keepVolumesFor: 0s}]", "does not depend on"),
        "too large": (b"#" * 70_000, "larger than 64 KiB"),
    },
)
def test_a_mistake_is_refused_in_one_line(content, reason):
    with pytest.raises(BadInput, match=f"^policy file policy.yaml.*{reason}") as error:
        parse_policy(content, "policy.yaml")
    assert "\n" not in str(error.value)
