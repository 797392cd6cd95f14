"""The long-running process, `run` or `agent`: the gate's server, with a pipeline behind it."""

import threading
from collections.abc import Callable

from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST

from helmhold.adapters.metrics import exposition
from helmhold.server.admission import answer_admission
from helmhold.server.placement import placement_of
from helmhold.server.tls import listen, serve
from helmhold.settings import Settings
from helmhold.wiring import parts
from helmhold.wiring.pipeline import Pipeline


def run_process(settings: Settings, pipeline: type[Pipeline], say: Callable[[str], None]) -> None:
    """Check the configuration before registering any webhook, so that a failed start does not block deletes."""
    placement = placement_of(settings)
    cluster = parts.guarded_cluster(settings)
    cluster.kube.request("GET", "/version")
    destination = pipeline.prepare(settings, say)
    listener = listen(*placement.listen_on)
    placement.register(cluster)
    say(f"Guarding cluster {cluster.name} in {cluster.policy.mode} mode. {destination}\n{placement.removal}")

    def load(stopping: threading.Event) -> Flask:
        running = pipeline(settings)
        running.start()
        placement.start(running.lead, stopping)
        return _application(running, stopping)

    serve(listener, placement.pem, parts.GATE_THREADS, load, placement.drain_seconds)


def _application(pipeline: Pipeline, stopping: threading.Event) -> Flask:
    app = Flask("helmhold")

    @app.post("/", defaults={"_path": ""})
    @app.post("/<path:_path>")
    def admit(_path: str) -> Response:
        return answer_admission(pipeline.gate, request)

    @app.get("/healthz")
    def alive() -> Response:
        return Response("ok\n", mimetype="text/plain")

    # Readiness ignores the API server, the store and Pub/Sub, or an outage there would take out every replica at once.
    @app.get("/readyz")
    def ready() -> Response:
        return Response("stopping\n", 503, mimetype="text/plain") if stopping.is_set() else alive()

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(exposition(), content_type=CONTENT_TYPE_LATEST)

    return app
