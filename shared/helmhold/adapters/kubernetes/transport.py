"""Authenticated requests to one API server."""

import json
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import urllib3

from helmhold.adapters.cluster_routes import ClusterRoute
from helmhold.adapters.deadlines import OutOfTime, seconds_left
from helmhold.adapters.kubeconfig import Connection
from helmhold.adapters.kubernetes.clock import ServerClock
from helmhold.adapters.kubernetes.errors import Unreachable, api_error
from helmhold.adapters.logins import Credential, LoginFailed
from helmhold.model.base import Json
from helmhold.model.names import FIELD_MANAGER

JSON = "application/json"
_UNAUTHORIZED, _TOO_MANY_REQUESTS = 401, 429
_NO_RETRIES = urllib3.Retry(False, respect_retry_after_header=False)


class Transport:
    def __init__(self, connection: Connection, timeout: float, connections: int) -> None:
        self.context = connection.context
        self.namespace = connection.namespace
        self._connection, self._connections = connection, connections
        self._server = connection.cluster.server
        self._route: ClusterRoute | None = None
        # A login plugin can be slow, and the first request may have a deadline.
        self._log_in()
        self._timeout = timeout
        self._clock = ServerClock()
        # Called for each request that is sent.
        self.on_request: Callable[[], None] = lambda: None

    def now(self) -> datetime:
        """By the API server's clock."""
        if not self._clock.is_set:
            self.request("GET", "/version")
        return self._clock.now()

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
            raise Unreachable(f"{self._server} does not answer like a Kubernetes API server") from None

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
        headers = urllib3.HTTPHeaderDict({"Accept": accept, "Content-Type": content_type, "User-Agent": FIELD_MANAGER})
        for name, value in self._connection.impersonation:
            # The API server reads UTF-8, and http.client writes Latin-1.
            headers.add(name, value.encode().decode("latin-1"))
        parameters = {name: value for name, value in query.items() if value}
        if method in ("POST", "PUT", "PATCH"):
            parameters.setdefault("fieldManager", FIELD_MANAGER)
        url = f"{path}?{urlencode(parameters)}"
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

    def _log_in(self, refused: Credential | None = None) -> tuple[Credential, ClusterRoute]:
        try:
            credential, route = self._connection.login.credential(refused), self._route
            # A connection stays that of the certificate that it was made with.
            if route is None or route.certificate != credential.certificate:
                route = self._route = ClusterRoute(self._connection.cluster, credential.certificate, self._connections)
        except LoginFailed as error:
            raise Unreachable(f"cannot log in to cluster {self.context}: {error}") from None
        return credential, route

    def _try(
        self, method: str, url: str, body: bytes | None, headers: urllib3.HTTPHeaderDict, stream_seconds: int
    ) -> urllib3.BaseHTTPResponse:
        credential, route = self._log_in()
        response = self._try_as(credential, route, method, url, body, headers, stream_seconds)
        if response.status != _UNAUTHORIZED:
            return response
        # A credential can be replaced or revoked before it expires. The refused request has had no effect.
        renewed, route = self._log_in(refused=credential)
        if renewed == credential:
            return response
        response.drain_conn()
        return self._try_as(renewed, route, method, url, body, headers, stream_seconds)

    def _try_as(
        self,
        credential: Credential,
        route: ClusterRoute,
        method: str,
        url: str,
        body: bytes | None,
        headers: urllib3.HTTPHeaderDict,
        stream_seconds: int,
    ) -> urllib3.BaseHTTPResponse:
        if credential.authorization:
            headers = headers.copy()
            headers["Authorization"] = credential.authorization

        def once() -> urllib3.BaseHTTPResponse:
            self.on_request()
            timeout = urllib3.Timeout(seconds_left(), min(self._timeout, 5), self._timeout + stream_seconds)
            sent = time.monotonic()
            response = route.pool.urlopen(
                method,
                route.prefix + url,
                body=body,
                headers=headers,
                timeout=timeout,
                retries=_NO_RETRIES,
                redirect=False,
                assert_same_host=False,
                preload_content=not stream_seconds,
            )
            if date := response.headers.get("Date"):
                self._clock.hear(date, sent, time.monotonic())
            return response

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
        return Unreachable(f"cannot reach cluster {self.context} at {self._server}: {reason}")


def _retry_after(response: urllib3.BaseHTTPResponse) -> int:
    """The API server always gives whole seconds."""
    asked = response.headers.get("Retry-After", "")
    return max(int(asked), 1) if asked.isdecimal() else 1
