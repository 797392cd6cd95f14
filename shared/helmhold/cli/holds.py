"""`holds` and `show`."""

from datetime import datetime
from typing import Annotated

import typer

from helmhold.adapters.console import render_alert
from helmhold.adapters.holds import Holds
from helmhold.cli.options import Context, Format, HoldId, Output
from helmhold.cli.output import print_json, print_table, say
from helmhold.model.base import Json, utc_now
from helmhold.model.errors import BadInput
from helmhold.model.hold import Hold
from helmhold.model.text import listed, rough_duration
from helmhold.rules.alert import hold_alert
from helmhold.rules.answers import available_answers
from helmhold.settings import load_settings
from helmhold.wiring import parts


def holds(
    everything: Annotated[bool, typer.Option("--all", "-a", help="Include the Holds that are settled.")] = False,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """List the open Holds."""
    now = utc_now()
    found = parts.holds(parts.kube(load_settings(context=context))).all()
    shown = sorted((hold for hold in found if everything or hold.is_open(now)), key=lambda hold: hold.created)
    if output == Format.JSON:
        print_json({"holds": [hold_json(hold, now) for hold in shown]})
    elif shown:
        header = ("ID", "STATE", "RULE", "NAMESPACE", "RELEASE", "REQUESTER", "SNAPSHOT", "AGE")
        fields = ("id", "state", "rule", "namespace", "release", "requester", "snapshot")
        rows = [(*map(hold_json(hold, now).get, fields), rough_duration(now - hold.created)) for hold in shown]
        print_table(header, rows)
    else:
        say("No Holds." if everything else "No open Holds.")


def show(hold_id: HoldId, context: Context = None, output: Output = Format.TABLE) -> None:
    """Show one Hold: what was tried, what is at stake, and the ways out."""
    print_hold(find_hold(parts.holds(parts.kube(load_settings(context=context))), hold_id), output)


def print_hold(hold: Hold, output: Format) -> None:
    if output == Format.JSON:
        print_json(hold_json(hold, utc_now()))
    else:
        print(render_alert(hold_alert(hold, utc_now())))


def find_hold(store: Holds, hold_id: str) -> Hold:
    """Only a whole id will do: a near miss is named, never acted on."""
    everything = store.all()
    if found := next((hold for hold in everything if hold.id == hold_id), None):
        return found
    similar = [hold.id for hold in everything if hold.id.startswith(hold_id) and hold.is_open(utc_now())]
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
        "stakes": spec.stakes.to_json(),
        "decision": hold.decision.to_json() if hold.decision else None,
        "outcome": status.outcome.to_json() if status.outcome else None,
    }
