"""Applications that are deleted, by a person, an ApplicationSet or a parent, and namespaces that are."""

import threading

from helmhold.model.base import is_terminating
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merged
from tests.argocd.application import CASCADE, annotated, database
from tests.argocd.server import API, ELSEWHERE, NAMESPACE
from tests.support import disks, objects
from tests.support.disks import Disk
from tests.support.intents import await_intent, intent

RULE = "manager-deleted"
# Every parent prunes as the same user, so two that did it at once would share a Hold.
_ONE_PRUNE = threading.Lock()


def _untouched(app, disk):
    assert not is_terminating(app.application())
    app.assert_objects_intact()
    disk.assert_in_use()


def _generate(app):
    """Has an ApplicationSet make the Application. Returns a function that sets the list of names."""

    def list_names(*names):
        template = {"metadata": {"name": "{{name}}"}, "spec": app.manifest()["spec"]}
        spec = {"generators": [{"list": {"elements": [{"name": name} for name in names]}}], "template": template}
        app.rig.apply(objects.within(NAMESPACE, objects.obj(API, "ApplicationSet", app.name, spec=spec)))

    revision = app.commit(database())
    list_names(app.name)
    app.await_synced(revision, database())
    return list_names


def _parent_of(app):
    parent, revision = app.another(), app.commit(database())
    parent.deploy([app.manifest(), objects.config()])
    app.await_synced(revision, database())
    return parent


def a_cascading_delete_is_approved_and_undone(app):
    app.deploy([*disks.postgres(), disks.claim()])
    listed, templated, password = Disk(app), Disk(app, "disk-store-0"), disks.password_of(app)
    assert "helmhold: held" in app.delete().stderr
    hold = app.hold(RULE)
    fates = {item["key"]["name"]: item["fate"] for item in hold["stakes"]["data"]}
    assert fates == {"data": "destroyed", "disk-store-0": "cut-off"}
    assert "Helm" not in app.shown(hold)
    _untouched(app, listed)

    app.answer("approve", hold)
    app.await_removed()
    listed.await_released()
    assert app.hold(RULE, "done") and len(app.holds()) == 1
    assert [each["claim"] for each in app.json("volumes", "-n", app.namespace)["volumes"]] == ["data"]

    app.cli("undo", app.name, "-n", app.namespace, "--yes")
    listed.assert_back()
    templated.assert_in_use()
    assert disks.password_of(app) == password
    assert all(app.live(each) for each in app.objects)
    assert app.application()["metadata"]["annotations"]["argocd.argoproj.io/skip-reconcile"] == "true"


def a_background_cascade_is_rejected_and_syncs_go_on(app):
    app.deploy(finalizers=[f"{CASCADE}/background"])
    disk = Disk(app)
    assert "helmhold: held" in app.delete().stderr
    hold = app.hold(RULE)
    app.await_synced(app.push([*database(), objects.config("more")]))
    app.answer("reject", hold)
    _untouched(app, disk)


def a_delete_that_only_runs_hooks_is_held(app):
    hook = merged(objects.config("hook"), {"metadata": {"annotations": {"argocd.argoproj.io/hook": "PostDelete"}}})
    revision = app.commit([objects.service(), hook])
    app.rig.kube.create(app.manifest(finalizers=()))
    app.await_synced(revision)
    assert "helmhold: held" in app.delete().stderr
    assert app.hold(RULE)["stakes"]["deleteHooks"] == ["PostDelete hooks"]


def harmless_deletes_need_no_answer(app):
    stateless, spared = app.another(), app.another()
    app.deploy(finalizers=())
    stateless.deploy(objects.stateless())
    spared.deploy([annotated(disks.claim(), "Delete=false"), objects.service()])
    both = [Disk(app), Disk(spared)]
    for each in (app, stateless, spared):
        assert each.delete().returncode == 0
    for each in (app, stateless, spared):
        each.await_removed()
        assert each.holds() == []
    app.assert_objects_intact()
    for disk in both:
        disk.assert_in_use()


def an_application_set_drops_it_and_it_is_handed_over(app):
    list_names = _generate(app)
    disk = Disk(app)
    list_names()
    hold = app.hold(RULE)
    assert f"ApplicationSet {NAMESPACE}/{app.name}" in hold["message"]
    _untouched(app, disk)

    app.answer("hand-over", hold)
    app.hold(RULE, "handed-over")
    assert not app.application()
    app.assert_objects_intact()
    app.upgrade(database(), "--install", "--take-ownership")
    disk.assert_in_use()


def a_sync_under_an_application_set_is_held_and_approved(app):
    _generate(app)
    disk = Disk(app)
    revision = app.push([objects.service()])
    hold = app.hold("sync-drops-data")
    _untouched(app, disk)
    app.answer("approve", hold)
    app.await_synced(revision)
    disk.await_released()


def a_parent_prunes_it_and_the_commit_is_reverted(app):
    parent = _parent_of(app)
    disk = Disk(app)
    with _ONE_PRUNE:
        parent.push([objects.config()])
        assert f"Application {parent.name}" in app.hold(RULE)["message"]
        parent.await_operation("Running", "Retrying")
        _untouched(app, disk)

        revision = parent.push([app.manifest(), objects.config()])
        app.hold(RULE, "withdrawn")
    parent.await_synced(revision)
    _untouched(app, disk)


def a_parent_is_deleted_and_one_approval_covers_its_child(app):
    parent = _parent_of(app)
    disk = Disk(app)
    assert "helmhold: held" in parent.delete().stderr
    hold = app.hold(RULE)
    _untouched(app, disk)
    parent.assert_objects_intact()

    app.answer("approve", hold)
    parent.await_removed()
    disk.await_released()
    assert app.hold(RULE, "done") and len(app.holds()) == 1


def its_namespace_is_deleted_and_that_is_undone(app):
    app.deploy(disks.postgres())
    disk = Disk(app, "disk-store-0")
    assert "helmhold: held" in app.kubectl("delete", "namespace", app.namespace, "--wait=false", check=False).stderr
    hold = app.hold("namespace-deleted")
    assert hold["release"] == app.name
    _untouched(app, disk)

    app.answer("approve", hold)
    app.hold("namespace-deleted", "done")
    disk.await_released()
    app.cli("undo", hold["id"], "--yes")
    disk.assert_back()


def the_namespace_of_argo_cd_itself_is_deleted(app):
    app.deploy()
    Disk(app)
    server = merged(
        objects.deployment("argocd-server", 0), {"metadata": {"labels": {"app.kubernetes.io/part-of": "argocd"}}}
    )
    app.rig.apply(objects.within(NAMESPACE, server))
    tried = app.kubectl("delete", "namespace", NAMESPACE, "--dry-run=server", check=False)
    assert f"Deleting namespace {NAMESPACE} takes" in tried.stderr


def it_is_handed_over_by_name_to_another_application(app):
    revision = app.deploy()
    disk = Disk(app)
    app.cli("hand-over", app.name, "-n", app.namespace, "--yes")
    app.hold("hand-over", "handed-over")
    assert not app.application()

    app.name += "-new"
    app.key = ObjectKey.of(app.rig.kube.create(app.manifest()))
    app.await_synced(revision)
    _untouched(app, disk)


def planned_work_lets_a_delete_through(app):
    app.deploy()
    disk = Disk(app)
    app.cli("allow", app.name, "-n", app.namespace, "--reason", "the shop closes", "--yes")
    assert app.delete().returncode == 0
    app.await_removed()
    disk.await_released()
    assert [hold["rule"] for hold in app.holds()] == ["planned-work"]


def in_another_cluster_a_sync_is_held_at_both_ends(app):
    """One helmhold plays both parts here, because it does not know that the other cluster is its own."""
    app.deploy(destination={"name": ELSEWHERE})
    disk = Disk(app)
    app.await_synced(app.push(database()[:-1]), database()[:-1])
    app.push([objects.service()])
    hold = app.hold("sync-drops-data")
    assert hold["releases"][0]["remote"] == ELSEWHERE
    _untouched(app, disk)

    app.answer("approve", hold)
    hold = app.hold("data-deleted")
    disk.assert_in_use()
    app.is_gone(objects.password())
    shown = app.shown(hold)
    assert "could not stop the rest of that sync" in shown and "Nothing was deleted" not in shown
    app.answer("approve", hold)
    disk.await_released()


def a_parent_prunes_it_and_has_the_intent_for_that(app):
    parent = _parent_of(app)
    disk = Disk(app)
    with _ONE_PRUNE:
        parent.push([objects.config(), intent(app.namespace, app.name)])
        app.await_removed()
    disk.await_released()
    await_intent(app.rig, app.namespace, "used")
    assert not app.alerts("(waiting)")
