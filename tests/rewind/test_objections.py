"""Which point a rewind goes to, what it says of it, and when it declines, with no cluster."""

import pytest

from helmhold.model.errors import Refused
from helmhold.model.history import history_in
from helmhold.model.patches import merged
from helmhold.model.record import decode_record
from helmhold.rewind.objections import (
    cautions,
    chosen_point,
    hook_jobs,
    is_of_another_install,
    objections,
    why_hooks_go_on,
    why_not_the_last_upgrade,
    why_operated,
    why_others_would_go,
)
from tests.rewind.tables import occasion, point
from tests.support import builders, objects
from tests.support.live import by_key, claim, live
from tests.support.pods import pod, workload
from tests.support.table import situations

A, B, AGAIN = point("a", 1, 50), point("b", 2, 40), point("again", 2, 30)


def assert_says(found, expected):
    assert [expected in line for line in found] == ([True] if expected else [])


@situations(
    ("points", "revision", "expected"),
    {
        "the last": ([A, B], None, "b"),
        "a named one": ([A, B], 1, "a"),
        "the last of a revision's two": ([B, AGAIN], None, "again"),
        "the first of them, by its revision": ([B, AGAIN], 2, "b"),
        "the present install's revision": ([A, point("new", 1, 5, record="reinstalled")], 1, "new"),
    },
)
def test_the_point_that_is_chosen(points, revision, expected):
    assert chosen_point(points, revision, "shop/db").occasion.id == expected


@pytest.mark.parametrize(
    ("points", "revision", "says"),
    [([], None, "has no rewind point. `helmhold doctor`"), ([], 1, "doctor"), ([B, AGAIN], 1, "These have one: 2$")],
)
def test_without_one_it_says_where_to_look(points, revision, says):
    with pytest.raises(Refused, match=says):
        chosen_point(points, revision, "shop/db")


@pytest.mark.parametrize(
    ("versions", "declines"),
    [("1", False), ("11", False), ("12", False), ("122", False), ("1212", False), ("123", True), ("1213", True)],
)
def test_it_goes_back_by_two_upgrades_only_if_asked(versions, declines):
    since = [decode_record(builders.record(chart={"metadata": {"version": each}})) for each in versions]
    assert_says(filter(None, [why_not_the_last_upgrade(A, since)]), "add --to 1" if declines else None)


def owned(obj, api_version, kind):
    owner = {"apiVersion": api_version, "kind": kind, "name": "db", "uid": "db", "controller": True}
    return merged(obj, {"metadata": {"ownerReferences": [owner]}})


def user(name="data", **options):
    return pod(
        owner=None, spec={"volumes": [{"name": "disk", "persistentVolumeClaim": {"claimName": name}}]}, **options
    )


CLAIM, OPERATOR, SET = claim(), ("db.example.com/v1", "Cluster"), ("apps/v1", "StatefulSet")


@situations(
    ("status", "claims", "pods", "says"),
    {
        "an idle claim": ("deployed", [CLAIM], [], None),
        "a failed upgrade": ("failed", [CLAIM], [], None),
        "the release and its claim have gone": (None, [], [], None),
        "an upgrade is running": ("pending-upgrade", [CLAIM], [], "Helm is still at revision 1"),
        "a rollback is running": ("pending-rollback", [CLAIM], [], "Helm is still at revision 1"),
        "a StatefulSet's": ("deployed", [owned(CLAIM, *SET)], [owned(user(), *SET)], None),
        "a Deployment's": ("deployed", [CLAIM], [owned(user(), "apps/v1", "ReplicaSet")], None),
        "an operator's claim": ("deployed", [owned(CLAIM, *OPERATOR)], [], "belongs to a Cluster"),
        "an operator's Pod": ("deployed", [CLAIM], [owned(user(), *OPERATOR)], "a Pod of a Cluster"),
        "a bare Pod": ("deployed", [CLAIM], [user()], "would not be started again"),
        "a bare Pod that has ended": ("deployed", [CLAIM], [user(status={"phase": "Failed"})], None),
        "a bare Pod on another claim": ("deployed", [CLAIM], [user("other")], None),
    },
)
def test_it_declines_what_it_cannot_stop(status, claims, pods, says):
    history = history_in([builders.record(1, status)]) if status else None
    assert_says(objections(history, by_key(*claims), pods), says)


def test_it_declines_an_operators_stateful_set():
    assert_says(why_operated([workload(), owned(workload(), *OPERATOR)]), "belongs to a Cluster")


def test_it_does_not_take_a_newer_replicas_claim_with_its_stateful_set():
    assert_says(why_others_would_go([CLAIM, owned(claim("disk-2"), *SET)]), "shop/disk-2 has no snapshot")


@situations(
    ("conditions", "says"),
    {
        "it is running, or waits to try again": ({}, "Job shop/migrate has not ended"),
        "it is suspended": ({"Suspended": "True"}, "has not ended"),
        "it has not failed": ({"Failed": "False"}, "has not ended"),
        "it has failed": ({"Failed": "True"}, None),
        "it is complete": ({"Complete": "True"}, None),
    },
)
def test_it_declines_while_a_migration_could_run_again(conditions, says):
    status = {"conditions": [{"type": name, "status": value} for name, value in conditions.items()]}
    assert_says(why_hooks_go_on([live(objects.obj("batch/v1", "Job", "migrate", status=status))]), says)


def test_the_jobs_among_a_revisions_hooks():
    hooks = [{"kind": "Job", "name": "migrate"}, {"kind": "Secret", "name": "key"}, {"kind": "Job", "name": ""}]
    assert list(map(str, hook_jobs(builders.record(hooks=hooks), "shop"))) == ["Job shop/migrate"]
    assert hook_jobs(builders.record(hooks=None), "shop") == []


@situations(
    ("chosen", "points", "others", "says"),
    {
        "one volume": (B, [A, B], [], None),
        "several": (point(claims=("data", "wal")), [], [], "not of one instant"),
        "a claim with no snapshot": (B, [B], [claim("wal")], "keep their newer data: PersistentVolumeClaim shop/wal"),
        "an earlier attempt": (AGAIN, [B, AGAIN], [], "11:20:00 UTC, add --to 2"),
        "a later attempt": (B, [B, AGAIN], [], "a later point, of 2026-03-01 11:30:00 UTC"),
    },
)
def test_what_the_plan_says_of_a_point(chosen, points, others, says):
    first, *rest = cautions(chosen, points, others, writes_a_revision=True)
    assert f"written since {chosen.occasion.when} will not be on the restored volumes" in first
    assert "`helmhold undo db -n shop` returns" in first
    assert_says(rest, says)


def test_it_promises_no_undo_that_would_not_find_the_way_back():
    (said,) = cautions(B, [B], [], writes_a_revision=False)
    assert "undo" not in said
    assert "`helmhold volumes` lists" in said


def stored(revision, status, uid, **fields):
    return merged(builders.record(revision, status, **fields), {"metadata": {"uid": uid}})


OURS, FAILED = stored(1, "deployed", "record-1"), stored(2, "failed", "record-2")
EARLIER = stored(1, "deployed", "earlier", manifest="kind: ConfigMap")


@situations(
    ("saved", "revision", "records", "expected"),
    {
        "the point's own record": (OURS, 1, [], False),
        "the one that ran on after a failed attempt": (OURS, 2, [OURS, FAILED], False),
        "the same, once the release has gone": (OURS, 2, [], False),
        "one that undo has written again": (stored(1, "deployed", "before-undo"), 1, [OURS], False),
        "an earlier install's": (EARLIER, 1, [OURS], True),
        "an earlier install's, after a failed attempt": (EARLIER, 2, [OURS, FAILED], True),
        "an earlier install's, once Helm has removed the point's record": (EARLIER, 1, [FAILED], True),
    },
)
def test_a_point_takes_no_snapshot_of_another_install(saved, revision, records, expected):
    of = occasion(revision=revision, running=1)
    assert is_of_another_install([saved], of, records) == expected
