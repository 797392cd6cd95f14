"""A volume goes back to reclaim policy Delete only when no delete of its claim can still go through unasked."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from helmhold.sandbox.processes import wait_for
from tests.support import disks
from tests.support.disks import Disk
from tests.support.webhooks import another_webhook


@pytest.fixture
def disk(rig):
    app = rig.app()
    app.install([disks.claim()])
    disk = Disk(app)
    rig.cli("allow", "db", "-n", app.namespace, "--reason", "clean-up")
    return disk


def test_a_delete_that_another_webhook_refuses_leaves_the_volume_as_it_was(disk, tmp_path):
    with another_webhook(disk.app, tmp_path, allows=False):
        assert "not today" in disk.app.kubectl("delete", "pvc/data", check=False).stderr
    assert disk.policy == "Retain"
    disks.backdate(disk)
    wait_for(lambda: disk.policy == "Delete", "the volume to be given back")
    disk.assert_back()


def test_a_delete_that_stalls_until_the_volume_was_given_back_has_it_kept_again(disk, tmp_path):
    with ThreadPoolExecutor() as pool, another_webhook(disk.app, tmp_path, allows=True) as may_answer:
        may_answer.clear()
        deleting = pool.submit(disk.app.kubectl, "delete", "pvc/data")
        wait_for(lambda: disk.policy == "Retain", "the gate to admit the delete")
        disks.backdate(disk)
        wait_for(lambda: disk.policy == "Delete", "the volume to be given back")
        may_answer.set()
        deleting.result()
    disk.await_released()
