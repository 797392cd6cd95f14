"""Keeping a volume, where a real CSI driver would otherwise wipe it."""

from tests.node.commands import wait_for
from tests.node.csi import STORAGE_CLASS, needs_csi

pytestmark = needs_csi


def test_the_driver_wipes_a_kept_volume_only_when_it_is_purged(node, helmhold, csi, new_database):
    database = new_database()
    database.install(storageClass=STORAGE_CLASS)
    volume = database.get("persistentvolumeclaim", database.claim)["spec"]["volumeName"]
    data = csi.folder_of(node.get("persistentvolume", volume)) / "postgres"

    helmhold.uninstall_with_approval(database)
    helmhold.as_admin("undo", database.release, "--namespace", database.namespace, "--yes")
    database.assert_intact()
    assert database.get("persistentvolumeclaim", database.claim)["spec"]["volumeName"] == volume
    assert node.get("persistentvolume", volume)["spec"]["persistentVolumeReclaimPolicy"] == "Delete"

    helmhold.uninstall_with_approval(database)
    assert data.exists()
    helmhold.as_admin("purge", database.release, "--namespace", database.namespace, "--yes")
    wait_for(lambda: not data.exists() and not node.get("persistentvolume", volume), "the driver to wipe the volume")
