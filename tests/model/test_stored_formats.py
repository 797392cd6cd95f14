"""What one version stored, every later version must read. Add fixtures for a new format; never regenerate these.

Each folder has the files whose own format has that number. Version 0.1 wrote all of `format-1` but the kept volume.

- The first snapshot and the Hold come from a real run: Helm 3 wrote revision 1, and Helm 4 revision 2.
- notify had heard from the cluster `prod`, posted its Hold, and paged. Slack was then down for a Hold of `edge`.
- The second snapshot and the kept volume come from one approved uninstall.
"""

import base64
import gzip
import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyrage
import pytest

from helmhold.adapters.agekeys import read_identities
from helmhold.adapters.store import Store
from helmhold.alerts.notify import state
from helmhold.alerts.notify.folding import _Seen
from helmhold.alerts.notify.heartbeats import Heartbeats
from helmhold.alerts.notify.locks import _Claim
from helmhold.alerts.notify.once import Said
from helmhold.alerts.pages import Group
from helmhold.alerts.updates import AlertUpdate
from helmhold.model.hold import Hold
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import Kind
from helmhold.model.names import KEPT
from helmhold.model.policy import parse_policy
from helmhold.model.record import decode_record, record_body
from helmhold.snapshots.archive import Snapshots
from helmhold.undo.objects import wanted_objects
from helmhold.volumes.life import Evidence, next_volume_step
from helmhold.writing.records import plan_restore
from tests.support import objects
from tests.support.rig import invoke

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
FORMAT_3 = FORMAT_1.with_name("format-3")
VOLUME_NAME = "pvc-353e138b-bb1f-408b-8913-4ee5efded7b0"


def within(read, stored):
    """What was read, without the fields that were added after the file was written."""
    if isinstance(read, dict) and isinstance(stored, dict):
        return {name: within(value, stored[name]) for name, value in read.items() if name in stored}
    if isinstance(read, list) and isinstance(stored, list):
        return [within(*pair) for pair in zip(read, stored, strict=True)]
    return read


def notify_files(folder, model):
    """notify takes a file that it cannot read for a missing one, so each is compared with what is stored."""
    store, found = Store(str(FORMAT_1 / "store")), []
    for path in sorted(store.paths(folder)):
        value, stored = state.read(store, path, model), json.loads(store.get(path))
        assert value is not None, path
        assert within(value.model_dump(mode="json"), stored) == stored
        found.append(value)
    return found


def kept_volume():
    return json.loads((FORMAT_1 / "kept-volume.json").read_text())


def test_a_snapshot_opens_and_can_be_restored():
    snapshots = Snapshots(Store(str(FORMAT_1 / "store")))
    (name,) = snapshots.names()
    snapshot = snapshots.read(name, read_identities(FORMAT_1 / "test-key.txt"))
    assert (snapshot.cluster, str(snapshot.release)) == ("sandbox", "shop/db")
    assert [manager["kind"] for manager in snapshot.managers] == ["HelmRelease"]
    records = plan_restore(snapshot.records, []).create
    assert [record_body(record)["info"]["status"] for record in records] == ["superseded", "deployed"]
    for record in map(decode_record, records):
        assert {obj.key.name for obj in record.manifest.objects()} == {"data", "password", "db"}
        assert [hook.key.name for hook in record.delete_hooks.objects()] == ["hook"]


@pytest.mark.parametrize(("cluster", "listed"), [("sandbox", [("e9df7c7619", "shop", "db", 2)]), ("other", [])])
def test_a_snapshot_is_listed_without_the_key(cluster, listed):
    result = invoke("snapshots", "--store", FORMAT_1 / "store", "-o", "json", env={"HELMHOLD_CLUSTER": cluster})
    found = json.loads(result.stdout)["snapshots"]
    assert [(each["id"], each["namespace"], each["release"], each["revision"]) for each in found] == listed


def test_a_hold_keeps_its_answer_and_its_name():
    stored = json.loads((FORMAT_1 / "hold.json").read_text())
    hold = Hold.of(stored)
    assert (hold.state(hold.created), hold.decision.reason, hold.status.pause) == ("rejected", "a typo", "paused")
    # With another fingerprint, the next retry of the same attempt would open a second Hold.
    assert (hold.spec.hold_id, hold.spec.fingerprint) == (hold.id, stored["spec"]["fingerprint"])


def test_a_policy_keeps_its_meaning():
    policy = parse_policy((FORMAT_1 / "policy.yaml").read_bytes(), "policy.yaml")
    assert policy.added_kinds == {Kind("postgresql.cnpg.io", "Cluster")}
    assert (policy.cleanup_window, policy.approval_lasts) == (timedelta(minutes=10), timedelta(hours=2))
    assert policy.protections("prod", "preview-1", [])[0].protect == "never"
    assert policy.protections("staging-1", "shop", [])[0].mode == "observe"
    assert policy.protections("prod", "shop", [{"tier": "gold"}])[0].protect == "always"


def test_an_audit_entry_is_read():
    (entry,) = json.loads(invoke("audit", "--store", FORMAT_1 / "store", "-o", "json").stdout)["entries"]
    assert (entry["format"], entry["cluster"], entry["action"], entry["by"]) == (
        1,
        "central",
        "attempt",
        "sandbox-admin",
    )


def test_a_snapshot_of_format_1_restores_a_history_that_helm_upgrades(rig, tmp_path):
    # `restore` adds to the store's audit log.
    store = shutil.copytree(FORMAT_1 / "store", tmp_path / "store")
    app = rig.app(namespace="shop")
    source = ("--store", store, "--key-file", FORMAT_1 / "test-key.txt", "--cluster", "sandbox")
    assert rig.json("restore", "db", "-n", "shop", "--yes", *source)["created"] == [1, 2]
    assert app.history() == [(1, "superseded"), (2, "deployed")]
    assert objects.SECRET_VALUE in app.helm("get", "manifest", "db").stdout
    app.upgrade([objects.password(), objects.claim(), objects.service()])
    assert app.history()[-1] == (3, "deployed")


def test_a_snapshot_of_format_3_opens_with_its_application_in_place_of_records():
    snapshots = Snapshots(Store(str(FORMAT_3 / "store")))
    (name,) = snapshots.names()
    snapshot = snapshots.read(name, read_identities(FORMAT_3 / "test-key.txt"))
    assert (snapshot.format, str(snapshot.release), snapshot.records) == (3, "Application:argocd/orders", [])
    assert [each["kind"] for each in snapshot.managers] == ["Application"]
    assert [each["kind"] for each in snapshot.objects] == ["Namespace", "Secret", "PersistentVolumeClaim"]


def test_a_snapshot_of_format_2_opens_with_its_live_objects():
    snapshots = Snapshots(Store(str(FORMAT_2 / "store")))
    (name,), identities = snapshots.names(), read_identities(FORMAT_2 / "test-key.txt")
    snapshot = snapshots.read(name, identities)
    stored = json.loads(gzip.decompress(pyrage.decrypt((FORMAT_2 / "store" / name.path).read_bytes(), identities)))
    assert within(json.loads(gzip.decompress(snapshot.pack())), stored) == stored
    assert (name.id, snapshot.format, str(snapshot.release), snapshot.unsaved) == ("1c603c8710", 2, "shop/db", ())
    namespace, secret, claim = snapshot.objects
    (volume,) = snapshot.volumes
    assert (namespace["kind"], namespace["metadata"]["name"]) == ("Namespace", "shop")
    assert base64.b64decode(secret["data"]["password"]) == b"s3cr3t-v4lue-that-must-not-leak"
    assert (claim["spec"]["volumeName"], volume["metadata"]["name"]) == (VOLUME_NAME, VOLUME_NAME)
    assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    (record,) = map(decode_record, snapshot.records)
    assert {obj.key.name for obj in record.manifest.objects()} == {"data", "password", "db"}


def test_a_kept_volume_is_read_whole():
    volume = kept_volume()
    kept, stored = KeptVolume.of(volume), json.loads(volume["metadata"]["annotations"][KEPT])
    assert within(kept.to_json(), stored) == stored
    assert (kept.volume, kept.size, kept.was, kept.claim.path) == (VOLUME_NAME, "1Gi", "Delete", "shop/data")
    assert (str(kept.release), kept.hold, kept.by, kept.seconds) == ("shop/db", "db-7cf06fbd", "sandbox-admin", 259200)


def test_a_kept_volume_expires_at_the_time_that_it_was_given():
    until = datetime(2026, 12, 29, 10, 26, 59, 802484, UTC)
    assert next_volume_step(kept_volume(), Evidence(until - timedelta(seconds=1))) is None
    assert next_volume_step(kept_volume(), Evidence(until)).reason == "its time is up"


def test_a_kept_volume_gives_its_claim_back_without_a_snapshot():
    _, claim = (each.body for each in wanted_objects(None, None, [kept_volume()]))
    assert (claim["metadata"]["name"], claim["spec"]["volumeName"]) == ("data", VOLUME_NAME)
    assert claim["metadata"]["labels"] == {"app.kubernetes.io/managed-by": "Helm"}
    assert claim["metadata"]["annotations"]["meta.helm.sh/release-name"] == "db"


def test_notify_knows_the_message_that_it_posted():
    (group,) = notify_files(state.GROUPS, Group)
    (page,) = group.pages
    (row,) = page.rows.values()
    assert page.posted == ("C0ALERTS", "1700000000.000001")
    assert (row.alert.title, row.question.hold) == ("prod shop/db: storage-namespace-changed (waiting)", "db-9d295b33")
    (seen,) = notify_files(state.SEEN, _Seen)
    assert (seen.rank, seen.due) == ((1, 0, 10, 0, 0, 1), page.started + timedelta(minutes=30))
    assert [(lock.until, lock.resting) for lock in notify_files(state.LOCKS, _Claim)] == [(page.started, True)] * 2


def test_notify_still_has_the_alert_that_it_could_not_post():
    (update,) = notify_files(state.INBOX, AlertUpdate)
    assert (update.alert.title, update.question.hold) == ("edge shop/db: uninstall (waiting)", "db-e6707e8c")
    assert update.question.answers == ("approve", "reject")


def test_notify_knows_what_it_has_paged_about():
    said = notify_files(state.SAID, Said)
    assert [(each.rank, each.gist, each.reminder) for each in said] == [
        ((1, 0, 10, 0, 0, 1), "46bac18cad96633c", 0)
    ] * 2


@pytest.mark.parametrize(("minutes", "silent"), [(9, []), (11, ["prod"])])
def test_notify_knows_when_a_cluster_was_last_heard(tmp_path, minutes, silent):
    store, told = Store(str(shutil.copytree(FORMAT_1 / "store", tmp_path / "store"))), []
    heard = datetime(2026, 12, 26, 10, 28, 15, tzinfo=UTC)
    Heartbeats(store, timedelta(minutes=10)).check(told.append, heard + timedelta(minutes=minutes))
    assert [update.cluster for update in told] == silent
