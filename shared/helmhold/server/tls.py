"""Serves a WSGI application over TLS with gunicorn."""

import gc
import signal
import socket
import ssl
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication

from helmhold.adapters.certificates import Certificate
from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS
from helmhold.model.errors import BadInput, HelmholdError

# Gunicorn reads the PEM file for each connection, and OpenSSL opens it twice: for the certificate,
# then for the key. Replacing the file in between would pair the old one with the new.
_PEM_LOCK = threading.Lock()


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
    listener: socket.socket, pem: Path, threads: int, load: Callable[[threading.Event], Flask], drain_seconds: float
) -> None:
    """`load` runs in the worker, so it may start threads. Its event is set when the process is asked to stop.

    Requests are then still served for `drain_seconds`, because a Service goes on sending them for a while.
    """
    stopping = threading.Event()

    def drain_on_sigterm(worker: Any) -> None:
        def drain() -> None:
            stopping.wait()
            time.sleep(drain_seconds)
            worker.handle_exit(signal.SIGTERM, None)

        threading.Thread(target=drain, name="drain", daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: None if stopping.is_set() else stopping.set())

    def close_if_stopping(_worker: Any, request: Any) -> None:
        # An open connection stays with this replica even after the Service has dropped it.
        if stopping.is_set():
            request.force_close()

    options = {
        "bind": f"fd://{listener.detach()}",
        "certfile": str(pem),
        "ssl_context": _read_pem,
        "workers": 1,
        "worker_class": "gthread",
        "threads": threads,
        # This is longer than the API server keeps an idle connection, so it never sends on one that we closed.
        "keepalive": 120,
        "post_worker_init": drain_on_sigterm,
        "pre_request": close_if_stopping,
        "graceful_timeout": int(drain_seconds) + GATE_TIMEOUT_SECONDS if drain_seconds else 1,
        "loglevel": "warning",
        "control_socket_disable": True,
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                self.cfg.set(name, value)

        def load(self) -> Flask:
            return load(stopping)

    # The garbage collector writes to every object that it visits, which would copy the memory that the forked worker
    # shares.
    gc.freeze()
    Server().run()


def _read_pem(_config: Any, default: Callable[[], ssl.SSLContext]) -> ssl.SSLContext:
    with _PEM_LOCK:
        return default()
