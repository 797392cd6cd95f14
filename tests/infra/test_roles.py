"""What helmhold does with the chart's default roles, and with narrowed ones."""

import json

import pytest

from helmhold.model.keys import ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.infra import chart
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.support.managers import HelmRelease


def run_as(rig, roles):
    if roles != "helmhold":
        rig.start(env=rig.as_chart(roles))


def offered(rig, hold):
    """The alert, and what `show` prints."""
    alerts = wait_for(lambda: [alert for alert in rig.alerts() if hold["id"] in alert], "the alert")
    return " ".join((*alerts, rig.cli("show", hold["id"]).stdout))


def claim_of_an_instance(app, owner, name):
    """The operator puts a resource of its own, with a name that gives nothing away, between the two."""
    group = f"{app.namespace}.example.com"
    app.rig.install_crds(objects.crd(group, "Instance"))
    instance = objects.obj(f"{group}/v1", "Instance", f"{name}-7f3a")
    (live,) = app.rig.apply(objects.within(app.namespace, disks.owned_by(owner, instance) if owner else instance))
    app.rig.apply(objects.within(app.namespace, disks.owned_by(live, disks.claim(name))))
    return Disk(app, name)


@pytest.mark.parametrize("roles", ["helmhold", "narrowed"])
def test_a_claim_behind_an_operators_own_resource_is_asked_about_and_kept(rig, roles):
    run_as(rig, roles)
    app = rig.app()
    resource, _ = disks.install_operator_database(app)
    disk = claim_of_an_instance(app, app.live(resource), "wal")
    database = f"databases.{app.namespace}.example.com/pg"

    assert "helmhold: held" in app.kubectl("delete", database, "--wait=false", check=False).stderr
    hold = app.hold(state="waiting")
    assert hold["snapshot"]
    assert "wal" in offered(rig, hold)
    assert ("you must then repeat" in offered(rig, hold)) is (roles == "narrowed")
    disk.assert_in_use()
    rig.cli("approve", hold["id"], "--yes", exit_code=None)
    if roles == "narrowed":
        app.kubectl("delete", database, "--wait=false")
    wait_for(lambda: not app.live(resource), "the approved delete")
    # The garbage collector takes up to 30 seconds to learn of a new kind.
    app.kubectl("delete", "pvc/wal", "--wait=false", "--ignore-not-found")
    disk.await_released()


def test_narrowed_roles_keep_a_claim_whose_owner_they_hide_and_offer_no_migration(rig):
    run_as(rig, "narrowed")
    stranger = rig.app()
    disk = claim_of_an_instance(stranger, None, "data")
    stranger.kubectl("delete", "pvc/data", "--wait=false")
    disk.await_released()
    assert "migrate" not in offered(rig, moved(rig))


def moved(rig):
    app = rig.app()
    app.install()
    HelmRelease(app).apply(storageNamespace="default")
    return app.hold("storage-namespace-changed")


def test_migrate_is_offered_only_while_the_roles_allow_it(rig):
    run_as(rig, "no-migrate")
    hold = moved(rig)
    assert "migrate" not in offered(rig, hold) + json.dumps(hold["answers"])
    assert "rbac.migrate: true" in rig.cli("migrate", hold["id"], "--yes", exit_code=1).stderr
    rig.start()
    wait_for(lambda: f"helmhold migrate {hold['id']}" in offered(rig, hold), "the offer")


def test_the_default_roles_can_adopt_a_releases_own_roles(rig):
    app, rbac = rig.app(), "rbac.authorization.k8s.io"
    role = objects.obj(f"{rbac}/v1", "Role", "db", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["*"]}])
    binding = objects.obj(f"{rbac}/v1", "RoleBinding", "db", roleRef={"apiGroup": rbac, "kind": "Role", "name": "db"})
    rig.apply(*(objects.within(app.namespace, each) for each in (role, binding)))
    as_helmhold = "--as=system:serviceaccount:helmhold:helmhold"
    app.kubectl("annotate", "role/db", "rolebinding/db", "meta.helm.sh/release-name=new", as_helmhold)
    assert app.live(binding)["metadata"]["annotations"] == {"meta.helm.sh/release-name": "new"}


def test_there_is_a_disruption_budget_only_where_a_second_node_takes_pods(rig):
    def has_budget():
        command = (rig.sandbox.binaries.helm(), "template", chart.CHART, "-n", chart.NAMESPACE, "--dry-run=server")
        return "PodDisruptionBudget" in rig.sandbox.run(*command, "-f", "-", stdin=json.dumps(chart.VALUES)).stdout

    def set_node(name, **spec):
        # The API server taints a new node as not ready.
        key = ObjectKey.of(rig.apply(objects.obj("v1", "Node", name))[0])
        rig.kube.patch(key, {"spec": {"taints": None, "unschedulable": None} | spec})

    try:
        set_node("first")
        assert not has_budget()
        for spec in ({"unschedulable": True}, {"taints": [{"key": "control-plane", "effect": "NoSchedule"}]}):
            set_node("second", **spec)
            assert not has_budget()
        set_node("second")
        assert has_budget()
    finally:
        rig.sandbox.kubectl("delete", "node", "first", "second", "--ignore-not-found")
