"""Commands about a fleet's clusters."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import typer

from helmhold.alerts.notify.heartbeats import ClusterReport
from helmhold.cli.contexts import AllContexts, across, chosen_contexts
from helmhold.cli.options import Context, Format, Output, StoreLocation
from helmhold.cli.output import print_json, print_table, say
from helmhold.cli.target import name_cluster
from helmhold.model.base import Json, utc_now
from helmhold.model.errors import HelmholdError
from helmhold.model.events import ClusterStatus
from helmhold.model.text import listed, quantity, rough_duration
from helmhold.settings import load_settings
from helmhold.wiring import alerts, parts


def fleet(
    store: Annotated[
        list[str] | None, typer.Option("--store", help="The bucket that notify writes to; give it again for more.")
    ] = None,
    context: Annotated[
        list[str] | None, typer.Option("--context", help="Only this context's cluster; give it again for more.")
    ] = None,
    all_contexts: AllContexts = False,
    output: Output = Format.TABLE,
) -> None:
    """Show each cluster's mode, version, last heartbeat, open Holds and kept volumes.

    It reads the heartbeats in the store, so it needs no access to the clusters. With contexts, it shows exactly their
    clusters, including those that have never sent a heartbeat. The mode `mixed` means that a policy rule puts part of
    the cluster in observe mode.
    """
    now, stores = utc_now(), [load_settings(store=location) for location in store or ()] or [load_settings()]
    sources = [alerts.heartbeats(settings) for settings in stores]
    heard = sorted((each for source in sources for each in source.reports(now)), key=_heard_at)
    rows = {report.cluster: _cluster_json(report.cluster, report, silent) for report, silent in heard}
    if context or all_contexts:
        names = _cluster_names(chosen_contexts(context, all_contexts))
        rows = {name: rows.get(name) or _cluster_json(name, None, silent=True) for name in names}
    items = [rows[name] for name in sorted(rows)]
    if output == Format.JSON:
        print_json({"clusters": items})
    elif items:
        header = ("CLUSTER", "MODE", "VERSION", "LAST HEARTBEAT", "OPEN HOLDS", "KEPT VOLUMES")
        print_table(header, [_cells(item, now) for item in items])
    else:
        say(f"No cluster has sent a heartbeat to {listed([source.location for source in sources])}.")


def retire(
    cluster: Annotated[str, typer.Argument(metavar="CLUSTER", help="The cluster's name, as alerts give it.")],
    store: StoreLocation = None,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Stop expecting a cluster's heartbeat.

    Its snapshots stay. If it sends a heartbeat again, it is watched again.
    """
    settings = load_settings(store=store, context=context)
    heartbeats = alerts.heartbeats(settings)
    name_cluster(cluster, f"in the store {heartbeats.location}")
    heartbeats.retire(cluster, utc_now())
    if output == Format.JSON:
        print_json({"cluster": cluster, "retired": True})
    else:
        say(f"{cluster} is retired. Its snapshots stay, and a new heartbeat brings it back.")


def _heard_at(heard: tuple[ClusterReport, bool]) -> datetime:
    return heard[0].at


def _cluster_names(contexts: Sequence[str | None]) -> set[str]:
    """A cluster that cannot be asked for its name goes by its context's."""
    try:
        names, _ = across(contexts, parts.cluster_name)
    except HelmholdError:
        names = {}
    return {names.get(context, context) for context in contexts if context}


def _cluster_json(cluster: str, report: ClusterReport | None, silent: bool) -> Json:
    unknown = dict.fromkeys(field.alias or name for name, field in ClusterStatus.model_fields.items())
    at = report.at.isoformat(timespec="seconds") if report else None
    heard = {"cluster": cluster, "lastHeartbeat": at, "silent": silent}
    return heard | (report.status.to_json() if report and report.status else unknown)


def _cells(item: Json, now: datetime) -> tuple[object, ...]:
    heard = "never"
    if at := item["lastHeartbeat"]:
        heard = f"{rough_duration(now - datetime.fromisoformat(at))} ago" + (" (silent)" if item["silent"] else "")
    kept = item["keptVolumes"] and f"{item['keptVolumes']} ({quantity(item['keptBytes'])})"
    return item["cluster"], item["mode"], item["version"], heard, item["openHolds"], kept
