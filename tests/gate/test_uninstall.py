"""`helm uninstall` of a release with data: stopped, announced, and answered."""

import json
import re
import time

from helmhold.sandbox.cluster import ADMIN
from tests.support import objects
from tests.support.table import one_per_helm, only_helm

STILL_BEING_WRITTEN = re.compile(r"#\d+$")


def test_uninstall_is_refused_and_nothing_is_lost(app):
    app.install([*objects.database(), objects.deployment()])
    result = app.uninstall_is_refused()
    hold = app.hold("uninstall")
    offered = [result.stderr.index(f"helmhold {command} {hold['id']}") for command in ("show", "reject", "approve")]
    assert offered == sorted(offered)
    assert "never" not in result.stderr
    lines, once = result.stderr.splitlines(), ("The release is being uninstalled", "helmhold show", "helmhold approve")
    assert [[n for n, line in enumerate(lines) if text in line] for text in once] == [[0], [2], [2]]
    assert app.history() == [(1, "deployed")]
    app.assert_intact()


@one_per_helm("event", helm3="post-delete", helm4="pre-delete")
def test_a_delete_hook_alone_is_reason_to_hold_and_does_not_run(app, event):
    app.install([*objects.stateless(), objects.hook(event)])
    app.uninstall_is_refused()
    assert app.hold()["stakes"]["deleteHooks"] == ["ConfigMap hook"]
    app.assert_intact()


def test_retries_are_one_hold_whose_one_alert_says_what_who_what_is_lost_and_the_way_out(rig):
    app = rig.app()
    rig.apply(objects.volume(app.namespace))
    app.install([objects.claim(storageClassName=app.namespace, volumeName=app.namespace), objects.service()])
    app.uninstall_is_refused()
    hold, alert = app.hold(), app.alert("uninstall (waiting)")
    for expected in (
        "Nothing was deleted",
        "The release is being uninstalled",
        ADMIN,
        f"PersistentVolumeClaim {app.namespace}/data (1Gi; volume {app.namespace}, reclaim policy Delete",
        f"{hold['snapshot']}, verified",
        "Volume data is not backed up",
        f"helmhold approve {hold['id']}",
        f"helmhold reject {hold['id']}",
    ):
        assert expected in alert
    assert hold["snapshot"] in [snapshot["id"] for snapshot in app.snapshots()]
    assert " ".join(rig.cli("show", hold["id"]).stdout.split()) == alert

    for _ in range(2):
        app.uninstall_is_refused()
    rig.settle()
    assert len(app.holds()) == len(app.alerts()) == 1
    header, row = (line.split() for line in rig.sandbox.kubectl("get", "holds", hold["id"]).stdout.splitlines())
    assert header == ["NAME", "STATE", "RULE", "NAMESPACE", "RELEASE", "REQUESTER", "SNAPSHOT", "AGE"]
    assert row[:-1] == [hold["id"], "waiting", "uninstall", app.namespace, "db", ADMIN, app.hold()["snapshot"]]


def test_approval_lets_it_finish_with_no_second_question(app):
    app.install([*objects.database(), objects.hook("pre-delete"), objects.hook("post-delete", "after")])
    app.uninstall_is_refused()
    assert app.rig.answer("approve", app.hold())["decision"]["by"] == ADMIN
    app.uninstall()
    assert app.is_gone(objects.claim())
    assert app.live(objects.hook())
    assert app.history() == []
    assert not app.hold(state="done")["outcome"]["unapproved"]
    assert len(app.holds()) == 1


def test_reject_keeps_the_release_and_a_later_approval_does_not_reach_its_reinstall(rig):
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    assert rig.answer("reject", app.hold())["state"] == "rejected"
    assert app.namespace not in rig.cli("holds").stdout
    app.uninstall_is_refused()
    app.assert_objects_intact()
    rig.answer("approve", app.hold())
    app.uninstall("--wait")
    assert app.is_gone(objects.claim())

    app.install()
    app.uninstall_is_refused()
    app.assert_objects_intact()


def test_a_controller_that_retries_after_a_rejection_stays_quiet(rig):
    app = rig.app()
    app.install()
    controller = ("--kube-as-user", "system:serviceaccount:ci:deployer", "--kube-as-group", "system:masters")
    app.uninstall_is_refused(*controller)
    rig.answer("reject", app.hold())
    assert f"{ADMIN} rejected it" in app.uninstall_is_refused(*controller).stderr
    rig.settle()
    assert [hold["state"] for hold in app.holds()] == ["rejected"]


@only_helm(4)
def test_a_failed_upgrade_alerts_once_and_the_uninstall_after_it_is_held(app):
    app.install(objects.stateless())
    app.fail_upgrade()
    assert "db 1.0.0, revision 1 (the upgrade to 2.0.0 failed)" in app.alert("upgrade-failed")
    app.fail_upgrade()
    app.uninstall_is_refused()
    (release,) = app.hold("uninstall-on-failure")["releases"]
    assert (release["chartVersion"], release["attemptedVersion"]) == ("1.0.0", "2.0.0")
    assert len(app.alerts("upgrade-failed")) == 1
    app.assert_intact()


def test_no_value_reaches_a_hold_an_alert_a_log_or_the_store_unencrypted(rig):
    app = rig.app()
    app.install()
    invalid = objects.obj("v1", "Service", "db", spec={"type": objects.SECRET_VALUE, "ports": [{"port": 1}]})
    assert objects.SECRET_VALUE in app.upgrade([*objects.database()[:2], invalid], check=False).stderr
    app.uninstall_is_refused()
    app.alert("(waiting)")
    assert objects.SECRET_VALUE not in rig.sandbox.kubectl("get", "holds", "-o", "json").stdout + rig.output()
    # Other tests damage their snapshots on purpose.
    folder = rig.state_dir / "store" / "snapshots" / rig.sandbox.name / app.namespace
    files = [path for path in folder.rglob("*") if path.is_file() and not STILL_BEING_WRITTEN.search(path.name)]
    assert files
    assert all(path.read_bytes().startswith(b"age-encryption.org/v1") for path in files)


def test_a_dry_run_gets_the_same_answer_and_writes_nothing(rig):
    app = rig.app()
    app.install()
    mark = json.dumps({"metadata": {"labels": {"status": "uninstalling"}}})
    result = app.kubectl("patch", "secret", "sh.helm.release.v1.db.v1", "-p", mark, "--dry-run=server", check=False)
    assert "(Forbidden)" in result.stderr
    assert app.holds() == []


def test_a_hostile_user_name_stays_text_in_the_terminal(rig):
    app = rig.app()
    app.install()
    app.uninstall_is_refused("--kube-as-user", "eve\u202e[bold]", "--kube-as-group", "system:masters")
    shown = rig.cli("show", app.hold()["id"]).stdout + rig.cli("holds").stdout + app.alert("(waiting)")
    assert "\u202e" not in shown
    assert shown.count("eve\\u202e[bold]") == 3


def test_an_old_failed_install_is_a_live_database_and_an_unused_approval_of_its_uninstall_expires(rig, tmp_path):
    (tmp_path / "policy.yaml").write_text("{cleanupWindow: 1s, approvalLasts: 2s}")
    rig.start("--policy", tmp_path / "policy.yaml")
    app = rig.app()
    assert app.install([objects.claim(), objects.broken_service()], check=False).returncode
    app.remember_objects([objects.claim()])
    time.sleep(2)
    app.uninstall_is_refused()

    rig.answer("approve", app.hold())
    app.hold(state="expired")
    app.uninstall_is_refused()
    assert app.hold()["decision"] is None
    app.assert_intact()
