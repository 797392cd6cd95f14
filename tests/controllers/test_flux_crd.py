"""Deleting the HelmRelease CRD while helm-controller runs. It takes every release, so it has a cluster to itself."""

import pytest

from helmhold.model.keys import CRD, ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.controllers.flux_changes import helm_release
from tests.controllers.release import PATIENCE

DEFINITION = ObjectKey.at(CRD, "helmreleases.helm.toolkit.fluxcd.io")


@pytest.fixture(autouse=True)
def _put_the_crd_back(home, flux):
    yield
    wait_for(lambda: not home.kube.get(DEFINITION), "the CRD to go", PATIENCE)
    flux.install_crds()
    flux.start("helm-controller")


def delete_crd(site):
    return site.kubectl("delete", "crd", DEFINITION.name, "--wait=false", check=False)


def test_without_helmhold_it_uninstalls(site, unguarded):
    site.install(helm_release(site.namespace))
    assert delete_crd(site).returncode == 0
    site.release.await_lost()


def test_with_helmhold_it_is_refused_until_approved(site, guarded):
    site.install(helm_release(site.namespace))
    assert "helmhold: held in Hold" in delete_crd(site).stderr
    hold = site.release.hold("crd-deleted")
    site.apply(helm_release(site.namespace, {"values": {"port": 6000}}))
    site.release.assert_upgraded(6000)
    site.await_ready()
    site.release.approve(hold)
    assert len(site.release.questions()) == 1
