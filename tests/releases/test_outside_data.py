"""Data that no kept volume can bring back, and databases that only Git knows. The tests play the operators."""

import pytest

from helmhold.model.keys import ObjectKey
from helmhold.model.names import BYPASS, PROTECT
from helmhold.model.patches import merged
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.disks import Disk

HELD = "helmhold: held"
FLUX = ("--as", "system:serviceaccount:flux-system:kustomize-controller", "--as-group", "system:masters")
CI_JOB = ("--as", "system:serviceaccount:ci:deploy", "--as-group", "system:masters")
CROSSPLANE = ("--as", "system:serviceaccount:crossplane-system:crossplane", "--as-group", "system:masters")


@pytest.fixture
def define(rig):
    """Installs a CRD after helmhold has registered its webhooks, and gives a function that makes its objects."""
    defined = []

    def install(group, kind, *categories, scope="Namespaced"):
        crd = merged(objects.crd(group, kind, scope=scope), {"spec": {"names": {"categories": list(categories)}}})
        rig.install_crds(crd)
        defined.append(ObjectKey.of(crd))
        return lambda name, annotations=None, **spec: objects.obj(f"{group}/v1", kind, name, annotations, spec=spec)

    yield install
    for key in defined:
        rig.kube.patch(key, {"metadata": {"annotations": {BYPASS: "true"}}})
        rig.kube.delete(key)
    wait_for(lambda: not any(map(rig.kube.get, defined)), "the CRDs to go")


def delete(app, obj, *flags):
    """What kubectl says against it."""
    resource = f"{obj['kind']}.{obj['apiVersion'].partition('/')[0]}/{obj['metadata']['name']}"
    result = app.kubectl("delete", resource, "--wait=false", *flags, check=False)
    return result.stderr if result.returncode else ""


def apply(app, obj):
    return app.rig.apply(objects.within(app.namespace, obj))[0]


def at_stake(hold):
    return {item["key"]["name"] for item in hold["stakes"]["data"]}


def test_a_chart_has_a_cloud_database(rig, define):
    app = rig.app()
    instance = define("rds.aws.upbound.io", "Instance", scope="Cluster")
    lost, spared = instance(app.namespace, deletionPolicy="Delete"), instance("spared", deletionPolicy="Orphan")
    app.install([lost, spared, objects.config()])

    assert HELD in app.upgrade([objects.config()], check=False).stderr
    hold = app.hold("upgrade-drops-data")
    assert at_stake(hold) == {app.namespace}
    assert HELD in delete(app, lost)
    app.assert_objects_intact()

    rig.answer("approve", hold)
    app.upgrade([spared, objects.config()])
    assert not rig.kube.get(ObjectKey.of(lost))
    app.uninstall()
    assert not rig.kube.get(ObjectKey.of(spared))


def test_a_topic_is_asked_about_even_where_undo_is_enough(rig, define):
    app = rig.app()
    app.kubectl("label", "namespace", app.namespace, f"{PROTECT}=undo")
    topic = define("kafka.strimzi.io", "KafkaTopic")("orders")
    app.install([topic, objects.config()])

    app.uninstall_is_refused()
    hold = app.hold("uninstall")
    assert at_stake(hold) == {"orders"}
    assert "outside the cluster" in hold["undo"]
    app.assert_objects_intact()

    rig.answer("approve", hold)
    app.uninstall()
    assert app.is_gone(topic)


def test_a_bucket_of_no_release(rig, define):
    app = rig.app()
    bucket = define("s3.services.k8s.aws", "Bucket")
    photos, spared = (
        apply(app, bucket("photos")),
        apply(app, bucket("a", {"services.k8s.aws/deletion-policy": "retain"})),
    )

    assert delete(app, spared) == ""
    assert HELD in delete(app, photos)
    assert HELD in app.kubectl("delete", "namespace", app.namespace, "--wait=false", *CI_JOB, check=False).stderr
    assert at_stake(app.hold("namespace-deleted")) == {"photos"}

    rig.answer("approve", app.hold("data-deleted"))
    wait_for(lambda: app.is_gone(photos), "the approved delete")


def test_a_claim_asks_once_for_all_that_was_composed(rig, define):
    app = rig.app()
    group = f"{app.namespace}.example.com"
    claim = define(group, "Postgres", "claim")("orders", compositeDeletePolicy="Background")
    reference = {"apiVersion": claim["apiVersion"], "kind": "Postgres", "name": "orders", "namespace": app.namespace}
    composite = define(group, "XPostgres", "composite", scope="Cluster")("x", claimRef=reference, resourceRefs=[])
    server = define(group, "Server", "crossplane", "managed", scope="Cluster")
    labels = {"crossplane.io/claim-name": "orders", "crossplane.io/claim-namespace": app.namespace}
    claim, (composite,) = apply(app, claim), rig.apply(composite)
    made = (merged(server(name, forProvider={}), {"metadata": {"labels": labels}}) for name in ("main", "replica"))
    main, replica = rig.apply(*(disks.owned_by(composite, each) for each in made))

    assert HELD in delete(app, main, "--dry-run=server")
    assert HELD in delete(app, main, "--dry-run=server", *FLUX)
    assert HELD in delete(app, main, "--dry-run=server", *disks.GARBAGE_COLLECTOR)
    assert HELD in delete(app, main, "--dry-run=server", *CI_JOB)
    assert delete(app, replica, *CROSSPLANE) == ""
    assert HELD in delete(app, claim)

    rig.answer("approve", app.hold("data-deleted"))
    wait_for(lambda: app.is_gone(claim), "the approved delete")
    assert delete(app, composite, *CROSSPLANE) == ""
    assert delete(app, main, "--ignore-not-found", *disks.GARBAGE_COLLECTOR) == ""
    assert len(app.holds()) == 1


def test_what_an_azure_resource_owns_goes_with_it_only_after_a_yes(rig, define):
    app = rig.app()
    group, account = define("resources.azure.com", "ResourceGroup"), define("storage.azure.com", "StorageAccount")
    approved = apply(app, group("old"))
    child = apply(app, disks.owned_by(approved, account("child")))
    in_azure = {"serviceoperator.azure.com/resource-id": "/subscriptions/0/resourceGroups/old/providers/a/child/b/c"}
    grandchild = apply(app, disks.owned_by(child, account("grandchild", in_azure)))
    detached = apply(app, group("detached", {"serviceoperator.azure.com/reconcile-policy": "detach-on-delete"}))
    stray = apply(app, disks.owned_by(detached, account("stray")))

    assert HELD in delete(app, approved)
    rig.answer("approve", app.hold("data-deleted"))
    wait_for(lambda: app.is_gone(approved), "the approved delete")
    for each in (child, grandchild):
        assert delete(app, each, "--ignore-not-found", *disks.GARBAGE_COLLECTOR) == ""

    assert delete(app, detached, "--cascade=foreground") == ""
    assert HELD in delete(app, stray, *disks.GARBAGE_COLLECTOR)


def test_flux_replaces_a_database_that_has_no_release(rig, define):
    app = rig.app()
    cluster = define("postgresql.cnpg.io", "Cluster")
    database, by_hand = apply(app, cluster("pg")), apply(app, cluster("scratch"))
    marked = apply(app, merged(cluster("marked"), {"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "a"}}}))
    apply(app, disks.owned_by(database, disks.claim("pg-1")))
    disk = Disk(app, "pg-1")

    assert delete(app, by_hand) == ""
    assert HELD in delete(app, marked, "--dry-run=server")
    assert HELD in app.kubectl("delete", "namespace", app.namespace, "--dry-run=server", *FLUX, check=False).stderr
    assert HELD in delete(app, database, *FLUX)
    assert at_stake(app.hold("data-deleted")) == {"pg", "pg-1"}
    disk.assert_in_use()


def test_other_custom_resources_never_reach_the_gate(rig, define):
    app = rig.app()
    widget = define(f"{app.namespace}.example.com", "Widget")
    others = [apply(app, each) for each in (widget("a", size=1), widget("b") | {"spec": "text"})]
    settings = apply(app, define("aws.upbound.io", "ProviderConfig")("default"))
    rig.kill()

    assert [delete(app, each, *FLUX) for each in (*others, settings)] == ["", "", ""]
