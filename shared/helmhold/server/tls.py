"""Serves a WSGI application over TLS with gunicorn."""

import socket
from collections.abc import Callable
from pathlib import Path

from flask import Flask
from gunicorn.app.base import BaseApplication

from helmhold.model.errors import HelmholdError


def listen(host: str, port: int) -> socket.socket:
    """Bound before any webhook is registered, so that early requests wait instead of failing."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise HelmholdError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def serve(listener: socket.socket, pem: Path, threads: int, load: Callable[[], Flask]) -> None:
    """`pem` has the key and the certificate. `load` runs in the worker, so it may start threads."""
    options = {
        "bind": f"fd://{listener.detach()}",
        "certfile": str(pem),
        "workers": 1,
        "worker_class": "gthread",
        "threads": threads,
        # Longer than the API server keeps an idle connection, so that it never sends on one that we closed.
        "keepalive": 120,
        "graceful_timeout": 1,
        "loglevel": "warning",
        "control_socket_disable": True,
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                self.cfg.set(name, value)

        def load(self) -> Flask:
            return load()

    Server().run()
