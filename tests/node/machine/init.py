"""The node's first process. It prepares the new namespaces and then keeps the services running, as systemd would.

Its argument is JSON that has the machine's folder for each name under `layout.MOUNTS`.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.node.machine import cgroups, layout

# The kubelet insists on these values, which belong to the whole machine. It is shown plain files in their place.
_KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
# The kubelet, containerd and the hostpath provisioner write to fixed paths in these.
_ON_THE_DISK = ("/var/lib", "/var/log", "/tmp")
_COMMANDS = Path("/run/bin")


def main(folders):
    os.umask(0o022)
    socket.sethostname(layout.NAME)
    cgroups.enter(Path(folders[layout.DISK.name]).name)
    _mount_folders(folders)
    _link_iptables()
    _start_network()
    os.chdir(layout.DISK)
    _supervise()


def _mount_folders(folders):
    handles = {name: os.open(folder, os.O_PATH) for name, folder in folders.items()}
    _run("mount", "-t", "tmpfs", "tmpfs", "/run")
    for name, handle in handles.items():
        (layout.MOUNTS / name).mkdir(parents=True)
        _run("mount", "--no-canonicalize", "--bind", f"/proc/1/fd/{handle}", layout.MOUNTS / name)
    for path in _ON_THE_DISK:
        kept = layout.DISK / path.lstrip("/")
        kept.mkdir(parents=True, exist_ok=True)
        _run("mount", "--bind", kept, path)
    for name, value in _KUBELET_SYSCTLS.items():
        stand_in = Path("/run", name.replace("/", "."))
        stand_in.write_text(f"{value}\n")
        _run("mount", "--bind", stand_in, f"/proc/sys/{name}")
    # unshare has cut these mounts off from the machine's. The kubelet needs them shared with its containers.
    _run("mount", "--make-rshared", "/")


def _link_iptables():
    _COMMANDS.mkdir()
    for family in ("iptables", "ip6tables"):
        for command in (family, f"{family}-save", f"{family}-restore"):
            (_COMMANDS / command).symlink_to(layout.RUNTIME / "usr/sbin/xtables-nft-multi")


def _start_network():
    """There is no default route and no link to the machine, so nothing can leave or come in."""
    for arguments in (
        "link set lo up",
        "link add eth0 type veth",
        "link set veth0 up",
        "link set eth0 up",
        f"address add {layout.ADDRESS}/24 dev eth0",
        # A Service's address needs some route before kube-proxy's rules get to rewrite it.
        f"route add {layout.SERVICE_RANGE} dev eth0",
    ):
        _run(layout.RUNTIME / "bin/busybox", "ip", *arguments.split())
    # These two belong to the network namespace.
    for name in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):
        Path("/proc/sys/net", name).write_text("1")
    # This fails on a kernel without nftables, where kube-proxy would only keep restarting.
    _run(_COMMANDS / "iptables", "--table=nat", "--list-rules", env=_environment())


def _supervise():
    """Run each service that has a file in services/, and start it again when it ends."""
    running = {}
    while True:
        for file in Path("services").glob("*.json"):
            if file.stem not in running.values():
                running[_spawn(file.stem, **json.loads(file.read_text()))] = file.stem
        time.sleep(0.5)
        # Every orphan of the node is this process's child too.
        while running and (ended := os.waitpid(-1, os.WNOHANG)[0]):
            running.pop(ended, None)


def _spawn(name, command, env):
    log = (os.POSIX_SPAWN_OPEN, 1, f"logs/{name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    # It is started under the service's name, from which a Go client takes its field manager.
    arguments = [name, *command[1:]]
    return os.posix_spawn(command[0], arguments, _environment() | env, file_actions=[log, (os.POSIX_SPAWN_DUP2, 1, 2)])


def _environment():
    libraries = layout.RUNTIME / "usr/lib" / f"{os.uname().machine}-linux-gnu"
    return {
        "PATH": f"{_COMMANDS}:{layout.RUNTIME}/usr/bin:{layout.RUNTIME}/usr/sbin:/usr/bin:/usr/sbin:/bin:/sbin",
        "HOME": str(layout.DISK),
        "LD_LIBRARY_PATH": str(libraries),
        "XTABLES_LIBDIR": str(libraries / "xtables"),
        "NO_GCE_CHECK": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _run(*command, env=None):
    subprocess.run(command, check=True, env=env)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
