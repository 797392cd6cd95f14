import json
import shlex

from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.managers import HelmRelease

POLICY = """
dataKinds: [policy.example.com/Widget]
rules:
  - {namespaces: ["preview-*"], protect: never}
  - {labels: {tier: scratch}, protect: never}
  - {clusters: [another], protect: never}
"""
BY_LABEL_ALONE = """
rules:
  - {labels: {tier: trial}, mode: observe}
  - {labels: {tier: ledger}, mode: observe, approvers: [finance]}
  - {namespaces: ["scratch-*"], protect: never}
"""
BY_NAME_AND_USER = """
rules:
  - {releases: ["ledger*"], approvers: [finance]}
  - {requesters: ["system:serviceaccount:*"], namespaces: ["preview-*"], protect: never}
  - {requesters: ["intern-*"], protect: always, approvals: 2}
  - {requesters: [tester], mode: observe}
"""


def test_policy_by_label_and_kind(rig, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    rig.start("--policy", tmp_path / "policy.yaml")
    scratch, pinned = rig.app(), rig.app(prefix="preview")
    scratch.kubectl("label", "namespace", scratch.namespace, "tier=scratch")
    scratch.install()
    scratch.uninstall()
    assert scratch.holds() == scratch.alerts() == []

    pinned.install(objects.stateless(), "--labels", "helmhold.dev/protect=always")
    pinned.uninstall_is_refused()
    pinned.assert_intact()

    rig.install_crds(objects.crd("policy.example.com"))
    custom = rig.app()
    custom.install([objects.obj("policy.example.com/v1", "Widget", name) for name in ("ledger", "replaced")])
    # That wipes Helm's label and annotations.
    custom.kubectl("replace", "-f", "-", stdin=json.dumps(custom.objects[1]))
    custom.uninstall_is_refused()
    custom.assert_intact()

    hooked = rig.app()
    hooked.install([objects.obj("policy.example.com/v1", "Widget", "backup", {"helm.sh/hook": "pre-upgrade"})])
    hooked.upgrade()
    rig.kill()
    hooked.upgrade()
    assert hooked.history()[-1] == (3, "deployed")


def await_claim(app, name):
    wait_for(lambda: (app.live(objects.claim(name)) or {}).get("status", {}).get("phase") == "Bound", "the claim")


def test_rules_for_releases_and_requesters(rig, tmp_path):
    (tmp_path / "policy.yaml").write_text(BY_NAME_AND_USER)
    rig.start("--policy", tmp_path / "policy.yaml")
    ci = ("--kube-as-user", "system:serviceaccount:ci:cleaner", "--kube-as-group", "system:masters")
    ledger, preview, observed, plain = rig.app(name="ledger"), rig.app(prefix="preview"), rig.app(), rig.app()
    ledger.install()
    ledger.uninstall_is_refused()
    assert [(each["approvers"], each["release"]) for each in ledger.hold()["quorums"]] == [(["finance"], "ledger")]

    preview.install([disks.claim(), disks.claim("second")])
    disk = disks.Disk(preview)
    await_claim(preview, "second")
    (row,) = rig.json("scan", "-n", preview.namespace)["inventory"]
    assert (row["protect"], row["source"], row["held"]) == ("always", "policy rule 3", True)
    dry_delete = ("delete", "pvc/second", "--dry-run=server")
    assert "held in Hold" in preview.kubectl(*dry_delete, *disks.GARBAGE_COLLECTOR, check=False).stderr
    preview.uninstall(*ci)
    disk.await_released()

    observed.install()
    observed.uninstall("--kube-as-user", "tester", "--kube-as-group", "system:masters")
    assert observed.alert("would have held")

    # The rule for interns does not reach somebody else's Hold.
    plain.install()
    plain.uninstall_is_refused()
    rig.answer("approve", plain.hold())
    plain.uninstall()
    rig.settle()
    assert preview.holds() == observed.holds() == []


def test_observe_mode_reports_once_changes_nothing_and_fails_open(rig):
    rig.start("--mode", "observe")
    assert rig.json("doctor")["mode"] == "observe"
    rig.cli("doctor", "--enforcing", exit_code=1)
    app, unwatched = rig.app(), rig.app()
    app.install()
    unwatched.install()
    release = HelmRelease(app)
    assert "observe mode" in release.apply(releaseName="other").stderr
    assert not release.paused
    app.uninstall()
    assert "PersistentVolumeClaim" in app.alert("release-name-changed (would have held)")
    rig.settle()
    assert len(app.alerts()) == 1
    assert app.holds() == []

    in_two_steps = rig.app()
    in_two_steps.install(disks.postgres())
    await_claim(in_two_steps, "disk-store-0")
    in_two_steps.uninstall("--wait")
    for step in (("namespace", in_two_steps.namespace, "--dry-run=server"), ("pvc", "disk-store-0", "--wait=false")):
        assert "would hold this" in in_two_steps.kubectl("delete", *step).stderr
    assert in_two_steps.alert("uninstall (would have held)")
    assert "was uninstalled earlier" in in_two_steps.alert("data-deleted (would have held)")
    assert in_two_steps.holds() == []
    rig.kill()
    unwatched.uninstall()
    assert unwatched.is_gone(objects.claim())


def test_observe_mode_reports_the_second_step_where_only_a_label_of_the_release_selected_the_rule(rig, tmp_path):
    (tmp_path / "policy.yaml").write_text(BY_LABEL_ALONE)
    rig.start("--policy", tmp_path / "policy.yaml")
    # Enforce mode would ask about a claim in a scratch namespace only for the sake of its release's approvers.
    for prefix, tier, is_reported in (("t", "trial", True), ("scratch", "ledger", True), ("scratch", "trial", False)):
        app = rig.app(prefix=prefix)
        app.install(disks.postgres(), "--labels", f"tier={tier}")
        await_claim(app, "disk-store-0")
        assert "would hold this" in app.uninstall("--wait").stderr
        warnings = app.kubectl("delete", "pvc", "disk-store-0", "--wait=false").stderr
        assert ("would hold this" in warnings, app.holds()) == (is_reported, [])


def test_teardown_removes_everything_and_lists_the_pauses_that_it_leaves(rig):
    app, failed = rig.app(), rig.app()
    app.install()
    failed.install()
    release, remediating = HelmRelease(app), HelmRelease(failed)
    release.apply(releaseName="other")
    failed.fail_upgrade()
    failed.uninstall_is_refused()
    app.hold()
    failed.hold()
    assert app.hold()["id"] in rig.cli("unpause", "helmrelease/db", "-n", app.namespace, "--yes", exit_code=1).stderr

    report = rig.json("teardown")
    assert "WebhookConfiguration" in report["removed"][0]
    kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies"
    assert "helmhold" not in rig.sandbox.kubectl("get", kinds, "-o", "name").stdout
    # helmhold is still running, and must not take the lost Holds for a reason to lift its pauses.
    remediating.apply(targetNamespace=failed.namespace)
    rig.settle()
    rig.kill()
    assert release.paused
    assert remediating.paused
    rig.cli("doctor", exit_code=1)

    (pause,) = (pause for pause in report["pauses"] if pause["release"] == f"{app.namespace}/db")
    rig.sandbox.kubectl(*shlex.split(pause["lift"])[1:])
    assert not release.paused
    app.uninstall()
