"""The long-running process, `run` or `agent`: the gate's server, with a pipeline behind it."""

import threading
from collections.abc import Callable

from starlette.applications import Starlette

from helmhold.adapters.holds import Holds
from helmhold.gate.joining import Joiner
from helmhold.server.placement import placement_of
from helmhold.server.routes import application
from helmhold.server.tls import listen, serve
from helmhold.settings import Settings
from helmhold.wiring import clusters, parts
from helmhold.wiring.gate_paths import renewed_paths
from helmhold.wiring.pipeline import Pipeline


def run_process(settings: Settings, pipeline: type[Pipeline], say: Callable[[str], None]) -> None:
    """Check the configuration before registering any webhook, so that a failed start does not block deletes."""
    placement = placement_of(settings)
    cluster = parts.guarded_cluster(settings)
    cluster.kube.request("GET", "/version")
    # Before the port is ours, or the question to a gate that was at the same address would wait for our own answer.
    if not settings.take_over:
        placement.check_is_vacant(cluster)
    destination = pipeline.prepare(settings, say)
    listener = listen(*placement.listen_on)
    placement.register(cluster)
    say(f"Guarding cluster {cluster.name} in {cluster.policy.mode} mode. {destination}\n{placement.removal}")

    def load(stopping: threading.Event) -> Starlette:
        running = pipeline(settings)
        directory = running.gate.cluster.hold_directory
        running.gate.joiner = Joiner(Holds(clusters.kube(settings), directory), cluster.policy.approval_lasts)
        running.start()
        running.gate.cluster.index.start(clusters.kube(settings), cluster.policy, threading.Event())
        directory.start(clusters.kube(settings), threading.Event())
        placement.start(running.lead, stopping)
        paths = renewed_paths(settings, placement.is_ours, stopping)
        return application(running.gate, paths, parts.GATE_THREADS, stopping)

    serve(listener, placement.pem, parts.GATE_THREADS, load, placement.drain_seconds)
