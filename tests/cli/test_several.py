"""One answer for several Holds. tests/fleet has the same across two clusters."""

import json

from helmhold.sandbox.processes import free_port
from tests.support import objects


def held(rig):
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    return app, app.hold(state="waiting")["id"]


def test_several_holds_get_one_question_and_a_mistake_changes_nothing(rig, tmp_path):
    (first, first_id), (second, second_id), (other, other_id) = held(rig), held(rig), held(rig)

    assert "no Hold typo" in rig.cli("approve", first_id, "typo", "--yes", exit_code=2).stderr
    declined = rig.cli("approve", first_id, second_id, stdin="n\n", exit_code=1).stderr
    assert declined.count("Approve 2 Holds in 1 cluster?") == 1
    assert first.namespace in declined
    assert second.namespace in declined
    assert other.namespace not in declined
    assert [app.hold()["decision"] for app in (first, second)] == [None, None]

    config = rig.sandbox.kubeconfig.read_text().replace(f'"{rig.sandbox.name}"', '"gone"')
    (tmp_path / "gone").write_text(config.replace(rig.sandbox.url, f"https://127.0.0.1:{free_port()}"))
    both = {"KUBECONFIG": f"{rig.sandbox.kubeconfig}:{tmp_path / 'gone'}"}
    arguments = ("approve", first_id, second_id, "--same-cause", "--all-contexts", "--yes", "-o", "json")
    answered = json.loads(rig.cli(*arguments, env=both, exit_code=2).stdout)
    assert {hold["id"]: hold["state"] for hold in answered["holds"]} == {first_id: "approved", second_id: "approved"}
    assert list(answered["errors"]) == ["gone"]
    first.uninstall()
    assert first.is_gone(objects.claim())
    first.hold(state="done")

    assert "nothing was changed" in rig.cli("reject", other_id, first_id, exit_code=1).stderr
    assert other.hold()["decision"] is None
