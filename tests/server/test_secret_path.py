"""A lone `helmhold run` acts only on what the API server sends."""

import json

from helmhold.adapters.registration import live_webhooks
from helmhold.model.keys import HOLD, ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.support.reviews import WRONG_PATH, delete_review, post, registered_path


def test_a_review_without_the_secret_changes_nothing_and_learns_nothing(rig):
    app = rig.app()
    app.kubectl("label", "namespace", app.namespace, "helmhold.dev/protect=undo")
    app.install([disks.claim(), objects.password()])
    disk = Disk(app)
    claim = app.live(disks.claim())
    before = rig.metric("helmhold_gate_unverified_requests_total")
    answers = [
        post(rig.gate_url + path, body)
        for path in ("/", WRONG_PATH)
        for body in (delete_review(claim), delete_review(objects.within("nowhere", objects.claim())), "{}")
    ]
    assert {(answer.status, answer.data) for answer in answers} == {(403, answers[0].data)}
    assert rig.metric("helmhold_gate_unverified_requests_total") == before + len(answers)
    rig.settle()
    assert app.holds() == app.alerts() == []
    disk.assert_in_use()
    assert "helmhold.dev/kept" not in app.kubectl("get", "pv", claim["spec"]["volumeName"], "-o", "json").stdout
    # The path is all that was missing.
    assert post(rig.gate_url + registered_path(rig.kube), delete_review(claim)).status == 200
    assert app.holds()


def test_a_path_that_an_outage_has_shown_is_retired_after_the_restart(rig):
    app = rig.app()
    app.install()
    shown = registered_path(rig.kube)
    assert "Protection is live" in rig.cli("doctor").stdout
    rig.kill()
    # The manual says that the API server quotes it. helmhold does not pass it on.
    assert shown in app.kubectl("delete", "pvc", "data", "--wait=false", check=False).stderr
    doctor = rig.cli("doctor", exit_code=1)
    assert "protection is not live" in doctor.stderr
    assert "/gate-key-REDACTED" in doctor.output

    rig.start(env={"HELMHOLD_PATH_OVERLAP_SECONDS": "2", "HELMHOLD_LOG_LEVEL": "debug"})
    wait_for(lambda: post(rig.gate_url + shown).status == 403, "the path to be retired")
    app.uninstall_is_refused()
    app.hold()
    said = doctor.output + rig.output() + json.dumps(rig.kube.list(HOLD)) + rig.cli("audit", "-o", "json").output
    assert [path for path in (shown, registered_path(rig.kube)) if path[-32:] in said] == []


def test_a_renewal_keeps_a_platforms_edits_and_does_not_undo_the_emergency_bypass(rig):
    rig.start(env={"HELMHOLD_PATH_RENEWAL_SECONDS": "1", "HELMHOLD_PATH_OVERLAP_SECONDS": "2"})
    mutating, validating = map(ObjectKey.of, live_webhooks(rig.kube))
    edit = json.dumps([{"op": "replace", "path": "/webhooks/0/timeoutSeconds", "value": 7}])
    rig.sandbox.kubectl("patch", validating.kind, validating.name, "--type=json", "-p", edit)
    rig.kube.delete(mutating)
    seen = set()
    wait_for(lambda: seen.add(registered_path(rig.kube)) or len(seen) > 2, "two renewals")
    (left,) = live_webhooks(rig.kube)
    assert left["webhooks"][0]["timeoutSeconds"] == 7
