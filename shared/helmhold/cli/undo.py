"""`undo`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from helmhold.cli.audit import add_to_audit_log
from helmhold.cli.holds import find_hold
from helmhold.cli.options import Cluster, Context, Format, KeyFile, Output, StoreLocation, Yes
from helmhold.cli.output import confirm, print_json, say, warn
from helmhold.cli.snapshots.listing import snapshot_json
from helmhold.model.audit import Action, AuditEntry
from helmhold.model.base import digest, utc_now
from helmhold.model.errors import BadInput, Refused
from helmhold.model.text import listed
from helmhold.recovery.losses import LossFinder
from helmhold.recovery.pure.undo_steps import Change, Create, Displace, UndoPlan, WriteHistory
from helmhold.recovery.snapshotting import Snapshotter
from helmhold.recovery.undo import Undo
from helmhold.releases.reader import GuardedCluster
from helmhold.settings import Settings, load_settings
from helmhold.wiring import parts


def undo(
    target: Annotated[str, typer.Argument(metavar="RELEASE|ID", help="A release's name with -n, or a Hold's id.")],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="The release's namespace.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and change nothing.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Go on although it was installed again. The newer volumes are kept too.")
    ] = False,
    snapshot_id: Annotated[
        str | None, typer.Option("--snapshot", help="Which snapshot. Default: the last one before the loss.")
    ] = None,
    yes: Yes = False,
    cluster: Cluster = None,
    store: StoreLocation = None,
    key_file: KeyFile = None,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Bring a removed release back, with its claims bound to their old volumes.

    It can be interrupted and run again. It exits with 1 if only part of the release can come back.
    """
    if snapshot_id and not namespace:
        raise BadInput("--snapshot needs a release's name and -n, because a Hold has a snapshot of its own")
    settings = load_settings(context=context, cluster=cluster, store=store, key_file=key_file)
    guarded = parts.cluster_as_registered(settings)
    finder = LossFinder(guarded, parts.snapshot_reader(settings), lambda: parts.identities(settings))
    if namespace:
        undos = finder.of_release(target, namespace, snapshot_id)
    else:
        undos = finder.of_hold(find_hold(parts.holds(guarded.kube), target))
    plans = [each.plan() if dry_run else each.await_plan() for each in undos]
    if output != Format.JSON:
        for each, plan in zip(undos, plans, strict=True):
            _print_plan(each, plan)
    _require_clear_way(plans, replace)
    failures = []
    if not dry_run and any(plan.steps for plan in plans):
        confirm(f"Carry this out in cluster {guarded.name}?", yes)
        for number, each in enumerate(undos):
            # Releases of one namespace share objects, so each plan after the first is made afresh.
            plan = each.plan() if number else plans[0]
            _require_clear_way([plan], replace)
            failures += _carry_out(settings, guarded, each, plan)
    _report(undos, plans, failures, dry_run, output)


def _require_clear_way(plans: Sequence[UndoPlan], replace: bool) -> None:
    if terminating := [str(key) for plan in plans for key in plan.terminating]:
        raise Refused(
            f"still being deleted: {listed(terminating)}. Run undo again once that has finished. "
            "A claim goes only after the Pods that use it, and its volume stays kept"
        )
    if (conflicts := [conflict for plan in plans for conflict in plan.conflicts]) and not replace:
        raise Refused(f"{listed(conflicts)}; --replace goes on, and keeps the newer volumes too")


def _carry_out(settings: Settings, guarded: GuardedCluster, undo: Undo, plan: UndoPlan) -> list[str]:
    user, name = guarded.kube.whoami(), undo.loss.snapshot
    if plan.conflicts and name and (history := guarded.records.history(name.ref)):
        displaced = Snapshotter(guarded, parts.snapshot_writer(settings), settings.retention).take(history, [])
        warn(f"The release that is there now is in snapshot {displaced.id}.")
    failures = undo.carry_out(plan, user)
    now, hold = utc_now(), undo.loss.hold
    source = f"from snapshot {name.id}" if name else "from kept volumes"
    entry = AuditEntry(
        id=digest(Action.UNDO, source, now),
        at=now,
        cluster=guarded.name,
        action=Action.UNDO,
        message=f"brought back {'in part ' if failures or plan.lost else ''}{source}",
        by=user,
        namespace=name.namespace if name else None,
        release=name.release if name else None,
        hold=hold.id if hold else None,
    )
    add_to_audit_log(settings, [entry])
    return failures


def _print_plan(undo: Undo, plan: UndoPlan) -> None:
    name, hold = undo.loss.snapshot, undo.loss.hold
    source = f"{name.ref} from snapshot {name.id} of {name.taken_at:%Y-%m-%d %H:%M:%S} UTC" if name else "kept volumes"
    say(f"Bringing back {source}" + (f", as before Hold {hold.id}:" if hold else ":"))
    for step in plan.steps:
        if isinstance(step, Create | Change | Displace | WriteHistory):
            say(f"  {step.text}")
    if not plan.steps:
        say("  Nothing is left to do.")
    for line in plan.lost:
        say(f"Cannot come back: {line}")
    for line in plan.notes:
        say(f"Note: {line}")


def _report(
    undos: Sequence[Undo], plans: Sequence[UndoPlan], failures: list[str], dry_run: bool, output: Format
) -> None:
    lost, steps = [line for plan in plans for line in plan.lost] + failures, [s.text for p in plans for s in p.steps]
    if output == Format.JSON:
        snapshots = [snapshot_json(each.loss.snapshot) for each in undos if each.loss.snapshot]
        notes = [line for plan in plans for line in plan.notes]
        print_json(
            {
                "dryRun": dry_run,
                "complete": not lost,
                "snapshots": snapshots,
                "steps": steps,
                "lost": lost,
                "notes": notes,
            }
        )
    elif dry_run:
        say("Dry run: nothing was changed.")
    elif not undos:
        say("Nothing to undo: the release is installed, and no loss of it is known.")
    elif steps and not lost:
        say("Undone.")
    for line in failures:
        warn(line)
    if lost:
        raise Refused(f"only part of it {'can' if dry_run else 'could'} come back")
