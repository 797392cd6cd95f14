"""Commands about a fleet's clusters."""

from typing import Annotated

import typer

from helmhold.cli.options import Context, Format, Output, StoreLocation
from helmhold.cli.output import print_json, say
from helmhold.model.base import utc_now
from helmhold.settings import load_settings
from helmhold.wiring import alerts


def retire(
    cluster: Annotated[str, typer.Argument(metavar="CLUSTER", help="The cluster's name, as alerts give it.")],
    store: StoreLocation = None,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Stop expecting a cluster's heartbeat.

    Its snapshots stay. If it sends a heartbeat again, it is watched again.
    """
    alerts.heartbeats(load_settings(store=store, context=context)).retire(cluster, utc_now())
    if output == Format.JSON:
        print_json({"cluster": cluster, "retired": True})
    else:
        say(f"{cluster} is retired. Its snapshots stay, and a new heartbeat brings it back.")
