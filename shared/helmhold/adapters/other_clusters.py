"""Reaches another cluster with the kubeconfig that a manager's controller uses for it."""

import base64
import functools
from collections.abc import Collection

import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.kube_config import load_kube_config_from_dict

from helmhold.adapters.kubeconfig import Connection
from helmhold.adapters.kubernetes import Kube
from helmhold.model.base import Json, dig
from helmhold.model.errors import BadInput
from helmhold.model.referral import KubeconfigRef
from helmhold.model.yamltext import load_yaml_documents

# The alert waits for this cluster's answer.
_READ_SECONDS, _CONNECTIONS = 3, 2
# Whoever can write the Secret chooses its content. Any other field could run a program or read one of our own files.
_CLUSTER_FIELDS = ("server", "certificate-authority-data", "tls-server-name", "insecure-skip-tls-verify")
_USER_FIELDS = ("token", "client-certificate-data", "client-key-data")


def other_cluster(kube: Kube, ref: KubeconfigRef) -> Kube:
    data = dig(kube.get(ref.secret), "data") or {}
    if not (content := next((data[key] for key in ref.keys or sorted(data) if key in data), None)):
        raise BadInput(f"{ref.secret} is missing, or has no kubeconfig")
    return _client(str(ref.secret), content)


@functools.lru_cache(maxsize=128)
def _client(origin: str, content: str) -> Kube:
    return Kube(inline_connection(origin, base64.b64decode(content)), _READ_SECONDS, _CONNECTIONS)


def inline_connection(origin: str, kubeconfig: bytes) -> Connection:
    """No error quotes the kubeconfig."""
    configuration = Configuration()
    try:
        (config,) = load_yaml_documents(kubeconfig)
        context = _entry(config, "context", config["current-context"], ("cluster", "user"))
        cluster = _entry(config, "cluster", context["cluster"], _CLUSTER_FIELDS)
        user = _entry(config, "user", context["user"], _USER_FIELDS)
        if not user or not cluster["server"].startswith("https://"):
            raise BadInput(f"the kubeconfig in {origin} needs an https server, and a token or certificate in itself")
        parts = {"context": context, "cluster": cluster, "user": user}
        safe = {f"{kind}s": [{"name": context.get(kind, kind), kind: fields}] for kind, fields in parts.items()}
        load_kube_config_from_dict(safe, "context", configuration, persist_config=False)  # type: ignore[no-untyped-call]
    except (yaml.YAMLError, ConfigException, OSError, ValueError, TypeError, LookupError, AttributeError):
        raise BadInput(f"the kubeconfig in {origin} cannot be read") from None
    return Connection(origin, configuration)


def _entry(config: Json, kind: str, name: str, fields: Collection[str]) -> Json:
    found = {each["name"]: each[kind] for each in config[f"{kind}s"]}[name]
    return {field: value for field, value in found.items() if field in fields}
