"""The shared steps, the goals that say "done", and the yes that lets `--replace` delete. No cluster is used."""

from datetime import timedelta

from helmhold.holds.approvals import is_replaced_with_consent
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.hold_status import HoldStatus, Outcome, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.stakes import DataObject, Stakes
from helmhold.releases.reclaiming import own_reclaim_policy
from helmhold.writing.goals import BoundTo, Goal, HasStatus, HasValues, unmet
from helmhold.writing.steps import Await, Change, removing_claim, reserving, setting_values
from tests.support.builders import NOW, case, hold, record
from tests.support.live import by_key, claim, kept, secret, terminating, volume
from tests.support.quorums import only
from tests.support.table import situations

CLAIM, SECRET = claim(), secret(password="old")
DATA, RECORD = ObjectKey.of(CLAIM), ObjectKey.of(record())
BOUND, VALUES = BoundTo(DATA, "disk"), HasValues(ObjectKey.of(SECRET), SECRET["data"])


def pointing(phase, **reference):
    return apply_merge_patch(kept(CLAIM, phase), {"spec": {"claimRef": reference or None}})


@situations(
    ("found", "kinds"),
    {
        "bound": (kept(CLAIM, "Bound"), [Await]),
        "released": (kept(CLAIM), [Change, Await]),
        "reserved, and Kubernetes has not noticed": (pointing("Released", uid=None), [Await]),
        "reserved": (pointing("Available", uid=None), []),
        "reserved for another name": (pointing("Available", uid=None, name="other"), [Change, Await]),
        "free": (pointing("Available"), [Change, Await]),
    },
)
def test_reserving(found, kinds):
    assert [type(step) for step in reserving(found, DATA, NOW)] == kinds


@situations(
    ("found", "policy"),
    {
        "ours": (kept(CLAIM), "Delete"),
        "somebody had cleared its claimRef": (pointing("Available"), "Retain"),
        "its owner's": (volume(CLAIM, "Released", "Retain"), "Retain"),
    },
)
def test_a_reservation_takes_nobodys_retain_away(found, policy):
    reserved = apply_merge_patch(found, next(reserving(found, DATA, NOW)).patch)
    assert (own_reclaim_policy(reserved), bool(KeptVolume.of(reserved))) == (policy, policy == "Delete")


def test_a_claim_is_deleted_only_at_the_version_that_was_seen():
    step = removing_claim(CLAIM)
    assert (step.target.uid, step.version, step.displaces) == ("data", "7", CLAIM)


def test_a_secret_ends_with_exactly_the_old_values():
    newer = secret(password="new", more="x")
    (step,) = setting_values(newer, SECRET["data"])
    assert (apply_merge_patch(newer, step.patch), step.displaces) == (SECRET, newer)
    assert setting_values(SECRET, SECRET["data"]) == []


NOT_BOUND = "is not bound to volume disk"


@situations(
    ("goal", "there", "lack"),
    {
        "it exists": (Goal(DATA), [CLAIM], None),
        "it is missing": (Goal(DATA), [], "is missing"),
        "it is going": (BOUND, [terminating(CLAIM), volume(CLAIM)], "is being deleted"),
        "bound": (BOUND, [CLAIM, volume(CLAIM)], None),
        "no volume": (BOUND, [CLAIM], NOT_BOUND),
        "the volume names an earlier claim": (BOUND, [CLAIM, volume(claim(uid="earlier"))], NOT_BOUND),
        "the claim names another volume": (BOUND, [claim(volume="other"), volume(CLAIM)], NOT_BOUND),
        "the claim is Lost": (BOUND, [merged(CLAIM, {"status": {"phase": "Lost"}}), volume(CLAIM)], NOT_BOUND),
        "the old values, and more": (VALUES, [secret(password="old", more="x")], None),
        "other values": (VALUES, [secret(password="new")], "does not have the old password"),
        "deployed": (HasStatus(RECORD, "deployed"), [record()], None),
        "failed": (HasStatus(RECORD, "deployed"), [record(1, "failed")], "is failed, and should be deployed"),
    },
)
def test_goals(goal, there, lack):
    read = {key: obj for key, obj in by_key(*there).items() if key in goal.keys}
    assert unmet([goal, goal], read) == ([f"{goal.key} {lack}"] if lack else [])


def replacing(operation=Operation.REPLACE, **fields):
    stakes = Stakes(data=[DataObject(key=DATA, uid="data")])
    return hold(case(rule=Rule.REPLACE, operation=operation, stakes=stakes), **fields)


ENDED = HoldStatus(outcome=Outcome(state=State.DONE, at=NOW, reason=""))


@situations(
    ("of", "obj", "quorums", "is_admitted"),
    {
        "approved": (replacing(), CLAIM, None, True),
        "by an approver": (replacing(), CLAIM, [only("on-call")], True),
        "by somebody else": (replacing(), CLAIM, [only("dba")], False),
        "by one of two": (replacing(), CLAIM, [only(approvals=2)], False),
        "a StatefulSet has made the claim again": (replacing(), claim(uid="again"), None, False),
        "unanswered": (replacing(answer=None), CLAIM, None, False),
        "rejected": (replacing(answer=Answer.REJECT), CLAIM, None, False),
        "the command has stalled for hours": (replacing(at=NOW - timedelta(hours=2)), CLAIM, None, False),
        "over": (replacing(status=ENDED), CLAIM, None, False),
        "a yes to something else": (replacing(Operation.PURGE), CLAIM, None, False),
    },
)
def test_which_deletes_a_replacement_may_make(of, obj, quorums, is_admitted):
    assert is_replaced_with_consent(of, obj, quorums, NOW) == is_admitted
