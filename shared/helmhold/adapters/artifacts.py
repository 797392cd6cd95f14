"""Fetches charts from Flux's source-controller, which only code inside the cluster can reach."""

import hashlib
import logging
import threading
import time
from dataclasses import replace
from urllib.parse import urlsplit

import urllib3
from cachetools import TTLCache

from helmhold.charts.chart import MAX_ARCHIVE_BYTES, Chart, read_chart_archive
from helmhold.model.base import Json, dig_as
from helmhold.model.errors import BadInput

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 2
_REMEMBER_SECONDS = 300
_CHARTS_KEPT = 2
_ALGORITHMS = ("sha256", "sha384", "sha512")


class Artifacts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._http = urllib3.PoolManager(timeout=_TIMEOUT_SECONDS, retries=False)
        self._charts: TTLCache[str, Chart] = TTLCache(_CHARTS_KEPT, _REMEMBER_SECONDS)
        # Flux's own NetworkPolicy drops our packets by default. That must not cost a timeout at every upgrade.
        self._unreachable: TTLCache[str, bool] = TTLCache(16, _REMEMBER_SECONDS)

    def chart(self, source: Json) -> Chart | None:
        """The chart in a source's `status.artifact`, or None if it cannot be had."""
        url, digest = (dig_as(str, source, "status", "artifact", key) or "" for key in ("url", "digest"))
        algorithm, _, expected = digest.partition(":")
        if not url.startswith(("http://", "https://")) or algorithm not in _ALGORITHMS:
            return None
        host = ""
        try:
            host = urlsplit(url).netloc
            with self._lock:
                if digest in self._charts or host in self._unreachable:
                    return self._charts.get(digest)
            data = self._download(url)
            if hashlib.new(algorithm, data).hexdigest() != expected:
                raise BadInput("it does not have its digest")
            chart = _without_files(read_chart_archive(data, origin="it"))
        except (BadInput, ValueError) as error:
            log.info("cannot use a Flux artifact: %s", error)
            return None
        except (urllib3.exceptions.HTTPError, TimeoutError) as error:
            log.info("no early subchart alerts: cannot fetch from source-controller (%s)", type(error).__name__)
            with self._lock:
                self._unreachable[host] = True
            return None
        with self._lock:
            self._charts[digest] = chart
        return chart

    def _download(self, url: str) -> bytes:
        deadline, data = time.monotonic() + 2 * _TIMEOUT_SECONDS, bytearray()
        response = self._http.request("GET", url, redirect=False, preload_content=False, decode_content=False)
        try:
            if response.status != 200:
                raise BadInput(f"the answer was HTTP {response.status}")
            while chunk := response.read1(2**16, decode_content=False):
                data += chunk
                if len(data) > MAX_ARCHIVE_BYTES:
                    raise BadInput(f"it is larger than {MAX_ARCHIVE_BYTES // 2**20} MiB")
                if time.monotonic() > deadline:
                    raise TimeoutError
        finally:
            response.close()
        return bytes(data)


def _without_files(chart: Chart) -> Chart:
    """Nothing here renders a chart, and its raw files would stay in the cache."""
    return replace(chart, files={}, subcharts=tuple(map(_without_files, chart.subcharts)))
