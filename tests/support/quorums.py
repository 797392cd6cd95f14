"""Yeses, and whether they are enough. The rules and the API server are both checked against this table."""

from helmhold.model.decision import Answer, Decision
from helmhold.model.quorum import Quorum
from tests.support.builders import NOW

ANSWERS_HOLDS = {"apiGroups": ["helmhold.dev"], "resources": ["holds"], "verbs": ["get", "list", "patch"]}
PEOPLE = {"dana": "U0DANA", "oidc:dana": "U0DANA", "erin": "U0ERIN"}
TWO = Quorum(approvals=2, people=PEOPLE)


def yes(by, via="cli", **fields):
    return Decision(by=by, via=via, **{"answer": Answer.APPROVE, "at": NOW} | fields)


def click(user_id, name="somebody"):
    return yes(f"{name} ({user_id})", "slack")


def only(*approvers, approvals=1):
    return Quorum(approvers=approvers, approvals=approvals, people=PEOPLE)


_BY_POLICY = yes("helmhold.dev/protect=undo", "policy")

COUNTS = {
    "one of two": ([TWO], [yes("dana")], False),
    "two users": ([TWO], [yes("bob"), yes("carl")], True),
    "two in Slack": ([TWO], [click("U0BOB"), yes("U0CARL", "slack")], True),
    "one user twice": ([TWO], [yes("bob"), yes("bob", "kubectl")], False),
    "one Slack id under two names": ([TWO], [click("U0BOB"), click("U0BOB", "other (U0CARL)")], False),
    "one person in Slack and in the CLI": ([TWO], [yes("dana"), click("U0DANA")], False),
    "one person with two user names": ([TWO], [yes("dana"), yes("oidc:dana")], False),
    "a user and a Slack id that may be one person": ([TWO], [yes("bob"), click("U0BOB")], False),
    "a known user and another Slack id": ([TWO], [yes("dana"), click("U0BOB")], True),
    "a known Slack id and another user": ([TWO], [click("U0DANA"), yes("bob")], True),
    "three, of whom two may be one": ([only(approvals=3)], [yes("dana"), yes("bob"), click("U0BOB")], False),
    "a named user": ([only("bob")], [yes("bob")], True),
    "a user who is not named": ([only("bob")], [yes("carl")], False),
    "a member of a named group": ([only("dba")], [yes("bob", groups=("dba",))], True),
    "a named Slack id": ([only("U0BOB")], [click("U0BOB")], True),
    "a Slack name that is an approver's user name": ([only("bob")], [click("U0CARL", "bob")], False),
    "a named user, in Slack": ([only("dana")], [click("U0DANA")], True),
    "a named Slack id, in the CLI": ([only("U0DANA")], [yes("dana")], True),
    "an approver and a bystander": ([only("bob", "dana", approvals=2)], [yes("carl"), yes("bob")], False),
    "one of two releases' approvers": ([only("bob"), only("carl")], [yes("bob")], False),
    "both releases' approvers": ([only("bob"), only("carl")], [yes("bob"), yes("carl")], True),
    "helmhold itself, under protect: undo": ([Quorum(approvals=2, automatic=True)], [_BY_POLICY], True),
    "helmhold itself, under another rule": ([TWO], [yes("dana"), _BY_POLICY], False),
}
