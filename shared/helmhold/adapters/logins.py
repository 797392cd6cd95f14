"""A kubeconfig user's credentials, renewed for as long as the process runs. No error quotes one."""

import base64
import json
import math
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import yaml

from helmhold.adapters.kubeconfig_files import ClusterEntry, Plugin, User
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.errors import HelmholdError
from helmhold.model.text import file_text
from helmhold.model.yamltext import load_yaml

_PLUGIN_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"
# As often as client-go reads a token's file.
_REREAD_SECONDS = 60


class LoginFailed(HelmholdError):
    pass


@dataclass(frozen=True, repr=False)
class Credential:
    authorization: str = ""
    # A client certificate and its key, as PEM.
    certificate: bytes = b""
    expires: float = field(default=math.inf, compare=False)

    def __post_init__(self) -> None:
        # The error of http.client would quote the header.
        if not (self.authorization.isascii() and self.authorization.isprintable()):
            raise LoginFailed("the token has a line break, or another character that no token has")


class Login:
    """Keeps a credential until it expires or the API server refuses it."""

    def __init__(self, obtain: Callable[[], Credential] = Credential) -> None:
        self._obtain = obtain
        self._lock = threading.Lock()
        self._kept: Credential | None = None

    def credential(self, refused: Credential | None = None) -> Credential:
        with self._lock:
            if self._kept is None or self._kept is refused or self._kept.expires <= time.time():
                self._kept = self._obtain()
            return self._kept


def login_for(user: User, cluster: ClusterEntry) -> Login:
    # kubectl runs no plugin for a user who has credentials of their own.
    if (plugin := user.plugin) and not (user.token or user.token_file or user.username or user.has_certificate):
        return Login(lambda: _from_plugin(plugin, cluster))
    return Login(_Stored(user).read)


class _Stored:
    def __init__(self, user: User) -> None:
        self._user = user
        self._token = user.token.strip()

    def read(self) -> Credential:
        user, certificate = self._user, b""
        if user.has_certificate:
            key = user.client_key_data or _read(user.client_key, "client-key")
            public = user.client_certificate_data or _read(user.client_certificate, "client-certificate")
            certificate = public + b"\n" + key
        return Credential(self._authorization(), certificate, time.time() + _REREAD_SECONDS)

    def _authorization(self) -> str:
        user = self._user
        if user.token_file:
            try:
                self._token = _token_in(user.token_file)
            except LoginFailed:
                # The file wins over `token`, and the last token serves while the file is being replaced.
                if not self._token:
                    raise
        if self._token:
            return f"Bearer {self._token}"
        if user.username:
            return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return _from_auth_provider(user.auth_provider) if user.auth_provider else ""


def _read(path: str, setting: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        # People paste a key or a token where its path belongs, so only a folder that exists is quoted.
        folder = Path(path).parent
        place = f" in {folder}" if os.path.isdir(folder) else ""  # noqa: PTH112 (Path.is_dir raises for a long name)
        raise LoginFailed(f"cannot read its {setting}{place}: {getattr(error, 'strerror', 'not a path')}") from None


def _token_in(path: str) -> str:
    if token := file_text(_read(path, "tokenFile")).strip():
        return token
    raise LoginFailed(f"the token file {path} is empty")


def _from_plugin(plugin: Plugin, cluster: ClusterEntry) -> Credential:
    name = f"the login plugin {plugin.command}"
    if not plugin.command or plugin.api_version not in _PLUGIN_VERSIONS:
        raise LoginFailed(f"a login plugin needs a command, and the apiVersion {' or '.join(_PLUGIN_VERSIONS)}")
    interactive = plugin.interactive_mode != "Never" and bool(sys.stdin and sys.stdin.isatty())
    if plugin.interactive_mode == "Always" and not interactive:
        raise LoginFailed(f"{name} needs a terminal")
    spec = {"interactive": interactive} | ({"cluster": _cluster_info(cluster)} if plugin.provide_cluster_info else {})
    question = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    variables = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": json.dumps(question)}
    try:
        # Its stderr stays ours, because that is where it asks for a password or shows a device code.
        done = subprocess.run(
            [plugin.command, *plugin.args],
            # The plugin's own PATH must not decide which program runs.
            executable=shutil.which(plugin.command),
            env=os.environ | variables,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=False,
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", "its args or env cannot be passed on")
        raise LoginFailed(" ".join(f"cannot run {name}: {reason}. {plugin.install_hint}".split())) from None
    if done.returncode:
        raise LoginFailed(f"{name} failed with exit status {done.returncode}")
    return _plugin_answer(name, plugin.api_version, done.stdout)


def _plugin_answer(name: str, api_version: str, output: bytes) -> Credential:
    try:
        answer = load_yaml(output)
        stamp = dig_as(str, answer, "status", "expirationTimestamp")
        expires = datetime.fromisoformat(stamp).timestamp() if stamp else math.inf
    except (yaml.YAMLError, ValueError, LookupError):
        raise LoginFailed(f"{name} did not print an ExecCredential") from None
    if dig(answer, "apiVersion") != api_version:
        raise LoginFailed(f"{name} did not print an ExecCredential of {api_version}")
    token, certificate, key = (
        dig_as(str, answer, "status", part) for part in ("token", "clientCertificateData", "clientKeyData")
    )
    if bool(certificate) != bool(key) or not (token or certificate):
        raise LoginFailed(f"{name} must print a token, or a certificate with its key")
    return Credential(f"Bearer {token}" if token else "", f"{certificate}\n{key}".encode() if key else b"", expires)


def _cluster_info(cluster: ClusterEntry) -> Json:
    path = cluster.certificate_authority
    authority = _read(path, "certificate-authority") if path else cluster.certificate_authority_data
    optional = {
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    always = {"server": cluster.server, "config": cluster.extensions.get(_PLUGIN_EXTENSION)}
    return always | {name: value for name, value in optional.items() if value}


def _from_auth_provider(provider: Json) -> str:
    """The forerunner of login plugins. A renewed token is kept in `provider`, and never written to the user's file."""
    # This import takes longer than most commands do.
    from kubernetes.client.configuration import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    entries = {"context": {"cluster": "it", "user": "it"}, "cluster": {}, "user": {"auth-provider": provider}}
    config = {f"{kind}s": [{"name": "it", kind: fields}] for kind, fields in entries.items()}
    failure = LoginFailed(f"the auth-provider {provider.get('name')} gave no token; log in again with kubectl")
    configuration = Configuration()
    try:
        KubeConfigLoader(config, "it").load_and_set(configuration)  # type: ignore[no-untyped-call]
        return str(configuration.api_key["BearerToken"])
    except Exception:
        # Each provider has errors of its own, and some quote what they were sent.
        raise failure from None
