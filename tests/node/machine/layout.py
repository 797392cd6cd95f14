"""The node's addresses, and its paths as its own processes see them. The files in config/ repeat some of them."""

from pathlib import Path

NAME = "node1"
ADDRESS = "10.77.0.1"
SERVICE_RANGE = "10.96.0.0/16"
KUBERNETES_SERVICE = "10.96.0.1"

# Folders of the machine are mounted under this one, because the node's own /tmp or /var/lib may hide them.
MOUNTS = Path("/run/node")
DISK = MOUNTS / "disk"
CONFIG = MOUNTS / "config"
KUBERNETES = MOUNTS / "kubernetes"
RUNTIME = MOUNTS / "runtime"
# This one is there only if HELMHOLD_CONTROLLERS is set.
CONTROLLERS = MOUNTS / "controllers"
