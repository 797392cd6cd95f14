"""`holds` and `show`."""

from datetime import datetime
from typing import Annotated

import typer

from helmhold.adapters.holds import Holds
from helmhold.alerts.alert import hold_alert
from helmhold.alerts.consequences import undo_outlook
from helmhold.alerts.console import render_alert
from helmhold.cli.contexts import AllContexts, Contexts, across, chosen_contexts
from helmhold.cli.options import Context, Format, HoldId, Output
from helmhold.cli.output import print_json, print_table, say, warn
from helmhold.holds.agreements import pending_agreements
from helmhold.holds.answers import available_answers
from helmhold.model.base import Json
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.hold import Hold
from helmhold.model.text import listed, rough_duration
from helmhold.settings import load_settings
from helmhold.wiring import clusters, parts

_COLUMNS = ["id", "state", "rule", "namespace", "release", "requester", "snapshot", "age"]


def holds(
    everything: Annotated[bool, typer.Option("--all", "-a", help="Include the Holds that are settled.")] = False,
    context: Contexts = None,
    all_contexts: AllContexts = False,
    output: Output = Format.TABLE,
) -> None:
    """List the open Holds, of one cluster or of many."""
    contexts = chosen_contexts(context, all_contexts)
    found, failures = across(contexts, lambda kube: (parts.holds(kube).all(), kube.now()))
    shown = [
        (name, hold, now) for name, (each, now) in found.items() for hold in each if everything or hold.is_open(now)
    ]
    shown.sort(key=lambda row: row[1].created)
    items = [
        hold_json(hold, now) | {"context": name, "age": rough_duration(now - hold.created)} for name, hold, now in shown
    ]
    if output == Format.JSON:
        print_json({"holds": items} | ({"errors": failures} if failures else {}))
    elif items:
        columns = ["context"] * (len(contexts) > 1) + _COLUMNS
        print_table([column.upper() for column in columns], [[item[column] for column in columns] for item in items])
    elif not failures:
        say("No Holds." if everything else "No open Holds.")
    for name, failure in failures.items():
        warn(f"{name}: {failure}")
    if failures:
        raise HelmholdError(f"{len(failures)} of {len(contexts)} clusters could not be read, so this list is partial")


def show(hold_id: HoldId, context: Context = None, output: Output = Format.TABLE) -> None:
    """Show one Hold: what was tried, what is at stake, and the ways out."""
    store = parts.holds(clusters.kube(load_settings(context=context)))
    hold = find_hold(store, hold_id)
    if output == Format.JSON:
        print_json(hold_json(hold, store.now()))
    else:
        print(render_alert(hold_alert(hold, store.now())))


def find_hold(store: Holds, hold_id: str) -> Hold:
    """Only a whole id will do: a near miss is named, never acted on."""
    everything = store.all()
    if found := next((hold for hold in everything if hold.id == hold_id), None):
        return found
    similar = [hold.id for hold in everything if hold.id.startswith(hold_id) and hold.is_open(store.now())]
    hint = f"did you mean {listed(similar)}?" if similar else "`helmhold holds --all` lists them"
    raise BadInput(f"there is no Hold {hold_id}; {hint}")


def hold_json(hold: Hold, now: datetime) -> Json:
    spec, status, release = hold.spec, hold.status, hold.spec.release
    return {
        "id": hold.id,
        "cluster": spec.cluster,
        "state": hold.state(now),
        "rule": spec.rule,
        "namespace": release.namespace if release else None,
        "release": release.name if release else None,
        "message": spec.message,
        "snapshot": status.snapshot,
        "requester": spec.requester,
        "created": hold.created.isoformat(),
        "fix": spec.fix or None,
        "pause": status.pause,
        "blocked": status.blocked or status.snapshot_error,
        "answers": available_answers(hold, now),
        "releases": [each.to_json() for each in spec.releases],
        "stakes": spec.all_stakes.to_json(),
        "deletes": [ref.to_json() for ref in spec.deletions],
        "commits": [each.to_json() for each in hold.commits],
        "gone": list(status.gone),
        "inUse": [each.to_json() for each in status.in_use],
        "deletion": status.deletion.to_json() if status.deletion else None,
        "undo": undo_outlook(hold) or None,
        "twin": hold.twin.manager.to_json() if hold.twin else None,
        "migration": status.migration.to_json() if status.migration else None,
        "undoRequest": spec.undo.to_json() if spec.undo else None,
        "decision": hold.given.to_json() if hold.given else None,
        "referredBy": spec.referred_by,
        "referral": status.referral.to_json() if status.referral else None,
        "quorums": [each.to_json() for each in spec.quorums or ()],
        "agreements": [each.to_json() for each in (*hold.yeses[:-1], *pending_agreements(hold, now))],
        "outcome": status.outcome.to_json() if status.outcome else None,
    }
