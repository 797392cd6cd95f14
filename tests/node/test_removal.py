"""The main job: a removal is held, a person answers, and a wrong yes is taken back."""

from helmhold.writing.readiness import is_ready
from tests.node.commands import wait_for


def test_a_held_uninstall_leaves_the_database_serving_and_upgradable(node, helmhold, database):
    started = database.started_at()

    refusal = database.uninstall(exit_code=1).stderr
    hold = helmhold.await_hold(database.namespace)
    assert hold["release"] == database.release, refusal
    database.assert_intact()

    helmhold.as_oncall("reject", hold["id"])
    helmhold.await_no_hold(database.namespace)
    database.upgrade()
    database.assert_intact()
    assert database.started_at() == started


def test_an_approved_uninstall_is_undone_by_on_call(helmhold, database):
    helmhold.uninstall_with_approval(database)

    helmhold.as_oncall("undo", database.release, "--namespace", database.namespace, "--yes")
    database.assert_intact()
    assert helmhold.kept_claims(database.namespace) == []
    database.upgrade()
    database.assert_intact()


def test_a_namespace_s_deletion_is_held_and_then_approved_and_undone(node, helmhold, database):
    refusal = node.kubectl("delete", "namespace", database.namespace, exit_code=1).stderr
    hold = helmhold.await_hold(database.namespace)
    assert hold["id"] in refusal
    database.assert_intact()

    helmhold.as_oncall("approve", hold["id"], "--yes")
    wait_for(lambda: not node.get("namespace", database.namespace), "the namespace to go")
    database.await_gone()
    assert helmhold.kept_claims(database.namespace) == [database.claim]

    helmhold.as_admin("undo", hold["id"], "--yes")
    database.assert_intact()


def test_a_reinstall_with_a_new_password_is_replaced(helmhold, database):
    first = database.get("secret", database.name)["data"]
    helmhold.uninstall_with_approval(database)
    database.install_without_writing()
    assert database.get("secret", database.name)["data"] != first

    undo = ("undo", database.release, "--namespace", database.namespace, "--yes")
    assert "--replace" in helmhold.as_admin(*undo, exit_code=1).stderr
    helmhold.as_admin(*undo, "--replace")

    # Exit 0 has promised this, so nothing waits for it.
    pods = database.get("pods")["items"]
    assert [is_ready(pod) for pod in pods] == [True, True]
    database.assert_intact()
    assert helmhold.kept_claims(database.namespace) == [database.claim]
