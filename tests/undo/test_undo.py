"""After a wrong approval, the same rows and the same generated password come back."""

import base64
import contextlib

import pytest

from helmhold.adapters.kubernetes import Kube
from helmhold.model.base import labels_of
from helmhold.model.keys import NAMESPACE, SECRET, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.patches import merged
from tests.support import disks, objects
from tests.support.disks import ROW, Disk
from tests.support.managers import HelmRelease
from tests.support.table import only_helm
from tests.undo.support import DATABASE, assert_whole, database, undo


@only_helm(4)
def test_an_uninstall_with_the_password_that_it_had_at_the_approval(app):
    disk, _ = database(app)
    app.upgrade()
    app.uninstall_is_refused()
    hold, password = app.hold(), base64.b64encode(b"rotated while the Hold waited").decode()
    app.rig.kube.patch(ObjectKey.at(SECRET, "password", app.namespace), {"data": {"password": password}})
    app.rig.answer("approve", hold)
    app.uninstall()
    disk.await_released()
    assert f"helmhold undo {hold['id']}" in app.alert("(done)")
    advice = app.rig.cli("restore", "db", "-n", app.namespace, "--dry-run").stdout
    assert f"helmhold undo db -n {app.namespace}" in advice
    assert "comes back empty" not in advice

    disks.await_kept(app)
    before = disk.volume
    assert f"create PersistentVolumeClaim {app.namespace}/data" in undo(app, "--dry-run").stdout
    app.rig.cli("undo", hold["id"], stdin="n\n", exit_code=1)
    assert (disk.volume, app.history(), app.live(objects.password())) == (before, [], None)

    output = app.rig.cli("undo", hold["id"], "--yes").output
    assert password not in output
    assert app.history() == [(1, "superseded"), (2, "deployed")]
    assert_whole(app, disk, password)
    assert app.rig.json("audit", "-n", app.namespace, "--action", "undo")["entries"]
    app.uninstall_is_refused()


def test_a_namespaces_deletion_with_its_manager(rig):
    app = rig.app()
    disk, password = database(app, [disks.stateful_set(), objects.service()], "disk-store-0")
    release, unlisted = HelmRelease(app), objects.password("made-by-hand")
    rig.apply(objects.within(app.namespace, unlisted))
    app.kubectl("label", "namespace", app.namespace, "team=shop")
    disks.delete_with_approval(app, "namespace", app.namespace)
    disk.await_released()

    assert "is left suspended" in undo(app).stdout
    assert labels_of(rig.kube.get(ObjectKey.at(NAMESPACE, app.namespace)))["team"] == "shop"
    assert app.live(unlisted)
    assert_whole(app, disk, password)
    rig.settle()
    assert release.paused


@only_helm(4)
def test_an_upgrade_that_dropped_a_claim(app):
    disk, password = database(app)
    scratch = merged(
        disks.mounting(), {"spec": {"template": {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}}}
    )
    assert app.upgrade([scratch], check=False).returncode
    app.rig.answer("approve", app.hold())
    app.upgrade([scratch])
    disk.await_released()
    app.hold(state="done")

    undo(app)
    assert app.history() == [(1, "superseded"), (2, "superseded"), (3, "deployed")]
    assert ManifestObject.of(app.live(scratch)).mounts == ("data",)
    assert_whole(app, disk, password, DATABASE)


def test_an_operators_database(rig):
    app = rig.app()
    resource, disk = disks.install_operator_database(app)
    generated = objects.password("pg-app")
    rig.apply(objects.within(app.namespace, disks.owned_by(app.live(resource), generated)))
    rig.kube.patch(ObjectKey.of(app.live(resource)), {"status": {"initialised": True}}, subresource="status")
    secret = app.live(generated)["data"]
    disks.uninstall_with_approval(app)
    disk.await_released()
    assert app.is_gone(generated)
    assert len(app.holds()) == 1

    undo(app)
    owner = app.live(resource)
    assert (owner["status"], app.live(generated)["data"]) == ({"initialised": True}, secret)
    for owned in (rig.kube.get(disk.claim), app.live(generated)):
        assert [each["uid"] for each in owned["metadata"]["ownerReferences"]] == [owner["metadata"]["uid"]]
    assert_whole(app, disk, disks.password_of(app))


def test_a_crd_with_instances_and_their_claims(rig):
    operator, user = rig.app(), rig.app(name="pg")
    crd = objects.crd(f"{user.namespace}.example.com", "Database")
    operator.install([crd])
    resource, disk = disks.install_operator_database(user)
    hold = disks.uninstall_with_approval(operator)
    assert "what an operator deletes" in hold["undo"]
    # The garbage collector learns of a new CRD only every 30 s, and may never have seen this one.
    user.kubectl("delete", "pvc/pg-1", "--ignore-not-found", *disks.GARBAGE_COLLECTOR)
    disk.await_released()
    assert [each["id"] for each in user.holds()] == [hold["id"]]

    undo(operator)
    disk.assert_back()
    assert user.live(resource)["spec"] == resource["spec"]
    operator.upgrade()
    user.upgrade()


def test_a_volume_whose_object_was_deleted_too(rig, tmp_path):
    app = rig.app()
    volume = objects.volume(app.namespace, reclaim="Retain")
    volume["spec"] = {k: v for k, v in volume["spec"].items() if k != "csi"} | {"hostPath": {"path": str(tmp_path)}}
    app.install([volume, objects.claim(storageClassName=app.namespace)])
    disk = Disk(app)
    disks.uninstall_with_approval(app)
    assert app.is_gone(volume)
    undo(app)
    assert rig.sandbox.volume_folder(app.namespace, "data") == tmp_path
    assert disk.file.read_text() == ROW
    app.upgrade()


class Killed(BaseException):
    pass


def test_it_can_be_killed_after_each_write(rig, monkeypatch):
    """The release was installed again, so the undo first makes room and then takes all of its usual steps."""
    app = rig.app()
    disk, password = database(app)
    app.upgrade()
    release = HelmRelease(app)
    disks.uninstall_with_approval(app)
    disk.await_released()
    newer, _ = database(app)
    writes, request = [], Kube.request

    def dying(kube, method, path, *args, **options):
        result = request(kube, method, path, *args, **options)
        if method != "GET" and "selfsubject" not in path and not is_a_repeat(method, path):
            raise Killed
        return result

    def is_a_repeat(method, path):
        """A step of several writes starts again from its first, so that one is let by."""
        writes.append((method, path))
        return writes.count((method, path)) > 1 and method == "PATCH" and is_displacing(path)

    def is_displacing(path):
        return newer.key.name in path or "claims/data" in path or "sh.helm.release" in path

    with monkeypatch.context() as patch:
        patch.setattr(Kube, "request", dying)
        for _ in range(60):
            with contextlib.suppress(Killed):
                undo(app, "--replace")
                break
        else:
            pytest.fail(f"it never finished: {writes}")

    assert len(writes) > 8
    assert release.paused
    assert app.history() == [(1, "superseded"), (2, "deployed")]
    assert_whole(app, disk, password)
    newer.await_released()
    undo(app, "--replace")
    assert [each["name"] for each in disks.kept(app)] == [newer.key.name]


class TestProtectUndo:
    @pytest.fixture
    def app(self, rig):
        made = rig.app()
        made.kubectl("label", "namespace", made.namespace, "helmhold.dev/protect=undo")
        return made

    @pytest.mark.parametrize("removal", ["uninstall", "claim"])
    def test_what_can_be_undone_passes_with_no_question_and_no_alert(self, app, removal):
        disk, password = database(app)
        if removal == "uninstall":
            app.uninstall()
        else:
            app.kubectl("delete", "pvc/data")
        disk.await_released()
        assert app.hold(state="done")["decision"]["via"] == "policy"
        undo(app)
        assert_whole(app, disk, password)
        assert app.alerts() == []

    def test_a_delete_hook_cannot_be_undone_and_is_held(self, app):
        disk, _ = database(app, [*DATABASE, objects.hook()])
        app.uninstall_is_refused()
        assert "Cannot come back: what the delete hooks do" in app.alert("(waiting)")
        app.assert_intact()
        disk.assert_in_use()

    def test_with_no_snapshot_it_is_held(self, app):
        in_the_way = app.rig.state_dir / "store" / "snapshots" / app.rig.sandbox.name / app.namespace
        in_the_way.parent.mkdir(parents=True, exist_ok=True)
        in_the_way.touch()
        try:
            disk, _ = database(app)
            app.uninstall_is_refused()
            assert "FAILED" in app.alert("(waiting)")
            disk.assert_in_use()
        finally:
            in_the_way.unlink()
