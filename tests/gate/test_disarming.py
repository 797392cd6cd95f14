"""Protection does not end by accident, and `doctor` claims only what it has tried."""

import json
import sys
from functools import partial

from helmhold.adapters.agekeys import create_key_file
from helmhold.adapters.registration import live_webhooks
from helmhold.installation.doctor import check_earlier_snapshot
from helmhold.model.keys import ObjectKey
from helmhold.sandbox.processes import free_port, wait_for
from helmhold.settings import load_settings
from helmhold.wiring.trials import open_newest_snapshot
from tests.support import objects


def checks(rig, *flags, exit_code=0):
    return {each["name"]: each for each in rig.json("doctor", *flags, exit_code=exit_code)["checks"]}


def test_a_second_process_takes_over_only_when_told_to_and_the_first_says_so(rig, tmp_path):
    before, laptop = live_webhooks(rig.kube), {"HELMHOLD_STATE_DIR": str(tmp_path)}
    # A colleague's laptop has the same loopback address, and a certificate of its own.
    for url in (rig.gate_url, f"https://127.0.0.1:{free_port()}"):
        refusal = rig.cli("run", "--mode", "observe", "--gate-url", url, env=laptop, exit_code=1).stderr
        assert f"its gate answers, in enforce mode, at {rig.gate_url}" in refusal
        assert "--take-over" in refusal
    assert [each["webhooks"] for each in live_webhooks(rig.kube)] == [each["webhooks"] for each in before]
    rig.kill()
    assert (
        "may only be restarting"
        in rig.cli("run", "--mode", "observe", "--gate-url", url, env=laptop, exit_code=1).stderr
    )
    rig.start()

    alerts = len(rig.alerts("mode-changed (observe)"))
    command = [sys.executable, "-m", "helmhold", "run", "--mode", "observe", "--gate-url", url, "--take-over"]
    second = rig.sandbox.spawn("second", command, rig.env | rig.as_chart() | laptop)
    try:
        (alert,) = wait_for(lambda: rig.alerts("mode-changed (observe)")[alerts:], "the first one's alert")
        assert "Protection is off." in alert
        assert f"By system:serviceaccount:helmhold:helmhold Gate {url}" in alert
    finally:
        second.kill()
        rig.kill()
    # The second one is gone, so there is nobody to take over from.
    rig.start()

    def audited():
        return [entry["message"] for entry in rig.json("audit")["entries"] if entry["action"] == "mode"][-2:]

    changes = [
        f"the mode was changed to {mode}, by the gate at {at}"
        for mode, at in (("observe", url), ("enforce", rig.gate_url))
    ]
    wait_for(lambda: audited() == changes, "both changes in the audit log")


def test_doctor_fails_while_the_key_is_missing_or_the_store_takes_nothing(rig, tmp_path):
    key, trial = rig.state_dir / "key.txt", rig.state_dir / "store" / "snapshots" / "sandbox" / "doctor.trial"
    assert checks(rig)["snapshots"]["detail"].endswith("read back and decrypted")
    create_key_file(another := tmp_path / "another.txt")
    assert "does not open" in checks(rig, "--key-file", another, exit_code=1)["snapshots"]["detail"]
    elsewhere = checks(rig, "--key-file", key, "--store", tmp_path, exit_code=1)
    assert "does not have its trial snapshot" in elsewhere["snapshots"]["detail"]
    on_a_laptop = rig.json("doctor", "--key-file", another, env={"HELMHOLD_STATE_DIR": str(tmp_path)})["checks"][-1]
    assert on_a_laptop["partial"]

    app = rig.app()
    app.install()
    app.await_snapshot(1)
    # This is what `doctor` falls back on in a fleet.
    store = str(rig.state_dir / "store")
    for key_file, opens in ((key, True), (another, False)):
        settings = load_settings(store=store, key_file=key_file)
        assert check_earlier_snapshot(partial(open_newest_snapshot, settings, "sandbox")).ok is opens
    key.rename(away := tmp_path / "key.txt")
    try:
        assert "cannot read the key file" in checks(rig, exit_code=1)["snapshots"]["detail"]
        restart = rig.cli("run", "--gate-url", rig.gate_url, exit_code=2).stderr
        assert f"the snapshot key {key} is missing, and only it opens the snapshots" in restart
        assert not key.exists()
    finally:
        away.rename(key)

    # A folder where the file should be makes the write fail, even for root.
    trial.unlink()
    trial.mkdir()
    try:
        assert "cannot write to the store" in checks(rig, exit_code=1)["snapshots"]["detail"]
    finally:
        trial.rmdir()


def test_webhooks_that_the_platform_has_rewritten_are_reported_and_left_so(rig):
    assert "helmhold.dev" not in checks(rig)["coverage"]["detail"]
    managed = objects.obj("v1", "Namespace", rig.app().namespace)
    managed["metadata"]["labels"] = {"kubernetes.azure.com/managedby": "aks"}
    rig.apply(managed)
    before = live_webhooks(rig.kube)[-1]
    webhooks = json.loads(json.dumps(before["webhooks"]))
    # The first edit is AKS's, and the other two are Gardener's.
    left_out = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}
    webhooks[0]["namespaceSelector"]["matchExpressions"].append(left_out)
    webhooks[0] |= {"failurePolicy": "Ignore", "timeoutSeconds": 3}
    rewritten = rig.kube.patch(ObjectKey.of(before), {"webhooks": webhooks})
    try:
        coverage = checks(rig)["coverage"]
        assert coverage["partial"]
        assert managed["metadata"]["name"] in coverage["detail"].partition(";")[0]
        assert "changed to fail open: objects.helmhold.dev; given a shorter timeout: objects" in coverage["detail"]
        rig.settle()
        assert live_webhooks(rig.kube)[-1]["webhooks"] == rewritten["webhooks"]
        rig.kube.patch(ObjectKey.of(before), {"webhooks": webhooks[1:]})
        assert "was removed" in checks(rig, exit_code=1)["coverage"]["detail"]
    finally:
        rig.kube.patch(ObjectKey.of(before), {"webhooks": before["webhooks"]})
