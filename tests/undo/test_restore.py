import pytest
import yaml

from helmhold.adapters.agekeys import create_key_file, read_identities
from tests.support import objects
from tests.support.managers import HelmRelease
from tests.support.table import one_per_helm, only_helm


def lose_history(app):
    kind = "secret" if app.driver == "secret" else "configmap"
    app.kubectl("annotate", kind, "-l", "owner=helm", "helmhold.dev/bypass=true")
    app.kubectl("delete", kind, "-l", "owner=helm")
    assert app.history() == []


def restore(app, *flags, **options):
    return app.rig.cli("restore", app.name, "-n", app.namespace, *flags, **options)


@pytest.fixture
def lost(rig):
    app = rig.app()
    app.install()
    app.await_snapshot(1)
    lose_history(app)
    return app


@one_per_helm("driver", helm3="secret", helm4="configmap")
def test_lost_history_comes_back_and_upgrades(app, driver):
    app.driver = driver
    app.install()
    app.upgrade()
    app.await_snapshot(2)
    lose_history(app)
    assert "create revision 2 (deployed)" in restore(app, "--dry-run").stdout
    assert app.history() == []
    restore(app, "--yes")
    assert app.history() == [(1, "superseded"), (2, "deployed")]
    assert objects.SECRET_VALUE in app.helm("get", "values", app.name).stdout
    assert "nothing to do" in restore(app).stdout
    app.assert_intact()


def test_after_a_real_loss_it_lists_what_it_cannot_recover(rig, tmp_path):
    app = rig.app()
    app.install()
    release = HelmRelease(app, values={"password": objects.SECRET_VALUE})
    app.kubectl("delete", "namespace", app.namespace, check=False)
    rig.answer("approve", app.hold())
    app.hold(state="done")
    printed = restore(app, "--yes", "--save-manager", tmp_path / "manager.yaml").stdout
    assert "PersistentVolumeClaim data is gone. It comes back empty" in printed
    assert f"HelmRelease {app.namespace}/db is gone" in printed
    assert objects.SECRET_VALUE not in printed
    assert yaml.safe_load((tmp_path / "manager.yaml").read_text())["spec"] == release.manifest["spec"]
    app.upgrade()
    assert app.history() == [(1, "superseded"), (2, "deployed")]


def test_it_never_overwrites_a_different_release_unasked(lost):
    (first,) = lost.snapshots()
    lost.install([objects.config("newer")])
    refused = restore(lost, "--yes", "--snapshot", first["id"], exit_code=1)
    assert "a different release" in refused.stderr
    assert "newer" in lost.helm("get", "manifest", "db").stdout
    replaced = restore(lost, "--yes", "--snapshot", first["id"], "--replace")
    assert "What is being replaced is in snapshot" in replaced.stderr
    assert "PersistentVolumeClaim" in lost.helm("get", "manifest", "db").stdout


@only_helm(3)
def test_a_release_uninstalled_with_its_history_kept_upgrades_again(app):
    app.install(objects.stateless())
    app.await_snapshot(1)
    app.uninstall("--keep-history")
    restore(app, "--yes")
    app.upgrade()
    assert app.live(objects.service())


def test_a_damaged_snapshot_is_one_line_that_offers_an_older_one(rig):
    app = rig.app()
    app.install()
    older = app.await_snapshot(1)
    app.upgrade()
    path = rig.state_dir / "store" / app.await_snapshot(2)["path"]
    lose_history(app)
    path.write_bytes(path.read_bytes()[:-20])
    _cluster, line = restore(app, "--yes", exit_code=2).stderr.splitlines()
    assert "damaged" in line
    assert f"--snapshot {older['id']}" in line
    assert app.history() == []


def test_a_writer_needs_only_the_public_key_and_a_restore_only_the_store_the_key_and_a_cluster(rig, tmp_path):
    create_key_file(tmp_path / "offline")
    (identity,) = read_identities(tmp_path / "offline")
    rig.start("--recipient", identity.to_public(), "--store", tmp_path / "store")
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    assert app.hold()["snapshot"]
    lose_history(app)
    restore(app, "--yes", "--store", tmp_path / "store", exit_code=2)

    rig.kill()
    rig.cli("teardown", "--yes")
    (tmp_path / "store").rename(tmp_path / "moved")
    key = (tmp_path / "offline").read_text()
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + key.replace("\n", "\r\n").encode())
    elsewhere = {"HELMHOLD_STATE_DIR": str(tmp_path / "empty")}
    restore(app, "--yes", "--store", tmp_path / "moved", "--key-file", tmp_path / "key", env=elsewhere)
    app.assert_intact()
