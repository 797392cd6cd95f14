"""What an undo plans for Pods, statuses and one-off actions, with no cluster."""

from datetime import timedelta

import pytest

from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.names import RESTORING, STATUS_GIVEN
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.record import decode_record
from helmhold.model.undoing import ShownPlan
from helmhold.snapshots.snapshot import Snapshot
from helmhold.undo.gaps import UndoFacts
from helmhold.undo.interrupted import already_saved, continuing
from helmhold.undo.losses import Loss
from helmhold.undo.objects import wanted_objects, with_objects
from helmhold.undo.plan import plan_undo
from helmhold.undo.running import dependants
from helmhold.writing.goals import Ready, unmet
from helmhold.writing.restarts import is_marked, restart_mark
from helmhold.writing.shown import as_shown, promised
from tests.support import objects
from tests.support.builders import NOW
from tests.support.live import KEEPER, by_key, kept, live, terminating, volume
from tests.support.pods import READS_PASSWORD, pod, workload
from tests.support.table import situations
from tests.undo.test_plan import (
    CLAIM,
    DATA,
    DISPLACE,
    NEWER,
    OLD_VALUES,
    PASSWORD,
    REINSTALLED,
    REMADE,
    RESERVED,
    REST,
    SERVICE,
    SERVICE_BACK,
    SHOP,
    WHOLE,
    next_steps,
    record,
)

MOUNTS = {"volumes": [{"name": "disk", "persistentVolumeClaim": {"claimName": "data"}}]}
SET = objects.stateful_set("db")
SERVER = pod(spec=MOUNTS, container=READS_PASSWORD)
CLIENT = pod("web-abc-1", ("ReplicaSet", "web-abc"), container=READS_PASSWORD)


def snapshot_of(records, saved=(), observed=()):
    ref = ReleaseRef(storage_namespace="shop", name="db")
    return Snapshot(cluster="prod", release=ref, taken_at=NOW, records=records, objects=saved, observed=observed)


def plan(*there, listed=(), saved=(), observed=(), records=None, pods=(), can_run_pods=True, **facts):
    own = record(also=listed)
    snapshot, found = snapshot_of([own], [CLAIM, PASSWORD, *saved], observed), by_key(*there)
    wanted = wanted_objects(snapshot, decode_record(own), [])
    facts |= {"pods": pods, "can_run_pods": can_run_pods, "dependants": dependants(wanted, found, pods)}
    return plan_undo(
        UndoFacts(Loss(NOW, None), snapshot, wanted, found, records or [own], NOW, keepers={DATA: KEEPER}, **facts)
    )


def resource(kind, group="example.com", status=None, **spec):
    return live(objects.obj(f"{group}/v1", kind, "main", spec=spec)) | ({"status": status} if status else {})


def bare(obj):
    return objects.obj(obj["apiVersion"], obj["kind"], obj["metadata"]["name"], spec=obj["spec"])


def ready(status, **fields):
    return {"conditions": [{"type": "Ready", "status": status}], **fields}


KAFKA = resource("Kafka", "kafka.strimzi.io", ready("True", clusterId="first", observedGeneration=3))
OPERATED = resource("postgresql", "acid.zalan.do")


@situations(
    ("there", "facts", "awaited"),
    {
        "it is Ready": ([workload()], {"listed": [SET], "pods": [SERVER]}, None),
        "it is not": ([workload()], {"listed": [SET], "pods": [pod(ready=False)]}, "StatefulSet shop/db to be Ready"),
        "one that no manifest lists uses the claim": (
            [workload("Deployment", "web")],
            {"pods": [pod("web-abc-1", ("ReplicaSet", "web-abc"), False, spec=MOUNTS)]},
            "Deployment shop/web to be Ready",
        ),
        "a neighbour's is broken": ([workload()], {"pods": [pod(ready=False)]}, None),
        "an operator's own Pod": ([], {"pods": [pod("pg-1", ("Cluster", "pg"), False, spec=MOUNTS)]}, "Pod shop/pg-1"),
        "an operator has started nothing": ([OPERATED], {"saved": [OPERATED]}, "to start a Pod on its claims"),
        "a custom resource": (
            [resource("Cache", status=ready("Unknown"))],
            {"saved": [resource("Cache", status=ready("True"))]},
            "Cache shop/main to be Ready",
        ),
        "one that was not Ready before": (
            [resource("Cache", status=ready("False"))],
            {"saved": [resource("Cache", status=ready("False"))]},
            None,
        ),
    },
)
def test_what_has_to_be_ready(there, facts, awaited):
    steps = plan(*WHOLE, *there, **facts).steps
    assert [awaited in step.text for step in steps] == ([True] if awaited else [])


def test_ready_is_promised_only_where_pods_can_run():
    assert Ready(ObjectKey.of(workload())) in plan(*WHOLE, listed=[SET]).goals
    found = plan(*WHOLE, workload(), listed=[SET], can_run_pods=False)
    assert (found.steps, any(isinstance(goal, Ready) for goal in found.goals)) == ([], False)
    assert "not checked" in found.notes[0]


def test_a_rollback_does_not_count_on_what_was_ready_before_it():
    found = plan(*WHOLE, workload(), listed=[SET], pods=[SERVER], records=[REINSTALLED])
    assert (found.steps[0].text, found.steps[-1].text) == (SERVICE_BACK, "the changes to take effect")


def test_a_replace_puts_the_secret_and_the_objects_back_before_any_pod_can_start():
    found = plan(*REST, REMADE, RESERVED, NEWER, volume(NEWER), records=[REINSTALLED], pods=[SERVER, CLIENT])
    stop = ["delete Pod shop/db-0", "await Pod shop/db-0 to stop"]
    assert next_steps(found) == [*DISPLACE, OLD_VALUES, SERVICE_BACK, *stop]
    assert is_marked(found.steps[2].patch)
    assert "restart Pod shop/web-abc-1, which has read other values" in [step.text for step in found.writes]


def test_the_restarts_outlive_a_kill():
    marked = merged(PASSWORD, restart_mark(PASSWORD, ["password"], [CLIENT]))
    restart = ["restart Pod shop/web-abc-1, which has read other values", "await Pod shop/web-abc-1 to stop"]
    assert next_steps(plan(*WHOLE, marked, pods=[SERVER, CLIENT])) == restart


@pytest.mark.parametrize("minutes", [-1, 1])
def test_a_missing_secret_restarts_only_what_has_started_since_it_was_lost(minutes):
    client = merged(CLIENT, {"metadata": {"creationTimestamp": (NOW + timedelta(minutes=minutes)).isoformat()}})
    create = plan(SHOP, SERVICE, CLAIM, volume(CLAIM), pods=[client]).steps[0]
    assert is_marked(create.body) == (minutes > 0)


@situations(
    ("its_volume", "holder", "steps"),
    {
        "its volume is reserved before it goes": (
            kept(CLAIM, "Bound"),
            SERVER,
            ["reserve volume disk for claim shop/data", "delete Pod shop/db-0", "await Pod shop/db-0 to stop"],
        ),
        "killed after that": (RESERVED, SERVER, ["delete Pod shop/db-0", "await Pod shop/db-0 to stop"]),
        "the Pod would not come back": (
            kept(CLAIM, "Bound"),
            pod(owner=None, spec=MOUNTS),
            ["await somebody to delete Pod shop/db-0, which uses claim shop/data and would not be started again"],
        ),
    },
)
def test_a_deleted_claim_that_a_pod_still_uses(its_volume, holder, steps):
    found = plan(*REST, terminating(CLAIM), its_volume, pods=[holder])
    assert (next_steps(found), found.conflicts) == (steps, [])


def test_a_pod_gets_its_whole_grace_period():
    slow = terminating(pod(spec=MOUNTS | {"terminationGracePeriodSeconds": 1800}))
    assert plan(*REST, terminating(CLAIM), RESERVED, pods=[slow]).steps[0].patience > 1800


def test_kafka_stays_paused_until_it_has_its_cluster_id():
    def steps(*kafka, **facts):
        return plan(*WHOLE, *kafka, saved=[KAFKA], **facts)

    made = live(steps().steps[0].body, "again")
    assert made["metadata"]["annotations"]["strimzi.io/pause-reconciliation"] == "true"
    assert next_steps(steps(made)) == ["await the operator of Kafka shop/main to see that it is paused"]

    made["status"] = {"conditions": [{"type": "ReconciliationPaused", "status": "True"}]}
    assert next_steps(steps(made)) == ["give Kafka shop/main its status", "await Kafka shop/main to have its status"]
    assert steps(made, refused=[ObjectKey.of(made)]).steps == []
    made = apply_merge_patch(made, steps(made).steps[0].patch)
    assert made["status"] == ready("Unknown", clusterId="first", observedGeneration=0)

    made["metadata"]["managedFields"] = [{"manager": "helmhold", "fieldsV1": {"f:status": {}}}]
    assert apply_merge_patch(made, steps(made).steps[0].patch)["metadata"]["annotations"] == {}


def test_a_custom_resource_of_the_manifest_is_created_with_its_status_and_before_its_operator():
    cache = resource("Cache", status={"id": "first"})
    first, second = plan(*WHOLE, listed=[objects.deployment("operator"), bare(cache)], observed=[cache]).writes
    assert (first.status, second.text) == ({"id": "first"}, "create Deployment operator")


@situations(
    ("saved", "is_named"),
    {
        "its status comes one write later": (resource("Cache", status={"id": "first"}), True),
        "it has no status": (resource("Cache"), False),
        "it is created paused": (KAFKA, False),
    },
)
def test_the_plan_names_what_an_operator_can_take_for_new(saved, is_named):
    notes = plan(*WHOLE, saved=[saved]).notes
    assert [f"for new: {ObjectKey.of(saved)}" in note for note in notes] == [True] * is_named


REMEMBERED = {"atProvider": {"id": "first"}, "patroni": {"systemIdentifier": "71"}, "lastRun": {"id": "7"}}
CACHE = resource("Cache", status=REMEMBERED | {"size": "1", "secretRef": {"name": "password", "uid": "gone"}})
WRITES = {"helmhold": "f:spec", "operator": "f:status", "finalizer": "f:metadata"}


def made_again(managers, mark="true", **status):
    writes = [{"manager": each, "fieldsV1": {WRITES[each]: {}}} for each in managers]
    metadata = {"annotations": {RESTORING: mark}, "managedFields": writes}
    return merged(live(bare(CACHE), "again"), {"metadata": metadata, "status": status})


@situations(
    ("obj", "shortfall"),
    {
        "a kill before its status": (made_again(["helmhold"]), None),
        "and its operator has acted since": (made_again(["helmhold", "operator"], size="2"), "before it had its old"),
        "it has only added its finalizer": (made_again(["helmhold", "finalizer"]), None),
        "it names a Secret that came back too": (
            made_again([], STATUS_GIVEN, secretRef={"name": "a", "uid": "b"}),
            None,
        ),
        "PostgreSQL was initialised": (made_again([], STATUS_GIVEN, patroni={"systemIdentifier": "72"}), "has another"),
        "its operator came second": (made_again(["helmhold", "operator"], STATUS_GIVEN, size="2"), None),
        "and has run again": (made_again(["operator"], STATUS_GIVEN, lastRun={"id": "8"}), None),
        "but had read it first": (
            made_again(["operator"], STATUS_GIVEN, atProvider={"id": "second"}),
            "has another status.atProvider.id",
        ),
    },
)
def test_no_undo_is_done_if_an_operator_took_its_resource_for_new(obj, shortfall):
    for step in plan(*WHOLE, obj, saved=[CACHE]).writes:
        obj = apply_merge_patch(obj, step.patch)
    again = plan(*WHOLE, obj, saved=[CACHE])
    stored = as_shown(again, ShownPlan(loss="", heading="", source=""))
    found = unmet([goal for goal in promised(stored) if goal.key == ObjectKey.of(obj)], by_key(obj))
    assert [shortfall in each for each in found] == ([True] if shortfall else [])
    assert "first" not in stored.model_dump_json()


def test_even_a_finalizer_puts_a_database_in_doubt():
    saved = merged(OPERATED, {"status": {"state": "Running"}})
    made = merged(OPERATED, {"metadata": made_again(["helmhold", "finalizer"])["metadata"]})
    assert "has acted on it" in plan(*WHOLE, made, saved=[saved]).writes[0].text


def test_whoever_waits_for_a_missing_secret_has_to_become_ready():
    wanted = with_objects([], [PASSWORD])
    assert dependants(wanted, {}, [CLIENT]) == {ObjectKey.of(workload("Deployment", "web"))}
    assert dependants(wanted, by_key(PASSWORD), [CLIENT]) == set()


def conditions(*names):
    return {"conditions": [{"type": name, "status": "True"} for name in names]}


COMPLETE = conditions("Complete")


@situations(
    ("obj", "outcome"),
    {
        "a finished Job": (resource("Job", "batch", COMPLETE), "suspended"),
        "a Job that cleans itself up": (resource("Job", "batch", COMPLETE, ttlSecondsAfterFinished=9), "noted"),
        "a Job that may have finished since": (resource("Job", "batch", {"active": 1}), "noted"),
        "a restore": (resource("PerconaXtraDBClusterRestore", status={"state": "Succeeded"}), "lost"),
        "a backup": (resource("Backup"), "lost"),
        "anything else that has ended": (resource("Workflow", status={"finishedAt": "noon"}), "lost"),
        "a phase says that it has": (resource("SchemaChange", status={"phase": "Succeeded"}), "lost"),
        "a condition says so": (resource("Import", status=COMPLETE), "lost"),
        "but it is a thing that is Ready": (resource("Cache", status=ready("True", phase="Completed")), "created"),
        "or Available, as Argo's Rollout": (
            resource("Rollout", status=conditions("Completed", "Available")),
            "created",
        ),
        "or Flagger's Canary": (resource("Canary", status=conditions("Promoted") | {"phase": "Succeeded"}), "created"),
        "or has replicas": (resource("Cache", status={"phase": "Completed"}, replicas=3), "created"),
        "a schedule": (resource("ScheduledBackup"), "created"),
        "a backup with a schedule": (resource("Backup", schedule={"cron": "@daily"}), "created"),
        "a CronJob": (resource("CronJob", "batch"), "created"),
    },
)
def test_no_action_is_repeated(obj, outcome):
    found = plan(*WHOLE, listed=[bare(obj)], observed=[obj])
    outcomes = ["suspended" if step.body["spec"].get("suspend") else "created" for step in found.writes]
    noted = ("noted" for note in found.notes if "not created" in note)
    assert [*outcomes, *("lost" for _ in found.lost), *noted] == [outcome]


def test_a_restore_that_is_no_part_of_the_release_is_only_noted():
    found = plan(*WHOLE, saved=[resource("PerconaServerMongoDBRestore")])
    assert (found.steps, found.lost, len(found.notes)) == ([], {}, 1)


def test_no_undo_is_done_without_what_is_only_guessed_to_be_an_action():
    guessed = resource("Cache", status={"phase": "Succeeded"})
    found = plan(*WHOLE, saved=[guessed])
    assert not found.steps
    assert ["apply it again" in why for why in found.lost.values()] == [True]
    assert not plan(*WHOLE, live(guessed, "again"), saved=[guessed]).lost


STORAGE = "snapshot.storage.k8s.io"
NIGHTLY = resource(
    "VolumeSnapshot", STORAGE, {"boundVolumeSnapshotContentName": "taken"}, source={"persistentVolumeClaimName": "data"}
)


def content(policy):
    made = objects.obj(
        f"{STORAGE}/v1", "VolumeSnapshotContent", "taken", spec={"deletionPolicy": policy, "driver": "d"}
    )
    return live(made, namespace=None) | {"status": {"snapshotHandle": "snap-1"}}


@situations(
    ("there", "observed", "is_back"),
    {
        "its content is retained": ([content("Retain")], [], True),
        "only the content's object has gone": ([], [content("Retain")], True),
        "somebody retained it in time": ([content("Retain")], [content("Delete")], True),
        "its content went with it": ([], [content("Delete")], False),
        "nothing is known": ([], [], False),
    },
)
def test_a_volume_snapshot_is_never_taken_anew(there, observed, is_back):
    found = plan(*WHOLE, *there, saved=[NIGHTLY], observed=observed)
    sources = [{"snapshotHandle": "snap-1"}, {"volumeSnapshotContentName": "restored-main"}]
    assert ([step.body["spec"]["source"] for step in found.writes], not found.lost) == (sources * is_back, is_back)


def test_a_rebound_volume_snapshot_is_ready_only_once_its_driver_says_so():
    saved = merged(NIGHTLY, {"status": {"readyToUse": True}})
    made = live(plan(*WHOLE, content("Retain"), saved=[saved]).writes[-1].body, "again")
    assert not [step for step in plan(*WHOLE, made, saved=[saved]).writes if "status" in step.patch]


def test_a_volume_snapshot_that_a_reinstall_took_is_pointed_out():
    assert "is a newer one" in plan(*WHOLE, live(NIGHTLY, "newer"), saved=[NIGHTLY]).notes[0]


def test_what_an_interrupted_replace_has_replaced_stays_in_its_snapshot():
    earlier = snapshot_of([REINSTALLED], [NEWER, REMADE])
    touched = merged(NEWER, {"metadata": {"resourceVersion": "later"}})
    edited = merged(REMADE, {"metadata": {"resourceVersion": "later"}})
    assert already_saved(earlier, [touched, REMADE, REINSTALLED, edited, CLAIM]) == [True, True, True, False, False]

    both = continuing(earlier, snapshot_of([record()], [CLAIM, edited]), [edited, REINSTALLED])
    assert (both.objects, both.records) == ([NEWER, edited], [REINSTALLED])
