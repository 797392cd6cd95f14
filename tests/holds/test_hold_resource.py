"""The Hold as a Kubernetes resource: its schema, its conditions, and what the API server checks."""

import json
import typing
from pathlib import Path

import pytest
from pydantic import BaseModel

from helmhold.adapters.hold_objects import hold_object
from helmhold.adapters.kubernetes import Forbidden
from helmhold.adapters.manifests import manifest
from helmhold.holds.conditions import trouble_to_report
from helmhold.model.base import utc_now
from helmhold.model.hold import HoldSpec
from helmhold.model.hold_status import HoldStatus
from helmhold.model.keys import HOLD, ObjectKey
from helmhold.model.patches import merged
from helmhold.sandbox.cluster import ADMIN
from helmhold.sandbox.processes import wait_for
from helmhold.writing.bodies import as_new
from tests.support import builders, objects

FIXTURES = Path(__file__).parents[1] / "fixtures"


def undescribed(model, schema, path):
    for name, field in model.model_fields.items():
        found = schema.get("properties", {}).get(field.alias or name, {})
        if not found.get("description"):
            yield f"{path}.{name}"
        # The notes of a migration or an undo are remediate's own, and are described as a whole.
        is_whole = f"{path}.{name}" in ("status.migration", "status.undo")
        for inner in () if is_whole else (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from undescribed(inner, found.get("items", found), f"{path}.{name}")


def waiting_hold(rig):
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    return app, ObjectKey.at(HOLD, app.hold()["id"])


def test_the_schema_describes_every_field():
    parts = manifest("crd")[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    assert [*undescribed(HoldSpec, parts["spec"], "spec"), *undescribed(HoldStatus, parts["status"], "status")] == []


def test_kubectl_explains_a_nested_field(rig):
    def explained():
        return rig.sandbox.kubectl("explain", "hold.spec.stakes.data.reclaimPolicy", check=False).stdout

    assert "The reclaim policy of that volume" in wait_for(explained, "the schema to be published")


def test_a_hold_of_format_1_is_stored_with_every_field(rig):
    released = json.loads((FIXTURES / "format-1" / "hold.json").read_text())
    body = as_new(released)
    body["spec"]["decision"] |= {"by": ADMIN}
    assert rig.kube.create(body, dry_run=True)["spec"] == body["spec"]
    created = rig.kube.create(body)
    path = rig.kube.resource(HOLD).path(name=created["metadata"]["name"]) + "/status"
    patch = {"body": {"status": released["status"]}, "content_type": "application/merge-patch+json"}
    assert rig.kube.request("PATCH", path, {"dryRun": "All"}, **patch)["status"].items() >= released["status"].items()


def test_kubectl_wait_follows_a_hold_to_its_end(rig):
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    (hold,) = app.holds()

    def wait(condition, seconds=30):
        arguments = (f"hold/{hold['id']}", f"--for=condition={condition}", f"--timeout={seconds}s")
        return rig.sandbox.kubectl("wait", *arguments, check=False).returncode == 0

    assert wait("Secured")
    assert not wait("Answered", 0)
    rig.answer("approve", hold)
    assert wait("Approved")
    assert wait("Settled=false")
    app.uninstall()
    assert wait("Settled")


def test_the_snapshot_of_an_earlier_round_allows_no_approval(rig):
    _, key = waiting_hold(rig)
    decision = {"answer": "approve", "by": ADMIN, "at": utc_now().isoformat(), "round": 2}
    with pytest.raises(Forbidden, match="no verified snapshot"):
        rig.kube.patch(key, {"spec": {"round": 2, "decision": decision}})


def test_a_hold_with_a_rule_of_a_newer_version_goes_on_refusing(rig):
    app, key = waiting_hold(rig)
    newer = merged(as_new(rig.kube.get(key)), {"metadata": {"name": "newer"}, "spec": {"rule": "quota-exceeded"}})
    rig.kube.create(newer)
    rig.kube.delete(key)
    assert "held in Hold newer" in app.kubectl("delete", "service/db", check=False).stderr
    assert (
        "a newer helmhold"
        in rig.cli("approve", "newer", "--yes", "--without-snapshot", "--reason", "x", exit_code=1).stderr
    )
    app.assert_intact()


def test_blocked_names_the_cause_that_stands_now(rig):
    app, api = rig.app(), "admissionregistration.k8s.io/v1"
    app.install()
    app.kubectl("delete", "pvc/data", check=False)
    hold = app.hold()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["persistentvolumeclaims"], "operations": ["DELETE"]}

    def forbid(message):
        check = {"expression": f"request.namespace != '{app.namespace}'", "message": message}
        spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
        return rig.apply(objects.obj(api, "ValidatingAdmissionPolicy", app.namespace, spec=spec))[0]

    policy, binding = forbid("a freeze"), {"policyName": app.namespace, "validationActions": ["Deny"]}
    rig.apply(objects.obj(api, "ValidatingAdmissionPolicyBinding", app.namespace, spec=binding))
    wait_for(
        lambda: "a freeze" in app.kubectl("delete", "pvc/data", "--dry-run=server", check=False).stderr, "the policy"
    )
    assert "a freeze" in rig.answer("approve", hold)["blocked"]
    forbid("an audit")
    wait_for(lambda: "an audit" in app.holds()[0]["blocked"], "the new cause", 20)
    rig.kube.delete(ObjectKey.of(policy))
    assert app.hold(state="done")["blocked"] is None


def test_an_error_that_differs_only_in_its_numbers_is_not_written_again():
    assert trouble_to_report("read tcp :4001", "read tcp :4002") == "read tcp :4001"


def test_kubectl_prints_no_character_that_drives_a_terminal(rig):
    app, odd = rig.app(), "ops\u202e\u009b2J"
    app.install()
    as_odd = ("--kube-as-user", odd, "--kube-as-group", "system:masters")
    assert app.upgrade([objects.service()], *as_odd, check=False).returncode
    key = ObjectKey.at(HOLD, app.hold()["id"])

    decision = {"answer": "reject", "by": odd, "at": utc_now().isoformat(), "round": 1}
    with pytest.raises(Forbidden, match="no control characters"):
        rig.kube.patch(key, {"spec": {"decision": decision}})
    row = rig.sandbox.kubectl("get", "hold", key.name, "-o", "wide", "--no-headers").stdout.strip()
    assert row.isprintable()
    assert r"ops\u202e\x9b2J" in row
    quoting = builders.hold().spec.model_copy(update={"message": f"Release {odd} goes."})
    assert hold_object("db-1", quoting, {})["spec"]["message"] == r"Release ops\u202e\x9b2J goes."
