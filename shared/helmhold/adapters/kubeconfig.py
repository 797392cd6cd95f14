"""Chooses the cluster, the user and the namespace that kubectl would."""

import contextlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from helmhold.adapters.kubeconfig_files import ClusterEntry, Kubeconfig, User, contradiction, read_kubeconfigs
from helmhold.adapters.logins import Login, login_for
from helmhold.model.errors import BadInput

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Connection:
    """Making one contacts nothing, and runs no login plugin."""

    # The kubeconfig context, or "in-cluster".
    context: str
    cluster: ClusterEntry
    login: Login = field(default_factory=Login)
    # The headers that make the API server treat us as another user. A name can repeat.
    impersonation: tuple[tuple[str, str], ...] = ()
    namespace: str = "default"

    @property
    def acts_as(self) -> str | None:
        return dict(self.impersonation).get("Impersonate-User")


def _default_paths() -> str:
    return os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")


def context_names() -> list[str]:
    paths = _default_paths()
    if not (config := read_kubeconfigs(paths.split(os.pathsep))):
        raise BadInput(f"no kubeconfig at {paths}; set KUBECONFIG")
    return list(config.contexts)


def connect(context: str | None = None, kubeconfig: str | None = None) -> Connection:
    """Look where kubectl looks: the named file, KUBECONFIG, ~/.kube/config, then the Pod's ServiceAccount."""
    paths = kubeconfig or _default_paths()
    config = read_kubeconfigs(paths.split(os.pathsep))
    if config and (name := context or config.current_context):
        try:
            return connection_to(config, name)
        except BadInput as error:
            raise BadInput(f"cannot use kubeconfig {paths}: {error}") from None
    if not (kubeconfig or context) and (own := _in_cluster()):
        return own
    if not config:
        raise BadInput(f"no kubeconfig at {paths}; set KUBECONFIG")
    # kubectl would try localhost:8080, which nobody chose.
    raise BadInput(
        f"cannot use kubeconfig {paths}: it has no current-context; pass --context, or run `kubectl config use-context`"
    )


def connection_to(config: Kubeconfig, name: str) -> Connection:
    if not (context := config.contexts.get(name)):
        raise BadInput(f"it has no context {name}")
    if not (cluster := config.clusters.get(context.cluster)):
        raise BadInput(f"context {name} names the cluster '{context.cluster}', which is not defined")
    cluster = cluster.model_copy(update={"server": _server_url(name, cluster.server)})
    # kubectl sends no credentials without TLS.
    is_tls = cluster.server.startswith("https:")
    if is_tls and context.user and context.user not in config.users:
        raise BadInput(f"context {name} names the user '{context.user}', which is not defined")
    user = config.users.get(context.user) or User()
    if problem := contradiction(cluster, user):
        raise BadInput(f"context {name}: {problem}")
    login = login_for(user, cluster) if is_tls else Login()
    return Connection(name, cluster, login, _impersonation(user), context.namespace or "default")


def _server_url(context: str, server: str) -> str:
    if not server:
        raise BadInput(f"the cluster of context {context} has no server")
    with contextlib.suppress(ValueError):
        url = urlsplit(server if "://" in server else f"http://{server}")
        has_host = url.hostname and url.port != 0 and not re.search(r"[@\s]", url.netloc)
        if has_host and url.scheme in ("http", "https"):
            return f"{url.scheme}://{url.netloc}{url.path}"
    raise BadInput(f"the server of context {context} must look like https://HOST:PORT, with no user or password in it")


def _impersonation(user: User) -> tuple[tuple[str, str], ...]:
    headers = [
        *([("Impersonate-User", user.as_user)] if user.as_user else []),
        *([("Impersonate-Uid", user.as_uid)] if user.as_uid else []),
        *(("Impersonate-Group", group) for group in user.as_groups),
    ]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if any(re.search(r"[\x00-\x1f]", value) for _, value in headers):
        raise BadInput("a name to impersonate has a line break or a control character in it")
    return tuple(headers)


def _in_cluster() -> Connection | None:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port and (_SERVICE_ACCOUNT / "token").is_file()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = ClusterEntry.model_validate({"server": server, "certificate-authority": str(_SERVICE_ACCOUNT / "ca.crt")})
    user = User.model_validate({"tokenFile": str(_SERVICE_ACCOUNT / "token")})
    namespace = os.environ.get("POD_NAMESPACE")
    with contextlib.suppress(OSError):
        namespace = namespace or (_SERVICE_ACCOUNT / "namespace").read_text().strip()
    return Connection("in-cluster", cluster, login_for(user, cluster), namespace=namespace or "default")
