"""Commits that bring their own Intent, applied by the real Flux controllers."""

import pytest

from helmhold.model.keys import INTENT, NAMESPACE, ObjectKey
from helmhold.model.names import PROTECT
from helmhold.sandbox.processes import wait_for
from tests.controllers.flux_changes import OTHER, helm_release, other_namespace
from tests.controllers.moved import DATABASE, Database
from tests.controllers.release import PATIENCE
from tests.support import objects
from tests.support.intents import await_intent, intent

pytestmark = pytest.mark.usefixtures("guarded")

NAMED = {"releaseName": "db"}
NO_HOOK = {"values": {"deleteHook": False}}


def installed(site, *manifests, namespace=None):
    site.chart = DATABASE
    site.publish()
    site.commit(*manifests)
    site.follow_git()
    wait_for(site.live, "the HelmRelease", PATIENCE)
    site.await_ready()
    return Database(site.rig, namespace or site.namespace, "db-db")


def await_migrated(site):
    wait_for(lambda: [each["state"] for each in site.rig.holds(site.namespace)] == ["migrated"], "the move", PATIENCE)


def questions(site):
    return site.rig.alerts(site.namespace, "(waiting)")


def test_one_commit_renames_a_helm_release_and_nobody_is_asked(site):
    database = installed(site, helm_release(site.namespace))
    planned = intent(site.namespace, action="migrate")
    site.commit(helm_release(site.namespace, name="orders"), planned)
    await_migrated(site)
    database.assert_at(site.namespace, "orders-db")
    site.await_gone()
    assert not questions(site)

    await_intent(site.rig, site.namespace, "used")
    key = ObjectKey.at(INTENT, "planned", site.namespace)
    before = site.rig.kube.get(key)
    site.commit(helm_release(site.namespace, {"values": {"port": 6000}}, name="orders"), planned)
    database.await_port(6000)
    site.reconcile_kustomization()
    assert site.rig.kube.get(key) == before


def in_staging(site):
    """With its delete hook, the uninstall could not be undone and would be held in any case."""
    database = installed(site, helm_release(site.namespace, NAMED, NO_HOOK))
    site.kubectl("label", "namespace", site.namespace, f"{PROTECT}=undo")
    return database, helm_release(site.namespace, {"releaseName": "orders"}, NO_HOOK)


def test_one_commit_changes_the_release_name_and_its_intent_outweighs_protect_undo(site):
    database, renamed = in_staging(site)
    site.commit(renamed, intent(site.namespace, action="migrate"))
    await_migrated(site)
    database.assert_at(site.namespace, "orders-db")
    assert not questions(site)


def test_with_no_intent_that_commit_goes_ahead_unasked(site):
    site.commit(in_staging(site)[1])
    site.rig.await_hold(site.namespace, state="done", timeout=PATIENCE)
    assert (site.suspended, site.rig.alerts(site.namespace)) == (False, [])


def test_one_commit_retires_a_release_with_the_namespace_that_has_the_intent(site):
    home = other_namespace(site.namespace)
    release = helm_release(site.namespace, NAMED, {"targetNamespace": OTHER})
    database = installed(site, objects.obj("v1", "Namespace", home), release, namespace=home)
    site.commit(intent(home))
    site.await_gone()
    wait_for(lambda: not site.rig.kube.get(ObjectKey.at(NAMESPACE, home)), "the namespace to go", PATIENCE)
    for disk in database.disks:
        disk.await_released()
    assert not questions(site)
