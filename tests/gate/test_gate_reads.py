"""What a request costs the API server, and that the cheaper reads still find a mark that the gate missed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Kube
from helmhold.gate.admission import AdmissionRequest
from helmhold.model.keys import ObjectKey
from helmhold.model.record import Status, with_status
from helmhold.sandbox.processes import wait_for
from tests.support import objects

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
