"""When a Hold beside a manager follows the answer that is given beside the data."""

import base64
import json
from datetime import timedelta

import pytest

from helmhold.adapters.other_clusters import inline_connection
from helmhold.alerts.slack_messages import page_message
from helmhold.alerts.updates import hold_update
from helmhold.gate.verdict import Attempt, verdict
from helmhold.holds import referring
from helmhold.managers import MANAGERS
from helmhold.model.case import ObjectRef, Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.errors import BadInput
from helmhold.model.hold_status import Outcome, Referral, ReferredHold, State
from helmhold.model.keys import NAMESPACE, SECRET, Kind, KubeconfigRef, ObjectKey
from helmhold.model.policy import Protection
from helmhold.model.stakes import Stakes
from tests.support import objects
from tests.support.builders import NOW, case, claims, deletion, hold, release
from tests.support.quorums import TWO, only, yes
from tests.support.slack_limits import objects_in
from tests.support.table import situations

MANAGER = ObjectRef(group="helm.toolkit.fluxcd.io", kind="HelmRelease", namespace="shop", name="db", uid="manager-1")
REMOTE = release(remote="edge", manager=MANAGER, records=())
RENAME = case(cluster="home", rule=Rule.RELEASE_NAME_CHANGED, target="pg", release=REMOTE, stakes=Stakes())
NOTE = ReferredHold(cluster="edge", hold="db-1", kubeconfig=KubeconfigRef(secret=ObjectKey.at(SECRET, "edge", "shop")))


def here(answer=None, *quorums, **status):
    return hold(RENAME.model_copy(update={"quorums": quorums or None}), answer, status={"pause": "paused"} | status)


def there(answer=Answer.APPROVE, state=State.APPROVED, **spec):
    return hold(referring.referred_case(here(), case(cluster="edge")), answer, status={"state": state}, **spec)


@situations(
    ("of", "expected"),
    {
        "a change of a remote release": (RENAME, True),
        "its manager's deletion": (deletion(Rule.MANAGER_DELETED, MANAGER.group_kind, "db", release=REMOTE), True),
        "a namespace, which takes things here too": (
            deletion(Rule.NAMESPACE_DELETED, NAMESPACE, "a", release=REMOTE),
            False,
        ),
        "a local release as well": (RENAME.model_copy(update={"other_releases": (release("cache"),)}), False),
        "planned work": (RENAME.model_copy(update={"operation": Operation.PLANNED}), False),
    },
)
def test_what_is_asked_in_the_other_cluster(of, expected):
    assert referring.has_referral_work(hold(of, None)) is expected


@situations(
    ("mine", "others", "expected"),
    {
        "a yes": (here(), [there()], "approve"),
        "no answer yet": (here(), [there(None, State.WAITING)], None),
        "a yes before its last snapshot": (here(), [there(state=State.WAITING)], None),
        "a yes that has run out": (here(), [there(at=NOW - timedelta(hours=2))], None),
        "one of two releases": (here(), [there(), there(None, State.WAITING)], None),
        "nothing at stake there": (here(), [], None),
        "one no among two": (here(), [there(), there(Answer.REJECT, State.REJECTED)], "reject"),
        "one yes where this cluster wants two": (here(None, TWO), [there()], None),
        "two where it wants two": (here(None, TWO), [there(agreements=(yes("dana"),))], "approve"),
        "somebody who may not approve here": (here(None, only("dana")), [there()], None),
    },
)
def test_the_answer_that_is_followed(mine, others, expected):
    found = referring.answer_to_follow(mine, others, NOW)
    assert (found and found.decision.answer) == expected
    assert not found or {each.cluster for each in (found.decision, *found.agreements)} == {"edge"}


@situations(
    ("other", "expected"),
    {
        "no answer": (there(None, State.WAITING), False),
        "a yes whose last snapshot is being taken": (there(state=State.WAITING), False),
        "a yes that was acted on": (there(), True),
        "a yes that nothing takes up": (there(state=State.WAITING, at=NOW - timedelta(minutes=2)), True),
        "a no": (there(Answer.REJECT, State.WAITING), True),
    },
)
def test_a_yes_that_is_about_to_be_followed_does_not_make_this_hold_page(other, expected):
    assert referring.is_answered(other, NOW) is expected


def test_a_yes_there_covers_the_loss_that_it_showed_and_no_more():
    assert verdict(Attempt(case(), Protection()), [there()], NOW).action == "admit"
    assert verdict(Attempt(case(stakes=claims("data", "more")), Protection()), [there()], NOW).action == "hold"
    assert there().id != case(cluster="edge", rule=RENAME.rule).hold_id


def test_the_question_is_asked_anew_when_a_yes_would_set_off_more():
    grown = hold(RENAME.model_copy(update={"other_releases": (release("cache", remote="edge"),)}), None)
    grown = grown.model_copy(update={"id": here().id})
    assert referring.still_asks(there(), here(), REMOTE)
    assert not referring.still_asks(there(), grown, REMOTE)
    anew = referring.referred_case(grown, case(cluster="edge"))
    assert "shop/cache in edge" in anew.message
    assert anew.hold_id != there().id


@situations(
    ("mine", "needless"),
    {
        "approved in both": (here(Answer.APPROVE), False),
        "approved, and then reverted": (
            here(Answer.APPROVE, outcome=Outcome(state="withdrawn", at=NOW, reason="")),
            True,
        ),
        "handed over": (here(Answer.HAND_OVER), True),
    },
)
def test_an_approval_there_is_withdrawn_with_its_cause(mine, needless):
    assert referring.is_needless(there(), mine, NOW) is needless


@situations(
    ("referral", "needs_person"),
    {
        "asked there": (Referral(holds=(NOTE,)), False),
        "answered there, but not by this cluster's approvers": (
            Referral(holds=(NOTE.model_copy(update={"is_answered": True}),)),
            True,
        ),
        "out of reach": (Referral(holds=(NOTE,), problem="edge: it cannot be reached"), True),
        "nothing at stake there": (Referral(), True),
    },
)
def test_only_one_of_the_two_holds_pages_and_offers_a_yes(referral, needs_person):
    update = hold_update("home", here(referral=referral), NOW)
    assert (update.needs_person, Answer.APPROVE in update.question.answers) == (needs_person, needs_person)


def test_resuming_is_not_offered_as_harmless_where_the_uninstall_would_be_out_of_sight():
    blocks = page_message([hold_update("home", here(), NOW)]).blocks
    (button,) = (each for each in objects_in(blocks, "button") if each["action_id"] == "resume")
    assert "may uninstall" in button["text"]["text"]
    assert "only a helmhold in that cluster" in button["confirm"]["text"]["text"]
    assert "still refused" not in hold_update("home", here(Answer.RESUME), NOW).alert.headline


def kubeconfig(user, server="https://127.0.0.1:1", **cluster):
    entries = {"cluster": {"server": server} | cluster, "user": user, "context": {"cluster": "a", "user": "a"}}
    named = {f"{kind}s": [{"name": "a", kind: fields}] for kind, fields in entries.items()}
    return json.dumps(named | {"current-context": "a"}).encode()


def test_a_managers_kubeconfig_runs_no_program_and_reads_no_file(tmp_path):
    (tmp_path / "token").write_text("ours")
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [str(tmp_path / "ran")]}
    for user in ({"exec": plugin}, {"tokenFile": str(tmp_path / "token")}):
        with pytest.raises(BadInput, match="token or certificate in itself"):
            inline_connection("Secret shop/edge", kubeconfig(user))
    mixed = kubeconfig({"token": "theirs", "exec": plugin}, **{"certificate-authority": str(tmp_path / "token")})
    connection = inline_connection("Secret shop/edge", mixed)
    assert (connection.login.credential().authorization, connection.cluster.certificate_authority) == (
        "Bearer theirs",
        "",
    )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [b"", b"- a", b"token: [hunter2", base64.b64decode("/w=="), kubeconfig({"token": "hunter2"}, "http://127.0.0.1:1")],
)
def test_a_kubeconfig_that_cannot_be_used_is_not_quoted(content):
    with pytest.raises(BadInput, match="Secret shop/edge") as refused:
        inline_connection("Secret shop/edge", content)
    assert "hunter2" not in str(refused.value)


def _summary(kind):
    spec = {"clusterName": "edge", "clusterNamespace": "fleet", "clusterType": kind}
    return objects.obj("config.projectsveltos.io/v1beta1", "ClusterSummary", "apps", spec=spec)


def _helm_release(**source):
    return objects.within(
        "shop", objects.obj("helm.toolkit.fluxcd.io/v2", "HelmRelease", "db", spec={"kubeConfig": source})
    )


@situations(
    ("obj", "cluster_spec", "expected"),
    {
        "Flux": (_helm_release(secretRef={"name": "edge"}), {}, ("shop/edge", ("value", "value.yaml"))),
        "Flux with a key": (_helm_release(secretRef={"name": "edge", "key": "k"}), {}, ("shop/edge", ("k",))),
        "Flux with a workload identity": (_helm_release(configMapRef={"name": "edge"}), {}, None),
        "Cluster API": (_summary("Capi"), {}, ("fleet/edge-kubeconfig", ("value",))),
        "Sveltos": (_summary("Sveltos"), {}, ("fleet/edge-sveltos-kubeconfig", ())),
        "Sveltos with names": (
            _summary("Sveltos"),
            {"kubeconfigName": "a", "kubeconfigKeyName": "k"},
            ("fleet/a", ("k",)),
        ),
        "Sveltos in pull mode": (_summary("Sveltos"), {"pullMode": True}, None),
    },
)
def test_where_a_manager_keeps_its_kubeconfig(obj, cluster_spec, expected):
    manager = MANAGERS[Kind.of(obj)]
    found = manager.kubeconfig(obj, {key: {"spec": cluster_spec} for key in manager.related(obj)[:1]})
    assert (found and (found.secret.path, found.keys)) == expected
