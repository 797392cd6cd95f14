"""The next steps in each phase of a migration, and the deletes that the gate admits for it. No cluster is used."""

from dataclasses import replace
from datetime import timedelta

import pytest

from helmhold.managers import MANAGERS
from helmhold.managers.base import Managed
from helmhold.migrate.actions import MigrationFacts, Note
from helmhold.migrate.consent import is_deleted_by_migration
from helmhold.migrate.passwords import RenderedSecrets
from helmhold.migrate.phases import after_planning, next_steps
from helmhold.migrate.stage import Stage
from helmhold.migrate.stash import new_stash, placeholder, stashing
from helmhold.model.decision import Answer
from helmhold.model.history import history_in
from helmhold.model.hold_status import HoldStatus, Pause
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import SECRET, Kind, ObjectKey
from helmhold.model.migration import ClaimMove, Destination, Migration, MigrationPlan, Outline, Part, Phase, SecretMove
from helmhold.model.names import BYPASS, CARRIED, DELETING, KEPT_CLAIM, RESTARTING
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.stakes import DataObject, Stakes
from helmhold.volumes.life import reserve_patch
from helmhold.writing.steps import Await, Step
from tests.support import objects
from tests.support.builders import NOW, case, hold, record
from tests.support.live import KEEPER, by_key, claim, helm_release, kept, live, owned, secret, terminating, volume
from tests.support.table import situations

key = ObjectKey.of
OLD, NEW, EMPTY = claim(), claim("orders"), claim("empty", None)
OLD_SET, NEW_SET = live(objects.stateful_set("db")), owned(live(objects.stateful_set("orders")), "orders")
OLD_SECRET, NEW_SECRET = secret("db", password="old"), owned(secret("orders", password="old"), "orders")
OLD_RECORD, TO = live(record()), Destination(name="orders", namespace="shop", storage_namespace="shop")
MOVE = ClaimMove(old=key(OLD), new=key(NEW), uid="data", volume="disk", is_templated=True)
PLAN = MigrationPlan(
    in_place=False,
    claims=[MOVE],
    secrets=[SecretMove(old=key(OLD_SECRET), new=key(NEW_SECRET))],
    remove=[key(OLD_SET)],
    remove_on_failure=[key(NEW_SET), key(NEW_SECRET)],
)
IN_PLACE = MigrationPlan(in_place=True, claims=[MOVE.model_copy(update={"new": key(OLD), "is_replaced": False})])
RUNNING = helm_release(releaseName="orders")
FLUX = MANAGERS[Kind.of(RUNNING)]
PAUSED = apply_merge_patch(RUNNING, FLUX.pause.patch(RUNNING, "shop/db", "flux"))


def observed(manager, generation):
    """The pause made generation 3."""
    return merged(manager, {"metadata": {"generation": 3}, "status": {"observedGeneration": generation}})


BUSY, AT_REST, REST = observed(PAUSED, 2), observed(PAUSED, 3), "await the controller of HelmRelease db"
SUSPENDED = helm_release(releaseName="orders", suspend=True)
READY = RUNNING | {"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": None}]}}
BLOCKER = ObjectKey.at(SECRET, "sh.helm.release.v1.orders.v1", "shop")
CASE = case(stakes=Stakes(data=[DataObject(key=key(each), uid=each["metadata"]["uid"]) for each in (OLD, EMPTY)]))


def migrating(phase, answer=Answer.MIGRATE, **fields):
    usual = {"request": NOW.isoformat(), "since": NOW, "to": TO, "blocker": BLOCKER, "revision": 1, "plan": PLAN}
    usual |= {"manager_spec": FLUX.spec_hash(PAUSED), "problem": "It failed." if phase == Phase.ABANDONING else None}
    migration = phase and Migration(phase=phase, **usual | fields)
    return hold(CASE, answer, status=HoldStatus(migration=migration, pause=Pause.OURS)).model_copy(update={"uid": "h"})


def new_record(status="deployed"):
    metadata = {"name": BLOCKER.name, "uid": "new", "labels": {"name": "orders"}}
    return merged(live(record(1, status)), {"metadata": metadata})


HOLD = migrating(Phase.MOVING)
UNLABELLED = live(objects.obj("helmhold.dev/v1", "Hold", HOLD.id), namespace=None)
LABELLED = merged(UNLABELLED, {"metadata": {"labels": {DELETING: "true"}}})
STASH = live(merged(new_stash(HOLD, RUNNING), {"data": stashing(0, OLD_SECRET)}))
PLACEHOLDER, DROP_STASH = live(placeholder(HOLD, BLOCKER)), "delete the stash"
MOVER = replace(KEEPER, hold=HOLD.id, is_moving=True)
TAKEN, RELEASED = kept(OLD, "Bound", MOVER), kept(OLD, "Released", MOVER)
RESERVED = merged(
    apply_merge_patch(RELEASED, reserve_patch(RELEASED, key(NEW), NOW)), {"status": {"phase": "Available"}}
)
REBOUND = merged(RESERVED, {"spec": {"claimRef": {"uid": "orders"}}, "status": {"phase": "Bound"}})
THEIRS = volume(claim("theirs"), reclaim="Retain")


def steps_of(of, *there, manager=PAUSED, old=(), new=(), stash=STASH, seconds=10, **facts):
    histories = {"old": history_in(old) if old else None, "new": history_in(new) if new else None}
    managed = manager and Managed(MANAGERS[Kind.of(manager)], manager, (), {})
    found = by_key(LABELLED, *([stash] if stash else []), *there)
    facts = MigrationFacts(managed, live=found, old_records=old, **histories, **facts)
    return next_steps(of, facts, NOW + timedelta(seconds=seconds))


def said(step):
    if isinstance(step, Step):
        text = step.text.replace("PersistentVolumeClaim", "claim").replace(str(key(STASH)), "the stash")
        return ("await " if isinstance(step, Await) else "") + text.replace("shop/", "").replace(
            "sh.helm.release.v1.", ""
        )
    if not isinstance(step, Note):
        return type(step).__name__
    if outcome := step.fields.get("outcome"):
        return f"{outcome.state}: {outcome.reason}"
    if migration := step.fields.get("migration"):
        return f"{migration.phase}: {migration.problem}" if migration.problem else str(migration.phase)
    return "note"


def check(phase, there, facts, expected):
    """Each step has to start as expected."""
    about = {name: facts[name] for name in ("answer", "plan", "to") if name in facts}
    rest = {name: value for name, value in facts.items() if name not in about}
    found = [said(step) for step in steps_of(migrating(phase, **about), *there, **rest)]
    assert len(found) == len(expected) and all(map(str.startswith, found, expected)), found


COLUMNS = ("there", "facts", "expected")
PAUSE, INSTALLED = "pause HelmRelease db", {"old": [OLD_RECORD]}


@situations(
    ("facts", "expected"),
    {
        "all is well": ({}, "learning"),
        "no manager": ({"manager": None}, "idle: The release or its manager is gone"),
        "its owner's pause": ({"manager": SUSPENDED}, "idle: HelmRelease shop/db is not paused by helmhold"),
        "another Hold's pause": ({"pause_keeper": "other"}, "idle: Hold other keeps"),
        "an upgrade under way": ({"old": [record(1, "pending-upgrade")]}, "idle: The release is pending-upgrade"),
        "the name is taken": ({"new": [new_record()]}, "idle: There is already a release"),
    },
)
def test_beginning(facts, expected):
    manager = facts.get("manager", PAUSED)
    status = {"storageNamespace": "shop", "history": [{"name": "db", "namespace": "shop", "version": 1}]}
    check(None, (), INSTALLED | facts | {"manager": manager and manager | {"status": status}}, [expected])


@situations(
    COLUMNS,
    {
        "first": ((), {"stash": None}, ["create the stash"]),
        "an earlier reconcile can still write the status": ((), {"stash": None, "manager": BUSY}, [REST]),
        "the stash was deleted": ((PLACEHOLDER,), {"stash": None, "manager": RUNNING}, [PAUSE, "restoring: Secret"]),
        "Helm got through": ((), {"new": [new_record()]}, ["restoring: Helm could not be stopped"]),
        "with the stash": ((), {}, ["create Secret orders.v1"]),
        "with Helm blocked": ((PLACEHOLDER,), {}, ["label Hold", "lift the pause"]),
        "rendering": ((PLACEHOLDER,), {"manager": RUNNING}, ["await HelmRelease db to render"]),
        "rendered": (
            (),
            {"manager": RUNNING, "outline": Outline(chart="db", request=NOW.isoformat())},
            [PAUSE, "MakePlan"],
        ),
        "rendered for an earlier request": ((), {"outline": Outline(chart="db")}, ["create Secret orders.v1"]),
        "too slow": ((), {"manager": RUNNING, "seconds": 3600}, [PAUSE, "restoring: HelmRelease shop/db did not"]),
        "called off": ((), {"answer": Answer.REJECT}, ["restoring: It was called off"]),
        "edited": ((), {"manager": helm_release(releaseName="third")}, [PAUSE, "restoring: The manager was edited"]),
    },
)
def test_learning(there, facts, expected):
    check(Phase.LEARNING, there, facts, expected)


@situations(
    ("fields", "plan", "expected"),
    {
        "as shown": ({}, PLAN, "preparing"),
        "a dry run": ({"previewed": NOW.isoformat()}, PLAN, "restoring"),
        "not as shown": ({}, IN_PLACE, "restoring: The plan is no longer the one that was shown. Look at it again."),
        "objected to": ({}, PLAN.model_copy(update={"objections": ("No.",)}), "restoring: No."),
    },
)
def test_after_planning(fields, plan, expected):
    of = migrating(Phase.LEARNING, **fields)
    assert said(after_planning(Stage(of, of.status.migration, MigrationFacts(None), NOW), plan)) == expected


@situations(
    COLUMNS,
    {
        "running": ((PLACEHOLDER,), {"manager": RUNNING}, [PAUSE, "restoring"]),
        "still reconciling, after days": ((PLACEHOLDER,), {"manager": BUSY, "seconds": 10**6}, [REST]),
        "at rest, at once": (
            (PLACEHOLDER,),
            {"manager": AT_REST, "seconds": 0},
            ["delete Secret orders.v1", DROP_STASH, "idle"],
        ),
        "the stash was deleted while it reconciles": ((PLACEHOLDER,), {"manager": BUSY, "stash": None}, [REST]),
        "its status cannot be put back": ((PLACEHOLDER,), {"stash": None}, [PAUSE, "restoring: Secret"]),
        "and it is paused for good": (
            (PLACEHOLDER,),
            {"stash": None, "manager": SUSPENDED},
            ["delete Secret orders.v1", "idle"],
        ),
        "a real record has the placeholder's name": (
            (new_record(),),
            {"new": [new_record()]},
            [DROP_STASH, "idle: Helm could not be stopped"],
        ),
        "killed after tidying": ((), {"stash": None}, ["idle"]),
    },
)
def test_restoring(there, facts, expected):
    check(Phase.RESTORING, there, facts, expected)


def test_putting_the_status_back_leaves_the_sign_that_the_manager_is_at_rest():
    stash = live(new_stash(HOLD, {"status": {"observedGeneration": 1, "storageNamespace": "shop"}}))
    step = steps_of(migrating(Phase.RESTORING), manager=AT_REST, stash=stash)[0]
    assert apply_merge_patch(AT_REST, step.patch)["status"] == {"observedGeneration": 3, "storageNamespace": "shop"}


def test_k3s_is_at_rest_once_its_job_and_its_account_have_gone():
    chart = live(objects.obj("helm.cattle.io/v1", "HelmChart", "db"))
    k3s = MANAGERS[Kind.of(chart)]
    signs = k3s.signs_of_work(chart)
    assert [each.name for each in signs] == ["helm-install-db", "helm-db"]
    assert k3s.is_at_rest(chart, {})
    assert not any(k3s.is_at_rest(chart, {each: {}}) for each in signs)


def helm_chart(target="data"):
    return live(objects.obj("helm.cattle.io/v1", "HelmChart", "db", spec={"targetNamespace": target}))


JOB = live(objects.obj("batch/v1", "Job", "helm-install-db"))
IN_DATA = Destination(name="db", namespace="data", storage_namespace="data")
CALLED_OFF = {"manager": helm_chart(), "answer": Answer.REJECT, "to": IN_DATA}
START, STOP = "await the controller of HelmChart db to create Job helm-install-db", "pause HelmChart db"
RENDERED = {"outline": Outline(chart="db", request=NOW.isoformat())}


@situations(
    ("phase", "there", "facts", "first"),
    {
        "no Job yet": (Phase.LEARNING, [PLACEHOLDER], {}, START),
        "nor after days": (Phase.LEARNING, [PLACEHOLDER], {"seconds": 10**6}, START),
        "nor after an error of ours": (Phase.RESTORING, [PLACEHOLDER], {}, START),
        "nor for the install": (Phase.INSTALLING, [RESERVED], {}, START),
        "reverted": (Phase.LEARNING, [PLACEHOLDER], {"manager": helm_chart("shop")}, START),
        "the Job is there": (Phase.LEARNING, [PLACEHOLDER, JOB], {}, STOP),
        "the install's Job is there": (Phase.INSTALLING, [RESERVED, JOB], {}, "abandoning"),
        "the Job has run": (Phase.LEARNING, [PLACEHOLDER], RENDERED, STOP),
        "nothing blocks Helm": (Phase.LEARNING, [], {}, STOP),
        "nothing blocks it at a third target": (Phase.LEARNING, [PLACEHOLDER], {"manager": helm_chart("x")}, STOP),
    },
)
def test_k3s_is_paused_again_only_once_it_has_acted_on_the_lift(phase, there, facts, first):
    facts = CALLED_OFF | facts
    of = migrating(phase, facts.pop("answer"), to=facts.pop("to"))
    assert said(steps_of(of, *there, **facts)[0]).startswith(first)


K3S = MANAGERS[Kind.of(helm_chart())]
UNMANAGED = merged(helm_chart(), K3S.pause.fields(True, helm_chart()))
UNMANAGED_BY_US = apply_merge_patch(helm_chart(), K3S.pause.patch(helm_chart(), "shop/db", "k3s"))
THEIR_LIFT = "await whoever paused HelmChart db to lift that pause"


@pytest.mark.parametrize(("phase", "there"), [(Phase.LEARNING, PLACEHOLDER), (Phase.INSTALLING, RESERVED)])
def test_a_lift_of_k3s_is_noted_first_and_until_its_job_is_seen(phase, there):
    of = migrating(phase, to=IN_DATA, manager_spec=K3S.spec_hash(UNMANAGED_BY_US))

    def after(note):
        return of.model_copy(update={"stored_status": of.status.model_copy(update=note.fields)})

    (note,) = steps_of(of, there, manager=UNMANAGED_BY_US)
    assert after(note).status.migration.awaits_start
    assert said(steps_of(after(note), there, manager=UNMANAGED_BY_US)[-1]) == "lift the pause of HelmChart db"
    (seen,) = steps_of(after(note), there, JOB, manager=UNMANAGED)
    assert not after(seen).status.migration.awaits_start


@situations(
    ("phase", "awaits_start", "facts", "first"),
    {
        "called off": (Phase.LEARNING, True, {}, THEIR_LIFT),
        "after days": (Phase.RESTORING, True, {"seconds": 10**6}, THEIR_LIFT),
        "during the install": (Phase.INSTALLING, True, {}, THEIR_LIFT),
        "by another Hold": (Phase.RESTORING, True, {"manager": UNMANAGED_BY_US, "pause_keeper": "x"}, THEIR_LIFT),
        "our own pause is lifted again": (Phase.RESTORING, True, {"manager": UNMANAGED_BY_US}, "lift the pause"),
        "its Job has come and gone": (Phase.RESTORING, None, {}, "delete Secret orders.v1"),
    },
)
def test_the_placeholder_outlasts_somebody_elses_pause_of_k3s(phase, awaits_start, facts, first):
    of = migrating(phase, Answer.REJECT, to=IN_DATA, awaits_start=awaits_start)
    there = RESERVED if phase == Phase.INSTALLING else PLACEHOLDER
    assert said(steps_of(of, there, **{"manager": UNMANAGED} | facts)[0]).startswith(first)


@situations(
    COLUMNS,
    {
        "at rest": ((OLD_SECRET,), {}, ["save the Secrets' values", "SaveRelease", "moving"]),
        "still reconciling, after days": ((), {"manager": BUSY, "seconds": 10**6}, [REST]),
        "Helm got through": ((), {"new": [new_record()]}, ["restoring: Helm could not be stopped"]),
        "no stash": ((), {"stash": None}, ["restoring: Secret"]),
        "called off": ((), {"answer": Answer.REJECT}, ["restoring: It was called off"]),
    },
)
def test_preparing(there, facts, expected):
    check(Phase.PREPARING, there, facts, expected)


TAKE, DELETE_OLD = ["keep volume disk"], "delete claim data"
BYPASSED = merged(OLD, {"metadata": {"annotations": {BYPASS: "true"}}})
BLOCK = live(objects.obj("helmhold.dev/v1", "DeleteBlock", HOLD.id), namespace=None)
ELSEWHERE = Destination(name="db", namespace="shop", storage_namespace="records")


@situations(
    COLUMNS,
    {
        "the manager runs": ((OLD, volume(OLD)), {"manager": RUNNING}, [PAUSE, "moving"]),
        "it has not seen the pause": ((OLD, volume(OLD)), {"manager": BUSY}, [REST]),
        "the volume is taken before the gate admits a delete": ((OLD, volume(OLD), UNLABELLED), {}, TAKE),
        "taken": ((OLD, TAKEN, UNLABELLED), {}, ["label Hold"]),
        "a refused uninstall guards some objects": ((OLD, TAKEN, OLD_SET, BLOCK), INSTALLED, ["delete DeleteBlock"]),
        "an earlier Hold's migration had it": ((OLD, kept(OLD, "Bound", replace(MOVER, hold="earlier"))), {}, TAKE),
        "somebody set Delete again": (
            (OLD, merged(TAKEN, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})),
            {},
            TAKE,
        ),
        "0.2.0 left the bypass on the claim": ((BYPASSED, volume(OLD), OLD_SET), {}, TAKE),
        "0.2.0 left the volume to expire": ((kept(OLD),), {}, TAKE),
        "workloads go first": ((OLD, TAKEN, OLD_SET), INSTALLED, ["delete Secret db.v1", "delete StatefulSet db"]),
        "a finalizer, for days": ((OLD, TAKEN, terminating(OLD_SET)), {"seconds": 10**6}, ["await StatefulSet db"]),
        "then claims": ((OLD, TAKEN), {}, [DELETE_OLD]),
        "its owner retains the volume": ((OLD, volume(OLD, reclaim="Retain")), {}, [DELETE_OLD]),
        "a Pod holds the claim": ((terminating(OLD), TAKEN), {}, ["await claim data to go"]),
        "not released yet": ((TAKEN,), {}, ["await Kubernetes to release"]),
        "released": ((RELEASED,), {}, ["reserve volume disk for claim orders", "await Kubernetes to offer"]),
        "another claim has the old name": ((RELEASED, claim(uid="other", volume=None)), {}, ["reserve", "await"]),
        "reserved": ((RESERVED, PLACEHOLDER), {}, ["delete Secret orders.v1", "create Secret orders", "installing"]),
        "killed after seeding": ((REBOUND, NEW, NEW_SECRET), {}, ["installing"]),
        "the release's Secret has other values": (
            (RESERVED, owned(secret("orders", password="new"), "db")),
            {},
            ["put the old values", "installing"],
        ),
        "somebody has made a Secret of the new name": (
            (RESERVED, secret("orders", password="theirs")),
            {},
            ["await Secret orders, which is not this release's", "installing"],
        ),
        "the volume was deleted": ((), {}, ["abandoning: Somebody deleted volume disk"]),
        "the volume was given away": ((THEIRS,), {}, ["abandoning: Somebody gave volume disk to claim shop/theirs"]),
        "in place": (
            (OLD, volume(OLD)),
            INSTALLED | {"plan": IN_PLACE, "to": ELSEWHERE},
            ["create Secret records/db.v1", "delete Secret db.v1", "set the status", "installing"],
        ),
    },
)
def test_moving(there, facts, expected):
    check(Phase.MOVING, there, facts, expected)


def test_taking_a_volume_over_names_this_hold_and_forgets_nothing_of_its_claim():
    labelled = merged(OLD, {"metadata": {"labels": {"app": "db"}}})
    before = kept(labelled, keeper=replace(MOVER, hold="earlier"))
    after = apply_merge_patch(before, steps_of(HOLD, before)[0].patch)
    assert KeptVolume.of(after).moved_by == HOLD.id
    assert '"app": "db"' in after["metadata"]["annotations"][KEPT_CLAIM]


PART = Outline(chart="db", objects=[key(NEW), *PLAN.remove_on_failure], claims=[Part(key=key(NEW))])
DEPLOYED = {"manager": READY, "new": [new_record()], "installed": PART}
MOVED = (NEW, REBOUND, NEW_SECRET)
DRAWN = secret("orders", password="new")
INSTALLING = {"manager": RUNNING, "rendered": RenderedSecrets("db", {key(DRAWN): DRAWN["data"]})}
LABELLED_SECRET = merged(NEW_SECRET, {"metadata": {"labels": {CARRIED: "true"}}})
TO_RESTART = merged(NEW_SECRET, {"metadata": {"annotations": {RESTARTING: '{"keys": ["password"], "pods": ["pod"]}'}}})
_OWNER = {"kind": "StatefulSet", "name": "orders", "uid": "orders", "controller": True}
_READS = {"containers": [{"name": "db", "envFrom": [{"secretRef": {"name": "orders"}}]}]}
POD = merged(live(objects.obj("v1", "Pod", "pod", spec=_READS)), {"metadata": {"ownerReferences": [_OWNER]}})
READY_POD = POD | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
UP = merged(NEW_SET, {"spec": {"replicas": 1}, "status": {"readyReplicas": 1, "updatedReplicas": 1}})
WITH_SET = DEPLOYED | {"workloads": [key(NEW_SET)]}


@situations(
    COLUMNS,
    {
        "paused": ((RESERVED,), {}, ["lift the pause"]),
        "the gate guards the Secret before Helm runs": (MOVED, {}, ["label Secret orders", "lift the pause"]),
        "the gate kept the password": (MOVED, INSTALLING, ["note"]),
        "the gate was down, and Ready never comes": ((*MOVED, DRAWN), INSTALLING, ["note", "put the old values"]),
        "a Pod has read the new one": ((*MOVED, TO_RESTART, POD), {"manager": RUNNING}, ["restart Pod pod", "await"]),
        "Flux did not wait for the Pods": ((*MOVED, UP, POD), WITH_SET, ["await this to change: StatefulSet orders"]),
        "they are Ready": ((*MOVED, UP, READY_POD), WITH_SET, ["verified"]),
        "no Pod can start": ((*MOVED, UP), WITH_SET | {"can_run_pods": False}, ["verified"]),
        "not Ready": ((RESERVED,), {"manager": RUNNING}, ["await HelmRelease db to be Ready"]),
        "done": (MOVED, DEPLOYED, ["verified"]),
        "a replica that does not run": ((RESERVED,), DEPLOYED, ["create claim orders"]),
        "not bound yet": ((claim("orders", None), RESERVED, NEW_SECRET), DEPLOYED, ["await this to change"]),
        "a new password": ((*MOVED, secret("orders", password="new")), DEPLOYED, ["note", "put the old values"]),
        "another release": (MOVED, DEPLOYED | {"installed": Outline(chart="db")}, ["abandoning: The release that was"]),
        "called off": (MOVED, {"answer": Answer.REJECT}, ["abandoning: It was called off"]),
        "no stash": (MOVED, {"stash": None}, ["abandoning: The manager or"]),
        "retargeted": (MOVED, {"manager": helm_release()}, ["abandoning: HelmRelease shop/db was given another"]),
        "Helm failed": (MOVED, {"new": [new_record("failed")]}, ["abandoning: Helm failed"]),
        "bound elsewhere": (
            (claim("orders", "other"), RESERVED),
            {},
            ["abandoning: PersistentVolumeClaim shop/orders did"],
        ),
        "the volume was deleted": ((), DEPLOYED, ["abandoning: Somebody deleted volume disk"]),
        "it was deleted before the install": ((), {}, ["abandoning: Somebody deleted volume disk"]),
    },
)
def test_installing(there, facts, expected):
    check(Phase.INSTALLING, there, facts, expected)


@situations(
    COLUMNS,
    {
        "first": (MOVED, {}, ["give volume disk its own", DROP_STASH, "migrated"]),
        "labelled": ((LABELLED_SECRET,), {}, ["take our label off", DROP_STASH, "migrated: shop/orders is Ready"]),
        "no Node": ((), {"can_run_pods": False}, [DROP_STASH, "migrated: shop/orders is deployed (Ready was not"]),
        "killed before the end": ((NEW, volume(NEW)), {"stash": None}, ["migrated"]),
    },
)
def test_verified(there, facts, expected):
    check(Phase.VERIFIED, there, facts, expected)


STRAY, FAILED = claim("orders", "other"), "failed: It failed. The release is"
ALL_KEPT = [DROP_STASH, "keep volume disk for claim data", f"{FAILED} not running, and its volumes are kept"]
NOT_KEPT = [DROP_STASH, f"{FAILED} not running, and these of its volumes are not kept: disk"]


@situations(
    COLUMNS,
    {
        "the manager runs": (MOVED, {"manager": RUNNING}, [PAUSE, "abandoning"]),
        "Helm is still installing": (MOVED, {"manager": observed(SUSPENDED, 2), "seconds": 10**6}, [REST]),
        "0.2.0 did not label the Hold": ((*MOVED, UNLABELLED), {}, ["label Hold"]),
        "0.2.0 gave the volume back": ((NEW, volume(NEW)), {}, TAKE),
        "workloads go first": (
            (*MOVED, NEW_SET),
            {"new": [new_record()]},
            ["delete Secret orders.v1", "delete StatefulSet orders", "delete Secret orders"],
        ),
        "then claims": ((NEW, REBOUND), {}, ["delete claim orders"]),
        "a claim with a volume of its own": (
            (STRAY, volume(STRAY), RESERVED),
            {},
            ["keep volume other", "delete claim orders"],
        ),
        "a Pod holds the claim": ((terminating(NEW), REBOUND), {}, ["await claim orders to go"]),
        "all has gone": ((REBOUND,), {}, ALL_KEPT),
        "the install failed on somebody else's Secret": ((REBOUND, secret("orders", password="theirs")), {}, ALL_KEPT),
        "the volume was deleted": ((), {}, NOT_KEPT),
        "the volume is being deleted": ((terminating(REBOUND),), {}, NOT_KEPT),
        "the volume was given away": ((THEIRS,), {}, NOT_KEPT),
        "in place": (
            (OLD,),
            {"plan": IN_PLACE, "new": [new_record()]},
            [DROP_STASH, f"{FAILED} still installed, and its claims are untouched"],
        ),
        "in place, and uninstalled meanwhile": (
            (),
            {"plan": IN_PLACE},
            [DROP_STASH, f"{FAILED} not installed, and these claims were deleted: data"],
        ),
    },
)
def test_abandoning(there, facts, expected):
    check(Phase.ABANDONING, there, {"manager": SUSPENDED} | facts, expected)


THINGS = {
    "old record": OLD_RECORD,
    "later record": record(2),
    "new record": new_record(),
    "old workload": OLD_SET,
    "new workload": NEW_SET,
    "old claim": OLD,
    "old claim, made again": claim(uid="other"),
    "empty claim": EMPTY,
    "empty claim, not shown": claim("unseen", None),
    "new claim": NEW,
}
OLD_THINGS = {"old record", "old workload", "old claim", "empty claim"}
STAYING = Destination(name="db", namespace="shop", storage_namespace="shop")


@situations(
    ("of", "admitted"),
    {
        "moving": (HOLD, OLD_THINGS),
        "moving, and called off": (migrating(Phase.MOVING, Answer.REJECT), OLD_THINGS),
        "moving only the records": (migrating(Phase.MOVING, plan=IN_PLACE, to=ELSEWHERE), {"old record"}),
        "changing only the chart": (migrating(Phase.MOVING, plan=IN_PLACE, to=STAYING), set()),
        "abandoning": (migrating(Phase.ABANDONING), {"new record", "new workload", "new claim"}),
        "abandoning in place": (migrating(Phase.ABANDONING, plan=IN_PLACE), set()),
        "unreadable": (HOLD.model_copy(update={"unrecognised": ("spec.more",)}), set()),
        **{str(each): (migrating(each), set()) for each in Phase if each not in (Phase.MOVING, Phase.ABANDONING)},
    },
)
def test_which_deletes_are_the_migrations_own(of, admitted):
    assert {name for name, obj in THINGS.items() if is_deleted_by_migration(of, obj)} == admitted


def test_a_secret_whose_record_has_a_drawn_value_is_exempt_from_drift_correction():
    (note,) = steps_of(of := migrating(Phase.INSTALLING), *MOVED, **INSTALLING)
    noted = of.model_copy(update={"stored_status": of.status.model_copy(update=note.fields)})
    (step,) = steps_of(noted, *MOVED, **INSTALLING | DEPLOYED)
    assert step.patch == {"metadata": {"annotations": {"helm.toolkit.fluxcd.io/driftDetection": "disabled"}}}
    exempt = merged(NEW_SECRET, step.patch)
    assert list(map(said, steps_of(noted, *MOVED, exempt, **INSTALLING | DEPLOYED))) == ["verified"]
