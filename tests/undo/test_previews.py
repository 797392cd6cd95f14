"""A preview under Flux with `protect: undo` is torn down in any order. The test stands in for the controllers."""

import json

import pytest

from helmhold.gate.attempts.parts import as_deletion, namespace_deletion, part_of
from helmhold.model.base import is_terminating
from helmhold.model.case import Rule
from helmhold.model.history import history_in
from helmhold.model.keys import CLAIM, NAMESPACE, ObjectKey
from helmhold.model.names import ADMITTED
from helmhold.model.patches import merged
from helmhold.model.policy import Protection
from helmhold.model.record import Status, with_status
from helmhold.model.stakes import DataObject, Stakes, Tie
from helmhold.releases.shares import Guardian, releases_given
from helmhold.remediate import steps
from helmhold.remediate.next_step import next_step
from helmhold.remediate.outcomes import HoldFacts
from helmhold.sandbox.processes import wait_for
from tests.support import builders, disks, objects
from tests.support.disks import Disk
from tests.support.managers import HelmRelease
from tests.support.table import situations
from tests.undo.support import database, undo

SHOP = merged(objects.obj("v1", "Namespace", "shop"), {"metadata": {"uid": "object-1"}})


def claim(name, tie=None):
    return DataObject(key=ObjectKey.at(CLAIM, name, "shop"), uid=name, tie=tie)


@pytest.mark.parametrize("is_pruned", [False, True], ids=["deleted", "pruned"])
@pytest.mark.parametrize("others", [(), ("api",), ("web",)], ids=str)
def test_a_namespaces_hold_gives_a_claim_only_to_the_release_that_has_it(others, is_pruned):
    data = {"db": (claim("disk", Tie.TEMPLATED),)} | dict.fromkeys(others, ())
    parts = [
        part_of(Guardian(Protection(), builders.release(name)), Stakes(data=own), "prod", "dana")
        for name, own in data.items()
    ]
    attempt = namespace_deletion(SHOP, parts, Stakes(data=(claim("disk"), claim("scratch"))))
    if is_pruned:
        pruner = objects.within("flux-system", objects.obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "pr"))
        attempt = as_deletion(merged(pruner, {"metadata": {"uid": "pruner"}}), [attempt], Rule.MANAGER_DELETED, "")
    assert [each.name for each in releases_given([attempt.case], claim("disk").key)] == ["db"]
    assert releases_given([attempt.case], claim("scratch").key) == []


LEAVING = history_in([merged(builders.record(status="uninstalling"), {"metadata": {"annotations": {ADMITTED: ""}}})])


@situations(
    "automatic, status, facts, expected",
    {
        "the first release is leaving": (True, {}, {"history": LEAVING, "records_state": "a"}, steps.TakeSnapshot),
        "all went after the snapshot": (True, {"snapshot": "abc", "snapshot_of": "a"}, {}, steps.ApproveByPolicy),
        "all went before it": (True, {}, {}, steps.ApproveByPolicy),
        "that, and a person has to answer": (None, {}, {}, steps.SetStatus),
    },
)
def test_a_namespaces_hold_goes_on_while_its_releases_are_uninstalled(automatic, status, facts, expected):
    case = builders.deletion(Rule.NAMESPACE_DELETED, NAMESPACE, "shop", automatic=automatic)
    step = next_step(builders.hold(case, None, status=status), HoldFacts(deleted=SHOP, **facts), builders.NOW)
    assert isinstance(step, expected)
    assert automatic or step.fields["snapshot_error"]


def delete(app, key):
    """If the snapshot is slow the delete is refused, and helmhold carries it out."""
    app.kubectl("delete", f"{key.kind}.{key.group}".rstrip("."), key.name, "--wait=false", check=False)
    wait_for(lambda: not (live := app.rig.kube.get(key)) or is_terminating(live), f"the delete of {key}", 30)


def begin_uninstall(app):
    record = app.live(objects.obj("v1", "Secret", f"sh.helm.release.v1.{app.name}.v1"))
    marked = json.dumps(with_status(record, Status.UNINSTALLING, "Deletion in progress"))
    app.kubectl("replace", "--field-manager=helm-controller", "-f", "-", stdin=marked)


@pytest.mark.parametrize("namespace_goes", ["first", "in mid-uninstall", "last"])
def test_a_preview_goes_with_no_page_and_its_database_comes_back(rig, namespace_goes):
    db = rig.app()
    db.kubectl("label", "namespace", db.namespace, "helmhold.dev/protect=undo")
    disk, password = database(db, [disks.stateful_set()], "disk-store-0")
    api = rig.app(name="api", namespace=db.namespace)
    api.install([objects.service("api")])
    by_hand = objects.config("by-hand")
    rig.apply(*(objects.within(db.namespace, each) for each in (disks.claim("scratch"), by_hand)))
    scratch, namespace = Disk(db, "scratch"), ObjectKey.at(NAMESPACE, db.namespace)
    releases = [HelmRelease(db), HelmRelease(api, chartRef={"kind": "OCIRepository", "name": "api"})]
    for release in releases:
        release.patch({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}})

    if namespace_goes == "first":
        delete(db, namespace)
    for release in releases:
        delete(db, release.key)
    if namespace_goes == "in mid-uninstall":
        begin_uninstall(db)
        delete(db, namespace)
    for release in releases:
        # The namespace controller may get to the records first.
        release.app.uninstall(check=namespace_goes == "last")
        release.patch({"metadata": {"finalizers": None}})
    if namespace_goes == "last":
        delete(db, namespace)

    disk.await_released()
    scratch.await_released()
    booked = {(each["claim"], each["release"]) for each in disks.await_kept(db, 2)}
    assert booked == {("disk-store-0", "db"), ("scratch", None)}
    wait_for(lambda: {hold["state"] for hold in db.holds()} == {"done"}, "every Hold to end", 40)
    assert {hold["decision"]["via"] for hold in db.holds()} == {"policy"}
    assert "has no kept volumes" in rig.cli("purge", "api", "-n", db.namespace, "--yes").stdout
    assert rig.alerts(db.namespace) == []

    if namespace_goes == "first":
        rig.cli("undo", db.hold("namespace-deleted", "done")["id"], "--yes")
    else:
        undo(db)
    disk.assert_back()
    scratch.assert_back()
    assert disks.password_of(db) == password
    assert db.live(by_hand)


def test_two_managers_that_look_alike_are_no_rename_if_their_namespace_goes(rig):
    db = rig.app()
    db.kubectl("label", "namespace", db.namespace, "helmhold.dev/protect=undo")
    database(db, [disks.stateful_set()], "disk-store-0")
    other = rig.app(name="other", namespace=db.namespace)
    other.install([objects.service("other")])
    release, _ = HelmRelease(db), HelmRelease(other)
    assert "helmhold" in db.kubectl("delete", "helmrelease", release.key.name, "--dry-run=server", check=False).stderr
    db.kubectl("delete", "namespace", db.namespace, "--dry-run=server")
