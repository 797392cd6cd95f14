"""Among many Holds the gate lists none. A replica whose watch has gone silent still finds every one that matters."""

import threading
from datetime import timedelta

import pytest

from helmhold.adapters.hold_directory import FEW, LEASE_NAME
from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import ApiError, Kube
from helmhold.adapters.lease import LEASE
from helmhold.adapters.registration import live_webhooks, owner_reference
from helmhold.adapters.watch import Watcher
from helmhold.gate.admission import AdmissionRequest
from helmhold.model.errors import HelmholdError
from helmhold.model.hold import Refusal
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merged
from helmhold.model.record import Status, with_status
from helmhold.sandbox.processes import wait_for
from tests.infra import chart
from tests.support import builders, objects

RECORD = objects.obj("v1", "Secret", "sh.helm.release.v1.db.v1")
OUR_LEASE = ObjectKey.at(LEASE, LEASE_NAME, chart.NAMESPACE)


@pytest.fixture
def waiting(rig):
    """A release whose uninstall the rig's replica has refused, among the Holds of releases that do not exist."""
    for number in range(FEW):
        case = builders.case(release=builders.release(f"other-{number}"))
        HoldOpener(Holds(rig.kube)).open(case, Refusal(at=rig.kube.now(), by="ci"), timedelta(hours=1))
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    return app


@pytest.fixture
def deaf_gate(rig, new_gate, monkeypatch):
    """Makes a second replica, which lists the Holds once and hears of no change afterwards."""

    def make():
        gate = new_gate()
        with monkeypatch.context() as patch:
            patch.setattr(Watcher, "started", lambda watcher, _: watcher._list() or watcher)
            gate.cluster.hold_directory.start(gate.cluster.kube, threading.Event())
        # However slow the test is, only the Lease is to tell it that it has fallen behind.
        monkeypatch.setattr("helmhold.model.following._GOOD_FOR", timedelta(hours=1))
        assert gate.cluster.hold_directory.is_complete(gate.cluster.kube)
        return gate

    return make


@pytest.fixture
def lists_of_holds(monkeypatch):
    made, request = [], Kube.request

    def noted(kube, method, path, *args, **options):
        if (method, path.rpartition("/")[2]) == ("GET", "holds"):
            made.append(path)
        return request(kube, method, path, *args, **options)

    monkeypatch.setattr(Kube, "request", noted)
    return made


def delete(gate, obj):
    return gate.answer(AdmissionRequest(uid="1", operation="DELETE", old=obj, dry_run=True), timeout=60)


def upgrade(gate, record):
    new = with_status(record, Status.PENDING_UPGRADE, "Preparing upgrade")
    new = merged(new, {"metadata": {"name": "sh.helm.release.v1.db.v2", "labels": {"version": "2"}}})
    return gate.answer(AdmissionRequest(uid="1", operation="CREATE", new=new), timeout=60)


def test_no_request_that_passes_lists_the_holds(rig, waiting, deaf_gate, lists_of_holds):
    neighbour = rig.app()
    neighbour.install([objects.service()])
    strays = [objects.within(waiting.namespace, each) for each in (objects.config("stray"), objects.claim("stray"))]
    deleted, record = [neighbour.live(objects.service()), *rig.apply(*strays)], neighbour.live(RECORD)
    gate = deaf_gate()
    lists_of_holds.clear()
    assert [delete(gate, each).refusal for each in deleted] == [None] * 3
    assert upgrade(gate, record).rule == "upgrade-keeps-data"
    assert lists_of_holds == []


def test_a_silent_watch_misses_neither_an_answer_nor_a_refusal(rig, waiting, deaf_gate):
    later = rig.app()
    later.install()
    hold, service, gate = waiting.hold(), waiting.live(objects.service()), deaf_gate()
    assert delete(gate, service).hold == hold["id"]

    rig.answer("approve", hold)
    wait_for(lambda: delete(gate, service).refusal is None, "the approval to count")
    assert gate.cluster.hold_directory.is_complete(gate.cluster.kube)
    rig.answer("reject", hold)
    assert delete(gate, service).hold == hold["id"]

    assert delete(gate, later.live(objects.service())).refusal is None
    later.uninstall_is_refused()
    assert delete(gate, later.live(objects.service())).hold == later.hold()["id"]
    assert [each.id for each in gate.cluster.holds.with_data_in(later.namespace)] == [later.hold()["id"]]


def test_a_silent_watch_does_not_miss_planned_work_that_a_command_has_allowed(rig, waiting, deaf_gate):
    app = rig.app()
    app.install()
    gate = deaf_gate()
    rig.cli("allow", app.name, "-n", app.namespace, "--for", "5m", "--reason", "planned", "--yes")
    assert delete(gate, app.live(objects.claim())).refusal is None


def test_a_replica_catches_up_by_itself_and_retries_do_not_set_it_back(rig, waiting, new_gate):
    gate, stop, app = new_gate(), threading.Event(), rig.app()
    directory, kube = gate.cluster.hold_directory, gate.cluster.kube
    app.install()
    directory.start(kube, stop)
    try:
        wait_for(lambda: directory.is_complete(kube), "the first list")
        assert app.kubectl("delete", "pvc", "data", check=False).returncode
        wait_for(lambda: directory.is_complete(kube), "the second list")
        lease = rig.kube.get(OUR_LEASE)
        assert app.kubectl("delete", "pvc", "data", check=False).returncode
        assert rig.kube.get(OUR_LEASE) == lease
    finally:
        stop.set()
    assert lease["metadata"]["ownerReferences"] == [owner_reference(each) for each in live_webhooks(rig.kube)]


def test_a_hold_that_cannot_be_announced_lets_nothing_go(rig, waiting, new_gate, monkeypatch):
    app, gate, patch = rig.app(), new_gate(), Kube.patch
    app.install()
    record = app.live(RECORD)

    def failing(kube, key, *args, **options):
        if key == OUR_LEASE:
            raise ApiError(500, "etcd is slow")
        return patch(kube, key, *args, **options)

    monkeypatch.setattr(Kube, "patch", failing)
    claim = AdmissionRequest(uid="1", operation="DELETE", old=app.live(objects.claim()))
    assert gate.answer(claim, timeout=60).hold
    # The API server then stores the mark, from which every replica sees the uninstall.
    mark = with_status(record, Status.UNINSTALLING, "Deletion in progress")
    marking = AdmissionRequest(uid="1", operation="UPDATE", old=record, new=mark)
    with pytest.raises(HelmholdError, match="etcd is slow"):
        gate.answer(marking, timeout=60)

    # With no Lease, no replica goes by its watch.
    rig.kube.delete(OUR_LEASE)
    assert gate.answer(marking, timeout=60).hold
    rig.kill()
