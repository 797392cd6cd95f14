"""The node's own cgroups. The kubelet takes them for the roots, so all that it makes lands under them."""

import ctypes
import os
import subprocess
import time
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
_CLONE_NEWCGROUP = 0x02000000


def folders(name):
    """Where the node's cgroup is in each hierarchy."""
    if _is_version_2():
        # A cgroup that has processes, as ours does, cannot hand controllers to a child.
        return [_ROOT / name]
    # As a child of our own cgroup, the node stays within our limits.
    return [_ROOT / _mount_name(controllers) / path.lstrip("/") / name for controllers, path in _hierarchies()]


def enter(name):
    """Move this process into new cgroups, and mount them as the roots. It needs a mount namespace of its own."""
    version_2, hierarchies = _is_version_2(), _hierarchies()
    for folder in folders(name):
        folder.mkdir(exist_ok=True)
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if not version_2 and (folder / setting).exists():
                (folder / setting).write_text((folder.parent / setting).read_text())
        (folder / "cgroup.procs").write_text("0")
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWCGROUP) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a cgroup namespace")

    # This also hides the machine's cgroups. Its network devices go from /sys/class/net with them.
    _mount("sysfs", "/sys")
    if version_2:
        _mount("cgroup2", _ROOT)
        (_ROOT / "init").mkdir(exist_ok=True)
        (_ROOT / "init/cgroup.procs").write_text("0")
        available = (_ROOT / "cgroup.controllers").read_text().split()
        (_ROOT / "cgroup.subtree_control").write_text(" ".join(f"+{controller}" for controller in available))
        return
    _mount("tmpfs", _ROOT)
    for controllers, _ in hierarchies:
        target = _ROOT / _mount_name(controllers)
        target.mkdir()
        _mount("cgroup", target, "-o", f"none,{controllers}" if controllers.startswith("name=") else controllers)


def remove(groups, patience=60):
    """Remove these cgroups and those under them. That works only once their dying processes are gone."""
    deadline = time.monotonic() + patience
    for group in groups:
        while group.exists():
            try:
                for folder, _, _ in os.walk(group, topdown=False):
                    Path(folder).rmdir()
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


def _is_version_2():
    return (_ROOT / "cgroup.controllers").exists()


def _hierarchies():
    """The controllers of each hierarchy of version 1, and this process's path in it."""
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return [(controllers, path) for _, controllers, path in rows if controllers]


def _mount_name(controllers):
    return controllers.removeprefix("name=")


def _mount(kind, target, *options):
    subprocess.run(["mount", "-t", kind, *options, kind, target], check=True)
