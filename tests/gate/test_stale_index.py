"""An index that has fallen behind makes the gate read more. It never makes it admit what it would have refused."""

import threading
from datetime import timedelta

import pytest

from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.watch import Watcher
from helmhold.gate.admission import AdmissionRequest
from helmhold.model.base import utc_now
from helmhold.model.keys import ObjectKey
from helmhold.model.names import BYPASS
from helmhold.model.patches import merged
from helmhold.model.record import Status, with_status
from helmhold.releases.places import has_seen, last_applied
from helmhold.sandbox.processes import wait_for
from tests.support import objects
from tests.support.builders import NOW
from tests.support.table import situations

SECOND = timedelta(seconds=1)
UNINSTALLED = "The release is being uninstalled."


@situations(
    ("current_at", "event", "seen"),
    {
        "long before": (-5, -3600, True),
        "within the rounding of a timestamp": (-5, -6, False),
        "after": (-5, -1, False),
        "long before, but the watch has gone quiet": (-21, -3600, False),
    },
)
def test_what_the_index_vouches_for(current_at, event, seen):
    assert has_seen(NOW + current_at * SECOND, NOW + event * SECOND, NOW) is seen


def test_an_object_is_as_new_as_its_adoption_and_not_as_its_status():
    writes = [{"time": "2026-02-01T00:00:00Z"}, {"time": "2026-03-01T00:00:00Z", "subresource": "status"}]
    adopted = {"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z", "managedFields": writes}}
    assert last_applied([adopted]).month == 2
    assert last_applied([adopted, {"metadata": {}}]) > utc_now()


@pytest.fixture
def frozen_gate(rig, new_gate, monkeypatch):
    """Makes a gate whose index has listed the cluster once, and hears of no change afterwards."""

    def make(ahead=0):
        """`ahead` stands for the seconds that would otherwise have to pass before the objects count as old."""
        gate, watchers = new_gate(), []

        def list_once(watcher):
            try:
                watcher._list()
                watcher.current_at += ahead * SECOND
            finally:
                watchers.append(watcher)

        with monkeypatch.context() as patch:
            patch.setattr(Watcher, "run", list_once)
            patch.setattr(threading.Thread, "start", threading.Thread.run)
            gate.cluster.index.start(rig.kube, gate.cluster.policy, threading.Event())
        assert gate.cluster.index.is_following
        return lambda obj: gate.answer(AdmissionRequest(uid="1", operation="DELETE", old=obj, dry_run=True))

    return make


def record(app, revision=1):
    return app.live(objects.obj("v1", "Secret", f"sh.helm.release.v1.db.v{revision}"))


def mark_unseen(rig, stored):
    """The gate lets helmhold's own writes through, so this is a mark that it has not judged."""
    rig.kube.replace(with_status(stored, Status.UNINSTALLING, "Deletion in progress"))


def far_flung(rig):
    """A release with a Service, and with data in its namespace, in another and in none."""
    app = rig.app()
    claims = [objects.within(namespace, objects.claim()) for namespace in (app.namespace, rig.app().namespace)]
    return app, [objects.service(), *claims, objects.volume(app.namespace)]


def as_deleted(app, manifests):
    """Only the Service still has Helm's metadata."""
    service, *data = map(app.live, manifests)
    return [service, *(merged(each, {"metadata": {"annotations": None, "labels": None}}) for each in data)]


def stored_elsewhere(rig, stored, namespace):
    copy = rig.kube.create(
        stored | {"metadata": {**objects.within(namespace, stored)["metadata"], "resourceVersion": ""}}
    )
    rig.kube.delete(ObjectKey.of(rig.kube.patch(ObjectKey.of(stored), {"metadata": {"annotations": {BYPASS: "true"}}})))
    return copy


def test_an_unseen_uninstall_is_stopped_whatever_the_index_has_missed(rig, frozen_gate):
    (old, manifests), (upgraded, more), (moved, again), (new, latest) = (far_flung(rig) for _ in range(4))
    old.install(manifests), upgraded.install(more), moved.install(again)
    stored = stored_elsewhere(rig, record(moved), rig.app().namespace)
    knowing_three = frozen_gate(ahead=5)
    knowing_nothing_new = frozen_gate()
    upgraded.upgrade()
    new.install(latest)
    stored = stored_elsewhere(rig, stored, rig.app().namespace)
    rig.kill()

    missed = {
        "the mark": (knowing_three, old, manifests, record(old)),
        "a newer revision": (knowing_three, upgraded, more, record(upgraded, 2)),
        "a move of the records": (knowing_three, moved, again, stored),
        "the whole release": (knowing_nothing_new, new, latest, record(new)),
    }
    for what, (delete, app, contents, newest) in missed.items():
        assert delete(app.live(objects.service())).refusal is None, what
        mark_unseen(rig, newest)
        for obj in as_deleted(app, contents):
            assert UNINSTALLED in (delete(obj).refusal or ""), (what, ObjectKey.of(obj))


def test_another_replicas_refusal_and_its_approval_count_at_once(rig, frozen_gate):
    app = rig.app()
    app.install()
    delete, service = frozen_gate(ahead=5), app.live(objects.service())
    assert delete(service).refusal is None

    app.uninstall_is_refused()
    assert delete(service).hold == app.hold()["id"]
    rig.answer("approve", app.hold())
    assert delete(service).refusal is None


def test_a_request_reads_nothing_of_other_releases_and_their_refusals(rig, frozen_gate, monkeypatch):
    app, refused, reads, request = rig.app(), rig.app(), [], Kube.request
    app.install()
    (claim,) = rig.apply(objects.within(app.namespace, objects.claim("scratch")))
    refused.install([objects.claim("theirs"), objects.service("theirs")])
    refused.uninstall_is_refused()
    refused.hold()
    delete, service = frozen_gate(ahead=5), app.live(objects.service())

    def noted(kube, method, path, *args, **options):
        reads.append(path)
        return request(kube, method, path, *args, **options)

    def read_elsewhere():
        """Remediate may still be writing to a Hold, which is then read once more."""
        reads.clear()
        assert delete(service).refusal is delete(claim).refusal is None
        return {path for path in reads if app.namespace not in path}

    monkeypatch.setattr(Kube, "request", noted)
    wait_for(lambda: read_elsewhere() == {"/apis/helmhold.dev/v1/holds"}, "reads of its own namespace alone", 10)
