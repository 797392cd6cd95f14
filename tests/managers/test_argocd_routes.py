"""What real Argo CD cannot show here: a version before 3.4. The test stands in for its controller."""

import pytest

from helmhold.model.keys import ObjectKey
from helmhold.model.names import BYPASS
from helmhold.model.patches import merged
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.upgrades.test_on_a_cluster import balancer, give_address

AS_ARGO = ("--as", "system:serviceaccount:argocd:argocd-application-controller", "--as-group", "system:masters")


@pytest.fixture
def app(rig):
    crd = objects.crd("argoproj.io", "Application", ("v1alpha1",))
    del crd["spec"]["versions"][0]["subresources"]
    rig.install_crds(merged(crd, {"metadata": {"annotations": {BYPASS: "true"}}}))
    app = rig.app()
    yield app
    app.kubectl("patch", "application", app.name, "--type=merge", "-p", '{"metadata": {"finalizers": null}}')
    rig.kube.delete(ObjectKey.of(crd))


def make(app, *manifests):
    for manifest in manifests:
        key = ObjectKey.of(manifest)
        mark = {
            "argocd.argoproj.io/tracking-id": f"{app.namespace}_db:{key.group}/{key.kind}:{app.namespace}/{key.name}"
        }
        app.rig.apply(objects.within(app.namespace, merged(manifest, {"metadata": {"annotations": mark}})))


def report(app, synced=(), changing=(), pruned=(), options=(), is_syncing=True):
    states = [(synced, {"status": "Synced"}), (changing, {}), (pruned, {"requiresPruning": True})]
    resources = [
        dict(ObjectKey.of(objects.within(app.namespace, each))) | {"status": "OutOfSync"} | state
        for manifests, state in states
        for each in manifests
    ]
    spec = {"destination": {"namespace": app.namespace}, "syncPolicy": {"syncOptions": list(options)}}
    made = objects.obj("argoproj.io/v1alpha1", "Application", "db", spec=spec, status={"resources": resources})
    made["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io"]
    operation = {"operation": {"sync": {"prune": True, "syncOptions": list(options)}}} if is_syncing else {}
    app.rig.apply(objects.within(app.namespace, made | operation))


def delete(app, manifest, *flags):
    key = ObjectKey.of(manifest)
    return app.kubectl("delete", key.kind, key.name, "--wait=false", *AS_ARGO, *flags, check=False)


def test_a_sync_that_does_not_wait_cannot_prune_what_opens_the_data(app):
    store, password, unused = disks.stateful_set(), objects.password(), objects.password("unused")
    web = disks.mounting()
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "key"}}]
    key, claim = objects.password("key"), disks.claim()
    make(app, store, password, unused, web, key, claim)
    disk = Disk(app, "disk-store-0")
    Disk(app)

    def is_refused(manifest, **status):
        named = [each for name, manifests in status.items() if name != "options" for each in manifests]
        report(app, [each for each in (store, password, unused, web, key, claim) if each not in named], **status)
        result = delete(app, manifest, "--dry-run=server")
        assert not result.returncode or "helmhold" in result.stderr, result.stderr
        return bool(result.returncode)

    assert not is_refused(unused, pruned=[unused])
    assert is_refused(store, pruned=[store])
    assert is_refused(key, pruned=[key])
    assert is_refused(password)
    assert is_refused(password, pruned=[password], options=["Prune=false"])
    assert is_refused(password, pruned=[password], changing=[store, objects.password("other")])
    assert is_refused(password, pruned=[password], changing=[objects.password("password-2")])
    assert not is_refused(password, pruned=[password], changing=[store, objects.password("password-2")])
    assert not is_refused(store, changing=[store])

    report(app, [store, claim], pruned=[password])
    assert delete(app, password).returncode
    app.rig.answer("approve", app.hold("data-deleted"))
    app.is_gone(password)
    disk.assert_in_use()


def test_an_applications_own_delete_option_counts_only_where_the_version_reads_it(app):
    make(app, disks.claim())
    Disk(app)
    report(app, [disks.claim()], options=["Delete=false"], is_syncing=False)
    deletion = ("delete", "application", "db", "--dry-run=server")
    assert "helmhold" in app.kubectl(*deletion, check=False).stderr

    controller = objects.stateful_set("argocd-application-controller", 0)
    controller["spec"]["template"]["spec"]["containers"][0]["image"] = "argocd:v3.4.3"
    app.rig.apply(objects.within(app.namespace, controller))
    app.kubectl(*deletion)


def test_an_applications_address_is_held_from_a_person_and_not_halfway_through_a_sync(app):
    edge = balancer()
    make(app, edge)
    report(app, [edge], is_syncing=False)
    give_address(app)
    by_hand = app.kubectl("delete", "service/edge", "--dry-run=server", check=False)
    assert "gives up its LoadBalancer's address" in by_hand.stderr
    whole = app.kubectl("delete", "application/db", "--dry-run=server", check=False)
    assert "helmhold: held" in whole.stderr

    report(app, pruned=[edge])
    assert not delete(app, edge).returncode
    assert app.is_gone(edge)
