"""Rules that match releases and requesters, and patterns that match nothing."""

import itertools
import re
from fnmatch import fnmatchcase

import pytest

from helmhold.alerts.routes import Route
from helmhold.events.modes import mode_of
from helmhold.model import patterns
from helmhold.model.names import GARBAGE_COLLECTOR, NAMESPACE_CONTROLLER
from helmhold.model.policy import NO_RELEASE, parse_policy, parse_stored_policy
from helmhold.releases.shares import merge
from helmhold.releases.state import protection_in
from tests.support.table import situations

CI = "system:serviceaccount:ci:cleaner"
POLICY = parse_policy(
    b"""
rules:
  - {releases: ["ledger-*"], approvers: [finance]}
  - {releases: [orders], approvers: [dba]}
  - {requesters: ["intern-*"], protect: always, approvals: 2}
  - {requesters: ["system:*"], namespaces: ["preview-*"], protect: never}
  - {requesters: [tester], mode: observe}
  - {releases: ["*"], namespaces: [scratch], protect: never}
""",
    "policy.yaml",
)


def protection(namespace, release, user, policy=POLICY):
    return protection_in(policy.asked_by(user), "prod", namespace, [], [], release)


def asked(found):
    return sorted(each.approvers[0] if each.approvers else str(each.approvals) for each in found.quorums)


@situations(
    ("namespace", "release", "user", "expected"),
    {
        "a release by pattern": ("shop", "ledger-eu", "ana", ("default", "enforce", ["finance"])),
        "another release": ("shop", "web", "ana", ("default", "enforce", [])),
        "a certain match hides the rules below": ("shop", "orders", None, ("default", "enforce", ["dba"])),
        "a requester whom a rule tightens": ("shop", "web", "intern-1", ("always", "enforce", ["2"])),
        "a requester whom a rule frees": ("preview-1", "web", CI, ("never", "enforce", [])),
        "the same one elsewhere": ("shop", "web", CI, ("default", "enforce", [])),
        "an observed requester": ("shop", "web", "tester", ("default", "observe", [])),
        "no requester": ("preview-1", "web", None, ("always", "enforce", ["2"])),
        "the garbage collector": ("preview-1", "web", GARBAGE_COLLECTOR, ("always", "enforce", ["2"])),
        "the namespace controller": ("preview-1", "web", NAMESPACE_CONTROLLER, ("always", "enforce", ["2"])),
        "controllers on one account": (
            "preview-1",
            "web",
            "system:kube-controller-manager",
            ("always", "enforce", ["2"]),
        ),
        "any release": ("scratch", "web", "ana", ("never", "enforce", [])),
        "no release is not any": ("scratch", NO_RELEASE, "ana", ("default", "enforce", [])),
        "an unknown release": ("scratch", None, "ana", ("default", "enforce", ["dba", "finance"])),
    },
)
def test_protection(namespace, release, user, expected):
    found = protection(namespace, release, user)
    assert (found.protect, found.mode, asked(found)) == expected


def test_not_knowing_is_never_weaker_than_knowing():
    releases, users = ("ledger-eu", "orders", "web", NO_RELEASE), ("ana", "intern-1", CI, "tester")
    for namespace, release, user in itertools.product(("shop", "preview-1", "scratch"), releases, users):
        known = protection(namespace, release, user)
        for unknown in (protection(namespace, None, user), protection(namespace, release, None)):
            both = merge([known, unknown])
            assert (both.protect, both.is_enforced) == (unknown.protect, unknown.is_enforced)
            assert set(asked(known)) <= set(asked(unknown))


@pytest.mark.parametrize(("release", "user"), [("orders", "ana"), ("web", "intern-1"), ("web", None)])
def test_a_quorum_leads_back_to_its_own_rule_whoever_asks_later(release, user):
    stored = protection("shop", release, user).quorums
    assert stored
    assert merge(POLICY.asked_by("bob").looked_up_again("prod", stored)).quorums == stored


def test_a_policy_without_these_rules_is_stored_as_before():
    plain = parse_policy(b"rules: [{approvals: 2}]", "policy.yaml")
    stored = str([plain.to_json(), protection("shop", "web", "ana", plain).quorums[0].to_json()])
    assert "release" not in stored
    assert "requester" not in stored


@pytest.mark.parametrize("selector", ["releases: [a]", "requesters: [a]"])
def test_such_a_rule_observes_only_part_of_a_cluster(selector):
    assert mode_of(parse_policy(f"rules: [{{{selector}, mode: observe}}]".encode(), "x"), "prod") == "mixed"


def test_a_stored_policy_opens_with_a_pattern_that_never_matches():
    stored = parse_stored_policy(b'{"rules": [{"namespaces": ["Shop"], "protect": "never"}]}', "of cluster prod")
    assert protection("shop", "web", None, stored).protect == "default"


def test_a_pattern_is_refused_exactly_if_it_matches_no_name():
    names = ["".join(each) for size in range(1, 6) for each in itertools.product("a-.", repeat=size)]
    label = "a([-a]*a)?"
    atoms = ("a", "-", ".", "A", "/", "*", "?", "[A-Z]", "[!A-Z]", "[.-]")
    for check, valid in ((patterns.why_no_namespace, label), (patterns.why_no_release, rf"{label}(\.{label})*")):
        possible = [name for name in names if re.fullmatch(valid, name)]
        for pattern in ("".join(each) for size in range(4) for each in itertools.product(atoms, repeat=size)):
            assert (check(pattern) is None) == any(fnmatchcase(name, pattern) for name in possible), pattern


@pytest.mark.parametrize("pattern", ["a" * 64, "a,b", "{a,b}", "preview-.*", "a b", "[a", "a_b"])
def test_what_is_no_namespace(pattern):
    assert patterns.why_no_namespace(pattern)
    with pytest.raises(ValueError, match="can never match"):
        Route(namespaces=(pattern,), channel="C1")


@pytest.mark.parametrize(
    ("pattern", "can_match"),
    [
        ("Ana Lopez@example.com", True),
        ("oidc:*", True),
        ("system:serviceaccount:*", True),
        ("system:serviceaccount:ci:*", True),
        ("system:serviceaccount:*:deployer", True),
        (CI, True),
        ("system:serviceaccount:ci", False),
        ("system:serviceaccount:ci/deployer", False),
        ("system:serviceaccount:CI:*", False),
        ("system:serviceaccounts:ci", False),
        (GARBAGE_COLLECTOR, False),
        ("", False),
    ],
)
def test_which_requesters_can_exist(pattern, can_match):
    assert (patterns.why_no_requester(pattern) is None) == can_match
