"""The delete of a Flux Kustomization, with the test standing in for the controllers."""

import pytest

from helmhold.model.base import is_terminating
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merged
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.support.managers import HelmRelease, StandIn

GROUP = "kustomize.toolkit.fluxcd.io"
AS_FLUX = ("--as", "system:serviceaccount:flux-system:kustomize-controller", "--as-group", "system:masters")


@pytest.fixture
def app(rig):
    rig.install_crds(objects.crd(GROUP, "Kustomization"))
    return rig.app()


def applied_by(app, name):
    return {f"{GROUP}/name": name, f"{GROUP}/namespace": app.namespace}


class Kustomization(StandIn):
    def __init__(self, app, name, *keys, labels=None, **spec):
        super().__init__(app, f"{GROUP}/v1", "Kustomization", {"prune": True} | spec, name, labels)
        self.patch({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}})
        self.report(*keys)

    def report(self, *keys, ready="True"):
        entries = [{"id": f"{key.namespace}_{key.name}_{key.group}_{key.kind}"} for key in keys]
        self.set_status(inventory={"entries": entries}, conditions=[{"type": "Ready", "status": ready}])

    def finish(self):
        self.patch({"metadata": {"finalizers": None}})


def prune(each, check=True):
    return each.app.kubectl("delete", each.resource, each.key.name, "--wait=false", *AS_FLUX, check=check)


def test_a_prune_is_held_until_it_is_reverted_and_one_approval_covers_a_whole_cascade(app):
    app.install([disks.claim(), objects.password()])
    disk = Disk(app)
    release = HelmRelease(app, labels=applied_by(app, "child"))
    release.patch({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}})
    child = Kustomization(app, "child", release.key, labels=applied_by(app, "root"))
    root = Kustomization(app, "root", labels=applied_by(app, "root"))
    root.report(root.key, child.key, ready="False")

    assert f"including {release.key}" in prune(child, check=False).stderr
    assert "Nothing was deleted" in app.alert("manager-deleted")
    assert not is_terminating(child.live()) and not release.paused
    root.report(root.key, child.key)
    assert app.hold(state="withdrawn")["outcome"]["reason"] == "the change was reverted in Git"

    assert root.delete(check=False).returncode
    hold = app.rig.answer("approve", app.hold())
    assert is_terminating(root.live())
    for deleted, finished in ((child, root), (release, child)):
        prune(deleted)
        finished.finish()
    app.rig.settle()
    app.uninstall()
    release.patch({"metadata": {"finalizers": None}})
    assert app.hold(state="done")["id"] == hold["id"]
    assert len(app.holds()) == 2
    disk.await_released()

    app.rig.cli("undo", hold["id"], "--yes")
    disk.assert_back()
    assert release.live()


def test_what_the_delete_of_a_kustomization_or_of_its_namespace_depends_on(app):
    app.install()
    home = app.rig.app()
    release = HelmRelease(app, labels=applied_by(home, "apps"))
    apps = Kustomization(home, "apps", release.key)

    def is_refused(*target):
        result = home.kubectl("delete", *target, "--dry-run=server", check=False)
        assert not result.returncode or "helmhold" in result.stderr
        return bool(result.returncode)

    assert is_refused("namespace", home.namespace)
    assert is_refused("crd", f"kustomizations.{GROUP}")
    release.patch({"metadata": {"annotations": {f"{GROUP}/prune": "disabled"}}})
    assert not is_refused("namespace", home.namespace)
    assert not is_refused(apps.resource, "apps")

    namespace = objects.obj("v1", "Namespace", app.namespace)
    app.rig.apply(merged(namespace, {"metadata": {"labels": applied_by(home, "apps")}}))
    apps.report(ObjectKey.of(namespace))
    assert f"including Namespace {app.namespace}" in apps.delete(check=False).stderr
    app.hold("manager-deleted")
    apps.apply(deletionPolicy="Orphan")
    apps.delete()
    apps.finish()
    assert not app.hold(state="withdrawn")["outcome"].get("unapproved")
    app.assert_intact()

    edge = Kustomization(home, "edge", release.key, kubeConfig={"secretRef": {"name": "edge"}})
    assert "in another cluster" in edge.delete(check=False).stderr
    app.rig.answer("approve", home.hold("manager-deleted"))
    assert is_terminating(edge.live())
    edge.finish()


def test_a_kustomization_with_nothing_protected_under_it_can_be_deleted(app):
    app.install(objects.stateless())
    apps = Kustomization(app, "apps", HelmRelease(app, labels=applied_by(app, "apps")).key)
    apps.delete()
    apps.finish()
    assert app.holds() == []
