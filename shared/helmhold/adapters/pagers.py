"""Posts JSON to PagerDuty or Alertmanager. No error quotes a body or an address, because those hold the keys."""

import threading
from collections.abc import Callable
from datetime import datetime
from urllib.parse import urlsplit

import requests
from cachetools import TTLCache

from helmhold.adapters import metrics
from helmhold.model.base import Json
from helmhold.model.errors import HelmholdError

_TIMEOUT_SECONDS = 5
# PagerDuty advises this long between tries. It also keeps a pager that hangs from slowing every other alert.
_REST_SECONDS = 30
_EVERYTHING = ""


class PagerError(HelmholdError):
    pass


class PagerEndpoint:
    def __init__(self, product: str, url: str, clock: Callable[[], datetime], token: str | None = None) -> None:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        # This stays the same when a password changes.
        self.identity = f"{product} {host}{parts.path}"
        self._name = f"{product} at {host}"
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Both series start at zero, because Prometheus would otherwise see no increase at the first failure.
        self._sent, self._failed = (metrics.PAGES.labels(product.lower(), result) for result in ("sent", "failed"))
        self._failures: TTLCache[str, str] = TTLCache(1000, _REST_SECONDS, lambda: clock().timestamp())
        self._guard = threading.Lock()

    def post(self, about: str, body: Json | list[Json]) -> None:
        """After a failure, calls fail at once for a while. A refused body stops only those `about` the same thing."""
        with self._guard:
            if recent := self._failures.get(_EVERYTHING) or self._failures.get(about):
                raise PagerError(recent)
        try:
            status = requests.post(
                self._url, json=body, headers=self._headers, timeout=_TIMEOUT_SECONDS, allow_redirects=False
            ).status_code
        except OSError as error:
            raise self._failure(_EVERYTHING, f"cannot reach {self._name} ({type(error).__name__})") from None
        if status >= 300:
            is_about_body = status in (400, 413, 422)
            raise self._failure(about if is_about_body else _EVERYTHING, f"{self._name} answered HTTP {status}")
        self._sent.inc()

    def _failure(self, about: str, message: str) -> PagerError:
        self._failed.inc()
        with self._guard:
            self._failures[about] = message
        return PagerError(message)
