"""With the gate down, Kubernetes' own controllers go on cleaning up, and nobody else gains anything by that."""

import json
from dataclasses import replace

from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import ApiError, Kube
from helmhold.model.base import utc_now
from helmhold.model.keys import Kind
from tests.support import objects

RBAC = "rbac.authorization.k8s.io"


def job(name, **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "migrate:1"}]}
    # Kubernetes' Job controller leaves the status to us.
    return objects.obj(
        "batch/v1", "Job", name, spec={"managedBy": "example.com/test", "template": {"spec": pod}} | spec
    )


def finish(app, name):
    now = f"{utc_now():%Y-%m-%dT%H:%M:%SZ}"
    ends = [{"type": end, "status": "True", "lastTransitionTime": now} for end in ("SuccessCriteriaMet", "Complete")]
    status = {"status": {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": ends}}
    app.kubectl("patch", "job", name, "--subresource=status", "--type=merge", "-p", json.dumps(status))


def controllers_that_delete(rig):
    """From the API server's own roles, so that a controller which a new Kubernetes adds is noticed."""
    return [
        "system:serviceaccount:kube-system:" + name.removeprefix("system:controller:")
        for role in rig.kube.list(Kind(RBAC, "ClusterRole"))
        if (name := role["metadata"]["name"]).startswith("system:controller:")
        and any("delete" in rule["verbs"] for rule in role["rules"])
    ]


def test_with_the_gate_down_controllers_clean_up_and_an_uninstall_loses_nothing(rig):
    app, expiring = rig.app(), job("expiring", ttlSecondsAfterFinished=0)
    staying = [*objects.database(), job("staying")]
    app.install([*staying, expiring])
    app.remember_objects(staying)
    rig.kill()
    finish(app, "staying")
    finish(app, "expiring")
    assert app.is_gone(expiring)

    admin = connect(kubeconfig=str(rig.sandbox.kubeconfig))
    the_job = f"/apis/batch/v1/namespaces/{app.namespace}/jobs/staying"
    the_claim = f"/api/v1/namespaces/{app.namespace}/persistentvolumeclaims/data"

    def may_delete(user, path):
        kube = Kube(replace(admin, impersonation=(("Impersonate-User", user), ("Impersonate-Group", "system:masters"))))
        try:
            kube.request("DELETE", path, body={"dryRun": ["All"], "propagationPolicy": "Background"})
        except ApiError as error:
            assert "failed calling webhook" in str(error)
            return False
        return True

    controllers = [*controllers_that_delete(rig), "system:kube-scheduler", "system:kube-controller-manager"]
    assert len(controllers) > 15
    assert [user for user in controllers if not may_delete(user, the_job)] == []
    assert [user for user in controllers if may_delete(user, the_claim)] == []
    # k3s runs Helm under accounts like this one.
    assert not may_delete("system:serviceaccount:kube-system:helm-db", the_job)
    app.uninstall_is_refused()
    app.assert_objects_intact()
