"""What a request costs the API server, and that the cheaper reads still find a mark that the gate missed."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from helmhold.adapters.delete_blocks import block_deletes, remove_block, restore_block
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Kube
from helmhold.gate.admission import AdmissionRequest
from helmhold.gate.joining import Joiner
from helmhold.model.bursts import LONG_BURST
from helmhold.model.keys import CLAIM, DELETE_BLOCK, HOLD, VOLUME, ObjectKey
from helmhold.model.names import ADMITTED, REFUSING_IN
from helmhold.model.patches import merged
from helmhold.model.record import Status, body, with_status
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects

RBAC = "rbac.authorization.k8s.io/v1"
RECORD = objects.obj("v1", "Secret", "sh.helm.release.v1.db.v1")


@pytest.fixture
def delete(new_gate):
    gate = new_gate()
    return lambda obj: gate.answer(AdmissionRequest(uid="1", operation="DELETE", old=obj, dry_run=True))


def test_deleting_a_stateless_object_never_has_etcd_read_every_secret(rig, delete, monkeypatch):
    app, reads, request = rig.app(), [], Kube.request
    app.install()
    service = app.live(objects.service())

    def noted(kube, method, path, query=None, **options):
        reads.append((path, (query or {}).get("resourceVersion")))
        return request(kube, method, path, query, **options)

    monkeypatch.setattr(Kube, "request", noted)
    assert delete(service).refusal is None
    assert {version for path, version in reads if path in ("/api/v1/secrets", "/api/v1/configmaps")} == {"0"}


def test_a_mark_is_found_before_the_api_servers_cache_has_it(rig, delete, monkeypatch):
    app = rig.app()
    claims = [objects.within(namespace, objects.claim()) for namespace in (app.namespace, rig.app().namespace)]
    data_with_no_metadata = [*claims, objects.volume(app.namespace)]
    app.install([objects.service(), *data_with_no_metadata])
    service, record = app.live(objects.service()), app.live(RECORD)
    rig.kill()
    rig.kube.replace(with_status(record, Status.UNINSTALLING, "Deletion in progress"))
    cached = Kube.cached_metadata

    def lagging(kube, kind, labels):
        return [] if "status=uninstalling" in labels else cached(kube, kind, labels)

    monkeypatch.setattr(Kube, "cached_metadata", lagging)
    for obj in (service, *data_with_no_metadata):
        assert "The release is being uninstalled." in delete(obj).refusal


def test_the_deletes_of_a_large_unseen_uninstall_share_their_reads(rig, new_gate, monkeypatch):
    app, parts = rig.app(helm=4), [objects.config(f"part-{number}") for number in range(60)]
    app.install(parts)
    deleted, record = [app.live(part) for part in parts[:10]], app.live(RECORD)
    rig.kill()
    rig.kube.replace(with_status(record, Status.UNINSTALLING, "Deletion in progress"))
    gate, reads, request, asked = new_gate(), [], Kube.request, threading.Event()

    def slow_at_first(kube, method, path, query=None, **options):
        if f"{app.namespace}/configmaps" in path and not (query or {}).get("labelSelector"):
            reads.append(path)
            asked.wait(30)
        return request(kube, method, path, query, **options)

    def delete(obj):
        return gate.answer(AdmissionRequest(uid="1", operation="DELETE", old=obj, dry_run=True), timeout=60).refusal

    monkeypatch.setattr(Kube, "request", slow_at_first)
    with ThreadPoolExecutor(len(deleted)) as pool:
        first = pool.submit(delete, deleted[0])
        wait_for(lambda: reads, "the first judgement")
        (queue,) = gate.cluster.kube.shared._queues.values()
        others = pool.map(delete, deleted[1:])
        wait_for(lambda: queue.callers == len(deleted), "the other deletes to wait for their turn")
        asked.set()
    assert {first.result(), *others} == {None}
    assert reads == [f"/api/v1/namespaces/{app.namespace}/configmaps"] * 2


def test_an_object_without_helms_metadata_is_found_among_many_others(rig):
    app, parts = rig.app(helm=4), [objects.config(f"part-{number}") for number in range(60)]
    app.install([objects.claim(), *parts])
    wiped = ObjectKey.of(app.live(parts[7]))
    rig.kube.patch(wiped, {"metadata": {"annotations": None, "labels": None}})
    app.uninstall(check=False)
    assert Holds(rig.kube).get(app.hold()["id"]).spec.stakes.ungated == (f"ConfigMap/{app.namespace}/part-7",)


def test_the_next_refused_delete_writes_a_block_that_is_missing(rig, new_gate, caplog):
    app, holds = rig.app(), Holds(rig.kube)
    app.install([objects.claim(), objects.service(), objects.password()])
    app.kubectl("replace", "-f", "-", stdin=json.dumps(objects.password()))
    app.uninstall_is_refused()
    key, gate = ObjectKey.at(DELETE_BLOCK, app.hold()["id"]), new_gate()
    rig.kill()
    hold = holds.get(key.name)
    assert rig.kube.delete(key)

    restore_block(Kube(connect(kubeconfig=rig.as_approver()["KUBECONFIG"])), hold)
    assert "cannot guard the objects" in caplog.text
    for dry_run in (True, False):
        assert not rig.kube.get(key)
        delete = AdmissionRequest(uid="1", operation="DELETE", old=app.live(objects.service()), dry_run=dry_run)
        assert gate.answer(delete).refusal
    assert rig.kube.get(key)["spec"]["objects"] == list(hold.spec.stakes.ungated) != []


def test_a_block_that_is_written_after_its_refusal_has_ended_is_removed(rig):
    app, holds = rig.app(), Holds(rig.kube)
    app.install()
    app.uninstall_is_refused()
    refusing = holds.get(app.hold()["id"])
    app.upgrade()
    wait_for(lambda: (now := holds.get(refusing.id)).closed and not now.labelled_refusing, "the refusal to end")
    rig.settle()
    block_deletes(rig.kube, refusing, ["Secret/shop/db"])
    wait_for(lambda: not rig.kube.get(ObjectKey.at(DELETE_BLOCK, refusing.id)), "the block to go", 30)


def test_a_block_is_removed_only_by_one_who_has_seen_its_refusal(rig):
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    earlier = Holds(rig.kube).get(app.hold()["id"])
    later = earlier.model_copy(update={"generation": earlier.generation + 1})
    key = ObjectKey.at(DELETE_BLOCK, earlier.id)
    block_deletes(rig.kube, later, ["Secret/shop/db"])
    remove_block(rig.kube, earlier)
    assert rig.kube.get(key)
    remove_block(rig.kube, later)
    assert not rig.kube.get(key)


@pytest.fixture
def calls(monkeypatch):
    """Each request of this process, as its method, its path, whether a cache may answer it, and the answer."""
    made, request = [], Kube.request

    def noted(kube, method, path, query=None, *args, **options):
        answer = request(kube, method, path, query, *args, **options)
        made.append((method, path, (query or {}).get("resourceVersion") == "0", answer))
        return answer

    def since_last_asked():
        found, made[:] = made[:], []
        return found

    monkeypatch.setattr(Kube, "request", noted)
    return since_last_asked


def lists_of_holds(made):
    """Whether each was answered from the cache, and the Holds that it returned."""
    lists = ((cached, answer) for method, path, cached, answer in made if method == "GET" and path.endswith("/holds"))
    return [(cached, {each["metadata"]["name"] for each in answer["items"] or ()}) for cached, answer in lists]


def test_a_delete_is_sent_only_the_refusals_that_can_be_about_it(rig, delete, calls):
    # The namespaces have fixed names, because random ones could share the digits of their hashes.
    app, other, wide = (rig.app(namespace=f"refusals-{name}") for name in ("here", "there", "wide"))
    visitors = [objects.within(app.namespace, objects.config("visitor")), objects.obj(RBAC, "ClusterRole", "wide")]
    app.install([objects.service()]), other.install(), wide.install([objects.claim(), *visitors])
    other.uninstall_is_refused(), wide.uninstall_is_refused()
    theirs, reaching_here = other.hold()["id"], wide.hold()["id"]
    service = app.live(objects.service())

    calls()
    assert delete(service).refusal is None
    assert lists_of_holds(calls()) == [(False, {reaching_here})]
    assert [delete(wide.live(each)).hold for each in visitors] == [reaching_here] * 2
    assert delete(other.live(objects.service())).hold == theirs

    # The API server would look at a block on every delete of a ConfigMap, so neither Hold has one.
    assert not any(rig.kube.get(ObjectKey.at(DELETE_BLOCK, each)) for each in (theirs, reaching_here))

    labels = rig.kube.get(ObjectKey.at(HOLD, theirs))["metadata"]["labels"]
    as_an_older_replica_writes = {key: None for key in labels if key.startswith(REFUSING_IN)}
    rig.kube.patch(ObjectKey.at(HOLD, theirs), {"metadata": {"labels": as_an_older_replica_writes}})
    assert delete(other.live(objects.service())).hold == theirs


def test_only_what_an_admitted_uninstall_deletes_goes_by_cached_refusals(rig, delete, new_gate, calls):
    app, other = rig.app(), rig.app()
    shared, stays = objects.within(app.namespace, objects.config("shared")), objects.kept(objects.config("stays"))
    other.install([objects.claim(), shared])
    app.install([objects.claim(), objects.service(), stays, shared], "--take-ownership")
    other.uninstall_is_refused()
    refusing = other.hold()["id"]
    rig.kill()
    mark = with_status(app.live(RECORD), Status.UNINSTALLING, "Deletion in progress")
    rig.kube.replace(merged(mark, {"metadata": {"annotations": {ADMITTED: ""}}}))

    def from_cache(manifest):
        calls()
        assert delete(app.live(manifest)).refusal is None
        return {cached for cached, _ in lists_of_holds(calls())}

    assert from_cache(objects.service()) == {True}
    assert from_cache(stays) == from_cache(objects.claim()) == {False}
    assert delete(app.live(shared)).hold == refusing

    watching, stop = new_gate(), threading.Event()
    index, deleted = watching.cluster.index, [app.live(each) for each in (objects.service(), shared)]
    directory = watching.cluster.hold_directory
    index.start(rig.kube, watching.cluster.policy, stop), directory.start(rig.kube, stop)
    try:
        wait_for(lambda: index.is_following and directory.is_following, "the watches")
        calls()
        own, theirs = (AdmissionRequest(uid="1", operation="DELETE", old=each, dry_run=True) for each in deleted)
        assert watching.answer(own).refusal is None
        assert lists_of_holds(calls()) == []
        assert watching.answer(theirs).hold == refusing
    finally:
        stop.set()


def test_a_long_burst_joins_its_hold_in_one_write_unless_that_is_answered_meanwhile(rig, new_gate, calls, monkeypatch):
    app, gate, holds, write = rig.app(), new_gate(), Holds(rig.kube), Joiner._write
    app.install([objects.claim(f"data-{number}") for number in range(LONG_BURST + 8)])
    claims = rig.kube.list(CLAIM, app.namespace)
    gate.joiner = Joiner(holds, gate.cluster.policy.approval_lasts)
    monkeypatch.setattr(Joiner, "_write", lambda _: None)
    # On a slow machine the burst could otherwise end between two deletes.
    monkeypatch.setattr("helmhold.model.bursts._BURST_GAP", timedelta(hours=1))

    def refuse(claims):
        calls()
        replies = [gate.answer(AdmissionRequest(uid="1", operation="DELETE", old=each), timeout=60) for each in claims]
        assert all(reply.refusal for reply in replies)
        return {reply.hold for reply in replies}, calls()

    def sizes():
        return sorted(len(hold.spec.deletions) for hold in holds.with_data_in(app.namespace))

    (hold_id,), _ = refuse(claims[:-7])
    named, made = refuse(claims[-7:-2])
    assert named == {hold_id}
    assert {method for method, *_ in made} == {"GET"}
    assert len(lists_of_holds(made)) == 4 * 5
    write(gate.joiner)
    assert [method for method, *_ in calls() if method != "GET"] == ["PATCH"]
    assert sizes() == [LONG_BURST + 6]

    assert refuse(claims[-2:])[0] == {hold_id}
    rig.answer("reject", {"id": hold_id})
    write(gate.joiner)
    assert sizes() == [2, LONG_BURST + 6]


@pytest.mark.parametrize("is_half_bound", [False, True])
def test_keeping_a_volume_reads_it_once_and_no_other(rig, new_gate, calls, is_half_bound):
    app = rig.app()
    rig.apply(objects.within(app.namespace, disks.claim()))
    rig.sandbox.volume_folder(app.namespace, "data")
    claim = wait_for(lambda: (found := app.live(disks.claim()))["status"]["phase"] == "Bound" and found, "the binding")
    gate, volume = new_gate(), ObjectKey.at(VOLUME, claim["spec"]["volumeName"])
    if is_half_bound:
        claim = merged(claim, {"spec": {"volumeName": None}, "status": {"phase": "Pending"}})
    calls()
    assert gate.answer(AdmissionRequest(uid="1", operation="DELETE", old=claim)).refusal is None
    made = [(method, answer["kind"]) for method, path, _, answer in calls() if "/persistentvolumes" in path]
    assert made == [("GET", "Table")] * is_half_bound + [("GET", VOLUME.kind), ("PATCH", VOLUME.kind)]
    assert rig.kube.get(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def test_an_upgrades_record_is_unpacked_once(rig, new_gate, monkeypatch):
    app, unpacked, unpack = rig.app(), [], body.unpack_record
    app.install()
    new = with_status(app.live(RECORD), Status.PENDING_UPGRADE, "Preparing upgrade")
    new = merged(new, {"metadata": {"name": "sh.helm.release.v1.db.v2", "labels": {"version": "2"}}})
    monkeypatch.setattr(body, "unpack_record", lambda obj: unpacked.append(ObjectKey.of(obj)) or unpack(obj))
    assert new_gate().answer(AdmissionRequest(uid="1", operation="CREATE", new=new)).rule == "upgrade-keeps-data"
    assert unpacked.count(ObjectKey.of(new)) == 1
