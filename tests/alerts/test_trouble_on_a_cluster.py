"""Pages and Kubernetes Events in embedded mode, with the chart's roles."""

import logging

from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Kube
from helmhold.events.explanations import explain_hold
from helmhold.events.recorder import EventRecorder
from helmhold.model.case import ObjectRef
from helmhold.model.keys import CLAIM
from helmhold.sandbox.processes import wait_for
from tests.alerts.slack.desk import waiting
from tests.support import builders, objects, trouble
from tests.support.disks import Disk
from tests.support.pagers import PagerDuty


def test_only_a_controller_pages_and_events_explain_each_hold_and_the_kept_volume(rig, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("rules: [{namespaces: [patient-*], pageAfter: 3s}]")
    with PagerDuty() as pagerduty:
        rig.start("--policy", policy, env=pagerduty.env)
        app = trouble.assert_only_the_controller_pages(rig, pagerduty)
        disk = Disk(app)
        rig.answer("approve", app.hold())
        app.uninstall()
        trouble.await_reasons(app, CLAIM.kind, "data", "Held", "HoldApproved", "HoldDone", "VolumeKept")
        advice = f"helmhold undo data -n {app.namespace}"
        wait_for(lambda: advice in app.kubectl("describe", "pv", disk.key.name).stdout, "the volume's Event")
    assert pagerduty.violations == []


def test_another_replica_repeats_no_event_and_one_that_is_forbidden_raises_nothing(rig, caplog):
    caplog.set_level(logging.INFO, "helmhold")
    app = rig.app()
    app.install([objects.config()])
    claim = ObjectRef(kind=CLAIM.kind, namespace=app.namespace, name="data", uid="1")
    explanation, *_ = explain_hold(waiting(deleted=claim), builders.NOW)
    powerless = rig.as_user("writes-no-events", {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]})
    EventRecorder(Kube(connect(kubeconfig=powerless["KUBECONFIG"]))).write(explanation)
    assert ("missing permission" in caplog.text, trouble.events(app, CLAIM.kind, "data")) == (True, [])
    for _ in range(2):
        EventRecorder(rig.kube).write(explanation)
    assert len(trouble.events(app, CLAIM.kind, "data")) == 1
