"""Publishes to Google Pub/Sub through its REST API or, with PUBSUB_EMULATOR_HOST set, to the emulator.

The gRPC client takes longer to import than a function's whole start may, queues without bound, and retries for
ten minutes.
"""

import base64
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import requests
from google.auth.exceptions import GoogleAuthError
from requests.adapters import HTTPAdapter

from helmhold.adapters.bus.cloudevent import CONTENT_TYPE, encode_event
from helmhold.adapters.bus.topics import TopicNames
from helmhold.model.base import Json
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Event

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/pubsub"]
_AT_ONCE = 32


class PubSubError(HelmholdError):
    pass


class Publisher:
    """Publishes events, and blocks until Pub/Sub has accepted them."""

    def __init__(self, names: TopicNames, timeout: float) -> None:
        self._names = names
        self._timeout = timeout
        self._emulator = os.environ.get("PUBSUB_EMULATOR_HOST")
        self._api = f"http://{self._emulator}/v1" if self._emulator else "https://pubsub.googleapis.com/v1"

    def send(self, events: Sequence[Event]) -> None:
        """Events with one ordering key go out in order, and different keys in parallel."""
        batches: dict[tuple[str, str], list[Event]] = {}
        for event in events:
            topic = self._names.topic(event.payload.topic, event.cluster)
            batches.setdefault((topic, event.ordering_key), []).append(event)
        if len(batches) == 1:
            self._send_batch(*batches.popitem())
        elif batches:
            with ThreadPoolExecutor(min(len(batches), _AT_ONCE)) as pool:
                list(pool.map(self._send_batch, batches, batches.values()))

    def _send_batch(self, destination: tuple[str, str], events: list[Event]) -> None:
        topic, key = destination
        shared: Json = {"attributes": {"content-type": CONTENT_TYPE}, "orderingKey": key}
        messages = [shared | {"data": base64.b64encode(encode_event(event)).decode()} for event in events]
        try:
            response = self._post(f"{self._api}/{topic}:publish", {"messages": messages})
        except (requests.RequestException, GoogleAuthError) as error:
            raise PubSubError(f"cannot publish to {topic}: {str(error)[:200]}") from None
        if response.status_code == 404:
            raise PubSubError(f"there is no topic {topic}")
        if response.status_code != 200:
            reason = " ".join(response.text.split())[:200]
            raise PubSubError(f"cannot publish to {topic}: HTTP {response.status_code} {reason}")

    def _post(self, url: str, body: Json) -> requests.Response:
        try:
            return self._session.post(url, json=body, timeout=self._timeout)
        except requests.Timeout:
            raise
        except requests.ConnectionError:
            # A pooled connection may have died, so we try once more. That is safe because every stage tolerates
            # duplicates.
            return self._session.post(url, json=body, timeout=self._timeout)

    @cached_property
    def _session(self) -> requests.Session:
        # The session is created on first use, because a function's server forks after it has imported this module.
        session = requests.Session() if self._emulator else _google_session()
        session.mount(self._api, HTTPAdapter(pool_maxsize=_AT_ONCE))
        return session


def _google_session() -> requests.Session:
    import google.auth
    from google.auth.transport.requests import AuthorizedSession

    return AuthorizedSession(google.auth.default(_SCOPES)[0])  # type: ignore[no-untyped-call]
