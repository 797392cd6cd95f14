"""notify's state and the audit log in JetStream, so that a hub needs no bucket.

Each file is the one message on its subject, as in a key-value bucket. A bucket would keep a marker for each deleted
key, and let a replica that is behind answer a read. notify's locks can live with neither.
"""

import base64
import json
import logging
import time
import zlib
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import TypeVar
from urllib.parse import quote, unquote

from nats.aio.client import Client
from nats.js.api import Header
from nats.js.errors import APIError, NotFoundError

from helmhold.adapters.nats.connection import TIMEOUT_SECONDS, Nats, NatsError, NatsFull
from helmhold.adapters.nats.streams import FILES
from helmhold.adapters.store import StoreError
from helmhold.model.base import Json

log = logging.getLogger(__name__)

T = TypeVar("T")

_ROOT = "helmhold.files."
_PAUSE_SECONDS = 0.5
# JetStream's error codes.
_NO_MESSAGE, _NOT_DELETED, _NO_SEQUENCE, _TAKEN, _BEING_TAKEN = 10037, 10057, 10043, 10071, 10164


class NatsStore:
    def __init__(self, nats: Nats, patient: bool = False) -> None:
        """A `patient` store waits out an outage. An error just after a post to Slack would have it posted again."""
        self.location = nats.address.url
        self._nats = nats
        self._patient = patient

    def get(self, path: str) -> bytes | None:
        stored = self._call("read", lambda client: _stored(client, path))
        return None if stored is None else _content(stored)

    def put(self, path: str, content: bytes) -> None:
        # The state of a storm's alerts is some megabytes of nearly the same text.
        packed = zlib.compress(content, 1)
        self._call("write to", lambda client: client.jetstream().publish(_subject(path), packed))

    def create(self, path: str, content: bytes) -> bool:
        packed, tries = zlib.compress(content, 1), 0

        async def create(client: Client) -> bool:
            nonlocal tries
            tries += 1
            try:
                only_first = {Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: "0"}
                await client.jetstream().publish(_subject(path), packed, headers=only_first)
            except APIError as error:
                if error.err_code not in (_TAKEN, _BEING_TAKEN):
                    raise
                # An earlier try may have worked, and only its answer been lost.
                stored = await _stored(client, path) if tries > 1 else None
                return stored is not None and _content(stored) == content
            return True

        return self._call("write to", create)

    def paths(self, prefix: str) -> list[str]:
        return self._call("list", lambda client: _paths(client, prefix))

    def written_before(self, prefix: str, cutoff: datetime) -> list[str]:
        def is_old(path: str) -> bool:
            stored = self._call("list", lambda client: _stored(client, path))
            return stored is not None and datetime.fromisoformat(stored["time"]) < cutoff

        return list(filter(is_old, self.paths(prefix)))

    def delete(self, path: str) -> None:
        async def delete(client: Client) -> None:
            try:
                if stored := await _stored(client, path):
                    await _request(client, "MSG.DELETE", path, {"seq": stored["seq"], "no_erase": True})
            except APIError as error:
                # Somebody else has deleted or replaced it since we looked.
                if error.err_code not in (_NO_MESSAGE, _NOT_DELETED, _NO_SEQUENCE):
                    raise

        self._call("delete from", delete)

    def _call(self, action: str, work: Callable[[Client], Awaitable[T]]) -> T:
        while True:
            try:
                return self._nats.call(f"{action} the store in NATS", work)
            except NatsFull as error:
                # notify then sends its alerts from memory, as it does while a bucket is down.
                raise StoreError(str(error)) from None
            except NatsError as error:
                if not self._patient:
                    raise
                if self._nats.is_connected:
                    log.warning("%s", error)
            time.sleep(_PAUSE_SECONDS)


async def _stored(client: Client, path: str) -> Json | None:
    try:
        message: Json = (await _request(client, "MSG.GET", path, {"last_by_subj": _subject(path)}))["message"]
    except NotFoundError as error:
        if error.err_code != _NO_MESSAGE:
            raise
        return None
    return message


async def _paths(client: Client, prefix: str) -> list[str]:
    subjects: list[str] = []
    while True:
        page = await _request(
            client, "INFO", prefix, {"subjects_filter": f"{_subject(prefix)}.>", "offset": len(subjects)}
        )
        subjects += (found := page["state"].get("subjects") or {})
        if not found or len(subjects) >= page.get("total", 0):
            return sorted("/".join(map(unquote, each.removeprefix(_ROOT).split("."))) for each in set(subjects))


async def _request(client: Client, verb: str, path: str, body: Json) -> Json:
    """The library's own calls can neither page through subjects nor delete without overwriting the disk."""
    stream = FILES[path.partition("/")[0]].name
    answer = await client.request(f"$JS.API.STREAM.{verb}.{stream}", json.dumps(body).encode(), TIMEOUT_SECONDS)
    result: Json = json.loads(answer.data)
    if "error" in result:
        raise APIError.from_error(result["error"])
    return result


def _subject(path: str) -> str:
    return _ROOT + ".".join(quote(segment, safe="").replace(".", "%2E") for segment in path.split("/"))


def _content(stored: Json) -> bytes:
    packed = base64.b64decode(stored.get("data", ""))
    try:
        return zlib.decompress(packed)
    except zlib.error:
        # Each reader has its own way to deal with a damaged file.
        return packed
