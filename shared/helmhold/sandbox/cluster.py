"""Runs etcd, kube-apiserver and kube-controller-manager on loopback. There is no kubelet."""

import base64
import json
import os
import secrets
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import urllib3

from helmhold.adapters.certificates import issue_certificate
from helmhold.model.errors import HelmholdError
from helmhold.model.names import SANDBOX
from helmhold.sandbox.binaries import Binaries
from helmhold.sandbox.processes import Process, free_port, wait_for

ADMIN = "sandbox-admin"
# Its claims are bound to real folders, which Kubernetes wipes as it would a disk. It is not the default class.
STORAGE_CLASS = "sandbox"
# The provisioner has no setting for this.
_VOLUME_ROOT = Path("/tmp/hostpath_pv")


class Sandbox:
    """A control plane whose files all live in one folder. Use it as a context manager."""

    def __init__(self, folder: Path, binaries: Binaries, name: str = "sandbox") -> None:
        self.folder = folder
        self.binaries = binaries
        self.name = name
        self.url = f"https://127.0.0.1:{free_port()}"
        self.kubeconfig = folder / "kubeconfig"
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._token = secrets.token_urlsafe()
        self._certificate = folder / "apiserver.crt"
        self._key = folder / "apiserver.key"
        self._processes: dict[str, Process] = {}

    def __enter__(self) -> Self:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        certificate = issue_certificate(["127.0.0.1"])
        self._certificate.write_bytes(certificate.certificate_pem)
        self._key.write_bytes(certificate.key_pem)
        (self.folder / "tokens.csv").write_text(f"{self._token},{ADMIN},{ADMIN},system:masters\n")
        self.write_kubeconfig(self.kubeconfig, self._token)
        try:
            self._start_etcd()
            self.start_api_server()
            self._start_controller_manager()
            self._add_storage_class()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        folders = self._volume_folders()
        for process in reversed(self._processes.values()):
            process.kill()
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)

    def volume_folder(self, namespace: str, claim: str) -> Path:
        """Where the bytes of a claim are, once it is bound."""

        def bound() -> str:
            return self.kubectl(
                "get", "pvc", claim, "-n", namespace, "-o=jsonpath={.spec.volumeName}", check=False
            ).stdout

        volume = wait_for(bound, f"claim {namespace}/{claim} to be bound")
        return Path(self.kubectl("get", "pv", volume, "-o=jsonpath={.spec.hostPath.path}").stdout)

    def _add_storage_class(self) -> None:
        metadata = {"name": STORAGE_CLASS, "labels": {SANDBOX: "true"}}
        kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata}
        self.kubectl(
            "create", "--validate=false", "-f", "-", stdin=json.dumps(kind | {"provisioner": "kubernetes.io/host-path"})
        )

    def _volume_folders(self) -> list[Path]:
        listing = self.kubectl("get", "pv", "--request-timeout=3s", "-o=jsonpath={..hostPath.path}", check=False)
        return [path for path in map(Path, listing.stdout.split()) if path.parent == _VOLUME_ROOT]

    @property
    def env(self) -> dict[str, str]:
        """An environment in which kubectl, Helm and helmhold see this cluster and none of the user's."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HELM_", "HELMHOLD_", "KUBERNETES_"))
        }
        return inherited | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "kube-cache"),
            # A program that is killed leaves its temporary files, and here they go with the rest.
            "TMPDIR": str(self.folder),
            "HELM_CACHE_HOME": str(self.folder / "helm"),
            "HELM_CONFIG_HOME": str(self.folder / "helm"),
            "HELM_DATA_HOME": str(self.folder / "helm"),
            "NO_GCE_CHECK": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def spawn(
        self, name: str, command: Sequence[str | Path], env: dict[str, str] | None = None, kind: type[Process] = Process
    ) -> Process:
        """Start a program that ends with the sandbox, replacing any earlier one of that name."""
        if name in self._processes:
            self._processes.pop(name).kill()
        self._processes[name] = kind(command, self.folder / f"{name}.log", self.env | (env or {}))
        return self._processes[name]

    def run(
        self,
        *command: str | Path,
        stdin: str = "",
        check: bool = True,
        env: dict[str, str] | None = None,
        cwd: Path | None = None,
    ) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            env=self.env | (env or {}),
            cwd=cwd,
            check=False,
        )
        if check and result.returncode:
            raise HelmholdError(f"{Path(command[0]).name} {command[1]} failed: {result.stderr.strip()}")
        return result

    def kubectl(self, *args: str | Path, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run(self.binaries.program("kubectl"), *args, stdin=stdin, check=check)

    def write_kubeconfig(self, path: Path, token: str) -> Path:
        authority = base64.b64encode(self._certificate.read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": self.name, "cluster": cluster}],
            "users": [{"name": self.name, "user": {"token": token}}],
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": self.name}}],
            "current-context": self.name,
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path

    def start_api_server(self) -> None:
        """Start the API server, or kill and restart it."""
        server = self._spawn_with_flags(
            "kube-apiserver",
            etcd_servers=self._etcd_url,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            # The default reconciler rejects a loopback address.
            endpoint_reconciler_type="none",
            secure_port=self.url.rpartition(":")[2],
            tls_cert_file=self._certificate,
            tls_private_key_file=self._key,
            token_auth_file=self.folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer=self.url,
            service_account_key_file=self._key,
            service_account_signing_key_file=self._key,
            service_cluster_ip_range="10.96.0.0/16",
            allow_privileged="true",
        )
        server.wait_until(lambda: self._serves("/readyz"), "the API server")

    def _start_etcd(self) -> None:
        peer = f"http://127.0.0.1:{free_port()}"
        self._spawn_with_flags(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=self._etcd_url,
            advertise_client_urls=self._etcd_url,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            unsafe_no_fsync="true",
        )

    def _start_controller_manager(self) -> None:
        manager = self._spawn_with_flags(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            secure_port="0",
            leader_elect="false",
            # Each controller then has the user name that it has in a real cluster.
            use_service_account_credentials="true",
            service_account_private_key_file=self._key,
            root_ca_file=self._certificate,
            flex_volume_plugin_dir=self.folder / "flex",
            enable_hostpath_provisioner="true",
            kube_api_qps="200",
            kube_api_burst="400",
        )
        manager.wait_until(
            lambda: self._serves("/api/v1/namespaces/default/serviceaccounts/default"),
            "the controller manager",
        )

    def _spawn_with_flags(self, program: str, **flags: str | Path) -> Process:
        arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        return self.spawn(program, [self.binaries.program(program), *arguments])

    def _serves(self, path: str) -> bool:
        with urllib3.PoolManager(ca_certs=str(self._certificate), retries=False, timeout=5) as pool:
            try:
                headers = {"Authorization": f"Bearer {self._token}"}
                return pool.request("GET", self.url + path, headers=headers).status == 200
            except urllib3.exceptions.HTTPError:
                return False
