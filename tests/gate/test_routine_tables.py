"""Which deletes are routine, and which claims are copies of one another. No cluster."""

from datetime import timedelta

import pytest

from helmhold.gate.copies import are_named_as_replicas, fits_node, has_ready_pod
from helmhold.gate.routine import Circumstances, Occasion, why_routine
from helmhold.gate.verdict import Attempt, verdict
from helmhold.model.case import Rule
from helmhold.model.decision import Answer
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.policy import Protection
from helmhold.model.stakes import DataObject, Stakes
from tests.support import builders
from tests.support.quorums import TWO
from tests.support.table import situations

NO_KEEP = Protection(keep_volumes_for=timedelta())
STRICT = (Protection(protect="always"), Protection(quorums=(TWO,)))


def claim_on(reclaim_policy):
    key = ObjectKey.at(CLAIM, "disk-store-0", "shop")
    return Stakes(data=(DataObject(key=key, volume="pv-1", reclaim_policy=reclaim_policy),))


@situations(
    ("occasion", "has_other_copy", "by_default", "when_strict"),
    {
        "a set has scaled down": (Occasion.SCALED_DOWN, True, True, True),
        "a set has scaled to 0": (Occasion.SCALED_DOWN, False, True, True),
        "an upgrade will scale a set down": (Occasion.WILL_SCALE_DOWN, False, True, False),
        "an operator replaces a replica": (Occasion.BY_ITS_CONTROLLER, True, True, True),
        "a controller deletes the only claim": (Occasion.BY_ITS_CONTROLLER, False, True, False),
        "a person deletes one replica's claim": (Occasion.DIRECT, True, True, False),
        "a person deletes the last copy": (Occasion.DIRECT, False, False, False),
    },
)
def test_what_passes_under_each_protection(occasion, has_other_copy, by_default, when_strict):
    def passes(protection, stakes):
        return why_routine(Circumstances(occasion, has_other_copy), protection, stakes) is not None

    wiped = claim_on("Delete")
    assert passes(Protection(), wiped) == passes(NO_KEEP, claim_on("Retain")) == by_default
    assert [passes(each, wiped) for each in STRICT] == [when_strict, when_strict]
    # What passes even the strictest protection is half done, and a refusal would strand a replica.
    assert passes(NO_KEEP, wiped) == when_strict
    assert passes(Protection(), wiped.model_copy(update={"unreadable": ("shop/db",)})) == when_strict


@pytest.mark.parametrize(
    ("one", "other", "of_any_owner", "of_a_database"),
    [
        ("pg-1", "pg-12", True, True),
        ("pg-1-wal", "pg-2-wal", True, True),
        ("pg-1", "pg-1", False, False),
        ("pg-1", "pg-1-wal", False, False),
        ("pg-1-data", "pg-2-logs", False, False),
        ("pg-data", "pg-logs", False, False),
        ("hippo-one-x7kq-pgdata", "hippo-one-m2zd-pgdata", False, True),
    ],
)
def test_which_names_are_those_of_replicas(one, other, of_any_owner, of_a_database):
    assert are_named_as_replicas(one, other) == of_any_owner
    assert are_named_as_replicas(one, other, may_be_random=True) == of_a_database


@pytest.mark.parametrize(("zone", "fits"), [("a", True), ("b", False)])
def test_a_volume_needs_a_node_that_exists(zone, fits):
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
    assert fits_node(term, {"metadata": {"name": "one", "labels": {"zone": "a"}}}) == fits


@pytest.mark.parametrize(
    ("mounts", "ready", "counts"), [("a", "True", True), ("a", "False", False), ("b", "True", False)]
)
def test_a_replacement_counts_once_its_pod_is_ready(mounts, ready, counts):
    spec = {"volumes": [{"persistentVolumeClaim": {"claimName": mounts}}]}
    status = {"conditions": [{"type": "Ready", "status": ready}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pg"}, "spec": spec, "status": status}
    assert has_ready_pod({"metadata": {"name": "a"}}, [pod]) == counts


@situations(
    ("occasion", "answer", "rule"),
    {
        "a person repeats a delete that is held": (Occasion.DIRECT, None, "needs-approval"),
        "a replica would be stranded by its Hold": (Occasion.SCALED_DOWN, None, "routine"),
        "an approved delete is booked to its Hold": (Occasion.BY_ITS_CONTROLLER, Answer.APPROVE, "approved"),
    },
)
def test_a_routine_delete_that_already_has_a_hold(occasion, answer, rule):
    case = builders.deletion(Rule.DATA_DELETED, CLAIM, "data")
    attempt = Attempt(case, Protection(), circumstances=Circumstances(occasion, has_other_copy=True))
    assert verdict(attempt, [builders.hold(case, answer)], builders.NOW).rule == rule
