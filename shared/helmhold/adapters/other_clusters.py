"""Reaches another cluster with the kubeconfig that a manager's controller uses for it."""

import base64
import functools
from dataclasses import replace
from typing import TypeVar

from pydantic import BaseModel

from helmhold.adapters.kubeconfig import Connection, connection_to
from helmhold.adapters.kubeconfig_files import parse_kubeconfig
from helmhold.adapters.kubernetes import Kube
from helmhold.model.base import dig
from helmhold.model.errors import BadInput
from helmhold.model.keys import KubeconfigRef

# The alert waits for this cluster's answer.
_READ_SECONDS, _CONNECTIONS = 3, 2
# Whoever can write the Secret chooses its content. Any other field could run a program or read one of our own files.
_CLUSTER_FIELDS = {"server", "certificate_authority_data", "tls_server_name", "insecure_skip_tls_verify", "proxy_url"}
_IMPERSONATION_FIELDS = {"as_user", "as_uid", "as_groups", "as_user_extra"}
_USER_FIELDS = {"token", "client_certificate_data", "client_key_data", *_IMPERSONATION_FIELDS}

Entry = TypeVar("Entry", bound=BaseModel)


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
    try:
        config = parse_kubeconfig(kubeconfig, origin)
        clusters, users = _only(_CLUSTER_FIELDS, config.clusters), _only(_USER_FIELDS, config.users)
        safe = config.model_copy(update={"clusters": clusters, "users": users})
        connection = connection_to(safe, safe.current_context)
    except BadInput:
        raise BadInput(f"the kubeconfig in {origin} cannot be read") from None
    user = users.get(safe.contexts[safe.current_context].user)
    if not (user and (user.token or user.has_certificate) and connection.cluster.server.startswith("https://")):
        raise BadInput(f"the kubeconfig in {origin} needs an https server, and a token or certificate in itself")
    return replace(connection, context=origin)


def _only(fields: set[str], entries: dict[str, Entry]) -> dict[str, Entry]:
    return {
        name: type(entry)().model_copy(update={field: getattr(entry, field) for field in fields})
        for name, entry in entries.items()
    }
