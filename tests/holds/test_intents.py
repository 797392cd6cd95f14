"""What Intents say to a Hold, how far one use reaches, and how an Intent stands."""

from datetime import timedelta
from functools import partial

import pytest

from helmhold.alerts.updates import hold_update
from helmhold.events.explanations import explain_hold
from helmhold.holds.intent_status import status_of
from helmhold.holds.intents import consent_to, waits_for_its_commit
from helmhold.model.case import ObjectRef, Operation, Rule
from helmhold.model.decision import Answer, Decision
from helmhold.model.hold import Beginning, JoinedDelete, Refusal
from helmhold.model.hold_status import IntentNote, Outcome, Pause, State
from helmhold.model.intent import Intent
from helmhold.model.intent_state import Writing, WrittenIntent, install_id, intent_id, stand_in_for
from helmhold.model.keys import CLAIM, CRD, NAMESPACE, SERVICE, STATEFUL_SET, Kind, ObjectKey
from helmhold.model.migration import Destination, Twin
from helmhold.model.quorum import Quorum
from helmhold.model.stakes import DataObject, Fate, Lost, Stakes, Tie
from helmhold.remediate import steps
from helmhold.remediate.next_step import next_step
from helmhold.remediate.outcomes import HoldFacts
from tests.gate.situation import history
from tests.support import builders
from tests.support.builders import NOW, case, claims, deletion, release
from tests.support.intents import intent

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
FLUX = Kind("helm.toolkit.fluxcd.io", "HelmRelease")
MANAGER = ObjectRef(group=FLUX.group, kind=FLUX.kind, namespace="shop", name="db", uid="object-1")
DB, CACHE = release(manager=MANAGER), release("cache")
REINSTALLED = release(installed_at=NOW + MINUTE, records=("record-9",))
SAVED = {"snapshot": "first", "snapshot_of": "records", "verified_for": "no-answer"}


def written(action="remove", by="dana", of=DB, at=NOW - MINUTE, groups=(), **fields):
    made = Intent.of(intent("shop", of.name, action, f"{action}-{of.name}-{by}", **fields))
    writing = Writing(of=intent_id(made), by=by, groups=groups, at=at, installs=(install_id(of),))
    return WrittenIntent(intent=made, writing=writing)


def item(name, kind=CLAIM, namespace="shop", **fields):
    return DataObject(key=ObjectKey.at(kind, name, namespace), uid=name, **fields)


def hold(of, at=NOW, status=None, **spec):
    made = builders.hold(of, None, status=status, last_refusal=Refusal(at=at, by="flux"), **spec)
    return made.model_copy(update={"created": at})


def upgrade(*data):
    return case(rule=Rule.UPGRADE_DROPS_DATA, operation=Operation.UPGRADE, stakes=Stakes(data=data))


def namespace(*data, releases=(DB,)):
    named = {"release": releases[0], "other_releases": releases[1:]}
    return deletion(Rule.NAMESPACE_DELETED, NAMESPACE, "shop", "namespace", stakes=Stakes(data=data), **named)


def claim_delete(name, uid="claim-1", **fields):
    return deletion(Rule.DATA_DELETED, CLAIM, name, uid, stakes=claims(name), **fields)


def answered(asked, intents, used_by=(), now=NOW, begun=True, ended=None):
    """The Hold once remediate has stored what the Intents say."""
    consent = consent_to(asked, intents, used_by, now)
    yes, stored = consent.tally.decision, {"agreements": consent.tally.agreements}
    outcome = ended and Outcome(state=State.DONE, at=ended, reason="gone")
    return asked.model_copy(
        update={
            "spec": asked.spec.model_copy(update=stored | ({"decision": yes} if yes else {})),
            "intent_uses": consent.uses,
            "beginning": Beginning(answer=yes.id, at=now) if yes and begun else None,
            "stored_status": asked.status.model_copy(
                update=SAVED | {"verified_for": yes and yes.id, "outcome": outcome}
            ),
        }
    )


def said(asked, intents, used_by=(), now=NOW):
    consent = consent_to(asked, intents, used_by, now)
    return consent.problem or (consent.answer if consent.decides else consent.answer and "agrees") or "nothing"


UNINSTALL, OWN = case(release=DB), item("data", tie=Tie.LISTED, release=DB.ref)
CACHED = item("cached", tie=Tie.LISTED, release=CACHE.ref)
MANAGER_DELETE = deletion(Rule.MANAGER_DELETED, FLUX, "db", release=DB, stakes=Stakes(data=(OWN,)))
RENAME = case(rule=Rule.RELEASE_NAME_CHANGED, release=DB, target="orders")
ADDRESS = item("db", SERVICE, fate=Fate.CUT_OFF, lost=Lost.ADDRESS)
DEFINITION = item("helmreleases.helm.toolkit.fluxcd.io", CRD, "")
UNREADABLE = upgrade(item("a")).model_copy(
    update={"stakes": claims("a").model_copy(update={"unreadable": ("shop/db",)})}
)

BUCKETS = Kind("s3.aws.upbound.io", "Bucket")
PG = ObjectRef(group="postgresql.cnpg.io", kind="Cluster", namespace="shop", name="pg", uid="pg")
BUCKET = ObjectRef(group=BUCKETS.group, kind=BUCKETS.kind, name="photos", uid="photos")


def of_no_release(ref, *data, rule=Rule.DATA_DELETED):
    return case(rule=rule, operation=Operation.DELETE, release=None, deleted=ref, stakes=Stakes(data=data))


def dropping(ref, **fields):
    return written("drop", of=stand_in_for(ref), objects=[f"{ref.kind}/{ref.name}"], **fields)


PG_DATA = (item("pg", PG.group_kind), item("pg-1"))
PG_NAMESPACE = of_no_release(ObjectRef(kind="Namespace", name="shop"), *PG_DATA, rule=Rule.NAMESPACE_DELETED)

REACH = {
    "a database of no release": (of_no_release(PG, *PG_DATA), [dropping(PG)], "approve"),
    "a later one of that name": (of_no_release(PG.model_copy(update={"uid": "new"})), [dropping(PG)], "written before"),
    "a release of that name": (of_no_release(PG), [written(of=release("pg"))], "written before"),
    "a bucket in no namespace": (of_no_release(BUCKET), [dropping(BUCKET)], "approve"),
    "that database's namespace": (PG_NAMESPACE, [dropping(PG)], "does not cover PersistentVolumeClaim/pg-1."),
    "with all that is in it": (PG_NAMESPACE, [dropping(PG, claims=["pg-1"])], "approve"),
    "an uninstall": (UNINSTALL, [written()], "approve"),
    "a manager's delete": (MANAGER_DELETE, [written()], "approve"),
    "a later install": (case(release=REINSTALLED), [written()], "written before this install"),
    "an expired Intent": (UNINSTALL, [written(expires=NOW.isoformat())], "has expired"),
    "another release's Intent": (UNINSTALL, [written(of=CACHE)], "nothing"),
    "a rename": (RENAME, [written("migrate")], "migrate"),
    "a rename of a release that may go": (RENAME, [written()], "approve"),
    "a rename with both Intents": (RENAME, [written(), written("migrate")], "migrate"),
    "an uninstall in place of a move": (UNINSTALL, [written("migrate")], "does not cover the removal"),
    "a manager's delete with no twin": (MANAGER_DELETE, [written("migrate")], "the manager that replaces it"),
    "an uninstall in place of a drop": (UNINSTALL, [written("drop", claims=["data"])], "does not cover the removal"),
    "a drop in place of a removal": (upgrade(OWN), [written()], "does not cover PersistentVolumeClaim/data"),
    "a drop": (upgrade(item("a"), ADDRESS), [written("drop", claims=["a"], objects=["Service/db"])], "approve"),
    "a drop and an address": (upgrade(item("a"), ADDRESS), [written("drop", claims=["a"])], "cover Service/db."),
    "a drop of one claim in two": (
        upgrade(item("a"), item("b")),
        [written("drop", claims=["a"])],
        "Intent shop/drop-db-dana does not cover PersistentVolumeClaim/b.",
    ),
    "a scale-down": (
        upgrade(item("a"), item("db", STATEFUL_SET, scaled_to=1)),
        [written("drop", claims=["a"])],
        "approve",
    ),
    "a drop from an unreadable record": (UNREADABLE, [written("drop", claims=["a"])], "unreadable"),
    "a drop by two writers": (
        upgrade(item("a"), item("b")),
        [written("drop", claims=["a"]), written("drop", "erin", claims=["b"])],
        "approve",
    ),
    "a shared claim": (claim_delete("a", other_releases=(CACHE,)), [written("drop", claims=["a"])], "does not cover"),
    "a namespace": (namespace(OWN), [written()], "approve"),
    "a namespace with two releases": (namespace(OWN, CACHED, releases=(DB, CACHE)), [written()], "release shop/cache"),
    "a second release with no data": (namespace(OWN, releases=(DB, CACHE)), [written()], "approve"),
    "an Intent only for that one": (namespace(OWN, releases=(DB, CACHE)), [written(of=CACHE)], "release shop/db"),
    "an Intent for each": (namespace(OWN, CACHED, releases=(DB, CACHE)), [written(), written(of=CACHE)], "approve"),
    "a stray claim": (namespace(OWN, item("stray")), [written()], "cover PersistentVolumeClaim/stray"),
    "a stray claim that one names": (
        namespace(item("stray"), releases=(DB, CACHE)),
        [written(), written(of=CACHE, claims=["stray"])],
        "approve",
    ),
    "a stray claim elsewhere": (namespace(item("a", namespace="bank")), [written(claims=["a"])], "bank/a"),
    "a claim that is only mounted": (namespace(item("a", tie=Tie.MOUNTED)), [written()], "does not cover"),
    "the CRD of its manager": (
        deletion(Rule.CRD_DELETED, CRD, DEFINITION.key.name, release=DB, stakes=Stakes(data=(DEFINITION, OWN))),
        [written()],
        "cover CustomResourceDefinition/",
    ),
    "a purge": (case(rule=Rule.PURGE, operation=Operation.PURGE), [written(claims=["data"])], "nothing"),
}


@pytest.mark.parametrize("name", REACH)
def test_what_an_intent_says_to_a_hold(name):
    attempt, intents, expected = REACH[name]
    found = said(hold(attempt), intents)
    assert found == expected if expected in (*Answer, "nothing") else expected in found


def test_a_release_that_is_always_protected_needs_its_own_intent_even_with_no_data():
    asked = hold(namespace(OWN, releases=(DB, CACHE)))
    assert "release shop/cache" in consent_to(asked, [written()], [], NOW, {CACHE.ref}).problem


def test_a_joined_delete_of_no_releases_claim_has_to_be_named():
    stray = claim_delete("stray")
    joined = JoinedDelete(at=NOW, rule=stray.rule, deleted=stray.deleted, releases=(), stakes=stray.stakes)
    asked = hold(MANAGER_DELETE, joined={"claim-1": joined})
    assert "does not cover PersistentVolumeClaim/stray" in said(asked, [written()])
    assert said(asked, [written(claims=["stray"])]) == "approve"


DROPS = written("drop", claims=["a", "b"])
LEFT = namespace(item("data", tie=Tie.LEFT), releases=(DB.model_copy(update={"uninstalled": True}),))
UNDONE = DB.model_copy(update={"records": ("record-2",)})
AGAIN = written(of=REINSTALLED, at=NOW + MINUTE)

# The Intent, its first use, when that ended, and then a later Hold with the time at which it opens.
AFTER_A_USE = {
    "the namespace, while the release is going": (written(), MANAGER_DELETE, None, namespace(OWN), MINUTE, True),
    "the namespace, once it has gone": (written(), MANAGER_DELETE, NOW, LEFT, MINUTE, True),
    "the namespace, a day later": (written(), MANAGER_DELETE, NOW, LEFT, DAY, False),
    "the release, after an undo": (written(), UNINSTALL, NOW, namespace(OWN, releases=(UNDONE,)), MINUTE, False),
    "another uninstall": (written(), MANAGER_DELETE, None, UNINSTALL, MINUTE, False),
    "the release, after a named claim": (written(claims=["a"]), claim_delete("a"), NOW, UNINSTALL, MINUTE, True),
    "the second named claim": (DROPS, claim_delete("a"), NOW, claim_delete("b", "claim-2"), MINUTE, True),
    "a new claim of the first name": (DROPS, claim_delete("a"), NOW, claim_delete("a", "claim-2"), MINUTE, False),
    "a second move": (written("migrate"), RENAME, NOW, RENAME.model_copy(update={"target": "x"}), MINUTE, False),
}


@pytest.mark.parametrize("name", AFTER_A_USE)
def test_a_used_intent_covers_only_the_rest_of_that_change(name):
    one, first, ended, second, later, is_covered = AFTER_A_USE[name]
    earlier = answered(hold(first), [one], ended=ended)
    assert consent_to(hold(second, NOW + later), [one], [earlier], NOW + later).decides == is_covered


def test_it_stays_used_when_it_is_applied_again_or_its_hold_is_deleted():
    earlier, later = answered(hold(UNINSTALL), [written()], ended=NOW), hold(case(release=REINSTALLED), NOW + MINUTE)
    assert said(later, [AGAIN]) == "approve"
    for again in (AGAIN, written(of=REINSTALLED, at=NOW + MINUTE, by="erin", reason="Reworded")):
        assert "was used" in said(later, [again], [earlier])
    assert "was used" in said(later, [AGAIN.model_copy(update={"answered": earlier.id})])


def test_the_hold_is_remembered_for_as_long_as_the_intent_could_come_back():
    used = answered(hold(UNINSTALL), [written(expires=(NOW + 90 * DAY).isoformat())], ended=NOW)
    used = used.model_copy(update={"stored_status": used.status.model_copy(update={"state": State.DONE})})
    forgets = [isinstance(next_step(used, HoldFacts(), NOW + days * DAY), steps.Forget) for days in (60, 91)]
    assert forgets == [False, True]


@pytest.mark.parametrize(("begun", "expected"), [(False, "approve"), (True, "was used")])
def test_an_approval_that_ran_out_unused_does_not_spend_it(begun, expected):
    first = answered(hold(UNINSTALL), [written()], begun=begun)
    reopened = first.model_copy(update={"spec": first.spec.model_copy(update={"round": 2})})
    assert expected in said(reopened, [written()], [reopened], NOW + DAY)


@pytest.mark.parametrize(
    ("written_at", "tried_at", "expected"),
    [(-MINUTE, HOUR, "overruled"), (MINUTE, -MINUTE, "overruled"), (MINUTE, HOUR, "approve")],
    ids=["written before the no", "not tried since", "written and tried after the no"],
)
def test_a_rejection_outweighs_it(written_at, tried_at, expected):
    rejected = builders.hold(MANAGER_DELETE, Answer.REJECT, last_refusal=Refusal(at=NOW + tried_at, by="flux"))
    assert expected in said(rejected, [written(at=NOW + written_at)], now=NOW + HOUR)


@pytest.mark.parametrize(
    ("quorum", "intents", "expected"),
    [
        (Quorum(approvers=("dana",)), [written()], "approve"),
        (Quorum(approvers=("dba",)), [written(groups=("dba",))], "approve"),
        (Quorum(approvers=("erin",)), [written()], "does not count"),
        (Quorum(approvers=("erin",)), [written(), written(by="erin")], "approve"),
        (Quorum(approvals=2), [written()], "agrees"),
    ],
)
def test_it_is_its_writers_yes(quorum, intents, expected):
    assert expected in said(hold(case(release=DB, quorums=(quorum,))), intents)


def test_under_two_approvals_it_is_one_yes_for_as_long_as_it_lasts():
    agreed = answered(hold(case(release=DB, quorums=(Quorum(approvals=2),))), [written()])
    assert "is one yes" in said(agreed, [written(), written(expires="2998-01-01T00:00:00Z")], [agreed])
    assert said(agreed, [written()], [agreed], NOW + DAY) == "agrees"
    assert said(agreed, [written(), written(by="erin")], [agreed]) == "approve"
    parts = [written("drop", claims=["a"]), written("drop", "erin", claims=["b"])]
    guarded = upgrade(item("a"), item("b")).model_copy(update={"quorums": (Quorum(approvals=2),)})
    assert "nobody's yes" in said(hold(guarded), parts)


def test_its_approval_ends_when_it_expires():
    assert answered(hold(UNINSTALL), [written(expires=(NOW + MINUTE).isoformat())]).approved_until == NOW + MINUTE


def step_for(asked, intents, now=NOW, used_by=(), **facts):
    consent = consent_to(asked, intents, used_by, now)
    facts = HoldFacts(**{"deleted": {"metadata": {}}, "records_state": "records", "consent": consent} | facts)
    return next_step(asked, facts, now, frozenset({steps.Inspect}))


def test_it_answers_only_after_the_snapshot():
    assert step_for(hold(MANAGER_DELETE), [written()]) == steps.TakeSnapshot()
    assert isinstance(step_for(hold(MANAGER_DELETE, status=SAVED), [written()]), steps.AnswerByIntent)
    failed = step_for(hold(MANAGER_DELETE, status={"snapshot_error": "full", "snapshot_of": "records"}), [written()])
    assert "no verified snapshot" in failed.fields["intent"].text


def test_a_namespace_whose_release_has_just_gone_has_the_snapshot_of_that():
    earlier = answered(hold(MANAGER_DELETE), [written()])
    step = step_for(hold(namespace(OWN)), [written()], used_by=[earlier], records_state=None, siblings=[earlier])
    assert step.fields["snapshot"] == "first"
    approved = answered(hold(namespace(OWN)), [written()], [earlier])
    unverified = approved.model_copy(update={"stored_status": approved.status.model_copy(update=step.fields)})
    assert step_for(unverified, [], records_state=None) == steps.RefreshSnapshot(take_again=False)


@pytest.mark.parametrize(("waited", "is_asked"), [(MINUTE, False), (HOUR, True)])
def test_a_move_waits_for_its_twin_without_asking_but_not_for_ever(waited, is_asked):
    to = Destination(name="orders", namespace="shop", storage_namespace="shop")
    twin = Twin(manager=MANAGER.model_copy(update={"name": "orders", "uid": "twin"}), to=to)
    asked, intents = hold(MANAGER_DELETE, status=SAVED | {"twin": twin, "pause": Pause.OURS}), [written("migrate")]
    noted = step_for(asked, intents, NOW + waited, twin=twin).fields
    waiting = asked.model_copy(update={"stored_status": asked.status.model_copy(update=noted)})
    assert (hold_update("prod", waiting, NOW + waited) is not None) == is_asked
    ready = {"twin": twin, "twin_has_record": True}
    assert step_for(waiting, intents, NOW + waited, **ready).consent.answer == "migrate"
    assert not step_for(waiting, intents, NOW + waited, **ready, twin_doubt="it is far").fields["intent"].is_coming


def test_a_move_whose_twin_is_not_found_asks_only_after_a_minute():
    asked = hold(MANAGER_DELETE, status=SAVED)
    notes = [step_for(asked, [written("migrate")], NOW + waited).fields["intent"] for waited in (MINUTE / 2, MINUTE)]
    assert [note.is_coming for note in notes] == [True, False]


@pytest.mark.parametrize(
    ("waited", "gone", "is_told"), [(MINUTE, (), False), (HOUR, (), True), (MINUTE, ("PersistentVolumeClaim a",), True)]
)
def test_an_intent_that_is_coming_hides_no_loss_and_no_remediate_that_is_down(waited, gone, is_told):
    noted = {"pause": Pause.OURS, "intent": IntentNote(text="Soon.", is_coming=True), "gone": gone}
    asked = hold(MANAGER_DELETE, status=SAVED | noted)
    assert (hold_update("prod", asked, NOW + waited) is not None) == is_told


def test_a_hold_makes_no_event_before_an_intent_has_had_its_turn():
    assert explain_hold(hold(MANAGER_DELETE), NOW) == []
    (stalled,) = {each.reason for each in explain_hold(hold(MANAGER_DELETE, status={"blocked": "no remediate"}), NOW)}
    assert stalled == "Held"


def test_its_use_is_told_and_wakes_nobody():
    used = answered(hold(MANAGER_DELETE.model_copy(update={"fix": "Put it back in Git."})), [written()])
    update = hold_update("prod", used, NOW)
    assert (update.needs_person, update.old, update.is_follow_up) == (False, False, False)
    facts = dict(update.alert.facts)
    assert (facts["Answer"], facts.get("Fix")) == (
        "approve by dana via intent: Intent shop/remove-db-dana: Replaced",
        None,
    )


def test_how_an_intent_stands():
    one, here = written(expires=(NOW + HOUR).isoformat()), [install_id(DB)]
    used = answered(hold(UNINSTALL), [one])
    no = Decision(answer=Answer.REJECT, by="erin", at=NOW + MINUTE)
    rejected = used.model_copy(update={"spec": used.spec.model_copy(update={"decision": no})})
    states = [
        status_of(one, here, [], NOW),
        status_of(one, here, [], NOW + HOUR),
        status_of(one, [install_id(REINSTALLED)], [], NOW),
        status_of(None, here, [], NOW),
        status_of(one, [], [used], NOW + DAY),
        status_of(one, here, [rejected], NOW + MINUTE),
    ]
    assert [each.state for each in states] == ["waiting", "expired", "expired", "expired", "used", "used"]


def noted(asked, **status):
    return asked.model_copy(update={"stored_status": asked.status.model_copy(update=status)})


def test_nobody_is_asked_while_the_commit_is_being_applied_but_no_question_is_taken_back_or_put_off_for_long():
    asked = hold(MANAGER_DELETE, status=SAVED | {"pause": Pause.OURS})
    quiet = noted(asked, state=State.WAITING, **step_for(asked, [], is_commit_arriving=True).fields)
    assert (hold_update("prod", quiet, NOW), explain_hold(quiet, NOW)) == (None, [])
    assert step_for(quiet, []).fields == {"intent": None}
    assert [waits_for_its_commit(quiet, NOW + waited) for waited in (MINUTE, 3 * MINUTE)] == [True, False]
    assert not waits_for_its_commit(noted(quiet, intent=None), NOW)


def test_the_policys_yes_to_a_rename_waits_for_the_commit_and_yields_only_to_an_intent_that_migrates():
    rename = case(rule=Rule.RELEASE_NAME_CHANGED, operation=Operation.UNINSTALL, release=DB, automatic=True)
    asked = hold(rename, status=SAVED | {"pause": Pause.NOT_NEEDED})
    step = partial(step_for, history=history("deployed"))
    assert step(asked, []) == step(asked, [written("drop", claims=["other"])]) == steps.ApproveByPolicy()
    assert step(asked, [written("migrate")]).fields["intent"].is_coming
    waiting = noted(asked, pause=Pause.OURS, **step(asked, [], is_commit_arriving=True).fields)
    assert step(waiting, [written("migrate")]).consent.answer == Answer.MIGRATE
    assert step(waiting, [], is_commit_arriving=True) != steps.ApproveByPolicy()
    assert hold_update("prod", waiting, NOW) is None
    assert not waits_for_its_commit(hold(UNINSTALL.model_copy(update={"automatic": True})), NOW)


def test_another_cluster_is_not_asked_either_while_the_commit_is_being_applied():
    elsewhere = release(manager=MANAGER, remote="Secret shop/kubeconfig")
    asked = hold(MANAGER_DELETE.model_copy(update={"release": elsewhere}))
    assert step_for(asked, []) == steps.Refer() != step_for(asked, [], is_commit_arriving=True)
