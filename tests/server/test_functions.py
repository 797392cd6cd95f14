"""The entry points in functions/, each served by functions-framework's own command."""

import contextlib

import pytest

from helmhold.adapters.bus.cloudevent import encode_event
from helmhold.model.events import Event, RecordChanged
from helmhold.model.record import RecordHead
from tests.support import objects
from tests.support.functions import Function
from tests.support.reviews import WRONG_PATH, delete_review, registered_path


@pytest.fixture
def serve(tmp_path):
    with contextlib.ExitStack() as running:

        def start(name, **settings):
            function = Function(name, tmp_path, settings)
            running.callback(function.process.kill)
            return function

        yield start


def test_a_failed_upgrade_goes_through_classify_remediate_and_notify(rig, serve, tmp_path):
    store = str(tmp_path / "store")
    # Only remediate is given the cluster and a key.
    classify, notify = serve("classify"), serve("notify", HELMHOLD_STORE=store)
    remediate = serve("remediate", HELMHOLD_STORE=store, **rig.env)
    app = rig.app()
    app.install()
    app.fail_upgrade()
    head = RecordHead.of(app.live(objects.obj("v1", "Secret", "sh.helm.release.v1.db.v2")))

    (finding,) = classify.deliver(encode_event(Event(rig.sandbox.name, RecordChanged(record=head))))
    (notice,) = remediate.deliver(finding)
    assert notify.deliver(notice) == notify.deliver(notice) == []

    (snapshot,) = rig.json("snapshots", "--store", store)["snapshots"]
    assert notify.process.output().count(f"{app.namespace}/db: upgrade-failed") == 1
    assert snapshot["id"] in notify.process.output()
    assert [function.post(b"{}").status for function in (classify, remediate, notify)] == [400] * 3


def test_the_gate_holds_the_deletion_of_a_claim(rig, serve):
    gate, app = serve("gate", **rig.env), rig.app()
    app.install()
    path = registered_path(rig.kube)[1:]

    def review(manifest):
        return gate.post(delete_review(app.live(manifest)), "application/json", path).json()["response"]

    for wrong in ("", WRONG_PATH[1:]):
        assert gate.post(delete_review(app.live(objects.claim())), "application/json", wrong).status == 403
    assert app.holds() == []

    assert review(objects.service())["allowed"]
    refused = review(objects.claim())
    assert (refused["uid"], refused["allowed"], refused["status"]["code"]) == ("1", False, 403)
    assert app.hold("data-deleted")["id"] in refused["status"]["message"]
    assert gate.post(b"{}", "application/json", path).status == 400
    assert path not in gate.process.output()
