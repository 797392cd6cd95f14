"""What one deletion adds up to, from the parts of the releases and labels that it touches."""

from dataclasses import replace
from datetime import timedelta
from itertools import permutations

from helmhold.gate.attempts.parts import data_deletion, is_operator, namespace_deletion, orphaning, part_of
from helmhold.gate.verdict import verdict
from helmhold.model.case import Rule
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.names import GARBAGE_COLLECTOR, NAMESPACE_CONTROLLER
from helmhold.model.policy import Protection
from helmhold.model.stakes import DataObject, Fate, Stakes, Tie
from helmhold.releases.shares import Guardian
from tests.support import objects
from tests.support.builders import NOW, release
from tests.support.table import situations

NO_KEEP = {"keep_volumes_for": timedelta()}


def live(api_version, kind, name="data", namespace="shop", **metadata):
    metadata |= {"name": name, "namespace": namespace, "uid": "object-1"}
    return objects.obj(api_version, kind, name) | {"metadata": metadata}


DATA = live("v1", "PersistentVolumeClaim")


def part(name, claim="data", tie=None, fresh=False, **protection):
    item = DataObject(key=ObjectKey.at(CLAIM, claim, "shop"), volume=f"pv-{claim}", reclaim_policy="Delete", tie=tie)
    guardian = Guardian(Protection(**protection), release(name) if name else None, is_fresh_leftover=fresh)
    return part_of(guardian, Stakes(data=(item,)), "prod", "dana")


@situations(
    "settings, rule",
    {
        "one protected release": ([{}], "needs-approval"),
        "nobody protects it": ([{"protect": "never"}] * 2, "not-protected"),
        "one of two is never protected": ([{"protect": "never"}, {}], "needs-approval"),
        "one of two only observes": ([{"mode": "observe"}, {}], "needs-approval"),
        "never beside observe": ([{"protect": "never"}, {"mode": "observe"}], "observe-mode"),
        "both can be undone": ([{"protect": "undo"}] * 2, "undoable"),
        "undo beside always": ([{"protect": "undo"}, {"protect": "always"}], "needs-approval"),
        "one keeps the shared volume": ([{"protect": "undo", **NO_KEEP}, {"protect": "undo"}], "undoable"),
        "one's own volume is not kept": (
            [{"protect": "undo", "claim": "other", **NO_KEEP}, {"protect": "undo"}],
            "needs-approval",
        ),
        "a fresh leftover that another uses": ([{"fresh": True}, {}], "needs-approval"),
        "exempt for different reasons": ([{"fresh": True}, {"protect": "never"}], "clean-up-of-failed-attempt"),
    },
)
def test_the_verdict_is_the_same_under_any_names_and_in_any_order(settings, rule):
    for names in permutations("az"):
        for parts in permutations(part(name, **each) for name, each in zip(names, settings, strict=False)):
            assert verdict(data_deletion(DATA, parts, "dana"), [], NOW).rule == rule


def test_what_nobody_guards_is_no_attempt():
    assert data_deletion(DATA, [], "dana") is None


def test_a_shared_claim_is_listed_once_for_the_release_with_the_strongest_tie():
    for owner, bystander in permutations("az"):
        for parts in permutations([part(owner, tie=Tie.LISTED), part(bystander, tie=Tie.MOUNTED), part(None)]):
            case = namespace_deletion(live("v1", "Namespace", "shop", ""), parts, Stakes()).case
            assert [(item.release.name, item.tie) for item in case.stakes.data] == [(owner, Tie.LISTED)]
            assert case.message == "Deleting namespace shop takes 2 Helm releases with it."


def test_a_side_effect_on_any_release_makes_the_whole_one():
    for parts in permutations([part("a"), replace(part("z"), side_effect=True)]):
        assert data_deletion(DATA, parts, "dana").side_effect


@situations(
    "obj, name, user, said",
    {
        "a release's claim": (DATA, "db", "dana", "holds the release's data"),
        "a labelled claim": (DATA, None, "dana", "holds protected data"),
        "the garbage collector": (DATA, "db", GARBAGE_COLLECTOR, "until its ownerReferences are removed"),
        "a hook": (
            live("v1", "PersistentVolumeClaim", annotations={"helm.sh/hook": "pre-upgrade"}),
            "db",
            "dana",
            "--no-hooks",
        ),
    },
)
def test_what_a_deletion_says(obj, name, user, said):
    case = data_deletion(obj, [part(name)], user).case
    assert case.rule == Rule.DATA_DELETED
    assert said in case.message + case.fix


@situations(
    "obj, fate",
    {"a custom resource": (live("example.com/v1", "Database"), Fate.CUT_OFF), "the claim": (DATA, Fate.DESTROYED)},
)
def test_orphaning_spares_only_the_claims_that_the_object_owns(obj, fate):
    assert [item.fate for item in orphaning(data_deletion(obj, [part("db")], "dana")).case.stakes.data] == [fate]


@situations(
    "user, expected",
    {
        "a service account": ("system:serviceaccount:db:operator", True),
        "a person": ("dana", False),
        "the garbage collector": (GARBAGE_COLLECTOR, False),
        "the namespace controller": (NAMESPACE_CONTROLLER, False),
    },
)
def test_who_counts_as_an_operator(user, expected):
    assert is_operator(user) == expected
