"""A connection to NATS that threads can use. nats-py is asyncio only, so it gets a thread and a loop of its own."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from nats import errors
from nats.aio.client import Client
from nats.js.errors import APIError, NoStreamResponseError

from helmhold.adapters import metrics
from helmhold.adapters.nats.address import NatsAddress
from helmhold.model.errors import HelmholdError

log = logging.getLogger(__name__)
# nats-py makes asyncio warn about this whenever a TLS connection ends, which a command would print as it exits.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received()" not in str(record.msg))

T = TypeVar("T")

TIMEOUT_SECONDS = 5
_RECONNECT_SECONDS = 1
# With two unanswered pings allowed, a connection that has died silently is replaced after 15 s.
_PING_SECONDS = 5
_FAILURES = (errors.Error, OSError, CancelledError)
# JetStream's error codes for a limit: of the account, of the server, of a message's size, and of the stream.
_NO_ROOM = (10002, 10023, 10054, 10077)


class NatsError(HelmholdError):
    pass


class NatsFull(NatsError):
    """NATS has answered that it will not store this. Unlike an outage, that does not pass by itself."""


class Nats:
    """It connects in the background and never gives up, so a process can start while NATS is down."""

    def __init__(self, address: NatsAddress, name: str) -> None:
        self.address = address
        # This counts the connections so far. After a new one, the server may be another, with nothing in it.
        self.connections = 0
        self._name = name
        self._client: Client | None = None
        # Why there is no connection, if there is none.
        self.problem = ""
        self._connected = threading.Event()
        self._is_closed = False
        self._loop = asyncio.new_event_loop()
        if address.is_exposed:
            log.warning("%s does not insist on TLS: use tls:// for that", address.url)
        metrics.NATS_CONNECTED.labels(name).set_function(self._connected.is_set)
        threading.Thread(target=self._loop.run_forever, name="nats", daemon=True).start()
        self._connecting = self.spawn(self._stay_connected())

    @property
    def is_connected(self) -> bool:
        return self._connected.is_set()

    def call(self, action: str, work: Callable[[Client], Awaitable[T]]) -> T:
        """Run the work on the current connection. `action` follows "cannot" in an error."""
        self._connected.wait(TIMEOUT_SECONDS)
        if not (client := self._client):
            raise NatsError(f"cannot {action}: no connection to NATS at {self.address.url} ({self.problem})")

        async def run() -> T:
            return await work(client)

        try:
            return self.spawn(run()).result()
        except errors.MaxPayloadError:
            raise NatsFull(f"cannot {action}: the message is larger than the NATS server's max_payload") from None
        except _FAILURES as error:
            if isinstance(error, APIError) and error.err_code in _NO_ROOM:
                raise NatsFull(f"cannot {action}: NATS has no room for it ({_reason(error)})") from None
            raise NatsError(f"cannot {action}: {_reason(error)}") from None

    def spawn(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def close(self) -> None:
        """Send what is buffered, and stop connecting."""
        # A cancellation alone can get lost: Python 3.11's wait_for drops one that comes just as its work ends.
        self._is_closed = True
        self._connecting.cancel()
        if client := self._client:
            with contextlib.suppress(*_FAILURES):
                self.spawn(client.close()).result(TIMEOUT_SECONDS)

    async def _stay_connected(self) -> None:
        # The library's own reconnection ends for good on some errors, and keeps the first certificate for ever.
        while not self._is_closed:
            try:
                await self._hold_one_connection()
            except Exception as error:
                self._note(error)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _hold_one_connection(self) -> None:
        client, closed = Client(), asyncio.Event()

        async def on_error(error: Exception) -> None:
            self._note(error)

        async def on_close() -> None:
            closed.set()

        login = self.address.login
        try:
            await client.connect(
                self.address.url,
                name=f"helmhold {self._name}",
                tls=self.address.tls_context(),
                user=login.get("user"),
                password=login.get("password"),
                token=login.get("token"),
                error_cb=on_error,
                closed_cb=on_close,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=TIMEOUT_SECONDS,
                ping_interval=_PING_SECONDS,
                flush_timeout=TIMEOUT_SECONDS,
            )
        except BaseException:
            # The library leaves the socket open if the server turns it away.
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.close(), TIMEOUT_SECONDS)
            raise
        if self._is_closed:
            await client.close()
            return
        log.info("connected to NATS at %s", self.address.url)
        self._client, self.problem = client, ""
        self.connections += 1
        self._connected.set()
        try:
            while not client.is_closed:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(closed.wait(), _RECONNECT_SECONDS)
        finally:
            self._connected.clear()
            self._client = None
        self._note(client.last_error or errors.ConnectionClosedError())

    def _note(self, error: Exception) -> None:
        # "No servers" only follows the error that says why.
        if self._is_closed or isinstance(error, errors.NoServersError):
            return
        if (problem := _reason(error)) != self.problem:
            self.problem = problem
            log.warning("NATS at %s: %s", self.address.url, problem)


def _reason(error: BaseException) -> str:
    if isinstance(error, NoStreamResponseError | errors.NoRespondersError):
        return "no stream answers: NATS is recovering, no hub has run yet, or the credentials are another cluster's"
    if isinstance(error, APIError):
        return error.description or "JetStream is not available"
    return " ".join(str(error).removeprefix("nats: ").split())[:200] or type(error).__name__
