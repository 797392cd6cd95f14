"""What a request costs the API server, and that the cheaper reads still find a mark that the gate missed."""

import pytest

from helmhold.adapters.kubernetes import Kube
from helmhold.model.admission import AdmissionRequest
from helmhold.model.record import Status, with_status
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
