"""The way to an API server: straight there, or through the proxy that kubectl would use."""

import contextlib
import ipaddress
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import urllib3

from helmhold.adapters.cluster_tls import tls_context
from helmhold.adapters.kubeconfig_files import ClusterEntry
from helmhold.adapters.logins import LoginFailed


class ClusterRoute:
    """A pool of connections, all made with one client certificate."""

    def __init__(self, cluster: ClusterEntry, certificate: bytes, connections: int) -> None:
        self.certificate = certificate
        server, proxy = urlsplit(cluster.server), proxy_for(cluster, os.environ)
        options: dict[str, Any] = {"maxsize": connections}
        if server.scheme == "https":
            context = tls_context(cluster, certificate)
            options |= {
                "ssl_context": context,
                "cert_reqs": context.verify_mode,
                "server_hostname": cluster.tls_server_name or None,
                # The file is read again for each new connection, so a cluster can rotate its authority.
                "ca_certs": cluster.certificate_authority or None,
            }
        try:
            manager = _through(proxy, options) if proxy else urllib3.PoolManager(**options)
            self.pool = manager.connection_from_url(cluster.server)
        except urllib3.exceptions.LocationValueError:
            raise LoginFailed("the address of its server or proxy is not a URL") from None
        # A proxy that does not tunnel has to be told the whole URL.
        is_forwarded = server.scheme == "http" and isinstance(manager, urllib3.ProxyManager)
        self.prefix = (cluster.server if is_forwarded else server.path).rstrip("/")


def _through(proxy: SplitResult, options: dict[str, Any]) -> urllib3.PoolManager:
    address = proxy.netloc.rpartition("@")[2]
    user, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    if proxy.scheme.startswith("socks5"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # Go always leaves it to the proxy to resolve the server's name.
        return SOCKSProxyManager(f"socks5h://{address}", user or None, password or None, **options)
    login = f"{user}:{password}".encode().decode("latin-1")
    return urllib3.ProxyManager(
        f"{proxy.scheme}://{address}",
        proxy_headers=urllib3.make_headers(proxy_basic_auth=login) if user else None,
        # Go verifies an https proxy with the cluster's authority.
        proxy_ssl_context=options.get("ssl_context"),
        **options,
    )


def proxy_for(cluster: ClusterEntry, environment: Mapping[str, str]) -> SplitResult | None:
    """`proxy-url` holds whatever the environment says. No error quotes the URL, which can have a password in it."""

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    server, url, source = urlsplit(cluster.server), cluster.proxy_url, "proxy-url"
    if not url:
        url, source = variable(f"{server.scheme}_proxy"), f"{server.scheme}_proxy".upper()
        if not url or _is_exempt(server, variable("no_proxy")):
            return None
        url = url if "://" in url else f"http://{url}"
    with contextlib.suppress(ValueError):
        proxy = urlsplit(url)
        if proxy.scheme in ("http", "https", "socks5", "socks5h") and proxy.hostname and proxy.port != 0:
            return proxy
    raise LoginFailed(f"{source} must be an http://, https:// or socks5:// URL")


def _is_exempt(server: SplitResult, no_proxy: str) -> bool:
    host, port = server.hostname or "", server.port or (443 if server.scheme == "https" else 80)
    entries = ["127.0.0.0/8", "::1", *(entry.strip() for entry in no_proxy.lower().split(","))]
    return host == "localhost" or any(_covers(entry.removesuffix(f":{port}"), host) for entry in entries if entry)


def _covers(entry: str, host: str) -> bool:
    if entry == "*":
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        # With a dot in front, a domain stands only for the names under it.
        domain = entry.removeprefix("*") if entry.startswith("*.") else entry
        return host.endswith(domain) if domain.startswith(".") else f".{host}".endswith(f".{domain}")
    try:
        return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
