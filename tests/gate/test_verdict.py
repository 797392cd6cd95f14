"""What is held, and how far an approval reaches."""

from datetime import timedelta

from helmhold.gate.verdict import Attempt, verdict
from helmhold.holds.approvals import covers
from helmhold.managers.flux import Flux
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.keys import CLAIM
from helmhold.model.policy import Protection
from helmhold.model.stakes import Stakes
from tests.support.builders import NOW, case, claims, deletion, hold, release
from tests.support.table import situations

STATELESS = case(stakes=Stakes(other_objects=3))
RETARGET = case(rule=Rule.RELEASE_NAME_CHANGED, target="shop/shop/other")
MANAGER_DELETED = deletion(Rule.MANAGER_DELETED, Flux.kind, "db")
CLAIM_DELETED = deletion(Rule.DATA_DELETED, CLAIM, "data")
PLANNED = case(rule=Rule.PLANNED_WORK, operation=Operation.PLANNED, stakes=Stakes())
UPGRADED = release(records=("record-2",))
REINSTALLED = release(records=("new-record",), installed_at=NOW + timedelta(days=1))


@situations(
    ("attempt", "action"),
    {
        "a claim would go": (Attempt(case(), Protection()), "hold"),
        "a delete hook would run": (Attempt(case(stakes=Stakes(delete_hooks=("Job drop",))), Protection()), "hold"),
        "stateless and deliberate": (Attempt(STATELESS, Protection()), "admit"),
        "stateless, as a side effect": (Attempt(STATELESS, Protection(), side_effect=True), "hold"),
        "stateless, always protected": (Attempt(STATELESS, Protection(protect="always")), "hold"),
        "in another cluster": (Attempt(case(release=release(remote="edge"), stakes=Stakes()), Protection()), "hold"),
        "never protected": (Attempt(case(), Protection(protect="never"), side_effect=True), "admit"),
        "a clean-up": (Attempt(case(), Protection(protect="always"), takes_only_fresh_leftovers=True), "admit"),
        "observed": (Attempt(case(), Protection(mode="observe")), "report"),
        "observed and harmless": (Attempt(STATELESS, Protection(mode="observe")), "admit"),
    },
)
def test_with_no_answer(attempt, action):
    assert verdict(attempt, [], NOW).action == action


@situations(
    ("earlier", "action"),
    {
        "approved": (hold(), "admit"),
        "unanswered": (hold(answer=None), "hold"),
        "rejected": (hold(answer=Answer.REJECT), "hold"),
        "resumed": (hold(answer=Answer.RESUME), "hold"),
        "approved an hour ago": (hold(at=NOW - timedelta(hours=1)), "hold"),
        "approved in an earlier round": (hold(round=2), "hold"),
        "approved and used": (hold(status={"outcome": {"state": "done", "at": NOW, "reason": "gone"}}), "hold"),
        "planned": (hold(PLANNED), "admit"),
        "planned for another release": (hold(PLANNED.model_copy(update={"release": release("cache")})), "hold"),
    },
)
def test_with_an_earlier_hold(earlier, action):
    assert verdict(Attempt(case(), Protection()), [earlier], NOW).action == action


@situations(
    ("approved", "attempted", "covered"),
    {
        "a retry by someone else": (case(), case(requester="controller"), True),
        "fewer claims are left": (case(stakes=claims("data", "logs")), case(), True),
        "a claim was added": (case(), case(stakes=claims("data", "logs")), False),
        "another release": (case(), case(release=release("cache")), False),
        "upgraded since": (case(), case(release=UPGRADED), False),
        "reinstalled since": (case(), case(release=REINSTALLED), False),
        "reinstalled since its manager went": (MANAGER_DELETED, case(release=REINSTALLED), False),
        "a new claim of that name": (CLAIM_DELETED, deletion(Rule.DATA_DELETED, CLAIM, "data", uid="new"), False),
        "retried as an install": (case(), case(release=release(installed_at=NOW + timedelta(days=1))), True),
        "one claim of the uninstall": (case(), CLAIM_DELETED, True),
        "an uninstall after one claim": (CLAIM_DELETED, case(), False),
        "the uninstall of a retarget": (RETARGET, case(), True),
        "another target": (RETARGET, RETARGET.model_copy(update={"target": "shop/shop/third"}), False),
        "an uninstall after an upgrade": (case(operation=Operation.UPGRADE), case(), False),
        "the uninstall of a deleted manager": (MANAGER_DELETED, case(release=UPGRADED), True),
        "the manager after an uninstall": (case(), MANAGER_DELETED, False),
        "a hand-over": (case(operation=Operation.HAND_OVER), case(), False),
    },
)
def test_what_an_approval_covers(approved, attempted, covered):
    assert covers(approved, attempted) is covered
