"""The Undo button, from the click to the data."""

from pyrage.x25519 import Identity

from helmhold.adapters.cluster_key import SECRET_NAME
from helmhold.model.keys import SECRET, ObjectKey
from tests.infra import chart
from tests.support.slack import APPROVER, SECOND_APPROVER
from tests.undo.support import ask, assert_whole, removed


def test_the_button_in_slack_and_a_snapshot_from_before_the_key(rig, slack):
    rig.start(env=slack.socket_env)
    app, disk, password, _ = removed(rig)
    done = slack.await_message(f"{app.namespace}/db: uninstall", "Done:")

    key = ObjectKey.at(SECRET, SECRET_NAME, chart.NAMESPACE)
    own = rig.kube.get(key)["data"]
    rig.kube.patch(key, {"stringData": {"key.txt": str(Identity.generate())}})
    try:
        assert "only the fleet's key" in ask(app, "--yes", exit_code=2).stderr
        alone = rig.cli("undo", "data", "-n", app.namespace, "--yes", env=rig.as_approver(), exit_code=2)
        assert "only the fleet's key" in alone.stderr
        slack.send(slack.click(done, "Undo", user=SECOND_APPROVER))
        assert slack.await_reply("only the fleet's key").user == SECOND_APPROVER
    finally:
        rig.kube.patch(key, {"data": own})

    slack.send(slack.click(done, "Undo"))
    slack.await_message(": undo", "Done: it is back", APPROVER)
    assert_whole(app, disk, password)
