"""Rewind with real Helm, and with a stand-in for the CSI driver. tests/node has it with the real driver."""

import contextlib
import shutil
import time

import pytest

from helmhold.adapters.deadlines import deadline
from helmhold.gate.admission import AdmissionRequest
from helmhold.gate.rewinding import before_upgrade
from helmhold.model.base import dig
from helmhold.model.keys import CLAIM, SECRET, VOLUME, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT, ObjectKey, ReleaseRef
from helmhold.model.names import PARCEL, SELECTED_NODE
from helmhold.model.patches import merged
from helmhold.model.record import RecordHead
from helmhold.releases.reader import ClusterReader
from helmhold.rewind.storage import RewindPoints
from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import wait_for
from helmhold.snapshots.outgoing import OutgoingRevision
from helmhold.volumes.kept import KeptVolumes
from helmhold.writing.executor import Executor
from tests.support import disks, objects
from tests.support.app import write_chart
from tests.support.csi import IMMEDIATE, ON_FIRST_USE, StandInCsi
from tests.support.csi_contract import check_contract
from tests.support.managers import HelmRelease
from tests.support.rig import Rig
from tests.support.table import only_helm


@pytest.fixture(scope="module")
def shared_rig(binaries, tmp_path_factory):
    """A cluster of its own, because the snapshot CRDs would change what other tests see."""
    with Sandbox(tmp_path_factory.mktemp("sandbox"), binaries) as sandbox:
        rig = Rig(sandbox)
        rig.install_minimal_crds()
        with StandInCsi(rig, tmp_path_factory.mktemp("csi")) as rig.csi:
            rig.start()
            yield rig


def store(image="store:1", **options):
    made = objects.stateful_set(**options)
    made["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = IMMEDIATE
    made["spec"]["template"]["spec"]["containers"][0] |= {"image": image, "envFrom": [{"secretRef": {"name": "key"}}]}
    return made


def image_of(app):
    return app.live(store())["spec"]["template"]["spec"]["containers"][0]["image"]


def key(value):
    return objects.obj("v1", "Secret", "key", stringData={"password": value})


def volume_of(app, claim):
    def bound():
        live = app.rig.kube.get(ObjectKey.at(CLAIM, claim, app.namespace))
        return dig(live, "status", "phase") == "Bound" and live["spec"]["volumeName"]

    return app.rig.kube.get(ObjectKey.at(VOLUME, wait_for(bound, f"claim {claim} to be bound")))


def table(app, claim="data"):
    return app.rig.csi.folder_of(volume_of(app, claim)) / "table"


def installed(app, manifests, *claims):
    app.install(manifests)
    for claim in claims:
        table(app, claim).write_text(f"good {claim}")
    app.await_snapshot(1)
    return app


def with_one_claim(rig, *more, **options):
    return installed(rig.app(**options), [objects.claim(storageClassName=IMMEDIATE), disks.mounting(), *more], "data")


def upgrade_to(app, version, manifests=None):
    write_chart(app.chart, version=version)
    return app.upgrade(manifests)


def revisions(app):
    return [point.occasion.revision for point in RewindPoints(app.rig.kube).of_release(app.name, app.namespace)]


def rewind(app, *flags, **options):
    return app.rig.cli("rewind", app.name, "-n", app.namespace, "--yes", *flags, **options)


def test_the_stand_in_keeps_the_contract(rig):
    check_contract(rig.csi, rig.sandbox.kubectl, "some-node")


@only_helm(4)
def test_on_call_rewinds_replicas_with_their_password_and_undo_returns(app):
    rig, claims = app.rig, ("disk-store-0", "disk-store-1")
    options = {"replicas": 2, "when_deleted": "Delete"}
    installed(app, [store(**options), key("old"), objects.config(schema="1")], *claims)
    app.upgrade([*app.objects, objects.service()])
    assert revisions(app) == []
    app.await_snapshot(2)

    newer = [store("store:2", **options), key("new"), objects.config(schema="2"), objects.deployment("worker")]
    app.upgrade(newer)
    assert revisions(app) == [2]
    for claim in claims:
        table(app, claim).write_text("mangled, and later rows")

    def state():
        return image_of(app), app.live(key(""))["data"], app.live(objects.config())["data"], bool(app.live(newer[-1]))

    mangled = state()
    on_call = rig.as_approver()
    assert "left on the present volumes" in rewind(app, "--dry-run", env=on_call).stdout
    assert state() == mangled
    assert rewind(app, env=on_call).stdout.endswith("Rewound.\n")
    assert [table(app, claim).read_text() for claim in claims] == [f"good {claim}" for claim in claims]
    assert state() == ("store:1", {"password": "b2xk"}, {"schema": "1"}, False)
    assert app.history()[-2:] == [(3, "superseded"), (4, "deployed")]
    assert volume_of(app, claims[0])["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    wait_for(lambda: len(rig.kube.list(CLAIM, app.namespace)) == 2, "the temporary claims to go")

    rig.cli("undo", app.name, "-n", app.namespace, "--yes", env=on_call)
    assert [table(app, claim).read_text() for claim in claims] == ["mangled, and later rows"] * 2
    assert state() == mangled
    app.remember_objects(newer)
    app.assert_intact()


def test_retries_keep_the_first_point_and_a_full_quota_is_no_obstacle(rig):
    claim = objects.claim(storageClassName=ON_FIRST_USE)
    claim = merged(claim, {"metadata": {"annotations": {SELECTED_NODE: "some-node"}}})
    app = installed(rig.app(), [claim, disks.mounting()], "data")
    quota = objects.obj("v1", "ResourceQuota", "claims", spec={"hard": {"persistentvolumeclaims": "1"}})
    rig.apply(objects.within(app.namespace, quota))
    wait_for(lambda: dig(app.live(quota), "status", "used"), "the quota to count")

    app.fail_upgrade()
    table(app).write_text("mangled")
    assert f"helmhold rewind db -n {app.namespace} --to 1" in app.alert("upgrade-failed")
    app.helm("rollback", app.name, "1")
    app.fail_upgrade()
    assert len(rig.kube.list(VOLUME_SNAPSHOT, app.namespace)) == 1

    rewind(app)
    assert table(app).read_text() == "good data"
    assert app.history()[-1][1] == "deployed"


def test_an_upgrade_goes_on_without_its_snapshot_and_a_late_one_is_not_offered(rig):
    app = with_one_claim(rig)
    rig.csi.trouble[app.namespace] = "stall"
    upgrade_to(app, "2.0.0")
    assert "revision 2 goes on with no snapshot" in app.alert("no-rewind-point")

    del rig.csi.trouble[app.namespace]
    wait_for(
        lambda: all(dig(each, "status", "readyToUse") for each in rig.kube.list(VOLUME_SNAPSHOT, app.namespace)), "it"
    )
    assert "has no rewind point" in rewind(app, exit_code=1).stderr


def test_a_gate_that_the_api_server_stopped_waiting_for_offers_no_point(rig, new_gate):
    app = with_one_claim(rig, key("old"))
    reader = ClusterReader(new_gate().cluster)
    history = reader.records.history(ReleaseRef(storage_namespace=app.namespace, name=app.name))
    rig.kill()
    upgrade_to(app, "2.0.0", [*app.objects[:-1], key("new")])

    record = app.live(objects.obj("v1", "Secret", "sh.helm.release.v1.db.v2"))
    request = AdmissionRequest(uid="stalled", operation="CREATE", new=record)
    with deadline(time.monotonic() + 120):
        notice = before_upgrade(reader, request, RecordHead.of(record), history)
    assert "the upgrade began before the storage system had taken it" in notice.message
    assert revisions(app) == []
    waiting = filter(None, map(OutgoingRevision.in_parcel, rig.kube.list(SECRET, "", PARCEL)))
    assert history.ref not in [each.head.ref for each in waiting]


@contextlib.contextmanager
def nothing_saved_of(app):
    """Its snapshots are gone, and no new one can be written. So it is when an upgrade overtakes remediate."""
    app.rig.settle()
    folder = app.rig.state_dir / "store" / "snapshots" / app.rig.sandbox.name / app.namespace
    shutil.rmtree(folder)
    folder.touch()
    yield
    folder.unlink()


def test_an_upgrade_that_overtakes_its_revisions_snapshot_can_be_rewound(rig):
    app = installed(rig.app(), [store(when_deleted="Retain"), key("old")], "disk-store-0")
    with nothing_saved_of(app):
        upgrade_to(app, "2.0.0", [store("store:2", when_deleted="Retain"), key("new")])
        table(app, "disk-store-0").write_text("mangled")
    app.await_snapshot(1)

    rewind(app)
    assert table(app, "disk-store-0").read_text() == "good disk-store-0"
    assert (image_of(app), app.live(key(""))["data"]) == ("store:1", {"password": "b2xk"})
    wait_for(lambda: not rig.kube.list(SECRET, "", PARCEL), "the parcels to go")


def test_a_revision_whose_record_went_before_it_could_be_saved_raises_the_alert(rig):
    app = with_one_claim(rig)
    with nothing_saved_of(app):
        upgrade_to(app, "2.0.0")
        app.upgrade(None, "--history-max", "2")
    assert "removed the record of revision 1" in app.alert("no-rewind-point")


def test_only_the_last_two_points_stay_and_nobody_elses_snapshot_is_touched(rig):
    app = with_one_claim(rig)
    spec = {"source": {"persistentVolumeClaimName": "data"}}
    theirs = objects.obj("snapshot.storage.k8s.io/v1", VOLUME_SNAPSHOT.kind, "backup", spec=spec)
    rig.apply(objects.within(app.namespace, theirs))
    upgrade_to(app, "2.0.0")
    ((_, content),) = RewindPoints(rig.kube).of_release(app.name, app.namespace)[0].cuts
    upgrade_to(app, "3.0.0"), upgrade_to(app, "4.0.0")

    assert revisions(app) == [2, 3]
    wait_for(lambda: not rig.csi.has_snapshot(content["status"]["snapshotHandle"]), "the first snapshot to be freed")
    wait_for(lambda: len(rig.kube.list(VOLUME_SNAPSHOT, app.namespace)) == 3, "its VolumeSnapshot to go")
    assert app.live(theirs)["status"]["readyToUse"]

    bare = objects.obj("v1", "Pod", "shell", spec=disks.mounting()["spec"]["template"]["spec"])
    rig.apply(objects.within(app.namespace, bare))
    assert "would not be started again" in rewind(app, exit_code=1).stderr
    assert len(rig.kube.list(CLAIM, app.namespace)) == 1

    assert len(rig.json("volumes", "-n", app.namespace)["rewindPoints"]) == 2
    wait_for(lambda: rig.metric("helmhold_rewind_point_bytes") >= 2 * 2**30, "the metric")
    rig.cli("purge", app.name, "-n", app.namespace, "--yes")
    wait_for(lambda: len(rig.kube.list(VOLUME_SNAPSHOT, app.namespace)) == 1, "only the other snapshot to be left")


def test_doctor_and_scan_name_a_release_that_gets_no_snapshot(rig):
    app = rig.app()
    app.install([disks.claim()])
    volume_of(app, "data")
    assert f"{app.namespace}/db" in str(rig.json("doctor", exit_code=None))
    (row,) = (each for each in rig.json("scan", exit_code=None)["withoutSnapshots"] if app.namespace in str(each))
    assert "no CSI driver" in str(row)


class Killed(BaseException):
    pass


@pytest.mark.timeout(900)
def test_a_rewind_that_is_killed_after_every_write_ends_right_with_its_manager_paused(rig, monkeypatch):
    app = installed(rig.app(), [store(when_deleted="Delete"), key("old")], "disk-store-0")
    manager = HelmRelease(app)
    upgrade_to(app, "2.0.0", [store("store:2", when_deleted="Delete"), key("new")])
    (newer := table(app, "disk-store-0")).write_text("later rows")
    take, taken = Executor.take, set()

    def take_and_die(executor, step):
        take(executor, step)
        # Every plan repeats some harmless writes, so a run that always died of its first would get nowhere.
        if step.text not in taken:
            taken.add(step.text)
            raise Killed

    def has_ended():
        with contextlib.suppress(Killed):
            rewind(app)
        assert newer.read_text() == "later rows"
        is_reserved = any(kept.undoing_since for kept, _ in KeptVolumes(rig.kube).all())
        return len(rig.kube.list(SECRET, app.namespace, "owner=helm", True)) == 3 and not is_reserved

    with monkeypatch.context() as patched:
        patched.setattr(Executor, "take", take_and_die)
        wait_for(has_ended, "the rewind to end", 600)
    assert table(app, "disk-store-0").read_text() == "good disk-store-0"
    assert app.live(key(""))["data"] == {"password": "b2xk"}
    assert app.history() == [(1, "superseded"), (2, "superseded"), (3, "deployed")]
    assert manager.paused

    rig.cli("undo", app.name, "-n", app.namespace, "--yes")
    assert table(app, "disk-store-0") == newer
    assert app.live(key(""))["data"] == {"password": "bmV3"}
    app.upgrade()


def test_a_delete_hook_waits_for_its_snapshot_which_outlives_the_namespace(rig):
    app = with_one_claim(rig, objects.hook())
    app.uninstall_is_refused()
    rig.answer("approve", app.hold("uninstall"))
    rig.csi.trouble[app.namespace] = "fail"
    assert "waits for a snapshot" in app.uninstall_is_refused().stderr
    app.assert_objects_intact()

    del rig.csi.trouble[app.namespace]
    wait_for(lambda: dig(rig.kube.list(VOLUME_SNAPSHOT, app.namespace)[0], "status", "readyToUse"), "the snapshot")
    kept = table(app)
    app.uninstall()
    kept.write_text("dropped by the hook")
    app.is_gone(objects.claim())
    app.kubectl("delete", "namespace", app.namespace)
    assert any(app.namespace in str(each["spec"]) for each in rig.kube.list(VOLUME_SNAPSHOT_CONTENT))

    rewind(app)
    assert table(app).read_text() == "good data"
    assert app.history() == [(1, "deployed")]
