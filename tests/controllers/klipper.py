"""Runs the container of a k3s Helm Job on this machine: klipper-helm's real script, with real Helm 4."""

import base64
import re
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.controllers import cluster, folder

# The script's absolute paths, which move into a folder that stands for the container's root.
_CONTAINER_PATHS = re.compile(
    r"""(?<=[\s="])(?=/(?:config|chart|tmp|auth|ca-files|dev/termination-log|var/run/secrets)\b)"""
)

# The image has two plugins that we lack. mapkubeapis only rewrites records that use removed APIs.
_HELM = """#!/bin/sh
case "$1" in
mapkubeapis) echo "stand-in for mapkubeapis: nothing done" ;;
set-status) shift; echo "stand-in for set-status"; exec {python} -I {set_status} {kubectl} "$@" ;;
*) exec {helm} "$@" ;;
esac
"""


@dataclass(frozen=True)
class Run:
    returncode: int
    output: str
    termination_message: str


class Klipper:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self._entry = folder.find("klipper-helm-entry")
        if not shutil.which("jq"):
            pytest.skip("klipper-helm's script needs jq")

    def run(self, pod):
        """Run the Pod's container once, with its arguments, variables, volumes and ServiceAccount."""
        namespace = pod["metadata"]["namespace"]
        (container,) = pod["spec"]["containers"]
        variables = {item["name"]: item.get("value", "") for item in container["env"]}
        kubeconfig = cluster.kubeconfig_for(self.sandbox, namespace, pod["spec"]["serviceAccountName"])
        with tempfile.TemporaryDirectory(dir=self.sandbox.folder) as name:
            root = Path(name)
            self._unpack_image(root)
            self._mount_volumes(root, pod)
            variables |= {
                "PATH": f"{root / 'bin'}:{self.sandbox.env['PATH']}",
                "HOME": str(root / "home/klipper-helm"),
                "TMPDIR": str(root / "tmp"),
                "KUBECONFIG": str(kubeconfig),
                # In a Pod, Helm takes its default namespace from the ServiceAccount's volume.
                "HELM_NAMESPACE": namespace,
                # The image points this at charts.helm.sh, for charts named stable/*.
                "STABLE_REPO_URL": "",
                **{f"HELM_{part}_HOME": str(root / "helm") for part in ("CACHE", "CONFIG", "DATA")},
            }
            result = self.sandbox.run("bash", root / "entry", *container["args"], check=False, env=variables)
            return Run(result.returncode, result.stdout + result.stderr, (root / "dev/termination-log").read_text())

    def _unpack_image(self, root):
        for name in ("bin", "dev", "tmp"):
            (root / name).mkdir()
        (root / "dev/termination-log").touch()
        (root / "entry").write_text(_CONTAINER_PATHS.sub(lambda _: str(root), self._entry.read_text()))
        programs = {
            "python": sys.executable,
            "set_status": Path(__file__).with_name("set_status.py"),
            "kubectl": self.sandbox.binaries.program("kubectl"),
            "helm": self.sandbox.binaries.helm(4),
        }
        helm = root / "bin/helm"
        helm.write_text(_HELM.format_map({name: shlex.quote(str(path)) for name, path in programs.items()}))
        helm.chmod(0o755)

    def _mount_volumes(self, root, pod):
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in pod["spec"]["containers"][0]["volumeMounts"]:
            target = root / mount["mountPath"].lstrip("/")
            target.mkdir(parents=True, exist_ok=True)
            volume = volumes[mount["name"]]
            for source in volume.get("projected", {}).get("sources", [volume]):
                for kind in source.keys() & {"secret", "configMap"}:
                    for path, content in self._files(kind, source[kind], pod["metadata"]["namespace"]).items():
                        (target / path).write_bytes(content)

    def _files(self, kind, source, namespace):
        name = source.get("name") or source["secretName"]
        found = cluster.get(self.sandbox, kind, name, namespace)
        if not found:
            assert source.get("optional"), f"the Pod cannot start without {kind} {namespace}/{name}"
            return {}
        decode = base64.b64decode if kind == "secret" else str.encode
        data = {key: decode(value) for key, value in found.get("data", {}).items()}
        paths = {item["key"]: item["path"] for item in source.get("items", [])} or {key: key for key in data}
        return {path: data[key] for key, path in paths.items() if key in data}
