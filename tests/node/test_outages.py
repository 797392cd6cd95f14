"""helmhold itself loses power, or has to leave its node."""

from tests.node.machine import layout


def test_an_open_hold_a_kept_volume_and_a_busy_database_survive_a_power_loss(node, helmhold, database, new_database):
    removed = new_database()
    removed.install()
    helmhold.uninstall_with_approval(removed)
    assert database.delete_claim().returncode == 1
    hold = helmhold.await_hold(database.namespace)
    started = database.started_at()

    node.cut_power()
    node.power_on()
    # The API server is back before any Pod is.
    assert "failed calling webhook" in database.delete_claim().stderr
    helmhold.await_guarding()

    database.assert_intact()
    assert database.started_at() != started
    assert hold["id"] in database.delete_claim().stderr
    helmhold.as_oncall("reject", hold["id"])
    helmhold.await_no_hold(database.namespace)

    helmhold.as_admin("undo", removed.release, "--namespace", removed.namespace, "--yes")
    removed.assert_intact()


def test_a_drain_of_the_only_node_ends(node, helmhold, database):
    try:
        node.kubectl("drain", layout.NAME, "--delete-emptydir-data", "--timeout=120s")
        assert node.get("pods", "--all-namespaces", f"--field-selector=spec.nodeName={layout.NAME}") is None
    finally:
        node.kubectl("uncordon", layout.NAME)
        helmhold.await_guarding()

    database.assert_intact()
    assert helmhold.open_holds(database.namespace) == []
