import json
import shlex

from tests.support import objects
from tests.support.managers import HelmRelease

POLICY = """
dataKinds: [policy.example.com/Widget]
rules:
  - {namespaces: ["preview-*"], protect: never}
  - {labels: {tier: scratch}, protect: never}
  - {clusters: [another], protect: never}
  - {namespaces: ["trial-*"], mode: observe}
"""


def test_policy_by_namespace_pattern_label_and_kind(rig, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    rig.start("--policy", tmp_path / "policy.yaml")
    preview, scratch, trial, pinned = (
        rig.app(prefix="preview"),
        rig.app(),
        rig.app(prefix="trial"),
        rig.app(prefix="preview"),
    )
    scratch.kubectl("label", "namespace", scratch.namespace, "tier=scratch")
    for app in (preview, scratch, trial):
        app.install()
        app.uninstall()
        assert app.holds() == []
    assert trial.alert("would have held")
    assert preview.alerts() == scratch.alerts() == []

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
    rig.kill()
    unwatched.uninstall()
    assert unwatched.is_gone(objects.claim())


def test_doctor_fails_while_the_gate_is_down(rig):
    assert "Protection is live" in rig.cli("doctor").stdout
    rig.kill()
    assert "protection is not live" in rig.cli("doctor", exit_code=1).stderr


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
