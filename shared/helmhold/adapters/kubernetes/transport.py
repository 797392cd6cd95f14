"""Authenticated requests to one API server."""

import copy
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import urllib3
from kubernetes.client.rest import RESTClientObject

from helmhold.adapters.kubeconfig import Connection
from helmhold.adapters.kubernetes.errors import Unreachable, api_error
from helmhold.model.base import Json, dig
from helmhold.model.names import FIELD_MANAGER

JSON = "application/json"


class Transport:
    def __init__(self, connection: Connection, timeout: float, connections: int) -> None:
        self.context = connection.context
        self._configuration = connection.configuration
        pooled = copy.copy(connection.configuration)
        pooled.connection_pool_maxsize = connections
        self._pool = RESTClientObject(pooled).pool_manager
        self._timeout = timeout

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
        **kw: Any,
    ) -> Json:
        content = self._send(method, path, query or {}, body, **kw).data
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError):
            raise Unreachable(f"{self._configuration.host} does not answer like a Kubernetes API server") from None

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        body: Json | None = None,
        accept: str = JSON,
        content_type: str = JSON,
        stream_seconds: int = 0,
    ) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": accept, "Content-Type": content_type, "User-Agent": FIELD_MANAGER}
        # Reading the setting is what refreshes an expiring token.
        if token := dig(self._configuration.auth_settings(), "BearerToken", "value"):
            headers["Authorization"] = token
        parameters = {name: value for name, value in query.items() if value}
        if method in ("POST", "PUT", "PATCH"):
            parameters.setdefault("fieldManager", FIELD_MANAGER)
        try:
            response = self._pool.urlopen(
                method,
                f"{self._configuration.host.rstrip('/')}{path}?{urlencode(parameters)}",
                body=None if body is None else json.dumps(body).encode(),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(self._timeout, 5), read=self._timeout + stream_seconds),
                # One more try gets past a pooled connection that the server has closed.
                retries=urllib3.Retry(1, redirect=False, allowed_methods=["GET"], raise_on_status=False),
                redirect=False,
                preload_content=not stream_seconds,
            )
            if response.status < 300:
                return response
            content = response.data
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(error) from None
        try:
            raise api_error(response.status, json.loads(content))
        except ValueError:
            raise api_error(response.status, {"message": content.decode(errors="replace")[:200]}) from None

    def _unreachable(self, error: Exception) -> Unreachable:
        cause = getattr(error, "reason", None) or error
        reason = str(cause.__cause__ or cause).rpartition("): ")[2]
        return Unreachable(f"cannot reach cluster {self.context} at {self._configuration.host}: {reason}")
