"""Serves an application over TLS with uvicorn."""

import contextlib
import gc
import math
import resource
import socket
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType

import uvicorn
from flask import Flask
from starlette.types import ASGIApp

from helmhold.adapters.certificates import Certificate
from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS
from helmhold.model.errors import BadInput, HelmholdError

# OpenSSL opens the PEM file twice: for the certificate, then for the key. Replacing the file in between would pair the
# old one with the new.
_PEM_LOCK = threading.Lock()
# The API server opens a connection for each request that is under way, and Helm deletes a kind's objects all at once.
_BACKLOG = 4096
_OPEN_FILES = 65536


def listen(host: str, port: int) -> socket.socket:
    """Bind the port before any webhook is registered, so that early requests wait instead of failing."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise HelmholdError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def write_pem(path: Path, certificate: Certificate) -> None:
    """New connections get this certificate from now on."""
    draft = path.with_suffix(".new")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.touch(mode=0o600)
        draft.write_bytes(certificate.pem)
        with _PEM_LOCK:
            draft.replace(path)
    except OSError as error:
        raise BadInput(f"cannot keep the gate's certificate in {path.parent}: {error.strerror}") from None


def serve(
    listener: socket.socket,
    pem: Path,
    threads: int,
    load: Callable[[threading.Event], ASGIApp | Flask],
    drain_seconds: float,
) -> None:
    """`load` may start threads. Its event is set when the process is asked to stop.

    Requests are then still served for `drain_seconds`, because a Service goes on sending them for a while.
    `threads` has no effect, because the application brings its own.
    """
    stopping, context = threading.Event(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    _allow_many_connections()
    app = load(stopping)
    config = uvicorn.Config(
        app,
        interface="wsgi" if isinstance(app, Flask) else "asgi3",
        ssl_context_factory=lambda *_: context,
        backlog=_BACKLOG,
        # This is longer than the API server keeps an idle connection, so it never sends on one that we closed.
        timeout_keep_alive=120,
        timeout_lame_duck=math.ceil(drain_seconds),
        timeout_graceful_shutdown=GATE_TIMEOUT_SECONDS if drain_seconds else 1,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        log_config=None,
        log_level="warning",
        access_log=False,
    )

    class Server(uvicorn.Server):
        loaded: tuple[int, int] | None = None

        def follow_certificate(self) -> None:
            """In the event loop, so that no handshake sees half of a change."""
            with _PEM_LOCK:
                file = pem.stat()
                if self.loaded != (version := (file.st_ino, file.st_mtime_ns)):
                    context.load_cert_chain(pem)
                    self.loaded = version

        async def on_tick(self, counter: int) -> bool:
            with contextlib.suppress(OSError):
                self.follow_certificate()
            return await super().on_tick(counter)

        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            stopping.set()
            self.should_exit = True

    server = Server(config)
    try:
        server.follow_certificate()
    except OSError as error:
        raise BadInput(f"cannot use the gate's certificate {pem}: {error.strerror}") from None
    # A full collection would otherwise visit every imported object, and stall each waiting request while it does.
    gc.freeze()
    server.run([listener])


def _allow_many_connections() -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(most, _OPEN_FILES)), most))
