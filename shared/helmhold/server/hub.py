"""The long-running process `hub`. It only dials out, and listens for nothing but probes and scrapes."""

import signal
import socket
import threading
from collections.abc import Callable

from starlette.applications import Starlette

from helmhold.adapters.certificates import issue_certificate
from helmhold.server.placement import listen_address
from helmhold.server.routes import operations
from helmhold.server.tls import listen, serve, write_pem
from helmhold.settings import Settings
from helmhold.wiring.hub import Hub


def run_hub(settings: Settings, say: Callable[[str], None]) -> None:
    listener = listen(*listen_address(settings)) if settings.listen else None
    hub, stop = Hub(settings), threading.Event()
    # uvicorn takes these signals while it serves, and raises them again when it has stopped.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    hub.start(stop)
    say(hub.description)
    if listener:
        _serve_probes(settings, listener, hub)
        stop.set()
    stop.wait()
    hub.finish()


def _serve_probes(settings: Settings, listener: socket.socket, hub: Hub) -> None:
    """Over TLS as the gate's are, so that the same probes and the same scrape fit both."""
    host, port = listener.getsockname()[:2]
    write_pem(pem := settings.state_dir.expanduser() / f"hub-{port}.pem", issue_certificate([host]))
    routes = operations(lambda: None if hub.is_ready else "NATS or its streams are out of reach")
    serve(listener, pem, 0, lambda _: Starlette(routes=routes), drain_seconds=0)
