"""Under `protect: undo`, what waits only for its snapshot is not called held, and asks for no approval."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from helmhold.adapters.kubernetes import ApiError
from helmhold.alerts.alert import headline
from helmhold.gate.replies import later_refusal, refusal
from helmhold.holds.answers import objection
from helmhold.model.case import Rule
from helmhold.model.decision import Answer
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.support import builders, objects


@pytest.mark.parametrize(
    ("automatic", "status", "is_held"),
    [
        (True, {}, False),
        (True, {"snapshot": "s"}, False),
        (True, {"snapshot": "s", "unsaved": ["Widget"]}, True),
        (True, {"snapshotError": "the store is full"}, True),
        (None, {}, True),
    ],
)
def test_only_what_needs_a_person_is_called_held(automatic, status, is_held):
    case = builders.case(automatic=automatic)
    hold = builders.hold(case, None, status=status)
    mark = refusal(case, hold, is_mark=True)
    for text in (mark.refusal, " ".join(mark.warnings), later_refusal(hold).refusal, headline(hold, builders.NOW)):
        assert ("held" in text) is is_held
        assert is_held or "helmhold approve" not in text


def test_a_refused_delete_that_helmhold_will_carry_out_says_so():
    case = builders.deletion(Rule.DATA_DELETED, CLAIM, "data", automatic=True)
    hold = builders.hold(case, None)
    assert f"carries out the delete itself. To stop that: helmhold reject {hold.id}" in refusal(case, hold).refusal
    assert objection(hold, Answer.REJECT, False, builders.NOW) is None


def test_helm_waits_for_a_slow_snapshot_and_says_nothing_of_an_approval(app):
    app.kubectl("label", "namespace", app.namespace, "helmhold.dev/protect=undo")
    app.install()
    with ThreadPoolExecutor() as pool, remediate_cannot_write(app):
        before = refused_deletes(app.rig)
        uninstall = pool.submit(app.uninstall, check=False)
        wait_for(lambda: refused_deletes(app.rig) > before, "Helm to get past its refused mark")
        app.assert_objects_intact()
        app.kubectl("label", "hold", app.holds()[0]["id"], "writable=true")
        result = uninstall.result()
    assert result.returncode == 0, result.stderr
    assert "needs no approval" in result.stderr
    assert "held" not in result.stderr
    assert "helmhold approve" not in result.stderr
    assert app.hold(state="done")["decision"]["via"] == "policy"
    assert all(app.is_gone(each) for each in objects.database())


def test_an_uninstall_that_began_unseen_needs_no_approval_either(rig):
    app = rig.app()
    app.kubectl("label", "namespace", app.namespace, "helmhold.dev/protect=undo")
    app.install()
    rig.kill()
    app.uninstall_is_refused()
    rig.start()
    assert app.hold(state="approved")["decision"]["via"] == "policy"
    app.assert_objects_intact()
    assert "held" not in app.uninstall().stderr


def refused_deletes(rig):
    with urllib3.PoolManager(ca_certs=rig.gate_certificate) as http:
        text = http.request("GET", f"{rig.gate_url}/metrics").data.decode()
    return sum(
        map(float, re.findall(r'^helmhold_gate_decisions_total.*"part-of-refused-uninstall".* (.*)$', text, re.M))
    )


@contextlib.contextmanager
def remediate_cannot_write(app):
    """No snapshot can be recorded in a Hold until that has the label `writable`."""
    api, name = "admissionregistration.k8s.io/v1", "slow-snapshot"
    rule = {
        "apiGroups": ["helmhold.dev"],
        "apiVersions": ["*"],
        "resources": ["holds/status"],
        "operations": ["UPDATE"],
    }
    probed = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"], "operations": ["CREATE"]}
    check = {"expression": "object.metadata.?labels.?writable.hasValue()"}
    policy = {"matchConstraints": {"resourceRules": [rule, probed]}, "validations": [check]}
    binding = {"policyName": name, "validationActions": ["Deny"]}
    made = app.rig.apply(
        objects.obj(api, "ValidatingAdmissionPolicy", name, spec=policy),
        objects.obj(api, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    )
    probe = objects.obj("v1", "PodTemplate", "probe", template=objects.deployment()["spec"]["template"])

    def is_in_force():
        try:
            app.rig.kube.create(objects.within(app.namespace, probe), dry_run=True)
        except ApiError as error:
            return name in str(error)
        return False

    try:
        wait_for(is_in_force, "the policy to start")
        yield
    finally:
        for obj in made:
            app.rig.kube.delete(ObjectKey.of(obj))
        wait_for(lambda: not is_in_force(), "the policy to end")
