"""The CSI hostpath driver with its provisioner, which really make, mount and wipe volumes."""

from tests.node import controllers
from tests.node.commands import wait_for
from tests.node.machine import layout
from tests.support.csi import classes

_PROGRAMS = ("csi-hostpath", "csi-provisioner", "csi-node-driver-registrar")
needs_csi = controllers.needs(*_PROGRAMS)
needs_snapshots = controllers.needs(*_PROGRAMS, "csi-snapshotter", "snapshot-controller", "crds/snapshots")

STORAGE_CLASS = "csi-hostpath"

_DRIVER = "hostpath.csi.k8s.io"
_SOCKET = "/run/csi.sock"
_STATE = "var/lib/csi-hostpath"


class Csi:
    def __init__(self, node):
        self.node = node

    def start(self):
        storage = {"apiVersion": "storage.k8s.io/v1"}
        self.node.apply(
            storage | {"kind": "CSIDriver", "metadata": {"name": _DRIVER}, "spec": {"attachRequired": False}},
            storage | {"kind": "StorageClass", "metadata": {"name": STORAGE_CLASS}, "provisioner": _DRIVER},
        )
        self._start("csi-hostpath", f"--endpoint=unix://{_SOCKET}", f"--nodeid={layout.NAME}", f"--statedir=/{_STATE}")
        self._start(
            "csi-node-driver-registrar",
            f"--csi-address={_SOCKET}",
            f"--kubelet-registration-path={_SOCKET}",
            "--plugin-registration-path=/var/lib/kubelet/plugins_registry",
        )
        address = f"--csi-address={_SOCKET}"
        controllers.start(self.node, "csi-provisioner", address, namespace="kube-system", account="csi-provisioner")
        wait_for(self._is_registered, "the kubelet to know the CSI driver")

    def start_snapshots(self):
        definitions = controllers.folder() / "crds/snapshots"
        self.node.kubectl("apply", "--server-side", "--filename", definitions)
        self.node.kubectl("wait", "--for=condition=Established", "--filename", definitions)
        self.node.apply(*classes(_DRIVER))
        for program, *flags in (("snapshot-controller",), ("csi-snapshotter", f"--csi-address={_SOCKET}")):
            kubeconfig = f"--kubeconfig={layout.DISK}/pki/{program}.kubeconfig"
            controllers.start(self.node, program, kubeconfig, *flags, namespace="kube-system", account=program)
        for program in ("snapshot-controller", "csi-snapshotter"):
            wait_for(lambda program=program: self._has_logged(program, "Starting"), f"{program} to start")

    def has_snapshot(self, handle):
        return (self.node.disk / _STATE / f"{handle}.snap").exists()

    def _has_logged(self, program, text):
        return (self.node.disk / "logs" / f"{program}.log").exists() and text in self.node.log(program)

    def folder_of(self, volume):
        """Where the driver keeps the bytes of this PersistentVolume."""
        return self.node.disk / _STATE / volume["spec"]["csi"]["volumeHandle"]

    def _start(self, program, *flags):
        self.node.add_service(program, layout.CONTROLLERS / program, *flags)

    def _is_registered(self):
        found = self.node.get("csinode", layout.NAME)
        return found and found["spec"]["drivers"]
