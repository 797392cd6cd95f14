"""Which snapshot belongs with which volumes, and what depends on which snapshot, with no cluster."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from pyrage.x25519 import Identity

from helmhold.adapters.store import Store
from helmhold.installation.doctor import check_undo
from helmhold.installation.needs import needs_of
from helmhold.model.errors import BadInput
from helmhold.model.hold_status import HoldStatus, Outcome, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ReleaseRef
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.draft import volumes_in_use
from helmhold.snapshots.own_archive import OwnSnapshots
from helmhold.snapshots.snapshot import SET_ASIDE, Snapshot, SnapshotName
from helmhold.undo.gaps import UndoFacts
from helmhold.undo.losses import Loss, missing_snapshot
from helmhold.undo.objects import Wanted, wanted_objects
from helmhold.undo.origins import for_this_cluster, is_from_another_cluster, last_use, may_stand_in, stand_ins
from helmhold.undo.plan import plan_undo
from tests.support import builders, disks, objects
from tests.support.builders import NOW, case, hold, release
from tests.support.live import claim, kept, live, volume
from tests.support.table import situations

REF, CLAIM, KEY = release().ref, claim(), Identity.generate()


def at(minutes):
    return NOW + timedelta(minutes=minutes)


def name(minutes, state=None):
    return SnapshotName(at(minutes), "prod", "shop", "db", "shop", 1, state or f"{minutes:x}", f"{minutes:010d}")


def snapshot(install=0, disk="disk", **fields):
    record = live(builders.record(installed=at(install).isoformat()), f"record-{install}")
    usual = {"cluster": "prod", "release": REF, "taken_at": NOW, "records": [record], "objects": [claim(volume=disk)]}
    return Snapshot(**usual | fields)


def kube_system(made):
    return {"metadata": {"uid": "here", "creationTimestamp": at(made).isoformat()}}


@situations(
    ("uid", "cluster", "is_another"),
    {
        "this cluster": ("here", kube_system(-5), False),
        "this cluster, whose clock was set back": ("here", kube_system(5), False),
        "a rebuilt cluster": ("there", kube_system(5), True),
        "a standby that is older than the snapshot": ("there", kube_system(-5), True),
        "an early snapshot from before this cluster": (None, kube_system(5), True),
        "an early snapshot that can be of this cluster": (None, kube_system(-5), False),
        "kube-system may not be read": ("there", None, False),
    },
)
def test_whose_snapshot_it_is(uid, cluster, is_another):
    assert is_from_another_cluster(snapshot(cluster_uid=uid), cluster) == is_another


@situations(
    ("there", "here", "policy"),
    {
        "it has never been here": (volume(CLAIM), [], "Retain"),
        "it was kept there": (kept(CLAIM), [], "Retain"),
        "it was brought here": (volume(CLAIM), ["Retain"], "Retain"),
        "it was brought here, and could then be wiped": (
            volume(CLAIM, reclaim="Retain"),
            ["Retain", "Delete"],
            "Delete",
        ),
    },
)
def test_only_a_volume_that_cannot_have_been_wiped_here_counts_as_retained(there, here, policy):
    own = [snapshot(volumes=[volume(CLAIM, reclaim=each)]) for each in here]
    (found,) = for_this_cluster(snapshot(volumes=[there]), own).volumes
    assert (found["spec"]["persistentVolumeReclaimPolicy"], KeptVolume.of(found)) == (policy, None)


@situations(
    ("saved", "listed", "lost"),
    {
        "the claim was bound": ([CLAIM], [], []),
        "it was not bound yet": ([claim(volume=None)], [], ["shop/data"]),
        "a StatefulSet had not made its claims yet": ([], [disks.stateful_set(replicas=1)], ["shop/disk-store-0"]),
    },
)
def test_a_lost_clusters_claim_never_starts_empty_in_silence(saved, listed, lost):
    source = for_this_cluster(snapshot(objects=saved, volumes=[volume(CLAIM)]), [])
    wanted = [*wanted_objects(source, None, []), *(Wanted(live(each)) for each in listed)]
    plan = plan_undo(UndoFacts(Loss(NOW, None, lost_cluster="prod"), source, wanted, {}, [], NOW))
    assert [subject.split()[-1] for subject in plan.lost] == lost
    assert any("must no longer use" in note for note in plan.notes) == (not lost)


@situations(
    ("saved", "made"),
    {
        "the kubelet would make it": ({"type": "DirectoryOrCreate"}, "Directory"),
        "the API server's default": ({"type": ""}, "Directory"),
        "no type": ({}, "Directory"),
        "a device": ({"type": "BlockDevice"}, "BlockDevice"),
    },
)
def test_a_lost_clusters_folder_is_never_made_empty(saved, made):
    local = volume(CLAIM)
    local["spec"]["hostPath"] = {"path": "/data"} | saved
    (found,) = for_this_cluster(snapshot(volumes=[local]), []).volumes
    assert found["spec"]["hostPath"] == {"path": "/data", "type": made}


@situations(
    ("history", "chosen"),
    {
        "one install": ([snapshot(), snapshot()], 1),
        "a reinstall on another volume": ([snapshot(), snapshot(1, "other")], 0),
        "a reinstall that never ran on it": ([snapshot(), snapshot(), snapshot(1)], 1),
        "two of those": ([snapshot(), snapshot(1), snapshot(2)], 0),
        "a reinstall that ran on it": ([snapshot(), snapshot(1, in_use=["disk"]), snapshot(1)], 2),
        "one that ran, and one that did not": ([snapshot(), snapshot(1, in_use=["disk"]), snapshot(2)], 1),
        "the first install, after an undo": ([snapshot(), snapshot(1), snapshot()], 2),
        "no snapshot names it": ([snapshot(disk=None)], None),
    },
)
def test_whose_keys_open_a_volume(history, chosen):
    found = last_use(["disk"], {name(minute): each for minute, each in enumerate(history)})
    assert found == (None if chosen is None else name(chosen))


@pytest.mark.parametrize(("ready", "found"), [("True", ("disk",)), ("False", ())])
def test_a_volume_is_in_use_while_a_ready_pod_mounts_it(ready, found):
    spec = {"volumes": [{"name": "disk", "persistentVolumeClaim": {"claimName": "data"}}]}
    pod = live(objects.obj("v1", "Pod", "db", spec=spec)) | {
        "status": {"conditions": [{"type": "Ready", "status": ready}]}
    }
    assert volumes_in_use([CLAIM, claim("idle", "other")], [pod]) == found


def test_a_snapshot_of_the_same_objects_stands_in_first_and_a_newer_one_never():
    names = [name(1), name(2), name(3, SET_ASIDE), name(4, "aa"), name(5), name(6, "aa")]
    assert stand_ins(name(4, "aa"), names) == [name(6, "aa"), name(2), name(1)]


@situations(
    ("older", "of", "will_do"),
    {
        "of the install that the Hold names": (snapshot(), hold(), True),
        "of an earlier install": (snapshot(-5), hold(), False),
        "with no Hold, on the same volume": (snapshot(), None, True),
        "with no Hold, on another": (snapshot(disk="other"), None, False),
    },
)
def test_which_older_snapshot_may_stand_in(older, of, will_do):
    assert may_stand_in(older, of, [KeptVolume.of(kept(CLAIM))]) == will_do


def done(snapshot_id):
    return hold(case(), status=HoldStatus(snapshot=snapshot_id, outcome=Outcome(state=State.DONE, at=at(9), reason="")))


@situations(
    ("loss", "names", "knows_cluster", "is_wrong"),
    {
        "it has the Hold's snapshot": (Loss(at(9), name(1), done(name(1).id)), [name(1)], True, False),
        "it has other releases only": (Loss(at(9), None, done(name(1).id)), [], True, True),
        "it is an old copy": (Loss(at(9), name(-5), done(name(1).id)), [name(-5)], True, True),
        "it has one from after the yes": (Loss(at(9), name(5), done(name(1).id)), [name(5)], True, False),
        "it has nothing of this cluster": (Loss(at(9), None), [], False, True),
        "the release never had a snapshot": (Loss(at(9), None), [], True, False),
        "a first install failed": (Loss(at(9), None, is_clean_up=True), [], False, False),
    },
)
def test_which_store_is_the_wrong_one(loss, names, knows_cluster, is_wrong):
    assert bool(missing_snapshot(loss, REF, names, knows_cluster)) == is_wrong


@pytest.fixture
def archive(tmp_path):
    return Snapshots(Store(str(tmp_path)), [KEY.to_public()])


def test_a_clusters_own_key_opens_only_its_own_snapshots(archive):
    own, another = Identity.generate(), Identity.generate()
    writer = OwnSnapshots(archive.store, [KEY.to_public()], SimpleNamespace(recipients=lambda: [own.to_public()]))
    written = writer.write(snapshot(), "shop", 1, ["state"])
    assert writer.read(written, [own]) == writer.read(written, [KEY]) == snapshot()
    with pytest.raises(BadInput, match="only the fleet's key"):
        writer.read(written, [another])


def test_one_release_is_found_without_listing_any_other(archive, monkeypatch):
    def write(cluster, storage, release_name, namespace):
        ref = ReleaseRef(storage_namespace=storage, name=release_name)
        return archive.write(snapshot(cluster=cluster, release=ref, managers=[CLAIM]), namespace, 1, ["state"])

    ours, listed = write("prod", "shop", "db", "shop"), write("prod", "Application:argocd", "web", "shop")
    stored_apart, elsewhere = write("prod", "flux-system", "cache", "shop"), write("edge", "shop", "db", "shop")
    write("third", "shop", "other", "shop")
    seen, paths = [], archive.store.paths

    def noting(prefix):
        seen.extend(found := paths(prefix))
        return found

    monkeypatch.setattr(archive.store, "paths", noting)
    assert archive.names_of("prod", "db", "shop") == [ours]
    assert archive.names_of("prod", "web", "shop") == [listed]
    assert archive.names_elsewhere("prod", "db", "shop") == [elsewhere]
    assert seen == [ours.path, listed.path, elsewhere.path]
    assert archive.names_of("prod", "cache", "shop") == [stored_apart]


@pytest.mark.parametrize("dependent", ["volume", "Hold"])
@situations(
    ("harm", "keys", "says", "ok"),
    {
        "all is well": (None, [KEY], "were checked: 1", True),
        "there is no key to try": (None, [], "none was decrypted", True),
        "the key was replaced": (None, [Identity.generate()], "wrong key", False),
        "it is cut short": (lambda path: path.write_bytes(path.read_bytes()[:-9]), [], "is damaged", False),
        "the store was emptied": (lambda path: path.unlink(), [KEY], "the store does not have", False),
    },
)
def test_doctor_checks_what_undo_depends_on(archive, tmp_path, dependent, harm, keys, says, ok):
    written = archive.write(snapshot(), "shop", 1, ["state"])
    if harm:
        harm(tmp_path / written.path)
    of = done(written.id) if dependent == "volume" else hold(answer=None, status=HoldStatus(snapshot=written.id))
    booked = KeptVolume.of(kept(CLAIM)).model_copy(update={"release": REF, "hold": of.id})
    (check,) = check_undo(needs_of([of], [booked] if dependent == "volume" else [], "prod", archive, keys))
    assert (says in check.detail, check.ok) == (True, ok)
