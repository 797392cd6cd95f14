"""helmhold's own Pods are replaced while somebody keeps trying to delete a database's claim."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.node import versions


def assert_upgrade_holds_every_delete(helmhold, version, database):
    upgraded = threading.Event()

    def keep_deleting():
        attempts = [database.delete_claim()]
        while not upgraded.wait(0.2):
            attempts.append(database.delete_claim())
        return attempts

    helmhold.load(version)
    old_pods = helmhold.pods()
    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(keep_deleting)
        try:
            helmhold.deploy(version)
            helmhold.await_gone(old_pods)
        finally:
            upgraded.set()

    hold = helmhold.await_hold(database.namespace)
    attempts = deleting.result()
    assert len(attempts) > 5
    # With no gate to answer, the delete would fail too, but the error would name no Hold.
    assert [each.stdout + each.stderr for each in attempts if hold["id"] not in each.stderr] == []
    database.assert_intact()
    helmhold.await_guarding()
    helmhold.as_oncall("reject", hold["id"])
    helmhold.await_no_hold(database.namespace)


def test_an_upgrade_to_a_new_tag_holds_every_delete(helmhold, working_tree, database):
    assert_upgrade_holds_every_delete(helmhold, dataclasses.replace(working_tree, tag="next"), database)


def test_an_upgrade_from_the_last_release_holds_every_delete(helmhold, working_tree, database):
    released = versions.released()
    helmhold.load(released)
    helmhold.remove()
    try:
        helmhold.deploy(released)
        assert_upgrade_holds_every_delete(helmhold, working_tree, database)
    finally:
        helmhold.deploy(working_tree)
