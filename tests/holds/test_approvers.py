"""The API server, not helmhold, vouches for who answered."""

import json

import pytest

APPROVER = {"apiGroups": ["helmhold.dev"], "resources": ["holds"], "verbs": ["get", "list", "patch"]}


@pytest.fixture
def held(rig):
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    return app


@pytest.fixture
def unsaveable(rig):
    app = rig.app()
    folder = rig.state_dir / "store" / "snapshots" / rig.sandbox.name / app.namespace
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.write_text("a file where the store needs a folder")
    yield app
    folder.unlink()


def patch_hold(rig, hold, spec, env=None):
    command = ("patch", "holds", hold["id"], "--type=merge", "-p", json.dumps({"spec": spec}))
    return rig.sandbox.run(rig.sandbox.binaries.program("kubectl"), *command, check=False, env=env)


def approval(by):
    return {"decision": {"answer": "approve", "by": by, "at": "2099-01-01T00:00:00Z"}}


def test_an_approver_needs_nothing_but_holds_and_is_named_by_the_api_server(rig, held):
    hold = rig.json("approve", held.hold()["id"], "--yes", env=rig.as_user("oncall", APPROVER))
    assert hold["decision"]["by"] == "system:serviceaccount:default:oncall"


def test_nobody_answers_in_anothers_name_without_the_relay_verb(rig, held):
    result = patch_hold(rig, held.hold(), approval("the-boss"), rig.as_user("oncall", APPROVER))
    assert "must be your own user name" in result.stderr
    held.uninstall_is_refused()
    relay = rig.as_user("relay", APPROVER | {"verbs": [*APPROVER["verbs"], "relay"]})
    assert patch_hold(rig, held.hold(), approval("the-boss"), relay).returncode == 0


def test_the_case_cannot_be_edited(rig, held):
    for edit in ({"stakes": {"data": []}}, {"release": None}, {"deleted": {"kind": "X", "name": "y"}}):
        assert "cannot be edited" in patch_hold(rig, held.hold(), edit).stderr


def test_without_a_snapshot_the_alert_goes_out_and_approval_needs_a_recorded_override(rig, unsaveable):
    app = unsaveable
    app.install()
    app.uninstall_is_refused()
    hold = app.hold()
    assert hold["snapshot"] is None
    assert "Snapshot FAILED" in app.alert("(waiting)")
    assert "no verified snapshot" in rig.cli("approve", hold["id"], "--yes", exit_code=1).stderr
    assert "no verified snapshot" in patch_hold(rig, hold, approval("sandbox-admin")).stderr
    rig.cli("approve", hold["id"], "--yes", "--without-snapshot", exit_code=2)
    assert rig.answer("approve", hold, "--without-snapshot", "--reason", "disposable")["decision"]["withoutSnapshot"]
    app.uninstall()


def test_approve_asks_first_and_no_answer_means_no(rig, held):
    hold = held.hold()
    assert "Uninstall the release?" in rig.cli("approve", hold["id"], stdin="n\n", exit_code=1).stderr
    assert "--yes" in rig.cli("approve", hold["id"], stdin="", exit_code=2).stderr
    assert held.hold()["decision"] is None
    rig.cli("approve", hold["id"], stdin="y\n")
    assert "already approved" in rig.cli("approve", hold["id"], "--yes", exit_code=1).stderr


def test_a_missing_permission_is_one_line(rig):
    (line,) = rig.cli("holds", env=rig.as_user("nobody"), exit_code=2).stderr.splitlines()
    assert "missing permission" in line
    assert 'cannot list resource "holds"' in line


def test_part_of_an_id_is_never_acted_on(rig, held):
    hold = held.hold()
    assert hold["id"] in rig.cli("approve", hold["id"][:-1], "--yes", exit_code=2).stderr
    assert held.hold()["decision"] is None
