"""What helmhold makes of an Application. tests/argocd has the same routes with real Argo CD."""

import json

import pytest

from helmhold.adapters.kubernetes import Kube
from helmhold.gate.admission import AdmissionRequest
from helmhold.gate.syncing import JudgedSync, sync_step
from helmhold.gate.verdict import Attempt, verdict
from helmhold.managers.applier import Sync
from helmhold.managers.argocd import ArgoCd
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.hold_status import State
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import apply_merge_patch
from helmhold.model.policy import Mode, Protect, Protection
from helmhold.releases.prunes import is_another_version
from tests.support import builders, disks, objects
from tests.support.quorums import TWO, yes
from tests.support.table import situations

ARGO = ArgoCd()
SOURCE = {"repoURL": "https://git.example/shop", "path": "orders", "helm": {"values": objects.SECRET_VALUE}}
DESTINATION = {"server": "https://kubernetes.default.svc", "namespace": "shop"}
CLAIM = {"kind": "PersistentVolumeClaim", "namespace": "shop", "name": "data", "status": "Synced"}
PRUNED = CLAIM | {"status": "OutOfSync", "requiresPruning": True}
CONFIG = CLAIM | {"kind": "ConfigMap", "name": "old"}
WAITING = "waiting for pruning confirmation of /PersistentVolumeClaim/data"
TRACKING_ID = "argocd.argoproj.io/tracking-id"


def application(*patches):
    compared = {"status": "OutOfSync", "revision": "b", "comparedTo": {"source": SOURCE, "destination": DESTINATION}}
    made = objects.within("argocd", objects.obj("argoproj.io/v1alpha1", "Application", "orders"))
    made |= {
        "spec": {"source": SOURCE, "destination": DESTINATION},
        "status": {"sync": compared, "resources": [PRUNED]},
    }
    for patch in patches:
        made = apply_merge_patch(made, patch(made) if callable(patch) else patch)
    return made


def started(automated=True, **options):
    return {"operation": {"initiatedBy": {"automated": automated}, "sync": {"prune": True, **options}}}


def guarded(app):
    return ARGO.make_sync_wait({}, app)


def running(message=WAITING):
    result = {"revision": "b", "source": SOURCE}
    state = {"phase": "Running", "message": message, "startedAt": "2026-01-01T00:00:05Z", "syncResult": result}
    return lambda app: {"status": {"operationState": state | {"operation": app["operation"]}}}


def held(app):
    return ARGO.hold_sync(app, "orders-1")


def refreshed(app):
    return {"operation": ARGO.clarify_sync(app)["operation"]}


def compared(**fields):
    return {"status": {"sync": fields}}


def written(app, *patches):
    """One write, and what the gate adds to it so that the sync waits."""
    after = app
    for patch in patches:
        after = apply_merge_patch(after, patch)
    return apply_merge_patch(after, ARGO.make_sync_wait(app, after) or {})


def prunes_of(app):
    return [key.name for risk in ARGO.risks(app, ARGO.installed(app), {}) if risk.certain for key in risk.prunes]


def with_values(values, *holders):
    """Sets `valuesObject` in the spec, in the source that the status compared, or in the one that the sync applies."""
    source = {"source": {"helm": {"valuesObject": values}}}
    places = {
        "spec": {"spec": source},
        "compared": compared(comparedTo=source),
        "applied": {"status": {"operationState": {"syncResult": source}}},
    }
    return [places[holder] for holder in holders]


WAITS = (started(), guarded, running())
BY_HAND = (started(automated=False), guarded, running())
NOTHING_TO_PRUNE = {"status": {"resources": [CLAIM]}}
BROKEN = {"status": {"sync": {"status": "Unknown", "revision": "HEAD"}, "resources": [PRUNED | {"status": "Unknown"}]}}
REFUSED = (started(), running("admission webhook denied the request: helmhold: held in Hold orders-1. Retrying"))


@situations(
    "patches, expected",
    {
        "no sync": ((), Sync.NONE),
        "a sync that has not reached a prune": ((started(), guarded, running("one or more tasks")), Sync.NONE),
        "a confirmation that only the user asked for": ((started(syncOptions=["Prune=confirm"]), running()), Sync.NONE),
        "one that was let go": ((*WAITS, ARGO.release_sync), Sync.NONE),
        "one that is ending": ((*WAITS, ARGO.end_sync), Sync.NONE),
        "the status describes it": (WAITS, Sync.WAITING),
        "the spec spells out empty fields": (
            (*WAITS, {"spec": {"source": {"directory": {"recurse": False}}}}),
            Sync.WAITING,
        ),
        "the source is hydrated": ((*WAITS, {"spec": {"source": None, "sourceHydrator": {}}}), Sync.WAITING),
        "the status is of the commit before": ((*WAITS, compared(revision="a")), Sync.UNCLEAR),
        "the status lacks the object that it waits for": ((*WAITS, NOTHING_TO_PRUNE), Sync.UNCLEAR),
        "that, until the refresh has happened": ((*WAITS, NOTHING_TO_PRUNE, ARGO.clarify_sync), Sync.UNCLEAR),
        "that, after the refresh": ((*WAITS, NOTHING_TO_PRUNE, refreshed), Sync.WAITING),
        "the copies lack a null of the values": (
            (*WAITS, *with_values({"a": [{"b": None}]}, "spec"), *with_values({"a": [{}]}, "compared", "applied")),
            Sync.WAITING,
        ),
        "a rollback from a commit that cannot be rendered": ((*BY_HAND, BROKEN, refreshed), Sync.WAITING),
        "an automated one, and such a commit": ((*WAITS, BROKEN, refreshed), Sync.UNCLEAR),
        "a person's held one, and such a commit": ((*BY_HAND, held, BROKEN), Sync.UNCLEAR),
        "a later commit cannot be rendered": ((*WAITS, held, compared(revision="c", status="Unknown")), Sync.UNCLEAR),
        "the destination has just changed": (
            (*WAITS, held, {"spec": {"destination": {"namespace": "x"}}}),
            Sync.UNCLEAR,
        ),
        "a refresh is under way": ((*BY_HAND, compared(revision="a"), ARGO.clarify_sync), Sync.UNCLEAR),
        "a rollback, after the refresh": ((*BY_HAND, compared(revision="c"), refreshed), Sync.WAITING),
        "an automated one that a commit overtook": ((*WAITS, compared(revision="c"), refreshed), Sync.OUTDATED),
        "a held one, after a revert": ((*BY_HAND, held, compared(revision="c")), Sync.OUTDATED),
        "a held one, and a deletion": ((*WAITS, {"metadata": {"deletionTimestamp": "now"}}), Sync.OUTDATED),
        "a refused one": (REFUSED, Sync.NONE),
        "a refused one with an older status": ((*REFUSED, compared(revision="a")), Sync.NONE),
        "a refused one, after a revert": (
            (*REFUSED, compared(revision="c"), {"status": {"reconciledAt": "2026-01-01T00:00:09Z"}}),
            Sync.OUTDATED,
        ),
    },
)
def test_how_a_sync_stands(patches, expected):
    assert ARGO.sync(application(*patches)) == expected


@pytest.mark.parametrize("value", [False, 0, "", []])
def test_taking_an_empty_value_out_again_ends_the_held_sync(value):
    app = [*WAITS, *with_values({"persistence": {"enabled": value}}, "spec", "compared", "applied"), held]
    assert ARGO.sync(application(*app)) == Sync.WAITING
    assert ARGO.sync(application(*app, *with_values(None, "spec", "compared"), NOTHING_TO_PRUNE)) == Sync.OUTDATED


def test_the_object_that_a_sync_waits_for_counts_although_the_status_does_not_list_it():
    app = application(*WAITS, NOTHING_TO_PRUNE, refreshed)
    assert prunes_of(app) == prunes_of(apply_merge_patch(app, held(app))) == ["data"]


@situations(
    "patch, expected",
    {
        "with no waves, it is the only one": ({"status": {"resources": [CLAIM, CONFIG]}}, ["old"]),
        "a later wave may follow": ({"status": {"resources": [CLAIM, CONFIG | {"syncWave": 1}]}}, ["data", "old"]),
        "the target cannot be rendered, so the waves are unknown": (
            {
                "status": BROKEN["status"]
                | {"resources": [PRUNED | each | {"status": "Unknown"} for each in (CLAIM, CONFIG)]}
            },
            ["data", "old"],
        ),
    },
)
def test_a_rollback_that_waits_for_one_object(patch, expected):
    waits = running("waiting for pruning confirmation of /ConfigMap/old")
    app = application(started(automated=False), guarded, waits, compared(revision="c"), patch, refreshed)
    assert prunes_of(app) == prunes_of(apply_merge_patch(app, held(app))) == expected


@situations(
    "answer, agreed, state, rule",
    {
        "nobody has answered": (None, (), State.WAITING, "sync-held"),
        "one person approves": (Answer.APPROVE, (), State.APPROVED, "sync-held"),
        "two do, and the last snapshot is still to come": (Answer.APPROVE, (yes("dana"),), State.WAITING, "sync-held"),
        "two do": (Answer.APPROVE, (yes("dana"),), State.APPROVED, "approved"),
        "one rejects": (Answer.REJECT, (), State.REJECTED, "sync-rejected"),
    },
)
def test_a_sync_that_needs_two_approvals(answer, agreed, state, rule):
    loss = builders.case(rule=Rule.SYNC_DROPS_DATA, operation=Operation.UPGRADE, target="prune")
    attempt = Attempt(loss, Protection(protect=Protect.ALWAYS, mode=Mode.ENFORCE, source="a rule", quorums=(TWO,)))
    holds = [builders.hold(attempt.case, answer, status={"state": state}, agreements=agreed)]
    app = application(*WAITS)
    step = sync_step(ARGO, app, app, lambda: JudgedSync(attempt, verdict(attempt, holds, builders.NOW), holds))
    assert step.rule == rule
    assert (ARGO.sync(apply_merge_patch(app, step.patch)) == Sync.WAITING) == (rule == "sync-held")


def test_a_confirmation_in_argo_cd_does_not_set_off_a_sync_that_cannot_be_judged():
    before = application(*WAITS, held, BROKEN)
    confirmed = apply_merge_patch(
        before, {"metadata": {"annotations": {"argocd.argoproj.io/deletion-approved": "now"}}}
    )
    step = sync_step(ARGO, before, confirmed, lambda: None)
    assert not apply_merge_patch(confirmed, step.patch)["metadata"]["annotations"]


@situations(
    "resources, expected",
    {
        "it is for another Application": ([PRUNED, CONFIG], Sync.WAITING),
        "it is a revert": ([CLAIM, CONFIG], Sync.OUTDATED),
        "it prunes more": ([PRUNED, CONFIG | {"status": "OutOfSync", "requiresPruning": True}], Sync.OUTDATED),
        "it changes another object": ([PRUNED, CONFIG | {"status": "OutOfSync"}], Sync.OUTDATED),
    },
)
def test_a_commit_arrives_while_a_sync_waits(resources, expected):
    app = written(application(*WAITS, {"status": {"resources": [PRUNED, CONFIG]}}, held), compared(revision="c"))
    assert ARGO.sync(written(app, compared(revision="d"), {"status": {"resources": resources}})) == expected


def test_a_sync_whose_hooks_outlast_a_commit_for_another_application_is_still_judged():
    app = written(application(started(), guarded, running("waiting for completion of hook")), compared(revision="c"))
    assert prunes_of(written(app, running()(app))) == ["data"]


@situations(
    "operation, expected",
    {
        "of the same commit": ({"sync": {"revision": "b"}}, Sync.NONE),
        "of the newest commit": ({"sync": {"revision": "b"}, "retry": {"refresh": True}}, Sync.WAITING),
        "with no commit named": ({}, Sync.WAITING),
    },
)
def test_a_sync_that_was_let_go_is_retried(operation, expected):
    app = application(started(), {"operation": operation}, guarded, running(), ARGO.release_sync)
    app = written(app, {"status": {"operationState": {"message": "Retrying attempt #1", "finishedAt": "now"}}})
    assert ARGO.sync(written(app, {"status": {"operationState": {"message": WAITING, "finishedAt": None}}})) == expected


def test_a_retry_that_may_wait_begins_without_the_failures_of_the_attempt_before():
    failed = {"finishedAt": "now", "syncResult": {"resources": [CONFIG | {"status": "SyncFailed"}]}}
    planned = written(application(*WAITS, ARGO.release_sync), {"status": {"operationState": failed}})
    assert planned["status"]["operationState"]["syncResult"]["resources"]
    begun = written(planned, {"status": {"operationState": {"finishedAt": None}}})
    assert "resources" not in begun["status"]["operationState"]["syncResult"]


@pytest.mark.parametrize("sync", [{"syncOptions": None}, {}])
def test_an_application_set_writes_the_operation_of_its_rolling_sync_again(sync):
    app = application(*WAITS)
    assert written(app, {"operation": {"info": None, "sync": sync}}) == app


def test_a_sync_that_began_unseen_is_left_alone():
    app = application(started(), running("one or more tasks are running"))
    assert written(app, {}) == app


@situations(
    "options",
    {"no prune": {"prune": False}, "a dry run": {"dryRun": True}, "pruning is off": {"syncOptions": ["Prune=false"]}},
)
def test_a_sync_that_cannot_prune_is_left_alone(options):
    assert guarded(application(started(**options))) is None


@pytest.mark.parametrize("own", [None, ["Prune=confirm"], ["Prune=true", "ServerSideApply=true"]])
def test_a_sync_that_is_let_go_has_the_options_that_it_began_with(own):
    app = application(started(syncOptions=own), guarded, running())
    assert app["operation"]["sync"]["syncOptions"][0] == "Prune=confirm"
    app = apply_merge_patch(app, ARGO.release_sync(app))
    assert app["status"]["operationState"]["operation"]["sync"].get("syncOptions") == own


@situations(
    "patches, certain",
    {
        "nobody has synced yet": ((), [False]),
        "automated pruning": (({"spec": {"syncPolicy": {"automated": {"prune": True}}}},), [True]),
        "that, switched off": (({"spec": {"syncPolicy": {"automated": {"prune": True, "enabled": False}}}},), [False]),
        "a person's sync": (BY_HAND, [True]),
        "a sync that was let go before this commit": ((*BY_HAND, ARGO.release_sync), [False]),
        "a sync of another object only": ((started(False, resources=[{"kind": "Secret", "name": "a"}]), guarded), []),
        "the source cannot be rendered": (({"status": {"resources": [PRUNED | {"status": "Unknown"}]}},), []),
        "a hook": (({"status": {"resources": [PRUNED | {"hook": True}]}},), []),
    },
)
def test_whether_a_prune_is_coming(patches, certain):
    app = application(*patches)
    assert [risk.certain for risk in ARGO.risks(app, ARGO.installed(app), {})] == certain


def attempts(count, phase="Running"):
    ended = {} if phase == "Running" else {"operation": None}
    return {"status": {"operationState": {"retryCount": count, "phase": phase}}} | ended


@situations(
    "patches, expected",
    {
        "no sync": ((), False),
        "one that waits": (WAITS, False),
        "one in mid-attempt": ((started(), running("one or more tasks are running")), True),
        "one that does not prune": ((started(prune=False), running("one or more tasks are running")), False),
        "the report of its first attempt": ((*REFUSED, attempts(1)), False),
        "the report of a retry": ((*REFUSED, attempts(2)), True),
        "it failed with no retry": ((*REFUSED, attempts(0, "Failed")), False),
        "it failed after a retry": ((*REFUSED, attempts(1, "Failed")), True),
    },
)
def test_whether_a_sync_may_have_pruned_more_than_it_reports(patches, expected):
    assert ARGO.may_hide_prunes(application(*patches)) == expected


def test_a_refused_sync_that_has_ended_still_shows_what_it_pruned():
    results = {"syncResult": {"resources": [{"kind": "Secret", "name": "password", "status": "Pruned"}]}}
    app = application(*REFUSED, attempts(0, "Failed"), {"status": {"operationState": results}})
    assert [str(key) for key in ARGO.listing(app).pruned] == ["Secret password"]


SECRET = objects.within("shop", objects.password())
ITS_ENTRY = CLAIM | {"kind": "Secret", "name": "password"}
UNDER_WAY = (started(), guarded, running("one or more tasks are running"))


def listing(*resources):
    return {"status": {"resources": list(resources)}}


@situations(
    "patches, expected",
    {
        "no sync": ((), []),
        "one that does not prune": ((started(prune=False), running()), []),
        "one that was let go": ((*WAITS, ARGO.release_sync), []),
        "one that ignores our option": (
            (*UNDER_WAY, listing(PRUNED, PRUNED | ITS_ENTRY | {"status": "OutOfSync"})),
            ["data", "password"],
        ),
        "one that began while the gate was down": ((started(), running(), listing(ITS_ENTRY)), ["password"]),
        "one that makes the object again": ((*UNDER_WAY, listing(ITS_ENTRY | {"status": "OutOfSync"})), []),
        "one that replaces everything": ((started(syncOptions=["Force=true"]), listing(ITS_ENTRY)), []),
        "one with --force": ((started(syncStrategy={"hook": {"force": True}}), listing(ITS_ENTRY)), []),
        "a cascade": ((*UNDER_WAY, {"metadata": {"deletionTimestamp": "now"}}), []),
    },
)
def test_the_controller_deletes_a_secret(patches, expected):
    assert [key.name for key in ARGO.unchecked_prunes(application(*patches), SECRET)] == expected


@situations(
    "image, status, is_spared",
    {
        "3.4": ("registry.example/argocd:v3.4.0", {}, True),
        "a later one, with its digest": ("argocd:v3.10.1@sha256:0", {}, True),
        "3.3": ("argocd:v3.3.9", {}, False),
        "no version": ("argocd:latest", {}, False),
        "an upgrade that has not rolled out": ("argocd:v3.4.0", {"currentRevision": "a", "updateRevision": "b"}, False),
    },
)
def test_delete_false_among_an_applications_own_options(image, status, is_spared):
    finalizer = {"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}}
    app = application(finalizer, {"spec": {"syncPolicy": {"syncOptions": ["Delete=false"]}}})
    controller = {"spec": {"template": {"spec": {"containers": [{"image": image}]}}}, "status": status}
    assert ARGO.outlives_deletion(app, SECRET, dict.fromkeys(ARGO.related(app), controller)) is is_spared
    assert not ARGO.outlives_deletion(app, SECRET, {})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("db-7h8f2k9t4c", "db-5m6b2d8g9f", True),
        ("db-bcdfghkmtb", "db-5m6b2d8g9f", True),
        ("db", "db-v2", True),
        ("pg-16", "pg-16-a1", True),
        ("db-auth", "db-tls", False),
        ("db-1", "cache-1", False),
        ("db", "db", False),
    ],
)
def test_whether_one_secret_is_another_version_of_the_other(old, new, expected):
    keys = [ObjectKey(kind="Secret", namespace="shop", name=name) for name in (old, new)]
    assert is_another_version(*keys) is expected


LABELLED = {"labels": {"app.kubernetes.io/instance": "orders"}}


@situations(
    "metadata, expected",
    {
        "the annotation": ({"annotations": {TRACKING_ID: "orders:/PersistentVolumeClaim:shop/data"}}, "orders"),
        "an app in any namespace": (
            {"annotations": {TRACKING_ID: "a_orders:/PersistentVolumeClaim:shop/data"}},
            "a/orders",
        ),
        "a copy in another namespace": ({"annotations": {TRACKING_ID: "orders:/PersistentVolumeClaim:old/data"}}, None),
        "a mark that a controller copied": ({"annotations": {TRACKING_ID: "orders:apps/StatefulSet:shop/data"}}, None),
        "a selector in place of a name": (
            {"annotations": {TRACKING_ID: "a,b=c:/PersistentVolumeClaim:shop/data"}},
            None,
        ),
        "nonsense": ({"annotations": {TRACKING_ID: ""}}, None),
        "the label on what Argo CD wrote": (LABELLED | {"managedFields": [{"manager": "argocd-controller"}]}, "orders"),
        "the label on what Helm wrote": (LABELLED | {"managedFields": [{"manager": "helm"}]}, None),
    },
)
def test_whose_object_it_is(metadata, expected):
    found = ARGO.marked_by(apply_merge_patch(objects.within("shop", objects.claim()), {"metadata": metadata}))
    assert (found and found.path) == expected


def test_events_have_no_values_and_change_only_with_what_is_to_be_pruned():
    view = ARGO.public_view(application(*WAITS))
    assert objects.SECRET_VALUE not in json.dumps(view) and ARGO.needs_a_look(view)
    settled = [application({"status": {"resources": [CLAIM]}}, compared(revision=each)) for each in "ab"]
    assert ARGO.public_view(settled[0]) == ARGO.public_view(settled[1])
    assert not ARGO.needs_a_look(ARGO.public_view(settled[0]))


def test_only_an_object_with_its_mark_makes_the_gate_ask_about_argo_cd(rig, new_gate, monkeypatch):
    """This cluster has none of Argo CD's CRDs, as one that is only deployed to."""
    app, gate, paths, request = rig.app(), new_gate(), [], Kube.request
    app.install([*disks.postgres(replicas=0), objects.claim()])
    (loose,) = rig.apply(objects.within(app.namespace, objects.claim("loose")))

    def noted(kube, method, path, *args, **options):
        paths.append(path)
        return request(kube, method, path, *args, **options)

    def delete(obj):
        return gate.answer(AdmissionRequest(uid="1", operation="DELETE", old=obj, dry_run=True)).refusal

    namespace = rig.kube.get(ObjectKey(kind="Namespace", name=app.namespace))
    others = [app.live(objects.claim()), namespace, loose, app.live(objects.service())]
    monkeypatch.setattr(Kube, "request", noted)
    assert [bool(delete(obj)) for obj in others] == [True, True, False, False]
    assert not [path for path in paths if "argoproj" in path]

    mark = {TRACKING_ID: f"orders:/PersistentVolumeClaim:{app.namespace}/loose"}
    assert "holds protected data" in delete(apply_merge_patch(loose, {"metadata": {"annotations": mark}}))


PLANNED = {"group": "helmhold.dev", "kind": "Intent", "namespace": "shop", "name": "planned"}
BRINGS_INTENT = {"status": {"resources": [PRUNED, CONFIG | {"status": "OutOfSync"}, PLANNED | {"status": "OutOfSync"}]}}
APPLIED_IT = {"status": {"operationState": {"syncResult": {"resources": [PLANNED]}}}}


def running_sync(app):
    return app["status"]["operationState"]["operation"]["sync"]


def test_a_waiting_sync_applies_its_intents_and_nothing_else_and_then_has_its_own_order_again():
    app = application(started(syncOptions=["Validate=false"]), guarded, running(), BRINGS_INTENT)
    narrowed = apply_merge_patch(app, sync_step(ARGO, app, app, lambda: None).patch)
    assert [each["name"] for each in running_sync(narrowed)["resources"]] == ["planned", "data"]
    assert running_sync(narrowed)["syncOptions"] == ["Prune=confirm", "Validate=false", "PruneLast=true"]
    assert (ARGO.sync(narrowed), ARGO.may_bring_intent(narrowed, list, False)) == (Sync.WAITING, True)

    applied = apply_merge_patch(narrowed, APPLIED_IT)
    assert (ARGO.apply_intents_first(applied), ARGO.may_bring_intent(applied, list, False)) == (None, False)
    assert running_sync(apply_merge_patch(applied, held(applied))) == running_sync(app)
    let_go = apply_merge_patch(applied, ARGO.release_sync(applied))
    assert running_sync(let_go) == {"prune": True, "syncOptions": ["Validate=false"]}
    failed = {"status": {"operationState": {"finishedAt": "2026-01-01T00:00:09Z"}}}
    assert running_sync(written(narrowed, failed)) == running_sync(app)


def test_a_sync_of_chosen_objects_applies_no_intent_that_was_left_out():
    app = application(started(False, resources=[CLAIM]), guarded, running(), BRINGS_INTENT)
    assert ARGO.apply_intents_first(app) is None


def narrowed_to_intents(*patches):
    app = application(*WAITS, BRINGS_INTENT, *patches)
    return apply_merge_patch(app, ARGO.apply_intents_first(app))


@pytest.mark.parametrize(("status", "expected"), [("OutOfSync", ["shop"]), ("Synced", [])])
def test_an_intent_brings_along_the_namespace_that_the_same_commit_makes_for_it(status, expected):
    homes = [{"kind": "Namespace", "name": name, "status": status} for name in ("shop", "other")]
    app = narrowed_to_intents({"status": {"resources": [*BRINGS_INTENT["status"]["resources"], *homes]}})
    assert [each["name"] for each in running_sync(app)["resources"]] == [*expected, "planned", "data"]


def test_a_sync_that_failed_with_its_intents_first_is_retried_in_its_own_order():
    failed = written(narrowed_to_intents(), {"status": {"operationState": {"finishedAt": "2026-01-01T00:00:09Z"}}})
    again = written(failed, {"status": {"operationState": {"finishedAt": None}}})
    assert sync_step(ARGO, again, again, lambda: None).rule == "sync-keeps-data"
    assert not ARGO.may_bring_intent(again, list, False)


def test_a_sync_whose_prunes_vanish_does_not_succeed_with_only_its_intents_applied():
    def ending(phase):
        return {"operation": None, "status": {"operationState": {"phase": phase, "finishedAt": "2026-01-01T00:00:09Z"}}}

    narrowed, whole = narrowed_to_intents(), application(*WAITS)
    goes_on = written(narrowed, APPLIED_IT, ending("Succeeded"))
    state = goes_on["status"]["operationState"]
    assert (goes_on.get("operation"), running_sync(goes_on)) == (whole["operation"], running_sync(whole))
    assert (state["phase"], state.get("finishedAt")) == ("Running", None)
    assert "operation" not in written(narrowed, ending("Failed")) | written(whole, ending("Succeeded"))


def test_a_persons_choice_of_objects_is_not_taken_for_ours_because_its_copy_lacks_the_empty_fields():
    chosen = {"kind": "ConfigMap", "name": "old"}
    copied = {"status": {"operationState": {"operation": {"sync": {"resources": [chosen]}}}}}
    app = application(started(False, resources=[chosen | {"group": ""}]), guarded, running(), copied)
    assert "operation" not in written(app, {"operation": None, "status": {"operationState": {"phase": "Succeeded"}}})
