"""The node as the tests see it: its power switch, its services, its images, and commands in its network."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.node import packages
from tests.node.commands import DIES_WITH_THE_TESTS, run, wait_for
from tests.node.machine import cgroups, credentials, layout, services
from tests.node.machine.janitor import REPOSITORY
from tests.node.machine.requirements import NAMESPACES

_CONFIG = Path(__file__).with_name("config")


class PoweredOff(Exception):
    """There is no node in which to run a command."""


class Node:
    """Leaving its `with` block cuts the power."""

    def __init__(self, disk, controllers=None):
        self.disk = disk
        self.programs = packages.kubernetes() / "bin"
        self._folders = {
            layout.DISK.name: disk,
            layout.CONFIG.name: _CONFIG,
            layout.KUBERNETES.name: self.programs.parent,
            layout.RUNTIME.name: packages.container_runtime(),
        }
        if controllers:
            self._folders[layout.CONTROLLERS.name] = controllers
        self._unshare = None
        for name in ("services", "logs", "home"):
            (disk / name).mkdir()
        credentials.write_all(disk / "pki")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._unshare:
            self.cut_power()

    def start(self):
        """The first boot."""
        for name, command in services.FIRST.items():
            self.add_service(name, *command)
        self.power_on()
        for name, command in services.SECOND.items():
            self.add_service(name, *command)
        self.kubectl("apply", "-f", _CONFIG / "storage-class.yaml")

    def power_on(self):
        """Boot, and wait for the API server."""
        folders = json.dumps(self._folders, default=str)
        init = (sys.executable, "-m", "tests.node.machine.init", folders)
        command = (*DIES_WITH_THE_TESTS, "unshare", *NAMESPACES, "--mount-proc", "--kill-child", *init)
        with (self.disk / "logs/init.log").open("a") as log:
            unshare = subprocess.Popen(
                command, cwd=REPOSITORY, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        # Until unshare has done its work, a command that joined it would be in the machine's network.
        network = Path(f"/proc/{unshare.pid}/ns/net")
        wait_for(lambda: unshare.poll() is not None or not network.samefile("/proc/self/ns/net"), "new namespaces")
        self._unshare = unshare

        def answers():
            assert unshare.poll() is None, f"this machine cannot run the node:\n{self.log('init')}"
            return self.kubectl("get", "--raw=/readyz", exit_code=None).returncode == 0

        wait_for(answers, "the API server")

    def cut_power(self):
        """Kill every process at once. The page cache survives, so this does not show a missing fsync."""
        unshare, self._unshare = self._unshare, None
        unshare.kill()
        unshare.wait()
        cgroups.remove(cgroups.folders(self.disk.name))

    def add_service(self, name, *command, env=None):
        """Keep a program running on the node, now and after each boot. Its paths are those of `layout`."""
        draft = self.disk / "services" / name
        draft.write_text(json.dumps({"command": command, "env": env or {}}, default=str))
        draft.rename(f"{draft}.json")

    def log(self, service):
        return (self.disk / "logs" / f"{service}.log").read_text(errors="replace")

    def load_image(self, image, name):
        ctr = (layout.RUNTIME / "usr/bin/ctr", "--namespace=k8s.io", "images", "import", "-")
        command = self._entering("--mount", *ctr)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as importer:
            image.save(importer.stdin, name)
        assert importer.returncode == 0, f"containerd did not take {name}"

    def run(self, *command, user="admin", env=None, **options):
        """Run one of the machine's programs in the node's network, with the kubeconfig of one of its users."""
        variables = {
            "PATH": f"{self.programs}:{os.environ['PATH']}",
            "HOME": str(self.disk / "home"),
            "KUBECONFIG": str(self.disk / "pki" / f"{user}.kubeconfig"),
            "NO_GCE_CHECK": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        return run(*self._entering("--net", *command), env=variables | (env or {}), **options)

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def helm(self, *arguments, **options):
        return self.run("helm", *arguments, **options)

    def get(self, *arguments):
        """What `kubectl get` finds, or None."""
        found = self.kubectl("get", *arguments, "--ignore-not-found", "--output=json").stdout
        return json.loads(found) if found else None

    def apply(self, *objects):
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--server-side", "--filename=-", stdin=json.dumps(listed))

    def _entering(self, namespace, *command):
        if not (unshare := self._unshare):
            raise PoweredOff
        return ("nsenter", f"--target={unshare.pid}", namespace, *command)
