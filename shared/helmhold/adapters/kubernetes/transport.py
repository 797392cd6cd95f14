"""Authenticated requests to one API server."""

import copy
import json
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlencode

import urllib3
from kubernetes.client.rest import RESTClientObject

from helmhold.adapters.cluster_tls import verify_as_kubectl
from helmhold.adapters.deadlines import OutOfTime, seconds_left
from helmhold.adapters.kubeconfig import Connection
from helmhold.adapters.kubernetes.errors import Unreachable, api_error
from helmhold.model.base import Json, dig
from helmhold.model.names import FIELD_MANAGER

JSON = "application/json"
_TOO_MANY_REQUESTS = 429
_NO_RETRIES = urllib3.Retry(False, respect_retry_after_header=False)


class Transport:
    def __init__(self, connection: Connection, timeout: float, connections: int) -> None:
        self.context = connection.context
        self._configuration = connection.configuration
        pooled = copy.copy(connection.configuration)
        pooled.connection_pool_maxsize = connections
        self._pool = RESTClientObject(pooled).pool_manager
        verify_as_kubectl(self._pool)
        self._timeout = timeout
        # Called for each request that is sent.
        self.on_request: Callable[[], None] = lambda: None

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
        url = f"{self._configuration.host.rstrip('/')}{path}?{urlencode(parameters)}"
        encoded = None if body is None else json.dumps(body).encode()
        gives_up = time.monotonic() + self._timeout
        try:
            # A request that is answered with 429 has had no effect, so a write can be sent again too.
            while (response := self._try(method, url, encoded, headers, stream_seconds)).status >= 300:
                content, pause = response.data, _retry_after(response)
                if response.status != _TOO_MANY_REQUESTS:
                    break
                if seconds_left(after_waiting=pause) is None and time.monotonic() + pause > gives_up:
                    break
                time.sleep(pause)
            else:
                return response
        except urllib3.exceptions.HTTPError as error:
            if seconds_left() is not None and isinstance(error, urllib3.exceptions.ReadTimeoutError):
                raise OutOfTime from None
            raise self._unreachable(error) from None
        try:
            raise api_error(response.status, json.loads(content))
        except ValueError:
            raise api_error(response.status, {"message": content.decode(errors="replace")[:200]}) from None

    def _try(
        self, method: str, url: str, body: bytes | None, headers: dict[str, str], stream_seconds: int
    ) -> urllib3.BaseHTTPResponse:
        def once() -> urllib3.BaseHTTPResponse:
            self.on_request()
            timeout = urllib3.Timeout(seconds_left(), min(self._timeout, 5), self._timeout + stream_seconds)
            return self._pool.urlopen(
                method,
                url,
                body=body,
                headers=headers,
                timeout=timeout,
                retries=_NO_RETRIES,
                redirect=False,
                preload_content=not stream_seconds,
            )

        try:
            return once()
        except urllib3.exceptions.HTTPError as error:
            # One more try gets past a pooled connection that the server has closed. A write may have been stored.
            if method != "GET" and not isinstance(error, urllib3.exceptions.ConnectTimeoutError):
                raise
        return once()

    def _unreachable(self, error: Exception) -> Unreachable:
        cause = getattr(error, "reason", None) or error
        reason = str(cause.__cause__ or cause).rpartition("): ")[2]
        return Unreachable(f"cannot reach cluster {self.context} at {self._configuration.host}: {reason}")


def _retry_after(response: urllib3.BaseHTTPResponse) -> int:
    """The API server always gives whole seconds."""
    asked = response.headers.get("Retry-After", "")
    return max(int(asked), 1) if asked.isdecimal() else 1
