"""`run` and `agent`."""

from typing import Annotated

import typer

from helmhold.cli.doctor import doctor
from helmhold.cli.options import Cluster, Context, KeyFile, PolicyFile, StoreLocation
from helmhold.cli.teardown import teardown
from helmhold.model.policy import Mode
from helmhold.settings import Settings, load_settings
from helmhold.wiring.logs import configure_logging
from helmhold.wiring.pipeline import Pipeline

__all__ = ["GateMode", "GateUrl", "Listen", "Recipients", "agent", "doctor", "run", "teardown"]

GateUrl = Annotated[
    str | None, typer.Option(help="Where the API server reaches this process, such as https://127.0.0.1:8443.")
]
Listen = Annotated[str | None, typer.Option(help="HOST:PORT to listen on. Default: that of --gate-url.")]
GateMode = Annotated[Mode | None, typer.Option(help="`observe` refuses and changes nothing. Default: enforce.")]
Recipients = Annotated[
    list[str] | None, typer.Option("--recipient", help="An age public key to encrypt snapshots to. It can repeat.")
]
TakeOver = Annotated[
    bool | None, typer.Option("--take-over", help="Take the webhooks even if another helmhold guards the cluster.")
]


def run(
    gate_url: GateUrl = None,
    listen: Listen = None,
    mode: GateMode = None,
    policy: PolicyFile = None,
    store: StoreLocation = None,
    key_file: KeyFile = None,
    recipients: Recipients = None,
    cluster: Cluster = None,
    context: Context = None,
    take_over: TakeOver = None,
) -> None:
    """Run every stage in one process, and register it with the cluster."""
    settings = load_settings(**locals())
    from helmhold.wiring.embedded import Embedded

    _serve(settings, Embedded)


def agent(
    cluster: Annotated[str | None, typer.Option(help="The cluster's name in the fleet. It selects the topics.")] = None,
    pubsub_project: Annotated[str | None, typer.Option(help="The Google Cloud project that has the topics.")] = None,
    pull: Annotated[
        bool | None, typer.Option("--pull", help="Also run remediate here, for a site that nothing can reach.")
    ] = None,
    gate_url: GateUrl = None,
    listen: Listen = None,
    mode: GateMode = None,
    policy: PolicyFile = None,
    store: StoreLocation = None,
    recipients: Recipients = None,
    context: Context = None,
    take_over: TakeOver = None,
) -> None:
    """Run the in-cluster half of a fleet: the gate, and the forwarding of events to Pub/Sub."""
    settings = load_settings(**locals())
    from helmhold.wiring.agent import Agent

    _serve(settings, Agent)


def _serve(settings: Settings, pipeline: type[Pipeline]) -> None:
    # The servers' libraries are imported late, to keep every other command quick.
    from helmhold.server.process import run_process

    configure_logging(settings)
    run_process(settings, pipeline, lambda text: print(text, flush=True))
