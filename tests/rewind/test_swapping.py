"""Exchanging a running release and its volumes for others, and finding the way back, with no cluster."""

import json
from datetime import timedelta

import pytest

from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.record import RecordHead, Status, decode_record, record_body, with_status
from helmhold.snapshots.snapshot import SET_ASIDE, Snapshot, SnapshotName
from helmhold.undo.gaps import UndoFacts
from helmhold.undo.losses import Loss, Swap, swapped_out
from helmhold.undo.objects import wanted_objects
from helmhold.undo.plan import plan_undo
from helmhold.undo.standing import Standing
from helmhold.undo.stopping import possibly_applied, workload_keys
from helmhold.volumes.life import reserve_patch
from helmhold.writing.bodies import namespace_named
from helmhold.writing.steps import Await
from tests.support import builders, objects
from tests.support.builders import NOW
from tests.support.live import KEEPER, by_key, claim, helm_release, kept, live, secret, terminating, volume
from tests.support.table import situations

REWIND, BACK = Loss(NOW, None, is_chosen=True, swap=Swap.REWIND, attempt="one"), Loss(NOW, None, swap=Swap.BACK)
SHOP, OLD, PASSWORD = live(namespace_named("shop"), namespace=None), claim(), secret(password="old")
DATA, KEPT = ObjectKey.of(OLD), kept(OLD)
RESERVED = merged(apply_merge_patch(KEPT, reserve_patch(KEPT, DATA, NOW)), {"status": {"phase": "Available"}})
SWAPPED = claim(uid="again")
BOUND = merged(RESERVED, {"spec": {"claimRef": {"uid": "again"}}, "status": {"phase": "Bound"}})
MANGLED = claim(volume="mangled", uid="newer")
STORE, WEB = live(objects.stateful_set()), live(objects.deployment())


def record(revision, status, *more, description="Upgrade complete", **fields):
    manifest = "\n---\n".join(map(json.dumps, (objects.claim(), objects.password(), objects.stateful_set(), *more)))
    return live(with_status(builders.record(revision, manifest=manifest, **fields), Status(status), description))


def rewound(revision=3, status="deployed", loss=REWIND):
    return record(revision, status, description=loss.swap_description)


SAVED = record(1, "deployed")
UPGRADED = [record(1, "superseded"), record(2, "deployed", objects.deployment())]
FAILED = [SAVED, record(2, "failed", objects.deployment())]
BEFORE_THE_REWIND = [UPGRADED[0], record(2, "superseded", objects.deployment())]


def snapshot(managers=()):
    ref = ReleaseRef(storage_namespace="shop", name="db")
    return Snapshot(
        cluster="prod", release=ref, taken_at=NOW, records=[SAVED], objects=[OLD, PASSWORD], managers=managers
    )


def plan(*there, records=UPGRADED, loss=REWIND, managers=(), password=PASSWORD):
    saved, found = snapshot(managers), by_key(SHOP, password, *there, *managers)
    wanted = wanted_objects(saved, decode_record(SAVED), [])
    return plan_undo(UndoFacts(loss, saved, wanted, found, records, NOW, keepers={DATA: KEEPER}))


def next_steps(found):
    texts = []
    for step in found.steps:
        texts.append("await" if isinstance(step, Await) else step.text.replace("PersistentVolumeClaim", "claim"))
        if isinstance(step, Await):
            break
    return texts


RUNNING = (RESERVED, MANGLED, volume(MANGLED), STORE, WEB)
SET_ASIDE_VOLUME = (RESERVED, MANGLED, kept(MANGLED, "Bound"))
# It is written again before each delete, so that no earlier decision to give the volume back can still be stored.
KEEP = "keep volume mangled"
STOP = ["stop Deployment shop/web", "stop StatefulSet shop/store", "await"]
START = ["create StatefulSet store", "await"]


@pytest.mark.parametrize("loss", [REWIND, BACK], ids=["rewind", "back"])
@pytest.mark.parametrize("records", [UPGRADED, FAILED], ids=["upgraded", "failed"])
@situations(
    ("there", "steps"),
    {
        "the volume is kept before anything stops": (RUNNING, [KEEP, *STOP]),
        "killed between two workloads": ((*SET_ASIDE_VOLUME, STORE), [KEEP, *STOP[1:]]),
        "a workload is still going": ((*SET_ASIDE_VOLUME, terminating(STORE)), [KEEP, "await"]),
        "the workloads have gone": (SET_ASIDE_VOLUME, [KEEP, "delete claim shop/data", "await"]),
        "the claim has gone": ((RESERVED,), ["create claim shop/data", *START]),
        "it went while a workload still ran": ((RESERVED, STORE), STOP[1:]),
        "killed after the claim was made": ((BOUND, SWAPPED), START),
    },
)
def test_the_rest_after_each_kill(there, steps, records, loss):
    found = plan(*there, records=records, loss=loss)
    assert (next_steps(found), found.conflicts, found.lost) == (steps, [], {})


def test_the_new_workload_is_not_stopped_and_the_volume_is_given_back_after_the_history():
    steps = next_steps(plan(BOUND, SWAPPED, STORE))
    assert not any(step.startswith(("stop", "delete")) for step in steps)
    assert any("3" in step for step in steps[:-1])
    assert steps[-1] == "give volume disk its own reclaim policy back"
    assert next_steps(plan(volume(SWAPPED), SWAPPED, STORE, records=[*BEFORE_THE_REWIND, rewound()])) == []


def test_the_password_goes_back_while_nothing_runs():
    texts = [step.text for step in plan(*RUNNING, password=secret(password="new")).steps]
    order = ["stop StatefulSet shop/store", "put the old values back into Secret shop/password", START[0]]
    assert [text for text in texts if text in order] == order


def test_the_manager_is_paused_first_and_may_finish_what_it_began():
    pending = [SAVED, record(2, "pending-upgrade")]
    assert next_steps(plan(*RUNNING, managers=[helm_release()]))[:2] == [
        "pause HelmRelease shop/db",
        "keep volume mangled",
    ]
    assert next_steps(plan(*RUNNING, managers=[helm_release()], records=pending)) == [
        "pause HelmRelease shop/db",
        "await",
    ]


def test_everything_that_it_deletes_is_shown_and_saved():
    assert by_key(*plan(*RUNNING).displaced).keys() >= by_key(MANGLED, STORE, WEB).keys()


def test_with_a_volume_missing_it_touches_nothing_and_suggests_no_replace():
    found = plan(MANGLED, volume(MANGLED), STORE, loss=BACK, managers=[helm_release()])
    assert (found.steps, found.conflicts, list(found.lost)) == ([], [], [str(DATA)])


def test_an_ordinary_undo_stops_nothing():
    assert not any(step.text.startswith("stop") for step in plan(*RUNNING, loss=Loss(NOW, None)).steps)


def test_any_revision_since_the_running_one_may_have_left_a_workload():
    cron = objects.obj("batch/v1", "CronJob", "vacuum")
    records = [record(4, "failed", cron), record(1, "superseded", objects.deployment("old")), record(2, "deployed")]
    records.append(live(builders.stored(b"unreadable", 3, "failed")))
    assert [RecordHead.of(each).revision for each in possibly_applied(records)] == [2, 3, 4]
    assert sorted(key.name for key in workload_keys(records)) == ["store", "vacuum"]
    assert possibly_applied([]) == []


EARLIER = Loss(NOW, None, swap=Swap.REWIND, attempt="earlier")


@situations(
    ("records", "written", "superseded"),
    {
        "upgraded": (UPGRADED, [3], [2]),
        "the upgrade failed": (FAILED, [3], [1]),
        "rolled back by Helm": ([*BEFORE_THE_REWIND, record(3, "deployed", description="Rollback to 1")], [4], [3]),
        "killed between its two writes": ([*UPGRADED, rewound()], [], [2]),
        "finished": ([*BEFORE_THE_REWIND, rewound()], [], []),
        "a second rewind to the same point": ([*BEFORE_THE_REWIND, rewound(loss=EARLIER)], [4], [3]),
        "the upgrade was refused after all": ([SAVED], [], []),
    },
)
def test_each_rewind_writes_one_revision(records, written, superseded):
    history = Standing(snapshot(), records, REWIND).history_to_write
    created, repaired = history.create, history.rewrite
    assert [[record_body(each)["version"] for each in part] for part in (created, repaired)] == [written, superseded]
    assert all(record_body(each)["info"]["description"] == "Rewound by helmhold (one)" for each in created)


def name(revision, state=SET_ASIDE):
    return SnapshotName(NOW + timedelta(minutes=revision), "prod", "shop", "db", "shop", revision, state, "checksum")


def note(**changes):
    return KeptVolume.of(kept(MANGLED)).model_copy(update={"displaced": True} | changes)


REWOUND = [*BEFORE_THE_REWIND, rewound()]
UNDONE = [*BEFORE_THE_REWIND, rewound(3, "superseded"), rewound(4, loss=BACK)]
WRITTEN = RecordHead.of(rewound()).created


@situations(
    ("records", "names", "notes", "expected"),
    {
        "rewound": (REWOUND, [name(1), name(2), name(2, "plain")], [note()], 2),
        "the undo has set the rewound state aside, and was killed": (REWOUND, [name(2), name(3)], [note()], 2),
        "it was killed after its revision": (UNDONE, [name(2), name(3)], [note(undoing_since=NOW)], 2),
        "it has finished": (UNDONE, [name(2), name(3)], [note()], None),
        "rewound twice": ([*BEFORE_THE_REWIND, rewound(3, "superseded"), rewound(4)], [name(2), name(3)], [note()], 3),
        "never rewound": (UPGRADED, [name(1)], [note()], None),
        "an upgrade has followed": ([*REWOUND, record(4, "failed")], [name(2)], [note()], None),
        "it is being uninstalled": ([rewound(3, "uninstalling")], [name(2)], [note()], None),
        "it was uninstalled": ([], [name(2)], [note()], None),
        "a claim was deleted since": (REWOUND, [name(2)], [note(), note(displaced=False)], None),
        "a claim was deleted before": (REWOUND, [name(2)], [note(displaced=False, kept_at=WRITTEN)], 2),
        "nothing was set aside": (REWOUND, [name(2, "plain")], [note()], None),
        "the record is unreadable": ([live(builders.stored(b"x", 3))], [name(2)], [note()], None),
    },
)
def test_undo_returns_to_what_the_last_rewind_swapped_out(records, names, notes, expected):
    assert swapped_out(records, names, notes) == (expected and name(expected))
