"""What the node needs of the machine, checked before anything is downloaded or started."""

import os
import platform
import shutil
import sys
from pathlib import Path

from tests.node.commands import run

_PROGRAMS = ("apt-get", "dpkg-deb", "mount", "nsenter", "setpriv", "unshare")
NAMESPACES = ("--mount", "--net", "--pid", "--uts", "--ipc")

# Each is tried in namespaces that end with it.
_KERNEL_FEATURES = {
    "new namespaces and mounts": "mount -t tmpfs tmpfs /run",
    "overlayfs": "mount -t tmpfs tmpfs /run && cd /run && mkdir a b c && mount -t overlay -o lowerdir=a:b overlay c",
    "bridge netfilter (modprobe br_netfilter)": "echo 1 > /proc/sys/net/bridge/bridge-nf-call-iptables",
}


def unmet_requirement():
    """Why this machine cannot run the node, or None."""
    if sys.platform != "linux":
        return "it needs Linux"
    if os.geteuid() != 0:
        return "it needs root, to make namespaces, mounts and cgroups"
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        return "it needs Debian 12, from whose packages it makes the images"
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        return f"it needs these programs: {', '.join(missing)}"
    for feature, trial in _KERNEL_FEATURES.items():
        result = run("unshare", *NAMESPACES, "--cgroup", "--fork", "sh", "-c", trial, exit_code=None)
        if result.returncode != 0:
            return f"the kernel does not allow {feature}: {result.stderr.strip()}"
    if not all(os.access(group, os.W_OK) for group in Path("/sys/fs/cgroup").iterdir() if group.is_dir()):
        return "it needs to write to /sys/fs/cgroup"
    return None
