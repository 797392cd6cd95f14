"""`run`, `doctor` and `teardown`."""

import sys
import time
from dataclasses import asdict
from typing import Annotated

import typer

from helmhold.cli.options import Cluster, Context, Format, KeyFile, Output, PolicyFile, StoreLocation, Yes
from helmhold.cli.output import confirm, print_json, print_table, say
from helmhold.model.errors import Refused
from helmhold.model.policy import Mode
from helmhold.settings import Settings, load_settings
from helmhold.stages.checkup import check_up
from helmhold.stages.teardown import pauses_left, remove_registration
from helmhold.wiring import clusters
from helmhold.wiring.logs import configure_logging
from helmhold.wiring.pipeline import Pipeline

GateUrl = Annotated[
    str | None, typer.Option(help="Where the API server reaches this process, such as https://127.0.0.1:8443.")
]
Listen = Annotated[str | None, typer.Option(help="HOST:PORT to listen on. Default: that of --gate-url.")]
GateMode = Annotated[Mode | None, typer.Option(help="`observe` refuses and changes nothing. Default: enforce.")]
Recipients = Annotated[
    list[str] | None, typer.Option("--recipient", help="An age public key to encrypt snapshots to. It can repeat.")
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


def doctor(
    wait: Annotated[int, typer.Option(min=0, help="Keep trying for this many seconds.")] = 0,
    enforcing: Annotated[bool, typer.Option("--enforcing", help="Fail if the gate is in observe mode.")] = False,
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Where to send the dry runs.")] = "default",
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Prove with dry runs that the gate answers. Exits 0 once it does."""
    kube, deadline = clusters.kube(load_settings(context=context)), time.monotonic() + wait
    while True:
        checks = list(check_up(kube, namespace))
        failed = next((check for check in checks if not check.ok), None)
        if not failed or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    mode = next((check.mode for check in checks if check.mode), None)
    if output == Format.JSON:
        print_json({"ok": not failed, "mode": mode, "checks": [asdict(check) for check in checks]})
    else:
        print_table(("CHECK", "RESULT", "DETAIL"), [(c.name, "ok" if c.ok else "FAILED", c.detail) for c in checks])
    if failed:
        raise Refused(f"protection is not live: {failed.name}: {failed.detail}")
    if enforcing and mode == Mode.OBSERVE:
        raise Refused("the gate is in observe mode, and refuses nothing")
    if output != Format.JSON:
        say("Protection is live." if mode == Mode.ENFORCE else "Observe mode is live: it reports, and refuses nothing.")


def teardown(yes: Yes = False, context: Context = None, output: Output = Format.TABLE) -> None:
    """Remove helmhold's webhooks, policies and Holds, and list the pauses that it leaves.

    Snapshots and the key stay. It works whether or not helmhold is running.
    """
    kube = clusters.kube(load_settings(context=context))
    confirm(f"Remove helmhold and its Holds from cluster {kube.context}?", yes or not sys.stdin.isatty())
    removed = remove_registration(kube)
    pauses = pauses_left(kube)
    if output == Format.JSON:
        left = [{"manager": str(p.manager), "release": p.release, "lift": p.lift_command} for p in pauses]
        print_json({"removed": list(map(str, removed)), "pauses": left})
        return
    for key in removed:
        say(f"Removed {key}")
    if not removed:
        say(f"helmhold was not installed in cluster {kube.context}.")
    say(
        "Still paused. Lifting a pause can uninstall its release, so fix the cause first:"
        if pauses
        else "No pause is left."
    )
    for pause in pauses:
        say(f"  {pause.manager} (release {pause.release})")
        say(f"    {pause.lift_command}")
