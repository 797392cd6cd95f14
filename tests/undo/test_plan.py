"""What an undo plans in each situation, with no cluster."""

import json
from datetime import timedelta

import pytest

from helmhold.model.case import Operation
from helmhold.model.decision import Answer
from helmhold.model.hold import Beginning
from helmhold.model.hold_status import HoldStatus, Outcome, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.migration import Migration, MigrationPlan, Phase
from helmhold.model.names import RESTORING
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.record import decode_record
from helmhold.model.stakes import DataObject, Stakes
from helmhold.snapshots.snapshot import SET_ASIDE, Snapshot, SnapshotName
from helmhold.undo.gaps import UndoFacts
from helmhold.undo.losses import Loss, disks_left_for_good, latest_loss, removed_something
from helmhold.undo.objects import wanted_objects
from helmhold.undo.plan import plan_undo
from helmhold.volumes.copies import copy_to_outlive
from helmhold.volumes.life import reserve_patch
from helmhold.writing.bodies import namespace_named
from helmhold.writing.plan import beyond
from helmhold.writing.steps import Await
from tests.support import builders, objects
from tests.support.builders import NOW, case, hold
from tests.support.live import KEEPER, by_key, claim, helm_release, kept, live, secret, terminating, volume
from tests.support.table import situations

SHOP = live(namespace_named("shop"), namespace=None)
CLAIM, PASSWORD, SERVICE = claim(), secret(password="old"), live(objects.service())
KEPT, DATA = kept(CLAIM), ObjectKey.of(CLAIM)
RESERVED = merged(apply_merge_patch(KEPT, reserve_patch(KEPT, DATA, NOW)), {"status": {"phase": "Available"}})
BACK = claim(uid="again")
REBOUND = merged(RESERVED, {"spec": {"claimRef": {"uid": "again"}}, "status": {"phase": "Bound"}})
NEWER = claim(volume="newer-disk", uid="newer")
REST = (SHOP, PASSWORD, SERVICE)
WHOLE = (*REST, CLAIM, volume(CLAIM))


def record(revision=1, status="deployed", port=5432, also=(), **fields):
    listed = (objects.claim(), objects.password(), objects.service(port=port), *also)
    return live(builders.record(revision, status, manifest="\n---\n".join(map(json.dumps, listed)), **fields))


def pod(name, mounts="data", node="one"):
    spec = {"nodeName": node, "volumes": [{"name": "disk", "persistentVolumeClaim": {"claimName": mounts}}]}
    return live(objects.obj("v1", "Pod", name, spec=spec))


SAVED = record()
REINSTALLED = live(record(installed="2026-06-01T00:00:00Z", port=1, also=[objects.config()]), "reinstalled")
UPGRADED = [record(1, "superseded"), record(2, port=1)]
AN_UPGRADE = Loss(NOW, None, hold(case(operation=Operation.UPGRADE)))


def plan(*there, records=(SAVED,), loss=None, saved=(CLAIM, PASSWORD), managers=(), volumes=(), **facts):
    ref = ReleaseRef(storage_namespace="shop", name="db")
    contents = {"records": [SAVED], "objects": saved, "managers": managers, "volumes": volumes}
    snapshot = Snapshot(cluster="prod", release=ref, taken_at=NOW, **contents)
    wanted, loss = wanted_objects(snapshot, decode_record(SAVED), []), loss or Loss(NOW, None)
    return plan_undo(UndoFacts(loss, snapshot, wanted, by_key(*there), records, NOW, keepers={DATA: KEEPER}, **facts))


def next_steps(found):
    """Up to the first wait, which is as far as one plan is followed."""
    texts = []
    for step in found.steps:
        texts.append(
            ("await " if isinstance(step, Await) else "") + step.text.replace("PersistentVolumeClaim", "claim")
        )
        if isinstance(step, Await):
            break
    return texts


RESERVE = ["reserve volume disk for claim shop/data", "await Kubernetes to offer volume disk"]
CREATE_CLAIM = ["create claim shop/data", "await the new objects"]
GONE = "await the newer claim shop/data to go, after the Pods that use it"
STOPPED = "await Pod shop/user to stop"
DISPLACE = ["keep volume newer-disk", "delete claim shop/data"]
OLD_VALUES = "put the old values back into Secret shop/password"


@situations(
    ("there", "facts", "steps"),
    {
        "nothing is lost": (WHOLE, {}, []),
        "its volume is kept": ((*REST, KEPT), {}, RESERVE),
        "its owner retains its volume": ((*REST, volume(CLAIM, "Released", "Retain")), {}, RESERVE),
        "its volume is not released yet": (
            (*REST, kept(CLAIM, "Bound")),
            {},
            ["await Kubernetes to release volume disk"],
        ),
        "killed after the reservation": ((*REST, RESERVED), {}, CREATE_CLAIM),
        "a StatefulSet has made the claim again": (
            (*REST, RESERVED, claim(volume=None, uid="again")),
            {},
            ["await claim shop/data to be bound to volume disk"],
        ),
        "killed after the binding": ((*REST, REBOUND, BACK), {}, ["give volume disk its own reclaim policy back"]),
        "the claim has survived its delete": ((*REST, CLAIM, kept(CLAIM, "Bound")), {}, []),
        "the claim is still going": (
            (*REST, terminating(CLAIM), kept(CLAIM, "Bound")),
            {},
            ["await claim shop/data, which is still being deleted, to go"],
        ),
        "the namespace is still going": (
            (terminating(SHOP), KEPT),
            {},
            ["await Namespace shop, which is still being deleted, to go"],
        ),
        "a migration has the volume": (
            (*REST, KEPT),
            {"migrations": ["db-1"]},
            ["await the migration of Hold db-1 to end"],
        ),
        "the cluster refuses the claim": ((*REST, RESERVED), {"refused": [DATA]}, []),
        "only the volume's object was deleted": (
            REST,
            {"volumes": [volume(CLAIM, reclaim="Retain")]},
            ["create volume disk for claim shop/data", *CREATE_CLAIM],
        ),
        "a newer claim": ((*REST, RESERVED, NEWER, volume(NEWER)), {}, [*DISPLACE, GONE]),
        "a newer claim that its owner retains": (
            (*REST, RESERVED, NEWER, volume(NEWER, reclaim="Retain")),
            {},
            ["delete claim shop/data", GONE],
        ),
        "a newer claim with Pods": (
            (*REST, RESERVED, NEWER, volume(NEWER)),
            {"pods": [pod("user"), pod("other", "logs"), pod("pending", node=None), terminating(pod("leaving"))]},
            [*DISPLACE, "delete Pod shop/user", "await Pod shop/user, Pod shop/leaving to stop"],
        ),
        "killed after deleting the newer claim": (
            (*REST, RESERVED, terminating(NEWER), kept(NEWER, "Bound")),
            {"pods": [pod("user")]},
            ["delete Pod shop/user", STOPPED],
        ),
        "the newer claim was deleted with the bypass": (
            (*REST, RESERVED, terminating(NEWER), volume(NEWER)),
            {"pods": [pod("user")]},
            ["keep volume newer-disk", "delete Pod shop/user", STOPPED],
        ),
    },
)
def test_a_claim_goes_back_on_its_volume(there, facts, steps):
    found = plan(*there, **facts)
    assert (next_steps(found), found.lost) == (steps, {})
    assert bool(found.conflicts) == any(each["metadata"]["uid"] == "newer" for each in there)


@situations(
    ("there", "facts", "why"),
    {
        "wiped": ((), {}, "has been wiped"),
        "wiped, although its spec is saved": ((), {"volumes": [volume(CLAIM)]}, "has been wiped"),
        "freed": ((volume(CLAIM, "Released"),), {}, "Kubernetes is wiping"),
        "rebound": ((volume(claim("theirs"), reclaim="Retain"),), {}, "now belongs to claim shop/theirs"),
        "unknown": ((), {"saved": [PASSWORD]}, "no volume was kept"),
        "wiped, with a newer claim there": ((NEWER, volume(NEWER)), {}, "has been wiped"),
    },
)
def test_lost_data_is_named_and_no_claim_is_touched(there, facts, why):
    found = plan(*REST, *there, **facts)
    assert why in found.lost[str(DATA)]
    assert found.steps == []


OWN_VOLUME = volume(CLAIM)
OWN = ObjectKey.of(OWN_VOLUME)


def removal(item=None, opened=NOW, unapproved=False, **status):
    """By default as version 0.2 stored it."""
    ended = Outcome(state=State.DONE, at=opened, reason="uninstalled", unapproved=unapproved)
    stored = HoldStatus(**{"keep_seconds": 3600, "opened_at": opened, "outcome": ended} | status)
    return hold(case(stakes=Stakes(data=(item or DataObject(key=OWN),))), status=stored)


LATER = NOW + timedelta(days=1)
BEGUN = removal().model_copy(update={"beginning": Beginning(answer="yes", at=NOW)})


@situations(
    ("own", "others", "comes_back"),
    {
        "no copy was ever made": (removal(), [], True),
        "its copy has been freed": (removal(copies_volumes=True), [], False),
        "approved before the upgrade, and removed after it": (BEGUN, [], False),
        "nothing was kept": (removal(keep_seconds=0), [], False),
        "it went with the bypass": (removal(unapproved=True), [], False),
        "it was removed again since": (removal(), [removal(opened=LATER, copies_volumes=True)], False),
        "its claim was deleted since": (
            removal(),
            [removal(DataObject(key=DATA, volume=OWN.name), LATER, copies_volumes=True)],
            False,
        ),
        "another volume went since": (removal(), [removal(DataObject(key=DATA), LATER, copies_volumes=True)], True),
    },
)
def test_a_charts_own_volume_with_no_copy_comes_back_only_if_nothing_can_have_freed_it(own, others, comes_back):
    left = disks_left_for_good(own, [own, *others])
    found = plan(*REST, volumes=[OWN_VOLUME], loss=Loss(NOW, None, own), left_for_good=left)
    assert (str(DATA) not in found.lost) == comes_back
    assert (f"create volume {OWN.name} for claim shop/data" in next_steps(found)) == comes_back


def test_a_kept_copy_cannot_expire_once_its_original_is_made_again():
    copy = copy_to_outlive(KEPT) | {"status": {"phase": "Released"}}
    copy = merged(copy, {"metadata": {"uid": "copy", "resourceVersion": "1"}})
    name = ObjectKey.of(copy).name
    found = plan(*REST, volumes=[OWN_VOLUME], copies={OWN.name: copy})
    first = [f"reserve volume {name} for claim shop/data", f"create volume {OWN.name} for claim shop/data"]
    assert next_steps(found)[:2] == first


ROTATED, REMADE = secret(password="new"), secret(password="new", uid="remade")
SERVICE_BACK = "put Service db back as it was"
ROLLBACK = ["create revision 3 (deployed)", "repair revision 2 (superseded)"]


@situations(
    ("there", "facts", "steps", "conflicts"),
    {
        "only the history is lost": (WHOLE, {"records": []}, ["create revision 1 (deployed)"], 0),
        "all is lost": (
            (RESERVED,),
            {"records": []},
            [
                "create Namespace shop",
                CREATE_CLAIM[0],
                "create Secret shop/password",
                "create Service db",
                CREATE_CLAIM[1],
            ],
            0,
        ),
        "a password was rotated": ((*WHOLE, ROTATED), {}, [], 0),
        "a password was rotated, and a snapshot is named": (
            (*WHOLE, ROTATED),
            {"loss": Loss(NOW, None, is_chosen=True)},
            [OLD_VALUES],
            1,
        ),
        "a Secret was made by hand": ((*WHOLE, REMADE), {}, [OLD_VALUES], 1),
        "a Secret was made by hand, with the old values": ((*WHOLE, live(PASSWORD, "remade")), {}, [], 0),
        "reinstalled": (
            (*WHOLE, REMADE),
            {"records": [REINSTALLED]},
            [OLD_VALUES, SERVICE_BACK, "delete revision 1 (deployed)", "create revision 1 (deployed)"],
            1,
        ),
        "an upgrade caused the loss": (WHOLE, {"records": UPGRADED, "loss": AN_UPGRADE}, [SERVICE_BACK, *ROLLBACK], 0),
        "an upgrade by server-side apply caused it": (
            WHOLE,
            {"records": [UPGRADED[0], record(2, port=1, apply_method="ssa")], "loss": AN_UPGRADE},
            [SERVICE_BACK, *ROLLBACK],
            0,
        ),
        "killed between the two writes of a rollback": (
            WHOLE,
            {"records": [*UPGRADED, record(3)], "loss": AN_UPGRADE},
            [ROLLBACK[1]],
            0,
        ),
        "upgraded since, which dropped the rest": ((SHOP, RESERVED), {"records": UPGRADED}, CREATE_CLAIM, 0),
    },
)
def test_the_rest_of_the_release(there, facts, steps, conflicts):
    found = plan(*there, **facts)
    assert (next_steps(found), len(found.conflicts)) == (steps, conflicts)
    assert (OLD_VALUES in steps) == any(obj["metadata"]["name"] == "password" for obj in found.displaced)


@situations(
    ("there", "records", "steps"),
    {
        "it removed the release": ([helm_release()], [], ["pause HelmRelease shop/db", "create revision 1 (deployed)"]),
        "its owner has paused it": ([helm_release(suspend=True)], [], ["create revision 1 (deployed)"]),
        "it had no part": ([helm_release()], [SAVED], []),
        "it is gone": ([], [SAVED], ["create HelmRelease shop/db, paused"]),
    },
)
def test_a_manager_cannot_repeat_the_removal(there, records, steps):
    assert next_steps(plan(*WHOLE, *there, records=records, managers=[helm_release()])) == steps


def test_an_object_gets_its_status_and_its_owners_new_uid():
    owner = {"apiVersion": "v1", "kind": "Service", "name": "db", "uid": "former"}
    made = live(objects.obj("example.com/v1", "Database", "main", {RESTORING: "true"}))
    metadata = {"ownerReferences": [owner], "managedFields": [{"manager": "helm"}]}
    saved = merged(made, {"metadata": metadata, "status": {"initialised": True}})
    status, owners = plan(*WHOLE, made, saved=[CLAIM, PASSWORD, saved]).steps
    assert status.patch == {"status": {"initialised": True}}
    assert owners.patch["metadata"]["ownerReferences"] == [owner | {"uid": "db"}]


@situations(
    ("shown", "now", "is_covered"),
    {
        "no change": ((KEPT,), (KEPT,), True),
        "it expired at the prompt": ((KEPT,), (), False),
        "it had expired before": ((), (), True),
        "a claim has appeared": ((KEPT,), (KEPT, NEWER), False),
        "a claim has appeared, and is already being deleted": ((KEPT,), (KEPT, terminating(NEWER)), False),
        "the claim that was shown is going": ((KEPT, NEWER), (KEPT, terminating(NEWER)), True),
        "a StatefulSet has made yet another": ((KEPT, NEWER), (RESERVED, claim(volume="third", uid="third")), False),
        "a Secret was made by hand": ((KEPT,), (KEPT, REMADE), False),
    },
)
def test_a_yes_covers_only_what_was_shown(shown, now, is_covered):
    assert (not beyond(plan(*REST, *shown), plan(*REST, *now))) == is_covered


def at(minutes):
    return NOW + timedelta(minutes=minutes)


def name(minutes, state="a"):
    return SnapshotName(at(minutes), "prod", "shop", "db", "shop", 1, state, f"{minutes:010d}")


def ended(state=State.DONE, operation=Operation.UNINSTALL, answer=Answer.APPROVE, **status):
    outcome = Outcome(state=state, at=at(10), reason="") if state else None
    status = HoldStatus(outcome=outcome, snapshot=name(1).id, **status)
    return hold(case(operation=operation), answer, at(2), status)


def kept_at(minutes, **fields):
    return KeptVolume.of(KEPT).model_copy(update={"kept_at": at(minutes)} | fields)


@situations(
    ("holds", "volumes", "minute"),
    {
        "nothing": ([], [], None),
        "an uninstall, and not the reinstall after it": ([ended()], [], 1),
        "an uninstall under way": ([ended(None)], [], 1),
        "a Hold that waits": ([ended(None, answer=None)], [], None),
        "a change that was reverted": ([ended(State.WITHDRAWN)], [], None),
        "planned work": ([ended(operation=Operation.PLANNED)], [], 5),
        "a replacement": ([ended(operation=Operation.REPLACE)], [], None),
        "a purge": ([ended(operation=Operation.PURGE)], [], None),
        "a kept volume, and not what was set aside": ([], [kept_at(9)], 5),
        "a Hold's own volume": ([ended()], [kept_at(30, hold=ended().id)], 1),
        "a later volume": ([ended()], [kept_at(30)], 20),
        "a displaced volume": ([ended()], [kept_at(30, displaced=True)], 1),
        "a reinstall that failed": ([ended()], [kept_at(30, leftover=True)], 1),
        "nothing but an install that failed": ([], [kept_at(30, leftover=True)], 20),
    },
)
def test_which_snapshot_is_the_source(holds, volumes, minute):
    loss = latest_loss(holds, volumes, [name(1), name(5), name(7, SET_ASIDE), name(20)])
    assert (loss and loss.snapshot) == (minute and name(minute))


@pytest.mark.parametrize("in_place", [True, False])
def test_a_failed_migration_is_a_loss_unless_it_was_in_place(in_place):
    migration = Migration(request="", phase=Phase.IDLE, since=NOW, plan=MigrationPlan(in_place=in_place))
    assert removed_something(ended(State.FAILED, migration=migration)) != in_place


@situations(
    ("found", "is_taken"),
    {
        "kept since the snapshot": (kept_at(6), True),
        "kept before it": (kept_at(4), False),
        "kept before it, for this Hold": (kept_at(4, hold=ended().id), True),
        "displaced": (kept_at(6, displaced=True), False),
        "left by a reinstall that failed": (kept_at(12, leftover=True), False),
    },
)
def test_which_volumes_belong_to_a_loss(found, is_taken):
    assert Loss(at(10), name(5), ended()).took(found) == is_taken
