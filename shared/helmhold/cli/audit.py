"""`audit`."""

from collections.abc import Iterable
from datetime import UTC, timedelta
from typing import Annotated

import typer

from helmhold.cli.options import Cluster, Format, Output, StoreLocation
from helmhold.cli.output import print_json, print_table, say, warn
from helmhold.model.audit import AuditAction, AuditEntry
from helmhold.model.base import utc_now
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.text import listed, parse_duration
from helmhold.settings import Settings, load_settings
from helmhold.wiring import parts


def audit(
    release: Annotated[str | None, typer.Argument(help="Only this release's entries.")] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Only this namespace's.")] = None,
    action: Annotated[AuditAction | None, typer.Option(help="Only this kind of entry.")] = None,
    since: Annotated[str | None, typer.Option(help="Only this far back, such as 24h or 7d.")] = None,
    cluster: Cluster = None,
    store: StoreLocation = None,
    output: Output = Format.TABLE,
) -> None:
    """Read the audit log: attempts, decisions, overrides, restores and bypasses. It needs only the store."""
    start = utc_now() - min(parse_duration(since), timedelta(days=36500)) if since else None
    entries, damaged = parts.audit_log(load_settings(store=store)).read(start)
    wanted = {"release": release, "namespace": namespace, "action": action, "cluster": cluster}
    shown = [e for e in entries if all(value in (None, getattr(e, field)) for field, value in wanted.items())]
    if output == Format.JSON:
        print_json({"entries": [entry.model_dump(mode="json") for entry in shown]})
    elif shown:
        header = ("TIME (UTC)", "CLUSTER", "ACTION", "NAMESPACE", "RELEASE", "BY", "MESSAGE")
        rows = [
            (f"{e.at.astimezone(UTC):%Y-%m-%d %H:%M:%S}", e.cluster, e.action, e.namespace, e.release, e.by, _told(e))
            for e in shown
        ]
        print_table(header, rows)
    else:
        say("No entries.")
    if damaged:
        raise BadInput(f"these entries of the audit log are damaged: {listed(damaged)}")


def _told(entry: AuditEntry) -> str:
    commits = entry.commits if entry.action == AuditAction.ATTEMPT else None
    return " ".join([entry.message, *(f"Commit: {commit}." for commit in commits or ())])


def add_to_audit_log(settings: Settings, entries: Iterable[AuditEntry]) -> None:
    try:
        for entry in entries:
            parts.audit_log(settings).append(entry)
    except HelmholdError as error:
        # A read-only copy of the store is enough to recover from.
        warn(f"This command could not add to the audit log: {error}")
