"""Each of these loses something, or stops harmless work, behind a gate that only refuses deletes."""

import json

import pytest

from helmhold.adapters.registration import owner_reference
from helmhold.model.base import created_at, utc_now
from helmhold.model.keys import DELETE_BLOCK, HOLD, ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.app import write_chart
from tests.support.managers import HelmRelease
from tests.support.migrations import Rename
from tests.support.table import one_per_helm, only_helm

ADMISSION = "admissionregistration.k8s.io/v1"


def webhook_configuration(name):
    return objects.obj(ADMISSION, "ValidatingWebhookConfiguration", name, webhooks=[])


def admission_policy(name):
    rule = {"apiGroups": ["none.example.com"], "apiVersions": ["v1"], "resources": ["x"], "operations": ["CREATE"]}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]}
    return objects.obj(ADMISSION, "ValidatingAdmissionPolicy", name, spec=spec)


@pytest.fixture(scope="module")
def policy_guard(shared_rig):
    """The API server starts a policy with a new parameter kind only at its next discovery, within 30 s."""
    primer = shared_rig.app()
    primer.install([objects.claim(), webhook_configuration(primer.namespace), objects.hook()])
    primer.uninstall_is_refused()
    probe = ("delete", "validatingwebhookconfiguration", primer.namespace, "--dry-run=server")
    wait_for(lambda: primer.kubectl(*probe, check=False).returncode, "the guard to start")


@only_helm(3)
def test_a_replaced_secret_an_adopted_config_map_and_a_hook_that_the_release_depends_on_survive(app, policy_guard):
    shared = objects.obj("v1", "Secret", "bootstrap", {"helm.sh/hook": "pre-install,pre-delete"})
    app.install([*objects.database(), objects.config("adopted"), objects.config("once-a-hook"), shared])
    app.uninstall_is_refused()
    # The Hold that the next attempt shares was opened while the gate still heard of all these.
    app.kubectl("annotate", "configmap/once-a-hook", "helm.sh/hook=pre-install")
    app.kubectl("replace", "-f", "-", stdin=json.dumps(objects.password()))
    only_the_label = {"annotations": None, "ownerReferences": [owner_reference(app.live(objects.claim()))]}
    app.rig.kube.patch(ObjectKey.of(app.live(objects.config("adopted"))), {"metadata": only_the_label})
    app.uninstall_is_refused()
    app.assert_objects_intact()
    assert app.live(shared)
    app.rig.answer("approve", app.hold())
    wait_for(lambda: not app.kubectl("delete", "configmap/once-a-hook", check=False).returncode, "a delete by hand")
    app.uninstall()
    assert app.is_gone(objects.password())


@only_helm(3)
def test_an_upgrade_may_drop_a_replaced_secret_that_a_refusal_guarded(app, policy_guard):
    app.install([objects.claim(), objects.password()])
    app.kubectl("replace", "-f", "-", stdin=json.dumps(objects.password()))
    app.uninstall_is_refused()
    by_hand = app.kubectl("delete", "-f", "-", stdin=json.dumps(objects.password()), check=False)
    assert f"helmhold show {app.hold()['id']}" in by_hand.stderr
    app.upgrade([objects.claim()])
    assert app.is_gone(objects.password())


def is_blocked(app, obj):
    return "helmhold" in app.kubectl("delete", "--dry-run=server", "-f", "-", stdin=json.dumps(obj), check=False).stderr


@only_helm(4)
def test_a_replaced_secret_is_guarded_for_as_long_as_its_hold_refuses(app, policy_guard):
    secret, kube = objects.password(), app.rig.kube
    app.install([objects.claim(), secret])
    app.kubectl("replace", "-f", "-", stdin=json.dumps(secret))
    app.uninstall_is_refused()
    hold = app.hold()
    app.rig.answer("approve", hold)
    wait_for(lambda: not is_blocked(app, secret), "the yes to lift the block")
    app.rig.answer("reject", hold)
    wait_for(lambda: is_blocked(app, secret), "the no to put it back")

    key = ObjectKey.at(DELETE_BLOCK, hold["id"])
    kube.delete(key)
    kube.patch(ObjectKey.at(HOLD, hold["id"]), {"metadata": {"annotations": {"example.com/look": "now"}}})
    wait_for(lambda: kube.get(key) and is_blocked(app, secret), "remediate to write the missing block")
    kube.delete(ObjectKey.at(HOLD, hold["id"]), orphan=True)
    wait_for(lambda: not is_blocked(app, secret), "the block to end with its Hold")


def test_a_migration_replaces_what_a_refusal_guarded(rig, policy_guard):
    move = Rename(rig, lambda name: [disks.claim(f"{name}-data"), objects.config(f"{name}-hooked")], ["before-data"])
    move.old.kubectl("annotate", "configmap/before-hooked", "helm.sh/hook=pre-install")
    move.old.uninstall_is_refused()
    assert rig.kube.get(ObjectKey.at(DELETE_BLOCK, move.hold["id"]))
    move.answer()
    assert "plans the migration" in move.install_when_resumed().stderr
    move.finish()
    assert move.old.is_gone(objects.config("before-hooked"))


@only_helm(4)
def test_a_charts_webhook_configuration_is_guarded_and_its_admission_policy_put_back(app, policy_guard):
    webhooks, policy = webhook_configuration(app.namespace), admission_policy(app.namespace)
    app.install([objects.claim(), webhooks, policy])
    app.remember_objects([objects.claim(), webhooks])
    app.uninstall_is_refused()
    app.assert_objects_intact()
    wait_for(lambda: app.live(policy), "the policy to be put back")
    app.upgrade([objects.claim(), webhooks, policy])

    app.uninstall_is_refused()
    app.rig.answer("approve", app.hold())
    app.uninstall()
    assert app.is_gone(webhooks)


@pytest.mark.parametrize("place", ["templates", "crds", "a subchart's crds"])
def test_deleting_a_crd_is_held_with_its_instances_counted(rig, place):
    app = rig.app()
    group = f"{app.namespace}.example.com"
    crd = objects.crd(group)
    if place != "templates":
        folder = app.chart if place == "crds" else write_subchart(app)
        (folder / "crds").mkdir()
        (folder / "crds" / "widget.yaml").write_text(json.dumps(crd))
    app.install([crd] if place == "templates" else [objects.config()])
    rig.await_kind(objects.kind_defined_by(crd))
    widgets = [objects.within(app.namespace, objects.obj(f"{group}/v1", "Widget", name)) for name in "abc"]
    rig.apply(*widgets)

    assert "helmhold: held" in app.kubectl("delete", "crd", crd["metadata"]["name"], check=False).stderr
    hold = app.hold("crd-deleted")
    assert hold["stakes"]["data"][0]["instances"] == 3
    assert hold["release"] == (None if "subchart" in place else "db")
    assert all(app.live(widget) for widget in widgets)
    rig.answer("approve", hold)
    assert app.is_gone(crd)
    app.hold("crd-deleted", "done")


def write_subchart(app):
    return write_chart(app.chart / "charts" / "sub", "sub")


def test_an_unused_crd_that_no_release_owns_can_be_deleted(rig):
    crd = objects.crd("unused.example.com")
    rig.install_crds(crd)
    assert rig.kube.delete(ObjectKey.of(crd))


def test_a_namespace_is_decided_once_for_every_release_in_it(rig):
    app = rig.app()
    app.install()
    neighbour = rig.app(name="store", namespace=app.namespace, driver="configmap")
    neighbour.install([objects.stateful_set()])
    claim_of_set = objects.claim("disk-store-0")
    wait_for(lambda: app.live(claim_of_set), "the StatefulSet's claim")

    assert "2 Helm releases" in app.kubectl("delete", "namespace", app.namespace, check=False).stderr
    hold = app.hold("namespace-deleted")
    assert {item["key"]["name"] for item in hold["stakes"]["data"]} == {"data", "disk-store-0"}
    assert app.snapshots()
    assert neighbour.snapshots()
    app.assert_intact()
    rig.answer("approve", hold)
    assert [app.hold(state="done")["id"]] == [each["id"] for each in app.holds()]


def test_a_namespace_with_no_data_goes_unasked(rig):
    app = rig.app()
    app.install(objects.stateless())
    app.kubectl("delete", "namespace", app.namespace, "--wait=false")
    app.uninstall(check=False)
    assert app.is_gone(objects.service())
    assert app.holds() == []


@only_helm(4)
def test_a_failed_first_install_that_adopted_an_older_claim_is_held(app):
    (claim,) = app.rig.apply(objects.within(app.namespace, objects.claim()))
    wait_until_a_later_second(claim)
    assert app.install([objects.claim(), objects.broken_service()], "--take-ownership", check=False).returncode
    app.remember_objects([objects.claim()])
    app.uninstall_is_refused()
    app.assert_intact()


def wait_until_a_later_second(obj):
    """The API server's timestamps are in whole seconds."""
    wait_for(lambda: (utc_now() - created_at(obj)).total_seconds() > 1, "the next second")


@only_helm(4)
def test_objects_are_matched_by_the_manifest_when_their_metadata_lies(app):
    app.install()
    app.kubectl("annotate", "--overwrite", "service/db", "meta.helm.sh/release-name=another")
    app.kubectl("annotate", "pvc/data", "meta.helm.sh/release-name-", "meta.helm.sh/release-namespace-")
    app.kubectl("label", "pvc/data", "app.kubernetes.io/managed-by-")
    assert "helmhold: held" in app.kubectl("delete", "pvc/data", check=False).stderr
    app.uninstall_is_refused()
    app.assert_objects_intact()


def test_when_every_object_is_kept_the_history_and_hooks_are_still_refused(app):
    app.install([objects.kept(objects.claim()), objects.hook("post-delete")])
    app.upgrade()
    for flags in ((), ("--keep-history",)):
        app.uninstall_is_refused(*flags)
        assert app.history() == [(1, "superseded"), (2, "deployed")], flags
    app.assert_intact()


def test_scaling_down_a_set_that_deletes_its_claims_is_asked_about_under_always(app):
    app.install([objects.stateful_set(replicas=2, when_scaled="Delete")])
    app.kubectl("label", "namespace", app.namespace, "helmhold.dev/protect=always")
    second = objects.claim("disk-store-1")
    uid = wait_for(lambda: app.live(second), "the second claim")["metadata"]["uid"]
    smaller = [objects.stateful_set(replicas=1, when_scaled="Delete")]
    del smaller[0]["spec"]["replicas"]
    assert "helmhold: held" in app.upgrade(smaller, check=False).stderr
    hold = app.hold("upgrade-drops-data")
    assert [item["key"]["name"] for item in hold["stakes"]["data"]] == ["store", "disk-store-1"]
    assert app.live(second)["metadata"]["uid"] == uid
    app.rig.answer("approve", hold)
    app.upgrade(smaller)
    assert app.is_gone(second)


@only_helm(4)
def test_a_fix_forward_upgrade_deletes_and_prunes_during_a_refusal(app):
    shared_hook = objects.hook("pre-upgrade,pre-delete")
    app.install([*objects.database(), objects.config("old"), shared_hook])
    app.upgrade()
    app.uninstall_is_refused()
    assert "helmhold: held" in app.kubectl("delete", "configmap/old", check=False).stderr
    app.upgrade([*objects.database(), shared_hook], "--history-max", "2")
    assert app.is_gone(objects.config("old"))
    assert app.history() == [(2, "superseded"), (3, "deployed")]


def test_keep_is_read_from_the_live_object_on_upgrade_and_the_manifest_on_uninstall(app):
    app.install()
    app.kubectl("annotate", "pvc/data", "helm.sh/resource-policy=keep")
    app.uninstall_is_refused()
    app.upgrade([objects.service()])
    assert app.live(objects.claim())

    app.upgrade([objects.service(), objects.kept(objects.claim("second"))])
    app.kubectl("annotate", "pvc/second", "helm.sh/resource-policy-")
    assert "helmhold: held" in app.upgrade([objects.service()], check=False).stderr
    app.uninstall()
    assert app.live(objects.claim("second"))


def test_our_pause_is_lifted_before_an_approved_deletion(rig):
    app = rig.app()
    app.install(objects.stateless())
    release = HelmRelease(app)
    release.patch({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}})
    release.apply(releaseName="other")
    assert "helmhold: held" in release.delete(check=False).stderr
    rig.answer("approve", app.hold("manager-deleted"))
    terminating = wait_for(lambda: "deletionTimestamp" in (live := release.live())["metadata"] and live, "the delete")
    assert not terminating["spec"].get("suspend")
    app.uninstall()


class TestWithTheGateDown:
    @only_helm(4)
    def test_pods_rollouts_and_upgrades_that_delete_nothing_go_on_and_the_bypass_finishes_an_uninstall(self, app):
        hooks = [objects.hook("pre-upgrade", "migrate"), objects.hook("pre-upgrade,pre-delete")]
        data = [objects.claim(), objects.volume(app.namespace)]

        def web(image):
            return objects.deployment(image=image, revisionHistoryLimit=0, strategy={"type": "Recreate"})

        def names(kind):
            return set(app.kubectl("get", kind, "-o", "name").stdout.split())

        app.install([*data, web("web:1"), *hooks])
        first = wait_for(lambda: names("pods"), "a Pod")
        app.rig.kill()
        for image in ("web:2", "web:3"):
            app.upgrade([*data, web(image), *hooks], "--history-max", "2")
        wait_for(lambda: (now := names("pods")) and not now & first, "the rollout")
        app.kubectl("delete", "pods,replicasets", "--all")
        assert app.history() == [(2, "superseded"), (3, "deployed")]

        app.uninstall_is_refused()
        app.kubectl("label", "namespace", app.namespace, "helmhold.dev/bypass=true")
        app.kubectl("annotate", "pv", app.namespace, "helmhold.dev/bypass=true")
        app.uninstall()
        assert all(map(app.is_gone, data))

    @one_per_helm("driver", helm3="configmap", helm4="secret")
    def test_nothing_is_lost_and_the_mark_is_repaired_afterwards(self, app, driver):
        app.driver = driver
        app.install([*objects.database(), objects.hook()])
        app.rig.kill()
        app.uninstall_is_refused()
        app.uninstall_is_refused("--no-hooks")
        assert app.history() == [(1, "uninstalling")]
        app.rig.start()
        assert app.hold("uninstall")["snapshot"]
        assert app.history() == [(1, "deployed")]
        app.assert_intact()


def test_a_mark_that_the_gate_missed_is_found_in_another_namespace(rig):
    """As Flux does it: the records are in one namespace, and the objects and hooks in another."""
    storages = [rig.app(driver=driver) for driver in ("secret", "configmap")]
    for storage in storages:
        target = rig.app().namespace
        storage.install([objects.within(target, each) for each in (*objects.database(), objects.hook())])
    # With the holds unwritable, the gate has to let the mark through and go by the record alone.
    with rig.refusing_writes_to("holds"):
        for storage in storages:
            assert "no Hold could be written" in storage.uninstall_is_refused().stderr
            storage.uninstall_is_refused("--no-hooks")
            assert storage.history() == [(1, "uninstalling")]
            storage.assert_objects_intact()
    for storage in storages:
        storage.uninstall_is_refused()
        storage.hold()
        wait_for(lambda storage=storage: storage.history() == [(1, "deployed")], "the repair")
        storage.assert_objects_intact()
