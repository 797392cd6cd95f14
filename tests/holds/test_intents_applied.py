"""Intents in a cluster. Real Helm stands in for the controllers."""

import json
import re

import pytest

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import ApiError
from helmhold.model.base import annotations_of
from helmhold.model.keys import INTENT, NAMESPACE, ObjectKey
from helmhold.model.names import BYPASS, PROTECT, WRITTEN
from helmhold.sandbox.cluster import ADMIN
from helmhold.sandbox.processes import wait_for
from tests.managers.test_kustomization import progress
from tests.managers.test_kustomization_routes import AS_FLUX, GROUP, applied_by
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.support.intents import await_intent, intent, until_admitted, write
from tests.support.managers import ClusterSummary, HelmRelease, StandIn


def uninstall(app, *flags):
    until_admitted(lambda: app.uninstall("--ignore-not-found", *flags, check=False))


def test_helm_uninstalls_straight_after_the_intent_and_only_that_install(rig):
    app = rig.app()
    app.install([disks.claim(), objects.password()])
    disk, retire = Disk(app), intent(app.namespace)
    write(rig, retire)
    uninstall(app)
    disk.await_released()
    hold = app.hold(state="done")
    assert hold["snapshot"] in [each["id"] for each in app.snapshots()]
    said = f"Intent {app.namespace}/planned: Replaced"
    assert f"approve by {ADMIN} via intent: {said}" in app.alert("(done)")
    assert not app.alerts("(waiting)")

    def decisions():
        return [each for each in rig.json("audit", "-n", app.namespace)["entries"] if each["action"] == "decision"]

    assert [(each["by"], said in each["message"]) for each in wait_for(decisions, "the audit entry")] == [(ADMIN, True)]
    await_intent(rig, app.namespace, "used")
    assert app.kubectl("get", "intents", "--no-headers").stdout.split()[:4] == ["planned", "used", "remove", "db"]

    app.install()
    write(rig, retire)
    assert "was written before this install" in app.uninstall_is_refused().stderr
    app.kubectl("delete", "intent/planned")
    write(rig, retire)
    assert await_intent(rig, app.namespace, "used")["hold"] == hold["id"]
    assert f"Intent {app.namespace}/planned was used" in app.uninstall_is_refused().stderr
    app.assert_intact()


def test_a_greater_loss_is_held_until_an_intent_names_the_rest(rig):
    app = rig.app(helm=4)
    app.install([disks.claim("cache"), disks.claim("orders"), objects.service()])
    orders = Disk(app, "orders")
    write(rig, intent(app.namespace, action="drop", claims=["cache"]))
    gap = f"Intent {app.namespace}/planned does not cover PersistentVolumeClaim/orders."
    assert gap in app.upgrade([objects.service()], check=False).stderr
    assert gap in app.alert("(waiting)")
    assert await_intent(rig, app.namespace, "waiting")["writer"] == ADMIN
    orders.assert_in_use()

    write(rig, intent(app.namespace, action="drop", claims=["cache", "orders"]))
    app.hold(state="approved")
    app.upgrade([objects.service()])
    orders.await_released()
    await_intent(rig, app.namespace, "used")


def test_the_api_server_says_what_is_wrong_with_an_intent(rig):
    namespace = rig.app().namespace
    mistakes = [
        ({"action": "delete"}, 'supported values: "remove", "migrate", "drop"'),
        ({"action": "drop"}, "drop needs the claims or objects that may go"),
        ({"action": "migrate", "claims": ["data"]}, "migrate keeps all of the data"),
        ({"release": "shop/db"}, "must be one name in lower case"),
        ({"claims": ["data-*"]}, "must be one name in lower case"),
        ({"objects": ["db"]}, "must be Kind/name"),
        ({"reason": " "}, "must say why"),
        ({"expires": "tomorrow"}, "spec.expires"),
        ({"expires": None}, "spec.expires: Required value"),
    ]
    for spec, problem in mistakes:
        with pytest.raises(ApiError, match=re.escape(problem)):
            rig.kube.create(intent(namespace, spec=spec))
    misspelt = intent(namespace, claim=["data"])
    assert 'unknown field "spec.claim"' in write(rig, misspelt, verb="create", check=False).stderr

    assert "there is no release" in write(rig, intent(namespace)).stderr
    assert "There was no release" in await_intent(rig, namespace, "expired")["message"]
    assert "has expired" in write(rig, intent(namespace, expires="2020-01-01T00:00:00Z")).stderr
    assert await_intent(rig, namespace, "expired")["message"] == "Its time ran out."


def test_the_writer_cannot_be_forged_or_lost_and_speaks_only_for_what_it_could_delete(rig):
    app, tenant = rig.app(), rig.app().namespace
    app.install()
    rig.as_user("intent-writer", {"apiGroups": ["helmhold.dev"], "resources": ["intents"], "verbs": ["*"]})
    user = "system:serviceaccount:default:intent-writer"
    wait_for(lambda: not app.kubectl("auth", "can-i", "get", "intents", "--as", user, check=False).returncode, "RBAC")
    from_outside = intent(tenant, spec={"namespace": app.namespace})
    assert "may not delete release" in write(rig, from_outside, "--as", user, check=False).stderr

    def live():
        return rig.kube.get(ObjectKey.at(INTENT, "planned", tenant))

    gitops = ("--server-side", "--field-manager=gitops")
    write(rig, from_outside, *gitops)
    await_intent(rig, tenant, "waiting")
    before = live()
    write(rig, from_outside, *gitops, "--as", user)
    assert live() == before
    write(rig, from_outside, "--as", user, verb="replace")
    note = annotations_of(before)[WRITTEN]
    forged = json.dumps(json.loads(note) | {"by": "dana"})
    for annotation in (f"{BYPASS}=true", f"{WRITTEN}={forged}"):
        rig.sandbox.kubectl("annotate", "-n", tenant, "intent/planned", "--overwrite", annotation, "--as", user)
    assert annotations_of(live())[WRITTEN] == note

    write(rig, intent(app.namespace, annotations={WRITTEN: forged}, expires="2998-01-01T00:00:00Z"), "--as", user)
    assert await_intent(rig, app.namespace, "waiting")["writer"] == user
    app.kubectl("delete", "intent/planned")
    uninstall(app)
    await_intent(rig, tenant, "used")


def test_a_commit_deletes_a_helm_release_and_the_namespace_that_has_the_intent(rig):
    app = rig.app()
    app.install(disks.postgres())
    rig.app(name="web", namespace=app.namespace).install([objects.config()])
    disk, release = Disk(app, "disk-store-0"), HelmRelease(app)
    release.patch({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}})
    write(rig, intent(app.namespace))
    until_admitted(lambda: release.delete(check=False))
    assert not release.paused
    app.uninstall()
    release.patch({"metadata": {"finalizers": None}})
    until_admitted(
        lambda: app.kubectl("delete", "namespace", app.namespace, "--wait=false", "--ignore-not-found", check=False)
    )
    disk.await_released()
    wait_for(lambda: not rig.kube.get(ObjectKey.at(NAMESPACE, app.namespace)), "the namespace to go", 180)
    assert not rig.alerts(app.namespace, "(waiting)")


def test_sveltos_loses_the_release_that_the_intent_names_and_no_other(rig):
    app = rig.app()
    summary = ClusterSummary(app, into=f"{app.namespace}-there")
    _, cache = summary.entries
    write(rig, intent(app.namespace))
    summary.list_charts([cache])
    app.hold("chart-removed", "approved")
    summary.await_paused(False)
    summary.report([cache])
    app.hold(state="done")
    assert not rig.alerts(app.namespace, "(waiting)")
    summary.list_charts([])
    assert app.hold("chart-removed")["release"] == "cache"
    assert summary.paused


def test_a_rename_that_could_be_undone_is_paused_for_the_intent_that_wants_it_moved(rig):
    app = rig.app()
    app.install([disks.claim()])
    Disk(app)
    release = HelmRelease(app, labels={PROTECT: "undo"})
    assert "stored" not in release.apply("--dry-run=server", releaseName="orders").stderr
    write(rig, intent(app.namespace, action="migrate"))
    assert "would be stored" in release.apply("--dry-run=server", releaseName="orders").stderr


def renamed_by_a_commit_that_is_still_being_applied(rig, labels):
    app = rig.app()
    app.install([disks.claim()])
    Disk(app)
    rig.install_crds(objects.crd(GROUP, "Kustomization"))
    applier = StandIn(app, f"{GROUP}/v1", "Kustomization", {"prune": True}, "apps")
    applier.set_status(**progress("Detecting drift"))
    release = HelmRelease(app, labels=applied_by(app, "apps") | labels)
    release.apply(*AS_FLUX, releaseName="orders")
    assert release.paused
    wait_for(lambda: any(each.status.pause for each in holds_of(app)), "the Hold to be secured", 60)
    return app, applier, release


def holds_of(app):
    return Holds(app.rig.kube).with_data_in(app.namespace)


def test_an_intent_that_flux_applies_after_the_rename_has_it_migrated_and_nobody_is_asked(rig):
    """Under this label the policy would say yes to the uninstall, if it did not wait for the commit."""
    app, _, _ = renamed_by_a_commit_that_is_still_being_applied(rig, {PROTECT: "undo"})
    write(rig, intent(app.namespace, action="migrate"))
    app.alert("(migrating)")
    assert not app.alerts("(waiting)")
    assert await_intent(rig, app.namespace, "used")["hold"] == app.holds()[0]["id"]


def test_once_a_commit_with_no_intent_is_applied_a_person_is_asked_or_the_policy_says_yes(rig):
    asked, applier, _ = renamed_by_a_commit_that_is_still_being_applied(rig, {})
    staging, its_applier, release = renamed_by_a_commit_that_is_still_being_applied(rig, {PROTECT: "undo"})
    assert not asked.alerts()
    for each in (applier, its_applier):
        each.set_status(**progress("Running health checks"))
    assert "may have an Intent" not in asked.alert("(waiting)")
    release.await_paused(False)
    uninstall(staging)
    assert not staging.alerts()


def test_an_unchanged_intent_stops_nothing_while_the_gate_is_down(rig):
    app = rig.app()
    planned = intent(app.namespace)
    write(rig, planned)
    rig.kill()
    write(rig, planned)
    write(rig, planned, "--server-side", "--field-manager=gitops")
    write(rig, planned, verb="replace")
    write(rig, planned)
    forged = intent(app.namespace, annotations={WRITTEN: "{}"})
    for changed in (forged, intent(app.namespace, "cache"), intent(app.namespace, name="new")):
        assert "failed calling webhook" in write(rig, changed, check=False).stderr

    key = ObjectKey.at(INTENT, "planned", app.namespace)
    rig.kube.patch(key, {"metadata": {"finalizers": ["example.com/pruner"]}})
    app.kubectl("delete", "intents", "--all", "--wait=false")
    rig.kube.patch(key, {"metadata": {"finalizers": None}})
    assert not rig.kube.get(key)
