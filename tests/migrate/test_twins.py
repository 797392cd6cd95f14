"""Which manager is a deleted one's twin, and what a migration to it does. No cluster is used."""

import base64
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

from helmhold.alerts.alert import hold_alert
from helmhold.gate.attempts.managers import asking_about_a_move
from helmhold.gate.verdict import Attempt, is_undoable
from helmhold.managers.base import Managed, object_ref
from helmhold.managers.retries import reopens
from helmhold.migrate.consent import is_deleted_by_migration
from helmhold.migrate.stash import stash_key
from helmhold.migrate.twin_plan import overwritten_secrets, pods_on_twins_claims, with_displaced
from helmhold.migrate.twins import (
    deletes_to_part,
    doubt_about_twin,
    is_being_renamed,
    keeps_its_twin,
    may_hide_renames,
    twin_of,
)
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.hold import JoinedDelete, Refusal
from helmhold.model.hold_status import HoldStatus, Outcome, Pause, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Migration, Outline, Part, Phase, SecretMove, Twin
from helmhold.model.names import REPLACES
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.policy import Protect, Protection
from helmhold.remediate.next_step import pause_is_forgotten
from tests.migrate import test_phases as usual
from tests.support import objects
from tests.support.builders import NOW, case, hold, release
from tests.support.live import by_key, claim, kept, live, secret, terminating, volume
from tests.support.table import situations

key, FLUX = ObjectKey.of, usual.FLUX
YEAR = 365 * 24 * 60


def manager(name, namespace="shop", minutes=0, chart="pg", source=None, applier="apps", writer="gitops", **spec):
    template = {"chart": chart, "sourceRef": {"kind": "HelmRepository", "name": "charts"} | (source or {})}
    spec = spec if "chartRef" in spec else {"chart": {"spec": template}} | spec
    labels = {"kustomize.toolkit.fluxcd.io/name": applier, "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
    metadata = {
        "creationTimestamp": (NOW + timedelta(minutes=minutes)).isoformat(),
        "labels": labels if applier else {},
        "managedFields": [{"manager": writer, "fieldsV1": {"f:spec": {"f:chart": {}}}}],
    }
    made = objects.obj("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec=spec)
    return live(merged(made, {"metadata": metadata}), f"{namespace}-{name}", namespace)


def held(old, answer=None, others=(), **status):
    ref = object_ref(old)
    about = {"release": release(ref.name, manager=ref), "other_releases": others}
    of = case(rule=Rule.MANAGER_DELETED, operation=Operation.DELETE, deleted=ref, **about)
    return hold(of, answer, status=HoldStatus(pause=Pause.OURS, snapshot="s", **status))


OLD, NEW = manager("db", minutes=-YEAR), manager("orders")
BY_HAND, CENTRAL = manager("db", minutes=-YEAR, applier=None), {"namespace": "flux-system"}
OCI = {"chartRef": {"kind": "OCIRepository", "name": "pg"}}


def replacing(name, obj):
    return merged(obj, {"metadata": {"annotations": {REPLACES: name}}})


OTHER_VALUES = manager("orders", values={"database": "orders"})
TWIN = Twin(manager=object_ref(NEW), to=usual.TO)


@situations(
    ("old", "others", "expected"),
    {
        "a new name": (OLD, [NEW], "shop/orders"),
        "made before the delete": (OLD, [manager("orders", minutes=-20)], "shop/orders"),
        "made after the delete": (OLD, [manager("orders", minutes=20)], "shop/orders"),
        "made long before": (OLD, [manager("orders", minutes=-60)], None),
        "made long after": (OLD, [manager("orders", minutes=60)], None),
        "older than the deleted one": (manager("db"), [manager("orders", minutes=-5)], None),
        "made together, with other values": (manager("db"), [manager("orders", values={"database": "orders"})], None),
        "a new namespace, with its source": (OLD, [manager("db", "data")], "data/db"),
        "a new namespace, and the old source": (OLD, [manager("db", "data", source={"namespace": "shop"})], "data/db"),
        "a source elsewhere": (OLD, [manager("orders", source=CENTRAL)], None),
        "a source of another name": (OLD, [manager("orders", source={"name": "fork"})], None),
        "a source of another kind": (OLD, [manager("orders", source={"kind": "GitRepository"})], None),
        "another chart": (OLD, [manager("orders", chart="redis")], None),
        "the same chartRef": (manager("db", **OCI), [manager("orders", **OCI)], "shop/orders"),
        "another Kustomization": (OLD, [manager("orders", applier="team")], None),
        "only one is from Git": (BY_HAND, [NEW], None),
        "the same writer": (BY_HAND, [manager("orders", applier=None)], "shop/orders"),
        "another writer": (BY_HAND, [manager("orders", applier=None, writer="terraform")], None),
        "the same release": (OLD, [manager("orders", releaseName="db")], None),
        "beside one that keeps the release": (OLD, [NEW, manager("pg", releaseName="db")], None),
        "for another cluster": (OLD, [manager("orders", kubeConfig={"secretRef": {"name": "edge"}})], None),
        "being deleted": (OLD, [terminating(NEW)], None),
        "two candidates": (OLD, [NEW, manager("billing")], None),
        "beside an old one of that chart": (OLD, [NEW, manager("billing", minutes=-YEAR)], "shop/orders"),
        "alone": (OLD, [], None),
        "another database of that chart": (OLD, [OTHER_VALUES], None),
        "beside another database": (OLD, [OTHER_VALUES, manager("billing")], "shop/billing"),
        "it names the old one": (OLD, [replacing("db", OTHER_VALUES)], "shop/orders"),
        "it names it from elsewhere": (OLD, [replacing("shop/db", manager("db", "data", minutes=-99))], "data/db"),
        "it names its own namespace's": (OLD, [replacing("db", manager("orders", "data"))], None),
        "it names another": (OLD, [replacing("cache", NEW)], None),
        "one of two names it": (OLD, [NEW, replacing("db", manager("billing"))], "shop/billing"),
        "two name it": (OLD, [replacing("db", NEW), replacing("db", manager("billing"))], None),
        "a stranger's names it": (OLD, [replacing("db", manager("orders", applier="team"))], None),
    },
)
def test_recognition(old, others, expected):
    for managers in ([old, *others], [*reversed(others), old]):
        found = twin_of(held(old), managers, [held(old)])
        assert (found and found.manager.path) == expected


def values_from(name, digest=None):
    return {"valuesFrom": [{"kind": "ConfigMap", "name": name}], "digest": digest}


@situations(
    ("before", "after", "is_paired"),
    {
        "the same": ({"size": 5, "users": ["a"]}, {"size": 5, "users": ["a"]}, True),
        "another size": ({"size": 5}, {"size": 50}, False),
        "one more user": ({"users": ["a"]}, {"users": ["a", "b"]}, False),
        "a database named after each": ({"auth": {"database": "db"}}, {"auth": {"database": "orders"}}, False),
        "a Secret named after each": ({"existingSecret": "db-auth"}, {"existingSecret": "orders-auth"}, True),
        "a user beside that": ({"secrets": {"user": "db"}}, {"secrets": {"user": "orders"}}, False),
        "an unrelated Secret": ({"existingSecret": "db-auth"}, {"existingSecret": "other"}, False),
        "a claim named after each": ({"existingClaim": "db"}, {"existingClaim": "orders"}, False),
        "labels": ({"podLabels": {"app": "db"}}, {"podLabels": {"app": "orders"}}, True),
        "the objects keep their names": ({}, {"fullnameOverride": "db-pg"}, True),
        "one ConfigMap": (values_from("pg"), values_from("pg"), True),
        "two ConfigMaps": (values_from("db"), values_from("orders"), False),
        "two with other contents": (values_from("db", "a"), values_from("orders", "b"), False),
        "two with the same contents": (values_from("db", "a"), values_from("orders", "a"), True),
    },
)
def test_the_values_of_a_pair(before, after, is_paired):
    def made(name, minutes, values):
        if "valuesFrom" not in values:
            return manager(name, minutes=minutes, values=values)
        status = {"history": [{"name": name, "namespace": "shop", "configDigest": values["digest"]}]}
        return manager(name, minutes=minutes, valuesFrom=values["valuesFrom"]) | {"status": status}

    old = made("db", -YEAR, before)
    assert bool(twin_of(held(old), [old, made("orders", 0, after)], [])) == is_paired


BIG_CACHE = manager("cache", minutes=-YEAR, values={"size": 9})
BIG_BILLING = manager("billing", values={"size": 9})


@situations(
    ("others", "also_deleted", "doubt"),
    {
        "the only new one": ([NEW, BIG_CACHE], [], None),
        "a preview elsewhere": ([manager("db", "preview")], [], "another namespace"),
        "one that installs elsewhere": ([manager("orders", targetNamespace="store")], [], "another namespace"),
        "a move that is named": ([replacing("shop/db", manager("db", "store"))], [], None),
        "a successor with other values": ([NEW, BIG_BILLING], [], "billing is new"),
        "which is another's twin": ([NEW, BIG_CACHE, BIG_BILLING], [BIG_CACHE], None),
        "a new one of another chart": ([NEW, manager("web", chart="web")], [], None),
    },
)
def test_which_pair_an_intent_may_move_unasked(others, also_deleted, doubt):
    managers, holds = [OLD, *others], [held(each) for each in (OLD, *also_deleted)]
    found = doubt_about_twin(held(OLD, twin=twin_of(holds[0], managers, holds)), managers, holds)
    assert doubt in found if doubt else found is None


def test_a_yes_stays_with_the_twin_that_was_shown():
    assert not keeps_its_twin(held(OLD, twin=TWIN), NOW)
    yes = held(OLD, Answer.MIGRATE, twin=TWIN)
    first_of_two = yes.spec.model_copy(update={"decision": None, "agreements": (yes.spec.decision,)})
    assert keeps_its_twin(yes, NOW)
    assert keeps_its_twin(yes.model_copy(update={"spec": first_of_two}), NOW)


@situations(
    ("others", "asks"),
    {
        "a plain removal": ([], False),
        "a new name": ([NEW], True),
        "two that fit": ([NEW, manager("billing")], True),
        "it names the old one": ([replacing("db", OTHER_VALUES)], True),
        "it names another": ([replacing("cache", NEW)], False),
        "another database": ([OTHER_VALUES], False),
        "an older neighbour": ([manager("orders", minutes=-60)], False),
        "a new namespace": ([manager("db", "data")], True),
        "a new name and target": ([manager("orders", targetNamespace="data")], True),
        "a new namespace, and it names the old one": ([replacing("shop/db", manager("db", "data"))], True),
        "only the HelmRelease has moved": ([manager("db", "apps", targetNamespace="shop")], True),
    },
)
def test_a_rename_asks_under_protect_undo(others, asks):
    for old in (OLD, manager("db", minutes=-5)):
        attempt = Attempt(held(old).spec.cases[0], Protection(protect=Protect.UNDO))
        assert is_undoable(asking_about_a_move(attempt, old, [old, *others], NOW)) != asks


@situations(
    ("minutes", "new", "asks"),
    {
        "the next preview": (-600, manager("db", "pr-3"), False),
        "the next preview, managed from here": (-600, manager("pr-3", targetNamespace="pr-3"), False),
        "it is too old for a preview": (-YEAR, manager("db", "data"), True),
        "the new one names it": (-600, replacing("shop/db", manager("db", "data")), True),
        "the new one is beside it": (-600, NEW, True),
    },
)
def test_among_several_alike_only_a_preview_goes_unasked(minutes, new, asks):
    old = manager("db", minutes=minutes)
    assert is_being_renamed(old, [old, manager("db", "pr-2", minutes=-300), new], NOW) == asks


def burst(first, *others):
    own, joined = held(first), {}
    for each in (held(other).spec for other in others):
        about = {"rule": each.rule, "deleted": each.deleted, "releases": each.releases}
        joined[each.deleted.uid] = JoinedDelete(at=NOW, **about)
    return own.model_copy(update={"spec": own.spec.model_copy(update={"joined": joined})})


@situations(
    ("deleted", "made", "expected"),
    {
        "two renames": ("a b", "a b", [["b"]]),
        "three": ("a b c", "a b c", [["b"], ["c"]]),
        "a rename among removals": ("a b c", "b", [["b"]]),
        "the removals stay together": ("a b c", "a", [["b", "c"]]),
        "no rename": ("a b c", "", []),
    },
)
def test_each_rename_leaves_a_shared_hold(deleted, made, expected):
    olds = [manager(name, minutes=-YEAR, values={"database": name}) for name in deleted.split()]
    twins = [manager(f"new-{name}", values={"database": name}) for name in made.split()]
    shared = burst(*olds)
    groups = deletes_to_part(shared, [*olds, *twins], [shared])
    assert [[each.deleted.name for each in group] for group in groups] == expected


def test_a_hold_is_parted_only_after_its_burst_and_before_its_answer():
    shared, later = burst(OLD, manager("cache")), NOW + timedelta(minutes=1)
    answered = shared.spec.model_copy(update={"decision": held(OLD, Answer.REJECT).spec.decision})
    assert may_hide_renames(shared, later)
    assert not may_hide_renames(shared, NOW)
    assert not may_hide_renames(shared.model_copy(update={"spec": answered}), later)


RIVAL, UNLIKE = manager("billing", minutes=-YEAR), manager("cache", minutes=-YEAR, chart="redis")
TAKEN = Migration(request="r", phase=Phase.IDLE, since=NOW, twin=TWIN)


def ended(state):
    return Outcome(state=state, at=NOW, reason="")


@situations(
    ("other", "is_found"),
    {
        "it could replace another deleted one": (held(RIVAL), False),
        "another chart is being deleted too": (held(UNLIKE), True),
        "the other delete was reverted": (held(RIVAL, outcome=ended(State.WITHDRAWN)), True),
        "its own delete is held": (held(NEW), False),
        "it has got another's data": (held(RIVAL, migration=TAKEN, outcome=ended(State.MIGRATED)), False),
    },
)
def test_recognition_beside_another_hold(other, is_found):
    assert twin_of(held(OLD), [OLD, NEW, RIVAL, UNLIKE], [held(OLD), other]) == (TWIN if is_found else None)


def test_a_hold_of_several_releases_has_no_twin():
    assert not twin_of(held(OLD, others=[release("cache")]), [OLD, NEW], [])


def test_the_alert_names_the_twin_and_offers_migrate_first():
    plain, paired = held(OLD), held(OLD, twin=TWIN)
    assert Answer.MIGRATE not in [choice.answer for choice in hold_alert(plain, NOW).choices]
    alert = hold_alert(paired, NOW)
    assert alert.choices[0].answer == Answer.MIGRATE
    assert "HelmRelease shop/orders" in dict(alert.facts)["Rename"]
    assert "`migrate` removes that release" in dict(alert.facts)["Rename"]
    assert plain.question != paired.question


def paused(obj):
    return apply_merge_patch(obj, FLUX.pause.patch(obj, "shop/db", "flux"))


PLAN = with_displaced(usual.PLAN, Outline(chart="pg", claims=[Part(key=key(usual.NEW))]))
OWN_CLAIM = claim("orders", "own-disk")


def migrating(phase, answer=Answer.MIGRATE, **fields):
    about = {"request": NOW.isoformat(), "since": NOW, "to": usual.TO, "twin": TWIN, "plan": PLAN, "revision": 1}
    migration = phase and Migration(phase=phase, manager_spec=FLUX.spec_hash(NEW), **about | fields)
    return held(OLD, answer, twin=TWIN, migration=migration).model_copy(update={"id": usual.HOLD.id, "uid": "h"})


OLD_KEPT = [usual.OLD, usual.TAKEN]
ALL_KEPT = [*OLD_KEPT, OWN_CLAIM, kept(OWN_CLAIM, "Bound", replace(usual.MOVER, displaced=True))]
RUNNING, OUTLINED = {"manager": NEW}, {"outline": Outline(chart="pg")}
INSTALLED, CLEARED = {"new": [usual.new_record()]}, {"is_twin_cleared": True}
NAMES_ITS_RELEASE = {"status": {"history": [{"name": "db"}]}}
READY_TO_BEGIN = RUNNING | INSTALLED | OUTLINED | {"retiring": OLD | NAMES_ITS_RELEASE}
BUSY = paused(NEW) | {"status": {"observedGeneration": 0}}


def steps(phase, there, facts):
    about = {name: facts[name] for name in ("answer", "twin_snapshot", "is_twin_cleared") if name in facts}
    rest = {"manager": paused(NEW), "retiring": paused(OLD), "old": [usual.OLD_RECORD]}
    rest |= {name: value for name, value in facts.items() if name not in about}
    rest["retiring"] = rest["retiring"] and Managed(FLUX, rest["retiring"], (), {})
    return usual.steps_of(migrating(phase, **about), *there, **rest)


@situations(
    ("phase", "there", "facts", "expected"),
    {
        "it begins": (None, [], READY_TO_BEGIN, ["learning"]),
        "no record yet": (None, [], READY_TO_BEGIN | {"new": []}, ["idle: HelmRelease shop/orders has not got"]),
        "its owner paused it": (
            None,
            [],
            READY_TO_BEGIN | {"manager": manager("orders", suspend=True)},
            ["idle: HelmRelease shop/orders is paused by its owner"],
        ),
        "another Hold paused it": (None, [], READY_TO_BEGIN | {"pause_keeper": "x"}, ["idle: Hold x keeps"]),
        "the plan needs no write": (Phase.LEARNING, [], RUNNING | OUTLINED, ["MakePlan"]),
        "its record went": (Phase.LEARNING, [], RUNNING, ["restoring: Release shop/orders was uninstalled"]),
        "it was edited": (Phase.LEARNING, [], {"manager": manager("orders", values={"a": 1})}, ["restoring: The"]),
        "a dry run ends with no write": (Phase.RESTORING, [], RUNNING | {"stash": None}, ["idle"]),
        "restoring drops the stash": (Phase.RESTORING, [], {}, [usual.DROP_STASH]),
        "restoring lets it run": (Phase.RESTORING, [], {"stash": None}, ["lift the pause of HelmRelease orders"]),
        "the old one runs": (Phase.PREPARING, [], {"retiring": OLD}, ["pause HelmRelease db", "preparing"]),
        "the twin runs": (Phase.PREPARING, [], RUNNING, ["pause HelmRelease orders", "preparing"]),
        "it is installing": (Phase.PREPARING, [], {"new": [usual.new_record("pending-install")]}, ["await Helm"]),
        "it has not seen the pause": (Phase.PREPARING, [], {"manager": BUSY}, ["await the controller"]),
        "it has failed": (Phase.PREPARING, [], {"new": [usual.new_record("failed")]}, ["SaveTwin"]),
        "it is Ready": (Phase.PREPARING, [], INSTALLED, ["SaveTwin"]),
        "it is saved": (Phase.PREPARING, [], INSTALLED | {"twin_snapshot": "s"}, ["save", "SaveRelease", "moving"]),
        "called off in time": (Phase.PREPARING, [], {"answer": Answer.REJECT}, ["restoring: It was called off"]),
        "both sets are kept first": (
            Phase.MOVING,
            [usual.OLD, volume(usual.OLD), OWN_CLAIM, volume(OWN_CLAIM), usual.NEW_SET],
            INSTALLED,
            ["keep volume disk", "keep volume own-disk"],
        ),
        "then its release goes": (
            Phase.MOVING,
            [*ALL_KEPT, usual.NEW_SET, usual.OLD_SET],
            INSTALLED,
            ["delete Secret orders.v1", "delete StatefulSet orders"],
        ),
        "its claims wait": (Phase.MOVING, [*ALL_KEPT, terminating(usual.NEW_SET)], {}, ["await StatefulSet orders"]),
        "its claims go last": (Phase.MOVING, ALL_KEPT, {}, ["delete claim orders"]),
        "a stranger's object stays": (Phase.MOVING, [*OLD_KEPT, secret("orders")], {}, ["moving"]),
        "then the old release goes": (Phase.MOVING, [*OLD_KEPT, usual.NEW_SECRET], CLEARED, ["delete Secret db.v1"]),
        "the old manager goes": (Phase.INSTALLING, [], CLEARED, ["delete HelmRelease db"]),
        "also after a failure": (Phase.ABANDONING, [], CLEARED, ["delete HelmRelease db"]),
        "but only paused": (Phase.INSTALLING, [], CLEARED | {"retiring": OLD}, ["pause HelmRelease db"]),
    },
)
def test_the_next_steps(phase, there, facts, expected):
    found = [usual.said(step) for step in steps(phase, there, facts)]
    assert len(found) == len(expected) and all(map(str.startswith, found, expected)), found


def test_the_twins_volume_is_displaced_and_booked_to_its_own_release():
    own = volume(OWN_CLAIM)
    (step,) = steps(Phase.MOVING, [*OLD_KEPT, OWN_CLAIM, own], {})
    noted = KeptVolume.of(apply_merge_patch(own, step.patch))
    assert (noted.displaced, noted.release, noted.moved_by) == (True, usual.TO.ref, usual.HOLD.id)


@situations(
    ("phase", "fields", "obj", "is_admitted"),
    {
        "its record": (Phase.MOVING, {}, usual.new_record(), True),
        "its StatefulSet": (Phase.MOVING, {}, usual.NEW_SET, True),
        "its claim": (Phase.MOVING, {}, OWN_CLAIM, True),
        "its claim, before the snapshot": (Phase.PREPARING, {}, OWN_CLAIM, False),
        "a claim of that name on the old volume": (Phase.MOVING, {}, usual.NEW, False),
        "somebody else's claim": (Phase.MOVING, {}, claim("theirs", "other"), False),
        "its claim, once it is cleared": (Phase.MOVING, CLEARED, OWN_CLAIM, False),
        "the twin itself": (Phase.INSTALLING, CLEARED, paused(NEW), False),
        "the old manager, with its release": (Phase.MOVING, CLEARED, paused(OLD), False),
        "the old manager, afterwards": (Phase.INSTALLING, CLEARED, paused(OLD), True),
        "the old manager, running": (Phase.INSTALLING, CLEARED, OLD, False),
    },
)
def test_the_deletes_that_the_gate_admits(phase, fields, obj, is_admitted):
    assert is_deleted_by_migration(migrating(phase, **fields), obj) == is_admitted


def test_the_twins_pause_is_not_forgotten_while_the_migration_runs():
    twin = Managed(FLUX, paused(NEW), (), {})
    assert not pause_is_forgotten(twin, [migrating(Phase.MOVING)], NOW)
    assert pause_is_forgotten(twin, [migrating(Phase.IDLE)], NOW)


def test_repeating_the_delete_does_not_reopen_a_migration_that_was_called_off():
    again = Refusal(at=NOW, by="deployer")
    assert not reopens(migrating(Phase.MOVING, Answer.REJECT), again, True, NOW)
    assert reopens(migrating(Phase.IDLE, Answer.REJECT), again, True, NOW)


def test_the_stash_is_not_in_a_namespace_that_may_be_pruned():
    moved = TWIN.model_copy(update={"to": usual.TO.model_copy(update={"storage_namespace": "data"})})
    assert stash_key(held(OLD, twin=moved)).namespace == "data"


def test_a_claim_that_both_releases_have_is_not_displaced():
    assert with_displaced(usual.PLAN, Outline(chart="pg", claims=[Part(key=key(usual.OLD))])).displaced == ()


def test_only_a_strangers_pod_is_in_the_way():
    spec = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "orders"}}]}
    stranger, own = (live(objects.obj("v1", "Pod", name, spec=spec)) for name in ("debug", "orders-0"))
    own["metadata"]["ownerReferences"] = [{"kind": "StatefulSet", "name": "orders"}]
    assert pods_on_twins_claims(PLAN, [key(OWN_CLAIM)], [stranger, own]) == [key(stranger)]


@situations(
    ("twins", "now", "is_lost"),
    {
        "the chart looked it up": ("old", "old", False),
        "the twin drew a new one": ("new", "new", True),
        "somebody has put it back": ("new", "old", False),
    },
)
def test_a_shared_secret(twins, now, is_lost):
    def rendering(body):
        return SimpleNamespace(namespace="shop", manifest=SimpleNamespace(bodies=lambda _: [body]))

    shared = secret(password=now)
    plan = PLAN.model_copy(update={"secrets": [SecretMove(old=key(shared), new=key(shared))]})
    plain = objects.obj("v1", "Secret", "password", stringData={"password": "old"})
    found = overwritten_secrets(plan, rendering(plain), rendering(secret(password=twins)), by_key(shared))
    assert bool(found) == is_lost
    assert base64.b64encode(now.encode()).decode() not in str(found)
