"""`undo` ends with every acknowledged row, and with the password that opens them."""

from helmhold.model.names import KEPT
from tests.node.commands import wait_for


def test_a_lost_cluster_s_database_comes_back_on_its_disk(node, helmhold, database):
    namespace, volume = database.namespace, database.get("persistentvolumeclaim", database.claim)["spec"]["volumeName"]
    store = helmhold.store_of_a_lost_cluster(database)

    # All that is left is the disk, and a store that is not the running helmhold's.
    node.kubectl("delete", "namespace", namespace, exit_code=1)
    hold = helmhold.await_hold(namespace)
    helmhold.as_oncall("approve", hold["id"], "--yes")
    wait_for(lambda: not node.get("namespace", namespace), "the namespace to go")
    database.await_gone()
    helmhold.await_no_hold(namespace)
    node.kubectl("delete", "hold", hold["id"])
    node.kubectl("annotate", "pv", volume, f"{KEPT}-")
    node.kubectl("delete", "pv", volume)
    assert volume not in node.kubectl("get", "pv", "--output=name").stdout

    flags = ("--namespace", namespace, "--store", store, "--cluster", "lost", "--yes")
    said = helmhold.as_admin("undo", database.release, *flags, exit_code=1)
    assert "must no longer use its disk" in said.stdout
    assert "the data was not checked" in said.stderr
    database.assert_intact()
    assert node.get("pv", volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def test_a_password_that_was_rotated_after_allow_is_the_one_that_comes_back(helmhold, database):
    release = (database.release, "--namespace", database.namespace)
    helmhold.as_admin("allow", *release, "--reason", "planned")
    database.rotate_password("rotated")
    database.uninstall()
    database.await_gone()

    helmhold.as_oncall("undo", *release, "--yes")
    database.assert_intact()
