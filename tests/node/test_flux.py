"""`helmhold migrate` under real Flux, which waits for real Pods."""

import json

from tests.node.flux import needs_flux

pytestmark = needs_flux

# The new release draws a new password, and is Ready only once its probe has logged in.
CARELESS = {"looksUpPassword": False}


def test_a_renamed_release_keeps_its_rows_and_its_password(helmhold, flux, new_database):
    database = new_database()
    flux.declare(database.namespace, "database", releaseName="orders", values=CARELESS)
    flux.await_ready(database.namespace, "database")
    database.start_writing()
    started = database.started_at()

    flux.declare(database.namespace, "database", releaseName="billing", values=CARELESS)
    hold = helmhold.await_hold(database.namespace, offering="migrate")
    database.assert_intact()
    assert database.started_at() == started

    ended = json.loads(helmhold.as_oncall("migrate", hold["id"], "--yes", "--output=json").stdout)
    assert ended["state"] == "migrated"
    assert "billing is Ready" in ended["outcome"]["reason"]
    database.release = "billing"
    database.assert_intact()
    flux.await_ready(database.namespace, "database")
    assert [each["metadata"]["name"] for each in database.get("persistentvolumeclaims")["items"]] == [database.claim]


def test_a_helm_release_with_a_new_name_gets_the_rows_and_the_password(helmhold, flux, new_database):
    database = new_database()
    flux.declare(database.namespace, "orders", values=CARELESS)
    flux.await_ready(database.namespace, "orders")
    database.start_writing()

    # A Kustomization applies first, and then prunes.
    flux.declare(database.namespace, "billing", values=CARELESS)
    assert "helmhold: held" in database.kubectl("delete", "helmrelease", "orders", exit_code=1).stderr
    flux.await_ready(database.namespace, "billing")
    twins_volume = database.get("persistentvolumeclaim", "data-billing-postgres-0")["spec"]["volumeName"]
    hold = helmhold.await_hold(database.namespace, offering="migrate")
    assert hold["twin"]["name"] == "billing"
    database.assert_intact()

    ended = json.loads(helmhold.as_oncall("migrate", hold["id"], "--yes", "--output=json").stdout)
    assert ended["state"] == "migrated"
    assert "billing is Ready" in ended["outcome"]["reason"]
    database.release = "billing"
    database.assert_intact()
    flux.await_ready(database.namespace, "billing")
    assert [each["metadata"]["name"] for each in database.get("helmreleases")["items"]] == ["billing"]
    assert database.get("persistentvolume", twins_volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
